"""Each target's course through a log, as lines of small bars or else step by step."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnq.model.variables import Variable
from bnq.render.blocks import (
    GAP,
    Blocks,
    Column,
    Note,
    Screen,
    Sparkline,
    TableBlock,
    heading,
)
from bnq.render.numbers import probability
from bnq.render.results.prose import amount
from bnq.render.sheets import findings_text

if TYPE_CHECKING:
    from bnq.analysis.explain.filtering import FilterStep, FilterSteps, Update

_MOST_SPANS = 1024
_NARROWEST_LABEL, _SHORTEST_SPARKLINE = 8, 10  # in characters
_MARGINS = 5  # between the columns of a line, and after them
_MOST_TERMS = 3  # of a prediction that is written out as a sum


class Courses:
    """Each target's course through the first sequence of a log, kept in constant memory.

    It has a line for each state of a target, or one for a number's mean. Each line is summed over
    spans of rows. When the rows outgrow the spans, neighbouring spans are joined in pairs.
    """

    def __init__(self, targets: Sequence[Variable], by: str | None) -> None:
        self._targets, self._by = targets, by
        self.sequence, self.rows = None, 0
        lines = sum(len(variable.states) or 1 for variable in targets)
        self._sums = np.zeros((lines + 1, _MOST_SPANS))  # The last line counts each span's rows.
        self._rows_per_span = 1

    def watch(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Pass the batches on, and add each to the sums."""
        for batch in batches:
            if batch.num_rows:
                self._add(batch)
            yield batch

    def blocks(self, screen: Screen) -> Blocks:
        if not self.rows or not self._targets:
            return
        spans = ceil(self.rows / self._rows_per_span)
        sums = self._sums[:, :spans]
        labels: list[list[str]] = []
        extents = {}  # For the line of each mean, these are the ends of its scale.
        for variable in self._targets:
            if not variable.states:
                means = sums[len(labels)] / sums[-1]
                low, high = extents[len(labels)] = means.min(), means.max()
                labels.append([variable.name, f"mean, {low:.4g} to {high:.4g}"])
            for position, state in enumerate(variable.states):
                labels.append(["" if position else variable.name, state])
        label_width = sum(
            max(_NARROWEST_LABEL, *map(screen.width_of, column)) for column in zip(*labels)
        )
        bars = max(screen.width - _MARGINS - label_width, _SHORTEST_SPARKLINE)
        first_spans = np.unique(np.arange(bars) * spans // bars)
        sums_by_bar = np.add.reduceat(sums, first_spans, 1)
        heights = sums_by_bar[:-1] / sums_by_bar[-1]
        for line, (low, high) in extents.items():
            heights[line] = np.nan_to_num((heights[line] - low) / ((high - low) or 1)).clip(0, 1)
        title = f"Rows 1 to {self.rows:,}"
        if self._by:
            title += f" of {self._by}={self.sequence}"
        yield GAP
        yield TableBlock(
            [Column("Variable", "name"), Column("State"), Column(title, "bar")],
            [[*label, Sparkline(shares)] for label, shares in zip(labels, heights.tolist())],
        )
        yield GAP

    def _add(self, batch: pa.RecordBatch) -> None:
        if self._by:
            column = batch.column(batch.schema.names.index(self._by)).cast(pa.string())
            if self.sequence is None:
                self.sequence = column[0].as_py()
            batch = batch.filter(pc.equal(column, self.sequence))
        while self.rows + batch.num_rows > self._rows_per_span * _MOST_SPANS:
            joined = self._sums[:, ::2] + self._sums[:, 1::2]
            self._sums = np.hstack([joined, np.zeros_like(joined)])
            self._rows_per_span *= 2
        spans = (self.rows + np.arange(batch.num_rows)) // self._rows_per_span
        lines = [line for target in self._targets for line in _target_lines(target, batch)]
        lines.append(np.ones(batch.num_rows))
        self._sums += [np.bincount(spans, line, _MOST_SPANS) for line in lines]
        self.rows += batch.num_rows


def _target_lines(target: Variable, batch: pa.RecordBatch) -> Iterator[Any]:
    """A number's means, or each state's probabilities. A best path gives a state 1 or 0."""
    name = target.name
    if not target.states:
        yield batch[f"mean({name})"].to_numpy(zero_copy_only=False)
    for place, state in enumerate(target.states):
        title = f"P({name}={state})"
        if title in batch.schema.names:
            yield np.asarray(batch[title])
        else:
            yield np.asarray(batch[f"best({name})"].indices) == place


def filter_step_blocks(result: FilterSteps, source: str = "") -> Blocks:
    """Each step's prediction and update, in the order in which they are worked out by hand."""
    yield heading("Filtering, step by step", "exact", source)
    for step in result.steps:
        yield GAP
        yield heading(f"Step {step.step}: {findings_text(step.findings) or 'nothing is observed'}")
        for name, update in step.updates.items():
            yield from _update_blocks(name, update, step)
    yield GAP
    yield Note(
        "Predicted: given the earlier rows. Likelihood: of this row, given the state and those "
        "rows. Updated: their product, over its sum.",
        "faint",
    )
    if result.is_cut_short:
        yield Note("Only the first steps of the first sequence are explained.", "faint")


def _update_blocks(name: str, update: Update, step: FilterStep) -> Blocks:
    predicted, likelihood, updated, terms = update
    if likelihood is None:  # A number has a mean and a deviation in place of states.
        rows = [[key, amount(predicted[key], 6), amount(updated[key], 6)] for key in predicted]
        numbers = [Column("Predicted", "number"), Column("Updated", "number")]
        yield TableBlock([Column(name, "name"), *numbers], rows)
        return
    rows = []
    for state, p in predicted.items():
        text, weight = probability(p), likelihood[state]
        if terms and len(terms) <= _MOST_TERMS:
            products = [f"{move:.4g} * {probability(belief)}" for move, belief in terms[state]]
            text = f"{' + '.join(products)} = {text}"
        factors = ["", "0"] if weight is None else [amount(weight), amount(p * weight)]
        rows.append([state, text, *factors, probability(updated[state])])
    total = ["sum", "", "", amount(step.evidence), ""]
    numbers = [Column(title, "number") for title in ("Likelihood", "Product", "Updated")]
    columns = [Column(name, "name"), Column("Predicted", "wrapped number"), *numbers]
    yield TableBlock(columns, [*rows, total])
