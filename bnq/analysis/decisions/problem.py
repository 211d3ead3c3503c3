"""What `decide` was asked, and whether the network's tables can answer it."""

from collections.abc import Sequence
from typing import NamedTuple

from bnq.analysis.decisions.influence_diagram import seen_in_turn
from bnq.analysis.decisions.no_forgetting import NoForgetting
from bnq.exact import Solver
from bnq.methods import Settings
from bnq.query.assumptions import beyond_tables
from bnq.query.evidence import Evidence


class DecisionProblem(NamedTuple):
    """The diagram as it was written, with one order of its decisions."""

    solver: Solver
    evidence: Evidence
    order: Sequence[int]
    memory: NoForgetting
    settings: Settings

    def needed(self) -> list[int]:
        """The variables that the utilities and the open decisions depend on."""
        network = self.solver.network
        turns = seen_in_turn(network, self.order, self.evidence.observed)
        utility_parents = [
            name for u in network.utilities for names, _ in u.payoffs() for name in names
        ]
        return [
            *map(network.nodes.number, utility_parents),
            *[node for _, observations in turns for node in observations],
        ]

    def needs_numbers(self, *also_seen: int) -> bool:
        network, nodes = self.solver.network, [*self.needed(), *also_seen]
        return bool(beyond_tables(network, nodes, self.evidence, network.utilities))
