"""The results of the reasoning commands as rows of CSV, under a header."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bnq.query.notation import Term
from bnq.text import quote, quote_variable

if TYPE_CHECKING:
    from bnq.analysis.d_separation import Separation
    from bnq.analysis.decisions.strategy import Strategy
    from bnq.analysis.sensitivity.entries import Sensitivity
    from bnq.analysis.structure import Structure
    from bnq.learning.validating import Validation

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
    yield "variable", "state", "parents", "derivative", "value", "kind"
    for variable, state, parents, *rest in result.parameters:
        yield variable, state, _findings(parents), *rest


def strategy_rows(strategy: Strategy, information: bool) -> Rows:
    """One header serves the whole strategy, each option of each rule, and each information."""
    yield "kind", "variable", "given", "p", "option", "value", "chosen"
    yield "expected_utility", "", ", ".join(strategy.given), "", "", strategy.expected_utility, ""
    for name, policy in strategy.policies.items():
        for given, choice, options, p in policy.rules:
            for option, value in options.items():
                chosen = str(option == choice).lower()
                yield "option", name, _findings(given), p, option, value, chosen
    for variable, gain in strategy.information if information else ():
        yield "information", variable, "", "", "", gain, ""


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


def _findings(states: Mapping[str, str]) -> str:
    return ", ".join([str(Term(name, "=", (state,))) for name, state in states.items()])
