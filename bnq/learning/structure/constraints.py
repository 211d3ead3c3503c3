"""Which arrows must be there, and which may not."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from bnq.errors import QueryError, listing
from bnq.learning.structure.scores import members
from bnq.model.graph import topological_order
from bnq.runtime.budget import whole_number

Pairs = Iterable[Sequence[str]]


class Constraints(NamedTuple):
    """For each variable, the parents that it must have and those that it may, as bit sets."""

    required: list[int]
    allowed: list[int]
    most_parents: int

    def fixes_direction(self, parent: int, child: int) -> bool:
        """Whether an arrow between these two could only point this way."""
        return bool(self.required[child] >> parent & 1 or not self.allowed[parent] >> child & 1)


def constraints_on(
    names: Sequence[str],
    find: Callable[[str], int],
    require: Pairs,
    forbid: Pairs,
    tiers: Iterable[str | Sequence[str]],
    most_parents: int | None,
) -> Constraints:
    """From the user's options. `find` gives the position of a name among the `names`."""
    count = len(names)
    required, allowed = [0] * count, [(1 << count) - 1 - (1 << node) for node in range(count)]
    for parent, child in _pairs(forbid, find):
        allowed[child] &= ~(1 << parent)
    in_later_tiers = 0
    for nodes in reversed(nodes_by_tier(names, find, tiers)):
        for node in nodes:
            if in_later_tiers >> node & 1:
                raise QueryError(f"{names[node]} is in two tiers. Keep it in one.")
            allowed[node] &= ~in_later_tiers
        in_later_tiers |= sum(1 << node for node in nodes)
    most = count if most_parents is None else whole_number("max_parents", most_parents, least=0)
    for parent, child in _pairs(require, find):
        required[child] |= 1 << parent
        if not allowed[child] >> parent & 1 or required[child].bit_count() > most:
            raise QueryError(
                f"The arrow {names[parent]} -> {names[child]} is required, and also ruled out.",
                "Check {require} against {forbid}, {tiers} and {max_parents}.",
            )
    if unordered := set(range(count)).difference(topological_order(list(map(members, required)))):
        cycle = listing(names[node] for node in sorted(unordered))
        raise QueryError(f"The required arrows form a cycle, among {cycle}. Drop one of them.")
    return Constraints(required, allowed, most)


def nodes_by_tier(
    names: Sequence[str], find: Callable[[str], int], tiers: Iterable[str | Sequence[str]]
) -> list[list[int]]:
    """The positions of the columns in each tier that has any."""
    nodes = []
    for tier in [tiers] if isinstance(tiers, str) else tiers:
        listed = tier
        if isinstance(tier, str):  # A column's own name may hold a comma.
            listed = [tier] if tier in names else tier.split(",")
        nodes.append(sorted(set(map(find, listed))))
    return list(filter(None, nodes))


def _pairs(pairs: Pairs, find: Callable[[str], int]) -> Iterator[tuple[int, int]]:
    for pair in pairs:
        if isinstance(pair, str) or len(pair) != 2:
            raise QueryError(f'Give arrows as a list of pairs, such as [("A", "B")], not {pair!r}.')
        yield find(pair[0]), find(pair[1])
