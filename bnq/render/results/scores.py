"""How well the targets were predicted, for people to read."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from bnq.render.blocks import Blocks, Column, TableBlock, heading

if TYPE_CHECKING:
    from bnq.analysis.scoring.accuracy import Accuracy

_MOST_MISTAKES = 10


def accuracy_blocks(tally: Accuracy) -> Blocks:
    noun = "row" if tally.rows == 1 else "rows"
    yield heading(
        f"{tally.variable}: accuracy {tally.accuracy:.4f}, log loss {tally.log_loss:.4f}",
        f"over the {_count_text(tally.rows)} {noun} with a known {tally.variable}",
    )
    seen = {state for pair in tally.confusion for state in pair}
    yield from confusion_blocks([state for state in tally.states if state in seen], tally.confusion)


def confusion_blocks(states: list[str], confusion: Counter[tuple[str, str]]) -> Blocks:
    """The confusion table or, where that is too wide, the commonest mistakes."""
    mistakes = [
        [true, best, _count_text(count)]
        for (true, best), count in confusion.most_common()
        if true != best
    ]
    narrow = []
    if mistakes:
        columns = [
            Column("true", "name"),
            Column("mistaken for"),
            Column("rows", "number"),
        ]
        narrow.append(TableBlock(columns, mistakes[:_MOST_MISTAKES]))
    if states:
        digits = max(map(len, map(_count_text, confusion.values())), default=1)
        counts = [Column(state, "number", allowance=digits) for state in states]
        rows = [[true, *[_count_text(confusion[true, best]) for best in states]] for true in states]
        yield TableBlock([Column("true \\ best", "name"), *counts], rows, narrow)


def _count_text(count: float) -> str:
    """A number of cases, which can be fractional if the rows have weights."""
    return f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
