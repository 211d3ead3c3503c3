"""Each result as one tidy table of unrounded values, for CSV and for data frames."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat, zip_longest
from typing import TYPE_CHECKING, Any, ParamSpec

from bnq.text import quote, quote_variable

if TYPE_CHECKING:
    from bnq.analysis.d_separation import Separation
    from bnq.analysis.decisions.strategy import Strategy
    from bnq.analysis.explain.filtering import FilterSteps
    from bnq.analysis.ranking import Ranking
    from bnq.analysis.sensitivity.entries import Sensitivity
    from bnq.analysis.structure import Structure
    from bnq.analysis.why.reasons import Reasons
    from bnq.api.validation.measures import Validation
    from bnq.query.answers import Answer
    from bnq.render.blocks import TableBlock
    from bnq.sampling.by_hand import HandSamples

Rows = Iterable[Sequence[Any]]
Arguments = ParamSpec("Arguments")

# One header serves every kind of answer, so that several queries make one CSV file.
_ANSWER_COLUMNS = ("query", "variable", "state", "p", "stderr", "log_p", "rank")
_STRATEGY_COLUMNS = ("kind", "variable", "given", "p", "option", "value", "chosen")
_STRATEGY_ERROR_COLUMNS = ("stderr", "p_stderr", "too_close")


def _sheet(rows_of: Callable[Arguments, Rows]) -> Callable[Arguments, TableBlock]:
    """Decorate a function that yields a header and then rows, so that it returns a table."""

    def table(*args: Arguments.args, **kwargs: Arguments.kwargs) -> TableBlock:
        # The import waits until here, since JSON and help need no blocks.
        from bnq.render.blocks import Column, TableBlock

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
    for name, family in structure.variables.items():
        states = ", ".join(map(quote, family.states))
        relatives = map(_name_list, (family.parents, family.children, family.markov_blanket))
        yield name, states, *relatives, family.kind, family.parameters


@_sheet
def separation_sheet(result: Separation) -> Rows:
    yield "x", "y", "given", "independent", "path"
    sides = _name_list(result.x), _name_list(result.y), ", ".join(result.given)
    yield *sides, _boolean(result.independent), _name_list(result.path or ())


@_sheet
def sensitivity_sheet(result: Sensitivity) -> Rows:
    """A row for each parameter, each turn of a decision, and each table entry."""
    columns = ["variable", "state", "parents", "derivative", "value", "kind"]
    if result.spread or result.factor or result.named:
        columns += ["low", "high"]
    if result.named:
        columns += ["range_low", "range_high", "one_less", "one_more", "below", "stderr"]
        columns += ["low_stderr", "high_stderr", "one_less_stderr", "one_more_stderr", "error"]
    yield columns
    for record in _sensitivity_records(result):
        yield [record.get(column) for column in columns]


def _sensitivity_records(result: Sensitivity) -> Iterator[dict[str, Any]]:
    """A parameter's name goes under `variable`, and the choice above a turn under `state`."""
    for name, effect in result.named.items():
        labels = {"variable": name, "state": "", "parents": "", "kind": "parameter"}
        ends = dict(zip(("range_low", "range_high"), effect.range or ()))
        yield effect._asdict() | labels | ends
        for turn in effect.turns or ():
            yield {
                "variable": name,
                "state": findings_text({turn.decision: turn.above}),
                "parents": findings_text(turn.given),
                "kind": "turn",
                "value": turn.at,
                "stderr": turn.stderr,
                "below": findings_text({turn.decision: turn.below}),
            }
    for entry, bounds in zip(result.parameters, result.bounds or repeat(())):
        ends = dict(zip(("low", "high"), bounds))
        yield entry._asdict() | {"parents": findings_text(entry.parents)} | ends
    for name in result.not_varied:
        yield {"variable": name, "state": "", "parents": "", "kind": "not varied"}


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
            yield count, _boolean(sample.is_kept), *step


@_sheet
def ranking_sheet(result: Ranking) -> Rows:
    return [("variable", "bits"), *result.ranking]


@_sheet
def reason_sheet(result: Reasons) -> Rows:
    """A row for each finding. Only a probability has likelihood ratios."""
    measures = "without", "alone", "expected", "push"
    error_titles = [f"{name}_stderr" for name in measures] if result.sampling else []
    ratio_columns: dict[str, Mapping[str, Any]] = {}
    if not result.is_mean:
        ratio_columns["likelihood_ratio"] = result.likelihood_ratios
        if result.sampling:
            ratio_columns["likelihood_ratio_stderr"] = result.ratio_errors
    yield "finding", *measures, *error_titles, *ratio_columns
    for reason in result.findings:
        push = result.value - reason.without
        ratios = [column.get(reason.finding) for column in ratio_columns.values()]
        yield *reason, push, *result.errors.get(reason.finding, ()), *ratios


@_sheet
def tidy_answer_sheet(answer: Answer) -> Rows:
    """For a data frame: only this kind of answer's columns, and one for each joint variable."""
    fields = answer.to_dict()
    if fields.get("marginals") == {}:  # Every variable was observed.
        yield "variable", "state", "p"
        return
    rows = _tidy_rows(answer.kind, fields)
    for row in rows:
        if "data_interval" in row:
            row["data_low"], row["data_high"] = row.pop("data_interval") or (None, None)
    assignments = [row.pop("assignment") for row in rows]
    yield *assignments[0], *rows[0]
    for assignment, row in zip(assignments, rows):
        yield *assignment.values(), *row.values()


