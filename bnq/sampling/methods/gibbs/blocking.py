"""Choosing the blocks of nodes that Gibbs sampling moves together.

A node that a table ties tightly to another can hardly change alone, so the chain would stick.
"""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from math import log
from typing import NamedTuple

import numpy as np

from bnq.exact import elimination_order
from bnq.model.factors import Factor, Scope
from bnq.model.graph import components, holders_of
from bnq.runtime.budget import check_time
from bnq.sampling.log_factors import log_total
from bnq.sampling.methods.mini_buckets import BucketPlan

MOST_NODES = 32
MOST_TABULATED = 1 << 20  # entries, for a block's moves under every state of its blanket
_MOST_WORK = 2048  # entries for one chain's move, where a block cannot be tabulated
_MOST_WORK_FOR_ONE_TIE = 1 << 15
_TIGHT = log(50)  # a table is a tie if other nodes change a state's chance by this ratio
_NEVER = -30.0  # stands in for the logarithm of zero


class GibbsBlock(NamedTuple):
    """Nodes that are redrawn together, given their Markov blanket."""

    nodes: Scope  # in the order of elimination
    factors: list[Factor]  # all that hold any of them


class Blocking:
    """Blocks that cover every node. They may overlap, so that ties are not cut."""

    def __init__(self, factors: Sequence[Factor], sizes: Sequence[int], first_hidden: int) -> None:
        self._factors = factors
        self._sizes = sizes
        self._first_hidden = first_hidden
        self._holders = holders_of(factor.scope for factor in factors)
        strengths = {number: _tie_strength(factor) for number, factor in enumerate(factors)}
        self._ties = {number: value for number, value in strengths.items() if value > _TIGHT}
        self._covered: set[int] = set()

    def blocks(self) -> list[GibbsBlock]:
        blocks = [self._block(links) for links in self._hidden_links()]
        for tie in sorted(self._ties, key=lambda number: -self._ties[number]):
            if tie not in self._covered:
                blocks.append(self._block_around(tie))
        placed = {node for block in blocks for node in block.nodes}
        return blocks + [self._block([node]) for node in self._holders if node not in placed]

    def _hidden_links(self) -> Iterator[list[int]]:
        """The hidden nodes of each variable, which cost little however many they are."""
        scopes = [[n for n in f.scope if n >= self._first_hidden] for f in self._factors]
        hidden = [node for node in self._holders if node >= self._first_hidden]
        for part in components(scopes, hidden):
            links = sorted({node for number in part for node in scopes[number]})
            if len(links) > MOST_NODES // 2:  # a shorter chain fits a block with its causes
                yield links

    def _block_around(self, tie: int) -> GibbsBlock:
        """The tie's nodes, and as many of the nearest tied ones as can be afforded."""
        nodes, tie_size = self._tied_nodes(tie), len(self._factors[tie].scope)
        block = self._block(nodes)
        while len(nodes) > 1 and not self._is_affordable(block, is_one_tie=len(nodes) <= tie_size):
            if len(nodes) > tie_size:  # The farthest quarter goes, but none of the tie's own.
                nodes = nodes[: max(tie_size, len(nodes) * 3 // 4)]
            else:
                nodes = nodes[:-1]
            block = self._block(nodes)
        inside = set(nodes)
        for node in nodes:
            holders = self._holders[node]
            self._covered.update(n for n in holders if inside.issuperset(self._factors[n].scope))
        return block

    def _tied_nodes(self, tie: int) -> list[int]:
        """Nodes along the ties from this one: those in no block yet first, then the tightest."""
        nodes: dict[int, None] = {}
        queue = [(False, 0, 0.0, tie)]
        while queue and len(nodes) < MOST_NODES:
            _, distance, _, number = heappop(queue)
            fresh = [node for node in self._factors[number].scope if node not in nodes]
            nodes.update(dict.fromkeys(fresh))
            for other in [other for node in fresh for other in self._holders[node]]:
                if other in self._ties:
                    is_covered = other in self._covered
                    heappush(queue, (is_covered, distance + 1, -self._ties[other], other))
        return list(nodes)[:MOST_NODES]

    def _block(self, nodes: list[int]) -> GibbsBlock:
        check_time()
        numbers = sorted({number for node in nodes for number in self._holders[node]})
        block = GibbsBlock(tuple(nodes), [self._factors[number] for number in numbers])
        if len(nodes) == 1:
            return block
        return block._replace(nodes=tuple(elimination_order(inner_scopes(block), self._sizes)))

    def _is_affordable(self, block: GibbsBlock, is_one_tie: bool) -> bool:
        most = _MOST_WORK_FOR_ONE_TIE if is_one_tie else _MOST_WORK
        return (
            BucketPlan(inner_scopes(block), self._sizes, block.nodes).work <= most
            or with_blanket(block, self._sizes).work <= MOST_TABULATED
        )


def with_blanket(block: GibbsBlock, sizes: Sequence[int]) -> BucketPlan:
    """The block's elimination for every state of its blanket at once."""
    return BucketPlan([factor.scope for factor in block.factors], sizes, block.nodes)


def inner_scopes(block: GibbsBlock) -> list[Scope]:
    """Each factor's nodes within the block, in the block's order."""
    rank = {node: position for position, node in enumerate(block.nodes)}
    return [tuple(sorted(rank.keys() & f.scope, key=rank.__getitem__)) for f in block.factors]


def _tie_strength(factor: Factor) -> float:
    """The most that the other nodes change the log chance of a state of one node."""
    if len(factor.scope) < 2:
        return 0.0
    strongest = 0.0
    for axis, size in enumerate(factor.table.shape):
        columns = factor.table.swapaxes(0, axis).reshape(size, -1)
        totals = log_total(columns.copy())[0]
        possible = totals > -np.inf
        chances = np.maximum(columns[:, possible] - totals[possible], _NEVER)
        if chances.size:
            strongest = max(strongest, float((chances.max(1) - chances.min(1)).max()))
    return strongest
