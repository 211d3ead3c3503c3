"""Weighted samples of a program's outputs, and the ways to make them better."""

from __future__ import annotations

from math import inf, log
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, default_rng

from bnq.errors import UnreliableError
from bnq.model.factors import Floats
from bnq.model.formulas.expression import FormulaError
from bnq.model.programs.instructions import FINDINGS, MOST_UNDEFINED, Program
from bnq.runtime.budget import Budget
from bnq.runtime.executor import map_blocks
from bnq.sampling.continuous.estimates import Sampled
from bnq.sampling.continuous.mixtures import fit_component, fit_mixture
from bnq.sampling.continuous.proposals import MixtureProposal, StudentComponent
from bnq.sampling.continuous.running import ATOM, ProgramRun, Runner
from bnq.sampling.continuous.tempering import Emphasis, TemperedSmc, resampled
from bnq.sampling.diagnostics.error_bars import REPLICATES
from bnq.sampling.methods.importance import effective_size

_GOOD_SHARE = 0.1  # of the samples that are effective, below which a proposal is improved
_FAIR_SHARE = 0.01  # which will do, once a new fit brings little
_MOST_REFITS = 3
_FEWEST_TO_FIT = 15  # effective samples, beyond one for each dimension
_PLATEAUS = ("min", "max", "repeat")  # operations that no blur of a threshold gets past
_FEWEST_OF_A_CASE = 5  # effective samples
_HEAVIEST_SAMPLE = 0.03  # of all the weight, in an estimate that is trusted
_POSTERIOR_SHARE = 0.9  # of the samples, for a proposal that was fitted to the posterior
_PLATEAU_LEVEL = 4.0  # of the blur with which a search past a plateau starts
_CLEAR_GAIN = 1.5  # in effective samples, without which a new fit has stalled
_RERUN_BLOCK = 1 << 14  # samples that are run at once, so that their arrays stay in the cache
_DRAWING_WORK = 6  # operations for one normal number, beside one for each component
_WORTH_THREADS = 2_000_000  # operations in one round


class _SimulationJob(NamedTuple):
    """What each worker needs to know, beside the number of its block."""

    runner: Runner
    proposal: MixtureProposal
    shifts: Floats
    seed: tuple[int, int]


class _SimulatedBlock(NamedTuple):
    """One run of the program, on samples from the proposal."""

    run: ProgramRun
    log_priors: Floats  # ln of the prior's density over the proposal's

    @property
    def log_weights(self) -> Floats:
        log_weights = self.run.log_likelihoods + self.log_priors
        for is_undefined in self.run.faults.values():
            log_weights[is_undefined] = -inf
        return log_weights


