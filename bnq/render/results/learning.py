"""What was learnt from a table, and how well it predicts."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from bnq.errors import counted, listing
from bnq.render.blocks import GAP, Bar, Blocks, Cell, Column, Note, TableBlock, heading
from bnq.render.results.scores import confusion_blocks

if TYPE_CHECKING:
    from bnq.api.validation.measures import Validation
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
    """A summary of a learnt network: its arrows or, if that was measured, each feature's worth."""
    variables = network.variables
    arrows = sum(len(variable.parents) for variable in variables)
    names_by_kind = {
        "regressions": [v.name for v in variables if v.gives_number],
        "cut into ranges": [v.name for v in variables if v.scale and not v.gives_number],
    }
    yield heading(
        f"Learnt {counted(len(variables), 'variable')} and {counted(arrows, 'arrow')}",
        *[f"{kind}: {listing(names)}" for kind, names in names_by_kind.items() if names],
    )
    if any(variable.notes.learnt.worth for variable in variables):
        yield from worth_blocks(network)
        return
    yield GAP
    if not arrows:
        yield GAP
        return
    # With a target the directions were chosen for prediction, so none is called open or settled.
    fitted = network.fitted
    open_arrows = set(fitted.open_arrows) if fitted and not fitted.target else None
    yield _arrow_table(network, open_arrows)
    yield GAP
    if arrows > _MOST_ARROWS:
        yield Note(f"`bnq show` lists the other {arrows - _MOST_ARROWS:,}.", "faint")
    if open_arrows:
        unsettled = counted(len(open_arrows), "arrow")
        yield Note(f"The cases cannot settle the direction of {unsettled}.", "faint")
    yield Note("A learnt arrow is not a cause.", "faint")


def _arrow_table(network: Network, open_arrows: set[tuple[str, str]] | None) -> TableBlock:
    """The first arrows, each with the shares of any bootstrap resamples that gave it again."""
    has_bootstrap = any(variable.notes.learnt.found_again for variable in network.variables)
    columns = [Column("From", "name"), Column("To", "name")]
    if open_arrows is not None:
        columns.append(Column("Direction"))
    if has_bootstrap:
        columns += [Column("Found again", "number"), Column("This way", "number")]
    rows = []
    for child in network.variables:
        shares = dict(zip(child.parents, child.notes.learnt.found_again))
        for parent in child.parents:
            row = [parent, child.name]
            if open_arrows is not None:
                row.append("open" if (parent, child.name) in open_arrows else "settled")
            row += [f"{share:.0%}" for share in shares.get(parent, ())]
            rows.append(row + [""] * (len(columns) - len(row)))
    return TableBlock(columns, rows[:_MOST_ARROWS])


def worth_blocks(network: Network) -> Blocks:
    """How much a classifier's held-out log loss would rise without each feature."""
    worths = [
        (variable.name, worth[0], worth[1])
        for variable in network.variables
        if (worth := variable.notes.learnt.worth)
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


def _measure_text(name: str, value: float | None) -> str:
    if value is None:
        return "none"
    if name not in ("rmse", "mae"):
        return f"{value:.4f}"
    return f"{value:,.0f}" if 1000 <= value < 1e15 else f"{value:#.4g}"


def validation_blocks(result: Validation, source: str = "") -> Blocks:
    """The measures beside their baselines and, for states, the confusion and the calibration."""
    method = f"{result.folds}-fold cross-validation" if result.folds else ""
    yield heading(f"Predicting {result.target} in {result.rows:,.0f} cases", method, source)
    yield GAP
    rows = []
    for name in result.measures():
        baseline = _measure_text(name, result.baseline[name]) if name in result.baseline else ""
        rows.append([_MEASURES[name], _measure_text(name, getattr(result, name)), baseline])
    numbers = [Column("Network", "number"), Column("Without evidence", "number")]
    yield TableBlock([Column("Measure", "name"), *numbers], rows)
    if result.confusion is None:
        return
    counts: Counter[tuple[str, str]] = Counter()
    for true, row in result.confusion.items():
        for best, count in row.items():
            counts[true, best] = round(count)
    states = dict.fromkeys([*result.confusion, *[best for _, best in counts]])
    yield GAP
    yield from confusion_blocks(list(states), counts)
    yield GAP
    yield from _calibration_blocks(result)


def _calibration_blocks(result: Validation) -> Blocks:
    subject = "the best state's probability"
    if result.calibrated:
        subject = f"P({result.target}={result.calibrated})"
    yield heading(f"Calibration of {subject}", "each pair of bars should be equally long")
    rows: list[list[Cell]] = []
    for low, high, count, predicted, observed in result.calibration:
        band = f"{low:g} to {high:g}"
        rows.append([band, f"{count:,.0f}", "predicted", f"{predicted:.3f}", Bar(predicted)])
        rows.append(["", "", "observed", f"{observed:.3f}", Bar(observed)])
    columns = [Column("Probability"), Column("Cases", "number"), Column("")]
    yield TableBlock([*columns, Column("Share", "number"), Column("", "bar")], rows)
