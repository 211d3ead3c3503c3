"""The page's requests, answered from the last good version of the file."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np

from bnq.errors import BnqError, QueryError
from bnq.explorer.beliefs import REFUSALS
from bnq.explorer.board import Board
from bnq.explorer.layout import LARGEST_SIZE, laid_out
from bnq.explorer.panels import PAGES, Panel, View, unusual_note
from bnq.explorer.source import Source, Version
from bnq.explorer.typed import read_typed
from bnq.model.factors import Floats
from bnq.model.scales import spelt
from bnq.remedies import Spelling
from bnq.render.html import MOST_ROWS_SHOWN, plain_data
from bnq.temporal.template import step_of
from bnq.text import printable

Record = dict[str, Any]


class Api:
    """Each of the `ROUTES` takes a request, and gives the JSON of the reply."""

    QUICK_ROUTES = ("file", "edit", "marks")  # These do no inference, and so never wait for any.
    ROUTES = (*QUICK_ROUTES, "drawing", "layout", "bars", "intervals", "expectations", "page")

    def __init__(self, source: Source, spell: Spelling) -> None:
        self._source, self._spell = source, spell
        self.seconds = source.version.as_read.engine.budget.seconds

    def answer(self, route: str, fields: Record) -> Record:
        version = self._source.version
        try:
            reply = getattr(self, route)(_Request(fields, version))
        except BnqError as error:
            reply = {"error": error.text(self._spell)}
        return {"version": version.number, **reply}

    def file(self, request: _Request) -> Record:
        """The page asks this again and again, to learn when the file has changed."""
        self._source.follow()
        return {
            "version": self._source.version.number,
            "name": printable(os.path.basename(self._source.name)),
            "problems": [
                {"line": line, "message": message, "isError": not is_warning}
                for _, line, message, is_warning in self._source.problems
            ],
        }

    def drawing(self, request: _Request) -> Record:
        """The cards, the arrows and the parameters, none of which depends on the findings."""
        board, as_read = request.drawable_board(), request.version.as_read.network.parameters
        parameters = [
            parameter._asdict() | {"name": name, "usual": as_read[name].value}
            for name, parameter in board.network.parameters.items()
        ]
        return board.drawing(request.field("step", int)) | {"parameters": parameters}

    def layout(self, request: _Request) -> Record:
        """Only the page knows its fonts, so it gives the sizes of the cards and of their names."""
        board = request.drawable_board()
        cards, names = (request.sizes(key, len(board.cards)) for key in ("cards", "names"))
        positions = [card.position for card in board.cards]
        (room,) = request.sizes("room", 1)
        return laid_out(cards, names, positions, board.arrows, board.effort, room)

    def edit(self, request: _Request) -> Record:
        """The findings after a text was typed, a line was clicked, or a finding was removed."""
        board, texts = request.drawable_board(), request.texts("findings")
        text, line = request.field("text", str), request.field("line", str)
        if removed := request.field("removed", str):
            kept = [finding.text for finding in board.findings.read(texts)]
            return {"findings": [text for text in kept if text != removed]}
        if line:
            return {"findings": board.findings.clicked(texts, line, text)}
        text, is_query = read_typed(board, text, request.field("step", int))
        if is_query:
            return {"query": text}
        return {"findings": board.findings.added(texts, text)}

    def marks(self, request: _Request) -> Record:
        """What each finding means. Its `steps` pair the cards that it is about with their steps."""
        board = request.drawable_board()
        findings = board.findings.read(request.texts("findings"))
        pinned = board.findings.read(request.texts("pinned"))
        return {
            "findings": [
                finding._asdict()
                | {"steps": [step_of(name) for name in finding.variables if board.steps]}
                for finding in findings
            ],
            "pinned": [finding.shown for finding in pinned],
        }

    def bars(self, request: _Request) -> Record:
        """The beliefs, or else an error and the findings that conflict."""
        board = request.board()
        view, remarks = self._view(request, board)
        try:
            beliefs = board.beliefs(view.findings)
        except BnqError as error:
            conflict = [finding.text for finding in board.findings.at_fault(view.findings, error)]
            return {"error": error.text(self._spell), "conflict": conflict, "remarks": remarks}
        bars = board.bars(*view)
        if beliefs.answer.unusual:
            remarks.append(unusual_note(beliefs.answer))
        if request.field("best", bool):
            try:
                bars["best"], chance = board.most_probable(view.findings, view.step)
                bars["status"].append(chance)
            except REFUSALS as error:  # The bars are right without it.
                remarks.append(f"★ cannot be shown. {error.text(self._spell)}")
        text = "MPE()" if "best" in bars else "P(*)"
        is_decided = board.is_decided(view.findings, view.pinned)
        words = ["decide", "--ask", text] if is_decided else ["query", text]
        return bars | {"remarks": remarks, "command": self._command(board, words, view)}

    def intervals(self, request: _Request) -> Record:
        board = request.board()
        findings = board.findings.fitting(request.texts("findings"))
        return board.intervals(findings, request.field("step", int))

    def expectations(self, request: _Request) -> Record:
        verdicts = request.board().verdicts
        failures = [
            f"Line {verdict.line}: {verdict.text} fails: {verdict.numbers}"
            for verdict in verdicts
            if not verdict.holds
        ]
        return {"count": len(verdicts), "failures": failures}

    def page(self, request: _Request) -> Record:
        """The side panel's open tab."""
        if (tab := request.field("tab", str)) not in PAGES:
            raise QueryError("There is no such page. Reload the explorer.")
        board = request.board()
        view, _ = self._view(request, board)
        panel = Panel(board, view, request.field("subject", str), request.field("aim", str))
        reply: Record
        try:
            command = self._command(board, PAGES[tab](panel), view)
            reply = {"blocks": list(plain_data(panel.blocks, MOST_ROWS_SHOWN)), "command": command}
        except BnqError as error:  # Another aim may have an answer, so the choice stays.
            reply = {"error": error.text(self._spell)}
        return reply | {"aim": panel.aim, "aims": panel.aims}

    def _view(self, request: _Request, board: Board) -> tuple[View, list[str]]:
        """What can be used of the user's choices, and a remark on each that cannot."""
        texts, pinned_texts = request.texts("findings"), request.texts("pinned")
        remarks = [
            f"{finding.text} is set aside. {finding.fault}"
            for finding in board.findings.read([*texts, *pinned_texts])
            if finding.fault
        ]
        remarks += [
            f"The value for {name} is set aside, since the file has no such parameter."
            for name in {**self._source.parameters, **request.parameters()}
            if name not in board.network.parameters
        ]
        pinned = None
        if request.has("pinned"):
            try:
                board.beliefs(pinned := board.findings.fitting(pinned_texts))
            except BnqError as error:
                pinned = None
                remarks.append(f"The pin is set aside. {error.cause} Press Pin to drop it.")
        return View(board.findings.fitting(texts), pinned, request.field("step", int)), remarks

    def _command(self, board: Board, words: Sequence[str], view: View) -> str:
        """The command line that gives the same answer, from the `words` that follow `bnq`."""
        if not words:
            return ""
        command, *arguments = words
        source, encoding = self._source.name, self._source.encoding
        if source.startswith("-") and source != "-":
            source = f"./{source}"
        options = ["--encoding", encoding] if encoding else []
        if document := board.network.document:
            for name, value in document.settings.items():
                options += ["--set", f"{name}={spelt(value)}"]
        if command != "show":
            if board.steps:
                options += ["--steps", str(board.steps)]
            if view.pinned is not None and command == "query":
                for findings in (view.pinned, view.findings):
                    options += ["--scenario", ", ".join(findings)]
            else:
                options += [word for finding in view.findings for word in ("-g", finding)]
        if command != "decide" and arguments[0].startswith("-"):  # It would pass for an option.
            return shlex.join(["bnq", command, source, *options, "--", *arguments])
        return shlex.join(["bnq", command, source, *arguments, *options])


