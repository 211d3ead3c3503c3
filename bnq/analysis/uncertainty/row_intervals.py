"""Intervals for the rows that `score` answers, from their answers in replicates of the network."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

import numpy as np

from bnq.analysis.scoring.numbers import RowScores
from bnq.analysis.uncertainty.intervals import moved
from bnq.analysis.uncertainty.replicates import Replicates
from bnq.analysis.uncertainty.roots import REACH
from bnq.analysis.uncertainty.sources import NoIntervalError, Sources
from bnq.errors import BudgetError
from bnq.model.factors import Floats
from bnq.model.network import Network
from bnq.query.evidence import Evidence
from bnq.query.extending import extended

# Of a standard error. It is short enough for slopes, and long enough to show through simulation.
_STEP = 0.25


def replicate_networks(
    network: Network, sources: Sources, nodes: Sequence[int], evidence: Evidence
) -> tuple[Replicates, list[Network]]:
    """For rows that hold or ask about these nodes. The network itself is left out of the list."""
    conditions = [term for term in evidence.terms if term.condition]
    try:
        by_node = sources.above(network, nodes, evidence)
        replicates = Replicates(by_node.values())
    except NoIntervalError as error:
        raise BudgetError(f"A row gets no interval, because {error}.", "Drop {interval}.") from None
    networks = list(islice(replicates.networks(network, by_node, _STEP), 1, None))
    return replicates, [extended(n, conditions, None)[0] if conditions else n for n in networks]


def interval_ends(scores: RowScores, others: Sequence[RowScores], replicates: Replicates) -> Floats:
    """A line for the low end of each probability and each mean, and then one for its high end."""
    values, are_chances = _numbers(scores)
    by_replicate = np.stack([values, *[_numbers(other)[0] for other in others]], -1)
    variances = (replicates.influences(by_replicate, _STEP) ** 2).sum(-1)
    if scores.errors is not None:
        variances += scores.errors[:-1] ** 2
    ends = [
        moved(line, sds, z, is_chance)
        for line, sds, is_chance in zip(values, np.sqrt(variances), are_chances)
        for z in (-REACH, REACH)
    ]
    return np.reshape(ends, (len(ends), len(scores.logs)))


def _numbers(scores: RowScores) -> tuple[Floats, list[bool]]:
    """A line for each probability and each mean, and whether each line is a probability."""
    lines, are_chances = list[Floats](), list[bool]()
    for target, posterior in enumerate(scores.posteriors):
        means = list(scores.moments[target][:1]) if target in scores.moments else []
        lines += [*posterior, *means]
        are_chances += [True] * len(posterior) + [False] * len(means)
    return np.reshape(lines, (len(lines), len(scores.logs))), are_chances
