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

from bnq.model.factors import Floats
from bnq.model.formulas.expression import COMPARISONS, compared
from bnq.model.laws.law import NORMAL, Law
from bnq.model.programs.case_table import MOST_NORMALS, CaseTable
from bnq.model.programs.forms import (
    STANDARD_NORMAL,
    LinearForm,
    NotExactError,
    RandomTerm,
    by_case,
    summed,
)
from bnq.model.programs.instructions import (
    FINDINGS,
    Instruction,
    Program,
    calculated,
    log_likelihood_of,
    row_of,
)
from bnq.runtime.budget import check_time

MOST_CASES = 1 << 21
_NEGLECTED = 1e-300  # the tail of a count that is left out
SPLITTING = ("min", "max", "abs", "cell", *COMPARISONS)  # each splits a case at a threshold
_FEW_COUNTS = 64  # a count with fewer possible values than this is listed whole
_ROUNDING = 1e-13  # a component that is this small beside its vector is only rounding
_CUT_AT_ZERO, _MINUS_ONE = np.zeros(1), np.float64(-1)
# While cases are being split, these stand among the registers, so that they follow each case.
_SPLIT_FORM, _SPLIT_CELL = -1, -2


class BranchCases(CaseTable):
    """The exact run of a program, done as it is built. `outputs` has a form for each output."""

    def __init__(
        self,
        program: Program,
        inputs: Sequence[Floats] = (),
        most_cases: int = MOST_CASES,
        lists_counts: bool = True,
    ) -> None:
        """Without `lists_counts`, a count that is only an output stays a symbol too."""
        _require_linear(program)
        normal_terms = sum(
            operation == "draw" and detail is NORMAL
            for operation, _, detail, _ in program.instructions
        )
        super().__init__(len(inputs[0]) if inputs else 1, most_cases, normal_terms)
        self._inputs = inputs
        self._normals_drawn = 0
        unlisted = set() if lists_counts else _only_outputs(program)
        with np.errstate(all="ignore"):
            for register, instruction in enumerate(program.instructions):
                self._owner = instruction.owner
                self._forms[register] = self._result(instruction, register not in unlisted)
                for expired in program.expiring[register]:
                    self._may_merge |= np.ndim(self._forms.pop(expired).constant) > 0
                if not len(self.groups):  # Every case has turned out to be impossible.
                    break
            self._finish()
        if len(self.groups):
            self.outputs = [self._forms[register] for register in program.outputs]
        else:
            self.outputs = [LinearForm(np.empty(0))] * len(program.outputs)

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
                self._pick(inputs, detail)
                if operation == "pick"
                else self._list_counts(inputs, detail)
            )
        operands = [self._forms[register] for register in inputs]
        if operation == "draw":
            return self._continuous(detail, operands)
        if operation == "check":
            self._drop_undefined(~np.isfinite(operands[0].constant), detail)
            return self._forms[inputs[0]]
        if all(operand.is_known for operand in operands):
            return LinearForm(
                calculated(operation, [operand.constant for operand in operands], detail)
            )
        if operation in SPLITTING:
            return self._thresholded(instruction)
        return self._arithmetic(operation, operands)

    def _arithmetic(self, operation: str, operands: list[LinearForm]) -> LinearForm:
        if operation == "+":
            return operands[0].plus(operands[1])
        if operation == "-":
            return operands[0].times(_MINUS_ONE)
        if operation == "if":
            condition = np.asarray(operands[0].constant)
            chosen = operands[1].where(condition > 0, operands[2])
            # Adding 0 times the condition gives no number where the condition is none.
            return chosen._replace(constant=chosen.constant + 0 * condition)
        if operation == "/":
            return operands[0].times(1 / self._require_known(operands[1]))
        assert operation == "*"
        factor, form = operands if operands[0].is_known else operands[::-1]
        return form.times(self._require_known(factor))

    def _require_known(self, form: LinearForm) -> Any:
        """The form's number in each case. There is no exact answer if it is random."""
        if not (form.is_known or form.trimmed().is_known):
            raise NotExactError(self._owner)
        return np.asarray(form.constant)

    def _pick(self, parents: Sequence[int], table: Floats) -> LinearForm:
        """Split each case into one for each state that its row of the table allows."""
        rows = row_of([self._forms[register].constant for register in parents], table.shape)
        self._require_room(len(self.groups) * table.shape[-1] / 2)
        chances = table.reshape(-1, table.shape[-1])[np.broadcast_to(rows, self.groups.shape)]
        cases, states = chances.nonzero()
        self._keep(cases, np.log(chances[cases, states]))
        return LinearForm(states.astype(float))

    def _list_counts(self, inputs: Sequence[int], law: Law) -> LinearForm:
        """Split each case into one for each value of a count, but for a negligible tail."""
        shape = self.groups.shape
        arguments = [np.broadcast_to(self._require_known(self._forms[r]), shape) for r in inputs]
        least, most = (np.broadcast_to(end, shape) for end in law.support(*arguments))
        if not np.all(most - least < _FEW_COUNTS):
            ends = [law.quantile(_NEGLECTED, upper, *arguments) for upper in (False, True)]
            self._has_neglected |= bool(np.any((ends[0] > least) | (ends[1] < most)))
            least, most = ends
        is_valid = law.is_valid(*arguments) & np.isfinite(most - least)
        sizes = np.where(is_valid, most - least + 1, 1)
        self._require_room(sizes.sum())
        cases = np.arange(len(sizes)).repeat(sizes.astype(int))
        values = least[cases] + np.arange(len(cases)) - (sizes.cumsum() - sizes)[cases]
        log_chances = law.log_density(values, *[argument[cases] for argument in arguments])
        log_chances = np.where(is_valid[cases], log_chances, 0)
        is_possible = log_chances > -inf
        self._keep(cases[is_possible], log_chances[is_possible])
        return LinearForm(np.where(is_valid[cases], values, np.nan)[is_possible])

    def _continuous(self, law: Law, operands: list[LinearForm]) -> LinearForm:
        """The form of a new draw: the next standard normal number, or a new source."""
        if law is NORMAL:
            mean, sd = operands[0], self._require_known(operands[1])
            if len(self.groups) * self._normal_terms > MOST_NORMALS:
                raise NotExactError(self._owner)
            earlier = 0.0 if mean.normals is None else mean.normals
            is_fresh = np.arange(self._normal_terms) == self._normals_drawn
            normals = by_case(np.where, is_fresh, sd[..., None], earlier)
            normals = np.broadcast_to(normals, (len(self.groups), self._normal_terms))
            self._normals_drawn += 1
            is_valid = sd >= 0
            constant = (
                mean.constant if is_valid.all() else np.where(is_valid, mean.constant, np.nan)
            )
            return LinearForm(constant, normals, mean.terms)
        arguments = tuple([self._require_known(operand) for operand in operands])
        least, most = law.support(*arguments)
        is_valid, is_certain = law.is_valid(*arguments), least == most
        constant = np.where(is_valid, np.where(is_certain, least, 0.0), np.nan)
        source = self._new_source(RandomTerm(law, arguments, least, most))
        return LinearForm(
            constant, None, {source: np.where(is_valid & ~np.asarray(is_certain), 1.0, 0.0)}
        )

    def _thresholded(self, instruction: Instruction) -> LinearForm:
        """One of the `SPLITTING` operations, once each case lies on one side of each threshold."""
        operation, inputs, detail, _ = instruction
        self._merge()
        first, *second = [self._forms[register] for register in inputs]
        difference = first.plus(second[0].times(_MINUS_ONE)) if second else first
        is_random, cells = self._split(difference, detail if operation == "cell" else _CUT_AT_ZERO)
        first, *second = [self._forms[register] for register in inputs]  # in the new cases
        constants = [form.constant for form in (first, *second)]
        if operation == "cell":
            return LinearForm(np.where(is_random, cells, calculated(operation, constants, detail)))
        # Only the sign of the difference matters. Cell 0 lies below the cut, and cell 1 above it.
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
        self._forms[_SPLIT_FORM] = form
        if form.normals is not None:
            self._make_source_of(form.normals)
        self._forms[_SPLIT_CELL] = LinearForm(np.zeros(len(self.groups)))
        edges = np.concatenate([[-inf], cuts, [inf]])
        for number in self._forms[_SPLIT_FORM].terms:
            self._split_source(number, edges)
        is_random = np.broadcast_to(
            self._forms.pop(_SPLIT_FORM).random_parts() > 0, self.groups.shape
        )
        return is_random, self._forms.pop(_SPLIT_CELL).constant

    def _split_source(self, number: int, edges: Floats) -> None:
        """Split the cases in which the form rests on this source, and narrow its bounds."""
        self._require_room(len(self.groups) * len(edges) / 8)
        form, source, shape = self._forms[_SPLIT_FORM], self.sources[number], self.groups.shape
        multiple = np.broadcast_to(form.terms[number], shape)
        is_used = (multiple != 0) & np.isfinite(form.constant)
        # The arrays from here on have a row for each cell, and a column for each case.
        source_edges = (edges[:, None] - form.constant) / multiple
        low = np.where(
            is_used,
            np.maximum(np.minimum(source_edges[:-1], source_edges[1:]), source.low),
            source.low,
        )
        high = np.where(
            is_used,
            np.minimum(np.maximum(source_edges[:-1], source_edges[1:]), source.high),
            source.high,
        )
        has_width = (low < high) & ~compared("=", low, high)
        log_shares = source.log_share(low, high)
        self._has_neglected |= bool((has_width & is_used & (log_shares == -inf)).any())
        stays_whole = ~is_used | np.isnan(log_shares).any(0)
        log_shares[:, stays_whole] = np.where(np.arange(len(low)) == 0, 0, -inf)[:, None]
        cells, cases = (log_shares > -inf).nonzero()
        self._keep(cases, log_shares[cells, cases])
        source, is_cut = self.sources[number], ~stays_whole[cases]
        self.sources[number] = source._replace(
            low=np.where(is_cut, low[cells, cases], source.low),
            high=np.where(is_cut, high[cells, cases], source.high),
        )
        # A case that rests on this source and could not be cut has no cell.
        earlier = np.where(multiple[cases] != 0, np.nan, self._forms[_SPLIT_CELL].constant)
        self._forms[_SPLIT_CELL] = LinearForm(np.where(is_cut, cells, earlier))

    def _make_source_of(self, normals: Floats) -> None:
        """Make one combination of the normal numbers a source, so that it can have bounds.

        This is a Gram-Schmidt step: each form is parted into a multiple of that combination, and a
        rest that is independent of it.
        """
        length = np.sqrt(np.einsum("ij,ij->i", normals, normals))
        direction = normals / np.where(length > 0, length, 1)[:, None]
        number = self._new_source(STANDARD_NORMAL)
        for register, form in self._forms.items():
            if form.normals is not None:
                multiple = np.einsum("ij,ij->i", form.normals, direction)
                multiple[abs(multiple) < _ROUNDING * np.sqrt(form.normal_variance())] = 0
                rest = summed(form.normals, -multiple[:, None] * direction)
                rest[(rest**2).sum(1) < (_ROUNDING * multiple) ** 2] = 0
                self._forms[register] = LinearForm(
                    form.constant, rest, {**form.terms, number: multiple}
                ).trimmed()

    def _weigh(self, instruction: Instruction) -> None:
        """Carry out a finding. An `equal` is treated as a normal density without any noise."""
        operation, inputs, detail, _ = instruction
        operands = [self._forms[register] for register in inputs]
        if operation == "weigh":
            self._reweigh(self._require_known(operands[0]), 0, detail)
            return
        applies, log_jacobian = (
            self._require_known(operands[0]) > 0,
            self._require_known(operands[1]),
        )
        law, complaint = detail if operation == "density" else (NORMAL, detail)
        if not applies.all():
            operands = [operand.where(applies, LinearForm(np.float64(0))) for operand in operands]
        seen, *arguments = operands[2:]
        if law is NORMAL:
            mean, sd = (
                arguments[0],
                self._require_known(arguments[1]) if arguments[1:] else np.float64(0),
            )
            total_sd = self._condition(mean.plus(seen.times(_MINUS_ONE)), sd)
            values = [seen.constant, mean.constant, np.where(sd >= 0, total_sd, sd)]
        else:
            values = [self._require_known(form) for form in (seen, *arguments)]
        log_density, is_atom = log_likelihood_of(law, values[0], log_jacobian, values[1:])
        self._reweigh(np.where(applies, log_density, 0), applies & is_atom, complaint)

    def _condition(self, error: LinearForm, sd: Any) -> Any:
        """Condition on error + normal(0, sd) = 0, and give the standard deviation of that sum.

        This is Potter's update of the square root of a covariance, which keeps its digits.
        """
        if error.terms and error.trimmed().terms:
            raise NotExactError(self._owner)
        if error.normals is None:
            return sd
        variance = error.normal_variance() + sd**2
        total_sd, divisor = np.sqrt(variance), np.where(variance > 0, variance, inf)
        shift, shrinkage = np.nan_to_num(error.constant) / divisor, 1 / (divisor + sd * total_sd)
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
        return total_sd


