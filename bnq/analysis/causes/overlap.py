"""Whether the cases that got a treatment resemble those that did not.

Where cases with certain parents almost never get a treatment, its effect on them is the model's
guess. The fitted P(treatment | parents) is the propensity score, and the counts say how many cases
have each score.
"""

from __future__ import annotations

from collections.abc import Mapping

from bnq.model.network import Network

_RARE = 0.05  # a chance of the treatment
_TIMES_RARER = 5  # than among all cases, so that a treatment that is rare everywhere passes
_LEAST_SHARE = 0.05  # of the cases, for the lack to be worth a word


def share_without_overlap(
    network: Network, node: int, state: int, observed: Mapping[int, int]
) -> float:
    """Of the cases that agree with the findings, those that hardly ever have the state.

    It is 0 if they are too few to matter.
    """
    variable = network.variables[node]
    table, statistics = variable.table, variable.notes.learnt.statistics
    if table is None or statistics is None or statistics.counts.size != table.size:
        return 0.0
    counts = statistics.counts.reshape(table.shape)
    rare = min(_RARE, counts[..., state].sum() / (counts.sum() or 1) / _TIMES_RARER)
    rows = tuple([observed.get(parent, slice(None)) for parent in network.nodes.parents_of(node)])
    cases, chances = counts[rows].sum(-1), table[rows][..., state]
    share = float((cases * (chances < rare)).sum() / (cases.sum() or 1))
    return share if share >= _LEAST_SHARE else 0.0
