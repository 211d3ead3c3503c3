"""The side panel's pages. They are the blocks that the terminal shows too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from bnq.api.time import show
from bnq.explorer.board import Board, Findings, is_numeric
from bnq.query.notation import Term
from bnq.render.blocks import Block
from bnq.render.results import advice, answers, reasons, scenarios, structure
from bnq.text import quote_variable

_RANKED = 12


class Panel:
    """Each method fills `blocks`, and returns the words of the command that shows the same."""

    def __init__(
        self, board: Board, findings: Findings, pinned: Findings | None, subject: str, step: int
    ) -> None:
        """The `subject` is a card's name, or a query."""
        self.blocks: list[Block] = []
        self._board, self._subject = board, subject
        self._findings, self._pinned = findings, pinned
        self._part: Any = next((p for p in board.network.parts if p.name == subject), None)
        self._name = board.name_at(self._part, step) if self._part else subject

    def belief(self) -> list[str]:
        is_variable = hasattr(self._part, "states")
        self._subject = f"{'P' if is_variable else 'E'}({quote_variable(self._name)})"
        return self.query()

    def query(self) -> list[str]:
        board, text = self._board, self._subject
        is_decided = board.is_decided(self._findings, self._pinned)

        def answer(findings: Findings) -> Any:
            ask = board.beliefs(findings).ask if is_decided else None
            return ask(text) if ask else board.engine.query(text, findings)

        source = "if the best strategy is followed" * is_decided
        if self._pinned is None:
            self.blocks += answers.answer_blocks(answer(self._findings), source)
        else:
            both = {"pinned": answer(self._pinned), "now": answer(self._findings)}
            self.blocks += scenarios.scenario_blocks(text, both, source)
        return ["decide", "--ask", text] if is_decided else ["query", text]

    def table(self) -> list[str]:
        self.blocks += structure.detail_blocks(show(self._board.network, [self._subject]))
        return ["show", self._subject]

    def why(self) -> list[str]:
        """About the mean, or else about the state that has risen most."""
        now, name = self._board.beliefs(self._findings), self._name
        text = f"E({quote_variable(name)})"
        has_mean = name in now.answer.moments or (
            is_numeric(self._part) and self._part.gives_number
        )
        if hasattr(self._part, "states") and not has_mean:
            after = (
                now.answer.marginals.get(name)
                or now.ask(f"P({quote_variable(name)})").to_dict()["marginals"][name]
            )
            before = self._board.beliefs(()).answer.marginals.get(name, {})
            state = max(after, key=lambda state: after[state] - before.get(state, 0))
            text = f"P({Term(name, '=', (state,))})"
        result = now.engine.why(text, self._findings)._replace(query=text)
        self.blocks += reasons.reason_blocks(
            result, "with the present strategy held" * now.is_decided
        )
        return [] if now.is_decided else ["why", text]

    def rank(self) -> list[str]:
        now = self._board.beliefs(self._findings)
        result = now.engine.rank(self._name, self._findings)
        result = result._replace(ranking=result.ranking[:_RANKED], given=[])
        self.blocks += advice.ranking_blocks(
            result, "with the present strategy held" * now.is_decided
        )
        return [] if now.is_decided else ["rank", self._name]

    def decide(self) -> list[str]:
        self.blocks += advice.strategy_blocks(self._board.engine.decide(self._findings))
        return ["decide"]


PAGES: dict[str, Callable[[Panel], list[str]]] = {
    page.__name__: page
    for page in (Panel.belief, Panel.query, Panel.table, Panel.why, Panel.rank, Panel.decide)
}
