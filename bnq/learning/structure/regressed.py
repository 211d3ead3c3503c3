"""Measurements after the first tier, as regressions on all their causes.

A table over ranges could hold few of those causes, and would blur the mean that an effect is about.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bnq.learning.numbers.children import with_regressions
from bnq.learning.numbers.filling import Fillings, fitted_with_gaps, variable_of
from bnq.learning.variables.columns import CaseColumn
from bnq.model.factors import Floats
from bnq.model.variables import Variable


def with_causal_regressions(
    variables: Sequence[Variable],
    parents: Mapping[int, Sequence[int]],
    columns: Sequence[CaseColumn],
    weights: Floats | None,
    seed: int,
) -> list[Variable]:
    """The variables, with a regression on its `parents` for each one that has those.

    Any other measurement becomes a regression only if that is as good as its table.
    """
    others = [node for node in range(len(columns)) if node not in parents]
    changed = with_regressions(variables, columns, weights, seed, others)
    if parents:
        fillings = Fillings(columns, variables, weights, seed)
        for node, causes in parents.items():
            changed[node] = _regressed(variables[node], node, causes, fillings)
    return changed


def _regressed(
    variable: Variable, node: int, causes: Sequence[int], fillings: Fillings
) -> Variable:
    filled, scale, table = fillings.filled(node, causes), variable.scale, variable.table
    assert scale is not None and table is not None
    # Empty cells were filled given the child, by its table, and the regression must undo that.
    states = {p.name: p.scale.states_of(p.cells) if p.scale else p.cells for p in filled.parents}
    chances = table[(*[states[name] for name in variable.parents], scale.states_of(filled.child))]
    model = fitted_with_gaps(filled, log_priors=-np.log(np.maximum(chances, 1e-300)))
    return variable_of(model, filled, variable.name, scale)
