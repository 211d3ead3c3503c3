"""A classifier as a network: the target above all features, and a tree among those.

The tables are set so that the target's posterior is that of the logistic model, and the features
go together as in the cases. So it also answers well when some features are not known.
"""

from __future__ import annotations

from math import sqrt

import numpy as np
from scipy import sparse

from bnq.analysis.uncertainty.tables.smoothing import smooth_model
from bnq.learning.classifier import effects
from bnq.learning.classifier.effects import JUMP, LEVEL, PAIR, SLOPE, STEP, LogisticModel, Term
from bnq.learning.classifier.splitting import stratified_folds
from bnq.learning.classifier.tables import Tables, matched_tables
from bnq.learning.classifier.tree import feature_tree
from bnq.learning.classifier.worth import MESSAGE_BYTES, loss_rises
from bnq.learning.imputing import Imputer
from bnq.learning.structure.bootstrap import resamples
from bnq.learning.structure.constraints import Constraints
from bnq.learning.structure.scores import Sample
from bnq.learning.variables.columns import Column, with_finer_ranges
from bnq.learning.variables.cutting import cut, grouped, groups_of, spelt_out, telling_edges
from bnq.model.factors import Floats, index_type
from bnq.model.graph import topological_order
from bnq.model.scales import scale_of
from bnq.model.variables import Variable
from bnq.runtime.budget import Budget, Deadline, current_deadline
from bnq.runtime.native import ONE_BLAS_THREAD

_BINS, _TAILS = 24, 1.4
_ROWS = 8  # in a range, at least
_TREE_SHARE, _TUNING_SHARE = 0.3, 0.6  # of the time that is left when each starts
_TABLE_COPIES = 8  # that matching the tables holds at once


