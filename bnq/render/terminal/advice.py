"""Decisions, rankings and sensitivities as tables for people."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console

from bnq.errors import counted
from bnq.render.numbers import probability
from bnq.render.terminal.answers import print_answer
from bnq.render.terminal.console import (
    Column,
    assuming,
    bar,
    centred_bar,
    print_heading,
    print_table,
)
from bnq.render.terminal.prose import amount, given_text

if TYPE_CHECKING:
    from bnq.analysis.decisions.information import Information
    from bnq.analysis.decisions.strategy import Policy, Strategy
    from bnq.analysis.ranking import Ranking
    from bnq.analysis.sensitivity.entries import Parameter, Sensitivity
    from bnq.query.answers import Answer

_MOST_RULES = 40
_UTILITY_DIGITS = 6


def print_strategy(
    console: Console,
    strategy: Strategy,
    source: str,
    information: bool,
    answers: Sequence[Answer] = (),
) -> None:
    policies = strategy.policies  # first, since there may be too many rules to list
    value = amount(strategy.expected_utility, _UTILITY_DIGITS)
    title = f"Expected utility {value}{given_text(strategy.given)}"
    print_heading(console, title, "exact", *assuming(strategy.assumes), source)
    for name, policy in policies.items():
        console.print()
        (_print_rules if policy.depends_on else _print_options)(console, name, policy)
    if information and strategy.information:
        _print_information(console, strategy.information)
    for answer in answers:
        console.print()
        print_answer(console, answer, "if this strategy is followed")


def _print_information(console: Console, information: list[Information]) -> None:
    console.print()
    print_heading(console, "Value of perfect information", "if known before the first decision")
    useful = [(name, value) for name, value in information if value != 0]
    rows = [[name, "unknown" if v is None else amount(v, _UTILITY_DIGITS)] for name, v in useful]
    if rows:
        print_table(console, [Column("Variable", "name"), Column("Value", "number")], rows)
    if len(useful) < len(information):
        others = "other " * bool(useful)
        console.print(f"No {others}variable is worth anything by itself.")


def print_ranking(console: Console, ranking: Ranking, source: str) -> None:
    title = f"What would tell most about {ranking.target}{given_text(ranking.given)}"
    print_heading(
        console,
        title,
        f"{amount(ranking.entropy)} bits are uncertain",
        *assuming(ranking.assumes),
        source,
    )
    console.print()
    if not ranking.ranking:
        console.print("Nothing else is left to observe.")
        return
    rows = []
    for name, bits in ranking.ranking:
        share = min(bits / ranking.entropy, 1) if ranking.entropy else 0
        rows.append([name, _fixed(bits), f"{share:.1%}", bar(console, share)])
    numbers = [Column("Bits", "number"), Column("Share", "number")]
    print_table(console, [Column("Variable", "name"), *numbers, Column("", "bar")], rows)


def print_sensitivity(console: Console, result: Sensitivity, source: str) -> None:
    title = f"{result.query} = {probability(result.p)}"
    print_heading(
        console,
        title,
        f"each entry moves alone, by up to {result.spread:g}" if result.spread else "",
        "the rest of an entry's row changes in proportion",
        *assuming(result.assumes),
        source,
    )
    console.print()
    if not result.parameters:
        console.print("A small change to any one entry leaves this probability as it is.")
        return
    if result.spread:
        _print_tornado(console, result)
        return
    rows = [
        [_entry(entry), probability(entry.value), f"{entry.derivative:+.4g}"]
        for entry in result.parameters
    ]
    numbers = [Column("Value", "number"), Column("Derivative", "number")]
    print_table(console, [Column("Entry"), *numbers], rows)


def _print_tornado(console: Console, result: Sensitivity) -> None:
    p, rows = result.p, []
    most = max(max(p - low, high - p) for low, high in result.bounds) or 1
    for entry, (low, high) in zip(result.parameters, result.bounds):
        numbers = entry.value, *((low, high) if entry.derivative > 0 else (high, low))
        chart = centred_bar(console, (p - low) / most, (high - p) / most)
        rows.append([_entry(entry), *map(probability, numbers), chart])
    columns = [Column(title, "number") for title in ("Value", "If lower", "If higher")]
    print_table(console, [Column("Entry"), *columns, Column("", "chart")], rows)


def _print_options(console: Console, name: str, policy: Policy) -> None:
    (rule,) = policy.rules
    best = rule.options[rule.choice]
    print_heading(console, f"Choose {name}={rule.choice}")
    rows = [
        [option, amount(value, _UTILITY_DIGITS), "best" * (value >= best)]
        for option, value in rule.options.items()
    ]
    print_table(console, [Column(name), Column("Expected utility", "number"), Column("")], rows)


def _print_rules(console: Console, name: str, policy: Policy) -> None:
    caption = "with each option's expected utility"
    if not policy.counts_all_utilities:
        caption += f", leaving out payoffs that {name} cannot change"
    print_heading(console, f"Choose {name} by what is known", caption)
    rules = policy.rules
    if len(rules) > _MOST_RULES:
        rules = sorted(rules, key=lambda rule: -rule.p)[:_MOST_RULES]
    columns = [*map(Column, policy.depends_on), Column("Probability", "number")]
    columns += [Column(f"{name}={option}", "number") for option in rules[0].options]
    rows = [
        [
            *rule.given.values(),
            probability(rule.p),
            *[amount(value, _UTILITY_DIGITS) for value in rule.options.values()],
            rule.choice,
        ]
        for rule in rules
    ]
    print_table(console, [*columns, Column("Choose", "name")], rows)
    if len(rules) < len(policy.rules):
        rest = counted(len(policy.rules) - len(rules), "rarer case")
        console.print(f"... and {rest}, which --json and --format csv list", style="dim")


def _entry(entry: Parameter) -> str:
    given = ", ".join([f"{name}={state}" for name, state in entry.parents.items()])
    given = {"cause": f"{given} alone", "leak": "the leak alone"}.get(entry.kind, given)
    given = entry.kind.removeprefix("row ") if entry.kind.startswith("row ") else given
    return f"P({entry.variable}={entry.state}{' | ' * bool(given)}{given})"


def _fixed(bits: float) -> str:
    return probability(bits) if bits < 0.5 else f"{bits:.4f}"
