"""GeNIe opens no file in which a node has only one state, so such a node gets a second."""

from collections.abc import Collection, Sequence
from math import isfinite
from typing import Any

import numpy as np

from bnq.errors import listing, note
from bnq.model.scales import Scale
from bnq.model.variables import Domain, Utility, Variable
from bnq.temporal.template import base_of
from bnq.text import printable


def with_second_states(
    variables: Sequence[Variable], utilities: Sequence[Utility], single: Collection[str]
) -> tuple[list[Variable], list[Utility]]:
    """The new state of each `single` variable is impossible, and acts like the first one."""
    names = printable(listing(sorted(set(map(base_of, single)))))
    note(f"XDSL needs two states, so {names} got a second one, which changes no answer.")

    def with_new_rows(table: Any, parents: Sequence[str]) -> Any:
        for axis, parent in enumerate(parents):
            if table is not None and parent in single:
                table = table.repeat(2, axis)
        return table

    def widened(variable: Variable) -> Variable:
        table = with_new_rows(variable.table, variable.parents)
        if variable.name in single:
            if table is not None:
                table = np.concatenate([table, np.zeros_like(table)], axis=-1)
            second = "unused_2" if variable.states[0].lower() == "unused" else "unused"
            domain = Domain((*variable.states, second), _extended(variable.scale))
            variable = variable._replace(domain=domain)
        return variable if table is None else variable.with_table(table)

    return list(map(widened, variables)), [
        utility._replace(values=with_new_rows(utility.values, utility.parents))
        for utility in utilities
    ]


def _extended(scale: Scale | None) -> Scale | None:
    """The scale with a number or a range above its only one. None if that range has no end."""
    if scale is None or not scale.size or not isfinite(top := max(scale.ranges or scale.values)):
        return None
    higher = top + max(abs(top), 1)
    return Scale((*sorted(scale.ranges), higher)) if scale.ranges else Scale(values=(top, higher))
