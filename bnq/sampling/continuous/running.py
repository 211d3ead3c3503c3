"""Running a program on many samples at once."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, ndtri

from bnq.errors import BudgetError, UnreliableError
from bnq.model.factors import Floats, Integers
from bnq.model.formulas.expression import compared
from bnq.model.laws.law import Law
from bnq.model.programs.instructions import (
    FINDINGS,
    RANDOM,
    Instruction,
    Program,
    calculated,
    log_likelihood_of,
    row_of,
)
from bnq.runtime.budget import check_time
from bnq.sampling.continuous.sums import (
    TermStatistics,
    extremeness,
    log_weights_of_order,
    term_statistics,
    terms_in_turn,
)

# An atom outweighs any density. This is added to a logarithm for each, and costs it few digits.
ATOM = float(1 << 17)
THRESHOLDS = ("<", "<=", ">", ">=", "=", "cell", "equal")
_MOST_BLURS = 48  # numbers that blur thresholds; further thresholds share them
_MOST_TERMS = 1 << 29  # of a sum(n, ...), over all samples of a block
_MOST_RETRIES = 2000
_RARE = 1 / 64  # of the samples
_MOST_WIDENING = 8  # A blur adds at most so many times its own width to a draw.
_ONE_SD_QUANTILES = (0.16, 0.84)  # of a normal distribution
_BODY_WORK = 4  # what an operation in a sum's or a retry's body costs, with its indexing


class ProgramRun(NamedTuple):
    """What a program gave for some samples."""

    outputs: list[Floats]
    log_likelihoods: Floats  # with `ATOM` for each atom, if the samples differ in those
    atoms: Any  # how many each sample has, or 0 if all have the same
    faults: dict[str, Any]  # for each complaint, the samples that had no number there
    work: int  # operations on single numbers
    rare_cases: dict[int, Integers]  # the few samples, or none, that took a register's rare side


class Blur(NamedTuple):
    """Noise at each threshold and wider discrete draws, which bring a rare event within reach.

    `scales` is filled with the spread at each threshold when that is first met.
    """

    level: float
    widens_all: bool  # continuous draws too, which helps where a plateau hides the way
    scales: dict[int, float]


class Runner:
    """A program made ready to run on many samples, each of `dimensions` standard normal numbers."""

    def __init__(self, program: Program, steers_sums: bool = False) -> None:
        """With `steers_sums`, z has rows for each sum(n, ...) too, and a sum weighs its samples."""
        self.program, self.dimensions, self.steers_sums = program, program.random_terms, steers_sums
        thresholds = sum(operation in THRESHOLDS for operation, *_ in program.instructions)
        self.blur_dimensions = min(thresholds, _MOST_BLURS)
        self._prepared: dict[int, Any] = {}
        for register, (operation, _, detail, _) in enumerate(program.instructions):
            if operation == "pick":
                self._prepared[register] = _rarest_first(detail)
            elif operation in ("repeat", "retry"):
                self._prepared[register] = Runner(detail)
                if steers_sums and operation == "repeat":
                    self.dimensions += 3 * detail.random_terms

    def run(
        self, z: Floats, rng: Generator, inputs: Sequence[Any] = (), blur: Blur | None = None
    ) -> ProgramRun:
        """`z` has a row for each random term, then for each of a blur's dimensions."""
        with np.errstate(all="ignore"):
            return _Execution(self, z, rng, inputs, blur).run(self._prepared)


def _rarest_first(table: Floats) -> tuple[Integers, Floats]:
    """Each row's states, and the cuts in z between them. A rare state lies far out in a tail."""
    rows = table.reshape(-1, table.shape[-1])
    order = rows.argsort(1, kind="stable")
    below = np.take_along_axis(rows, order, 1).cumsum(1)
    return order, np.ascontiguousarray(ndtri(below[:, :-1] / below[:, -1:]).T)


