"""A large contraction, cut into tiles that fit the cache and shared among threads.

Transposing a large array of many short axes costs more than multiplying it. So no operand is
ever transposed whole: each tile is gathered straight into matrix form, and the result is left in
whatever layout the products give it, behind a transposed view.
"""

from collections.abc import Sequence
from math import inf, prod
from typing import NamedTuple

import numpy as np

from bnq.exact.kernel.semirings import SUM, TINY_MATRICES, Semiring
from bnq.model.factors import Floats, Integers
from bnq.runtime.budget import Budget
from bnq.runtime.executor import map_blocks

TILE = 1 << 17  # entries
_LONG_LANES = 64  # a batch of this length may be made the innermost axis
_LONG_PRODUCT = 512  # matrices with all their sides longer than this get larger tiles
_THREADED_WORK = 1 << 20  # entries read and written
_SHARES = 8  # fixed, so that the rounding of a split sum does not depend on the threads


class _Operand:
    """An array as flat memory with a stride for each variable, outermost first."""

    def __init__(self, values: Floats, scope: Sequence[int]) -> None:
        scope = [node for node, size in zip(scope, values.shape) if size > 1]
        values = values.squeeze()
        axes = sorted(range(len(scope)), key=lambda axis: -values.strides[axis])
        dense = np.asarray(values.transpose(axes), order="C")
        self.flat = dense.reshape(-1)
        self.size = {scope[axis]: values.shape[axis] for axis in axes}
        self.stride = {scope[axis]: stride // 8 for axis, stride in zip(axes, dense.strides)}


class _Tiles:
    """Reads an operand's tiles, with an axis for each of three groups of variables."""

    def __init__(self, operand: _Operand, groups: list[list[int]], in_order: bool) -> None:
        # BLAS takes either axis of a matrix innermost, so the groups stay as they lie in memory
        # where that is allowed, and the gather moves the longest runs.
        depth = [operand.stride[group[-1]] if group else inf for group in groups]
        *outer, inner = sorted(range(3), key=depth.__getitem__, reverse=True)
        if in_order:
            order = [0, 1, 2]
        elif inner == 0:  # The batch cannot be innermost.
            order = [0, *outer]
        else:
            order = [*outer, inner]
        self.axes = list(map(order.index, range(3)))
        self.shape = [_count(groups[group], operand.size) for group in order]
        nodes = [node for group in order for node in groups[group]]
        self.run = 1  # how many entries of a tile lie side by side in the operand
        while nodes and operand.stride[nodes[-1]] == self.run:
            self.run *= operand.size[nodes.pop()]
        self.runs = operand.flat.reshape(-1, self.run)
        self.index = _offsets(nodes, operand.size, operand.stride, self.run) if nodes else None

    def tile_at(self, offset: int) -> Floats:
        runs = self.runs[offset // self.run :]
        tile: Floats = runs[0] if self.index is None else runs.take(self.index, 0, mode="wrap")
        return tile.reshape(self.shape).transpose(self.axes)


class _TiledContraction(NamedTuple):
    """A tile starts, in each operand, at one of `result_starts` plus one of `sum_starts`."""

    semiring: Semiring
    small: _Tiles
    large: _Tiles
    result_starts: list[tuple[int, int]]
    sum_starts: list[tuple[int, int]]
    in_lanes: bool  # the batch is the innermost axis


def contract(
    a: Floats,
    a_scope: Sequence[int],
    b: Floats,
    b_scope: Sequence[int],
    scope: Sequence[int],
    semiring: Semiring,
    threads: int | None,
    spare: Floats | None = None,
) -> Floats:
    """The product of two arrays, summed over the variables that both hold and `scope` does not.

    The result may overwrite `spare`, an array of its size. Touching fresh memory can cost as much
    as the product itself.
    """
    small, large = _Operand(a, a_scope), _Operand(b, b_scope)
    if a.size > b.size:
        small, large = large, small
    size = dict.fromkeys(scope, 1) | large.size | small.size
    batch = [node for node in large.size if node in small.size and node in scope]
    summed = [node for node in large.size if node not in scope]
    rows = [node for node in small.size if node not in large.size]
    columns = [node for node in large.size if node not in small.size]
    outer, outer_summed = _split_off_outer_nodes(batch, rows, summed, columns, small, large)

    lanes, height, depth, width = (_count(group, size) for group in (batch, rows, summed, columns))
    in_lanes = lanes >= _LONG_LANES and (
        height * depth * width < TINY_MATRICES if semiring is SUM else lanes > width
    )
    layouts = [[batch, rows, summed], [batch, summed, columns], [batch, rows, columns]]
    if in_lanes:
        layouts = [[*matrix, batch] for _, *matrix in layouts]
    job = _TiledContraction(
        semiring,
        _Tiles(small, layouts[0], in_lanes),
        _Tiles(large, layouts[1], in_lanes or semiring.logarithmic),
        _tile_starts(outer, size, small, large),
        _tile_starts(outer_summed, size, small, large),
        in_lanes,
    )
    threaded = a.size + b.size + _count(scope, size) > _THREADED_WORK
    tile_shape = [_count(group, size) for group in layouts[2]]
    result = _run(job, tile_shape, threads if threaded else 1, spare)
    layout = outer + [node for group in layouts[2] for node in group]
    layout += [node for node in scope if size[node] == 1]
    return result.reshape([size[node] for node in layout]).transpose(list(map(layout.index, scope)))


def _split_off_outer_nodes(
    batch: list[int],
    rows: list[int],
    summed: list[int],
    columns: list[int],
    small: _Operand,
    large: _Operand,
) -> tuple[list[int], list[int]]:
    """Move the outermost nodes out of the four groups, until every tile fits the cache.

    Gives those of the result, and those that are summed. Each joint state of them is one product of
    tiles.
    """
    size = large.size | small.size
    outer: list[int] = []
    outer_summed: list[int] = []
    while True:
        lanes, height, depth, width = (_count(g, size) for g in (batch, rows, summed, columns))
        tile, *sides = max(
            (lanes * depth * width, columns, summed),
            (lanes * height * width, columns, rows),
            (lanes * height * depth, rows, summed),
            key=lambda candidate: candidate[0],
        )
        # Long products repay larger tiles: each entry is then gathered fewer times.
        aim = TILE * (8 if min(height, depth, width) > _LONG_PRODUCT else 1)
        if tile <= aim:
            return outer, outer_summed
        # The longer side is cut, which keeps the matrices square and each tile read least often.
        group = max(sides, key=lambda side: _count(side, size))
        if batch and (
            _count(group, size) <= TINY_MATRICES
            or large.stride[batch[0]] > large.stride.get(group[0], 0)
        ):
            group = batch
        # Stop if this cut would leave the tile much further below the aim than it is above it.
        if tile * tile // size[group[0]] < aim * aim // 3:
            return outer, outer_summed
        if group is summed:
            outer_summed.append(group.pop(0))
        else:
            outer.append(group.pop(0))


def _run(
    job: _TiledContraction, tile_shape: list[int], threads: int | None, spare: Floats | None
) -> Floats:
    """Share the result's tiles among the threads or, if they are few, the terms of their sums."""
    budget = Budget(jobs=threads)
    tiles, terms = len(job.result_starts), len(job.sum_starts)
    if tiles >= _SHARES or terms == 1:
        shape = [tiles, *tile_shape]
        result = np.empty(shape) if spare is None else spare.ravel("K").reshape(shape)
        shares = [(result, part, range(terms)) for part in _split(tiles, 2 * budget.threads)]
    else:
        parts = _split(terms, _SHARES)
        result = np.empty([len(parts), tiles, *tile_shape])
        shares = [(partial, range(tiles), part) for partial, part in zip(result, parts)]
    for _ in map_blocks(_fill_tiles, job, shares, budget):
        pass
    return result if result.ndim == 4 else job.semiring.plus.reduce(result)


def _fill_tiles(job: _TiledContraction, share: tuple[Floats, range, range]) -> None:
    result, tiles, terms = share
    term = np.empty_like(result[0]) if len(terms) > 1 else result[0]
    for tile in tiles:
        small_start, large_start = job.result_starts[tile]
        for position in terms:
            small_step, large_step = job.sum_starts[position]
            left = job.small.tile_at(small_start + small_step)
            right = job.large.tile_at(large_start + large_step)
            if position == terms.start:
                _multiply(job, left, right, result[tile])
            else:
                _multiply(job, left, right, term)
                job.semiring.plus(result[tile], term, out=result[tile])


def _multiply(job: _TiledContraction, left: Floats, right: Floats, out: Floats) -> None:
    if job.in_lanes:
        if job.semiring is SUM and len(right) > 1:
            np.einsum("mkb,knb->mnb", left, right, out=out)
            return
        left, right, out = (values.transpose(2, 0, 1) for values in (left, right, out))
    if right.shape[1] == 1:
        job.semiring.times(left, right, out)
    else:
        job.semiring.matmul(left, right, out)


def _count(nodes: Sequence[int], size: dict[int, int]) -> int:
    return prod(map(size.__getitem__, nodes))


def _split(count: int, parts: int) -> list[range]:
    parts = min(parts, count)
    return [range(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def _tile_starts(
    nodes: list[int], size: dict[int, int], small: _Operand, large: _Operand
) -> list[tuple[int, int]]:
    return list(zip(*(_offsets(nodes, size, side.stride).tolist() for side in (small, large))))


def _offsets(
    nodes: list[int], size: dict[int, int], stride: dict[int, int], unit: int = 1
) -> Integers:
    """Where each joint state of `nodes` lies in flat memory, the last node fastest."""
    middle = len(nodes) // 2
    if middle and (len(nodes) > 3 or _count(nodes, size) > 256):  # too many for a Python loop
        front = _offsets(nodes[:middle], size, stride, unit)
        back = _offsets(nodes[middle:], size, stride, unit)
        return (front[:, None] + back).ravel()
    offsets = [0]
    for node in nodes:
        step = stride.get(node, 0) // unit
        offsets = [start + step * state for start in offsets for state in range(size[node])]
    return np.array(offsets, np.intp)
