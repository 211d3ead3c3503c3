"""A classifier as a network: the target above the features, and a tree among those.

The tables are set so that the target's posterior is that of the logistic model, and the features
go together as in the cases. So it also answers well when some features are not known. Where
constraints put features above the target, Bayes' rule turns their arrows round.
"""

from __future__ import annotations

from math import prod, sqrt
from typing import NamedTuple

import numpy as np

from bnq.errors import listing, note
from bnq.learning.classifier import effects, log_odds
from bnq.learning.classifier.cases import LabelledCases
from bnq.learning.classifier.counted import CountedFamily, rows_from, searched_families
from bnq.learning.classifier.effects import Fit, LogisticModel
from bnq.learning.classifier.gaps import with_companions
from bnq.learning.classifier.layout import layout_for, search_constraints, tree_constraints
from bnq.learning.classifier.log_odds import LogOddsEffect
from bnq.learning.classifier.shifts import DRAWS, Shift, consistent_shifts, statistics_of
from bnq.learning.classifier.splitting import stratified_folds
from bnq.learning.classifier.tables import ClassifierTables, matched_tables
from bnq.learning.classifier.tree import feature_tree
from bnq.learning.classifier.worth import MESSAGE_BYTES, loss_rises
from bnq.learning.imputing import Imputer
from bnq.learning.structure.bootstrap import resamples
from bnq.learning.structure.constraints import Constraints
from bnq.learning.structure.scores import Sample, members
from bnq.learning.variables.columns import CaseColumn, with_finer_ranges
from bnq.model.factors import Floats, Integers
from bnq.model.graph import topological_order
from bnq.model.provenance.fitted import Provenance
from bnq.model.variables import Variable
from bnq.runtime.budget import Budget, Deadline, current_deadline
from bnq.runtime.native import ONE_BLAS_THREAD

_TREE_SHARE, _TUNING_SHARE = 0.3, 0.6  # of the time that is left when each starts
_TABLE_COPIES = 8  # that matching the tables holds at once
_LEAST_PAIR_EFFECT = 0.05  # a smaller one gains under 0.0003 of log loss for up to 100 terms


class _Effects(NamedTuple):
    """On the log odds against the target's first state. After any draw, the target comes first."""

    intercepts: Floats
    single: dict[int, Floats]  # by the feature's state
    pairs: dict[int, Floats]  # by the groups of its parent in the tree, and by its own


