"""The terms of a regression."""

from __future__ import annotations

from typing import Any, NamedTuple

from bnq.model.scales import Scale


class Parent(NamedTuple):
    """A parent's cell in each row: a number, or the place of one of its `states`."""

    name: str
    cells: Any
    states: tuple[str, ...] = ()
    scale: Scale | None = None  # of the parent's variable, if it has one
