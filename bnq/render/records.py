"""Answers for scripts: JSON Lines and CSV."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

from bnq.text import printable, spreadsheet_text

if TYPE_CHECKING:
    from bnq.query.answers import Answer

# One header serves every kind of answer, so that several queries make one CSV file.
ANSWER_COLUMNS = ("query", "variable", "state", "p", "stderr", "log_p", "rank")


def write_json(stream: IO[str], record: Mapping[str, Any]) -> None:
    stream.write(json.dumps(record, allow_nan=False) + "\n")


def write_csv(stream: IO[str], rows: Iterable[Sequence[Any]]) -> None:
    import csv

    clean = printable if stream.isatty() else str
    csv.writer(stream, lineterminator="\n").writerows(
        [clean(spreadsheet_text(cell)) if isinstance(cell, str) else cell for cell in row]
        for row in rows
    )


def answer_rows(answer: Answer) -> Iterator[list[Any]]:
    """The answer under `ANSWER_COLUMNS`. A joint row lists its variables and states."""
    from bnq.text import quote

    fields = answer.to_dict()
    records = []
    if answer.kind == "probability":
        records.append(fields)
    if answer.kind == "expectation":
        mean = {"state": "mean", "p": fields["mean"], "stderr": fields.get("stderr")}
        records += [mean, {"state": "sd", "p": fields["sd"]}]
    for name, posterior in fields.get("marginals", {}).items():
        errors = fields.get("stderr", {}).get(name, {})
        records += [
            {"variable": name, "state": state, "p": p, "stderr": errors.get(state)}
            for state, p in posterior.items()
        ]
    for row in fields.get("rows", ()):
        names, states = (", ".join(map(quote, part)) for part in zip(*row["assignment"].items()))
        records.append(row | {"variable": names, "state": states})
    for rank, best in enumerate(fields.get("assignments", ()), 1):
        shared = {"p": best["p"], "log_p": best["log_joint"] - fields["log_evidence"], "rank": rank}
        records += [shared | {"variable": v, "state": s} for v, s in best["assignment"].items()]
    for record in records:
        yield [answer.query, *map(record.get, ANSWER_COLUMNS[1:])]
