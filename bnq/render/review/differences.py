"""What differs between two networks, for people."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from bnq.errors import counted, listing
from bnq.render.blocks import GAP, Blocks, Cell, Column, Labelled, Note, TableBlock, heading
from bnq.render.numbers import probability
from bnq.render.results.prose import amount, given_text, with_error

if TYPE_CHECKING:
    from bnq.api.review.beliefs import Move
    from bnq.api.review.diff import Diff, MovedBeliefs
    from bnq.api.review.rows import RowChanges

_MOST_CHANGES, _MOST_MOVES, _MOST_ROWS = 40, 10, 20
_FLOAT_ROUNDING = 1e-12


def diff_blocks(result: Diff, source: str = "") -> Blocks:
    """The verdict, what changed, the beliefs that move, and the cases whose answer changes."""
    sizes = len(result.added), len(result.removed), len(result.changed)
    verbs = "added", "removed", "changed"
    counts = [f"{size:,} {verb}" for size, verb in zip(sizes, verbs) if size]
    title = "The networks mean the same" if result.same else "The networks differ"
    yield heading(title, ", ".join(counts), source)
    lists = ("Added", result.added), ("Removed", result.removed)
    if lines := [(label, listing(names, _MOST_CHANGES)) for label, names in lists if names]:
        yield GAP
        yield Labelled(lines)
    if result.remarks:
        yield GAP
        yield from (Note(remark.text) for remark in result.remarks[:_MOST_CHANGES])
        yield from _rest_note(len(result.remarks) - _MOST_CHANGES)
    if result.changed:
        yield GAP
        yield from _change_blocks(result)
    if result.rounding > _FLOAT_ROUNDING:
        yield GAP
        yield Note(f"Differences of up to {result.rounding:.1e} were taken as rounding.", "faint")
    if not result.same:
        yield GAP
        yield from _belief_blocks(result.beliefs)
    if result.cases:
        yield GAP
        yield from _row_blocks(result.cases)


def _rest_note(count: int) -> Blocks:
    """A note on the `count` items that a list leaves out, if there are any."""
    if count > 0:
        yield Note(f"JSON has the other {count:,}.", "faint")


def _change_blocks(result: Diff) -> Blocks:
    rows = []
    for name, largest, (first, *others) in result.changed[:_MOST_CHANGES]:
        rows.append([name, "" if largest is None else probability(min(largest, 1)), first.text])
        rows += [["", "", remark.text] for remark in others]
    yield TableBlock([Column("Changed", "name"), Column("Largest", "number"), Column("How")], rows)
    yield from _rest_note(len(result.changed) - _MOST_CHANGES)


def _belief_blocks(beliefs: MovedBeliefs) -> Blocks:
    method = "exact" if beliefs.exact else "estimates, without moves within 3 standard errors"
    title = f"Beliefs that move most{given_text(beliefs.given)}"
    yield heading(title, "" if beliefs.left_out else method)
    if beliefs.left_out:
        yield Note(f"Left out. {beliefs.left_out}")
    elif not beliefs.moves:
        yield Note(f"No belief that both networks have moves{'' if beliefs.exact else ' clearly'}.")
    yield from _move_blocks("Probability", [m for m in beliefs.moves if m.is_probability])
    yield from _move_blocks("Number", [m for m in beliefs.moves if not m.is_probability])


def _move_blocks(title: str, moves: Sequence[Move]) -> Blocks:
    if not moves:
        return
    rows = []
    for move in moves[:_MOST_MOVES]:
        shown: Callable[..., str] = probability if move.is_probability else amount
        digits = 6 if shown(move.old) == shown(move.new) else 4
        old = with_error(shown(move.old, digits=digits), move.old_stderr)
        new = with_error(shown(move.new, digits=digits), move.new_stderr)
        sign = "+" if move.new > move.old else "-"
        rows.append([move.query, old, new, sign + shown(move.size)])
    numbers = [Column(name, "number") for name in ("Old", "New", "Change")]
    yield GAP
    yield TableBlock([Column(title, "name"), *numbers], rows)
    yield from _rest_note(len(moves) - _MOST_MOVES)


def _row_blocks(cases: RowChanges) -> Blocks:
    is_mean = cases.answer == "mean"
    answer, measure = ("mean of", "it") if is_mean else ("best answer for", "a probability")
    share = f"{len(cases.changed):,} of {counted(cases.rows, 'row')}"
    yield heading(
        f"The {answer} {cases.target} changes in {share}",
        f"{measure} moves by {amount(cases.average, 2)} on average, "
        f"and by {amount(cases.largest, 2)} at most",
        "" if cases.exact else "some rows are simulated, so a small change may be chance",
    )
    if not cases.changed:
        return

    def text(value: str | float | None, p: float | None) -> str:
        if value is None:
            return "no answer" if is_mean else "cannot happen"
        return f"{value} ({probability(p or 0)})" if isinstance(value, str) else amount(value, 6)

    rows: list[list[Cell]] = [
        [f"{row:,}", text(old, old_p), text(new, new_p)]
        for row, old, new, old_p, new_p in cases.changed[:_MOST_ROWS]
    ]
    yield GAP
    yield TableBlock([Column("Row", "number"), Column("Old"), Column("New")], rows)
    yield from _rest_note(len(cases.changed) - _MOST_ROWS)


def diff_sheet(result: Diff) -> TableBlock:
    """A row for each remark, each belief that moves, and each case whose answer changes."""
    rows: list[Sequence[Cell]] = [["added", name] for name in result.added]
    rows += [["removed", name] for name in result.removed]
    rows += [[about, None, text] for about, text in result.remarks]
    rows += [
        [about, name, text, largest]
        for name, largest, remarks in result.changed
        for about, text in remarks
    ]
    for move in result.beliefs.moves:
        numbers = move.size, move.old, move.new, move.old_stderr, move.new_stderr
        rows.append(["belief", move.variable, move.query, *numbers])
    if cases := result.cases:
        rows += [["row", cases.target, str(c.row), None, c.old, c.new] for c in cases.changed]
    titles = "about", "variable", "detail", "largest", "old", "new", "old_stderr", "new_stderr"
    return TableBlock(
        list(map(Column, titles)),
        [[*row, *[None] * (len(titles) - len(row))] for row in rows],
    )
