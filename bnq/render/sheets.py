"""Each result as one tidy table of unrounded values, for CSV and for data frames."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat, zip_longest
from typing import TYPE_CHECKING, Any, ParamSpec

from bnq.query.notation import Term
from bnq.text import quote, quote_variable

if TYPE_CHECKING:
    from bnq.analysis.d_separation import Separation
    from bnq.analysis.decisions.strategy import Strategy
    from bnq.analysis.explain.filtering import FilterSteps
    from bnq.analysis.ranking import Ranking
    from bnq.analysis.sensitivity.entries import Sensitivity
    from bnq.analysis.structure import Structure
    from bnq.analysis.why.reasons import Reasons
    from bnq.api.validating import Validation
    from bnq.query.answers import Answer
    from bnq.render.blocks import TableBlock
    from bnq.sampling.by_hand import HandSamples

Rows = Iterable[Sequence[Any]]
Arguments = ParamSpec("Arguments")

# One header serves every kind of answer, so that several queries make one CSV file.
_ANSWER_COLUMNS = ("query", "variable", "state", "p", "stderr", "log_p", "rank")


def _sheet(rows_of: Callable[Arguments, Rows]) -> Callable[Arguments, TableBlock]:
    """Makes a function that yields a header and then rows return them as a table."""

    def table(*args: Arguments.args, **kwargs: Arguments.kwargs) -> TableBlock:
        from bnq.render.blocks import (  # JSON and help never need to load these.
            Column,
            TableBlock,
        )

        header, *rows = rows_of(*args, **kwargs)
        return TableBlock(list(map(Column, header)), rows)

    return table


@_sheet
def answer_sheet(answer: Answer, labels: Mapping[str, str]) -> Rows:
    """The `labels`, such as the answer's scenario, make the first columns."""
    yield *labels, *_answer_columns(answer)
    yield from ((*labels.values(), *row) for row in _answer_rows(answer))


@_sheet
def structure_sheet(structure: Structure) -> Rows:
    yield "variable", "states", "parents", "children", "markov_blanket", "kind", "parameters"
    for name, (states, parents, children, blanket, kind, count) in structure.variables.items():
        relatives = map(_names, (parents, children, blanket))
        yield name, ", ".join(map(quote, states)), *relatives, kind, count


@_sheet
def separation_sheet(result: Separation) -> Rows:
    yield "x", "y", "given", "independent", "path"
    sides = _names(result.x), _names(result.y), ", ".join(result.given)
    yield *sides, str(result.independent).lower(), _names(result.path or ())


@_sheet
def sensitivity_sheet(result: Sensitivity) -> Rows:
    """A parameter's name stands under `variable`, and a turn's choice above it under `state`."""
    columns = ["variable", "state", "parents", "derivative", "value", "kind"]
    if result.spread or result.factor or result.named:
        columns += ["low", "high"]
    if result.named:
        columns += ["range_low", "range_high", "one_less", "one_more", "below", "stderr"]
        columns += ["low_stderr", "high_stderr", "one_less_stderr", "one_more_stderr", "error"]
    yield columns
    for name, entry in result.named.items():
        record = {"variable": name, "state": "", "parents": "", "kind": "parameter"}
        ends = dict(zip(("range_low", "range_high"), entry.range or ()))
        yield list(map((entry._asdict() | record | ends).get, columns))
        for turn in entry.turns or ():
            below, above = (findings_text({turn.decision: c}) for c in (turn.below, turn.above))
            rule = {"kind": "turn", "parents": findings_text(turn.given), "state": above}
            place = {"value": turn.at, "stderr": turn.stderr, "below": below}
            yield list(map((record | rule | place).get, columns))
    for (name, state, parents, *rest), bounds in zip(
        result.parameters, result.bounds or repeat(())
    ):
        yield (
            name,
            state,
            findings_text(parents),
            *rest,
            *bounds,
            *[None] * (len(columns) - 6 - len(bounds)),
        )
    for name in result.not_varied:
        yield name, "", "", None, None, "not varied", *[None] * (len(columns) - 6)


