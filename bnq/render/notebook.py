"""Networks and results in Python: as text, as HTML for a notebook, and as data frames."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from bnq.analysis.d_separation import Separation
from bnq.analysis.decisions.strategy import Strategy
from bnq.analysis.ranking import Ranking
from bnq.analysis.sensitivity.entries import Sensitivity
from bnq.analysis.structure import Structure
from bnq.analysis.why.reasons import Reasons
from bnq.api.time import show
from bnq.errors import BnqError
from bnq.model.network import Network
from bnq.query.answers import Answer
from bnq.render import html, sheets
from bnq.render.blocks import Blocks, TableBlock
from bnq.render.pictures.drawing import MOST_READABLE, inline_svg
from bnq.render.results import advice, answers, learning, reasons, structure


class _Renderers(NamedTuple):
    """How one kind of result becomes blocks for people, and a tidy table for programs."""

    blocks: Callable[[Any], Blocks]
    sheet: Callable[[Any], TableBlock] | None


def as_text(result: Any) -> str:
    from bnq.render.terminal.console import plain_text

    return plain_text(blocks_of(result))


def as_html(result: Any) -> str:
    """A fragment for a notebook. A small network is shown as its picture."""
    if isinstance(result, Network) and len(result.variables) <= MOST_READABLE:
        with suppress(BnqError):  # Without Graphviz, the network is shown as a table.
            return html.framed(inline_svg(result))
    return html.fragment(blocks_of(result), html.MOST_ROWS_SHOWN)


def as_page(result: Any) -> str:
    """A report as a whole HTML document."""
    return html.page(result.network.name or "Network", blocks_of(result))


def as_frame(result: Any) -> Any:
    try:
        import pandas  # type: ignore[import-untyped,unused-ignore]
    except ImportError:
        raise BnqError("A data frame needs pandas. Run: pip install pandas") from None
    sheet_of = _renderers_for(result).sheet
    assert sheet_of is not None  # A result without a sheet has no `to_pandas`.
    sheet = sheet_of(result)
    return pandas.DataFrame(sheet.rows, columns=[column.title for column in sheet.columns])


def blocks_of(result: Any) -> Blocks:
    """The blocks of a network, or of any result."""
    if isinstance(result, Network):
        result = show(result)
    return _renderers_for(result).blocks(result)


def _renderers_for(result: Any) -> _Renderers:
    match result:
        case Answer():
            return _Renderers(answers.answer_blocks, sheets.tidy_answer_sheet)
        case Ranking():
            return _Renderers(advice.ranking_blocks, sheets.ranking_sheet)
        case Reasons():
            return _Renderers(reasons.reason_blocks, sheets.reason_sheet)
        case Sensitivity():
            return _Renderers(advice.sensitivity_blocks, sheets.sensitivity_sheet)
        case Separation():
            return _Renderers(structure.separation_blocks, sheets.separation_sheet)
        case Strategy():
            return _Renderers(
                partial(advice.strategy_blocks, information=False),
                partial(sheets.strategy_sheet, information=False),
            )
        case Structure() if len(result.variables) == len(result.network.variables):
            return _Renderers(structure.overview_blocks, sheets.structure_sheet)
        case Structure():
            return _Renderers(structure.detail_blocks, sheets.structure_sheet)
    # These imports come last because they load pyarrow and learning, which no other result needs.
    from bnq.api.review.diff import Diff
    from bnq.api.review.report import Report
    from bnq.api.validation.measures import Validation
    from bnq.render.review.differences import diff_blocks, diff_sheet
    from bnq.render.review.report import report_blocks

    if isinstance(result, Diff):
        return _Renderers(diff_blocks, diff_sheet)
    if isinstance(result, Report):
        return _Renderers(report_blocks, None)
    if isinstance(result, Validation):
        return _Renderers(learning.validation_blocks, sheets.validation_sheet)
    from bnq.analysis.explain.filtering import FilterSteps
    from bnq.render.results import courses, traces
    from bnq.sampling.by_hand import HandSamples

    if isinstance(result, FilterSteps):
        return _Renderers(courses.filter_step_blocks, sheets.filter_step_sheet)
    if isinstance(result, HandSamples):
        return _Renderers(traces.hand_sample_blocks, sheets.hand_sample_sheet)
    raise TypeError(f"A {type(result).__name__} is not a result that can be shown.")
