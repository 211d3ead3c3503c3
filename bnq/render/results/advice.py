"""Decisions, rankings and sensitivities as tables for people."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING

from bnq.errors import counted, listing
from bnq.render.blocks import (
    GAP,
    Bar,
    Blocks,
    Cell,
    CentredBar,
    Column,
    Note,
    TableBlock,
    heading,
)
from bnq.render.numbers import probability
from bnq.render.results.answers import answer_blocks
from bnq.render.results.parameters import named_blocks
from bnq.render.results.prose import amount, assuming, error_text, estimated, given_text, with_error

if TYPE_CHECKING:
    from bnq.analysis.decisions.strategy import Policy, RuleErrors, Strategy
    from bnq.analysis.ranking import Ranking
    from bnq.analysis.sensitivity.entries import EntryDerivative, Sensitivity
    from bnq.query.answers import Answer

_MOST_RULES = 40
_UTILITY_DIGITS = 6
_TOO_CLOSE = "They lie within three standard errors. More samples may part them."


def strategy_blocks(
    strategy: Strategy,
    source: str = "",
    information: bool = True,
    answers: Sequence[Answer] = (),
    all_rules: bool = False,
) -> Blocks:
    """The expected utility, each decision's best choices, and the value of information.

    The `answers` are to queries about what happens if the strategy is followed.
    """
    policies = strategy.policies  # This may be refused as too long, so it precedes any output.
    value = _utility_text(strategy.expected_utility, strategy.stderr)
    title = f"Expected utility {value}{given_text(strategy.given)}"
    method = estimated(strategy.sampling) if strategy.sampling else "exact"
    yield heading(title, method, *assuming(strategy.assumes), source)
    for name, policy in policies.items():
        yield GAP
        errors = strategy.errors.get(name, [])
        if policy.depends_on:
            yield from _rule_blocks(name, policy, errors, all_rules)
        else:
            yield from _option_blocks(name, policy, errors)
    if information and strategy.information:
        yield from _information_blocks(strategy)
    for answer in answers:
        yield GAP
        yield from answer_blocks(answer, "if this strategy is followed")


def _utility_text(value: float, stderr: float | None) -> str:
    return with_error(amount(value, _UTILITY_DIGITS), stderr)


def _information_blocks(strategy: Strategy) -> Blocks:
    numbers, errors = strategy.unvalued_numbers, strategy.information_errors
    yield GAP
    yield heading(
        "Value of perfect information",
        "if known before the first decision",
        *assuming(strategy.information_assumes),
    )
    information = [entry for entry in strategy.information if entry.variable not in numbers]
    rows = [
        [name, "unknown" if value is None else _utility_text(value, errors.get(name))]
        for name, value in information
        if value != 0 or errors.get(name)
    ]
    if rows:
        yield TableBlock([Column("Variable", "name"), Column("Value", "number")], rows)
    if numbers:
        yield Note(f"Not valued: {listing(numbers)}. Give a number `ranges` to have it valued.")
    if len(rows) < len(information):
        others = "other " if rows or numbers else ""
        yield Note(f"No {others}variable is worth anything by itself.")


def ranking_blocks(ranking: Ranking, source: str = "") -> Blocks:
    title = f"What would tell most about {ranking.target}{given_text(ranking.given)}"
    yield heading(
        title,
        f"{amount(ranking.entropy)} bits are uncertain",
        *assuming(ranking.assumes),
        source,
    )
    yield GAP
    if not ranking.ranking:
        yield Note("Nothing else is left to observe.")
        return
    rows: list[list[Cell]] = []
    for name, bits in ranking.ranking:
        share = min(bits / ranking.entropy, 1) if ranking.entropy else 0
        rows.append([name, _bits_text(bits), f"{share:.1%}", Bar(share)])
    numbers = [Column("Bits", "number"), Column("Share", "number")]
    yield TableBlock([Column("Variable", "name"), *numbers, Column("", "bar")], rows)


def sensitivity_blocks(result: Sensitivity, source: str = "") -> Blocks:
    """What the named parameters do to an answer, and then what the tables' entries do."""
    answer_text = probability if result.kind == "probability" else partial(amount, digits=6)
    title = f"{result.query} = {with_error(answer_text(result.p), result.stderr)}"
    entry_details = ["the rest of an entry's row changes in proportion"]
    if result.factor:
        entry_details.insert(0, f"each entry moves alone, by a factor of up to {result.factor:g}")
    elif result.spread:
        entry_details.insert(0, f"each entry moves alone, by up to {result.spread:g}")
    details = entry_details
    if result.named:
        details = [estimated(result.sampling) if result.sampling else "exact"]
    yield heading(title, *details, *assuming(result.assumes), source)
    yield GAP
    if result.named:
        yield from named_blocks(result, answer_text)
        if result.parameters:
            yield GAP
            yield heading("Table entries", *entry_details)
    if result.parameters and (result.spread or result.factor):
        yield from _tornado_blocks(result)
    elif result.parameters:
        yield from _derivative_blocks(result)
    elif not (result.not_varied or result.named):
        yield Note("A small change to any one entry leaves this probability as it is.")
    if result.not_varied:
        yield Note(
            f"Not varied: any unnamed numbers in the formulas of {listing(result.not_varied)}, on "
            "which this probability rests. To vary one, name it under `parameters:` in the YAML "
            "file, and write that name in its place."
        )


