"""The features of a network that was made to predict one column, and tables that lack some."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from bnq.errors import FileError, listing, nearest
from bnq.model.network import Network

_MOST_NAMED = 20


def require_features(
    network: Network, known: Collection[int], unused: Sequence[str], table: str, way_out: str
) -> None:
    """Refuse if a feature is not among the `known` nodes. `unused` are the other columns' titles.

    A renamed column would otherwise cost its evidence in every row, and the answers would look as
    sound as ever.
    """
    if network.fitted is None:
        return
    parents = {parent for variable in network.variables for parent in variable.parents}
    lacking = [
        name
        for name in network.fitted.features
        if name in network and network.nodes.index[name] not in known
        if name in parents or network[name].parents  # One without arrows changes no answer.
    ]
    if not lacking:
        return
    cause = (
        f"{table}: No column holds {listing(lacking, _MOST_NAMED)}, from which the network "
        f"predicts {network.fitted.target}."
    )
    renamings = [
        f"{title!r} to {name}"
        for name in lacking[:_MOST_NAMED]
        if (title := _likely_title(name, unused))
    ]
    if unused and len(renamings) < len(lacking):
        cause += f" No variable is named after {listing(list(map(repr, unused)))}."
    advice = f"Perhaps rename {listing(renamings, _MOST_NAMED)}. " if renamings else ""
    raise FileError(f"{cause} {advice}".strip(), f"Give every feature a column, or {way_out}.")


def _likely_title(name: str, titles: Sequence[str]) -> str | None:
    """A title that holds the name, as annual_income does Income, or else one spelt nearly alike."""
    holding = [title for title in titles if name.casefold() in title.casefold()]
    return holding[0] if len(holding) == 1 and len(name) > 2 else nearest(name, titles)


def is_classifier(network: Network) -> bool:
    """Whether `learn` made it as a classifier, and it has gained no other kind of part since."""
    fitted = network.fitted
    if fitted is None or fitted.kind != "classifier" or fitted.target not in network:
        return False
    columns = {*fitted.features, *[companion for _, companion in fitted.gaps]}
    formulas = target_formulas(network)
    for variable in network.variables:
        if variable.name in columns:
            is_expected = variable.table is not None
        elif variable.name == fitted.target:
            is_expected = not variable.gives_number and not variable.is_decision
        else:
            is_expected = variable.name in formulas
        if not is_expected:
            return False
    return not network.utilities


def target_formulas(network: Network) -> set[str]:
    """The variables through which a classifier's target depends on many parents."""
    if network.fitted is None or network.fitted.kind != "classifier":
        return set()
    prefixes = f"{network.fitted.target}_log_odds", f"{network.fitted.target}_state"
    return {v.name for v in network.variables if v.gives_number and v.name.startswith(prefixes)}
