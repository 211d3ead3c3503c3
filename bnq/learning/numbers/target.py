"""A network that predicts a number: a regression on the other columns, and a network among those.

The features keep their ranges, so that an empty one can be integrated out. A column that the
constraints keep from being the target's parent may be its child instead.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bnq.learning.classifier.gaps import telling_gaps, with_companions
from bnq.learning.classifier.splitting import stratified_folds
from bnq.learning.numbers.children import with_regressions
from bnq.learning.numbers.filling import Filled, Fillings, fitted_with_gaps, variable_of
from bnq.learning.numbers.misfit import overdispersion
from bnq.learning.regression import Parent, Regression, regression
from bnq.learning.structure.bootstrap import resamples
from bnq.learning.structure.constraints import Constraints
from bnq.learning.structure.scores import members
from bnq.learning.variables.columns import CaseColumn
from bnq.learning.variables.cutting import cut
from bnq.model.factors import Floats
from bnq.model.graph import ancestors, children_of
from bnq.model.scales import scale_of
from bnq.model.variables import Variable
from bnq.runtime.budget import Budget, Deadline, current_deadline

_SEARCH_SHARE = 0.5  # of the time that is left
_RANGES_FOR_GAPS = 4  # of the target, in the test of whether a gap tells of it


def predictors_of(goal: int, constraints: Constraints) -> list[int]:
    """The columns that may be the target's parents."""
    below = ancestors(children_of(list(map(members, constraints.required))), [goal])
    allowed = members(constraints.allowed[goal]) if constraints.most_parents else []
    return [node for node in allowed if node not in below]


def gaps_telling_of(
    columns: Sequence[CaseColumn], goal: int, weights: Floats | None
) -> dict[int, CaseColumn]:
    """For each feature whose empty cells tell of the target, a column that says where they are."""
    if not any(column.is_empty.any() for column in columns):
        return {}
    ranges = list(columns)
    ranges[goal] = cut(columns[goal], _RANGES_FOR_GAPS, weights)
    return telling_gaps(ranges, goal, weights)


def with_gap_features(constraints: Constraints, features: Sequence[int]) -> Constraints:
    """With a further node for the gaps of each of these features.

    No case shows a feature's value where it is empty, so the two can have no arrow between them.
    """
    extended = with_companions(constraints, features)
    for companion, feature in enumerate(features, len(constraints.allowed)):
        extended.allowed[companion] &= ~(1 << feature)
        extended.allowed[feature] &= ~(1 << companion)
    return extended


