"""On which side of the target each feature stands, given the constraints.

A feature is a child of the target if it may be, since small tables then give exact answers whatever
is unknown. Otherwise it is a parent. The target's posterior is the same logistic model either way.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bnq.learning.classifier.effects import LEVEL, LogisticModel, ModelTerm
from bnq.learning.classifier.splitting import thinned
from bnq.learning.structure.constraints import Constraints
from bnq.learning.structure.scores import Sample, members
from bnq.model.graph import ancestors, children_of
from bnq.runtime.budget import current_deadline

_CASES_FOR_CHOOSING = 5000


class FeatureRoles(NamedTuple):
    """Any feature that is neither a child nor a parent has no arrow to or from the target."""

    children: list[int]
    parents: list[int]
    above: set[int]  # the features that may be ancestors of the target


def layout_for(constraints: Constraints, goal: int, sample: Sample, seed: int) -> FeatureRoles:
    """Which features are the target's children, and which its parents."""
    required, allowed, most = constraints
    required_parents = list(map(members, required))
    below = ancestors(children_of(required_parents), [goal])
    features = [node for node in range(len(required)) if node != goal]

    def may_be_child(node: int) -> bool:
        return bool(allowed[node] >> goal & 1) and (required[node] | 1 << goal).bit_count() <= most

    def may_be_parent(node: int) -> bool:
        return bool(allowed[goal] >> node & 1) and node not in below

    # A child's table has room for one other parent, so a feature with more goes above if it can.
    moved = [
        node
        for node in features
        if may_be_parent(node) and (not may_be_child(node) or len(required_parents[node]) > 1)
    ]
    above = ancestors(required_parents, [goal, *moved]) - {goal}
    children = [node for node in features if node not in above and may_be_child(node)]
    parents = [node for node in sorted(above) if may_be_parent(node)]
    if len(parents) > most:
        parents = _best_parents(parents, required_parents[goal], most, goal, sample, seed)
    return FeatureRoles(children, parents, above)


def tree_constraints(constraints: Constraints, layout: FeatureRoles, goal: int) -> Constraints:
    """For the pairs of features whose joint effect counts. Among parents, those are no arrows."""
    required, allowed = [0] * len(constraints.required), [0] * len(constraints.required)
    parents, children = _as_bits(layout.parents), _as_bits(layout.children)
    for node in layout.parents:
        allowed[node] = parents & ~(1 << node)
    # The tree cannot see a required arrow that lies outside it, and must close no cycle with one.
    in_tree = {goal, *layout.children, *layout.parents}
    outside_tree = [
        node
        for node, required_parents in enumerate(constraints.required)
        if node not in in_tree or (required_parents & ~(1 << goal)).bit_count() > 1
    ]
    fixed = ancestors(list(map(members, constraints.required)), outside_tree)
    for node in layout.children:
        if required_parents := constraints.required[node] & ~(1 << goal):
            required[node] = _as_bits(members(required_parents & (parents | children))[:1])
        elif constraints.most_parents > 1 and node not in fixed:
            allowed[node] = constraints.allowed[node] & (parents | children)
    return Constraints(required, allowed, 1)


def search_constraints(constraints: Constraints, layout: FeatureRoles, goal: int) -> Constraints:
    """For the arrows into the features that are no children of the target."""
    count, searched = len(constraints.required), {goal, *layout.children}
    required, allowed = list(constraints.required), [0] * count
    for node in range(count):
        if node in searched:
            required[node] = 0
        else:
            allowed[node] = constraints.allowed[node] & _as_bits(layout.above) | required[node]
    return Constraints(required, allowed, constraints.most_parents)


def _as_bits(nodes: Iterable[int]) -> int:
    return sum(1 << node for node in nodes)


def _best_parents(
    candidates: list[int], required: list[int], most: int, goal: int, sample: Sample, seed: int
) -> list[int]:
    """By forward selection in a logistic model, with Akaike's criterion."""
    codes, sizes, weights = sample
    weights = np.ones(codes.shape[1]) if weights is None else weights
    weights = thinned(weights, _CASES_FOR_CHOOSING, np.random.default_rng(seed))

    def criterion(nodes: list[int]) -> float:
        terms = [
            ModelTerm(codes[n], sparse.eye_array(sizes[n], format="csr"), np.full(sizes[n], LEVEL))
            for n in nodes
        ]
        model = LogisticModel(terms, codes[goal], sizes[goal], weights)
        blocks = model.blocks(weights)
        fit = model.fit(blocks, np.ones(1), model.zeros)
        return model.loss(blocks, fit.coefficients)[0] + sizes[nodes[-1]] * (sizes[goal] - 1)

    chosen, ranked = list(required), [node for node in candidates if node not in required]
    while len(chosen) < most:
        # Once time is up, the last ranking serves for the rest.
        if len(chosen) == len(required) or current_deadline().remaining() > 0:
            ranked.sort(key=lambda node: criterion([*chosen, node]))
        chosen.append(ranked.pop(0))
    return sorted(chosen)
