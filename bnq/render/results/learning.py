"""What was learnt from a table, and how well it predicts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from bnq.errors import counted, listing
from bnq.render.blocks import GAP, Bar, Blocks, Cell, Column, Note, Table, heading
from bnq.render.results.scores import confusion_blocks

if TYPE_CHECKING:
    from bnq.api.validating import Validation
    from bnq.model.network import Network

_MOST_ARROWS = 40


def arrow_blocks(network: Network, is_settled: Callable[[int, int], bool] | None) -> Blocks:
    """Without `is_settled`, it is a classifier, whose directions were chosen and not found."""
    variables = network.variables
    arrows = [
        (a, b, place)
        for b in range(len(variables))
        for place, a in enumerate(network.nodes.parents_of(b))
    ]
    cut = [v.name for v in variables if v.scale]
    title = f"Learnt {counted(len(variables), 'variable')} and {counted(len(arrows), 'arrow')}"
    yield heading(title, f"cut into ranges: {listing(cut)}" * bool(cut))
    if any(v.notes.learnt.worth for v in variables):
        yield from worth_blocks(network)
        return
    has_shares = any(v.notes.learnt.found_again for v in variables)
    columns = [
        Column("From", "name"),
        Column("To", "name"),
        *[Column("Direction")] * bool(is_settled),
    ]
    columns += [Column("Found again", "number"), Column("This way", "number")] * has_shares
    rows = []
    for parent, child, place in arrows[:_MOST_ARROWS]:
        way = ["settled" if is_settled(parent, child) else "open"] if is_settled else []
        shares = [
            f"{share:.0%}"
            for both_shares in variables[child].notes.learnt.found_again[place : place + 1]
            for share in both_shares
        ]
        rows.append([variables[parent].name, variables[child].name, *way, *shares])
    if rows:
        yield GAP
        yield Table(columns, rows)
    lines = [f"`bnq show` lists the other {len(arrows) - len(rows):,}."] * (len(arrows) > len(rows))
    if is_settled and (count := sum(not is_settled(a, b) for a, b, _ in arrows)):
        lines.append(f"The cases cannot settle the direction of {counted(count, 'arrow')}.")
    lines += ["A learnt arrow is not a cause."] * bool(arrows)
    yield GAP
    for line in lines or [""]:
        yield Note(line, "faint")


def worth_blocks(network: Network) -> Blocks:
    worths = [
        (v.name, worth[0], worth[1]) for v in network.variables if (worth := v.notes.learnt.worth)
    ]
    worths.sort(key=lambda feature: -feature[1])
    rows = [[name, f"{worth:z.4f}", f"± {spread:.4f}"] for name, worth, spread in worths]
    columns = [Column("Feature", "name"), Column("Worth", "number"), Column("Spread", "number")]
    yield GAP
    yield Table(columns, rows[:_MOST_ARROWS])
    yield GAP
    yield Note("Worth is the rise in held-out log loss when only that feature is unknown.", "faint")
    yield Note("Features that repeat each other are each worth little.", "faint")
    if len(rows) > _MOST_ARROWS:
        yield Note(f"The network's YAML has the other {len(rows) - _MOST_ARROWS:,}.", "faint")


def validation_blocks(result: Validation, source: str = "") -> Blocks:
    how = f"{result.folds}-fold cross-validation" if result.folds else ""
    yield heading(f"Predicting {result.target} in {result.rows:,.0f} cases", how, source)
    yield GAP
    rows = [
        ["Accuracy", f"{result.accuracy:.4f}", f"{result.baseline['accuracy']:.4f}"],
        ["Log loss", f"{result.log_loss:.4f}", f"{result.baseline['log_loss']:.4f}"],
        ["Brier score", f"{result.brier:.4f}", ""],
        ["AUC", "none" if result.auc is None else f"{result.auc:.4f}", ""],
    ]
    yield Table(
        [
            Column("Measure", "name"),
            Column("Network", "number"),
            Column("Without evidence", "number"),
        ],
        rows,
    )
    yield GAP
    pairs = Counter(
        {
            (true, best): round(n)
            for true, row in result.confusion.items()
            for best, n in row.items()
        }
    )
    yield from confusion_blocks(
        list(dict.fromkeys([*result.confusion, *[best for _, best in pairs]])), pairs
    )
    yield GAP
    judged = (
        f"P({result.target}={result.calibrated})"
        if result.calibrated
        else "the best state's probability"
    )
    yield heading(f"Calibration of {judged}", "each pair of bars should be equally long")
    bars: list[list[Cell]] = []
    for low, high, count, predicted, observed in result.calibration:
        bars.append(
            [
                f"{low:g} to {high:g}",
                f"{count:,.0f}",
                "predicted",
                f"{predicted:.3f}",
                Bar(predicted),
            ]
        )
        bars.append(["", "", "observed", f"{observed:.3f}", Bar(observed)])
    numbers = [Column("Cases", "number"), Column(""), Column("Share", "number"), Column("", "bar")]
    yield Table([Column("Probability"), *numbers], bars)
