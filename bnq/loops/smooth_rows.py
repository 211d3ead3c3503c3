# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, infer_types=True
"""Fitting the smooth model of one table's counts, which `uncertainty.tables.smoothing` describes.

It is a continuation-ratio (stick-breaking) logit with a Gaussian prior, fitted by Newton's method.
*Split* k asks whether the state is k, given that it is no earlier one, and is a logistic
regression. A *block* is a vector of coefficients: first an intercept for each split that the block
serves, and then the effects of each *term*, which is a parent or a pair of parents. There is a
block for each split, or one for them all.
"""

import cython
import numpy as np
from cython import double
from cython.cimports.libc.math import exp, fabs, lgamma, log, sqrt

_INTERCEPT_PRECISION = cython.declare(double, 0.16)  # around the log-odds of all rows together
_MOST_CASES = cython.declare(double, 1e9)  # in a row; with more, `lgamma` has too few digits left
_LONGEST_STEP = cython.declare(double, 1.5)
_MOST_NEWTON_STEPS = cython.declare(cython.Py_ssize_t, 25)
_ROUGH_TOLERANCE = cython.declare(double, 0.3)  # in log-odds, while the strengths are chosen
_FINE_TOLERANCE = cython.declare(double, 0.02)
_SETTLED_CHANGE = cython.declare(double, 0.3)  # in the logarithms of the strength and the variance
_MOST_LOG_ODDS = cython.declare(double, 25.0)
_WEAKEST = cython.declare(double, 1.0 / 9)  # of the strengths that are tried, each thrice the last
_STRENGTHS_TRIED = cython.declare(cython.Py_ssize_t, 11)
_ROUNDS = cython.declare(cython.Py_ssize_t, 5)
_LEAST_SPREAD = cython.declare(double, 0.4)  # lets one real effect stand among many idle ones
_PRIOR_EFFECTS = cython.declare(double, 4)  # as if so many effects of size 1 had been seen before