class Simulation:
    """Adaptive importance sampling of a program.

    Its samples depend on the seed and on the calls made, but never on the workers.
    """

    fewest_effective = 1000  # samples to aim for; a fifth as many can still be trusted

    def __init__(self, program: Program, budget: Budget, seed: int) -> None:
        self._runner, self._budget, self._seed = Runner(program, steers_sums=True), budget, seed
        self._attempts = 0
        self._restart_with(MixtureProposal.prior(self._runner.dimensions))

    @property
    def block_size(self) -> int:
        return self._job.proposal.size

    @property
    def blocks(self) -> int:
        return len(self._blocks)

    @property
    def block_work(self) -> float:
        """Operations on single numbers, as a measure of time that repeats."""
        work_per_number = _DRAWING_WORK + len(self._job.proposal.counts)
        drawing = self.block_size * (self._runner.dimensions + 1) * work_per_number
        return drawing + self._blocks[0].run.work

    @property
    def bytes_per_block(self) -> int:
        return 8 * self.block_size * (2 * len(self._runner.program.outputs) + 8)

    @property
    def has_unexplored_case(self) -> bool:
        """Whether some rare turn of the program has too few samples to show what it brings."""
        blocks = self._blocks
        for register in set.intersection(*[set(block.run.rare_cases) for block in blocks]):
            logs = np.concatenate([b.log_priors[b.run.rare_cases[register]] for b in blocks])
            if not len(logs) or effective_size(logs) < _FEWEST_OF_A_CASE:
                return True
        return False

    @property
    def is_prior(self) -> bool:
        """Whether no search has shaped the proposal yet."""
        return not any(isinstance(part, StudentComponent) for part in self._job.proposal.components)

    @property
    def effective_share(self) -> float:
        return self.ess / len(self.weights)

    def extend(self, blocks: int) -> None:
        """Draws until there are this many blocks in all."""
        budget, wanted = self._budget, range(len(self._blocks), blocks)
        is_small = not self._blocks or self.block_work * len(wanted) < _WORTH_THREADS
        if is_small and budget.scheduler is None:
            budget = budget._replace(jobs=1)
        if not wanted:
            return
        for block in map_blocks(_simulate_block, self._job, wanted, budget):
            self._blocks.append(block)
            if not is_small:
                budget.report("Simulating", len(self._blocks), blocks)
        self._weigh()

    def outputs(self) -> list[Sampled]:
        """The weighted samples of each output.

        A sample without weight may have no number, so it gets that of the heaviest.
        """
        is_void, heaviest = self.weights == 0, self.weights.argmax()
        columns = map(np.concatenate, zip(*[block.run.outputs for block in self._blocks]))
        return [
            Sampled(np.where(is_void, column[heaviest], column), self.weights, self.ess)
            for column in columns
        ]

    def find_posterior(self) -> None:
        """Improve the proposal until a fair share of its samples is effective, if that can be."""
        self.extend(1)
        if self.effective_share < _GOOD_SHARE:
            self.emphasise(None, share=_POSTERIOR_SHARE)

    def lean(self, emphasis: Emphasis, share: float) -> None:
        """Fits the proposal to an event that one block meets often enough to show where it is.

        This is the cheap form of `emphasise`, with no search.
        """
        rng, proposal = self._side_stream(), self._job.proposal
        z, log_weights = self._trial(proposal, emphasis, rng)
        if (effective := effective_size(log_weights)) > _FEWEST_TO_FIT + len(z):
            fit = fit_component(z[:, resampled(log_weights, round(4 * effective), rng)], effective)
            self._restart_with(proposal.joined([(fit, 1.0)], share))
            self.extend(1)

    def uncover(self, emphasis: Emphasis, share: float) -> bool:
        """Searches as `emphasise` does, if a rare case that was not drawn may matter much.

        It says whether the proposal changed.
        """
        level = TemperedSmc(self._runner, emphasis, self._side_stream()).revealing_level()
        if level:
            return self.emphasise(emphasis, share, level)
        instructions, rare_cases = self._runner.program.instructions, self._blocks[0].run.rare_cases
        has_plateau = any(instructions[r].operation in _PLATEAUS for r in rare_cases)
        return has_plateau and self.emphasise(emphasis, share, _PLATEAU_LEVEL, widens_all=True)

    def emphasise(
        self, emphasis: Emphasis | None, share: float, level: float = 0.0, widens_all: bool = False
    ) -> bool:
        """Draw a share of the samples from near the posterior times a further factor.

        The search starts from a `Blur` of this `level`, and the samples start afresh. False if
        no place was found where the factor is above 0.
        """
        if not self._runner.dimensions:
            return False
        rng = self._side_stream()
        search, best = TemperedSmc(self._runner, emphasis, rng), -1.0
        is_found, proposal = search.run(level, widens_all), self._job.proposal
        chosen = proposal
        for refit in range(_MOST_REFITS + 1):
            if is_found:
                proposal = proposal.joined(
                    fit_mixture(search.z, search.independent, rng),
                    share if refit == 0 else share / 2,
                )
            z, log_weights = self._trial(proposal, emphasis, rng)
            effective = effective_size(log_weights) / len(log_weights)
            if not effective:
                break
            has_stalled = _FAIR_SHARE * share < best and effective < _CLEAR_GAIN * best
            if effective > best or effective > _GOOD_SHARE * share / 3:
                chosen, best = proposal, effective
            if effective > _GOOD_SHARE * share or has_stalled:
                break
            # The trial may have met a mode that the search did not, or shown a poor fit.
            search.settle(z, log_weights)
            is_found = True
        if best > 0:
            self._restart_with(chosen)
            self.extend(1)
        return best > 0

    def rerun(self, program: Program, count: int) -> tuple[list[Floats], Floats]:
        """The outputs and weights of a program that has the same draws, and an input below `count`.

        Every input gets the same few samples. The axes are for two independent halves of the
        samples, for the input, and for the samples in a half, whose weights sum to 1.
        """
        components, counts = self._job.proposal
        thinning = min(2 ** (count // 20).bit_length(), 8)  # keeps the whole to about 16 blocks
        proposal = MixtureProposal(components, [-(-n // thinning) for n in counts])
        z, log_priors = proposal.block(0, self._job.shifts, self._side_stream())
        runner, runs = Runner(program, steers_sums=True), []
        for inputs in np.array_split(np.arange(count), -(-count * z.shape[1] // _RERUN_BLOCK)):
            column = inputs.repeat(z.shape[1]).astype(float)
            run = runner.run(np.tile(z, len(inputs)), default_rng(self._seed), [column])
            runs.append(
                [_SimulatedBlock(run, np.tile(log_priors, len(inputs))).log_weights, *run.outputs]
            )
        # Neighbouring samples belong to different shifts of the lattice.
        log_weights, *outputs = (
            np.concatenate(parts).reshape(count, -1, 2).transpose(2, 0, 1) for parts in zip(*runs)
        )
        with np.errstate(invalid="ignore"):
            weights = np.exp(log_weights - log_weights.max(-1, keepdims=True))
        weights /= weights.sum(-1, keepdims=True)
        return [np.where(weights > 0, output, 0) for output in outputs], weights

    def require_trust(self) -> None:
        """Raises `UnreliableError` if the weights are too uneven for the errors to be believed."""
        size, heaviest = len(self.weights), self.weights.max()
        if self.ess == 0:
            raise UnreliableError(
                "No sample fits the findings, even after a search. They may be impossible. If one "
                "gives a number that its formula cannot be solved for, give a narrow interval, as "
                "in 4.9 < X < 5.1."
            )
        if self.ess < min(self.fewest_effective / 5, size / 50) or heaviest > _HEAVIEST_SAMPLE:
            raise UnreliableError(
                f"A few samples hold nearly all the weight: {size:,} samples are worth only "
                f"{self.ess:.1f}, because the findings leave so little room.",
                "Raise {n}, or give very sharp findings as intervals.",
            )

    def _restart_with(self, proposal: MixtureProposal) -> None:
        shifts = self._side_stream().random((self._runner.dimensions, REPLICATES))
        self._job = _SimulationJob(self._runner, proposal, shifts, (self._seed, self._attempts))
        self._blocks: list[_SimulatedBlock] = []

    def _side_stream(self) -> Generator:
        """Random numbers that no block and no earlier call has used."""
        self._attempts += 1
        return default_rng([self._seed, self._attempts, 1, 0])

    def _trial(
        self, proposal: MixtureProposal, emphasis: Emphasis | None, rng: Generator
    ) -> tuple[Floats, Floats]:
        """A pilot block of samples, with their log weights for the emphasised target."""
        z, log_priors = proposal.block(0, rng.random((self._runner.dimensions, REPLICATES)), rng)
        block = _SimulatedBlock(self._runner.run(z, rng), log_priors)
        with np.errstate(all="ignore"):
            log_weights = block.log_weights + (emphasis(block.run) if emphasis else 0)
        return z, np.where(log_weights < inf, log_weights, -inf)

    def _weigh(self) -> None:
        """Sets the normalised `weights`, their effective size `ess`, and `log_evidence`."""
        log_weights = np.concatenate([block.log_weights for block in self._blocks])
        highest = float(log_weights.max())
        self._require_numbers(highest)
        self.weights: Floats = np.zeros(len(log_weights))
        if highest > -inf:
            self.weights = np.exp(log_weights - highest)
        total, self.ess, self.log_evidence = float(self.weights.sum()), 0.0, -inf
        if total:
            self.weights /= total
            self.ess = 1 / float(self.weights @ self.weights)
            block, place = divmod(int(log_weights.argmax()), self.block_size)
            atoms = np.broadcast_to(self._blocks[block].run.atoms, self.block_size)[place]
            self.log_evidence = highest + log(total / len(log_weights)) - ATOM * float(atoms)

    def _require_numbers(self, highest: float) -> None:
        """Refuse a model that has no number more often than a far tail would explain."""
        for complaint in {text: None for block in self._blocks for text in block.run.faults}:
            faulty = [(block, block.run.faults.get(complaint, slice(0))) for block in self._blocks]
            # A sample that an atom outweighs has no part in the answer, whatever it lacks.
            prior = sum(
                np.exp(b.log_priors[rows]) @ (b.run.log_likelihoods[rows] > highest - ATOM / 2)
                for b, rows in faulty
            )
            if prior > MOST_UNDEFINED * self.blocks * self.block_size:
                raise FormulaError(complaint)
            # A likelihood that is no number counts as 1, which says nothing of its share.
            if complaint not in self._output_complaints:
                continue
            with np.errstate(all="ignore"):
                lost = [(b.run.log_likelihoods + b.log_priors)[rows] for b, rows in faulty]
                kept = sum(np.exp(block.log_weights - highest).sum() for block in self._blocks)
                if np.exp(np.concatenate(lost) - highest).sum() > 100 * MOST_UNDEFINED * kept:
                    raise FormulaError(complaint)

    @property
    def _output_complaints(self) -> set[str]:
        """The complaints of the checks that come after the last finding."""
        complaints = set()
        for operation, _, detail, _ in reversed(self._runner.program.instructions):
            if operation in FINDINGS:
                break
            if operation == "check":
                complaints.add(detail)
        return complaints


def _simulate_block(job: _SimulationJob, number: int) -> _SimulatedBlock:
    rng = default_rng([*job.seed, 0, number])
    z, log_priors = job.proposal.block(number, job.shifts, rng)
    return _SimulatedBlock(job.runner.run(z, rng), log_priors)
