"""The number that a GeNIe equation sees when its parent is in an interval without an end.

SMILE draws it from a half-normal distribution, whose width its manuals do not give. bnq takes the
width of the nearest closed interval for that, and records the mean in the parent's scale.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import pi, sqrt

import numpy as np

from bnq.errors import listing
from bnq.formats.draft import Draft, Node
from bnq.model.distributions.formula import Formula
from bnq.model.formulas.expression import COMPARISONS, Expression
from bnq.model.scales import Scale, spelt

_HALF_NORMAL_MEAN = sqrt(2 / pi)  # in standard deviations of the whole normal distribution


def give_means(draft: Draft, equations: Sequence[Node]) -> None:
    """Give `means` to each table's node whose place within an open interval an equation needs."""
    for parent in _open_parents(draft, equations):
        scale = parent.scale
        if parent.rule or scale is None or not (means := _means(scale)):
            continue
        parent.scale = scale._replace(means=means)
        low, high = scale.ends()
        spreads = listing(
            f"{spelt(means[state])} in `{parent.states[state]}`"
            for state in np.flatnonzero(np.isinf(high - low))
        )
        draft.warn(
            parent.place,
            f"An equation needs the spread of {parent.name} in an open interval. GeNIe's is "
            f"half-normal. bnq's is exponential, with a mean guessed from the next interval's "
            f"width: {spreads}. Give the interval a finite edge to avoid the guess.",
        )


def _open_parents(draft: Draft, equations: Sequence[Node]) -> list[Node]:
    """The parents whose place within an open interval matters to some equation."""
    names = [
        name
        for node in equations
        if isinstance(node.rule, Formula)
        for name in _open_mentions(draft, node.rule.formula)
    ]
    return [draft.nodes[name] for name in dict.fromkeys(names)]


def _open_mentions(draft: Draft, formula: Expression) -> Iterator[str]:
    """The variables whose place within an open interval matters to this formula.

    In a comparison with a constant it does not, unless the constant lies inside that interval.
    """
    threshold = None
    if formula.operation in COMPARISONS:
        variable, constant = sorted(formula.arguments, key=lambda part: part.is_constant)
        if variable.operation == "variable" and constant.is_constant:
            formula, threshold = variable, constant.value
    if formula.operation == "variable" and (scale := draft.nodes[formula.value].scale):
        low, high = scale.ends()
        matters = np.isinf(high - low)
        if threshold is not None:
            matters &= (low < threshold) & (threshold < high)
        if matters.any():
            yield formula.value
    for part in formula.arguments:
        yield from _open_mentions(draft, part)


def _means(scale: Scale) -> tuple[float, ...]:
    """A mean for each interval, or none if no interval is closed and so suggests a width."""
    low, high = scale.ends()
    closed = np.flatnonzero(np.isfinite(high - low) & (high > low))
    if not len(closed):
        return ()
    means = []
    for state, (lower, upper) in enumerate(zip(low.tolist(), high.tolist())):
        nearest = closed[abs(closed - state).argmin()]
        depth = float(f"{_HALF_NORMAL_MEAN * (high[nearest] - low[nearest]):.3g}")
        if np.isinf(lower):
            means.append(upper - depth)
        elif np.isinf(upper):
            means.append(lower + depth)
        else:
            means.append((lower + upper) / 2)
    return tuple(means)
