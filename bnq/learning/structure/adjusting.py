"""The further parents that an effect needs, where tiers say which columns are causes.

A search keeps the arrows that pay for themselves in prediction. An effect also needs the weak
confounders. So a column gets the columns of earlier tiers that show a trend, and also those that
act on such a parent. This is double selection (Belloni, Chernozhukov and Hansen, 2014): a
confounder is then missed only if both of its arrows are faint, and the bias is their product.
"""

from __future__ import annotations

from collections.abc import Sequence

from bnq.learning.structure.constraints import Constraints
from bnq.learning.structure.trends import TrendTests
from bnq.model.graph import ancestors, children_of


def further_causes(
    parents: Sequence[Sequence[int]],
    tiers: Sequence[Sequence[int]],
    constraints: Constraints,
    tests: TrendTests,
) -> dict[int, list[int]]:
    """For each column after the first tier, the parents to add, the most needed first.

    A column that is alone in its tier is taken for a treatment. It gets an arrow to the last tier
    even if that is faint, since an effect without an arrow would be 0 and have no interval.
    """
    graph, further = [list(above) for above in parents], dict[int, list[int]]()
    causes_of: dict[int, list[int]] = {}  # a column's parents in earlier tiers
    for rank, tier in enumerate(tiers[1:], 1):
        earlier = sorted(node for nodes in tiers[:rank] for node in nodes)
        treatments = []
        if rank == len(tiers) - 1:
            treatments = [nodes[0] for nodes in reversed(tiers[:rank]) if len(nodes) == 1]
        for child in tier:
            # A path through columns that are in no tier can lead back to an earlier one.
            barred = ancestors(children_of(graph), [child]).union(graph[child])
            candidates = [n for n in earlier if constraints.allowed[child] >> n & 1]
            candidates = [n for n in candidates if n not in barred]
            added = [n for n in treatments if n in candidates]
            others = [n for n in candidates if n not in added]
            added += tests.further_parents(child, [*graph[child], *added], others)
            confounders = [n for cause in (*graph[child], *added) for n in causes_of.get(cause, ())]
            added += [n for n in dict.fromkeys(confounders) if n in others and n not in added]
            graph[child] += added
            further[child] = added
            causes_of[child] = [n for n in graph[child] if n in earlier]
    return further
