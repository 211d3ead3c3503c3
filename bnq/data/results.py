"""The columns that `score` and `track` add to each row."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from bnq.errors import listing, note
from bnq.model.factors import Floats, Integers
from bnq.model.variables import Variable

STATES = pa.dictionary(pa.int32(), pa.string())


def posterior_title(variable: str, state: str) -> str:
    return f"P({variable}={state})"


def has_moments(variable: Variable) -> bool:
    """Whether it is a number, so that as a target it gets a mean and an sd."""
    scale = variable.scale
    return scale is not None and not scale.has_dates and bool(scale.size or not variable.states)


class Results:
    """The layout of a table of results, and the batches that fill it.

    `schema` has the columns of the cases, less any that an earlier run added, and then the results.
    `with_moments` adds the mean and the sd of each number. `with_errors` adds the standard errors
    of each target's probabilities and mean, and of the log evidence. `with_intervals` adds the ends
    of their intervals from the data, and `with_unusual` the names of each row's unusual cells.
    """

    def __init__(
        self,
        case_schema: pa.Schema,
        targets: Sequence[Variable],
        unused: list[str],
        has_posteriors: bool = True,
        *,
        with_moments: bool = False,
        with_errors: bool = False,
        with_intervals: bool = False,
        with_unusual: bool = False,
    ) -> None:
        self._names, fields = [pa.array(v.states, pa.string()) for v in targets], []
        numbers = []  # that can have errors and intervals
        for variable in targets:
            name, states = variable.name, variable.states
            if has_posteriors:
                fields += [pa.field(posterior_title(name, state), pa.float64()) for state in states]
            numbers += [f"{name}={state}" for state in states]
            if states:
                fields.append(pa.field(f"best({name})", STATES))
            if with_moments and has_moments(variable):
                fields += [pa.field(f"{moment}({name})", pa.float64()) for moment in ("mean", "sd")]
                numbers.append(name)
        fields.append(pa.field("log_evidence", pa.float64()))
        errors = [f"stderr({number})" for number in (*numbers, "log_evidence")]
        self._error_count = len(errors) if with_errors else 0
        fields += [pa.field(title, pa.float64()) for title in errors[: self._error_count]]
        ends = [f"{end}({number})" for number in numbers for end in ("low", "high")]
        if with_intervals:
            fields += [pa.field(title, pa.float64()) for title in ends]
        if with_unusual:
            fields.append(pa.field("unusual", pa.string()))
        self.count, stale = len(fields), {*errors, *ends, *[field.name for field in fields]}
        self._kept = [
            position for position, name in enumerate(case_schema.names) if name not in stale
        ]
        if len(self._kept) < len(case_schema):
            replaced = [name for name in case_schema.names if name in stale]
            note(f"Replacing the columns {listing(replaced)}.")
        if unused := [title for title in unused if title not in stale]:
            note(f"Not used as evidence, since no variable has the name: {listing(unused)}.")
        self.schema = pa.schema(
            [case_schema.field(position) for position in self._kept] + fields, case_schema.metadata
        )

    def batch(
        self,
        case_columns: list[pa.Array],
        posteriors: Iterable[Iterable[Floats]],
        bests: Iterable[Integers],
        logs: Floats,
        mask: Any = None,
        moments: Mapping[int, Floats] = {},
        errors: Floats | None = None,
        interval_ends: Iterable[Floats] = (),
        unusual: pa.Array | None = None,
    ) -> pa.RecordBatch:
        """The cases with their results. Rows where `mask` is true get none.

        `moments` go by a target's position. A moment that does not exist is left empty.
        """
        columns = [case_columns[position] for position in self._kept]
        for target, (posterior, best, names) in enumerate(zip(posteriors, bests, self._names)):
            columns += [pa.array(values, mask=mask) for values in posterior]
            if len(names):
                picks = pa.array(best.astype(np.int32), mask=mask)
                columns.append(pa.DictionaryArray.from_arrays(picks, names, safe=False))
            columns += [_finite_or_null(values, mask) for values in moments.get(target, ())]
        columns.append(pa.array(logs, mask=mask))
        error_rows = np.zeros((self._error_count, len(logs))) if errors is None else errors
        columns += [_finite_or_null(values, mask) for values in (*error_rows, *interval_ends)]
        if unusual is not None:
            columns.append(unusual)
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)


def _finite_or_null(values: Floats, mask: Any) -> pa.Array:
    return pa.array(values, mask=~np.isfinite(values) | (False if mask is None else mask))
