"""Simulating many rows of findings through one program, by likelihood weighting on a lattice.

Every row gets the same points, so its answer does not depend on the other rows. What involves no
chance is worked out once for each row, and not for each sample. There is no search for rare cases
here: a row whose samples cannot be trusted gets no answer, and is left to a query of its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf, log
from typing import NamedTuple

import numpy as np

from bnq.model.factors import Floats, Integers
from bnq.model.programs.instructions import RANDOM, Instruction, Program, finished
from bnq.runtime.budget import check_time
from bnq.sampling.continuous.estimates import Sampled
from bnq.sampling.continuous.proposals import MixtureProposal, OneTail, PriorComponent
from bnq.sampling.continuous.running import ATOM, ProgramRun, Runner
from bnq.sampling.diagnostics.error_bars import REPLICATES, replicate_error

_POINTS = (64, 256, 2048)  # of each replicate, in one attempt after another
_SAMPLES_AT_ONCE = 1 << 15
_FEWEST_EFFECTIVE = 400
_MEAN_ERROR, _CHANCE_ERROR = 0.02, 0.01  # the most; that of a mean is a share of the deviation


class RowEstimate(NamedTuple):
    """The answers for one row, with their standard errors."""

    row: int
    values: list[Floats]  # for each goal
    errors: list[Floats]
    log_evidence: float
    log_evidence_error: float


def simulated_rows(
    program: Program,
    inputs: Sequence[Floats],
    rows: Integers,
    goals: Sequence[Floats | None],
    origins: Floats,
    seed: int,
) -> Iterator[RowEstimate]:
    """An estimate for each of the `rows` that can be given one precise enough.

    Each output's goal is some cuts, measured from the row's origin, or None for its moments.
    """
    of_rows, of_samples = map(Runner, _split_by_chance(program))
    rng = np.random.default_rng(seed)
    shifts = rng.random((of_samples.dimensions, REPLICATES))
    fixed = of_rows.run(
        np.empty((0, len(rows))), rng, [line[rows].astype(float) for line in inputs]
    )
    fixed_logs = _log_weights(fixed) - ATOM * fixed.atoms
    waiting = np.flatnonzero(np.isfinite(fixed_logs))
    for points in _POINTS if of_samples.dimensions else ():
        proposal = MixtureProposal([PriorComponent(), OneTail()], [points, points // 8])
        z, log_priors = proposal.block(0, shifts, rng)
        size, unsettled = z.shape[1], []
        count = max(_SAMPLES_AT_ONCE // size, 1)
        for start in range(0, len(waiting), count):
            check_time()
            part = waiting[start : start + count]
            columns = [line[part].repeat(size) for line in fixed.outputs]
            run = of_samples.run(np.tile(z, len(part)), rng, columns)
            logs, atoms = _log_weights(run), np.broadcast_to(run.atoms, size * len(part))
            for turn, place in enumerate(part.tolist()):
                samples = slice(turn * size, (turn + 1) * size)
                offset = fixed_logs[place] - ATOM * atoms[samples][logs[samples].argmax()]
                outputs = [output[samples] for output in run.outputs]
                row, log_weights = int(rows[place]), logs[samples] + log_priors
                if estimate := _estimate(row, outputs, log_weights, offset, goals, origins[row]):
                    yield estimate
                else:
                    unsettled.append(place)
        waiting = np.array(unsettled, int)


def _log_weights(run: ProgramRun) -> Floats:
    """NaN for a sample that has no number, since only a query can say what is wrong with it."""
    logs = np.array(run.log_likelihoods)
    for is_undefined in run.faults.values():
        logs[is_undefined] = np.nan
    return logs


def _estimate(
    row: int,
    outputs: list[Floats],
    logs: Floats,
    offset: float,
    goals: Sequence[Floats | None],
    origin: float,
) -> RowEstimate | None:
    """The answers from one row's samples, or None if they are too rough or cannot be trusted."""
    if not -inf < (highest := logs.max()) < inf:
        return None
    weights = np.exp(logs - highest)
    total = weights.sum()
    weights /= total
    if (ess := 1 / (weights @ weights)) < _FEWEST_EFFECTIVE:
        return None
    values, errors = [], []
    for output, cuts in zip(outputs, goals):
        sampled = Sampled(np.where(weights > 0, output, output[weights.argmax()]), weights, ess)
        if cuts is None:
            mean, sd, error = sampled.rough_moments()
            estimates, standard_errors = np.array([mean, sd]), np.array([error, 0.0])
            is_precise = error <= _MEAN_ERROR * sd < inf
        else:
            estimates, standard_errors = sampled.chances(cuts + origin)
            is_precise = standard_errors.max() <= _CHANCE_ERROR
        if not is_precise:
            return None
        values.append(estimates)
        errors.append(standard_errors)
    error = float(replicate_error(weights.reshape(-1, REPLICATES).sum(0) - 1 / REPLICATES))
    return RowEstimate(row, values, errors, offset + highest + log(total / len(weights)), error)


def _split_by_chance(program: Program) -> tuple[Program, Program]:
    """The part that involves no chance, and the rest, whose inputs are that part's outputs."""
    is_random: list[bool] = []
    for operation, inputs, _, _ in program.instructions:
        is_drawn = operation in (*RANDOM, "repeat", "retry")
        is_random.append(is_drawn or any(is_random[register] for register in inputs))
    needed = {*program.outputs}
    for instruction, random in zip(program.instructions, is_random):
        needed.update(instruction.inputs if random else ())
    border: list[int] = []
    fixed, varying = list(program.instructions), list(program.instructions)
    unused = Instruction("number", (), np.float64(0))
    for register, instruction in enumerate(program.instructions):
        if is_random[register]:
            fixed[register] = unused
        elif register not in needed:
            varying[register] = unused
        elif instruction.operation != "number":
            varying[register] = Instruction("input", (), len(border))
            border.append(register)
    return finished(fixed, border), finished(varying, program.outputs)
