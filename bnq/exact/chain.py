"""A Markov chain whose transition is a product of factors, for the passes over time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import inf, prod

import numpy as np

from bnq.exact.inference import hidden_groups, maxima, total
from bnq.exact.planning.shape import Shape
from bnq.exact.problem import FactorProduct, product_of
from bnq.model.factors import Factor, Floats, Integers, Scope, added_at, log, measure
from bnq.runtime.budget import Budget

_MOST_DENSE = 600  # states; a wider transition stays a product of its tables
_MOST_FUSED = 1 << 12  # entries of a table that stands for several
_MOST_FUSED_TO_MAXIMISE = 1 << 6  # A maximum has no BLAS to make a large table cheap.
_WIDEST_PLAIN = 512.0  # natural logarithms; a power of two, so that bands are cut exactly
_MOST_BANDS = 32
_MOST_BANDED = 1 << 18  # entries in all the bands together

# A shape keeps its plans, and a pass asks for the same few shapes at every step.
_cached_shape = lru_cache(32)(Shape)


class Chain:
    """Each *phase* has its own transition, from the state of `before` to that of `after`.

    Any other node of a transition is summed out. A chain that `is_dense` gives its transitions as
    matrices. Any other chain multiplies vectors of logarithms by them. Those stand side by side as
    the columns of an array, whose last axis is one more node, numbered `batch`.
    """

    def __init__(
        self,
        phases: Sequence[list[Factor]],
        before: Scope,
        after: Scope,
        sizes: list[int],
        budget: Budget,
    ) -> None:
        self.before, self.after, self.sizes, self.budget = before, after, sizes, budget
        self.batch = len(sizes)
        self.shape = [sizes[node] for node in after]
        self.is_dense = prod(self.shape) <= _MOST_DENSE
        self._transitions = [
            _Transition(factors, sizes, after + before, budget) for factors in phases
        ]

    @cached_property
    def log_matrices(self) -> Floats:
        """The logarithms of the transitions, by phase, state and the state before."""
        logs = [total(transition.product, self.budget).logs() for transition in self._transitions]
        return np.reshape(logs, (len(logs), prod(self.shape), -1))

    def move(self, phase: int, logs: Floats, is_backward: bool = False) -> Floats:
        """Each column through the transition, summed over the states that it leaves.

        A column that spans too much for plain floats is cut into bands that do not, and each band
        is moved as a column. Where that takes too many, it is moved in logarithms.
        """
        transition, tops = self._transitions[phase], logs.max(0)
        tops[tops == -inf] = 0
        logs = logs - tops
        if _log_range(logs) < _WIDEST_PLAIN:
            return np.asarray(
                self._log_products(transition.fused, np.exp(logs), is_backward) + tops
            )
        band_tops = np.ceil(logs / _WIDEST_PLAIN) * _WIDEST_PLAIN
        bands = np.unique(band_tops[logs > -inf])[:, None]
        if len(bands) > min(_MOST_BANDS, _MOST_BANDED / logs.size):
            return np.asarray(self._log_products(transition.log_fused, logs, is_backward) + tops)
        relative = np.exp(logs - np.where(logs > -inf, band_tops, 0))
        columns = np.where(band_tops[:, None] == bands, relative[:, None], 0.0)
        moved = self._log_products(transition.fused, columns, is_backward) + bands
        return np.asarray(np.logaddexp.reduce(moved, 1) + tops)

    def _log_products(
        self, transition: FactorProduct, vectors: Floats, is_backward: bool
    ) -> Floats:
        """The vectors times the transition, in logarithms. Both are plain, or both logarithms."""
        source, goal = (self.after, self.before) if is_backward else (self.before, self.after)
        incoming = self.as_factor(source, vectors)
        scopes, sizes = (
            (incoming.scope, *transition.shape.scopes),
            (*self.sizes, incoming.table.shape[-1]),
        )
        spans = None if transition.spans is None else [*measure([vectors])[0], *transition.spans]
        shape = _cached_shape(scopes, sizes, (*goal, self.batch))
        products = total(
            FactorProduct(shape, [incoming.table, *transition.tables], spans), self.budget
        )
        return np.asarray(products.logs().reshape(vectors.shape))

    def move_best(self, phase: int, logs: Floats) -> Floats:
        """Viterbi's step: each column goes forward by the best way into each state."""
        factors = [self.as_factor(self.before, logs), *self._transitions[phase].log_families]
        scopes, sizes = tuple([f.scope for f in factors]), (*self.sizes, logs.shape[1])
        shape = _cached_shape(scopes, sizes, (*self.after, self.batch))
        problem = FactorProduct(shape, [factor.table for factor in factors], None)
        return maxima(problem, self.budget, self.before).reshape(logs.shape)

    def ways_into(self, phase: int, states: Integers) -> Floats:
        """The logarithm of the chance of each of these states, by the state before it."""
        shape = [*self.shape, len(states)]
        index = dict(zip((*self.before, self.batch), np.indices(shape, sparse=True)))
        index |= zip(self.after, np.unravel_index(states, self.shape) if self.shape else ())
        families = self._transitions[phase].log_families
        return added_at(families, index, shape).reshape(-1, len(states))

    def as_factor(self, scope: Scope, vectors: Floats) -> Factor:
        """Columns over the joint states of `scope`, as a factor with an axis for each node."""
        return Factor((*scope, self.batch), vectors.reshape(*self.shape, -1))


class _Transition:
    """One phase's product, in each form that a pass may need."""

    def __init__(
        self, factors: list[Factor], sizes: list[int], keep: Scope, budget: Budget
    ) -> None:
        self.product = product_of(factors, sizes, keep)
        self._sizes, self._keep, self._budget = sizes, keep, budget

    @cached_property
    def log_families(self) -> list[Factor]:
        """The factors with their hidden nodes summed out, so that the rest can be maximised."""
        shape, tables, *_ = self.product
        plain, groups = hidden_groups(self.product, set(shape.keep))
        sums = [Factor(group.shape.keep, total(group, self._budget).logs()) for group in groups]
        logs = [Factor(shape.scopes[factor], log(tables[factor])) for factor in plain]
        return self._fuse(sums + logs, _MOST_FUSED_TO_MAXIMISE)

    @cached_property
    def log_fused(self) -> FactorProduct:
        """The product in logarithms, with its small factors joined."""
        logs = list(map(Factor, self.product.shape.scopes, map(log, self.product.tables)))
        return product_of(self._fuse(logs, _MOST_FUSED), self._sizes, self._keep, are_logs=True)

    @cached_property
    def fused(self) -> FactorProduct:
        """The same factors as plain numbers."""
        shape, tables, *_ = self.log_fused
        factors = list(map(Factor, shape.scopes, map(np.exp, tables)))
        return product_of(factors, self._sizes, self._keep)

    def _fuse(self, log_factors: list[Factor], most_entries: int) -> list[Factor]:
        """Join small neighbouring factors, since a step takes some time for each factor."""
        fused = log_factors[:1]
        for factor in log_factors[1:]:
            scope = tuple(sorted({*fused[-1].scope, *factor.scope}))
            shape = [self._sizes[node] for node in scope]
            if prod(shape) <= most_entries:
                states = dict(zip(scope, np.indices(shape, sparse=True)))
                logs = added_at([fused[-1], factor], states, shape)
                if _log_range(logs) < _WIDEST_PLAIN:
                    fused[-1] = Factor(scope, logs)
                    continue
            fused.append(factor)
        return fused


def _log_range(logs: Floats) -> float:
    """How far the lowest finite logarithm lies below 0."""
    return -float(logs.min(initial=0, where=logs > -inf))