class _Execution:
    """One run of a program, with what it has gathered so far."""

    def __init__(
        self, runner: Runner, z: Floats, rng: Generator, inputs: Sequence[Any], blur: Blur | None
    ) -> None:
        self._program, self._rng, self._inputs, self._blur = runner.program, rng, inputs, blur
        self._draws, self._blurs = iter(z[: runner.dimensions]), z[runner.dimensions :]
        self._size, self._thresholds, self._steers_sums = z.shape[1], 0, runner.steers_sums
        self._log_likelihoods: Any = 0.0
        self._atoms: Any = 0
        self._faults: dict[str, Any] = {}
        self._work = self._size * len(self._program.instructions)
        self._rare_cases: dict[int, Integers] = {}

    def run(self, prepared: dict[int, Any]) -> ProgramRun:
        values: dict[int, Any] = {}
        for register, instruction in enumerate(self._program.instructions):
            operands = [values[source] for source in instruction.inputs]
            if self._blur and instruction.operation in THRESHOLDS:
                operands = self._blurred(register, instruction.operation, operands, self._blur)
            values[register] = self._result(register, operands, prepared.get(register))
            if not self._blur and np.size(values[register]) > 1:
                self._note_rare_case(register, instruction, values[register])
            for expired in self._program.expiring[register]:
                del values[expired]
        outputs = [np.broadcast_to(values[r], self._size) for r in self._program.outputs]
        log_likelihoods = np.broadcast_to(self._log_likelihoods, self._size)
        atoms = self._atoms if np.ndim(self._atoms) else 0
        if np.ndim(atoms):
            log_likelihoods = log_likelihoods + ATOM * atoms
        faults = {text: mask & (log_likelihoods > -inf) for text, mask in self._faults.items()}
        return ProgramRun(outputs, log_likelihoods, atoms, faults, self._work, self._rare_cases)

    def _result(self, register: int, operands: list[Any], prepared: Any) -> Any:
        """The value of one instruction."""
        operation, _, detail, owner = self._program.instructions[register]
        if operation == "number":
            return detail
        if operation == "input":
            return self._inputs[detail]
        if operation in RANDOM:
            return self._random(operation, detail, operands, prepared)
        if operation in FINDINGS:
            return self._weigh(operation, detail, operands)
        if operation == "repeat":
            return self._sum(register, prepared, operands[0], operands[1:], owner)
        if operation == "retry":
            return self._retried(prepared, operands[0], operands[1], operands[2:], owner)
        if operation == "check":
            if np.isfinite(operands[0]).all():
                return operands[0]
            is_undefined = ~np.isfinite(operands[0])
            self._note_fault(detail, is_undefined)
            return np.where(is_undefined, np.nan, operands[0])
        return calculated(operation, operands, detail)

    def _note_rare_case(self, register: int, instruction: Instruction, result: Floats) -> None:
        """A result that is nearly always the same may hide a large loss in the other case."""
        operation, _, detail, _ = instruction
        if operation in ("lookup", "cell"):
            ends = (detail.min(), detail.max()) if operation == "lookup" else (0, len(detail))
            is_rare = min([result == end for end in ends], key=np.count_nonzero)
        elif result[0] == result[self._size // 3] == result[self._size // 2]:
            is_rare = result != result[0]
        else:
            return
        if np.count_nonzero(is_rare) < _RARE * self._size:
            self._rare_cases.setdefault(register, np.flatnonzero(is_rare))

    def _random(self, operation: str, detail: Any, operands: list[Any], prepared: Any) -> Any:
        """Turns the next row of z into the values of a random term."""
        z, blur = next(self._draws), self._blur
        if blur and (blur.widens_all or operation == "pick" or detail.is_count):
            z = z * (1 + min(blur.level, _MOST_WIDENING))
        if operation == "pick":
            order, cuts = prepared
            row = row_of(operands, detail.shape).clip(0, len(order) - 1)
            places = (
                (z >= cuts[:, row]).sum(0) if row.ndim else cuts[:, row].searchsorted(z, "right")
            )
            # The zeros make the state a float, and NaN wherever a parent has no number.
            return order[row, places] + sum(0.0 * operand for operand in operands) + 0.0
        if operation == "carry":
            count = len(operands) // 2
            z = _normal_score(detail, operands[0], operands[1 : 1 + count], ndtr(z))
            operands = operands[1 + count :]
        values, is_valid = detail.from_normal(z, *operands), detail.is_valid(*operands)
        return values if np.all(is_valid) else np.where(is_valid, values, np.nan)

    def _weigh(self, operation: str, detail: Any, operands: list[Any]) -> None:
        """Multiplies each sample's likelihood by that of one finding."""
        if operation == "weigh":
            log_factors, complaint = operands[0], detail
        else:
            guard, log_jacobian, seen, *arguments = operands
            if operation == "equal":
                is_equal = compared("=", seen, arguments[0])
                log_factors = np.log(is_equal) + 0 * arguments[0]  # The zero passes on a NaN.
                is_atom: Any = True
                complaint = detail
            else:
                law, complaint = detail
                log_factors, is_atom = log_likelihood_of(law, seen, log_jacobian, arguments)
            if np.ndim(guard) or not guard > 0:
                log_factors, is_atom = np.where(guard > 0, log_factors, 0), (guard > 0) & is_atom
            if np.ndim(is_atom) and np.any(is_atom):
                self._atoms = self._atoms + is_atom
        # An infinite density comes only from a draw that has underflowed to the end of its range.
        if not (log_factors < inf).all():
            self._note_fault(complaint, np.isnan(log_factors))
            log_factors = np.where(
                log_factors == inf, -inf, np.nan_to_num(log_factors, neginf=-inf, posinf=inf)
            )
        self._log_likelihoods = self._log_likelihoods + log_factors

    def _note_fault(self, complaint: str, is_undefined: Any) -> None:
        """Records samples that have no number. Each is blamed only on the first such place."""
        for earlier in self._faults.values():
            is_undefined = is_undefined & ~earlier
        if np.any(is_undefined):
            self._faults[complaint] = np.broadcast_to(
                self._faults.get(complaint, False) | is_undefined, self._size
            )

    def _blurred(self, register: int, operation: str, operands: list[Any], blur: Blur) -> list[Any]:
        """The operands of a comparison, with noise on the left one that suits their spread."""
        first = 2 if operation == "equal" else 0  # That one has a guard and a Jacobian before.
        gap = operands[first] - (0 if operation == "cell" else operands[first + 1])
        noise = self._blurs[self._thresholds % len(self._blurs)]
        self._thresholds += 1
        if register not in blur.scales:
            finite = np.broadcast_to(gap, self._size)[np.broadcast_to(np.isfinite(gap), self._size)]
            spread = np.ptp(np.quantile(finite, _ONE_SD_QUANTILES)) / 2 if len(finite) else 0
            blur.scales[register] = float(spread or (finite.std() if len(finite) else 0))
        shift = blur.level * blur.scales[register] * noise
        moved = operands[first] + shift
        if operation in ("=", "equal"):
            moved = np.where(abs(gap) <= abs(shift), operands[first + 1], operands[first])
        return [*operands[:first], moved, *operands[first + 1 :]]

    def _run_body(self, body: Runner, inputs: list[Any], rows: Any, z: Floats) -> ProgramRun:
        """Runs the inner program of a sum or a retry, on these `rows` of its inputs."""
        check_time()
        columns = [column[rows] if np.ndim(column) else column for column in inputs]
        run = body.run(z, self._rng, columns)
        self._work += _BODY_WORK * run.work
        return run

    def _sum(self, register: int, body: Runner, count: Any, inputs: list[Any], owner: str) -> Any:
        """The value of a sum(n, ...), or NaN where n is no count."""
        is_valid = (count >= 0) & (count < inf) & (count == np.floor(count))
        counts = np.broadcast_to(np.where(is_valid, count, 0), self._size)
        if counts.sum() > _MOST_TERMS:
            raise BudgetError(
                f"The sum() in {owner or 'the query'} has about {counts.mean():,.0f} terms, which "
                "are too many to draw. Write so long a sum as one normal or gamma term."
            )
        counts = counts.astype(np.intp)
        if self._steers_sums and body.dimensions:
            return np.where(is_valid, self._steered_sum(register, body, counts, inputs), np.nan)
        return np.where(is_valid, self._sums_of_terms(body, counts, inputs, None)[0], np.nan)

    def _steered_sum(self, register: int, body: Runner, counts: Integers, inputs: list[Any]) -> Any:
        """A sum whose first term, and the others' mean and scatter, come from z. See `sums`."""
        z, others = np.array(list(islice(self._draws, 3 * body.dimensions))), (counts - 1).clip(0)
        first, statistics = z[: body.dimensions], term_statistics(others, z[body.dimensions :])
        if self._blur and self._blur.widens_all:
            first *= 1 + min(self._blur.level, _MOST_WIDENING)
        run = self._run_body(body, inputs, slice(None), first)
        if run.rare_cases:
            self._rare_cases[register] = min(run.rare_cases.values(), key=len)
        totals, extremes = self._sums_of_terms(body, others, inputs, statistics)
        self._log_likelihoods += statistics.log_weights + log_weights_of_order(
            counts, first, extremes
        )
        return totals + np.where(counts > 0, run.outputs[0], 0)

    def _sums_of_terms(
        self, body: Runner, counts: Integers, inputs: list[Any], statistics: TermStatistics | None
    ) -> tuple[Floats, Floats]:
        """Each sample's sum of so many terms, and of their `extremeness`."""
        totals, extremes = np.zeros((2, self._size))
        has_columns = any(map(np.ndim, inputs))
        for samples, rows, z in terms_in_turn(counts, body.dimensions, self._rng, statistics):
            run = self._run_body(body, inputs, rows + samples.start if has_columns else None, z)
            totals[samples] += np.bincount(rows, run.outputs[0])
            if statistics is not None:
                far, amounts = extremeness(z)
                np.add.at(extremes, rows[far] + samples.start, amounts)
        return totals, extremes

    def _retried(self, body: Runner, low: Any, high: Any, inputs: list[Any], owner: str) -> Floats:
        """Rejection sampling of a value that must lie between `low` and `high`."""
        values, rows = np.empty(self._size), np.arange(self._size)
        for _ in range(_MOST_RETRIES):
            z = self._rng.standard_normal((body.dimensions, len(rows)))
            values[rows] = drawn = self._run_body(body, inputs, rows, z).outputs[0]
            rows = rows[(drawn < low) | (drawn > high)]
            if not len(rows):
                return values
        raise UnreliableError(
            f"In some cases {owner} hardly ever lies within its ranges, so it cannot be drawn "
            "there. Widen them, or remove `outside: dropped`."
        )


def _normal_score(law: Law, value: Any, arguments: list[Any], share: Any) -> Any:
    """The z that gave this value. Many give a count, and `share` chooses among them."""
    below, above = (
        law.tail(value, False, *arguments),
        law.tail(value + law.is_count, True, *arguments),
    )
    least, most = law.support(*arguments)
    at_value = np.where(
        least == most, 1, np.exp(law.log_density(value, *arguments)) if law.is_count else 0
    )
    below, above = (np.where(least == most, 0, tail) for tail in (below, above))
    below, above = below + at_value * share, above + at_value * (1 - share)
    return np.where(below < above, ndtri(below), -ndtri(above))
