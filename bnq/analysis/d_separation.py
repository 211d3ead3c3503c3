"""d-separation, by a breadth-first search for an open path (Shachter's Bayes-ball, 1998)."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from bnq.analysis.structure import arrows_in
from bnq.errors import QueryError, listing, note
from bnq.model.factors import indicator
from bnq.model.graph import children_of, holders_of
from bnq.model.network import Network
from bnq.model.scales import spelt
from bnq.presenting import data_frame, presented
from bnq.query.evidence import Evidence, Given, given_terms, resolve
from bnq.query.name_lists import Listed, nodes_named, terms_in
from bnq.query.notation import Term
from bnq.query.reading import require_one_world
from bnq.query.what_if import randomised

# A node, and the edge that led to it as seen from the node before: "->", "<-" or "--".
Visit = tuple[int, str]
Moves = Callable[[Visit], Iterable[Visit]]
_ROLES = {("->", "<-"): "collider", ("<-", "->"): "fork", ("--", "--"): "link"}


class Junction(NamedTuple):
    """A variable inside an open path."""

    variable: str
    role: str  # "chain", "fork", "collider", or "link" in a Markov network
    opened_by: str | None  # for a collider, the finding at or below it


@presented
class Separation(NamedTuple):
    """The result of `dsep`: whether the graph makes `x` independent of `y`, given some findings.

    If they are not `independent`, `path` is a shortest open path between them, and `junctions` says
    why each variable on it lets information through.
    """

    x: list[str]
    y: list[str]
    given: list[str]
    independent: bool
    path: list[str] | None  # a shortest open path
    arrows: list[str]  # between neighbours on the path
    junctions: list[Junction]

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"junctions": [junction._asdict() for junction in self.junctions]}

    def to_pandas(self) -> Any:
        return data_frame(self)


def separation(network: Network, x: Listed, y: Listed, given: Given) -> Separation:
    """Whether the graph of a plain network makes `x` and `y` independent."""
    require_one_world(terms := _given_terms(network, given))
    network = randomised(network, terms)
    evidence = _as_evidence(network, terms)
    starts, ends = nodes_named(network, x), nodes_named(network, y)
    _require_distinct(network, starts, ends, evidence)
    conditions = {
        str(t): [*map(network.nodes.number, t.condition.names())] for t in terms if t.condition
    }
    evidence = _with_ranges_soft(network, evidence, terms, conditions.values())
    for variable in network.nodes.bounded:
        # Bounds rule cases out, just as a finding does.
        node = network.nodes.number(variable.name)
        if node not in evidence.forced and variable.distribution and variable.distribution.bounds:
            low, high = map(spelt, variable.distribution.bounds)
            conditions[f"{low}<={variable.name}<={high}"] = [node]
    names = [*network.nodes.names.names, *conditions]
    if network.is_directed:
        # A condition is one more child of its variables, about which something is known.
        parents = [*arrows_in(network), *conditions.values()]
        evidence = evidence.times(
            *[indicator(n, 1, 2) for n in range(len(network.variables), len(names))]
        )
        for node in evidence.forced:
            parents[node] = []
        nearest_findings = _findings_below(parents, evidence)
        moves = _directed_moves(parents, evidence.observed, nearest_findings)
    else:
        nearest_findings = {}
        moves = _undirected_moves([*network.graph.scopes, *conditions.values()], evidence)
    if any(network.variables[node].parents for node in network.decisions):
        note("Decisions count as set from outside, so the arrows into them are no paths.")

    visits = _shortest_path(starts, set(ends), moves)
    junctions = []
    for (node, before), (_, after) in pairwise(visits[1:]):
        role = _ROLES.get((before, after), "chain")
        opened_by = names[nearest_findings[node]] if role == "collider" else None
        junctions.append(Junction(names[node], role, opened_by))
    return Separation(
        [names[node] for node in starts],
        [names[node] for node in ends],
        [str(t if t.condition else t._replace(variable=network[t.variable].name)) for t in terms],
        not visits,
        [names[node] for node, _ in visits] or None,
        [arrow for _, arrow in visits[1:]],
        junctions,
    )


def _given_terms(network: Network, given: Given) -> list[Term]:
    if isinstance(given, str):
        return terms_in(network, given)
    if isinstance(given, list | tuple | set | frozenset) and not isinstance(given, Term):
        return [term for part in given for term in _given_terms(network, part)]
    return given_terms(network, given)


def _as_evidence(network: Network, terms: list[Term]) -> Evidence:
    """Only which nodes are observed matters, so any state stands for a bare name."""
    evidence = resolve(network, [term for term in terms if term.operator and not term.condition])
    certain = [network.nodes.number(term.variable) for term in terms if not term.operator]
    certain += [node for (node,), weights, _ in evidence.likelihoods if (weights > 0).sum() == 1]
    return evidence._replace(observed=dict.fromkeys(certain, 0) | evidence.observed)


def _with_ranges_soft(
    network: Network, evidence: Evidence, terms: list[Term], conditions: Iterable[list[int]]
) -> Evidence:
    """A range blocks no path if something depends on where in that range the number lies."""
    read_as_numbers = {node for nodes in conditions for node in nodes}
    for child in network.variables:
        if (rule := child.distribution) and rule.is_by_name:
            is_by_states = rule.has_links and (child.state_gives_value or not child.gives_number)
            parents = rule.spread if is_by_states else child.parents
            read_as_numbers.update(map(network.nodes.number, parents))
    known = {network.nodes.number(term.variable) for term in terms if not term.operator}
    ranges = [
        node
        for node in (evidence.observed.keys() & read_as_numbers) - {*known, *evidence.numbers}
        if not network.variables[node].state_gives_value
    ]
    return evidence.with_axes(ranges, network.graph.sizes)


def _require_distinct(network: Network, x: list[int], y: list[int], evidence: Evidence) -> None:
    if not x or not y:
        raise QueryError("Name at least one variable on each side.")
    for nodes, problem in (
        (set(x) & set(y), "on both sides"),
        (evidence.observed.keys() & {*x, *y}, "both asked about and given"),
    ):
        if nodes:
            names = listing(network.variables[node].name for node in sorted(nodes))
            raise QueryError(f"{names} cannot be {problem}. Keep each variable in one place.")


def _directed_moves(
    parents: list[list[int]], observed: Container[int], open_colliders: Container[int]
) -> Moves:
    """The rules of Bayes ball: an observed node blocks a chain or a fork, and opens a collider."""
    children = children_of(parents)

    def moves(visit: Visit) -> Iterator[Visit]:
        node, arrow = visit
        came_from_a_parent = arrow == "->"
        reaches_parents = node in open_colliders if came_from_a_parent else node not in observed
        if reaches_parents:
            yield from [(parent, "<-") for parent in parents[node]]
        if node not in observed:
            yield from [(child, "->") for child in children[node]]

    return moves


def _undirected_moves(scopes: Sequence[Sequence[int]], evidence: Evidence) -> Moves:
    unused, holders = dict(enumerate(scopes)), holders_of(scopes)

    def moves(visit: Visit) -> list[Visit]:
        neighbours = [node for factor in holders[visit[0]] for node in unused.pop(factor, ())]
        return [(node, "--") for node in neighbours if node not in evidence.observed]

    return moves


def _shortest_path(starts: list[int], ends: set[int], moves: Moves) -> list[Visit]:
    """An open path by breadth-first search, or an empty list. It visits no node twice."""
    queue = [(node, "") for node in starts]
    predecessors: dict[Visit, Visit] = {}
    for visit in queue:
        if visit[0] in ends:
            path = [visit]
            while path[-1] in predecessors:
                path.append(predecessors[path[-1]])
            return path[::-1]
        for following in moves(visit):
            if following not in predecessors:
                predecessors[following] = visit
                queue.append(following)
    return []


def _findings_below(parents: list[list[int]], evidence: Evidence) -> dict[int, int]:
    """For each node at or above a finding, the nearest one."""
    queue = evidence.nodes()
    nearest = {node: node for node in queue}
    for node in queue:
        for parent in parents[node]:
            if parent not in nearest:
                nearest[parent] = nearest[node]
                queue.append(parent)
    return nearest
