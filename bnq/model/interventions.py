"""Transforms for "what if": variables that are set at random, and the twin network."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from bnq.errors import QueryError, listing
from bnq.model.distributions import Family
from bnq.model.factors import Floats
from bnq.model.graph import Parents, ancestors, children_of
from bnq.model.network import Network, with_parts
from bnq.model.variables import Learnt, Variable


def with_tables(network: Network, tables: Mapping[int, tuple[tuple[str, ...], Floats]]) -> Network:
    """A copy in which some variables, or decisions, have other parents and a plain table."""
    variables = list(network.variables)
    for node, (parents, table) in tables.items():
        plain = variables[node].with_table(table)
        notes = plain.notes._replace(learnt=Learnt())
        variables[node] = plain._replace(parents=parents, is_decision=False, notes=notes)
    # Later decisions still remember what those decisions knew and chose.
    for node in [node for node in network.decisions if node in tables]:
        known = (*network.variables[node].parents, network.variables[node].name)
        later: Iterable[int] = range(node + 1, len(variables))
        if network.ordered_by_arrows:
            all_parents = [network.nodes.parents_of(each) for each in range(len(variables))]
            later = _descendants(all_parents, [node])
        for other in [other for other in later if variables[other].is_decision]:
            parents = tuple(dict.fromkeys(variables[other].parents + known))
            variables[other] = variables[other]._replace(parents=parents)
    return with_parts(network, variables, network.utilities)


def _descendants(parents: Parents, nodes: Iterable[int]) -> set[int]:
    """The nodes and all that lie below them."""
    return ancestors(children_of(parents), nodes)


class Twin(NamedTuple):
    """A network that holds both the actual world and a supposed one."""

    network: Network
    as_seen: dict[str, str]  # the name of each variable's copy
    assumes: list[str]


def twin(
    network: Network,
    supposed: Collection[int],
    forced: Collection[int],
    seen: Iterable[int],
    asked: Iterable[int],
) -> Twin:
    """The twin network of Balke and Pearl (1994).

    The variables stand for the world that is `supposed`. Those that this could change, and that
    bear on what was `seen`, get a copy for the actual world. The `forced` ones are set in both.
    """
    cut = {*forced, *network.decisions}
    parents = [
        () if n in cut else network.nodes.parents_of(n) for n in range(len(network.variables))
    ]
    copied = sorted(_descendants(parents, supposed) & ancestors(parents, seen))
    # Only a variable that also bears on the question must share its noise with its copy.
    in_both = ancestors(parents, asked, supposed).difference(supposed)
    builder = _TwinBuilder(network, copied)
    for node in copied:
        builder.copy(node, node in in_both)
    assumes = []
    if causes := builder.separate_noise:
        assumes.append(f"that each state of {listing(causes)} acts by a noise of its own")
    return Twin(with_parts(network, builder.variables, network.utilities), builder.as_seen, assumes)


class _TwinBuilder:
    """Adds a copy for the actual world to a network's variables, one at a time."""

    def __init__(self, network: Network, copied: list[int]) -> None:
        self._network, self.variables = network, list(network.variables)
        self._taken = {part.name for part in network.parts}
        names = [network.variables[node].name for node in copied]
        self.as_seen = {name: self._unused_name(f"{name} (as seen)") for name in names}
        self.separate_noise: dict[str, None] = {}  # causes with several states that act by chance

    def copy(self, node: int, is_in_both: bool) -> None:
        """Add the node's copy for the actual world, with any variables that the two must share."""
        variable, graph = self.variables[node], self._network.graph
        distribution = variable.distribution
        assert distribution is not None
        is_certain = not distribution.is_by_name and all(map(graph.is_certain, graph.links(node)))
        if not is_in_both or is_certain:
            names = {parent: self.as_seen.get(parent, parent) for parent in variable.parents}
            copy = Family(
                self.as_seen[variable.name], (*names.values(),), distribution.renamed(names)
            )
            self.variables.append(variable._replace(**copy._asdict()))
            return
        worlds = distribution.in_two_worlds(
            variable.name, variable.parents, self.as_seen, self._unused_name
        )
        if worlds is None:
            raise QueryError(
                f"The network does not say what {variable.name} would have been under other "
                f"parents, given what was seen. Give {variable.name} a noise parent, such as Luck, "
                "that makes each of its rows certain. Or write it as a noisy-MAX."
            )
        self.variables[node] = variable._replace(**worlds.supposed._asdict())
        for name, parents, shared in worlds.shared:
            self.variables.append(Variable(name, variable.states, parents, distribution=shared))
        self.variables.append(variable._replace(**worlds.actual._asdict()))
        self.separate_noise |= dict.fromkeys(worlds.separate_noise)

    def _unused_name(self, name: str) -> str:
        while name in self._taken:
            name += "'"
        self._taken.add(name)
        return name
