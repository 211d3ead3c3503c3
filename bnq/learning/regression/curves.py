"""A mean as a weighted sum of terms, fitted by quasi-likelihood (Wedderburn, 1974).

The fit needs only the mean's form to be right, and not the noise's. So an effect is that of
ordinary regression even where the noise is skewed, and its covariance is the sandwich estimate,
which holds under unequal spreads.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from bnq.learning.regression.terms import CompleteCases, Term
from bnq.model.factors import Floats

_MOST_STEPS = 50
_SETTLED = 1e-3  # a step's squared length, in standard errors
_LEAST_DISPERSION = 1e-14  # of the child's own, so that an exact relation keeps a density
_LARGEST_STEP = 3.0  # of a logarithm or of log odds


class Link(NamedTuple):
    """The function from the sum of terms to the mean: "identity", "exp" or "logistic"."""

    name: str

    def mean(self, sums: Any) -> Any:
        if self.name == "identity":
            return sums
        return np.exp(np.clip(sums, -600, 600)) if self.name == "exp" else special.expit(sums)

    def sum_for(self, mean: float) -> float:
        if self.name == "identity":
            return mean
        if self.name == "exp":
            return float(np.log(max(mean, 1e-200)))
        return float(special.logit(np.clip(mean, 1e-6, 1 - 1e-6)))

    def slope(self, means: Any) -> Any:
        """The derivative of the mean by the sum. A row's variance is taken as proportional
        to it.
        """
        if self.name == "identity":
            return np.ones_like(means)
        return means if self.name == "exp" else means * (1 - means) + 1e-12


IDENTITY, EXP, LOGISTIC = Link("identity"), Link("exp"), Link("logistic")


class CurveRows(NamedTuple):
    """Some rows as a curve sees them."""

    rows: CompleteCases
    design: Floats  # standardised
    means: Floats
    slopes: Floats


class Curve(NamedTuple):
    """The `coefficients` belong to the terms once these are centred and scaled.

    The first term is the intercept. Each coefficient has a normal prior about 0.
    """

    link: Link
    terms: tuple[Term, ...]
    centres: Floats
    scales: Floats
    prior_variances: Floats
    coefficients: Floats
    dispersion: float  # a row's variance over the link's slope
    limits: tuple[float, float] = (-inf, inf)  # of the sum of terms

    @staticmethod
    def flat(link: Link, rows: CompleteCases) -> Curve:
        """The curve with only an intercept."""
        mean = rows.mean(rows.child)
        variance = rows.deviation(rows.child) ** 2 or 1e-6 * mean**2 or 1e-6
        dispersion = variance / max(float(link.slope(mean)), 1e-200)
        intercept = np.array([link.sum_for(mean)])
        return Curve(link, ((),), np.zeros(1), np.ones(1), np.array([inf]), intercept, dispersion)

    def with_terms(self, terms: Sequence[Term], prior_variances: Any, rows: CompleteCases) -> Curve:
        """With further terms, whose coefficients are 0. A lone state is centred, but not scaled."""
        centres, scales = np.zeros(len(terms)), np.ones(len(terms))
        for place, term in enumerate(terms):
            values = rows.design([term])[:, 0]
            centres[place] = rows.mean(values)
            if len(term) > 1 or term[0].state is None:
                deviation = rows.deviation(values)
                is_constant = deviation <= 1e-12 * abs(centres[place])
                scales[place] = (abs(centres[place]) or 1) if is_constant else deviation
        return self._replace(
            terms=(*self.terms, *terms),
            centres=np.append(self.centres, centres),
            scales=np.append(self.scales, scales),
            prior_variances=np.append(self.prior_variances, np.zeros(len(terms)) + prior_variances),
            coefficients=np.append(self.coefficients, np.zeros(len(terms))),
        )

    def keeping(self, places: Sequence[int]) -> Curve:
        return self._replace(
            terms=tuple([self.terms[place] for place in places]),
            centres=self.centres[places],
            scales=self.scales[places],
            prior_variances=self.prior_variances[places],
            coefficients=self.coefficients[places],
        )

    def without(self, parent: int) -> Curve:
        terms = enumerate(self.terms)
        return self.keeping([n for n, term in terms if all(f.parent != parent for f in term)])

    def unscaling(self) -> Floats:
        """The matrix that turns the `coefficients` into those of the terms as they are written."""
        matrix = np.diag(1 / self.scales)
        matrix[0, 1:] = -self.centres[1:] / self.scales[1:]
        return matrix

    def designs(self, rows: CompleteCases) -> Iterator[tuple[CompleteCases, Floats]]:
        """The rows in blocks, each with its standardised design matrix."""
        for part in rows.blocks(len(self.terms)):
            design = part.design(self.terms)
            design -= self.centres
            design /= self.scales
            yield part, design

    def blocks(self, designs: Iterable[tuple[CompleteCases, Floats]]) -> Iterator[CurveRows]:
        for rows, design in designs:
            means = self.link.mean(np.clip(design @ self.coefficients, *self.limits))
            yield CurveRows(rows, design, means, self.link.slope(means))

    def means(self, rows: CompleteCases) -> Floats:
        return np.concatenate([block.means for block in self.blocks(self.designs(rows))])

    def precision(self, gram: Floats) -> Floats:
        """The posterior precision of the coefficients, times the dispersion."""
        # The small share of the diagonal keeps terms that repeat each other solvable.
        ridge = self.dispersion / self.prior_variances + 1e-11 * gram.diagonal() + 1e-300
        return gram + np.diag(ridge)

    def gram(self, blocks: Iterable[CurveRows]) -> Floats:
        """The matrix X'WX, in which each row weighs by its cases and by the link's slope."""
        gram = np.zeros((len(self.terms),) * 2)
        for rows, design, _, slopes in blocks:
            weighted = design * np.sqrt(rows.weights * slopes)[:, None]
            gram += weighted.T @ weighted
        return gram

    def fitted(self, rows: CompleteCases) -> Curve:
        """The curve fitted by Newton's method, starting from the present coefficients."""
        first = next(self.designs(rows))
        is_small = len(first[1]) == len(rows.child)
        curve, gram, cases = self, None, max(rows.weights.sum(), 1e-300)
        flat_dispersion = Curve.flat(self.link, rows).dispersion
        for _ in range(_MOST_STEPS):
            needs_gram = gram is None or self.link != IDENTITY
            if needs_gram:
                gram = np.zeros((len(self.terms),) * 2)
            assert gram is not None
            gradient, squares = np.zeros(len(self.terms)), 0.0
            for block in curve.blocks([first] if is_small else curve.designs(rows)):
                errors = block.rows.child - block.means
                gradient += (block.rows.weights * errors) @ block.design
                squares += float(block.rows.weights @ (errors**2 / _not_tiny(block.slopes)))
                if needs_gram:
                    gram += curve.gram([block])
            factor = linalg.cho_factor(curve.precision(gram))
            freedom = np.trace(linalg.cho_solve(factor, gram))
            gradient -= curve.dispersion * curve.coefficients / curve.prior_variances
            step = linalg.cho_solve(factor, gradient)
            if self.link != IDENTITY:
                step /= max(abs(first[1] @ step).max(initial=0) / _LARGEST_STEP, 1)
            # Where the terms use up all the cases, only the child's own spread is known.
            residual_freedom = max(cases - freedom, 0)
            dispersion = (squares + flat_dispersion * max(1 - residual_freedom, 0)) / max(
                residual_freedom, 1
            )
            dispersion = (
                1.0
                if self.link == LOGISTIC
                else max(dispersion, _LEAST_DISPERSION * flat_dispersion)
            )
            is_settled = step @ gradient < _SETTLED * dispersion
            is_settled &= abs(np.log(dispersion / curve.dispersion)) < 0.1
            curve = curve._replace(coefficients=curve.coefficients + step, dispersion=dispersion)
            if is_settled:
                break
        return curve

    def covariance(self, rows: CompleteCases) -> Floats:
        """The sandwich estimate for the `coefficients`.

        A row that decides a coefficient alone has no error left to show. So each row's squared
        error is topped up by its leverage times the usual variance.
        """
        inverse = inverted(self.precision(self.gram(self.blocks(self.designs(rows)))))
        score_variance = np.diag(self.dispersion**2 / self.prior_variances)
        for part, design, means, slopes in self.blocks(self.designs(rows)):
            leverages = slopes * np.einsum("ij,ij->i", design @ inverse, design)
            variances = (part.child - means) ** 2 + leverages.clip(0, 1) * self.dispersion * slopes
            weighted = design * np.sqrt(part.weights * variances)[:, None]
            score_variance += weighted.T @ weighted
        return np.asarray(inverse @ score_variance @ inverse)


def _not_tiny(slopes: Floats) -> Floats:
    """One case with a mean near 0 must not decide the dispersion."""
    return np.maximum(slopes, slopes.mean() / 100) if len(slopes) else slopes


def inverted(precision: Floats) -> Floats:
    return np.asarray(linalg.cho_solve(linalg.cho_factor(precision), np.eye(len(precision))))


def root_of(covariance: Floats) -> Floats:
    """A matrix R such that R'R is the covariance."""
    deviations = np.sqrt(covariance.diagonal()) + 1e-300
    values, vectors = np.linalg.eigh(covariance / deviations / deviations[:, None])
    return np.asarray((vectors * np.sqrt(values.clip(0))).T * deviations)
