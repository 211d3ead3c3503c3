"""The side panel's pages. They are the blocks that the terminal shows too."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from bnq.api.time import show
from bnq.errors import BnqError, listing
from bnq.explorer.beliefs import REFUSALS, Beliefs, Findings, is_numeric
from bnq.explorer.board import Board
from bnq.explorer.lines import histogram_lines, value_line
from bnq.model.variables import Variable
from bnq.query.answers import Answer
from bnq.render.blocks import Block, Heading, Note, TableBlock
from bnq.render.results import advice, answers, reasons, scenarios, structure
from bnq.text import quote_variable

_MEAN = "its mean"


class View(NamedTuple):
    """What the user has chosen, without the findings that do not fit the network."""

    findings: Findings
    pinned: Findings | None
    step: int


class Panel:
    """Each method fills `blocks`, and returns the words of the command that shows the same."""

    def __init__(self, board: Board, view: View, subject: str, aim: str) -> None:
        """The `subject` is a card's name, or a query. Why is about the `aim`, if it is a state."""
        self.blocks: list[Block] = []
        self.aim, self.aims = aim, list[str]()
        self._board, self._subject = board, subject
        self._findings, self._pinned = view.findings, view.pinned
        self._part = next((part for part in board.network.parts if part.name == subject), None)
        self._name = board.name_at(self._part, view.step) if self._part else subject

    def belief(self) -> list[str]:
        head = "P" if isinstance(self._part, Variable) else "E"
        self._subject = f"{head}({quote_variable(self._name)})"
        words = self.query()
        self.blocks = list(map(_without_variable_column, self.blocks))
        return words

    def query(self) -> list[str]:
        board, text = self._board, self._subject
        is_decided = board.is_decided(self._findings, self._pinned)

        def answer(findings: Findings) -> Answer:
            if board.is_decided(findings):
                return board.beliefs(findings).ask(text)
            return board.engine.query(text, findings)

        source = "if the best strategy is followed" if is_decided else ""
        current = answer(self._findings)
        if self._pinned is None:
            self.blocks += answers.answer_blocks(current, source)
        else:
            try:
                both = {"pinned": answer(self._pinned), "now": current}
                self.blocks += scenarios.scenario_blocks(text, both, source)
            except BnqError as error:
                self.blocks += answers.answer_blocks(current, source)
                self.blocks.append(Note(f"The pinned findings give no answer. {error.cause}"))
        if current.unusual:
            self.blocks.append(Note(unusual_note(current)))
        return ["decide", "--ask", text] if is_decided else ["query", text]

    def table(self) -> list[str]:
        self.blocks += structure.detail_blocks(show(self._board.network, [self._subject]))
        return ["show", self._subject]

    def why(self) -> list[str]:
        beliefs = self._board.beliefs(self._findings)
        queries, usual_aim = self._why_queries(beliefs)
        self.aims, self.aim = list(queries), self.aim if self.aim in queries else usual_aim
        text = queries[self.aim]
        result = beliefs.engine.why(text, self._findings)._replace(query=text)
        blocks = reasons.reason_blocks(result, _held_strategy(beliefs))
        if result.findings:
            self.blocks += blocks
        else:  # The command's advice is about its notation, so the page gives its own.
            self.blocks += [block for block in blocks if isinstance(block, Heading)]
            advice_text = "Nothing is observed yet. Choose Observe and click a state, or type X=x."
            if result.held:
                advice_text += f" Why weighs only observations, and holds {listing(result.held)}."
            self.blocks.append(Note(advice_text))
        return [] if beliefs.is_decided else ["why", text]

    def _why_queries(self, beliefs: Beliefs) -> tuple[dict[str, str], str]:
        """Each aim's query, and the usual aim: the mean, or else the state that has risen most."""
        part, name = self._part, self._name
        mean = {_MEAN: f"E({quote_variable(name)})"}
        if not isinstance(part, Variable):
            return mean, _MEAN
        after = beliefs.answer.marginals.get(name, {})
        lines = [value_line(name, state) for state in part.states]
        lines = lines or histogram_lines(name, list(after))
        queries = {line["text"]: f"P({line['is']})" for line in lines if "is" in line}
        if (
            name in beliefs.answer.moments
            or (is_numeric(part) and part.gives_number)
            or not queries
        ):
            return mean | queries, _MEAN
        after = after or beliefs.ask(f"P({quote_variable(name)})").to_dict()["marginals"][name]
        before: dict[str, float] = {}
        with suppress(*REFUSALS):
            before = self._board.beliefs(()).answer.marginals.get(name, {})
        risen = max(after, key=lambda state: after[state] - before.get(state, 0))
        return queries, value_line(name, risen)["text"]

    def rank(self) -> list[str]:
        beliefs = self._board.beliefs(self._findings)
        result = beliefs.engine.rank(self._name, self._findings)
        self.blocks += advice.ranking_blocks(result._replace(given=[]), _held_strategy(beliefs))
        return [] if beliefs.is_decided else ["rank", self._name]

    def decide(self) -> list[str]:
        strategy = self._board.engine.decide(self._findings)
        self.blocks += advice.strategy_blocks(strategy, all_rules=True)
        return ["decide", "--all-rules"]


def unusual_note(answer: Answer) -> str:
    return (
        f"The number for {listing(answer.unusual)} is far outside the cases that the network was "
        "fitted to. They cannot vouch for these beliefs."
    )


def _without_variable_column(block: Block) -> Block:
    """The panel is narrow, and its heading names the variable already."""
    if not isinstance(block, TableBlock) or block.columns[0].title != "Variable":
        return block
    return TableBlock(block.columns[1:], [row[1:] for row in block.rows])


def _held_strategy(beliefs: Beliefs) -> str:
    return "with the present strategy held" if beliefs.is_decided else ""


PAGES: dict[str, Callable[[Panel], list[str]]] = {
    page.__name__: page
    for page in (Panel.belief, Panel.query, Panel.table, Panel.why, Panel.rank, Panel.decide)
}