@cython.final
@cython.cclass
class MultinomialLogit:
    """`counts` has a line for each row of the table. An entry that is not `allowed` stays 0.

    Each line of `terms` holds the place of a term's first effect in a block, and then for two
    parents the stride among the rows and the number of states. A lone parent's second is 1 and 1.
    `penalty` is the prior precision of a block whose effects have a spread of 1: its diagonal, and
    below that each entry's link to the one before.
    """

    counts: cython.const[double][:, ::1]  # type: ignore[valid-type]
    allowed: cython.const[cython.uchar][:, ::1]  # type: ignore[valid-type]
    terms: cython.const[cython.longlong][:, ::1]  # type: ignore[valid-type]
    penalty: cython.const[double][:, ::1]  # type: ignore[valid-type]
    intercepts: cython.Py_ssize_t
    size: cython.Py_ssize_t  # of a block
    used_rows: cython.Py_ssize_t  # how many rows have cases
    places: cython.longlong[:, ::1]  # of each such row: its number, and then its effects' places
    trials: double[:, ::1]  # its cases that reach each split that is free, and last all its cases
    centres: double[::1]  # the log-odds of each split, over all rows
    coefficients: double[:, ::1]
    hessian: double[:, ::1]
    scratch: double[:, ::1]
    roots: double[:, :, ::1]  # for each block a lower triangle R, whose R'R is its covariance
    means: double[:, ::1]
    strength = cython.declare(double, visibility="public")
    spread = cython.declare(double, visibility="public")

    def __init__(
        self,
        counts: object,
        allowed: object,
        terms: object,
        penalty: object,
        is_one_block: bool,
    ) -> None:
        self.counts, self.allowed, self.terms, self.penalty = counts, allowed, terms, penalty
        rows, width = self.counts.shape[0], self.counts.shape[1]
        self.intercepts = width - 1 if is_one_block else 1
        self.size = self.penalty.shape[1]
        is_sound = width > 1 and self.intercepts <= self.size and self.penalty.shape[0] == 2
        is_sound = is_sound and self.allowed.shape[0] == rows and self.allowed.shape[1] == width
        if not is_sound or self.terms.shape[1] != 5:
            raise ValueError("The arrays of a smooth model do not match.")
        end: cython.longlong = self.intercepts
        for term in range(self.terms.shape[0]):
            major, minor = self.terms[term, 2], self.terms[term, 4]
            least = min(major, minor, self.terms[term, 1], self.terms[term, 3])
            if self.terms[term, 0] != end or least < 1 or major > self.size // minor:
                raise ValueError("The terms of a smooth model do not follow each other.")
            end += major * minor
        if end != self.size:
            raise ValueError("The terms of a smooth model do not fill their block.")
        blocks = 1 if is_one_block else width - 1
        self.places = np.empty((rows + 1, self.terms.shape[0] + 1), np.longlong)
        self.trials, self.means = np.empty((rows, width)), np.empty((rows, width))
        self.centres, self.coefficients = np.empty(width), np.zeros((blocks, self.size))
        self.hessian = np.empty((self.size, self.size))
        self.scratch = np.zeros((2, max(self.size, width, _STRENGTHS_TRIED)))
        self.roots = np.zeros((blocks, self.size, self.size))
        self.strength, self.spread = 4.0, 1.0
        self._count_trials()

    def choose(self, strongest: double) -> None:
        """Set `strength`, up to `strongest`, and `spread`, in turn with the coefficients."""
        row: cython.Py_ssize_t
        with cython.nogil:
            for _ in range(_ROUNDS):
                strength: double = self.strength
                spread: double = self.spread
                self._fit(_ROUGH_TOLERANCE)
                for row in range(self.used_rows):
                    self._predict(row)
                self.strength = min(self._likely_strength(self._update_spread()), strongest)
                change: double = fabs(log(self.strength / strength))
                if change + 2 * fabs(log(self.spread / spread)) < _SETTLED_CHANGE:
                    break

    def fitted_means(self) -> object:
        """The model's probabilities for every row, at the present strength and spread."""
        row: cython.Py_ssize_t
        with cython.nogil:
            self._fit(_FINE_TOLERANCE)
            for row in range(self.counts.shape[0]):
                self._locate_effects(row, self.used_rows)
                self._predict(self.used_rows)
        return np.asarray(self.means)

    def covariance_roots(self) -> object:
        return np.asarray(self.roots)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _count_trials(self) -> cython.void:
        """List the rows that have cases, and count the trials of each split."""
        width: cython.Py_ssize_t = self.counts.shape[1]
        self.used_rows = 0
        for row in range(self.counts.shape[0]):
            later: double = 0
            has_later: cython.bint = False
            for split in range(width - 1, -1, -1):
                self.trials[self.used_rows, split] = 0
                if self.allowed[row, split]:
                    if has_later:
                        self.trials[self.used_rows, split] = later + self.counts[row, split]
                        self.scratch[0, split] += self.counts[row, split]
                        self.scratch[1, split] += later
                    later += self.counts[row, split]
                    has_later = True
            if later > 0:
                self.trials[self.used_rows, width - 1] = later
                self._locate_effects(row, self.used_rows)
                self.used_rows += 1
        for split in range(width - 1):
            stopped: double = self.scratch[0, split] + 1.0 / width
            passed: double = self.scratch[1, split] + (width - 1.0 - split) / width
            self.centres[split] = log(stopped) - log(passed)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _locate_effects(self, row: cython.Py_ssize_t, line: cython.Py_ssize_t) -> cython.void:
        """Write in this line of `places` the row's number, and where each of its effects lies."""
        self.places[line, 0] = row
        for term in range(self.terms.shape[0]):
            major: cython.longlong = row // self.terms[term, 1] % self.terms[term, 2]
            minor: cython.longlong = row // self.terms[term, 3] % self.terms[term, 4]
            self.places[line, term + 1] = self.terms[term, 0] + major * self.terms[term, 4] + minor

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _chance(self, line: cython.Py_ssize_t, split: cython.Py_ssize_t) -> double:
        """The probability of stopping at this split. It is never quite 0 or 1."""
        block: cython.Py_ssize_t = split if self.intercepts == 1 else 0
        log_odds: double = self.centres[split] + self.coefficients[block, split - block]
        for term in range(1, self.places.shape[1]):
            log_odds += self.coefficients[block, self.places[line, term]]
        return 1 / (1 + exp(-max(min(log_odds, _MOST_LOG_ODDS), -_MOST_LOG_ODDS)))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _predict(self, line: cython.Py_ssize_t) -> cython.void:
        """Set the `means` of the row in this line of `places`, split by split."""
        row: cython.Py_ssize_t = self.places[line, 0]
        last: cython.Py_ssize_t = self.counts.shape[1] - 1
        while last > 0 and not self.allowed[row, last]:
            self.means[row, last] = 0
            last -= 1
        left: double = 1
        for split in range(last):
            chance: double = self._chance(line, split) if self.allowed[row, split] else 0.0
            self.means[row, split] = left * chance
            left = max(left * (1 - chance), 1e-100)
        self.means[row, last] = left

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _fit(self, tolerance: double) -> cython.void:
        """Newton's method, until a step is shorter than `tolerance`."""
        for block in range(self.coefficients.shape[0]):
            for _ in range(_MOST_NEWTON_STEPS):
                self._differentiate(block)
                self._invert(block)
                if self._newton_step(block) < tolerance:
                    break

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _differentiate(self, block: cython.Py_ssize_t) -> cython.void:
        """Put the slope in the first line of `scratch`, and fill the Hessian's lower triangle."""
        for place in range(self.size):
            for other in range(place):
                self.hessian[place, other] = 0
            precision: double = _INTERCEPT_PRECISION
            if place >= self.intercepts:
                precision = self.penalty[0, place] / (self.spread * self.spread)
            self.hessian[place, place] = precision
            self.scratch[0, place] = -precision * self.coefficients[block, place]
            if place > self.intercepts:
                link: double = self.penalty[1, place] / (self.spread * self.spread)
                self.hessian[place, place - 1] = link
                self.scratch[0, place] -= link * self.coefficients[block, place - 1]
                self.scratch[0, place - 1] -= link * self.coefficients[block, place]
        total: double = 1e-300
        discounted: double = 1e-300
        for line in range(self.used_rows):
            cases: double = self.trials[line, self.counts.shape[1] - 1]
            discount: double = _discount(cases, self.strength)
            total += cases
            discounted += discount * cases
            for intercept in range(self.intercepts):
                trials: double = self.trials[line, block + intercept]
                if trials > 0:
                    chance: double = self._chance(line, block + intercept)
                    stopped: double = self.counts[self.places[line, 0], block + intercept]
                    slope: double = discount * (stopped - trials * chance)
                    self._add_to_derivatives(
                        line, intercept, slope, discount * trials * chance * (1 - chance)
                    )
        self._add_one_case(block, max(discounted / total, 0.25))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _add_one_case(self, block: cython.Py_ssize_t, discount: double) -> cython.void:
        """Add one case, shared by the states, so that a few cannot make the model certain."""
        width: double = self.counts.shape[1]
        for intercept in range(self.intercepts):
            log_odds: double = self.centres[block + intercept] + self.coefficients[block, intercept]
            chance: double = 1 / (1 + exp(-max(log_odds, -_MOST_LOG_ODDS)))
            trials: double = discount * (width - block - intercept) / width
            self.scratch[0, intercept] += discount / width - trials * chance
            self.hessian[intercept, intercept] += trials * chance * (1 - chance)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _add_to_derivatives(
        self,
        line: cython.Py_ssize_t,
        intercept: cython.Py_ssize_t,
        slope: double,
        curvature: double,
    ) -> cython.void:
        self.scratch[0, intercept] += slope
        self.hessian[intercept, intercept] += curvature
        for term in range(1, self.places.shape[1]):
            place: cython.Py_ssize_t = self.places[line, term]
            self.scratch[0, place] += slope
            self.hessian[place, intercept] += curvature
            for earlier in range(1, term + 1):
                self.hessian[place, self.places[line, earlier]] += curvature

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _invert(self, block: cython.Py_ssize_t) -> cython.void:
        """Turn the Hessian into its Cholesky factor, and keep that factor's inverse in `roots`."""
        for row in range(self.size):
            for column in range(row + 1):
                rest: double = self.hessian[row, column]
                for inner in range(column):
                    rest -= self.hessian[row, inner] * self.hessian[column, inner]
                if column < row:
                    self.hessian[row, column] = rest * self.roots[block, column, column]
                else:
                    self.roots[block, row, row] = 1 / sqrt(max(rest, 1e-9))
            for column in range(row):
                self.roots[block, row, column] = 0
            for inner in range(row):
                factor: double = self.hessian[row, inner] * self.roots[block, row, row]
                for column in range(inner + 1):
                    self.roots[block, row, column] -= factor * self.roots[block, inner, column]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _newton_step(self, block: cython.Py_ssize_t) -> double:
        """Move the coefficients, and give the longest move that Newton's method asked for."""
        for row in range(self.size):
            self.scratch[1, row] = 0
            along: double = 0
            for column in range(row + 1):
                along += self.roots[block, row, column] * self.scratch[0, column]
            for column in range(row + 1):
                self.scratch[1, column] += along * self.roots[block, row, column]
        longest: double = 0
        for place in range(self.size):
            longest = max(longest, fabs(self.scratch[1, place]))
        share: double = _LONGEST_STEP / max(longest, _LONGEST_STEP)
        for place in range(self.size):
            self.coefficients[block, place] += share * self.scratch[1, place]
        return longest

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _update_spread(self) -> double:
        """MacKay's update (1992). It gives the number of coefficients that the cases determine."""
        squares: double = _PRIOR_EFFECTS
        effects: double = 0
        intercepts: double = 0
        for block in range(self.coefficients.shape[0]):
            for place in range(self.size):
                variance: double = 0
                covariance: double = 0  # with the coefficient before
                for row in range(place, self.size):
                    variance += self.roots[block, row, place] * self.roots[block, row, place]
                    if place > 0:
                        covariance += (
                            self.roots[block, row, place] * self.roots[block, row, place - 1]
                        )
                if place < self.intercepts:
                    intercepts += 1 - _INTERCEPT_PRECISION * variance
                    continue
                diagonal: double = self.penalty[0, place]
                links: double = 2 * self.penalty[1, place]
                effect: double = self.coefficients[block, place]
                before: double = self.coefficients[block, place - 1]
                squares += effect * (diagonal * effect + links * before)
                undetermined: double = diagonal * variance + links * covariance
                effects += 1 - undetermined / (self.spread * self.spread)
        self.spread = max(sqrt(squares / (effects + _PRIOR_EFFECTS)), _LEAST_SPREAD)
        return effects + intercepts

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _likely_strength(self, determined: double) -> double:
        """The strength at which rows stray from the model as far as they do in the posterior mean.

        A row's variance is in proportion to 1 / (strength + 1), which has the prior Beta(1/2, 3/2).
        A mean, unlike a maximum, stays cautious when the cases cannot choose.
        """
        strength: double = _WEAKEST
        best: double = -1e300
        total: double = 0
        straying: double = 0
        for _ in range(_STRENGTHS_TRIED):
            log_weight: double = 1.5 * log(strength) - 2 * log(strength + 1)
            log_weight += self._log_evidence(strength, determined)
            if log_weight < best - 6:
                break
            if log_weight > best:
                total, straying = total * exp(best - log_weight), straying * exp(best - log_weight)
                best = log_weight
            total += exp(log_weight - best)
            straying += exp(log_weight - best) / (strength + 1)
            strength *= 3
        return total / straying - 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _log_evidence(self, strength: double, determined: double) -> double:
        """The Dirichlet-multinomial likelihood, less Laplace's price for the coefficients."""
        width: cython.Py_ssize_t = self.counts.shape[1]
        total: double = 0
        information: double = 1e-9
        for line in range(self.used_rows):
            row: cython.Py_ssize_t = self.places[line, 0]
            cases: double = self.trials[line, width - 1]
            information += cases * _discount(cases, strength)
            # A single case is as likely at any strength, and a part of one would favour the most.
            if cases > 1:
                share: double = min(_MOST_CASES / cases, 1.0)
                total -= _log_rising(strength, share * cases)
                for state in range(width):
                    if self.counts[row, state] > 0 and self.allowed[row, state]:
                        prior: double = strength * self.means[row, state]
                        total += _log_rising(prior, share * self.counts[row, state])
        return total - determined * log(information) / 2


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _discount(cases: double, strength: double) -> double:
    """What each case of a row says of the model, given that the row strays (Williams, 1982)."""
    return (strength + 1) / (strength + max(cases, 1.0))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _log_rising(start: double, count: double) -> double:
    """The logarithm of start (start + 1) ... (start + count - 1). A part of one case is a share."""
    if count <= 1:
        return count * log(start)
    return lgamma(start + count) - lgamma(start)
