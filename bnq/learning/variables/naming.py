"""A column of names as states: their spellings, their order, and whether they are any use."""

from __future__ import annotations

import re
from collections import Counter
from math import inf, isfinite
from typing import Any

import numpy as np

from bnq.errors import listing, note
from bnq.learning.variables.columns import FEW_NUMBERS, CaseColumn
from bnq.learning.variables.spellings import spellings_of
from bnq.model.factors import Floats, Integers, index_type
from bnq.model.names import is_no_value, plain, readings
from bnq.model.scales import spelt
from bnq.model.state_sets import members

MOST_CODES, _MOST_PHRASES = 1000, 200  # different values, above which a column is left out
MOST_COUNTED = 100  # rows with a count and a value each; more such values are identifiers
_IN_INTERVAL = re.compile(r"(?i)(?:(?<![\w.])-)?(?:inf|[0-9]*\.?[0-9]+(?:e[-+]?[0-9]+)?)")
_INTERVAL = re.compile(r"(?i)(?=.*[0-9])(?:[-+<>≤≥=()\[\].,:;%$€£– 0-9e]|inf|to)+")
_WITH_UNIT = re.compile(r"[-+]?[$€£¥] ?[0-9][0-9.,]*|[-+]?[0-9][0-9.,]* ?(?:[%€°]\w?|[^\W\d]{1,3})")


def column_of_names(
    name: str,
    texts: list[str | None],
    counts: Integers,
    numbers: Floats,
    picks: Integers,
    is_ordered: bool,
) -> CaseColumn:
    """The column as states, with each rare stray spelling taken as the usual one.

    `texts`, `counts` and `numbers` are for each distinct value, and `picks` gives each row's value.
    """
    spellings: list[str | None] = [None] * (len(texts) + 1)
    totals = Counter[str]()
    for place, (text, count, value) in enumerate(zip(texts, counts.tolist(), numbers.tolist())):
        if count and text and not is_no_value(text):
            spelling = re.sub(r"\A(-?[0-9]+)\.0+\Z", r"\1", plain(text))
            spellings[place] = spelling = (
                spelt(value) if isfinite(value) and "," in text else spelling
            )
            totals[spelling] += count
    sets = {text for text in totals if (names := members(text)) and totals.keys() >= set(names)}
    chosen = spellings_of({text: count for text, count in totals.items() if text not in sets})
    states = list(dict.fromkeys(chosen.states.values()))
    if not is_ordered:  # sorted, so that the order of the rows does not matter
        order: Any = _numeric_order if all(map(_INTERVAL.fullmatch, states)) else str.casefold
        states = sorted(sorted(states), key=order)
    position = {state: code for code, state in enumerate(states)}
    code_of: dict[str | None, int] = {text: position[s] for text, s in chosen.states.items()}
    codes = np.array([code_of.get(t, len(states)) for t in spellings], index_type(len(states) + 1))
    rows = int(np.count_nonzero(np.take([text is not None for text in spellings], picks)))
    if not (flaw := _flaw(states, totals.total(), rows)):
        if merged := [f"{text!r} as {state!r}" for text, state in chosen.merged().items()]:
            note(f"In {name}, took a rare spelling as the usual one: {listing(merged)}.")
        if apart := [" / ".join(group) for group in chosen.kept_apart]:
            note(
                f"In {name}, kept similar spellings apart: {listing(apart)}. If they mean the "
                "same, spell them alike."
            )
    column = CaseColumn(name, tuple(states), codes.take(picks), flaw=flaw)
    if not sets:
        return column
    return column._replace(set_rows=np.flatnonzero(np.take([t in sets for t in spellings], picks)))


def _flaw(states: list[str], cells: int, rows: int) -> str:
    """Why a column with these states is left out, or an empty text if it is not."""
    if not states:
        return "empty"
    with_unit = sum(1 for state in states if _WITH_UNIT.fullmatch(state))
    if len(states) > 2 * FEW_NUMBERS and with_unit > 0.9 * len(states):
        return f"numbers with a unit, such as {states[0]!r}: remove that"
    is_counted = len(states) <= min(MOST_COUNTED, cells / 5)  # Its values are common as cases.
    is_unique = len(states) == cells >= 5 or (len(states) > max(20, rows / 2) and not is_counted)
    is_prose = sum(" " in state for state in states) > len(states) / 2
    if is_unique or len(states) > (_MOST_PHRASES if is_prose else MOST_CODES):
        return "free text" if is_prose else "an identifier"
    return ""


def _numeric_order(text: str) -> tuple[list[float], str]:
    """A key that sorts numbers and intervals, as in <5, 5-9 and 10+."""
    edges = [float(number) for number in _IN_INTERVAL.findall(text)]
    if len(edges) == 1:
        edges.append(inf)
    if text.startswith(("<", "≤")):
        edges.insert(0, -inf)
    return readings(text)[:1] or edges, text
