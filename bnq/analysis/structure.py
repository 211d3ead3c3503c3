"""A network's structure: families, Markov blankets and parameter counts."""

from collections.abc import Container, Mapping, Sequence
from math import fsum, isfinite, log10, prod
from typing import Any, NamedTuple

from bnq.model.graph import children_of, holders_of
from bnq.model.names import Names
from bnq.model.network import Network
from bnq.model.scales import Scale, spelt
from bnq.model.variables import Utility, Variable
from bnq.presenting import data_frame, presented
from bnq.query.name_lists import Listed, nodes_named

_MOST_DIGITS = 15  # a larger count is not exact in every reader of JSON


class Relatives(NamedTuple):
    """One variable's place in the network. A decision's parents are what it knows."""

    states: list[str]
    parents: list[str]
    children: list[str]
    markov_blanket: list[str]
    kind: str  # that of its distribution, "decision", or "markov" in a Markov network
    parameters: int


@presented
class Structure(NamedTuple):
    """The result of `show`: each variable's states, relatives and count of free parameters."""

    network: Network
    parameters: int  # the free ones, in the whole network
    joint_parameters: int | None  # those of the full joint table; None if too many, or endless
    log10_joint_entries: float
    variables: dict[str, Relatives]
    utilities: Sequence[Utility]  # those that were asked about by name
    tables: Network  # a plain network that holds all the numbers, and names all their parents
    duration: str = ""  # such as "over 5 steps"
    static: Container[str] = ()
    starts: Mapping[str, Sequence[str]] = {}  # a variable's further names in `tables`

    def to_pandas(self) -> Any:
        return data_frame(self)

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.network.name,
            "parameters": self.parameters,
            "joint_parameters": self.joint_parameters,
            "log10_joint_entries": self.log10_joint_entries,
            "variables": {
                name: family._asdict() | _numbers(self.network[name])
                for name, family in self.variables.items()
            },
            "utilities": {
                u.name: {"parents": list(u.parents)} | _numbers(u) for u in self.network.utilities
            },
        }


def _numbers(part: Variable | Utility) -> dict[str, Any]:
    """The JSON fields of a numeric variable. JSON has no infinity, so an open end is text."""
    scale = part.scale if isinstance(part, Variable) and part.scale else Scale()
    edges = [edge if isfinite(edge) else spelt(edge) for edge in scale.ranges]
    distribution = part.distribution if isinstance(part, Variable) else part.rule
    formula = distribution.text if distribution else ""
    fields = {
        "ranges": edges,
        "values": list(scale.values),
        "means": list(scale.means),
        "unit": scale.unit,
        "formula": formula,
    }
    return {key: value for key, value in fields.items() if value}


def structure_of(network: Network, variables: Listed = ()) -> Structure:
    """The structure around the named variables of a plain network, or around all of them."""
    names = [variable.name for variable in network.variables]
    children = children_of(list(map(network.nodes.parents_of, range(len(names)))))
    if network.is_directed:
        scopes = [(*above, node) for node, above in enumerate(arrows_in(network))]
    else:
        scopes = network.graph.scopes
    holders = holders_of(scopes)
    counts = [free_parameters(variable) for variable in network.variables]
    families = {}
    nodes, utilities = _asked_about(network, variables)
    for node in nodes:
        variable = network.variables[node]
        blanket = {other for factor in holders[node] for other in scopes[factor]} - {node}
        families[variable.name] = Relatives(
            list(variable.states),
            list(variable.parents),
            [names[child] for child in children[node]],
            [names[other] for other in sorted(blanket)],
            _kind(variable),
            counts[node],
        )
    total = sum(counts) + sum(potential.values.size - 1 for potential in network.potentials or ())
    return Structure(network, total, *joint_size(network), families, utilities, network)


def _asked_about(network: Network, listed: Listed) -> tuple[Sequence[int], list[Utility]]:
    """The nodes and the utilities that are named, or every node if nothing is."""
    names = listed.split(",") if isinstance(listed, str) else listed
    utility_names = Names([utility.name for utility in network.utilities])
    utilities = {}
    for name in names:
        position = utility_names.find(str(name))
        if position is not None and network.nodes.find(str(name)) is None:
            utilities[name] = network.utilities[position]
    if not utilities:
        return nodes_named(network, listed) or range(len(network.variables)), []
    nodes = nodes_named(network, [name for name in names if name not in utilities])
    return nodes, list(utilities.values())


def arrows_in(network: Network) -> list[list[int]]:
    """Each variable's causes. A decision is set from outside, and so has none."""
    return [
        [] if variable.is_decision else list(map(network.nodes.number, variable.parents))
        for variable in network.variables
    ]


def _kind(variable: Variable) -> str:
    if (distribution := variable.distribution) is not None:
        return distribution.kind
    return "decision" if variable.is_decision else "markov"


def free_parameters(variable: Variable) -> int:
    """The entries that can be chosen freely: all but one in each row.

    A row that the kind of distribution fixes, such as that of an absent cause, has none.
    """
    free_rows, size = 0, len(variable.states)
    for _, _, rows, is_structural, *_ in variable.row_groups():
        free_rows += rows.size // size
        if is_structural and is_structural(rows).any():
            free_rows -= 1
    return free_rows * (size - 1)


def joint_size(network: Network) -> tuple[int | None, float]:
    """The free parameters of the full joint table, if they can be counted, and log10 of its size.

    An influence diagram has one joint table for each choice of its decisions.
    """
    sizes = [len(variable.states) or 1 for variable in network.variables]
    digits = fsum(map(log10, sizes))
    if digits > _MOST_DIGITS or not all(variable.states for variable in network.variables):
        return None, digits
    return prod(sizes) - prod(sizes[node] for node in network.decisions), digits
