"""A regression that keeps its rows, so that EM can fit it again under other weights.

Its formula has a branch for each joint state of the parents that separate it. A branch is one
random term or, for an amount that is often 0, the product of a chance of not being 0 and an amount
(the two-part model of Cragg, 1971).
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bnq.errors import FileError, counted, listing, note
from bnq.learning.regression.curves import root_of
from bnq.learning.regression.forms import chosen_chance, chosen_part, is_count
from bnq.learning.regression.outliers import CHILD, Limits, cells_of, usual_limits, within
from bnq.learning.regression.parts import FittedPart
from bnq.learning.regression.selection import Aim
from bnq.learning.regression.terms import CompleteCases, Parent, is_moderate
from bnq.learning.regression.writing import call, derivatives_of, finding, part_formula
from bnq.model.distributions.formula import Formula
from bnq.model.factors import Floats, Integers
from bnq.model.formulas.expression import Expression
from bnq.model.formulas.text import written
from bnq.model.provenance.fitted import TAIL_CHANCES, FitStatistics
from bnq.model.scales import Scale, spelt
from bnq.model.variables import Variable
from bnq.query.parser import Parser, Vocabulary
from bnq.runtime.native import ONE_BLAS_THREAD

_FEWEST_ROWS = 3  # of a branch; with fewer, it borrows one case's worth of the others
_OFTEN_ZERO, _FEWEST_AMOUNTS = 0.02, 20  # a share of the cases, and a number of them
_LEAST_WEIGHT = 1e-12  # so that a branch that EM has emptied still has a mean
_LEVELS = np.linspace(0.05, 0.95, 10)  # of the quantiles at which a shape is judged
_REPRESENTATIVE_ROWS = 2000
_LONG_TAILED = ("student", "gamma", "lognormal")
_TAIL_LUCK = 3.0  # the squared standard errors by which the worse tail may miss by chance


def regression(
    child: Floats,
    parents: Sequence[Parent],
    weights: Floats | None = None,
    *,
    separate_by: Collection[str] = (),
    linear: bool = False,
    normal: bool = False,
    for_prediction: bool = False,
) -> Regression:
    """Choose the terms and the noise, and fit them. No cell may be empty.

    A weight is a number of cases. Each joint state of the parents in `separate_by` gets a mean,
    slopes and a spread of its own. With `linear` the mean has no bends and the noise is normal,
    and with `normal` only the latter holds. `for_prediction` shrinks the terms and drops idle
    ones, which would bias an effect.
    """
    rows = _rows(child, parents, weights)
    if not is_moderate(rows.child):
        raise FileError(
            f"{spelt(abs(rows.child).max())} is too large for a regression. Use a larger unit, or "
            "give its variable `ranges`."
        )
    places = tuple([place for place, parent in enumerate(parents) if parent.name in separate_by])
    aim, is_normal = Aim(for_prediction, not linear, places), linear or normal
    with ONE_BLAS_THREAD:
        limits = usual_limits(rows.take(rows.weights > 0))
        with_outliers = limits.keys() - {CHILD} if for_prediction else ()
        model = Regression(rows, places, limits, ())
        terms = []
        for states in product(*[range(len(parents[place].states)) for place in places]):
            whole = model._training_rows(states, "all")
            if is_normal or not _is_often_zero(whole):
                terms.append(
                    _RandomTerm(states, "all", chosen_part(whole, aim, is_normal, with_outliers))
                )
                continue
            chance = chosen_chance(model._training_rows(states, "chance"), aim, with_outliers)
            amount = chosen_part(
                model._training_rows(states, "amount"), aim, False, with_outliers, is_amount=True
            )
            terms += [_RandomTerm(states, "chance", chance), _RandomTerm(states, "amount", amount)]
    return model._replace(terms=tuple(terms))


def _rows(child: Floats, parents: Sequence[Parent], weights: Floats | None) -> CompleteCases:
    typed = [p._replace(cells=np.asarray(p.cells, np.intp if p.states else float)) for p in parents]
    return CompleteCases(
        np.asarray(child, float), typed, np.ones(len(child)) if weights is None else weights
    )


def _is_often_zero(rows: CompleteCases) -> bool:
    """Whether the child is an amount with a heap at 0, which needs the two-part model."""
    if rows.child.min() != 0 or rows.weights @ (rows.child > 0) < _FEWEST_AMOUNTS or is_count(rows):
        return False
    is_skewed = rows.deviation(rows.child) > 0.7 * rows.mean(rows.child)
    return bool(is_skewed or rows.mean(rows.child == 0) > _OFTEN_ZERO)


class _RandomTerm(NamedTuple):
    """A random term: for "all" of a branch, for its "chance" of not being 0, or its "amount"."""

    states: tuple[int, ...]  # of the parents that separate the branches
    role: str
    part: FittedPart


class Regression(NamedTuple):
    """A fitted regression, with the rows that it was fitted to."""

    rows: CompleteCases
    separating: tuple[int, ...]  # places among the parents
    limits: Limits  # A row with a value outside these is an outlier, and no fit counts it.
    terms: tuple[_RandomTerm, ...]

    @property
    def child(self) -> Floats:
        return self.rows.child

    @property
    def parents(self) -> Sequence[Parent]:
        return self.rows.parents

    @property
    def weights(self) -> Floats:
        return self.rows.weights

    @property
    def is_usual(self) -> Integers:
        """Whether each row is free of outliers."""
        return within(self.rows, self.limits)

    @property
    def parameters(self) -> Floats:
        """Any vector of this length is a valid model."""
        return np.concatenate([term.part.parameters for term in self.terms])

    def _spans(self) -> Iterator[tuple[_RandomTerm, slice]]:
        """Each random term, with its part of the `parameters`."""
        start = 0
        for term in self.terms:
            yield term, slice(start, start := start + len(term.part.parameters))

    def _row_places(self, states: tuple[int, ...], role: str) -> Integers:
        """The rows whose density has such a term as a factor."""
        is_included = self.child > 0 if role == "amount" else np.ones(len(self.child), bool)
        for place, state in zip(self.separating, states):
            is_included &= self.parents[place].cells == state
        return np.flatnonzero(is_included)

    def _rows_for(self, role: str, places: Integers) -> CompleteCases:
        """These rows as a term sees them. For a chance, the child is whether it is above 0."""
        rows = self.rows if len(places) == len(self.child) else self.rows.take(places)
        return rows._replace(child=(rows.child > 0).astype(float)) if role == "chance" else rows

    def _training_rows(self, states: tuple[int, ...], role: str) -> CompleteCases:
        """The rows that teach a term, without outliers. A branch with too few borrows others."""
        places, is_usual = self._row_places(states, role), self.is_usual
        places = places[is_usual[places]]
        if len(counting := places[self.weights[places] > 0]) >= _FEWEST_ROWS:
            rows = self._rows_for(role, counting)
            return rows._replace(weights=np.maximum(rows.weights, _LEAST_WEIGHT))
        everywhere = self._row_places((), role)
        everywhere = everywhere[is_usual[everywhere]]
        rows = self._rows_for(role, everywhere)
        borrowed = (rows.weights + _LEAST_WEIGHT) / max(rows.weights.sum(), 1) if states else 0
        return rows._replace(weights=borrowed + rows.weights * np.isin(everywhere, places))

    def refitted(self, weights: Floats) -> Regression:
        """With the same rows, terms and kind of noise, under other weights."""
        model = self._replace(rows=self.rows._replace(weights=weights))
        with ONE_BLAS_THREAD:
            terms = [
                t._replace(part=t.part.fitted(model._training_rows(t.states, t.role)))
                for t in self.terms
            ]
        return model._replace(terms=tuple(terms))

    def with_spread_of(self, weights: Floats) -> Regression:
        """With only the spread fitted again, under these weights."""
        other = self._replace(rows=self.rows._replace(weights=weights))
        terms = [
            t._replace(part=t.part.with_spread_of(other._training_rows(t.states, t.role)))
            for t in self.terms
        ]
        return self._replace(terms=tuple(terms))

    def with_parameters(self, parameters: Floats) -> Regression:
        terms = [t._replace(part=t.part.with_parameters(parameters[s])) for t, s in self._spans()]
        return self._replace(terms=tuple(terms))

    def with_rows(self, child: Floats, parents: Sequence[Parent]) -> Regression:
        """The same fit on other rows of the same parents, each with a weight of 1."""
        return self._replace(rows=_rows(child, parents, None))

    def without(self, place: int) -> Regression:
        """Without the terms of one parent. It must then be refitted."""
        return self._replace(
            terms=tuple([t._replace(part=t.part.without(place)) for t in self.terms])
        )

    def used(self) -> set[int]:
        """The places of the parents that the formula names."""
        terms = [t for term in self.terms for curve in term.part.curves for t in curve.terms]
        return {*self.separating, *[factor.parent for term in terms for factor in term]}

    @property
    def is_count(self) -> bool:
        return all(term.part.noise.is_count for term in self.terms)

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of the child in each row."""
        means, variances = np.ones(len(self.child)), np.zeros(len(self.child))
        for term in self.terms:
            places = self._row_places(term.states, "all")
            mean, variance = term.part.moments(self._rows_for(term.role, places))
            variances[places] = (
                variances[places] * (variance + mean**2) + means[places] ** 2 * variance
            )
            means[places] *= mean
        return means, np.sqrt(variances)

    def log_densities(self) -> Floats:
        """Of the child in each row. For a count it is the logarithm of a probability."""
        totals = np.zeros(len(self.child))
        for term in self.terms:
            places = self._row_places(term.states, term.role)
            totals[places] += term.part.log_densities(self._rows_for(term.role, places))
        return totals

    def shares_below(self, thresholds: Floats) -> Floats:
        """The share of the cases that the regression expects below each threshold."""
        shares = np.zeros(len(thresholds))
        chances = np.ones(len(self.child))
        for term in self.terms:
            places = self._row_places(term.states, "all")
            rows = self._rows_for(term.role, places)
            if term.role == "chance":
                chances[places] = term.part.moments(rows)[0]
                shares += (thresholds > 0) * (rows.weights @ (1 - chances[places]))
            else:
                shares += term.part.chances_below(thresholds, rows) @ (
                    rows.weights * chances[places]
                )
        return np.asarray(shares / self.weights.sum())

    def scores(self) -> Floats:
        """For each row, the derivatives of its log density by the `parameters`."""
        scores = np.zeros((len(self.child), len(self.parameters)))
        for term, span in self._spans():
            places = self._row_places(term.states, term.role)
            scores[places, span] = term.part.scores(self._rows_for(term.role, places))
        scores[~self.is_usual] = 0
        return scores

    def information(self) -> Floats:
        """The Fisher information of the weighted rows about the `parameters`."""
        blocks = [
            term.part.information(self._training_rows(term.states, term.role))
            for term in self.terms
        ]
        return np.asarray(linalg.block_diag(*blocks))

    def covariance_root(self) -> Floats:
        """Of the `parameters`, as if the rows were all seen."""
        roots = [
            root_of(term.part.covariance(self._training_rows(term.states, term.role)))
            for term in self.terms
        ]
        return np.asarray(linalg.block_diag(*roots))

    def number_shifts(self, shifts: Floats) -> Floats:
        """How the numbers in the formula move for each row of small shifts of the `parameters`."""
        return np.asarray(shifts @ derivatives_of(self._formula(), len(self.parameters)))

    def _formula(self) -> Expression:
        branches: dict[tuple[int, ...], list[Expression]] = {}
        for term, span in self._spans():
            formula = part_formula(
                term.part, self._training_rows(term.states, term.role), span.start
            )
            branches.setdefault(term.states, []).append(formula)
        laws = {
            states: call("*", *factors) if factors[1:] else factors[0]
            for states, factors in branches.items()
        }
        return _by_states([self.parents[place] for place in self.separating], laws, ())

    def variable(
        self, name: str, scale: Scale | None = None, root: Floats | None = None
    ) -> Variable:
        """With the formula, and the covariance of its numbers.

        A `scale` gives it a unit, and ranges for its children's rows. `root` stands in for the
        `covariance_root`, where gaps leave less known than these rows suggest.
        """
        with ONE_BLAS_THREAD:
            formula = self._formula()
            root = self.covariance_root() if root is None else root
            root = root @ derivatives_of(formula, len(self.parameters))
        known = {
            p.name: Variable(p.name, p.states, scale=p.scale or (None if p.states else Scale()))
            for p in self.parents
        }
        # What a file will hold is the text, so the variable gets what that reads back as.
        parsed = Parser(written(formula), Vocabulary(known.get, str)).formula()
        scale = scale or Scale()
        scale = scale._replace(is_whole=scale.is_whole and self.is_count)
        states = scale.names() if scale.size else ()
        variable = Variable(name, states, list(known), scale=scale, distribution=Formula(parsed))
        statistics = FitStatistics(covariance_root=root.astype(np.float32))
        if (errors := self._shape_errors()).any():
            rounded = np.array([float(f"{error:.2g}") for error in errors])
            statistics = statistics._replace(shape_error=rounded)
        return variable.with_statistics(statistics)

    def _shape_errors(self) -> Floats:
        """How far the formula's shape misses the cases: overall, and at the `TAIL_CHANCES`.

        No family of noise has just the shape of real cases, and more cases do not mend that. Each
        result is the root of an Anderson-Darling distance, less what chance would give.
        """
        by_chance, inner = 1 / (self.weights @ self.is_usual), _LEVELS[_LEVELS < 0.5]
        distances = self._residual_distances(np.append(inner, TAIL_CHANCES))
        body = max(self._threshold_distance(), distances[:, : len(inner)].mean()) - by_chance
        tails = distances[:, len(inner) :].max(0) - _TAIL_LUCK * by_chance
        if any(term.part.noise.family in _LONG_TAILED for term in self.terms):
            # Other families fit about as well, so only the cases in a tail tell how long it is.
            tails = np.maximum(tails, by_chance)
        errors: Floats = np.sqrt(np.append(body, np.maximum(tails, body)).clip(0))
        return errors

    def _threshold_distance(self) -> float:
        """How far the shares below some thresholds miss those of all the cases together."""
        weights = self.weights * self.is_usual
        shares = weights / weights.sum()
        thresholds = np.quantile(self.child, _LEVELS, weights=shares, method="inverted_cdf")
        observed = np.array([shares @ (self.child < threshold) for threshold in thresholds])
        if not (is_judged := observed > 0).any():
            return 0.0
        rows = self.rows._replace(weights=weights)
        if len(weights) > _REPRESENTATIVE_ROWS:  # Rows at even steps of the mean stand for all.
            order = self.moments()[0].argsort()
            steps = (np.arange(_REPRESENTATIVE_ROWS) + 0.5) / _REPRESENTATIVE_ROWS
            rows = rows.take(order[shares[order].cumsum().searchsorted(steps)])
            rows = rows._replace(weights=np.ones(_REPRESENTATIVE_ROWS))
        expected = self._replace(rows=rows).shares_below(thresholds[is_judged])
        observed = observed[is_judged]
        return float(np.mean((expected - observed) ** 2 / (observed * (1 - observed))))

    def _residual_distances(self, chances: Floats) -> Floats:
        """A line for each side, with how far the cases that lie so far out miss each chance.

        A case is judged against the distribution for its own parents, by the probability integral
        transform. A distance is a squared difference of shares, over the variance of one case.
        """
        weights, excess = self.weights * self.is_usual, np.zeros((2, len(chances)))
        for term in self.terms:
            if term.role == "chance":
                continue
            places = self._row_places(term.states, term.role)
            tails = term.part.tail_chances(self._rows_for(term.role, places))
            observed = np.transpose([(tails < chance) @ weights[places] for chance in chances])
            surplus = observed - chances * weights[places].sum()
            # Whole numbers fall short of a chance merely because they move in steps.
            excess += surplus.clip(0) if term.part.noise.is_count else surplus
        return np.asarray((excess / weights.sum()) ** 2 / (chances * (1 - chances)))

    def note_outliers(self, name: str) -> None:
        """Say which values the fit of this child has left out, if any."""
        values = [
            f"{name if place == CHILD else self.parents[place].name}={spelt(value)}"
            for place, ends in self.limits.items()
            for value in np.unique(cells_of(self.rows, place)[~within(self.rows, {place: ends})])
        ]
        if values:
            cases = max(round(self.weights[~self.is_usual].sum()), 1)
            note(
                f"The formula of {name} leaves out {counted(cases, 'case')} with a value far apart "
                f"from all the others: {listing(values)}."
            )


def _by_states(
    parents: Sequence[Parent], laws: dict[tuple[int, ...], Expression], chosen: tuple[int, ...]
) -> Expression:
    """One `if` after another, or for many states a tree of them, since nesting has a limit."""
    if not parents:
        return laws[chosen]

    def branch_for(states: range) -> Expression:
        if len(states) == 1:
            return _by_states(parents[1:], laws, (*chosen, states[0]))
        count = 1 if len(states) <= 6 else len(states) // 2
        condition = finding(parents[0], states[0])
        if count > 1:
            names = tuple([parents[0].states[state] for state in states[:count]])
            condition = Expression("finding", (), (parents[0].name, "in", names))
        return call("if", condition, branch_for(states[:count]), branch_for(states[count:]))

    return branch_for(range(len(parents[0].states)))
