"""What was learnt from a table, and how well it predicts."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from bnq.errors import counted, listing
from bnq.render.blocks import GAP, Bar, Blocks, Cell, Column, Note, TableBlock, heading
from bnq.render.results.scores import confusion_blocks

if TYPE_CHECKING:
    from bnq.api.validating import Validation
    from bnq.model.network import Network

_MOST_ARROWS = 40
_MEASURES = {
    "accuracy": "Accuracy",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "auc": "AUC",
    "rmse": "Root mean square error",
    "mae": "Mean absolute error",
    "coverage": "Within the 95% interval",
}


def arrow_blocks(network: Network) -> Blocks:
    """With a target the directions were chosen and not found, so none is called settled."""
    variables, fitted = network.variables, network.fitted
    open_arrows = set(fitted.open_arrows) if fitted and not fitted.target else None
    arrows = [
        (a, b, place) for b in range(len(variables)) for place, a in enumerate(variables[b].parents)
    ]
    cut = [v.name for v in variables if v.scale and not v.gives_number]
    formulas = [v.name for v in variables if v.gives_number]
    title = f"Learnt {counted(len(variables), 'variable')} and {counted(len(arrows), 'arrow')}"
    kinds = (("regressions", formulas), ("cut into ranges", cut))
    yield heading(title, *[f"{kind}: {listing(names)}" for kind, names in kinds if names])
    if any(v.notes.learnt.worth for v in variables):
        yield from worth_blocks(network)
        return
    has_shares = any(v.notes.learnt.found_again for v in variables)
    columns = [
        Column("From", "name"),
        Column("To", "name"),
        *[Column("Direction")] * (open_arrows is not None),
    ]
    columns += [
        Column("Found again", "number"),
        Column("This way", "number"),
    ] * has_shares
    rows = []
    for parent, child, place in arrows[:_MOST_ARROWS]:
        way = []
        if open_arrows is not None:
            way = ["open" if (parent, variables[child].name) in open_arrows else "settled"]
        shares = [
            f"{share:.0%}"
            for both_shares in variables[child].notes.learnt.found_again[place : place + 1]
            for share in both_shares
        ]
        rows.append([parent, variables[child].name, *way, *shares])
    if rows:
        yield GAP
        yield TableBlock(columns, rows)
    lines = [f"`bnq show` lists the other {len(arrows) - len(rows):,}."] * (len(arrows) > len(rows))
    if open_arrows:
        lines.append(
            f"The cases cannot settle the direction of {counted(len(open_arrows), 'arrow')}."
        )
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
    columns = [
        Column("Feature", "name"),
        Column("Worth", "number"),
        Column("Spread", "number"),
    ]
    yield GAP
    yield TableBlock(columns, rows[:_MOST_ARROWS])
    yield GAP
    yield Note("Worth is the rise in held-out log loss when only that feature is unknown.", "faint")
    yield Note("Features that repeat each other are each worth little.", "faint")
    if len(rows) > _MOST_ARROWS:
        yield Note(f"The network's YAML has the other {len(rows) - _MOST_ARROWS:,}.", "faint")


def _measure(name: str, value: float | None) -> str:
    if value is None:
        return "none"
    if name not in ("rmse", "mae"):
        return f"{value:.4f}"
    return f"{value:,.0f}" if 1000 <= value < 1e15 else f"{value:#.4g}"


def validation_blocks(result: Validation, source: str = "") -> Blocks:
    how = f"{result.folds}-fold cross-validation" if result.folds else ""
    yield heading(f"Predicting {result.target} in {result.rows:,.0f} cases", how, source)
    yield GAP
    rows = [
        [_MEASURES[name], _measure(name, getattr(result, name)), ""] for name in result.measures()
    ]
    for row, name in zip(rows, result.measures()):
        if name in result.baseline:
            row[2] = _measure(name, result.baseline[name])
    yield TableBlock(
        [
            Column("Measure", "name"),
            Column("Network", "number"),
            Column("Without evidence", "number"),
        ],
        rows,
    )
    if result.confusion is None:
        return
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
    numbers = [
        Column("Cases", "number"),
        Column(""),
        Column("Share", "number"),
        Column("", "bar"),
    ]
    yield TableBlock([Column("Probability"), *numbers], bars)
