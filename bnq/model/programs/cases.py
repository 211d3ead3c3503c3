"""Running a program exactly, over a table of weighted cases.

A discrete draw splits each case into one for each of its values, and cases that no longer differ
are merged. So a long sum costs as much as it has different totals. A continuous draw stays a
symbol, in a linear form. A finding on normal numbers conditions them, and a threshold splits a case
into the two sides of one source. Whatever needs more than that is not exact, and is refused.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from bnq.model.factors import Floats, Integers
from bnq.model.formulas.expression import COMPARISONS, FormulaError, compared
from bnq.model.laws.law import NORMAL, Law
from bnq.model.programs.forms import LinearForm, NotExactError, RandomTerm, by_case, summed, taken
from bnq.model.programs.instructions import (
    FINDINGS,
    MOST_UNDEFINED,
    Instruction,
    Program,
    calculated,
    log_likelihood_of,
    row_of,
)
from bnq.runtime.budget import check_time

MOST_CASES = 1 << 21
_MOST_NORMALS = 1 << 22  # numbers in one form
_MOST_KEYS = 48  # cases that have more columns than this are hardly ever the same
_NEGLECTED = 1e-300  # the tail of a count that is left out
# Leaving that out changes no digit while the evidence is at least this likely.
_SAFE_LOG_EVIDENCE = -600.0
SPLITTING = ("min", "max", "abs", "cell", *COMPARISONS)  # each splits a case at a threshold
_ZERO, _MINUS_ONE = np.zeros(1), np.float64(-1)


class BranchCases:
    """Each case belongs to one of `groups`, which are the rows of the program's `inputs`."""

    def __init__(
        self,
        program: Program,
        inputs: Sequence[Floats] = (),
        most_cases: int = MOST_CASES,
        lists_counts: bool = True,
    ) -> None:
        """Without `lists_counts`, a count that is only an output stays a symbol too."""
        _require_linear(program)
        unlisted = set() if lists_counts else _only_outputs(program)
        self.group_count = len(inputs[0]) if inputs else 1
        self.groups: Integers = np.arange(self.group_count)
        self.log_weights = np.zeros(self.group_count)
        self.sources: dict[int, RandomTerm] = {}
        self._atoms: Any = np.zeros(self.group_count)
        self._forms: dict[int, LinearForm] = {}
        self._inputs, self._most_cases, self._owner = inputs, most_cases, ""
        self._width = sum(
            i.operation == "draw" and i.detail is NORMAL for i in program.instructions
        )
        self._normals_drawn = self._sources_made = 0
        self._may_merge = self._has_neglected = False
        with np.errstate(all="ignore"):
            for register, instruction in enumerate(program.instructions):
                self._owner = instruction.owner
                self._forms[register] = self._result(instruction, register not in unlisted)
                for expired in program.expiring[register]:
                    self._may_merge |= np.ndim(self._forms.pop(expired).constant) > 0
                if not len(self.log_weights):
                    break
            self._finish()
        empty = LinearForm(np.empty(0))
        self.outputs = [self._forms[r] if len(self.groups) else empty for r in program.outputs]

    def totals(self, values: Any = 1.0) -> Floats:
        """The weighted mean of the values in each group. The weights of a group sum to 1."""
        return np.asarray(np.bincount(self.groups, self.weights * values, self.group_count), float)

    def lacks_spread(self, form: LinearForm) -> bool:
        """Whether in some case the form rests on a range that has no spread."""
        return any(
            np.any(np.isnan(argument) & (multiple != 0))
            for number, multiple in form.terms.items()
            for argument in self.sources[number].arguments
        )

    def _finish(self) -> None:
        most_atoms, highest = np.full(self.group_count, -inf), np.full(self.group_count, -inf)
        np.maximum.at(most_atoms, self.groups, self._atoms)
        if (is_outweighed := self._atoms < most_atoms[self.groups]).any():
            self._keep(np.flatnonzero(~is_outweighed))
        np.maximum.at(highest, self.groups, self.log_weights)
        if np.isposinf(highest).any():
            raise FormulaError("A finding lies where its density is infinite. Give an interval.")
        weights = np.exp(self.log_weights - highest[self.groups])
        sums = np.bincount(self.groups, weights, self.group_count)
        self.weights: Floats = weights / sums[self.groups]
        self.log_evidence: Floats = highest + np.log(sums)
        self.atoms: Floats = most_atoms  # for each group, how many findings were probabilities
        if self._has_neglected and (self.log_evidence < _SAFE_LOG_EVIDENCE).any():
            raise NotExactError(self._owner)

    def _result(self, instruction: Instruction, is_listed: bool) -> LinearForm:
        operation, inputs, detail, _ = instruction
        if operation == "number":
            return LinearForm(detail)
        if operation == "input":
            return LinearForm(self._inputs[detail][self.groups])
        if operation in FINDINGS:
            self._weigh(instruction)
            return LinearForm(np.float64(0))
        if operation == "pick" or (operation == "draw" and detail.is_count and is_listed):
            check_time()
            self._merge()
            return (
                self._pick(inputs, detail) if operation == "pick" else self._count(inputs, detail)
            )
        operands = [self._forms[register] for register in inputs]
        if operation == "draw":
            return self._continuous(detail, operands)
        if operation == "check":
            self._refuse(~np.isfinite(operands[0].constant), detail)
            return self._forms[inputs[0]]
        if all(operand.is_known for operand in operands):
            return LinearForm(
                calculated(operation, [operand.constant for operand in operands], detail)
            )
        if operation in SPLITTING:
            return self._by_sides(instruction)
        return self._linear(operation, operands)

    def _linear(self, operation: str, operands: list[LinearForm]) -> LinearForm:
        if operation == "+":
            return operands[0].plus(operands[1])
        if operation == "-":
            return operands[0].times(_MINUS_ONE)
        if operation == "if":
            condition = np.asarray(operands[0].constant)
            chosen = operands[1].where(condition > 0, operands[2])
            return chosen._replace(constant=chosen.constant + 0 * condition)
        if operation == "/":
            return operands[0].times(1 / self._known(operands[1]))
        assert operation == "*"
        factor, form = operands if operands[0].is_known else operands[::-1]
        return form.times(self._known(factor))

    def _known(self, form: LinearForm) -> Any:
        if not (form.is_known or form.trimmed().is_known):
            raise NotExactError(self._owner)
        return np.asarray(form.constant)

    def _pick(self, parents: Sequence[int], table: Floats) -> LinearForm:
        rows = row_of([self._forms[register].constant for register in parents], table.shape)
        self._require_room(len(self.groups) * table.shape[-1] / 2)
        chances = table.reshape(-1, table.shape[-1])[np.broadcast_to(rows, self.groups.shape)]
        cases, states = chances.nonzero()
        self._keep(cases, np.log(chances[cases, states]))
        return LinearForm(states.astype(float))

    def _count(self, inputs: Sequence[int], law: Law) -> LinearForm:
        shape = self.groups.shape
        arguments = [np.broadcast_to(self._known(self._forms[r]), shape) for r in inputs]
        least, most = (np.broadcast_to(end, shape) for end in law.support(*arguments))
        if not np.all(most - least < 64):
            ends = [law.quantile(_NEGLECTED, upper, *arguments) for upper in (False, True)]
            self._has_neglected |= bool(np.any((ends[0] > least) | (ends[1] < most)))
            least, most = ends
        is_valid = law.is_valid(*arguments) & np.isfinite(most - least)
        counts = np.where(is_valid, most - least + 1, 1)
        self._require_room(counts.sum())
        cases = np.arange(len(counts)).repeat(counts.astype(int))
        values = least[cases] + np.arange(len(cases)) - (counts.cumsum() - counts)[cases]
        log_chances = law.log_density(values, *[argument[cases] for argument in arguments])
        log_chances = np.where(is_valid[cases], log_chances, 0)
        is_possible = log_chances > -inf
        self._keep(cases[is_possible], log_chances[is_possible])
        return LinearForm(np.where(is_valid[cases], values, np.nan)[is_possible])

    def _continuous(self, law: Law, operands: list[LinearForm]) -> LinearForm:
        if law is NORMAL:
            mean, sd = operands[0], self._known(operands[1])
            if len(self.groups) * self._width > _MOST_NORMALS:
                raise NotExactError(self._owner)
            earlier = 0.0 if mean.normals is None else mean.normals
            is_fresh = np.arange(self._width) == self._normals_drawn
            normals = by_case(np.where, is_fresh, sd[..., None], earlier)
            normals = np.broadcast_to(normals, (len(self.groups), self._width))
            self._normals_drawn += 1
            is_valid = sd >= 0
            constant = (
                mean.constant if is_valid.all() else np.where(is_valid, mean.constant, np.nan)
            )
            return LinearForm(constant, normals, mean.terms)
        arguments = tuple([self._known(operand) for operand in operands])
        least, most = law.support(*arguments)
        is_valid, is_certain = law.is_valid(*arguments), least == most
        constant = np.where(is_valid, np.where(is_certain, least, 0.0), np.nan)
        source = self._new_source(RandomTerm(law, arguments, least, most))
        return LinearForm(
            constant, None, {source: np.where(is_valid & ~np.asarray(is_certain), 1.0, 0.0)}
        )

    def _new_source(self, source: RandomTerm) -> int:
        self._sources_made += 1
        self.sources[self._sources_made] = source
        return self._sources_made

    def _by_sides(self, instruction: Instruction) -> LinearForm:
        """A function with a threshold, once each case lies on one side of that."""
        operation, inputs, detail, _ = instruction
        self._merge()
        first, *second = [self._forms[register] for register in inputs]
        difference = first.plus(second[0].times(_MINUS_ONE)) if second else first
        is_random, cells = self._split(difference, detail if operation == "cell" else _ZERO)
        first, *second = [self._forms[register] for register in inputs]
        constants = [form.constant for form in (first, *second)]
        if operation == "cell":
            return LinearForm(np.where(is_random, cells, calculated(operation, constants, detail)))
        gap = np.where(is_random, 2 * cells - 1, constants[0] - sum(constants[1:]))
        if operation in COMPARISONS:
            by_side = calculated(operation, [gap, 0.0], None)
            return LinearForm(np.where(is_random, by_side, calculated(operation, constants, None)))
        other = second[0] if second else first.times(_MINUS_ONE)
        chosen = first.where((gap > 0) != (operation == "min"), other)
        return chosen._replace(constant=np.where(np.isnan(gap), np.nan, chosen.constant))

    def _split(self, form: LinearForm, cuts: Floats) -> tuple[Any, Floats]:
        """Split each case by the cell that the form lies in.

        Gives whether the form is random in each new case, and if so its cell.
        """
        if np.any(form.random_parts() > 1):
            raise NotExactError(self._owner)
        self._forms[-1] = form
        if form.normals is not None:
            self._single_out(form.normals)
        self._forms[-2] = LinearForm(np.zeros(len(self.groups)))
        edges = np.concatenate([[-inf], cuts, [inf]])
        for number in self._forms[-1].terms:
            self._split_source(number, edges)
        is_random = np.broadcast_to(self._forms.pop(-1).random_parts() > 0, self.groups.shape)
        return is_random, self._forms.pop(-2).constant

    def _split_source(self, number: int, edges: Floats) -> None:
        self._require_room(len(self.groups) * len(edges) / 8)
        form, source, shape = self._forms[-1], self.sources[number], self.groups.shape
        multiple = np.broadcast_to(form.terms[number], shape)
        is_used = (multiple != 0) & np.isfinite(form.constant)
        ends = (edges[:, None] - form.constant) / multiple
        low = np.where(is_used, np.maximum(np.minimum(ends[:-1], ends[1:]), source.low), source.low)
        high = np.where(
            is_used, np.minimum(np.maximum(ends[:-1], ends[1:]), source.high), source.high
        )
        is_real = (low < high) & ~compared("=", low, high)
        log_shares = source.log_share(low, high)
        self._has_neglected |= bool((is_real & is_used & (log_shares == -inf)).any())
        is_whole = ~is_used | np.isnan(log_shares).any(0)
        log_shares[:, is_whole] = np.where(np.arange(len(low)) == 0, 0, -inf)[:, None]
        cells, cases = (log_shares > -inf).nonzero()
        self._keep(cases, log_shares[cells, cases])
        source, is_cut = self.sources[number], ~is_whole[cases]
        self.sources[number] = source._replace(
            low=np.where(is_cut, low[cells, cases], source.low),
            high=np.where(is_cut, high[cells, cases], source.high),
        )
        earlier = np.where(multiple[cases] != 0, np.nan, self._forms[-2].constant)
        self._forms[-2] = LinearForm(np.where(is_cut, cells, earlier))

    def _single_out(self, normals: Floats) -> None:
        """Make one combination of the normal numbers a source, so that it can have bounds."""
        length = np.sqrt(np.einsum("ij,ij->i", normals, normals))
        direction = normals / np.where(length > 0, length, 1)[:, None]
        number = self._new_source(RandomTerm(NORMAL, (np.float64(0), np.float64(1)), -inf, inf))
        for register, form in self._forms.items():
            if form.normals is not None:
                share = np.einsum("ij,ij->i", form.normals, direction)
                share[abs(share) < 1e-13 * np.sqrt(form.normal_variance())] = 0
                rest = summed(form.normals, -share[:, None] * direction)
                rest[(rest**2).sum(1) < 1e-26 * share**2] = 0
                self._forms[register] = LinearForm(
                    form.constant, rest, {**form.terms, number: share}
                ).trimmed()

    def _weigh(self, instruction: Instruction) -> None:
        operation, inputs, detail, _ = instruction
        operands = [self._forms[register] for register in inputs]
        if operation == "weigh":
            return self._multiply(self._known(operands[0]), 0, detail)
        is_guarded, log_jacobian = self._known(operands[0]) > 0, self._known(operands[1])
        law, complaint = detail if operation == "density" else (NORMAL, detail)
        if not is_guarded.all():
            operands = [
                operand.where(is_guarded, LinearForm(np.float64(0))) for operand in operands
            ]
        seen, *arguments = operands[2:]
        if law is NORMAL:
            mean, sd = arguments[0], self._known(arguments[1]) if arguments[1:] else np.float64(0)
            spread = self._condition(mean.plus(seen.times(_MINUS_ONE)), sd)
            values = [seen.constant, mean.constant, np.where(sd >= 0, spread, sd)]
        else:
            values = [self._known(form) for form in (seen, *arguments)]
        log_density, is_atom = log_likelihood_of(law, values[0], log_jacobian, values[1:])
        self._multiply(np.where(is_guarded, log_density, 0), is_guarded & is_atom, complaint)
        return None

    def _condition(self, error: LinearForm, sd: Any) -> Any:
        """Condition on error + normal(0, sd) = 0, and give the standard deviation of that sum.

        This is Potter's update of the square root of a covariance, which keeps its digits.
        """
        if error.terms and error.trimmed().terms:
            raise NotExactError(self._owner)
        if error.normals is None:
            return sd
        variance = error.normal_variance() + sd**2
        spread, divisor = np.sqrt(variance), np.where(variance > 0, variance, inf)
        shift, shrinkage = np.nan_to_num(error.constant) / divisor, 1 / (divisor + sd * spread)
        for register, form in self._forms.items():
            if form.normals is not None:
                covariance = np.einsum("ij,ij->i", form.normals, error.normals)
                if covariance.any():
                    normals = summed(
                        form.normals, -(covariance * shrinkage)[:, None] * error.normals
                    )
                    self._forms[register] = LinearForm(
                        form.constant - covariance * shift, normals, form.terms
                    )
        return spread

    def _multiply(self, log_factors: Any, atoms: Any, complaint: str) -> None:
        is_undefined = np.isnan(log_factors)
        self.log_weights = self.log_weights + np.where(is_undefined, 0, log_factors)
        self._atoms = self._atoms + atoms
        self._refuse(is_undefined, complaint)
        if not (is_possible := self.log_weights > -inf).all():
            self._keep(np.flatnonzero(is_possible))

    def _refuse(self, is_undefined: Any, complaint: str) -> None:
        """A case without a number is a fault in the model, unless it is all but impossible."""
        if not is_undefined.any():
            return
        is_undefined = np.broadcast_to(is_undefined, self.groups.shape)
        highest = np.full(self.group_count, -inf)
        np.maximum.at(highest, self.groups, self.log_weights)
        weights = np.exp(self.log_weights - highest[self.groups])
        sums = np.bincount(self.groups, weights, self.group_count)
        shares = np.nan_to_num(np.bincount(self.groups, weights * is_undefined, len(sums)) / sums)
        if shares.max() > MOST_UNDEFINED:
            raise FormulaError(complaint, int(shares.argmax()))
        if shares.max() > 1e-15:
            raise NotExactError(self._owner)
        self._has_neglected = True
        self._keep(np.flatnonzero(~is_undefined))

    def _require_room(self, cases: float) -> None:
        has_normals = any(form.normals is not None for form in self._forms.values())
        if cases > self._most_cases or (has_normals and cases * self._width > _MOST_NORMALS):
            raise NotExactError(self._owner)

    def _keep(self, cases: Integers, log_factors: Any = 0.0) -> None:
        """Go on with these cases, some of which may be repeated."""
        self._require_room(len(cases))
        self.groups, self._atoms = self.groups[cases], self._atoms[cases]
        self.log_weights = self.log_weights[cases] + log_factors
        self._forms = {register: form.rows(cases) for register, form in self._forms.items()}
        used = {number for form in self._forms.values() for number in form.terms}
        self.sources = {n: source.rows(cases) for n, source in self.sources.items() if n in used}

    def _merge(self) -> None:
        if not self._may_merge or len(self.groups) < 8:
            return
        self._may_merge, columns = False, [self._atoms]
        for form in self._forms.values():
            columns += [form.constant, *form.terms.values()]
            columns += [] if form.normals is None else list(form.normals.T[form.normals.any(0)])
            for source in map(self.sources.__getitem__, form.terms):
                columns += [*source.arguments, source.low, source.high]
            if len(columns) > 16 * _MOST_KEYS:
                return
        keys = [_key(c) for c in columns if np.ndim(c) and not (c == c[0]).all()]
        if len(keys) > _MOST_KEYS:
            return
        keys += [self.groups] if self.group_count > 1 or not keys else []
        order = np.lexsort(keys)
        is_first = np.zeros(len(order), bool)
        is_first[0] = True
        for key in keys:
            is_first[1:] |= np.diff(taken(key, order)) != 0
        if is_first.all():
            return
        starts, log_weights = np.flatnonzero(is_first), self.log_weights[order]
        highest = np.maximum.reduceat(log_weights, starts)
        sums = np.add.reduceat(np.exp(log_weights - highest[is_first.cumsum() - 1]), starts)
        self._keep(order[starts])
        self.log_weights = highest + np.log(sums)