def _derivative_blocks(result: Sensitivity) -> Blocks:
    rows = [
        [_entry_text(entry), probability(entry.value), f"{entry.derivative:+.4g}"]
        for entry in result.parameters
    ]
    numbers = [Column("Value", "number"), Column("Derivative", "number")]
    yield TableBlock([Column("Entry"), *numbers], rows)


def _tornado_blocks(result: Sensitivity) -> Blocks:
    p = result.p
    rows: list[list[Cell]] = []
    widest = max(max(p - low, high - p) for low, high in result.bounds) or 1
    for entry, (low, high) in zip(result.parameters, result.bounds):
        if_lower, if_higher = (low, high) if entry.derivative > 0 else (high, low)
        numbers = map(probability, (entry.value, if_lower, if_higher))
        chart = CentredBar((p - low) / widest, (high - p) / widest)
        rows.append([_entry_text(entry), *numbers, chart])
    columns = [Column(title, "number") for title in ("Value", "If lower", "If higher")]
    yield TableBlock([Column("Entry"), *columns, Column("", "chart")], rows)


def _option_blocks(name: str, policy: Policy, errors: list[RuleErrors]) -> Blocks:
    """For a decision whose choice depends on nothing: each option's expected utility."""
    (rule,) = policy.rules
    best = rule.options[rule.choice]
    stderr, too_close = (errors[0].options, errors[0].too_close) if errors else ({}, [])
    if too_close:
        yield heading(f"{name} is too close to call: {' or '.join([rule.choice, *too_close])}")
        marks = dict.fromkeys([rule.choice, *too_close], "may be best")
    else:
        yield heading(f"Choose {name}={rule.choice}")
        marks = {option: "best" for option, value in rule.options.items() if value >= best}
    rows = [
        [option, _utility_text(value, stderr.get(option)), marks.get(option, "")]
        for option, value in rule.options.items()
    ]
    yield TableBlock([Column(name), Column("Expected utility", "number"), Column("")], rows)
    if too_close:
        yield Note(_TOO_CLOSE)


def _rule_blocks(name: str, policy: Policy, errors: list[RuleErrors], all_rules: bool) -> Blocks:
    """For a decision whose choice depends on what is known: a row for each case of that."""
    caption = "with each option's expected utility"
    if not policy.counts_all_utilities:
        caption += f", leaving out payoffs that {name} cannot change"
    yield heading(f"Choose {name} by what is known", caption)
    wanted = [
        (rule, rule_errors)
        for rule, rule_errors in zip_longest(policy.rules, errors)
        if all_rules or rule.p > 0
    ]
    shown = wanted
    if len(wanted) > _MOST_RULES:
        shown = sorted(wanted, key=lambda pair: -pair[0].p)[:_MOST_RULES]
    columns = [*map(Column, policy.depends_on), Column("Probability", "number")]
    columns += [Column(f"{name}={option}", "number") for option in policy.rules[0].options]
    rows = []
    for rule, rule_errors in shown:
        option_errors, p_error, too_close = rule_errors or ({}, None, [])
        values = [amount(value, _UTILITY_DIGITS) for value in rule.options.values()]
        choice = " or ".join([rule.choice, *too_close])
        rows.append([*rule.given.values(), probability(rule.p), *values, choice])
        if p_error or any(option_errors.values()):  # Errors get their own line, to save width.
            error_cells = map(error_text, (p_error, *option_errors.values()))
            rows.append([*[""] * len(rule.given), *error_cells, ""])
    yield TableBlock([*columns, Column("Choose", "name")], rows)
    if any(rule_errors.too_close for _, rule_errors in shown if rule_errors):
        yield Note(f'Options joined by "or" are too close to call. {_TOO_CLOSE}')
    if len(shown) < len(wanted):
        rarer = counted(len(wanted) - len(shown), "rarer case")
        yield Note(f"... and {rarer}, which --json and --format csv list", "faint")
    if len(wanted) < len(policy.rules):
        hidden = counted(len(policy.rules) - len(wanted), "rule")
        yield Note(f"... and {hidden} that this strategy never reaches; see --all-rules", "faint")


def _entry_text(entry: EntryDerivative) -> str:
    """An entry as the probability that it stands for, such as P(A=a | B=b)."""
    given = ", ".join([f"{name}={state}" for name, state in entry.parents.items()])
    if entry.kind == "cause":
        given += " alone"
    elif entry.kind == "leak":
        given = "the leak alone"
    elif entry.kind.startswith("row "):
        given = entry.kind.removeprefix("row ")
    event = f"{entry.variable}={entry.state}"
    return f"P({event} | {given})" if given else f"P({event})"


def _bits_text(bits: float) -> str:
    """Four decimals, or an exponent for a tiny amount as a probability would have."""
    return probability(bits) if bits < 0.5 else f"{bits:.4f}"
