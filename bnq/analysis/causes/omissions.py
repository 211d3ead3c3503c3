"""Whether an effect hangs on an arrow that the cases support, and that `learn` left out."""

from __future__ import annotations

from collections.abc import Sequence

from bnq.analysis.causes.effects import CausalEffect, are_separated
from bnq.analysis.causes.equivalence import Arrow
from bnq.model.graph import Parents, ancestors, children_of


def biasing_arrows(parents: Parents, omitted: Sequence[Arrow], effect: CausalEffect) -> list[Arrow]:
    """The omitted arrows that would open a further directed path, or a back-door path.

    Only the tables between the treatments and the outcomes carry the effect. Such a table may do
    without a parent that is d-separated from the treatments by the parents that it has.
    """
    complete = [list(above) for above in parents]
    for parent, child in omitted:
        complete[child].append(parent)
    treatments = effect.treatments
    changed = ancestors(children_of(parents), treatments)
    carriers = changed & effect.relevant(parents) - treatments
    may_matter = effect.relevant(complete) - treatments

    def is_biasing(parent: int, child: int) -> bool:
        if parent in changed:
            # A table that has the treatments as parents already holds what passes by a mediator.
            return child in may_matter and not treatments <= set(parents[child])
        given = set(parents[child]) - treatments
        return child in carriers and not are_separated(complete, parent, treatments, given)

    return [arrow for arrow in omitted if is_biasing(*arrow)]
