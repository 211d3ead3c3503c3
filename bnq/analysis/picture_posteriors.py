"""The posteriors that a picture shows."""

from bnq.model.graph import ancestors, children_of
from bnq.model.network import Network
from bnq.query.evidence import Evidence
from bnq.query.reading import Query, every_posterior, require_decisions, unobserved


def settled_posteriors(network: Network, evidence: Evidence) -> Query:
    """P(* | evidence), without the variables that wait on a decision."""
    targets = unobserved(network, evidence)
    if undecided := [node for node in network.decisions if node not in evidence.observed]:
        affected_children = [
            [child for child in children if child not in evidence.forced]
            for children in children_of(network.graph.parents)
        ]
        # With the arrows turned round, the ancestors of the decisions are their descendants.
        waiting = ancestors(affected_children, undecided)
        targets = tuple([node for node in targets if node not in waiting])
        require_decisions(network, targets, evidence, weigh_evidence=True)
    return every_posterior(network, targets, evidence)
