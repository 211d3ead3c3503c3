"""Eliminating variables into draws that run in reverse order, for proposals and Gibbs blocks.

A bucket that would be too large is split into weighted mini-buckets (Liu and Ihler, "Bounding
the partition function using Hölder's inequality", 2011), and the draws then need a weight.
"""

from collections.abc import Callable, Sequence
from math import inf, prod
from typing import NamedTuple

import numpy as np

from bnq.model.factors import Factor, Floats, Scope
from bnq.model.graph import eliminate_buckets
from bnq.sampling.draws import Draw, ProductDraw, TableDraw
from bnq.sampling.log_factors import Sizes, exponentiate, log_total, product

LARGEST_TABLE_DRAW = 1 << 17
_BYTES_PER_DRAW_ENTRY = 16  # a weight and a threshold
_BYTES_PER_DRAW_ROW = 256  # the guide


class MiniBucket(NamedTuple):
    """Factors that are multiplied together. The scope starts with the node that is summed out."""

    members: list[int]
    scope: Scope
    entries: int


class Bucket(NamedTuple):
    """The factors that hold one node when its turn comes. It is exact if it has only one part."""

    scope: Scope
    parts: list[MiniBucket]


class BucketPlan:
    """Which factors meet in which bucket, worked out from scopes and sizes alone.

    Factors are numbered as given, and each part's message takes the next number. Nodes that are
    not in `order` stay as context. No part has more than `limit` entries, unless a factor does.
    """

    def __init__(
        self, scopes: Sequence[Scope], sizes: Sizes, order: Sequence[int], limit: float = inf
    ) -> None:
        self._sizes = sizes
        self._order_length = len(order)
        self._rank = {node: position for position, node in enumerate(order)}
        self.scopes = [self._sorted(set(scope)) for scope in scopes]
        self.buckets: list[Bucket] = []

        def eliminate(node: int, members: list[int]) -> range:
            whole = self._part(members)
            parts = [whole] if whole.entries <= limit else self._split(members, limit)
            self.buckets.append(Bucket(whole.scope, parts))
            self.scopes += [part.scope[1:] for part in parts]
            return range(len(self.scopes) - len(parts), len(self.scopes))

        originals = range(len(scopes))
        self.leftovers = eliminate_buckets(
            originals, order, lambda n: self.scopes[n][:1], eliminate
        )
        self.is_exact = all(len(bucket.parts) == 1 for bucket in self.buckets)
        self.work = sum(part.entries for bucket in self.buckets for part in bucket.parts)

    def memory(self, tabulated: int) -> int:
        """The most bytes in use, if buckets of up to `tabulated` entries become tables."""
        kept = passing = 0
        for scope, parts in self.buckets:
            size, entries = self._sizes[scope[0]], sum(part.entries for part in parts)
            kept += 8 * entries // size
            passing = max(passing, 16 * entries)
            if (whole := self._entries(scope)) <= tabulated:
                kept += whole * _BYTES_PER_DRAW_ENTRY + whole // size * _BYTES_PER_DRAW_ROW
        return kept + passing

    def _split(self, members: list[int], limit: float) -> list[MiniBucket]:
        """Each factor, largest first, joins the part that it enlarges least."""
        groups: list[tuple[list[int], set[int], int]] = []
        for member in sorted(members, key=lambda m: -self._entries(self.scopes[m])):
            member_nodes = set(self.scopes[member])
            growths = [self._entries(tuple(member_nodes - nodes)) for _, nodes, _ in groups]
            fitting = [i for i, g in enumerate(growths) if g == 1 or g * groups[i][2] <= limit]
            if fitting:
                best = min(fitting, key=growths.__getitem__)
                others, nodes, entries = groups[best]
                groups[best] = ([*others, member], nodes | member_nodes, entries * growths[best])
            else:
                groups.append(([member], member_nodes, self._entries(tuple(member_nodes))))
        return [self._part(group) for group, _, _ in groups]

    def _part(self, members: list[int]) -> MiniBucket:
        scope = self._sorted(set().union(*[self.scopes[member] for member in members]))
        return MiniBucket(members, scope, self._entries(scope))

    def _sorted(self, nodes: set[int]) -> Scope:
        """The nodes in the order of their elimination, and then those that stay."""
        return tuple(
            sorted(nodes, key=lambda node: self._rank.get(node, self._order_length + node))
        )

    def _entries(self, scope: Scope) -> int:
        return prod([self._sizes[node] for node in scope])


class Eliminated(NamedTuple):
    """What an elimination leaves behind."""

    draws: list[Draw]  # in the order to make them
    splits: list[tuple[ProductDraw, list[Factor]]]  # each split bucket, and the messages it sent
    leftovers: list[Factor]  # their product is the sum over the order, or else a bound above it


def eliminate(
    factors: Sequence[Factor],
    plan: BucketPlan,
    tabulated: int = LARGEST_TABLE_DRAW,
    on_bucket: Callable[[Bucket], None] | None = None,
) -> Eliminated:
    """Sum the nodes out. A bucket of up to `tabulated` entries gets the fast kind of draw."""
    known = [factor.arranged(scope) for factor, scope in zip(factors, plan.scopes)]
    draws: list[Draw] = []
    splits = []
    for bucket in plan.buckets:
        scope, parts = bucket
        tables = [product([known[m] for m in part.members], part.scope) for part in parts]
        draw = ProductDraw(scope[0], scope[1:], [known[m] for part in parts for m in part.members])
        if len(parts) > 1:
            messages = _bounding_messages(parts, tables)
            splits.append((draw, messages))
        else:
            messages = [Factor(scope[1:], log_total(tables[0])[0, ...])]
        known += messages
        draws.append(_as_table(draw, tabulated))
        if on_bucket is not None:
            on_bucket(bucket)
    return Eliminated(draws[::-1], splits, [known[number] for number in plan.leftovers])


def _as_table(draw: ProductDraw, most: int) -> Draw:
    """The same draw from one table, if that has at most `most` entries."""
    if not most:
        return draw
    sizes = {node: size for f in draw.factors for node, size in zip(f.scope, f.table.shape)}
    if prod(sizes.values()) > most:
        return draw
    weights = product(draw.factors, (draw.node, *draw.context))
    exponentiate(weights)
    return TableDraw(draw.node, draw.context, weights.transpose(*range(1, weights.ndim), 0))


def _bounding_messages(parts: list[MiniBucket], tables: list[Floats]) -> list[Factor]:
    """Hölder's bound: power sums, after moment matching on the nodes that all the parts hold."""
    power = len(parts)
    shared = set(parts[0].scope).intersection(*[part.scope for part in parts])
    beliefs = []
    for part, table in zip(parts, tables):
        table *= power
        others = tuple([axis for axis, node in enumerate(part.scope) if node not in shared])
        beliefs.append(log_total(table.copy(), others))
    agreed = np.mean([belief.ravel() for belief in beliefs], 0)
    messages = []
    for part, table, belief in zip(parts, tables, beliefs):
        table += agreed.reshape(belief.shape) - np.where(belief > -np.inf, belief, 0)
        messages.append(Factor(part.scope[1:], log_total(table)[0, ...] / power))
    return messages