@_sheet
def filter_step_sheet(result: FilterSteps) -> Rows:
    yield "step", "findings", "variable", "state", "predicted", "likelihood", "updated"
    for step, findings, _, updates in result.steps:
        for name, (predicted, likelihood, updated, _) in updates.items():
            for state, p in predicted.items():
                numbers = p, likelihood[state] if likelihood else None, updated[state]
                yield step, findings_text(findings), name, state, *numbers


@_sheet
def hand_sample_sheet(result: HandSamples) -> Rows:
    """A row for each draw."""
    yield "sample", "kept", "action", "variable", "given", "number", "state", "p"
    for count, sample in enumerate(result.samples, 1):
        for action, name, state, given, row, number in sample.steps:
            step = action, name, findings_text(given), number, state, row.get(state)
            yield count, str(sample.is_kept).lower(), *step


@_sheet
def ranking_sheet(result: Ranking) -> Rows:
    return [("variable", "bits"), *result.ranking]


@_sheet
def reason_sheet(result: Reasons) -> Rows:
    measures = "without", "alone", "expected", "push"
    errors = [f"{name}_stderr" for name in measures if result.sampling]
    ratios = [] if result.is_mean else ["likelihood_ratio", "likelihood_ratio_stderr"]
    ratios = ratios if result.sampling else ratios[:1]
    yield "finding", *measures, *errors, *ratios
    for reason in result.findings:
        name, push = reason.finding, result.value - reason.without
        ratio = result.likelihood_ratios.get(name), result.ratio_errors.get(name)
        yield *reason, push, *result.errors.get(name, ()), *ratio[: len(ratios)]


@_sheet
def tidy_answer_sheet(answer: Answer) -> Rows:
    """With the columns of this kind of answer alone, and one for each variable of a joint row."""
    fields = answer.to_dict()
    if answer.kind == "marginals":
        by_state = {"p": fields["marginals"]}
        by_state |= {key: fields[key] for key in ("stderr", "data_interval") if key in fields}
        rows = [
            {"assignment": {"variable": name, "state": state}}
            | {key: numbers[name][state] for key, numbers in by_state.items()}
            for name, posterior in fields["marginals"].items()
            for state in posterior
        ] or [{"assignment": {"variable": "", "state": ""}, "p": None}]
    elif not (rows := fields.get("rows") or fields.get("assignments") or []):
        keys = ("query", "p", "log_p", "mean", "sd", "value", "holds", "stderr", "data_interval")
        rows = [{"assignment": {}} | {key: fields[key] for key in keys if key in fields}]
    for row in rows:
        if "data_interval" in row:
            row["data_low"], row["data_high"] = row.pop("data_interval") or (None, None)
    yield *rows[0]["assignment"], *list(rows[0])[1:]
    if fields.get("marginals") != {}:
        yield from ((*row.pop("assignment").values(), *row.values()) for row in rows)


@_sheet
def strategy_sheet(strategy: Strategy, information: bool, answers: Sequence[Answer] = ()) -> Rows:
    """One header serves the whole strategy, each option of each rule, and each information.

    The last three columns are there only if something was simulated.
    """
    is_exact = strategy.exact and all(answer.exact for answer in answers)
    is_exact = is_exact and not (information and strategy.information_errors)
    for row in _strategy_rows(strategy, information, answers):
        yield row[:-3] if is_exact else row


def _strategy_rows(strategy: Strategy, information: bool, answers: Sequence[Answer]) -> Rows:
    errors = "stderr", "p_stderr", "too_close"
    yield "kind", "variable", "given", "p", "option", "value", "chosen", *errors
    given_text, value = ", ".join(strategy.given), strategy.expected_utility
    yield "expected_utility", "", given_text, None, "", value, "", strategy.stderr, None, ""
    for name, policy in strategy.policies.items():
        for rule, rule_errors in zip_longest(policy.rules, strategy.errors.get(name, ())):
            stderr, p_error, too_close = rule_errors or ({}, None, [])
            for option, value in rule.options.items():
                chosen, is_close = (
                    str(b).lower() for b in (option == rule.choice, option in too_close)
                )
                row = "option", name, findings_text(rule.given), rule.p, option, value, chosen
                yield *row, stderr.get(option), p_error, is_close
    for variable, gain in strategy.information if information else ():
        error = strategy.information_errors.get(variable)
        yield "information", variable, "", None, "", gain, "", error, None, ""
    for answer in answers:
        for query, variable, state, p, error, *_ in _answer_rows(answer):
            yield "answer", variable, query, None, state, p, "", error, None, ""