class _Request:
    """A request's fields, each checked as it is taken, and the version that is to answer it."""

    def __init__(self, fields: Record, version: Version) -> None:
        self._fields, self.version = fields, version

    def has(self, name: str) -> bool:
        return self._fields.get(name) is not None

    def field(self, name: str, kind: type) -> Any:
        value = self._fields[name] if self.has(name) else kind()
        if not isinstance(value, kind) or (isinstance(value, int) and value < 0):
            raise _malformed(name)
        return value

    def texts(self, name: str) -> list[str]:
        texts: list[str] = self.field(name, list)
        if any(type(text) is not str for text in texts):
            raise _malformed(name)
        return texts

    def sizes(self, name: str, count: int) -> Floats:
        """`count` pairs of a width and a height."""
        try:
            sizes = np.array(self.field(name, list), float).reshape(count, 2)
        except (TypeError, ValueError, OverflowError):
            raise _malformed(name) from None
        if not ((sizes > 0) & (sizes < LARGEST_SIZE)).all():
            raise _malformed(name)
        return sizes

    def parameters(self) -> dict[str, float]:
        values: dict[str, float] = self.field("parameters", dict)
        if any(type(value) not in (int, float) for value in values.values()):
            raise _malformed("parameters")
        return values

    def board(self) -> Board:
        parameters = self.parameters()
        try:
            return self.version.board(parameters)
        except BnqError as error:
            values = ", ".join(f"{name}={value:g}" for name, value in parameters.items())
            raise QueryError(f"The network cannot have {values}.\n{error.cause}") from None

    def drawable_board(self) -> Board:
        """Parameters that give no network leave the cards standing, and the bars then say why."""
        try:
            return self.board()
        except QueryError:
            return self.version.as_read


def _malformed(name: str) -> QueryError:
    return QueryError(f"The request's `{name}` is malformed. Reload the explorer.")
