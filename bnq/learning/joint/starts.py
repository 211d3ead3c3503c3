"""First guesses at which hidden state each case is in.

States may differ in their level, in their slopes or in their spread, and no one kind of guess finds
all three. So the kinds take turns.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bnq.learning.joint.lines import VariableValues
from bnq.model.factors import Floats, Integers

_KINDS = 5  # of guess
_BY_LEVEL, _BY_RESIDUAL, _BY_SPREAD, _BY_FEW_CASES, _BY_NEIGHBOURS = range(_KINDS)
_FEW = 6  # slots that start a state on their own
_MOST_CLUSTERED = 5000  # slots

Assignment = Floats  # the weight of each state in each slot


class Reading(NamedTuple):
    """The rows of one regression below a hidden variable."""

    slots: Integers  # of the hidden variable
    values: Floats
    residuals: Floats


Readings = dict[VariableValues, list[Reading]]


def assignments(
    hidden: Sequence[VariableValues], readings: Readings, rng: Generator
) -> Iterator[dict[VariableValues, Assignment]]:
    """An endless series of starts, each with an assignment for every hidden variable."""
    for turn in count():
        # Hidden variables take different kinds at once, so that two of them do not start alike.
        yield {
            line: _assignment(line, readings[line], turn + place, rng)
            for place, line in enumerate(hidden)
            if line in readings
        }


def _assignment(
    line: VariableValues, readings: list[Reading], turn: int, rng: Generator
) -> Assignment:
    size, slots = line.size, len(line.values)
    if turn >= _KINDS and len(readings) > 1 and rng.random() < 0.5:
        readings = [readings[rng.integers(len(readings))]]
    kind = turn % _KINDS
    if kind == _BY_LEVEL:
        states = _clusters(_features([(r.slots, r.values) for r in readings], slots), size, rng)
    elif kind == _BY_RESIDUAL:
        states = _clusters(_features([(r.slots, r.residuals) for r in readings], slots), size, rng)
    elif kind == _BY_SPREAD and turn < 2 * _KINDS:
        sizes = _features([(r.slots, abs(r.residuals)) for r in readings], slots).sum(1)
        if turn > _BY_SPREAD:  # In a log, a spread shows better in a run of steps than in one.
            sizes = np.convolve(sizes, np.ones(min(9, slots)), "same")
        states = sizes.argsort().argsort() * size // slots
    else:
        # A line through a few cases often lies near one of the true ones. In a log, neighbours
        # tend to share their state.
        states, used = np.full(slots, -1), np.unique(readings[0].slots)
        for state in range(size):
            places = rng.integers(len(used), size=_FEW)
            if kind == _BY_NEIGHBOURS:
                places = (places[0] + np.arange(2 * _FEW)) % len(used)
            states[used[places]] = state
    return np.where(states == np.arange(size)[:, None], 1.0, 0.01 / slots)


def _features(columns: Sequence[tuple[Integers, Floats]], size: int) -> Floats:
    """Each column's mean in each slot, in standard deviations. It is 0 where there is none."""
    features = []
    for slots, values in columns:
        standard = (values - values.mean()) / (values.std() or 1)
        rows = np.maximum(np.bincount(slots, minlength=size), 1)
        features.append(np.bincount(slots, standard, size) / rows)
    return np.column_stack(features)


def _clusters(features: Floats, size: int, rng: Generator) -> Integers:
    """By k-means, from centres that are drawn far apart (Arthur and Vassilvitskii, 2007)."""
    import warnings

    from scipy.cluster.vq import kmeans2, vq

    # The jitter lets there be more centres than different values.
    sample = rng.permutation(features)[:_MOST_CLUSTERED]
    sample = sample + rng.normal(0, 1e-6, sample.shape)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # An empty cluster only makes a poor start.
        centres, _ = kmeans2(sample, size, minit="++", seed=rng)
    return np.asarray(vq(features, centres)[0])
