"""Ways to draw the variables above some findings, where those involve numbers.

Each source gives the outputs of one program. What lies below the findings follows from them.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, inf, log
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator, default_rng

from bnq.errors import UnreliableError
from bnq.model.factors import Floats
from bnq.model.factors import log as log_table
from bnq.model.formulas.expression import FormulaError
from bnq.model.laws.law import Truncated
from bnq.model.programs.cases import BranchCases
from bnq.model.programs.instructions import Program
from bnq.runtime.budget import Budget, check_time
from bnq.sampling.continuous.running import ATOM, ProgramRun, Runner
from bnq.sampling.continuous.simulation import Simulation
from bnq.sampling.continuous.tempering import resampled

_TRIAL = 1 << 14  # samples that are drawn at once from the prior
_MOST_FRUITLESS = 1 << 22  # such samples in a row, after which rejection gives up
WORTH_OF_A_ROW = 10  # effective samples behind each row that is resampled

WeightedRows = tuple[list[Floats], Floats | None]  # the outputs, and any log weights


class DrawSource(Protocol):
    """Gives the outputs for the rows with these numbers."""

    def draw(self, rows: range, rng: Generator) -> WeightedRows: ...


def forward(
    runner: Runner, count: int, rng: Generator, inputs: Sequence[Floats] = ()
) -> ProgramRun:
    """Independent runs of a program."""
    check_time()
    return runner.run(rng.standard_normal((runner.dimensions, count)), rng, inputs)


def _checked(run: ProgramRun) -> ProgramRun:
    for complaint, is_faulty in run.faults.items():
        if is_faulty.any():
            raise FormulaError(complaint)
    return run


class ExactSource(NamedTuple):
    """A case is drawn by its weight, and then the random numbers that its forms are made of."""

    cases: BranchCases

    def draw(self, rows: range, rng: Generator) -> WeightedRows:
        cases, count = self.cases, len(rows)
        chosen = rng.choice(len(cases.weights), count, p=cases.weights)
        widths = [form.normals.shape[1] for form in cases.outputs if form.normals is not None]
        normals, sources = rng.standard_normal((count, max(widths, default=0))), {}
        with np.errstate(all="ignore"):
            for number, source in cases.sources.items():
                law, arguments, low, high = source.rows(chosen)
                shares = rng.random(count)
                sources[number] = Truncated(law).quantile(shares, False, *arguments, low, high)
            outputs = []
            for form in cases.outputs:
                constant, multiples, terms = form.rows(chosen)
                values = constant + np.zeros(count)
                if multiples is not None:
                    values += np.einsum("ij,ij->i", multiples, normals)
                for number, multiple in terms.items():
                    values += np.where(multiple != 0, multiple * sources[number], 0)
                outputs.append(values)
        return outputs, None


class WeightingSource:
    """Likelihood weighting. A finding that is met by chance outweighs one that has a density."""

    def __init__(self, program: Program) -> None:
        self._runner = Runner(program)
        self._atoms = _most_atoms(forward(self._runner, 4 * _TRIAL, default_rng(0)))

    def draw(self, rows: range, rng: Generator) -> WeightedRows:
        run = _checked(forward(self._runner, len(rows), rng))
        if _most_atoms(run) > self._atoms:
            raise UnreliableError(
                "A rare case gives one of the findings exactly, and outweighs all the other rows.",
                "Use {method:guided}.",
            )
        log_weights = run.log_likelihoods - ATOM * run.atoms
        return run.outputs, np.where(run.atoms < self._atoms, -inf, log_weights)


def _most_atoms(run: ProgramRun) -> int:
    """The most findings that any possible sample met with a probability, and not a density."""
    return int(np.where(run.log_likelihoods > -inf, run.atoms, 0).max())


class RejectionSource:
    """Rejection sampling. It needs a likelihood whose logarithm is at most `log_bound`."""

    def __init__(self, program: Program, log_bound: float) -> None:
        self._runner, self._log_bound = Runner(program), log_bound

    def acceptance(self) -> float:
        """Roughly the share of the samples that is kept, or 0 if the bound does not hold."""
        log_chances = self._log_chances(forward(self._runner, _TRIAL, default_rng(0)))
        return 0.0 if log_chances is None else float(np.exp(log_chances).mean())

    def draw(self, rows: range, rng: Generator) -> WeightedRows:
        parts, kept, fruitless = [], 0, 0
        while kept < len(rows):
            run = _checked(forward(self._runner, _TRIAL, rng))
            log_chances = self._log_chances(run)
            if log_chances is None or fruitless > _MOST_FRUITLESS:
                raise UnreliableError(
                    "Rejection hardly ever meets these findings.", "Drop {method}."
                )
            is_kept = rng.random(_TRIAL) < np.exp(log_chances)
            parts.append([output[is_kept] for output in run.outputs])
            kept += int(is_kept.sum())
            fruitless = 0 if is_kept.any() else fruitless + _TRIAL
        return [np.concatenate(lines)[: len(rows)] for lines in zip(*parts)], None

    def _log_chances(self, run: ProgramRun) -> Floats | None:
        """ln of each sample's chance to be kept, or None if one is above the bound."""
        log_chances: Floats = run.log_likelihoods - self._log_bound
        return None if log_chances.max() > 1e-9 else log_chances


class SimulatedSource:
    """Rows from the simulation that answers queries, either with its weights or resampled by them.

    Resampled rows come from so many more samples that the simulation adds little to their error.
    """

    def __init__(
        self, written: tuple[Program, float], budget: Budget, seed: int, n: int, resamples: bool
    ) -> None:
        program, log_offset = written
        simulation = Simulation(program, budget, seed)
        simulation.find_posterior()
        simulation.extend(2)
        wanted = max(WORTH_OF_A_ROW * n if resamples else 0, simulation.fewest_effective)
        while simulation.ess < wanted or len(simulation.weights) < n:
            if simulation.ess < wanted:
                simulation.require_trust()
            growth = max(1.1 * wanted / simulation.ess, n / len(simulation.weights))
            blocks = ceil(simulation.blocks * growth)
            budget.require_memory(
                blocks * simulation.bytes_per_block,
                "The simulation behind these rows",
                "Raise {memory}, or lower {n}, or use {method:lw}.",
            )
            simulation.extend(blocks)
        simulation.require_trust()
        rng, weights = default_rng([seed, 0, 2]), simulation.weights
        # The order is shuffled first, since a lattice's neighbours are not independent.
        chosen, self._log_weights = rng.permutation(len(weights)), None
        if resamples:
            chosen = rng.permutation(chosen[resampled(log_table(weights[chosen]), n, rng)])
        else:
            chosen = chosen[:n]
            log_total = simulation.log_evidence + log_offset + log(len(weights))
            self._log_weights = log_table(weights[chosen]) + log_total
        self._outputs = [output.values[chosen] for output in simulation.outputs()]

    def draw(self, rows: range, rng: Generator) -> WeightedRows:
        part = slice(rows.start, rows.stop)
        log_weights = None if self._log_weights is None else self._log_weights[part]
        return [output[part] for output in self._outputs], log_weights