class Classifier:
    """`held_bytes` is the part of the memory budget that the table of cases already takes."""

    def __init__(
        self,
        columns: list[Column],
        goal: int,
        weights: Floats | None,
        bins: int | None,
        constraints: Constraints,
        seed: int,
        held_bytes: int,
    ) -> None:
        target, self._goal, self._constraints, self._seed = columns[goal], goal, constraints, seed
        known = np.flatnonzero(target.codes < target.size)
        self._weights = np.ones(len(known)) if weights is None else weights[known]
        rows = self._weights.sum()
        count = bins or int(np.clip(rows / _ROWS, 2, _BINS))
        self._edges = [telling_edges(column, target, weights)[: count - 1] for column in columns]
        columns = [
            cut(c, count - len(its) * bool(bins), weights, its, _TAILS, bool(bins))
            for c, its in zip(columns, self._edges)
        ]
        self._columns = [column._replace(codes=column.codes[known]) for column in columns]
        most = int(np.clip((rows / target.size) ** 0.3, 2, 10))
        self._groups = [
            groups_of(c, self._weights, most if scale_of(c) else 3 * most) for c in self._columns
        ]
        self._groups[goal] = np.arange(target.size)
        self._gapped = grouped(
            self._columns, self._groups, None if weights is None else self._weights
        )
        self._held_bytes = held_bytes + 2 * self._gapped.codes.nbytes + self._weights.nbytes

    def variables(self, budget: Budget) -> tuple[list[Variable], bool]:
        """Also whether the deadline let it finish."""
        with ONE_BLAS_THREAD:
            with Deadline(_TREE_SHARE * current_deadline().remaining()):
                self._parents, is_tree_whole = self._tree()
            model = self._model = self._logistic_model()
            budget.require_memory(
                self._held_bytes + max(map(self._working_bytes, (False, True))),
                f"A classifier for {len(self._weights):,} rows and {len(self._columns):,} columns",
                "Raise {memory}, use fewer rows, or leave columns out with {ignore}.",
            )
            with Deadline(_TUNING_SHARE * current_deadline().remaining()):
                tuning = effects.tuned(model, self._seed, budget)
            fit = model.fit(model.blocks(self._weights), tuning.spreads, tuning.coefficients)
            self._spreads = tuning.spreads
            tables = self._tables(fit.coefficients, self._weights)
        target, variables = self._columns[self._goal], []
        for node, column in enumerate(self._columns):
            if node == self._goal:
                variables.append(column.variable([], tables.prior))
            elif node in self._parents:
                parents = [target.name, self._columns[self._parents[node]].name]
                variables.append(column.variable(parents, tables.features[node]))
            else:
                variables.append(column.variable([target.name], tables.features[node][:, 0]))
        variables = with_finer_ranges(variables, self._columns)
        return variables, is_tree_whole and tuning.is_finished and fit.is_finished

    def resampled(self, variables: list[Variable], count: int, budget: Budget) -> list[Variable]:
        """With each feature's `worth`. Every feature has an arrow, so arrows would say nothing.

        A mean over a random half varies about the whole's as the whole's does about the truth. So
        the standard deviation over the halves serves as a standard error.
        """
        room = (budget.memory - self._held_bytes) // self._working_bytes(False)
        budget = budget._replace(jobs=int(np.clip(room, 1, budget.threads)))
        with ONE_BLAS_THREAD:
            rises = resamples(Classifier._loss_rises, self, max(count, 2), self._seed, budget)
        if len(rises) < 2:
            return variables
        worths = np.column_stack([np.mean(rises, 0), np.std(rises, 0, ddof=1)]).round(6) + 0.0
        return [
            variable
            if node == self._goal
            else variable.with_learnt(variable.notes.learnt._replace(worth=(mean, spread)))
            for node, (variable, (mean, spread)) in enumerate(zip(variables, worths.tolist()))
        ]

    def _loss_rises(self, seeds: tuple[int, int]) -> Floats:
        """What each feature is worth in a random half of the cases, to tables from the rest."""
        model, rng = self._model, np.random.default_rng(seeds)
        training, held_out = stratified_folds(self._weights, model.target, 2, rng)
        fit = model.fit(model.blocks(training), self._spreads, model.zeros)
        tables = self._tables(fit.coefficients, training)
        return loss_rises(tables, self._columns, self._goal, held_out)

    def _tree(self) -> tuple[dict[int, int], bool]:
        filled = Imputer(self._gapped._replace(codes=self._gapped.codes.copy()), self._seed).sample
        sizes = [column.size for column in self._columns]
        return feature_tree(filled, self._goal, sizes, self._constraints, self._seed)

    def _features(self) -> list[int]:
        """With parents before their children."""
        nodes = range(len(self._columns))
        parents = [[self._parents[node]] if node in self._parents else [] for node in nodes]
        return [node for node in topological_order(parents) if node != self._goal]

    def _logistic_model(self) -> LogisticModel:
        """It has a term for each feature, and then one for each arrow of the tree."""
        terms = [self._own_term(node) for node in self._features()]
        terms += [self._pair_term(node, parent) for node, parent in self._parents.items()]
        target = self._columns[self._goal]
        return LogisticModel(terms, target.codes, target.size, self._weights)

    def _working_bytes(self, is_tuning: bool) -> float:
        """About the most memory that a fit or the tuning takes, with the tables made from it."""
        sizes = [column.size for column in self._columns]
        entries = sum(sizes) + sum(sizes[n] * sizes[parent] for n, parent in self._parents.items())
        tables = _TABLE_COPIES * 8 * entries * sizes[self._goal] + MESSAGE_BYTES
        model = self._model
        terms = sum(term.codes.nbytes for term in model.terms) + 40 * int(model.basis.nnz)
        return terms + max(model.fitting_bytes(is_tuning), tables)

    def _tables(self, coefficients: Floats, weights: Floats) -> Tables:
        """For the cases with these weights."""
        features, target = self._features(), self._columns[self._goal]
        intercepts, by_term = self._model.effects(coefficients)
        by_feature = {node: effect.T[:, None] for node, effect in zip(features, by_term)}
        for (node, parent), effect in zip(self._parents.items(), by_term[len(features) :]):
            by_groups = effect.T.reshape(target.size, self._gapped.sizes[parent], -1)
            by_states = by_groups[:, self._groups[parent]][..., self._groups[node]]
            by_feature[node] = by_feature[node] + by_states
        conditionals = {node: self._conditional(node, weights) for node in features}
        counts = target.counts(weights) + 1e-12 * weights.sum()
        return matched_tables(
            intercepts, by_feature, self._parents, conditionals, counts / counts.sum()
        )

    def _own_term(self, node: int) -> Term:
        """A number has a slope, small steps between its ranges, and larger ones where it pays."""
        column = self._columns[node]
        if (scale := scale_of(column)) is None or column.size < 3:
            return Term(
                column.codes,
                sparse.eye_array(column.size, format="csr"),
                np.full(column.size, LEVEL),
            )
        values, shares = np.array(scale.means or scale.values), column.counts(self._weights) + 1e-9
        shares /= shares.sum()
        values = values / abs(values).max()
        steps = 1.0 * (values[:, None] >= np.sort(values)[1:])
        jumps = 1.0 * (
            np.arange(column.size)[:, None]
            >= np.searchsorted(scale.ranges, self._edges[node], "right") - 1
        )
        basis = np.column_stack([values, steps, jumps])
        basis -= shares @ basis
        basis[:, 0] /= sqrt(shares @ basis[:, 0] ** 2) or 1
        return Term(
            column.codes, basis, np.repeat([SLOPE, STEP, JUMP], [1, steps.shape[1], jumps.shape[1]])
        )

    def _pair_term(self, node: int, parent: int) -> Term:
        codes, sizes, _ = self._gapped
        count = sizes[parent] * sizes[node]
        is_known = (codes[parent] < sizes[parent]) & (codes[node] < sizes[node])
        cells = np.where(is_known, codes[parent].astype(int) * sizes[node] + codes[node], count)
        cells = cells.astype(index_type(count + 1))
        return Term(cells, sparse.eye_array(count, format="csr"), np.full(count, PAIR))

    def _conditional(self, node: int, weights: Floats) -> Floats:
        """P(node | its parent in the tree) in the cases, judged by their groups."""
        counts = self._columns[node].counts(weights) + 0.5
        if (parent := self._parents.get(node)) is None:
            return np.reshape(counts / counts.sum(), (1, -1))
        codes, sizes, _ = self._gapped
        with_gaps = Sample(codes[[parent, node]], [sizes[parent] + 1, sizes[node] + 1], weights)
        pairs = with_gaps.counts([0, 1])[:-1, :-1]
        rows = smooth_model(pairs).rows_for(pairs)
        return spelt_out(rows, [self._groups[parent], self._groups[node]], counts)
