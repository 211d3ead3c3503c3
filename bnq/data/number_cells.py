"""Cells that keep their numbers, as the finding `X=3.2` does in a query."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from bnq.data.coding import StateCoder
from bnq.model.factors import Floats, Integers
from bnq.model.names import is_no_value
from bnq.model.scales import named_points, number_in
from bnq.model.variables import Variable


def takes_numbers(variable: Variable) -> bool:
    """Whether a number says more about the variable than a state does."""
    scale = variable.scale
    if scale is None:
        return False
    return bool(scale.ranges or (variable.gives_number and (scale.size or not variable.states)))


class NumberCoder(StateCoder):
    """A coder that also gives each cell's number.

    A formula takes any number, and counts as in the nearest of its states. A variable without
    states counts as having one, as it does in the network's graph.
    """

    def __init__(self, variable: Variable, field: pa.Field) -> None:
        super().__init__(variable, field)
        size = len(variable.states) or 1
        self._codes[None], self.unknown = size, size + 1

    def code_and_numbers(
        self, column: pa.Array, title: str, codes_out: Integers
    ) -> tuple[bool, Floats]:
        """As `code`, and each row's number, which is NaN if the cell gives only a state or none."""
        variable, scale = self._variable, self._variable.scale
        assert scale is not None
        numbers = self._numbers(column, title)
        if self._shared_numbers and pa.types.is_floating(column.type):
            self._refuse_shared_numbers(numbers, title)
        if not variable.states:
            states = np.where(np.isfinite(numbers), 0, -1)
        elif variable.gives_number:
            cuts, nearest, _ = scale.cells()
            states = np.where(
                np.isfinite(numbers), nearest[cuts.searchsorted(numbers, "right")], -1
            )
        else:
            states = scale.states_of(numbers)
            if scale.is_whole:
                is_fraction = numbers != np.floor(numbers)
                if scale.is_learnt:  # A fraction tells only the range that holds it.
                    numbers = np.where(is_fraction, np.nan, numbers)
                else:
                    states[is_fraction] = -1
        has_unknown = self._code_by_number(column, title, codes_out, numbers, states)
        is_name = np.isin(
            numbers, np.setdiff1d(self._numbers_in_names, [*named_points(variable).values()])
        )
        numbers = np.where((states < 0) | is_name, np.nan, numbers)
        if scale.values and variable.nature == "discrete":
            value_of_code = np.array([*scale.values, np.nan, np.nan])
            numbers = np.where(np.isnan(numbers), value_of_code[codes_out], numbers)
        return has_unknown, numbers

    def complaint(self, text: str) -> str:
        if self._is_fraction(text):
            return f"{self._variable.name} is a whole number, and {text} is not. Correct it."
        if not self._variable.states:
            return (
                f"{self._variable.name} is a number, and {text[:60]!r} is not plainly one. Write "
                "one such as 1234.5, or for no value NA or nothing."
            )
        return super().complaint(text)

    def _state(self, text: str, is_truth: bool) -> int:
        if not self._variable.states:
            return self._codes[None] if is_no_value(text) else self.unknown
        return self.unknown if self._is_fraction(text) else super()._state(text, is_truth)

    def _is_fraction(self, text: str) -> bool:
        """Whether it has a fraction where only a whole number can stand."""
        variable, scale = self._variable, self._variable.scale
        if variable.gives_number or not (scale and scale.is_whole) or scale.is_learnt:
            return False
        return bool((number_in(variable, text) or 0) % 1)
