"""What the cases leave unsure about a number's shape, apart from its fitted numbers.

A table says how likely each learnt range is, but not where in that range a value lies. A regression
has a family of noise, which real cases follow only roughly, and least of all in the tails.
"""

from __future__ import annotations

import numpy as np

from bnq.model.factors import Floats
from bnq.model.provenance.fitted import TAIL_CHANCES
from bnq.model.variables import Variable

_LEAST_TAIL = 1e-6  # The cases cannot vouch for a formula that gives a smaller chance.
_BODY = 0.05  # the least chance that is in no tail


def regression_variances(shape_error: Floats, chances: Floats) -> Floats:
    """The variance that a regression's `FitStatistics.shape_error` gives to these chances."""
    if not shape_error.size:
        return np.zeros(len(chances))
    levels = [_BODY, *TAIL_CHANCES][: len(shape_error)]
    tails = np.minimum(chances, 1 - chances).clip(_LEAST_TAIL)
    errors = np.interp(-np.log(tails), -np.log(levels), shape_error[: len(levels)])
    variances: Floats = errors**2 * tails * (1 - tails)
    return variances


def range_errors(variable: Variable) -> Floats:
    """For each range, how far its spread misses the cases. See `FitStatistics.range_errors`."""
    statistics, size = variable.notes.learnt.statistics, len(variable.states)
    if statistics and statistics.range_errors.shape == (size,):
        return statistics.range_errors
    return np.zeros(size)


def within_range_variance(variable: Variable, chance: float, threshold: float | None) -> float:
    """The variance that a chance gets from the place of its threshold within a learnt range.

    If the `threshold` is known, the chance is that of staying below it. Otherwise it is taken to
    lie where the variable itself has this chance, at whichever end is less sure.
    """
    scale, cases = variable.scale, _cases_by_range(variable)
    if not (scale and scale.is_learnt and cases.any()):
        return 0.0
    shares, edges = cases / cases.sum(), np.append(0, cases.cumsum()) / cases.sum()
    factors = scale.has_density() * (1 / np.maximum(cases, 1) + range_errors(variable) ** 2)

    def variance_at(level: float) -> float:
        """Of the share of all the cases below a value, where that share is `level`."""
        state = int(edges[1:-1].searchsorted(level))
        return float(abs((level - edges[state]) * (edges[state + 1] - level)) * factors[state])

    if threshold is None:
        return max(variance_at(chance), variance_at(1 - chance))
    law, *arguments = scale.spread()
    with np.errstate(all="ignore"):
        level = float(shares @ law.tail(threshold, False, *arguments))
    # The findings make the threshold's range likelier by about as much as they do its tail.
    tail, usual_tail = (chance, level) if level < 0.5 else (1 - chance, 1 - level)
    likelier = min(tail / max(usual_tail, 1e-300), 1 / shares[edges[1:-1].searchsorted(level)])
    return float(variance_at(level) * likelier**2)


def _cases_by_range(variable: Variable) -> Floats:
    """Empty if the variable has no record of them."""
    statistics, size = variable.notes.learnt.statistics, len(variable.states)
    if statistics and size:
        for counts in (statistics.state_counts, statistics.counts):
            if counts.size and not counts.size % size:
                return np.asarray(abs(counts).reshape(-1, size).sum(0) + 1e-300)
    return np.empty(0)