def _tidy_rows(kind: str, fields: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Any answer's JSON as rows like a joint table's, with an `assignment` beside the numbers."""
    if kind == "marginals":
        by_state = {"p": fields["marginals"]}
        by_state |= {key: fields[key] for key in ("stderr", "data_interval") if key in fields}
        return [
            {"assignment": {"variable": name, "state": state}}
            | {key: numbers[name][state] for key, numbers in by_state.items()}
            for name, posterior in fields["marginals"].items()
            for state in posterior
        ]
    if rows := fields.get("rows") or fields.get("assignments"):
        return list(rows)
    keys = ("query", "p", "log_p", "mean", "sd", "value", "holds", "stderr", "data_interval")
    return [{"assignment": {}} | {key: fields[key] for key in keys if key in fields}]


@_sheet
def strategy_sheet(strategy: Strategy, information: bool, answers: Sequence[Answer] = ()) -> Rows:
    """A row for the whole strategy, each option of each rule, and each value of information.

    The columns for errors are there only if something was simulated.
    """
    is_exact = strategy.exact and all(answer.exact for answer in answers)
    if information and strategy.information_errors:
        is_exact = False
    columns = _STRATEGY_COLUMNS if is_exact else _STRATEGY_COLUMNS + _STRATEGY_ERROR_COLUMNS
    yield columns
    blanks = dict.fromkeys(("variable", "given", "option", "chosen", "too_close"), "")
    for record in _strategy_records(strategy, information, answers):
        yield list(map((blanks | record).get, columns))


def _strategy_records(
    strategy: Strategy, information: bool, answers: Sequence[Answer]
) -> Iterator[dict[str, Any]]:
    yield {
        "kind": "expected_utility",
        "given": ", ".join(strategy.given),
        "value": strategy.expected_utility,
        "stderr": strategy.stderr,
    }
    for name, policy in strategy.policies.items():
        for rule, rule_errors in zip_longest(policy.rules, strategy.errors.get(name, ())):
            option_errors, p_error, too_close = rule_errors or ({}, None, [])
            for option, value in rule.options.items():
                yield {
                    "kind": "option",
                    "variable": name,
                    "given": findings_text(rule.given),
                    "p": rule.p,
                    "option": option,
                    "value": value,
                    "chosen": _boolean(option == rule.choice),
                    "stderr": option_errors.get(option),
                    "p_stderr": p_error,
                    "too_close": _boolean(option in too_close),
                }
    if information:
        for variable, gain in strategy.information:
            stderr = strategy.information_errors.get(variable)
            yield {"kind": "information", "variable": variable, "value": gain, "stderr": stderr}
    for answer in answers:
        for query, variable, state, p, stderr, *_ in _answer_rows(answer):
            labels = {"kind": "answer", "variable": variable, "given": query, "option": state}
            yield labels | {"value": p, "stderr": stderr}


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
    """The answer under the columns that all answers share."""
    columns = _answer_columns(answer)
    for record in _answer_records(answer.kind, answer.to_dict()):
        ends = dict(zip(("data_low", "data_high"), record.get("data_interval") or ()))
        cells = record | ends | {"query": answer.query}
        yield [cells.get(column) for column in columns]


def _answer_records(kind: str, fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each number of an answer's JSON goes under `p`, and `state` says what that number is."""
    if kind == "probability":
        yield fields
    elif kind == "expectation":
        yield from _moment_records(fields)
    elif kind == "quantile":
        yield fields | {"state": "quantile", "p": fields["value"]}
    elif kind == "arithmetic":
        key = "value" if "value" in fields else "holds"
        yield fields | {"state": key, "p": float(fields[key])}
    for name in fields.get("marginals", {}):
        yield from (record | {"variable": name} for record in _marginal_records(name, fields))
    for row in fields.get("rows", ()):
        yield from _joint_records(row)
    for rank, best in enumerate(fields.get("assignments", ()), 1):
        log_p = None if best["p"] is None else best["log_joint"] - fields["log_evidence"]
        for name, state in best["assignment"].items():
            yield {"variable": name, "state": state, "p": best["p"], "log_p": log_p, "rank": rank}


def _marginal_records(name: str, fields: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """One variable's probabilities and, for a number, its moments and quantiles."""
    errors = fields.get("stderr", {}).get(name, {})
    intervals = fields.get("data_interval", {}).get(name, {})
    for state, p in fields["marginals"][name].items():
        stderr, interval = errors.get(state), intervals.get(state)
        yield {"state": state, "p": p, "stderr": stderr, "data_interval": interval}
    if summary := fields.get("summaries", {}).get(name):
        yield from _moment_records(summary)
        for point in summary["quantiles"]:
            label = f"{point['level']:.0%} point"
            yield {"state": label, "p": point["value"], "stderr": point.get("stderr")}


def _joint_records(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A row of a table lists all its variables in one cell, and their states in another."""
    names = ", ".join(map(quote, row["assignment"]))
    states = ", ".join(map(quote, row["assignment"].values()))
    if "mean" not in row:
        yield row | {"variable": names, "state": states}
        return
    for record in _moment_records(row):
        yield record | {"variable": names, "state": f"{states}: {record['state']}"}


def _moment_records(fields: Mapping[str, Any]) -> list[dict[str, Any]]:
    mean = {"state": "mean", "p": fields["mean"], "stderr": fields.get("stderr")}
    mean["data_interval"] = fields.get("data_interval")
    return [mean, {"state": "sd", "p": fields["sd"]}]


def _boolean(holds: bool) -> str:
    return "true" if holds else "false"


def _name_list(names: Iterable[str]) -> str:
    return ", ".join(map(quote_variable, names))


def findings_text(states: Mapping[str, str]) -> str:
    """Some variables' states in the notation of queries, as in `A=a, B=b`."""
    from bnq.query.notation import Term  # It loads NumPy, which the help text must not wait for.

    return ", ".join([str(Term(name, "=", (state,))) for name, state in states.items()])
