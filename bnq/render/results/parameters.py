"""What a file's named parameters do to an answer: a tornado, and where decisions turn."""

from __future__ import annotations

from collections.abc import Callable
from math import isclose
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
_ROUNDING = 1e-12  # A relative change of the answer that is this small is only rounding.


def named_blocks(result: Sensitivity, answer_text: Callable[[float], str]) -> Blocks:
    """Each parameter's derivative, the tornado, and the turns. `answer_text` spells an answer."""
    named = result.named
    rows: list[list[Cell]] = [
        [name, _number_text(effect.value), _slope_text(effect)] for name, effect in named.items()
    ]
    numbers = [Column("Value", "number"), Column("Derivative", "wrapped number")]
    yield TableBlock([Column("Parameter", "name"), *numbers], rows)
    if any(effect.derivative is None for effect in named.values()):
        yield Note(
            "A parameter has no derivative if it must be whole, or if the answer has a corner or "
            "a jump there. A whole one shows the change in the answer for a step of 1.",
            "faint",
        )
    yield GAP
    if any(effect.range for effect in named.values()):
        yield from _tornado_blocks(result, answer_text)
    else:
        yield Note("For a tornado, give parameters a low and a high, or add --spread 2x.", "faint")
    if any(effect.searched for effect in named.values()):
        yield GAP
        yield from _turn_blocks(result)


def _slope_text(effect: Named) -> str:
    if effect.derivative is not None:
        error = effect.stderr or effect.error
        if error and error < _ROUNDING * abs(effect.derivative):
            error = None  # The parameter only shifts the answer, so every replicate agrees.
        return with_error(_signed_text(effect.derivative, 4 if effect.stderr else 6), error)
    steps = [
        ("one less", effect.one_less, effect.one_less_stderr),
        ("one more", effect.one_more, effect.one_more_stderr),
    ]
    texts = [
        f"{label} {with_error(_signed_text(change, 4), stderr)}"
        for label, change, stderr in steps
        if change is not None
    ]
    return ", ".join(texts) or "none"


def _tornado_blocks(result: Sensitivity, answer_text: Callable[[float], str]) -> Blocks:
    """The answer at each end of each parameter's range, with a bar for how far it moves."""
    with_range = {name: effect for name, effect in result.named.items() if effect.range}
    changes = {name: _changes_at_ends(effect, result.p) for name, effect in with_range.items()}
    widest = max(max(fall, rise) for fall, rise in changes.values()) or 1
    rows: list[list[Cell]] = []
    for name, effect in with_range.items():
        answers = ["none" if end is None else answer_text(end) for end in (effect.low, effect.high)]
        fall, rise = changes[name]
        chart = CentredBar(fall / widest, rise / widest)
        rows.append([name, " to ".join(map(_number_text, effect.range or ())), *answers, chart])
        if effect.low_stderr or effect.high_stderr:  # Errors get their own line, to save width.
            rows.append(["", "", error_text(effect.low_stderr), error_text(effect.high_stderr), ""])
    numbers = [Column("Range", "wrapped number"), Column("At low", "number")]
    numbers += [Column("At high", "number"), Column("    lowers raises", "chart")]
    yield TableBlock([Column("Parameter", "name"), *numbers], rows)


def _changes_at_ends(effect: Named, answer: float) -> tuple[float, float]:
    """The farthest that the answer falls, and rises, at the ends of a parameter's range."""
    changes = [0.0]
    for end in (effect.low, effect.high):
        if end is not None and not isclose(end, answer, rel_tol=_ROUNDING):
            changes.append(end - answer)
    return -min(changes), max(changes)


def _turn_blocks(result: Sensitivity) -> Blocks:
    yield heading("Where the best decision turns", "each parameter moves alone")
    rows = [
        [
            name,
            with_error(_number_text(turn.at), turn.stderr),
            turn.decision + (f" if {findings_text(turn.given)}" if turn.given else ""),
            turn.below,
            turn.above,
        ]
        for name, effect in result.named.items()
        for turn in effect.turns or ()
    ]
    if rows:
        columns = [Column("Parameter", "name"), Column("At", "number")]
        yield TableBlock(
            [*columns, *map(Column, ("Decision", "Below", "Above"))], rows[:_MOST_TURNS]
        )
    if len(rows) > _MOST_TURNS:
        yield Note(f"... and {len(rows) - _MOST_TURNS:,} more, which --json lists", "faint")
    if steady := [
        f"{name} from {' to '.join(map(_number_text, effect.searched))}"
        for name, effect in result.named.items()
        if effect.searched and not effect.turns
    ]:
        yield Note(f"No turn was found for {listing(steady)}.")


def _signed_text(value: float, digits: int) -> str:
    return f"+{amount(value, digits)}" if value > 0 else amount(value, digits)


def _number_text(value: float) -> str:
    return amount(value, 6)