class Regressor:
    """Learns a network for a numeric target, which is the column `goal`.

    `searcher` learns a network over ranges on the columns, under the constraints that it is given.
    """

    def __init__(
        self,
        columns: list[CaseColumn],
        goal: int,
        weights: Floats | None,
        constraints: Constraints,
        searcher: Callable[[Constraints], Any],
        seed: int,
    ) -> None:
        self._columns, self._goal, self._weights, self._seed = columns, goal, weights, seed
        self._constraints, self._predictors = constraints, predictors_of(goal, constraints)
        required, allowed = list(constraints.required), list(constraints.allowed)
        above = ancestors(list(map(members, required)), self._predictors)
        for node in above:
            allowed[node] &= sum(1 << other for other in above)
        required[goal] = allowed[goal] = 0
        self._below = [node for node in range(len(columns)) if node not in above and node != goal]
        self._searcher = searcher(constraints._replace(required=required, allowed=allowed))

    def variables(self, budget: Budget) -> tuple[list[Variable], bool]:
        """The learnt variables, and whether the deadline let the work finish."""
        with Deadline(_SEARCH_SHARE * current_deadline().remaining()):
            self._searcher.fill_along_a_forest()
            tables, is_whole = self._searcher.variables(budget)
        fillings = Fillings(self._columns, tables, self._weights, self._seed)
        target = tables[self._goal]
        required = set(members(self._constraints.required[self._goal]))
        nodes, most = self._predictors, self._constraints.most_parents
        if len(nodes) > most:
            nodes = _most_telling(self._filled(fillings, nodes, tables), nodes, required, most)
        self._cases = self._filled(fillings, nodes, tables)
        self._model = fitted_with_gaps(self._cases, for_prediction=True)
        has_children = any(target.name in variable.parents for variable in tables)
        scale = target.scale if has_children else None
        learnt = variable_of(self._model, self._cases, target.name, scale)
        statistics = learnt.notes.learnt.statistics
        if statistics and (factor := overdispersion(self._model, tables, self._seed)) > 1:
            rounded = np.array([float(f"{factor:.3g}")])
            learnt = learnt.with_statistics(statistics._replace(overdispersion=rounded))
        used = {nodes[place] for place in self._model.used()} | required
        variables = with_regressions(tables, self._columns, self._weights, self._seed, self._below)
        variables[self._goal] = learnt._replace(
            parents=tuple([tables[n].name for n in sorted(used)])
        )
        return variables, is_whole and current_deadline().remaining() > 0

    def _filled(self, fillings: Fillings, nodes: list[int], tables: Sequence[Variable]) -> Filled:
        filled = fillings.filled(self._goal, nodes)
        parents = [_as_number(parent, tables[node]) for parent, node in zip(filled.parents, nodes)]
        return filled._replace(parents=parents)

    def resampled(self, variables: list[Variable], count: int, budget: Budget) -> list[Variable]:
        """With each feature's `worth`, as for a classifier."""
        shared = self._model, self._cases.cases
        rises = resamples(_loss_rises, shared, max(count, 2), self._seed, budget)
        if len(rises) < 2:
            return variables
        worths = np.column_stack([np.mean(rises, 0), np.std(rises, 0, ddof=1)]).round(6) + 0.0
        by_name = {p.name: tuple(worth) for p, worth in zip(self._model.parents, worths.tolist())}
        return [
            variable.with_learnt(variable.notes.learnt._replace(worth=by_name[variable.name]))
            if variable.name in by_name
            else variable
            for variable in variables
        ]


def _as_number(parent: Parent, variable: Variable) -> Parent:
    """States that are numbers, such as 1 to 5 stars, need only a slope and perhaps a bend."""
    scale = scale_of(variable) if len(parent.states) > 2 else None
    if scale is None:
        return parent
    return Parent(parent.name, np.array(scale.values)[parent.cells])


def _most_telling(filled: Filled, nodes: list[int], required: set[int], most: int) -> list[int]:
    """By forward selection: each step takes the feature that best explains what is left."""
    weights = filled.row_weights(np.zeros(len(filled.child)))
    chosen = [place for place, node in enumerate(nodes) if node in required]

    def merit(places: list[int]) -> float:
        parents = [filled.parents[place] for place in places]
        model = regression(filled.child, parents, weights, linear=True)
        return float(weights @ (model.log_densities() * model.is_usual)) - len(model.parameters)

    while len(chosen) < most:
        others = [place for place in range(len(nodes)) if place not in chosen]
        chosen.append(max(others, key=lambda place: merit([*chosen, place])))
    return [nodes[place] for place in sorted(chosen)]


def _loss_rises(shared: tuple[Regression, Floats], seeds: tuple[int, int]) -> Floats:
    """How much worse a random half of the cases is predicted from the rest without each parent."""
    model, cases = shared
    owners = np.unique(cases, return_inverse=True)[1]
    totals = np.bincount(owners, model.weights).astype(float)
    halves = stratified_folds(totals, np.zeros(len(totals), int), 2, np.random.default_rng(seeds))
    training, held_out = (model.weights * (half / totals)[owners] for half in halves)
    held_out *= model.is_usual

    def loss(trial: Regression) -> float:
        return -float(held_out @ trial.refitted(training).log_densities() / held_out.sum())

    full_loss, used = loss(model), model.used()
    places = range(len(model.parents))
    return np.array(
        [loss(model.without(place)) - full_loss if place in used else 0 for place in places]
    )
