"""How a network's prediction follows each of its features.

Each feature goes through its values while the others stay at typical ones. The cases are scored
like any others, so this holds for any kind of classifier or regression.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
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


class Feature(NamedTuple):
    name: str
    typical: str
    move: float  # the mean distance of the answer from its average, over the feature's values
    answers: dict[str, list[float]]  # for some of its values; "" stands for an empty cell
    values: int  # how many it has


class Features(NamedTuple):
    target: str
    answers: list[str]  # the titles of each value's answers, such as "P(Late=yes)"
    is_mean: bool
    features: list[Feature]  # the one that moves the answer most comes first
    is_exact: bool


class _Values(NamedTuple):
    cells: list[str]
    chances: Floats
    typical: int
    shown: list[int]


def feature_names(network: Network) -> list[str]:
    """None unless the network was made to predict one column."""
    fitted = network.fitted
    if fitted is None or fitted.target not in network:
        return []
    names = fitted.features or [name for name in network if name not in fitted.hidden]
    return [name for name in names if name in network and name != fitted.target]


def feature_effects(engine: Engine) -> Features:
    network, beliefs = engine.network, engine.beliefs()
    assert network.fitted and isinstance(beliefs, Marginals)
    target, with_gaps = network[network.fitted.target], companions_of(network)
    values = {name: _values(network[name], beliefs) for name in feature_names(network)}
    cases = [(name, cell) for name in values for cell in values[name].cells]
    cases += [(name, "") for name in values if name in with_gaps]
    columns = {
        name: [cell or None if varied == name else cells[typical] for varied, cell in cases]
        for name, (cells, _, typical, _) in values.items()
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BnqWarning)  # They would speak of rows that nobody gave.
        stream = engine.score_stream(columns, target.name, allow_absent=True)
        table = stream.to_table()
    is_mean = f"mean({target.name})" in table.column_names and len(target.states) != 2
    if is_mean:
        titles = shown_titles = [f"mean({target.name})"]
    else:
        prior = beliefs.marginals[target.name]
        states = sorted(target.states, key=lambda state: -prior[state])
        titles = [posterior_title(target.name, state) for state in states]
        shown_titles = titles[1:] if len(titles) == 2 else titles[:_MOST_CLASSES]
    answers = dict(zip(cases, np.column_stack([np.asarray(table[t], float) for t in titles])))
    places = list(map(titles.index, shown_titles))
    features = []
    for name, (cells, chances, typical, shown) in values.items():
        # Half the distance between two distributions is the probability that has moved.
        distance = _mean_distance(np.array([answers[name, cell] for cell in cells]), chances)
        listed = [cells[place] for place in shown] + ([""] if name in with_gaps else [])
        by_cell = {cell: answers[name, cell][places].tolist() for cell in listed}
        move = distance if is_mean else distance / 2
        features.append(Feature(name, cells[typical], move, by_cell, len(cells)))
    features.sort(key=lambda feature: -feature.move)
    return Features(target.name, shown_titles, is_mean, features, stream.is_exact)


def _mean_distance(answers: Floats, chances: Floats) -> float:
    """A value that cannot go with the typical ones has no answer, and does not count."""
    is_answered = ~np.isnan(answers[:, 0]) & (chances > 0)
    if not is_answered.any():
        return 0.0
    answers, weights = answers[is_answered], chances[is_answered] / chances[is_answered].sum()
    return float(weights @ abs(answers - weights @ answers).sum(1))


def _values(feature: Variable, beliefs: Marginals) -> _Values:
    """The typical value is the median of a number, and otherwise the most probable state."""
    scale, cells = feature.scale, list(feature.states)
    chances = np.array([*beliefs.marginals[feature.name].values()])
    if not feature.states:
        assert scale is not None
        quantiles = beliefs.summaries[feature.name].quantiles
        levels = np.array([*quantiles])
        cells = [_cell(feature, value) for value in quantiles.values()]
        chances = np.diff([0, *(levels[:-1] + levels[1:]) / 2, 1])
    elif scale and scale.means:
        cells = [_cell(feature, mean, state) for state, mean in enumerate(scale.means)]
    if not (scale and (scale.size or not feature.states)):
        likeliest = np.argsort(-chances, kind="stable")[:_MOST_STATES].tolist()
        return _Values(cells, chances, likeliest[0], sorted(likeliest))
    places = chances.cumsum().searchsorted(_QUANTILES).clip(max=len(cells) - 1).tolist()
    shown: Sequence[int] = range(len(cells)) if len(cells) <= _MOST_STATES else sorted(set(places))
    return _Values(cells, chances, places[_QUANTILES.index(0.5)], list(shown))


def _cell(feature: Variable, number: float, state: int | None = None) -> str:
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
