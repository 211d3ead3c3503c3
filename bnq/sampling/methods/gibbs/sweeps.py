"""One Gibbs sweep: every block redrawn given its Markov blanket, in many chains at once.

The chains' state is a matrix with a row for each node and a column for each chain.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, count
from math import prod

import numpy as np
from numpy.random import Generator

from bnq.model.factors import Factor, Integers
from bnq.runtime.budget import check_time
from bnq.sampling.draws import TableDraw, Thresholds, draw_in_turn
from bnq.sampling.log_factors import merged, state_type
from bnq.sampling.methods.gibbs.blocking import (
    MOST_TABULATED,
    GibbsBlock,
    inner_scopes,
    with_blanket,
)
from bnq.sampling.methods.mini_buckets import BucketPlan, eliminate

_MOST_STACKED = 256
_LARGEST_PARTIAL_TABLE = 1 << 16
_MOST_IN_ALL_TABLES = 1 << 24
# Rough costs, to weigh more chains against more sweeps.
_SECONDS_PER_STACK, _SECONDS_PER_STACKED_DRAW = 15e-6, 15e-9
_SECONDS_PER_LIVE_NODE, _SECONDS_PER_LIVE_ENTRY = 60e-6, 3e-9


class _Stack:
    """Table draws that do not depend on each other, made as one."""

    def __init__(self, draws: Sequence[TableDraw]) -> None:
        width = max(len(draw.context) for draw in draws)
        self._nodes = np.array([draw.node for draw in draws])
        self._context = np.zeros((width, len(draws)), np.intp)
        self._strides = np.zeros((width, len(draws), 1), np.int32)
        starts = [0, *accumulate(len(draw.weights) for draw in draws)]
        self._starts = np.array(starts[:-1], np.int32)[:, None]
        weights = np.zeros((starts[-1], max(draw.size for draw in draws)))
        for column, draw in enumerate(draws):
            axes = range(len(draw.context))
            self._context[: len(axes), column] = draw.context
            self._strides[: len(axes), column, 0] = [prod(draw.shape[i + 1 :]) for i in axes]
            weights[starts[column] : starts[column + 1], : draw.size] = draw.weights
        self._thresholds = Thresholds(weights)
        self._type = state_type(weights.shape[1])

    def move(self, state: Integers, rng: Generator) -> None:
        rows = np.add.reduce(state.take(self._context, 0) * self._strides, 0, np.int32)
        rows += self._starts
        drawn = np.empty(rows.shape, self._type)
        self._thresholds.draw(rows.ravel(), rng, drawn.ravel())
        state[self._nodes] = drawn


class _LiveBlock:
    """Nodes whose blanket is too large to tabulate. Each move eliminates them for each chain."""

    def __init__(self, block: GibbsBlock, sizes: Sequence[int]) -> None:
        self._chain = len(sizes)  # the chains count as one more node, which is never summed out
        self._inner = inner_scopes(block)
        self._factors = [
            factor.arranged((*inner, *[node for node in factor.scope if node not in inner]))
            for factor, inner in zip(block.factors, self._inner)
        ]
        self._blanket = blanket(block)
        scopes = [
            inner if len(inner) == len(factor.scope) else (*inner, self._chain)
            for factor, inner in zip(block.factors, self._inner)
        ]
        self._scopes = scopes
        lengths = {node: sizes[node] for node in block.nodes} | {self._chain: 1}
        self._plan = BucketPlan(scopes, lengths, block.nodes)
        self.entries = self._plan.work + sum(prod(lengths[n] for n in scope) for scope in scopes)

    def move(self, state: Integers, rng: Generator) -> None:
        around = {node: state[node] for node in self._blanket}
        factors = [
            factor if scope is inner else Factor(scope, factor.columns_at(around, len(inner)))
            for factor, inner, scope in zip(self._factors, self._inner, self._scopes)
        ]
        chains = state.shape[1]
        draws = eliminate(factors, self._plan, tabulated=0).draws
        drawn = draw_in_turn(draws, {self._chain: np.arange(chains)}, chains, rng)
        for draw in draws:
            state[draw.node] = drawn[draw.node]


class Sweep:
    """A chromatic sweep: blocks of one colour share no factor, so they move together."""

    def __init__(self, blocks: Sequence[GibbsBlock], sizes: Sequence[int], memory: int) -> None:
        self.colours = _coloured(blocks)
        self.entries = 1  # the most that a move holds for one chain
        self.overhead = self.seconds_per_chain = 1e-9
        self._room = min(_MOST_IN_ALL_TABLES, memory // 128)
        self._moves = [self._compile(colour, sizes) for colour in self.colours]

    def run(self, state: Integers, rng: Generator) -> None:
        for moves in self._moves:
            for move in moves:
                move.move(state, rng)

    def run_and_record(self, state: Integers, rng: Generator) -> list[dict[int, int]]:
        """Also returns each block's new states in the first chain."""
        record = []
        for blocks, moves in zip(self.colours, self._moves):
            for move in moves:
                move.move(state, rng)
            record += [{node: state.item(node, 0) for node in b.nodes[::-1]} for b in blocks]
        return record

    def _compile(self, blocks: list[GibbsBlock], sizes: Sequence[int]) -> list[_Stack | _LiveBlock]:
        """The moves of one colour's blocks. Their costs are added to the sweep's."""
        moves: list[_Stack | _LiveBlock] = []
        levels: defaultdict[tuple[int, int], list[TableDraw]] = defaultdict(list)
        for block in blocks:
            check_time()
            tabulated, live = self._tabulate(block, sizes)
            if live.nodes:
                moves.append(move := _LiveBlock(live, sizes))
                self.entries = max(self.entries, move.entries)
                self.overhead += _SECONDS_PER_LIVE_NODE * len(live.nodes)
                self.seconds_per_chain += _SECONDS_PER_LIVE_ENTRY * move.entries
            self.seconds_per_chain += _SECONDS_PER_STACKED_DRAW * len(tabulated)
            depths: dict[int, int] = {}
            for draw in tabulated:
                depths[draw.node] = 1 + max([depths.get(n, 0) for n in draw.context], default=0)
                # A stack pads its tables to one width, so very different widths stay apart.
                levels[depths[draw.node], draw.size.bit_length() // 2].append(draw)
        for _, draws in sorted(levels.items()):
            for start in range(0, len(draws), _MOST_STACKED):
                moves.append(_Stack(draws[start : start + _MOST_STACKED]))
                self.overhead += _SECONDS_PER_STACK
        return moves

    def _tabulate(
        self, block: GibbsBlock, sizes: Sequence[int]
    ) -> tuple[list[TableDraw], GibbsBlock]:
        """Tables for the nodes that can be summed out in advance, and the block that is left."""
        plan = with_blanket(block, sizes)
        is_small = plan.work <= min(MOST_TABULATED, self._room)
        early: list[int] = []
        late: set[int] = set()
        for scope, (part,) in plan.buckets:
            fits = is_small or part.entries <= min(_LARGEST_PARTIAL_TABLE, self._room)
            if fits and scope[0] not in late:
                early.append(scope[0])
                self._room -= part.entries
            else:
                late.update(scope)
        plan = BucketPlan([factor.scope for factor in block.factors], sizes, early)
        draws, _, leftovers = eliminate(block.factors, plan, MOST_TABULATED)
        rest = tuple([node for node in block.nodes if node in late])
        factors = merged(f for f in leftovers if not set(rest).isdisjoint(f.scope))
        return [draw for draw in draws if isinstance(draw, TableDraw)], GibbsBlock(rest, factors)


def blanket(block: GibbsBlock) -> list[int]:
    """The block's Markov blanket."""
    return sorted({node for factor in block.factors for node in factor.scope} - set(block.nodes))


def _coloured(blocks: Sequence[GibbsBlock]) -> list[list[GibbsBlock]]:
    """A greedy colouring, in which no block has the colour of one that moves its blanket."""
    colours: defaultdict[int, list[GibbsBlock]] = defaultdict(list)
    taken: defaultdict[int, set[int]] = defaultdict(set)  # the colours that move each node
    for block in blocks:
        near = set().union(*[taken[node] for node in (*block.nodes, *blanket(block))])
        colour = next(number for number in count() if number not in near)
        colours[colour].append(block)
        for node in block.nodes:
            taken[node].add(colour)
    return list(colours.values())