def _only_outputs(program: Program) -> set[int]:
    """The registers that nothing is worked out from."""
    used: set[int] = set()
    for register, (operation, inputs, _, _) in reversed(list(enumerate(program.instructions))):
        if operation != "check" or register in used:
            used.update(inputs)
    return set(range(len(program.instructions))) - used


def _require_linear(program: Program) -> None:
    """Refuse at once a program that can be seen to go beyond linear forms."""
    is_random: list[bool] = []
    for operation, inputs, detail, owner in program.instructions:
        random_inputs = [is_random[register] for register in inputs]
        if operation in ("+", "-", "if", "min", "max", "abs", "check", "cell", *COMPARISONS):
            is_linear = True
        elif operation == "*":
            is_linear = not all(random_inputs)
        elif operation == "/" or (operation == "draw" and detail is NORMAL):
            is_linear = not random_inputs[1]
        elif operation == "equal" or (operation == "density" and detail[0] is NORMAL):
            # Only the seen number and the mean, which are inputs 2 and 3, may be random.
            is_linear = not any(random_inputs[:2] + random_inputs[4:])
        else:
            is_linear = not any(random_inputs) and operation not in ("carry", "repeat", "retry")
        if not is_linear:
            raise NotExactError(owner)
        if operation == "draw":
            is_random.append(not detail.is_count)
        else:
            is_random.append(any(random_inputs) and operation not in ("cell", *COMPARISONS))
