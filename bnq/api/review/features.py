"""How a network's prediction follows each of its features.

Each feature goes through its values while the others stay at typical ones, which is known as a
ceteris paribus profile. Those cases are scored like any others, so this works for any kind of
classifier or regression.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnq.api.engine import Engine
from bnq.data.results import posterior_title
from bnq.errors import BnqWarning
from bnq.model.factors import Floats
from bnq.model.network import Network
from bnq.model.variables import Variable
from bnq.query.answers import Marginals
from bnq.query.gaps import companions_of

_MOST_CLASSES, _MOST_STATES = 5, 10
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)  # at which a number with many ranges is shown
# A learnt number has a range beyond its cases at each end, with about this probability or less.
_UNSEEN_RANGE = 1e-4


class Feature(NamedTuple):
    """How much one feature moves the prediction, and the prediction at some of its values."""

    name: str
    typical: str
    move: float  # the mean distance of the answer from its average, over the feature's values
    answers: dict[str, list[float]]  # for some of its values; "" stands for an empty cell
    values: int  # how many it has


class Features(NamedTuple):
    """The profiles of all the features of one target."""

    target: str
    answers: list[str]  # the titles of each value's answers, such as "P(Late=yes)"
    is_mean: bool
    features: list[Feature]  # the one that moves the answer most comes first
    is_exact: bool


class _FeatureValues(NamedTuple):
    """The values that a feature goes through, as they would stand in a table of cases."""

    cells: list[str]
    chances: Floats
    typical: int  # a place in `cells`
    shown: list[int]  # the places of those that the report lists


def feature_names(network: Network) -> list[str]:
    """The network's features. It has none unless it was made to predict one column."""
    fitted = network.fitted
    if fitted is None or fitted.target not in network:
        return []
    names = fitted.features or [name for name in network if name not in fitted.hidden]
    return [name for name in names if name in network and name != fitted.target]


def feature_effects(engine: Engine) -> Features:
    """The profile of each feature of a network that has `feature_names`."""
    network, beliefs = engine.network, engine.beliefs()
    assert network.fitted and isinstance(beliefs, Marginals)
    target, with_gaps = network[network.fitted.target], companions_of(network)
    values = {name: _values_of(network[name], beliefs) for name in feature_names(network)}
    # A case is the one feature that is varied in it, and that feature's cell.
    cases = [(name, cell) for name in values for cell in values[name].cells]
    cases += [(name, "") for name in values if name in with_gaps]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BnqWarning)  # They would speak of rows that nobody gave.
        stream = engine.score_stream(_columns(cases, values), target.name, allow_absent=True)
        table = stream.to_table()
    is_mean = f"mean({target.name})" in table.column_names and len(target.states) != 2
    if is_mean:
        titles = shown_titles = [f"mean({target.name})"]
    else:
        prior = beliefs.marginals[target.name]
        states = sorted(target.states, key=lambda state: -prior[state])
        titles = [posterior_title(target.name, state) for state in states]
        # Of two states, the rarer one is shown alone.
        shown_titles = titles[1:] if len(titles) == 2 else titles[:_MOST_CLASSES]
    answer_rows = np.column_stack([np.asarray(table[title], float) for title in titles])
    answers = dict(zip(cases, answer_rows))
    shown_columns = list(map(titles.index, shown_titles))
    features = []
    for name, (cells, chances, typical, shown) in values.items():
        distance = _mean_distance(np.array([answers[name, cell] for cell in cells]), chances)
        # Half the distance between two distributions is the probability that has moved.
        move = distance if is_mean else distance / 2
        listed = [cells[place] for place in shown]
        if name in with_gaps:
            listed.append("")
        by_cell = {cell: answers[name, cell][shown_columns].tolist() for cell in listed}
        features.append(Feature(name, cells[typical], move, by_cell, len(cells)))
    features.sort(key=lambda feature: -feature.move)
    return Features(target.name, shown_titles, is_mean, features, stream.is_exact)


def _columns(
    cases: Sequence[tuple[str, str]], values: Mapping[str, _FeatureValues]
) -> dict[str, list[str | None]]:
    """The cases as a table, in which each feature is typical unless it is the one varied."""
    return {
        name: [(cell or None) if varied == name else cells[typical] for varied, cell in cases]
        for name, (cells, _, typical, _) in values.items()
    }


def _mean_distance(answers: Floats, chances: Floats) -> float:
    """The mean absolute distance of the rows of `answers` from their mean, weighted by `chances`.

    A value that is impossible beside the typical ones has no answer, and does not count.
    """
    is_answered = ~np.isnan(answers[:, 0]) & (chances > 0)
    if not is_answered.any():
        return 0.0
    answers, weights = answers[is_answered], chances[is_answered] / chances[is_answered].sum()
    return float(weights @ abs(answers - weights @ answers).sum(1))


def _values_of(feature: Variable, beliefs: Marginals) -> _FeatureValues:
    """A feature's states or, for a number, the means of its ranges or else its quantiles.

    The typical value is the median of a number, and otherwise the most probable state.
    """
    scale, cells = feature.scale, list(feature.states)
    chances = np.array([*beliefs.marginals[feature.name].values()])
    if not feature.states:
        quantiles = beliefs.summaries[feature.name].quantiles
        levels = np.array([*quantiles])
        cells = [_number_cell(feature, value) for value in quantiles.values()]
        # Each quantile stands for the levels that are nearer to it than to another.
        chances = np.diff([0, *(levels[:-1] + levels[1:]) / 2, 1])
    elif scale and scale.means:
        lows, highs = scale.ends()
        is_open = np.isinf(lows) | np.isinf(highs)
        seen = np.flatnonzero(~is_open | (chances > _UNSEEN_RANGE)).tolist()
        cells = [_number_cell(feature, scale.means[state], state) for state in seen]
        chances = chances[seen]
    is_number = not feature.states or (scale is not None and scale.size > 0)
    if not is_number:
        likeliest = np.argsort(-chances, kind="stable")[:_MOST_STATES].tolist()
        return _FeatureValues(cells, chances, likeliest[0], sorted(likeliest))
    places = chances.cumsum().searchsorted(_QUANTILES).clip(max=len(cells) - 1).tolist()
    shown = list(range(len(cells))) if len(cells) <= _MOST_STATES else sorted(set(places))
    return _FeatureValues(cells, chances, places[_QUANTILES.index(0.5)], shown)


def _number_cell(feature: Variable, number: float, state: int | None = None) -> str:
    """The number with few digits, but with enough to stay in the range of its `state`."""
    scale = feature.scale
    assert scale is not None
    if scale.is_whole or scale.has_dates:
        number = round(number)
    for digits in range(6 if scale.has_dates else 3, 18):
        short = float(f"{number:.{digits}g}")
        if state is None or scale.states_of(np.array([short]))[0] == state:
            return scale.spelt(short)
    return feature.states[state or 0]
