"""What a file's named parameters do to an answer: a tornado, and where decisions turn."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from bnq.errors import listing
from bnq.render.blocks import (
    GAP,
    Blocks,
    Cell,
    CentredBar,
    Column,
    Note,
    TableBlock,
    heading,
)
from bnq.render.results.prose import amount, error_text, with_error
from bnq.render.sheets import findings_text

if TYPE_CHECKING:
    from bnq.analysis.sensitivity.entries import Sensitivity
    from bnq.analysis.sensitivity.named import Named

_MOST_TURNS = 40


def named_blocks(result: Sensitivity, shown: Callable[[float], str]) -> Blocks:
    """`shown` spells an answer."""
    named = result.named
    rows: list[list[Cell]] = [
        [name, _number(entry.value), _slope(entry)] for name, entry in named.items()
    ]
    numbers = [Column("Value", "number"), Column("Derivative", "wrapped number")]
    yield TableBlock([Column("Parameter", "name"), *numbers], rows)
    if any(entry.derivative is None for entry in named.values()):
        yield Note(
            "A parameter has no derivative if it must be whole, or if the answer has a corner or "
            "a jump there. A whole one shows the change in the answer for a step of 1.",
            "faint",
        )
    yield GAP
    if any(entry.range for entry in named.values()):
        yield from _tornado_blocks(result, shown)
    else:
        yield Note("For a tornado, give parameters a low and a high, or add --spread 2x.", "faint")
    if any(entry.searched for entry in named.values()):
        yield GAP
        yield from _turn_blocks(result)


def _slope(entry: Named) -> str:
    if entry.derivative is not None:
        text = f"{entry.derivative:+.6g}" if entry.derivative else "0"
        if entry.stderr:
            text = f"{entry.derivative:+.4g}"
        return with_error(text, entry.stderr or entry.error)
    steps = [
        ("one less", entry.one_less, entry.one_less_stderr),
        ("one more", entry.one_more, entry.one_more_stderr),
    ]
    texts = [
        f"{label} {with_error(f'{change:+.4g}', stderr)}"
        for label, change, stderr in steps
        if change is not None
    ]
    return ", ".join(texts) or "none"


def _tornado_blocks(result: Sensitivity, shown: Callable[[float], str]) -> Blocks:
    ranged = {name: entry for name, entry in result.named.items() if entry.range}
    moves = {
        name: [0, *[end - result.p for end in (entry.low, entry.high) if end is not None]]
        for name, entry in ranged.items()
    }
    most = max(abs(move) for pair in moves.values() for move in pair) or 1
    rows: list[list[Cell]] = []
    for name, entry in ranged.items():
        ends = ["none" if end is None else shown(end) for end in (entry.low, entry.high)]
        chart = CentredBar(-min(moves[name]) / most, max(moves[name]) / most)
        rows.append([name, " to ".join(map(_number, entry.range or ())), *ends, chart])
        if entry.low_stderr or entry.high_stderr:  # on a line of their own, to save width
            rows.append(["", "", error_text(entry.low_stderr), error_text(entry.high_stderr), ""])
    numbers = [Column("Range", "wrapped number"), Column("At low", "number")]
    numbers += [Column("At high", "number"), Column("    lowers raises", "chart")]
    yield TableBlock([Column("Parameter", "name"), *numbers], rows)


def _turn_blocks(result: Sensitivity) -> Blocks:
    yield heading("Where the best decision turns", "each parameter moves alone")
    rows = [
        [
            name,
            with_error(_number(turn.at), turn.stderr),
            turn.decision + (f" if {findings_text(turn.given)}" if turn.given else ""),
            turn.below,
            turn.above,
        ]
        for name, entry in result.named.items()
        for turn in entry.turns or ()
    ]
    if rows:
        columns = [Column("Parameter", "name"), Column("At", "number")]
        yield TableBlock(
            [*columns, *map(Column, ("Decision", "Below", "Above"))], rows[:_MOST_TURNS]
        )
    if len(rows) > _MOST_TURNS:
        yield Note(f"... and {len(rows) - _MOST_TURNS:,} more, which --json lists", "faint")
    if steady := [
        f"{name} from {' to '.join(map(_number, entry.searched))}"
        for name, entry in result.named.items()
        if entry.searched and not entry.turns
    ]:
        yield Note(f"No turn was found for {listing(steady)}.")


def _number(value: float) -> str:
    return amount(value, 6)