@_sheet
def validation_sheet(result: Validation) -> Rows:
    yield "measure", "of", "against", "value"
    for name in ("rows", *result.measures()):
        yield name, "", "", getattr(result, name)
    yield from ((f"baseline_{name}", "", "", value) for name, value in result.baseline.items())
    for true, row in (result.confusion or {}).items():
        yield from (("confusion", true, best, count) for best, count in row.items())
    for low, high, *values in result.calibration:
        for name, value in zip(("rows", "predicted", "observed"), values):
            yield "calibration", f"{low:g} to {high:g}", name, value


def _answer_columns(answer: Answer) -> tuple[str, ...]:
    return (*_ANSWER_COLUMNS, "data_low", "data_high") if answer.network.fitted else _ANSWER_COLUMNS


def _answer_rows(answer: Answer) -> Iterator[list[Any]]:
    """The answer under `_ANSWER_COLUMNS`. A joint row lists its variables and states."""
    fields = answer.to_dict()
    records = []
    if answer.kind == "probability":
        records.append(fields)
    if answer.kind == "expectation":
        records += _moment_records(fields)
    if answer.kind == "quantile":
        records.append(fields | {"state": "quantile", "p": fields["value"]})
    if answer.kind == "arithmetic":
        state = "value" if "value" in fields else "holds"
        records.append(fields | {"state": state, "p": float(fields[state])})
    for name, posterior in fields.get("marginals", {}).items():
        errors = fields.get("stderr", {}).get(name, {})
        records += [
            {"variable": name, "state": state, "p": p, "stderr": errors.get(state)}
            | {"data_interval": fields.get("data_interval", {}).get(name, {}).get(state)}
            for state, p in posterior.items()
        ]
        if summary := fields.get("summaries", {}).get(name):
            points = [
                {
                    "state": f"{point['level']:.0%} point",
                    "p": point["value"],
                    "stderr": point.get("stderr"),
                }
                for point in summary["quantiles"]
            ]
            records += [record | {"variable": name} for record in _moment_records(summary) + points]
    for row in fields.get("rows", ()):
        names, states = (", ".join(map(quote, part)) for part in zip(*row["assignment"].items()))
        if "mean" in row:
            records += [
                record | {"variable": names, "state": f"{states}: {record['state']}"}
                for record in _moment_records(row)
            ]
        else:
            records.append(row | {"variable": names, "state": states})
    for rank, best in enumerate(fields.get("assignments", ()), 1):
        log_p = None if best["p"] is None else best["log_joint"] - fields["log_evidence"]
        shared = {"p": best["p"], "log_p": log_p, "rank": rank}
        records += [shared | {"variable": v, "state": s} for v, s in best["assignment"].items()]
    for record in records:
        ends = dict(zip(("data_low", "data_high"), record.get("data_interval") or ()))
        yield [answer.query, *map((record | ends).get, _answer_columns(answer)[1:])]


def _moment_records(fields: Mapping[str, Any]) -> list[dict[str, Any]]:
    mean = {"state": "mean", "p": fields["mean"], "stderr": fields.get("stderr")}
    mean["data_interval"] = fields.get("data_interval")
    return [mean, {"state": "sd", "p": fields["sd"]}]


def _names(names: Iterable[str]) -> str:
    return ", ".join(map(quote_variable, names))


def findings_text(states: Mapping[str, str]) -> str:
    return ", ".join([str(Term(name, "=", (state,))) for name, state in states.items()])