class Classifier:
    """Learns tree-augmented naive Bayes whose tables come from one logistic regression.

    `held_bytes` is the part of the memory budget that the table of cases already takes. `has_table`
    says whether the target must, or must not, have a plain table.
    """

    def __init__(
        self,
        cases: LabelledCases,
        constraints: Constraints,
        seed: int,
        held_bytes: int,
        has_table: bool | None = None,
    ) -> None:
        self._cases, self._seed = cases, seed
        self._constraints = with_companions(constraints, list(cases.companions))
        self._held_bytes = held_bytes + 2 * cases.grouped.codes.nbytes + cases.weights.nbytes
        with ONE_BLAS_THREAD, Deadline(_TREE_SHARE * current_deadline().remaining()):
            self._layout = layout_for(self._constraints, cases.goal, cases.grouped, seed)
            self._tree, self._is_tree_whole = self._feature_tree()
        entries = prod(cases.columns[node].size for node in (*self._layout.parents, cases.goal))
        self._has_table = entries <= log_odds.MOST_ENTRIES if has_table is None else has_table

    def variables(self, budget: Budget) -> tuple[list[Variable], bool]:
        """One for each column, and then any formulas. Also whether the deadline let it finish."""
        cases = self._cases
        with ONE_BLAS_THREAD:
            with Deadline(_TREE_SHARE * current_deadline().remaining()):
                families, is_search_whole = self._searched_families()
            self._model = self._logistic_model()
            budget.require_memory(
                self._held_bytes + max(map(self._working_bytes, (False, True))),
                f"A classifier for {len(cases.weights):,} rows and {len(cases.columns):,} columns",
                "Raise {memory}, use fewer rows, or leave columns out with {ignore}.",
            )
            with Deadline(_TUNING_SHARE * current_deadline().remaining()):
                tuning = effects.tuned(self._model, self._seed, budget)
            start, self._spreads = tuning.coefficients, tuning.spreads
            if not self._has_table and (weak := self._weak_pairs(start)):
                self._tree = {node: self._tree[node] for node in self._tree if node not in weak}
                self._model = self._logistic_model()
                start = self._model.zeros
            fit = self._model.fit(self._model.blocks(cases.weights), self._spreads, start)
            variables = self._assembled_variables(fit, families)
        if idle := self._idle_arrows():
            note(
                f"These arrows are kept, but have no effect: {listing(idle)}. A child of a "
                "classifier's target can depend on only one other feature."
            )
        is_fitted = tuning.is_finished and fit.is_finished
        return variables, self._is_tree_whole and is_search_whole and is_fitted

    def described(self, provenance: Provenance) -> Provenance:
        """The provenance with the kind of network, its variables for gaps, and its purpose."""
        names = [column.name for column in self._cases.columns]
        gaps = [(names[feature], names[node]) for feature, node in self._cases.companions.items()]
        purpose = "prediction" if self._idle_arrows() else provenance.purpose
        return provenance._replace(kind="classifier", gaps=tuple(gaps), purpose=purpose)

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
        variables = list(variables)
        for node, (mean, spread) in enumerate(worths.tolist()):
            if node != self._cases.goal:
                learnt = variables[node].notes.learnt._replace(worth=(mean, spread))
                variables[node] = variables[node].with_learnt(learnt)
        return variables

    def _loss_rises(self, seeds: tuple[int, int]) -> Floats:
        """What each feature is worth in a random half of the cases, to tables from the rest."""
        cases, model, rng = self._cases, self._model, np.random.default_rng(seeds)
        training, held_out = stratified_folds(cases.weights, model.target, 2, rng)
        fit = model.fit(model.blocks(training), self._spreads, model.zeros)
        tables = self._tables(fit.coefficients, training)
        return loss_rises(tables, cases.columns, cases.goal, held_out)

    def _feature_tree(self) -> tuple[dict[int, int], bool]:
        sample, goal = self._cases.grouped, self._cases.goal
        filled = Imputer(sample._replace(codes=sample.codes.copy()), self._seed).sample
        sizes = [column.size for column in self._cases.columns]
        constraints = tree_constraints(self._constraints, self._layout, goal)
        return feature_tree(filled, goal, sizes, constraints, self._seed)

    def _searched_families(self) -> tuple[dict[int, CountedFamily], bool]:
        """Of the features that are no children of the target."""
        cases, others = self._cases, {self._cases.goal, *self._layout.children}
        nodes = [node for node in range(len(cases.columns)) if node not in others]
        constraints = search_constraints(self._constraints, self._layout, cases.goal)
        return searched_families(nodes, cases, constraints, self._seed)

    def _features(self) -> list[int]:
        """Those that the logistic model has, with parents before their children in the tree."""
        nodes = range(len(self._cases.columns))
        used = {*self._layout.children, *self._layout.parents}
        parents = [[self._tree[node]] if node in self._tree else [] for node in nodes]
        return [node for node in topological_order(parents) if node in used]

    def _logistic_model(self) -> LogisticModel:
        """It has a term for each feature, and then one for each arrow of the tree."""
        cases = self._cases
        terms = [cases.single_term(node) for node in self._features()]
        terms += [cases.pair_term(node, parent) for node, parent in self._tree.items()]
        return LogisticModel(terms, cases.target.codes, cases.target.size, cases.weights)

    def _working_bytes(self, is_tuning: bool) -> float:
        """About the most memory that a fit or the tuning takes, with the tables made from it."""
        sizes = [column.size for column in self._cases.columns]
        entries = sum(sizes) + sum(sizes[n] * sizes[parent] for n, parent in self._tree.items())
        tables = _TABLE_COPIES * 8 * entries * self._cases.target.size + MESSAGE_BYTES
        model = self._model
        terms = sum(term.codes.nbytes for term in model.terms) + 40 * int(model.basis.nnz)
        return terms + max(model.fitting_bytes(is_tuning), tables + model.drawing_bytes(DRAWS))

    def _effects(self, coefficients: Floats) -> _Effects:
        """For draws of coefficients, which have one more axis, each array has it first."""
        features, sizes = self._features(), self._cases.grouped.sizes
        intercepts, by_term = self._model.effects(coefficients)
        arrays = [(array - array[:, :1]).T for array in by_term]
        pairs = {
            node: array.reshape(*array.shape[:-1], sizes[parent], sizes[node])
            for (node, parent), array in zip(self._tree.items(), arrays[len(features) :])
        }
        return _Effects((intercepts - intercepts[:1]).T, dict(zip(features, arrays)), pairs)

    def _by_states(self, pair: Floats, node: int) -> Floats:
        """A pair's effects by the states of the two features, from those by their groups."""
        groups = self._cases.groups
        return pair[..., groups[self._tree[node]], :][..., groups[node]]

    def _weak_pairs(self, coefficients: Floats) -> list[int]:
        """Of the target's parents, those whose joint effect with another is not worth writing."""
        weak = []
        for node, pair in self._effects(coefficients).pairs.items():
            if node in self._layout.parents:
                counts = self._pair_counts(node, self._cases.weights) + 1e-9
                if (pair.var(0) * counts).sum() / counts.sum() < (_LEAST_PAIR_EFFECT / 2) ** 2:
                    weak.append(node)
        return weak

    def _tables(self, coefficients: Floats, weights: Floats) -> ClassifierTables:
        """For the cases with these weights, and with the target above all the model's features."""
        intercepts, single, pairs = self._effects(coefficients)
        by_feature = {node: effect[:, None] for node, effect in single.items()}
        for node, pair in pairs.items():
            by_feature[node] = by_feature[node] + self._by_states(pair, node)
        conditionals = {node: self._conditional(node, weights) for node in single}
        counts = self._cases.target.counts(weights) + 1e-12 * weights.sum()
        return matched_tables(
            intercepts, by_feature, self._tree, conditionals, counts / counts.sum()
        )

    def _conditional(self, node: int, weights: Floats) -> Floats:
        """P(node | its parent in the tree) in the cases, judged by their groups."""
        counts, groups = self._cases.columns[node].counts(weights) + 0.5, self._cases.groups
        if (parent := self._tree.get(node)) is None:
            return np.reshape(counts / counts.sum(), (1, -1))
        return rows_from(self._pair_counts(node, weights), [groups[parent], groups[node]], counts)

    def _pair_counts(self, node: int, weights: Floats) -> Floats:
        """The counts by the groups of a feature's parent in the tree, and by its own."""
        (codes, sizes, _), parent = self._cases.grouped, self._tree[node]
        with_gaps = Sample(codes[[parent, node]], [sizes[parent] + 1, sizes[node] + 1], weights)
        return with_gaps.counts([0, 1])[:-1, :-1]

    def _error_draws(self, fit: Fit, tables: ClassifierTables) -> _Effects:
        """Draws of how far the logarithms of the tables may err."""
        coefficients, shares = self._model.errors(
            fit, DRAWS, np.random.default_rng([self._seed, 2])
        )
        intercepts, single, pairs = self._effects(coefficients / sqrt(DRAWS))
        pair_means = {}
        for node, pair in pairs.items():
            groups, parent_groups = self._cases.groups[node], self._cases.groups[self._tree[node]]
            by_group = tables.features[node] @ (groups[:, None] == np.arange(pair.shape[-1]))
            pair_means[node] = np.einsum("dtpg,tpg->dtp", pair[:, :, parent_groups], by_group)
        # Half a case keeps a state that no case has from being divided by.
        log_prior = shares.T / sqrt(DRAWS) / (tables.prior + 0.5 / self._cases.weights.sum())
        intercepts, single = consistent_shifts(
            tables, intercepts, single, pair_means, log_prior, self._layout.children
        )
        return _Effects(intercepts, single, pairs)

    def _assembled_variables(self, fit: Fit, searched: dict[int, CountedFamily]) -> list[Variable]:
        cases, goal, parents = self._cases, self._cases.goal, self._layout.parents
        tables = self._tables(fit.coefficients, cases.weights)
        errors = self._error_draws(fit, tables)
        families = searched | {
            n: self._child_family(n, tables, errors) for n in self._layout.children
        }
        above = self._effects_of_parents(tables, self._effects(fit.coefficients).pairs, errors)
        columns = list(cases.columns)
        if self._has_table:
            table = log_odds.as_table(above, parents, [columns[node].size for node in parents])
            families[goal] = CountedFamily(
                parents, table, [effect.as_shift(goal) for effect in above]
            )
        else:  # The formulas are written last, since they name the edges of the finer ranges.
            families[goal] = CountedFamily([], tables.prior, [])
            columns[goal] = columns[goal]._replace(finer=None)
        variables = [
            column.variable([columns[n].name for n in families[node].parents], families[node].table)
            for node, column in enumerate(columns)
        ]
        variables = with_finer_ranges(variables, columns)
        owners = list(map(_wide_ranges, columns, variables))
        for node, (family, _, shifts) in families.items():
            if shifts:
                statistics = statistics_of(shifts, [*family, node], owners)
                variables[node] = variables[node].with_statistics(statistics)
        if not self._has_table:
            required = members(self._constraints.required[goal])
            variables[goal], formulas = log_odds.as_formulas(
                above, variables, owners, goal, required
            )
            variables += formulas
        return variables

    def _child_family(self, node: int, tables: ClassifierTables, errors: _Effects) -> CountedFamily:
        columns, goal, groups = self._cases.columns, self._cases.goal, self._cases.groups
        parents, table, classes = [goal], tables.features[node], np.arange(columns[goal].size)
        shifts = [Shift(errors.single[node], {goal: classes, node: np.arange(columns[node].size)})]
        if (parent := self._tree.get(node)) is None:
            table = table[:, 0]
        else:
            parents.append(parent)
            cells = {goal: classes - 1, parent: groups[parent], node: groups[node]}
            shifts.append(Shift(errors.pairs[node][:, 1:], cells))
        for idle in self._idle_parents(node):
            parents.insert(0, idle)
            table = np.repeat(table[None], columns[idle].size, 0)
        return CountedFamily(parents, table, shifts)

    def _idle_parents(self, node: int) -> list[int]:
        """The required parents that the child's table has no room for, and so ignores."""
        used = self._cases.goal, self._tree.get(node)
        return [
            parent for parent in members(self._constraints.required[node]) if parent not in used
        ]

    def _idle_arrows(self) -> list[str]:
        columns = self._cases.columns
        return [
            f"{columns[parent].name} -> {columns[node].name}"
            for node in self._layout.children
            for parent in self._idle_parents(node)
        ]

    def _effects_of_parents(
        self, tables: ClassifierTables, pairs: dict[int, Floats], errors: _Effects
    ) -> list[LogOddsEffect]:
        """The log odds of the target given its parents alone, by Bayes' rule.

        Each parent adds the logarithm of its likelihood ratio. Without the pair's effect, that is a
        sum of one part for the feature and one for its parent in the tree.
        """

        def effect(values: Floats, draws: Floats, cells: dict[int, Integers]) -> LogOddsEffect:
            values, draws = np.moveaxis(values, 0, -1), np.moveaxis(draws, 1, -1)
            return LogOddsEffect(
                values[..., 1:] - values[..., :1], draws[..., 1:] - draws[..., :1], cells
            )

        groups, single, joint = self._cases.groups, dict[int, Floats](), []
        for node in [node for node in tables.features if node in self._layout.parents]:
            logs = np.log(tables.features[node] + 1e-300)
            if (parent := self._tree.get(node)) is not None:
                logs = logs - self._by_states(pairs[node], node)
                single[parent] = single[parent] + logs[:, :, 0] - logs[:, :1, 0]
                cells = {parent: groups[parent], node: groups[node]}
                joint.append(effect(pairs[node], errors.pairs[node], cells))
            single[node] = logs[:, 0]
        return [
            effect(np.log(tables.prior), errors.intercepts, {}),
            *[
                effect(values, errors.single[node], {node: np.arange(values.shape[-1])})
                for node, values in sorted(single.items())
            ],
            *joint,
        ]


def _wide_ranges(column: CaseColumn, variable: Variable) -> Integers:
    """For each state of the variable, the state of the column that it is a part of."""
    if column.scale is None or variable.scale is None or variable.scale == column.scale:
        return np.arange(column.size)
    return np.searchsorted(column.scale.ranges[1:-1], variable.scale.means, "right")
