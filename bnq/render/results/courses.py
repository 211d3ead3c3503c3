"""Each target's course through a log, as lines of small bars or else step by step."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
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
_MOST_TERMS = 3  # of a prediction that is written out as a sum


class Courses:
    """The first sequence's sums over spans of rows, which are joined in pairs as it grows."""

    def __init__(self, targets: Sequence[Variable], by: str | None) -> None:
        self._targets, self._by, self.sequence, self.rows = targets, by, None, 0
        lines = sum(len(variable.states) or 1 for variable in targets)
        self._sums, self._span = np.zeros((lines + 1, _MOST_SPANS)), 1

    def watch(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if batch.num_rows:
                self._add(batch)
            yield batch

    def blocks(self, screen: Screen) -> Blocks:
        if not self.rows or not self._targets:
            return
        sums = self._sums[:, : -(-self.rows // self._span)]
        labels: list[list[str]] = []
        extents = {}  # for the line of each mean, the ends of its scale
        for variable in self._targets:
            if not variable.states:
                means = sums[len(labels)] / sums[-1]
                low, high = extents[len(labels)] = means.min(), means.max()
                labels.append([variable.name, f"mean, {low:.4g} to {high:.4g}"])
            for position, state in enumerate(variable.states):
                labels.append(["" if position else variable.name, state])
        label_width = sum(max(8, *map(screen.width_of, column)) for column in zip(*labels))
        room = max(screen.width - 5 - label_width, 10)
        sums = np.add.reduceat(sums, np.unique(np.arange(room) * sums.shape[1] // room), 1)
        heights = sums[:-1] / sums[-1]
        for line, (low, high) in extents.items():
            heights[line] = np.nan_to_num((heights[line] - low) / ((high - low) or 1)).clip(0, 1)
        lines = [Sparkline(shares) for shares in heights.tolist()]
        title = f"Rows 1 to {self.rows:,}" + (f" of {self._by}={self.sequence}" if self._by else "")
        yield GAP
        yield TableBlock(
            [
                Column("Variable", "name"),
                Column("State"),
                Column(title, "bar"),
            ],
            [[*label, line] for label, line in zip(labels, lines)],
        )
        yield GAP

    def _add(self, batch: pa.RecordBatch) -> None:
        if self._by:
            column = batch.column(batch.schema.names.index(self._by)).cast(pa.string())
            self.sequence = column[0].as_py() if self.sequence is None else self.sequence
            batch = batch.filter(pc.equal(column, self.sequence))
        while self.rows + batch.num_rows > self._span * _MOST_SPANS:
            halved = self._sums[:, ::2] + self._sums[:, 1::2]
            self._sums, self._span = np.hstack([halved, 0 * halved]), 2 * self._span
        spans = (self.rows + np.arange(batch.num_rows)) // self._span
        lines: list[Any] = []
        for name, (states, _), *_ in self._targets:
            if not states:
                lines.append(batch[f"mean({name})"].to_numpy(zero_copy_only=False))
                continue
            best = np.asarray(batch[f"best({name})"].indices)
            titles = [f"P({name}={state})" for state in states]
            lines += [
                np.asarray(batch[t]) if t in batch.schema.names else best == n
                for n, t in enumerate(titles)
            ]
        self._sums += [np.bincount(spans, line, _MOST_SPANS) for line in (*lines, None)]
        self.rows += batch.num_rows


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
    if likelihood is None:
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
