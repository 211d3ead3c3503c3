"""How each state shifts the log odds of the target: a logistic model, shrunk by inner validation.

Counting would treat features that repeat each other as independent proof, and be far too sure.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import softmax

from bnq.data.weights import case_counts
from bnq.learning.classifier.splitting import stratified_folds, thinned
from bnq.model.factors import Floats, Integers
from bnq.runtime.budget import Budget, current_deadline

_FOLDS, _ENOUGH_HELD_OUT = 5, 2500
_MOST_TUNING_CELLS = 600_000  # rows, times terms, times states
_BLOCK_CELLS = 1 << 17  # rows times terms, that are worked on at once
_LEAST_ITERATIONS = 10  # of a fit that the deadline ends, so that it still predicts
_MARGIN = 1.5  # of log-likelihood, that a trial must gain
_FACTOR = 2.5  # by which a spread changes in one trial
_MOST_POWER = 5  # of that factor, from the first spreads
_INTERCEPT_PRECISION = 0.04
_DRAWING_CELLS, _LEAST_DRAWING_ROWS = 300_000, 4000  # rows, times terms, times states; rows
# The tuning moves a spread only for a clear gain, so the true effects may be this much larger.
_SPREAD_DOUBT = 2.0
# Giving an empty cell the mean effect biases the others, by about this times the share of gaps.
_GAP_BIAS = 0.7
_DRAWING_TOLERANCE, _DRAWING_ROUNDS = 0.03, 60  # of conjugate gradients

LEVEL, SLOPE, STEP, JUMP, PAIR = range(5)  # the kinds of coefficient, each with one prior spread
_FIRST_SPREADS = (0.5, 1.0, 0.04, 0.1, 0.04)


class ModelTerm(NamedTuple):
    """An effect for each code, as `basis` times coefficients. An empty cell has the mean effect."""

    codes: Integers
    basis: Any  # a row for each code
    kinds: Integers  # of each column


class Fit(NamedTuple):
    """The coefficients of a logistic model, with the prior that they were fitted under."""

    spreads: Floats  # of the prior, for each kind of coefficient
    coefficients: Floats
    is_finished: bool  # False if the deadline ended the work


def tuned(model: LogisticModel, seed: int, budget: Budget) -> Fit:
    """The prior spreads that predict held-out cases best, and coefficients to start a fit from.

    This is a coordinate search over powers of `_FACTOR`, judged by cross-validation.
    """
    rng = np.random.default_rng(seed)
    weights = thinned(model.weights, _tuning_cases(len(model.terms), model.size), rng)
    folds = stratified_folds(weights, model.target, _FOLDS, rng)
    folds = folds[: _folds_needed(int(case_counts(weights).sum()))]
    splits = [(model.blocks(weights - held), model.blocks(held)) for held in folds if held.any()]
    trials: dict[tuple[int, ...], tuple[float, list[Floats]]] = {}

    def held_out_loss(powers: tuple[int, ...], starts: list[Floats]) -> float:
        if powers not in trials:
            budget.report("Tuning", len(trials), None)
            fits = [
                model.fit(training, _prior_spreads(powers), start).coefficients
                for (training, _), start in zip(splits, starts)
            ]
            loss = sum(model.loss(held, fit)[0] for (_, held), fit in zip(splits, fits))
            trials[powers] = loss, fits
        return trials[powers][0]

    best, deadline = (0,) * len(_FIRST_SPREADS), current_deadline()
    if deadline.remaining() < 0:
        return Fit(_prior_spreads(best), model.zeros, False)
    held_out_loss(best, [model.zeros] * len(splits))
    moves = [np.eye(len(best), dtype=int)[kind] for kind in np.unique(model.kinds)]
    for move in [np.sum(moves, 0), *moves, *moves] if moves else ():
        for sign in (1, -1):
            while (
                deadline.remaining() > 0 and abs(powers := best + sign * move).max() <= _MOST_POWER
            ):
                if held_out_loss(tuple(powers), trials[best][1]) >= trials[best][0] - _MARGIN:
                    trials[tuple(powers)][1].clear()  # It can never be the best again.
                    break
                trials[best][1].clear()
                best = tuple(powers)
    return Fit(_prior_spreads(best), np.mean(trials[best][1], 0), deadline.remaining() > 0)


def _folds_needed(cases: int) -> int:
    """With many cases, the first few folds hold out enough of them."""
    return min(ceil(_ENOUGH_HELD_OUT * _FOLDS / cases), _FOLDS)


def _tuning_cases(terms: int, size: int) -> int:
    return max(_MOST_TUNING_CELLS // (terms + 1) // size, 4 * _ENOUGH_HELD_OUT)


def _prior_spreads(powers: tuple[int, ...]) -> Floats:
    spreads: Floats = _FIRST_SPREADS * _FACTOR ** np.array(powers)
    return spreads


class _DesignBlock(NamedTuple):
    """Some rows of the sparse design matrix, with their targets and weights."""

    design: Any  # a 1 for each term's code
    transposed: Any
    target: Integers
    weights: Floats


class LogisticModel:
    """Multinomial logistic regression on coded features, with a normal prior on each coefficient.

    With two states of the target, the first has no coefficients. With more, each has its own.
    """

    def __init__(
        self, terms: Sequence[ModelTerm], target: Integers, size: int, weights: Floats
    ) -> None:
        self.terms, self.target, self.size, self.weights = terms, target, size, weights
        blocks, self._variances = [np.ones((1, 1))], np.ones(1)
        for codes, basis, _ in terms:
            shares = np.bincount(codes, weights, basis.shape[0] + 1) / weights.sum()
            mean = shares[:-1] @ basis / (shares[:-1].sum() or 1)
            self._variances = np.append(
                self._variances, shares[:-1] @ (basis * basis) + shares[-1] * mean**2
            )
            blocks.append(sparse.vstack([sparse.csr_array(basis), sparse.csr_array(mean[None])]))
        self.basis = sparse.block_diag(blocks, "csr")
        self._transposed = self.basis.T.tocsr()
        self.ends = np.cumsum([block.shape[0] for block in blocks])
        self.kinds = np.concatenate([np.empty(0, int), *[term.kinds for term in terms]])
        self.zeros = np.zeros((self.basis.shape[1], 1 if size == 2 else size))

    def fitting_bytes(self, is_tuning: bool) -> float:
        """About the most memory that one fit takes, or the tuning."""
        rows = len(self.target)
        cases = int(case_counts(self.weights).sum())
        if is_tuning:  # Each fold has its own copy of the rows that are tuned on.
            cases = min(cases, _tuning_cases(len(self.terms), self.size))
            rows = min(rows, cases) * _folds_needed(cases)
        designs = rows * (4 * len(self.ends) + 16)
        fold_weights = 8 * len(self.target) * (_FOLDS + 4 if is_tuning else 2)
        # L-BFGS keeps about 40 vectors of coefficients, and the tuning has two for each fold.
        return designs + fold_weights + 50 * self.zeros.nbytes + 48 * _BLOCK_CELLS

    def drawing_bytes(self, count: int) -> float:
        """About what `errors` takes. Conjugate gradients hold about ten vectors of all draws."""
        return 80 * count * int(self.ends[-1] * self.zeros.shape[1])

    def blocks(self, weights: Floats, draws: int = 1) -> list[_DesignBlock]:
        """The rows that have any of these weights. All blocks share one array of ones."""
        rows, width = np.flatnonzero(weights), len(self.ends)
        step = max(_BLOCK_CELLS // max(width, self.size * draws), 1)
        ones, blocks = np.ones(min(step, len(rows)) * width), []
        for start in range(0, len(rows), step):
            chosen = rows[start : start + step]
            indices = np.zeros((len(chosen), width), np.int32)
            for column, term in enumerate(self.terms, 1):
                indices[:, column] = term.codes[chosen]
            indices[:, 1:] += self.ends[:-1]
            starts = np.arange(len(chosen) + 1, dtype=np.int32) * width
            design = sparse.csr_array(
                (ones[: indices.size], indices.ravel(), starts), (len(chosen), self.ends[-1])
            )
            blocks.append(_DesignBlock(design, design.T, self.target[chosen], weights[chosen]))
        return blocks

    def effects(self, coefficients: Floats) -> tuple[Floats, list[Floats]]:
        """The intercepts, and each term's effects by its code, the target's state and any draw."""
        effects = self.basis @ coefficients.reshape(len(coefficients), -1)
        effects = effects.reshape(-1, *coefficients.shape[1:])
        if self.size == 2:
            effects = np.insert(effects, 0, 0, axis=1)
        intercepts, *by_term = np.split(effects, self.ends[:-1])
        return intercepts[0], [with_empty[:-1] for with_empty in by_term]

    def loss(self, blocks: list[_DesignBlock], coefficients: Floats) -> tuple[float, Floats]:
        """Minus the log-likelihood, and its gradient."""
        effects = self.basis @ coefficients
        total, gradient = 0.0, np.zeros_like(effects)
        for block in blocks:
            losses, slopes = self._losses(block.design @ effects, block.target)
            total += float(block.weights @ losses)
            gradient += block.transposed @ (slopes * block.weights[:, None])
        return total, self._transposed @ gradient

    def _losses(self, odds: Floats, target: Integers) -> tuple[Floats, Floats]:
        """Each row's loss, and its slope by the row's log odds."""
        if self.size == 2:
            signed = np.where(target, -odds[:, 0], odds[:, 0])
            losses = np.maximum(signed, 0) + np.log1p(np.exp(-abs(signed)))
            return losses, (np.exp(signed - losses) * (1 - 2.0 * target))[:, None]
        truth = np.arange(len(odds)), target
        odds -= odds.max(1, keepdims=True)
        totals = (slopes := np.exp(odds)).sum(1)
        slopes /= totals[:, None]
        slopes[truth] -= 1
        return np.log(totals) - odds[truth], slopes

    def fit(self, blocks: list[_DesignBlock], spreads: Floats, start: Floats) -> Fit:
        """The most probable coefficients, by L-BFGS."""
        precision, unit = self._scales(blocks, spreads)
        iterations, is_finished = 0, True

        def objective(scaled: Floats) -> tuple[float, Floats]:
            coefficients = scaled.reshape(start.shape) * unit
            loss, gradient = self.loss(blocks, coefficients)
            pull = precision * coefficients
            return loss + float(np.vdot(pull, coefficients)) / 2, ((gradient + pull) * unit).ravel()

        def watch(_: Floats) -> None:
            nonlocal iterations, is_finished
            iterations += 1
            if iterations >= _LEAST_ITERATIONS and current_deadline().remaining() < 0:
                is_finished = False
                raise StopIteration

        options = {"maxiter": 300, "ftol": 1e-6, "gtol": 1e-3}
        optimum = optimize.minimize(
            objective,
            (start / unit).ravel(),
            jac=True,
            method="L-BFGS-B",
            callback=watch,
            options=options,
        )
        return Fit(spreads, optimum.x.reshape(start.shape) * unit, is_finished)

    def _scales(self, blocks: list[_DesignBlock], spreads: Floats) -> tuple[Floats, Floats]:
        """Each coefficient's prior precision, and a unit in which the curvature is about even."""
        precision = np.append(_INTERCEPT_PRECISION, spreads[self.kinds] ** -2)[:, None]
        cases = sum(block.weights.sum() for block in blocks)
        return precision, (precision + 0.1 * cases * self._variances[:, None]) ** -0.5

    def errors(self, fit: Fit, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draws of the errors of the coefficients and of the target's shares, on a last axis.

        Their covariance is that of Laplace's approximation, the inverse of the Hessian. Noise with
        the Hessian as its covariance is easy to draw, and solving for it gives such a draw without
        forming any matrix (Papandreou and Yuille, 2010).
        """
        blocks = self.blocks(self._drawing_weights(rng), count)
        precision, unit = (scale[..., None] for scale in self._scales(blocks, fit.spreads))
        shape, effects = (*self.zeros.shape, count), self.basis @ fit.coefficients
        free = slice(self.size - shape[1], None)  # the states that have coefficients
        shares = np.bincount(self.target, self.weights, self.size) / self.weights.sum()
        noise, share_errors = np.zeros((self.ends[-1], shape[1] * count)), 0.0
        posteriors = []
        for block in blocks:
            odds = np.pad(block.design @ effects, ((0, 0), (free.start, 0)))
            chances, roots = softmax(odds, 1)[..., None], np.sqrt(block.weights)[:, None, None]
            outcomes = np.sqrt(chances) * rng.standard_normal((*odds.shape, count))
            outcomes = roots * (outcomes - chances * outcomes.sum(1, keepdims=True))
            noise += block.transposed @ outcomes[:, free].reshape(len(odds), -1)
            # The shares also vary with which cases happen to be in the table.
            cases = roots * (chances - shares[:, None]) * rng.standard_normal((len(odds), 1, count))
            share_errors += (outcomes + cases).sum(0) / self.weights.sum()
            posteriors.append(chances[:, free])

        def hessian_times(scaled: Floats) -> Floats:
            steps = scaled.reshape(shape) * unit
            moves, total = self.basis @ steps.reshape(len(steps), -1), np.zeros_like(noise)
            for block, chances in zip(blocks, posteriors):
                slopes = (block.design @ moves).reshape(-1, *shape[1:])
                if self.size == 2:
                    slopes *= block.weights[:, None, None] * chances * (1 - chances)
                else:
                    slopes -= chances.swapaxes(1, 2) @ slopes
                    slopes *= block.weights[:, None, None] * chances
                total += block.transposed @ slopes.reshape(len(slopes), -1)
            return np.ravel(((self._transposed @ total).reshape(shape) + precision * steps) * unit)

        pull = (self._transposed @ noise).reshape(shape)
        pull += _SPREAD_DOUBT * np.sqrt(precision) * rng.standard_normal(shape)
        pull = np.ravel(pull * unit)
        hessian = LinearOperator((pull.size, pull.size), hessian_times, dtype=float)
        solution, _ = cg(hessian, pull, rtol=_DRAWING_TOLERANCE, maxiter=_DRAWING_ROUNDS)
        errors = solution.reshape(shape) * unit + self._errors_from_gaps(fit, count, rng)
        return errors, np.asarray(share_errors)

    def _errors_from_gaps(self, fit: Fit, count: int, rng: np.random.Generator) -> Floats:
        """Draws of the bias that empty cells cause, which more cases do not reduce.

        Each term's effects may be too large or too small by a common factor.
        """
        effects = self.effects(fit.coefficients)[1]
        lost = total = 1e-300
        for term, effect in zip(self.terms, effects):
            shares = np.bincount(term.codes, self.weights, len(effect) + 1) / self.weights.sum()
            variance = np.average(
                (effect - shares[:-1] @ effect) ** 2, 0, shares[:-1] + 1e-300
            ).sum()
            lost, total = lost + shares[-1] * variance, total + variance
        widths = [1, *[term.basis.shape[1] for term in self.terms]]
        factors = _GAP_BIAS * lost / total * rng.standard_normal((len(widths), 1, count))
        factors[0] = 0  # The intercepts follow from the target's shares.
        return np.asarray(factors.repeat(widths, 0) * fit.coefficients[..., None])

    def _drawing_weights(self, rng: np.random.Generator) -> Floats:
        """In a long table, some rows stand for all. Rare states and heavy rows are always kept."""
        rows = max(_DRAWING_CELLS // len(self.ends) // self.size, _LEAST_DRAWING_ROWS)
        if len(self.weights) <= rows:
            return self.weights
        totals = np.bincount(self.target, self.weights)[self.target] + 1e-300
        chances = np.clip(self.weights / totals * rows / self.size, 1e-300, 1)
        return np.where(rng.random(len(chances)) < chances, self.weights / chances, 0)
