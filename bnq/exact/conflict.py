"""Naming the findings that make some evidence impossible."""

from __future__ import annotations

from collections.abc import Callable

from bnq.errors import ImpossibleEvidenceError, listing
from bnq.model.network import Network
from bnq.query.evidence import Evidence, resolve
from bnq.query.notation import Term
from bnq.runtime.budget import current_deadline


def impossible(
    network: Network, evidence: Evidence, is_ruled_out: Callable[[Evidence], bool]
) -> ImpossibleEvidenceError:
    """The error for evidence that is known to have probability zero."""

    def conflicts(terms: list[Term]) -> bool:
        # A conflict that is not proved in time does not count, so more findings get named.
        return current_deadline().remaining() > 0 and is_ruled_out(resolve(network, terms))

    # An intervention can make findings possible again, so all stay in force during the search.
    interventions: list[Term] = []
    observations: list[Term] = []
    for term in evidence.terms:
        if resolve(network, [term]).forced:
            interventions.append(term)
        else:
            observations.append(term)
    needed = (
        [] if conflicts(interventions) else _quickxplain(interventions, observations, conflicts)
    )
    if not conflicts(needed):
        needed += _quickxplain(needed, interventions, conflicts)
    names = [str(term) for term in needed]
    if not names:
        return ImpossibleEvidenceError("Every assignment has weight zero. Check the factors.")
    cause = "cannot happen" if len(names) == 1 else "cannot all hold"
    return ImpossibleEvidenceError(
        f"The evidence is impossible: {listing(names, 30)} {cause} in this network. "
        f"Change or drop {'it' if len(names) == 1 else 'one of them'}.",
        names,
    )


def _quickxplain(
    background: list[Term], candidates: list[Term], conflicts: Callable[[list[Term]], bool]
) -> list[Term]:
    """A minimal part of `candidates` that conflicts with the background (Junker, 2004)."""
    if len(candidates) <= 1:
        return candidates
    front, back = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
    from_back = (
        [] if conflicts(background + front) else _quickxplain(background + front, back, conflicts)
    )
    if from_back and conflicts(background + from_back):
        return from_back
    return _quickxplain(background + from_back, front, conflicts) + from_back
