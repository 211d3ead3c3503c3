"""Regressions on parents with gaps, by fractional imputation (Kim, 2011).

A case with gaps becomes several rows, each filled from the network over ranges with values that
other cases have. EM then shares the case among its rows by how well each explains the child.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bnq.learning.imputing import Imputer
from bnq.learning.regression import Parent, Regression, regression
from bnq.learning.structure.scores import Sample
from bnq.learning.variables.columns import CaseColumn
from bnq.model.factors import Floats, Integers, index_type
from bnq.model.scales import Scale
from bnq.model.variables import Variable
from bnq.runtime.budget import current_deadline

_ADDED_ROWS, _FEWEST_FILLINGS, _MOST_FILLINGS = 40_000, 3, 30
_SWEEPS, _EM_STEPS = 12, 20
_SETTLED = 0.002  # the share of all the weight that a step of EM moves
_ENOUGH_WHOLE = 10  # cases without a gap for each parameter, which then set the spread alone
_MOST_MISSING = 0.95  # of the information in any direction
_MOST_SCORES = 1 << 23  # numbers that are held at once


class Filled(NamedTuple):
    """Complete rows. Those of one case stand together."""

    child: Floats
    parents: list[Parent]
    cases: Integers  # for each row, the row of the table that it comes from
    case_weights: Floats  # for each row, the weight of its whole case

    def firsts(self) -> Integers:
        """The first row of each case."""
        return np.flatnonzero(np.diff(self.cases, prepend=-1))

    def row_weights(self, log_odds: Floats) -> Floats:
        """Each row's part of its case's weight."""
        firsts = self.firsts()
        sizes = np.diff(firsts, append=len(self.cases))
        log_odds = np.nan_to_num(log_odds, nan=-1e300, neginf=-1e300)
        odds = np.exp(log_odds - np.maximum.reduceat(log_odds, firsts).repeat(sizes))
        return np.asarray(self.case_weights * odds / np.add.reduceat(odds, firsts).repeat(sizes))


class Fillings:
    """Several values for each empty cell of a table, from a network that was learnt on it."""

    def __init__(
        self,
        columns: Sequence[CaseColumn],
        variables: Sequence[Variable],
        weights: Floats | None,
        seed: int,
    ) -> None:
        self._columns, self._variables = columns, variables
        self._weights = np.ones(len(cells_of(columns[0]))) if weights is None else weights
        self._is_empty = [column.is_empty for column in columns]
        gapped = int(np.any(self._is_empty, 0).sum())
        self._count = int(np.clip(_ADDED_ROWS // max(gapped, 1), _FEWEST_FILLINGS, _MOST_FILLINGS))
        self._seed, self._draws = seed, dict[int, Floats]()

    def filled(self, child: int, parents: Sequence[int]) -> Filled:
        """The cases that have the child, with several rows for each one that lacks a parent."""
        kept = np.flatnonzero(~self._is_empty[child] & (self._weights > 0))
        has_gap = np.zeros(len(kept), bool)
        for node in parents:
            has_gap |= self._is_empty[node][kept]
        if has_gap.any() and not self._draws:
            self._draw()
        copies = np.where(has_gap, self._count, 1)
        cases = kept.repeat(copies)
        filling_numbers = np.arange(len(cases)) - (copies.cumsum() - copies).repeat(copies)
        filled = []
        for node in parents:
            column, cells = self._columns[node], cells_of(self._columns[node])[cases]
            if (is_gap := self._is_empty[node][cases]).any():
                places = self._is_empty[node].cumsum()[cases[is_gap]] - 1
                cells[is_gap] = self._draws[node][filling_numbers[is_gap], places]
            filled.append(Parent(column.name, cells, column.states, self._variables[node].scale))
        return Filled(cells_of(self._columns[child])[cases], filled, cases, self._weights[cases])

    def _draw(self) -> None:
        """Draw each empty cell's range by Gibbs sampling, and its value from a case in that
        range.
        """
        columns, variables, rng = self._columns, self._variables, np.random.default_rng(self._seed)
        codes = [_dense_codes(*pair) for pair in zip(columns, variables)]
        sizes = [int(line[~empty].max()) + 1 for line, empty in zip(codes, self._is_empty)]
        lines = np.array(codes, index_type(max(sizes) + 1))
        # Without weights, the imputer keeps a row for each row of the table.
        imputer = Imputer(Sample(lines, sizes), self._seed)
        imputer.sample = imputer.sample._replace(weights=self._weights)
        node_of = {variable.name: node for node, variable in enumerate(variables)}
        parents = [[node_of[name] for name in variable.parents] for variable in variables]
        imputer.redraw(parents, _SWEEPS)
        states: dict[int, list[Integers]] = {n: [] for n, e in enumerate(self._is_empty) if e.any()}
        for _ in range(self._count):
            imputer.redraw(parents, 1)
            for node, drawn in states.items():
                drawn.append(imputer.sample.codes[node, self._is_empty[node]])
        for node, drawn in states.items():
            known = np.flatnonzero(~self._is_empty[node])
            donors = random_donors(codes[node][known], self._weights[known], np.array(drawn), rng)
            self._draws[node] = cells_of(columns[node])[known[donors]]


def random_donors(
    states: Integers, weights: Floats, wanted: Integers, rng: np.random.Generator
) -> Integers:
    """For each wanted state, a random row that is in it, as in hot-deck imputation.

    A state that no row has gets a row from a neighbouring state.
    """
    rows = states.argsort(kind="stable")
    below = np.append(0, (weights[rows] + 1e-9).cumsum())
    lows = below[states[rows].searchsorted(wanted, "left")]
    highs = below[states[rows].searchsorted(wanted, "right")]
    return rows[below[1:-1].searchsorted(rng.uniform(lows, highs), "right")]


def cells_of(column: CaseColumn) -> Floats:
    return column.codes if column.numbers is None else column.numbers


def _dense_codes(column: CaseColumn, variable: Variable) -> Integers:
    """A code for each state or wide range that some case has, and the next one for a gap."""
    codes = column.codes.astype(int)
    if column.numbers is not None and variable.scale:
        codes = variable.scale.states_of(column.numbers)
    codes = np.where(column.is_empty, len(variable.states), codes)
    return np.unique(codes, return_inverse=True)[1]


def fitted_with_gaps(
    filled: Filled, for_prediction: bool = False, log_priors: Floats | float = 0.0
) -> Regression:
    """The regression, by EM over the fillings of each case.

    If the fillings were drawn given the child, `log_priors` take that out again.
    """
    child, parents = filled.child, filled.parents
    weights = filled.row_weights(np.zeros(len(child)))
    if len(filled.firsts()) == len(child):
        return regression(child, parents, weights, for_prediction=for_prediction)

    def after_em(model: Regression) -> Regression:
        for _ in range(_EM_STEPS):
            shares = filled.row_weights(model.log_densities() + log_priors)
            moved = abs(shares - model.weights).sum() / shares.sum()
            if moved < _SETTLED or current_deadline().remaining() <= 0:
                break
            model = model.refitted(shares)
        return model

    # The fillings start out blind to the child, and the terms are chosen once they are not.
    model = after_em(regression(child, parents, weights, normal=True))
    model = after_em(regression(child, parents, model.weights, for_prediction=for_prediction))
    # A few fillings may all miss a case's true values, which would pass for noise.
    of_whole_cases = np.where(np.bincount(filled.cases)[filled.cases] == 1, model.weights, 0)
    if of_whole_cases.sum() < _ENOUGH_WHOLE * len(model.parameters):
        return model
    return model.with_spread_of(of_whole_cases)


def variable_of(model: Regression, filled: Filled, name: str, scale: Scale | None) -> Variable:
    """With a covariance that allows for the information that the gaps hide (Louis, 1982)."""
    model.note_outliers(name)
    firsts = filled.firsts()
    sizes = np.diff(firsts, append=len(filled.cases))
    if len(firsts) == len(filled.cases):
        return model.variable(name, scale)
    missing_information, size = np.zeros((len(model.parameters),) * 2), int(sizes.max())
    gapped = np.flatnonzero((sizes > 1).repeat(sizes)).reshape(-1, size)
    for part in np.array_split(gapped, 1 + gapped.size * len(missing_information) // _MOST_SCORES):
        rows = model.rows.take(part.ravel())
        scores = model.with_rows(rows.child, rows.parents).scores().reshape(*part.shape, -1)
        shares = model.weights[part] / filled.case_weights[part]
        scores -= np.einsum("cr,crp->cp", shares, scores)[:, None]
        weighted = scores.reshape(part.size, -1) * np.sqrt(rows.weights)[:, None]
        missing_information += weighted.T @ weighted
    information = model.information()
    fractions, directions = linalg.eigh(missing_information, information)
    stretches = 1 / np.sqrt(1 - fractions.clip(0, _MOST_MISSING))
    stretching = information @ (directions * stretches) @ directions.T
    return model.variable(name, scale, model.covariance_root() @ stretching)
