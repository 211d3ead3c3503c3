"""The work behind an answer, as a textbook would print it."""

from collections.abc import Sequence
from itertools import product
from math import log10

from bnq.analysis.explain.steps import Cost, Elimination, EliminationStep, Workings
from bnq.errors import listing
from bnq.query.answers import Explanation
from bnq.render.blocks import GAP, Blocks, Column, Grid, Labelled, Note, TableBlock, heading
from bnq.render.results.prose import amount, large_count

_MOST_STEPS = 200
_MOST_FACTORS = 40
_ASCII = str.maketrans({"Σ": "sum", "λ": "lambda", "φ": "phi"})
_AFTERWARDS = {
    None: "",
    "downward pass": "A pass back down the same steps gives every variable's posterior. "
    "It costs about twice as much again.",
    "traceback": "Going back through the max steps gives the states that reach this maximum.",
    "add up": "The answer adds up entries of this table, or picks the largest.",
}


def explanation_blocks(explanation: Explanation) -> Blocks:
    if not isinstance(explanation, Workings):
        from bnq.render.results.traces import trace_blocks

        yield from trace_blocks(explanation)
        return
    for elimination in explanation.eliminations:
        yield from _preamble_blocks(elimination, explanation.method)
        yield from _step_blocks(elimination.steps)
        if elimination.then:
            yield Note(_AFTERWARDS[elimination.then])
            yield GAP
        yield from _cost_blocks(elimination, explanation.method)
        yield GAP


def _preamble_blocks(work: Elimination, method: str) -> Blocks:
    verb = "Enumerating" if method == "enumeration" else "Eliminating"
    goal = f"the maximum of {work.goal}" if work.then == "traceback" else work.goal
    yield heading(f"{verb} for {goal}")
    yield GAP
    lines = []
    if work.pruned:
        reason = "nothing asked or observed lies below, so summing out gives 1"
        lines.append(("Pruned", f"{listing(work.pruned, _MOST_FACTORS)} ({reason})"))
    if work.forced:
        reason = "set from outside, so left out of the product"
        lines.append(("Forced", f"{listing(work.forced, _MOST_FACTORS)} ({reason})"))
    if method != "enumeration":
        lines.append(("Factors", _product_text(work.factors)))
        lines.append(("Order", listing(work.order, _MOST_STEPS) or "nothing to eliminate"))
    if lines:
        ascii_lines = [
            (label, text.translate(_ASCII) if label == "Factors" else text) for label, text in lines
        ]
        yield Labelled(lines, ascii_lines=ascii_lines)
        yield GAP


def _step_blocks(steps: list[EliminationStep]) -> Blocks:
    """Each step's formula and values. A long list keeps its first steps and its last."""
    width = len(str(len(steps))) + 1
    for number, step in enumerate(steps, 1):
        if _MOST_STEPS <= number < len(steps):
            if number == _MOST_STEPS:
                rest = len(steps) - _MOST_STEPS
                yield Note(f"... and {rest:,} more, which --json lists", "faint")
                yield GAP
            continue
        sign = {"sum": f"Σ_{step.variable}", "max": f"max_{step.variable}"}.get(step.operation)
        label, formula = f"{number}.".rjust(width), _product_text(step.factors, sign)
        yield Labelled(
            [(label, f"{step.result} = {formula}")],
            "strong",
            ascii_lines=[(label, f"{step.result} = {formula.translate(_ASCII)}")],
        )
        yield _value_grid(step, indent=width + 4)
        yield GAP


def _product_text(factors: Sequence[str], sign: str | None = None) -> str:
    terms = list(factors[:_MOST_FACTORS]) or ["1"]
    if len(factors) > _MOST_FACTORS:
        terms.append(f"and {len(factors) - _MOST_FACTORS:,} more")
    return " ".join([sign, *terms] if sign else terms)


def _value_grid(step: EliminationStep, indent: int) -> Grid:
    """A column for each state of the last variable or, where that is too wide, a row per value."""
    if step.values is None:
        size = f"{step.entries:,} {'entry' if step.entries == 1 else 'entries'}"
        return Grid([[f"from a product of {size}"]], indent)
    numbers = [amount(value) for value in step.values]
    if not step.scope:
        return Grid([[f"= {numbers[0]}"]], indent)
    *outer, last = _findings_by_variable(step)
    # The last variable's findings are the titles of the columns.
    rows = [[*[""] * len(outer), *last]]
    for row, given in enumerate(product(*outer)):
        rows.append([*given, *numbers[row * len(last) : (row + 1) * len(last)]])
    narrow_rows = [[*given, number] for given, number in zip(product(*outer, last), numbers)]
    return Grid(rows, indent, narrow_rows)


def _findings_by_variable(step: EliminationStep) -> list[list[str]]:
    return [[f"{name}={state}" for state in states] for name, states in step.scope.items()]


def _cost_blocks(work: Elimination, method: str) -> Blocks:
    def row(title: str, cost: Cost) -> list[str]:
        return [title, *[large_count(log10(count)) if count else "0" for count in cost]]

    rows = [row("Enumeration" if method == "enumeration" else "This order", work.cost)]
    if work.automatic_cost is not None:
        rows.append(row("Without --order", work.automatic_cost))
    if method != "enumeration":
        rows.append(["Enumeration", *map(large_count, work.enumeration_log10)])
    titles = [
        Column("Multiplications", "number"),
        Column("Largest product", "number"),
    ]
    yield TableBlock([Column("Cost"), *titles], rows)
