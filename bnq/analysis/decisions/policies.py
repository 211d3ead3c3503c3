"""Reading a solved diagram: each rule's choice, its options' values, and how often it applies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bnq.analysis.decisions.influence_diagram import InfluenceDiagram, Stage
from bnq.exact import gradients, product_of
from bnq.model.factors import Factor, Floats, log
from bnq.model.graph import ancestors

_TIE = 2**-50  # a few units in the last place


def first_best(utilities: Floats) -> Any:
    """The first of the best options along the last axis, so that rounding breaks no ties."""
    return np.asarray(are_best(utilities).argmax(-1))


def are_best(utilities: Floats) -> Any:
    best = utilities.max(-1, keepdims=True)
    return utilities >= best - _TIE * abs(best)


def option_values(stage: Stage, expected_utility: float) -> Floats:
    """Each option's expected utility.

    For a decision that depends on nothing, this includes the payoffs that it cannot change.
    """
    if not stage.past and not stage.counts_all:
        return np.asarray(expected_utility - (stage.utilities.max() - stage.utilities))
    return stage.utilities + stage.base


def past_chances(
    diagram: InfluenceDiagram, stages: Sequence[Stage], choices: Sequence[Any]
) -> list[Floats]:
    """The probability of each past of each decision, with the policies as its tables."""
    sizes, budget = diagram.solver.network.graph.sizes, diagram.solver.budget
    pasts = [node for stage in stages for node in stage.past]
    if not pasts:
        return [np.ones(())] * len(choices)
    factors = [
        Factor((*stage.past, stage.decision), np.eye(sizes[stage.decision])[chosen])
        for stage, chosen in zip(stages, choices)
    ]
    above = ancestors(diagram.parents, pasts + diagram.findings).difference(diagram.decisions)
    for node in sorted(above):
        if diagram.parents[node] or node not in diagram.observed:
            factors.append(diagram.factor(node))
        if node not in diagram.observed:
            factors += diagram.likelihoods.get(node, ())
    slopes, _ = gradients(product_of(factors, sizes), budget, len(choices), True)
    shares = [np.exp(slope + log(policy.table)).sum(-1) for slope, policy in zip(slopes, factors)]
    return [share / share.sum() for share in shares]