def _key(column: Floats) -> Integers:
    """The same for numbers that differ only in their last few bits, as 0.1 + 0.2 and 0.3 do."""
    return ((column + 0.0).view(np.int64) + 8) >> 4


def _only_outputs(program: Program) -> set[int]:
    """The registers that nothing is worked out from."""
    used: set[int] = set()
    for register, (operation, inputs, _, _) in reversed(list(enumerate(program.instructions))):
        if operation != "check" or register in used:
            used.update(inputs)
    return set(range(len(program.instructions))) - used


def _require_linear(program: Program) -> None:
    """Refuse at once what can be seen to be beyond linear forms."""
    is_random: list[bool] = []
    for operation, inputs, detail, owner in program.instructions:
        random = [is_random[register] for register in inputs]
        if operation in ("+", "-", "if", "min", "max", "abs", "check", "cell", *COMPARISONS):
            is_linear = True
        elif operation == "*":
            is_linear = not all(random)
        elif operation == "/" or (operation == "draw" and detail is NORMAL):
            is_linear = not random[1]
        elif operation == "equal" or (operation == "density" and detail[0] is NORMAL):
            is_linear = not any(random[:2] + random[4:])
        else:
            is_linear = not any(random) and operation not in ("carry", "repeat", "retry")
        if not is_linear:
            raise NotExactError(owner)
        if operation == "draw":
            is_random.append(not detail.is_count)
        else:
            is_random.append(any(random) and operation not in ("cell", *COMPARISONS))
