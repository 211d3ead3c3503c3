"""Networks and results as text, HTML and data frames, from the terminal's and CSV's own tables."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from io import StringIO
from typing import Any

from rich.console import Console

from bnq.analysis.structure import show
from bnq.errors import BnqError
from bnq.model.network import Network
from bnq.query.answers import Answer
from bnq.render import sheets
from bnq.render.html import block_html, framed
from bnq.render.pictures.drawing import draw
from bnq.render.terminal import advice, answers, explanations, learning, structure, what_if
from bnq.render.terminal.console import AS_IT_IS, Page

_MOST_DRAWN = 150  # variables; a larger picture is slow, and too small to read


def _print_structure(console: Console, result: Any, source: str) -> None:
    is_whole = len(result.variables) == len(result.network.variables)
    (structure.print_overview if is_whole else structure.print_details)(console, result, source)


_FORMS: dict[str, tuple[Callable[..., None], Callable[..., sheets.Rows]]] = {
    "Answer": (answers.print_answer, sheets.tidy_answer_rows),
    "Ranking": (advice.print_ranking, sheets.ranking_rows),
    "Reasons": (what_if.print_reasons, sheets.reason_rows),
    "Sensitivity": (advice.print_sensitivity, sheets.sensitivity_rows),
    "Separation": (structure.print_separation, sheets.separation_rows),
    "Strategy": (
        partial(advice.print_strategy, information=False),
        partial(sheets.strategy_rows, information=False),
    ),
    "Structure": (_print_structure, sheets.structure_rows),
    "Validation": (learning.print_validation, sheets.validation_rows),
}


def as_text(result: Any) -> str:
    _print(Console(file=(stream := StringIO()), color_system=None, **AS_IT_IS), result)
    return "\n".join(line.rstrip() for line in stream.getvalue().splitlines())


def as_html(result: Any) -> str:
    if isinstance(result, Network) and len(result.variables) <= _MOST_DRAWN:
        with suppress(BnqError):  # without Graphviz, a table will do
            picture = str(draw(result, format="svg"))
            style = '<svg style="max-width:100%;height:auto" '
            return framed(style + picture.partition("<svg ")[2])
    _print(page := Page(), result)
    return framed("".join(map(block_html, page.blocks())))


def as_frame(result: Any) -> Any:
    try:
        import pandas  # type: ignore[import-untyped,unused-ignore]
    except ImportError:
        raise BnqError("A data frame needs pandas. Run: pip install pandas") from None
    header, *rows = _forms(result)[1](result)
    return pandas.DataFrame(rows, columns=list(header))


def _print(console: Console, result: Any) -> None:
    result = show(result) if isinstance(result, Network) else result
    if isinstance(result, Answer) and result.explanation is not None:
        explanations.print_explanation(console, result.explanation)
    _forms(result)[0](console, result, "")


def _forms(result: Any) -> tuple[Callable[..., None], Callable[..., sheets.Rows]]:
    return _FORMS["Answer" if isinstance(result, Answer) else type(result).__name__]
