"""The results of the reasoning commands as rows of CSV, under a header."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any

from bnq.query.notation import Term
from bnq.render.records import answer_rows
from bnq.text import quote, quote_variable

if TYPE_CHECKING:
    from bnq.analysis.d_separation import Separation
    from bnq.analysis.decisions.strategy import Strategy
    from bnq.analysis.ranking import Ranking
    from bnq.analysis.sensitivity.entries import Sensitivity
    from bnq.analysis.structure import Structure
    from bnq.analysis.why import Reasons
    from bnq.learning.validating import Validation
    from bnq.query.answers import Answer

Rows = Iterable[Sequence[Any]]


def structure_rows(structure: Structure) -> Rows:
    yield "variable", "states", "parents", "children", "markov_blanket", "kind", "parameters"
    for name, (states, parents, children, blanket, kind, count) in structure.variables.items():
        relatives = map(_names, (parents, children, blanket))
        yield name, ", ".join(map(quote, states)), *relatives, kind, count


def separation_rows(result: Separation) -> Rows:
    yield "x", "y", "given", "independent", "path"
    sides = _names(result.x), _names(result.y), ", ".join(result.given)
    yield *sides, str(result.independent).lower(), _names(result.path or ())


def sensitivity_rows(result: Sensitivity) -> Rows:
    ends = ["low", "high"] * bool(result.spread)
    yield "variable", "state", "parents", "derivative", "value", "kind", *ends
    for (name, state, parents, *rest), bounds in zip(
        result.parameters, result.bounds or repeat(())
    ):
        yield name, state, findings_text(parents), *rest, *bounds


def ranking_rows(result: Ranking) -> Rows:
    return [("variable", "bits"), *result.ranking]


def reason_rows(result: Reasons) -> Rows:
    yield "finding", "without", "alone", "expected", "push"
    yield from ((*finding, result.value - finding.without) for finding in result.findings)


def tidy_answer_rows(answer: Answer) -> Rows:
    """With the columns of this kind of answer alone, and one for each variable of a joint row."""
    fields = answer.to_dict()
    if answer.kind == "marginals":
        yield "variable", "state", "p", *["stderr"] * (not answer.exact)
        for name, posterior in fields["marginals"].items():
            for state, p in posterior.items():
                yield name, state, p, *([] if answer.exact else [fields["stderr"][name][state]])
    elif rows := fields.get("rows") or fields.get("assignments"):
        yield *rows[0]["assignment"], *list(rows[0])[1:]
        yield from ((*row.pop("assignment").values(), *row.values()) for row in rows)
    else:
        names = [name for name in ("query", "p", "log_p", "mean", "sd", "stderr") if name in fields]
        yield from (names, [fields[name] for name in names])


def strategy_rows(strategy: Strategy, information: bool, answers: Sequence[Answer] = ()) -> Rows:
    """One header serves the whole strategy, each option of each rule, and each information."""
    yield "kind", "variable", "given", "p", "option", "value", "chosen"
    given_text = ", ".join(strategy.given)
    yield "expected_utility", "", given_text, None, "", strategy.expected_utility, ""
    for name, policy in strategy.policies.items():
        for given, choice, options, p in policy.rules:
            for option, value in options.items():
                chosen = str(option == choice).lower()
                yield "option", name, findings_text(given), p, option, value, chosen
    for variable, gain in strategy.information if information else ():
        yield "information", variable, "", None, "", gain, ""
    for answer in answers:
        for query, variable, state, p, *_ in answer_rows(answer):
            yield "answer", variable, query, None, state, p, ""


def validation_rows(result: Validation) -> Rows:
    yield "measure", "of", "against", "value"
    for name in ("rows", "accuracy", "log_loss", "brier", "auc"):
        yield name, "", "", getattr(result, name)
    yield from ((f"baseline_{name}", "", "", value) for name, value in result.baseline.items())
    for true, row in result.confusion.items():
        yield from (("confusion", true, best, count) for best, count in row.items())
    for low, high, *values in result.calibration:
        for name, value in zip(("rows", "predicted", "observed"), values):
            yield "calibration", f"{low:g} to {high:g}", name, value


def _names(names: Iterable[str]) -> str:
    return ", ".join(map(quote_variable, names))


def findings_text(states: Mapping[str, str]) -> str:
    return ", ".join([str(Term(name, "=", (state,))) for name, state in states.items()])
