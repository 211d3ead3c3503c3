"""Regressions with gaps, by data augmentation (Tanner and Wong, 1987).

Each sweep draws every unknown value given all the others, estimates each family from the filled
cases, and draws its parameters around that estimate. The estimates' mean is the fit. Their spread
is what the gaps add to its covariance (Rubin, 1987).
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, count
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from bnq.errors import counted, note
from bnq.learning.joint.families import (
    FamilyModel,
    RegressionFamily,
    by_family,
)
from bnq.learning.joint.lines import VariableValues
from bnq.model.factors import Floats, Integers
from bnq.runtime.budget import Budget, check_time

_CANDIDATES = 8  # for an unknown number, in one sweep
_STAGES = 4  # in each, the terms are chosen afresh
_WANTED_SWEEPS = 40  # independent sweeps that the run should be worth
_MOST_ROUNDS = 30  # of a few sweeps each, in one stage
_MARGINS = np.array([0.02, 0.05, 0.1, 0.2, 0.35])  # of a column's span, to the cells beyond it
_UNSEEN, _COMMON = 0.2, 0.02  # the prior cases of such a cell; the share of a common value
_WITHIN_CELL = 0.2  # the share of draws whose candidates all lie in the present value's cell
_AT_ONCE = 1 << 18  # rows times candidates


class Sweeps(NamedTuple):
    """What a run of the Gibbs sampler leaves, beyond the families' estimates."""

    deviations: Floats  # a matrix D such that D'D is the covariance between the sweeps' estimates
    masses: dict[str, tuple[Floats, Floats]]  # a table's numbers, and the mean cases with each


class _Gaps:
    """The unknown values of a variable with states. Every state is a candidate for each."""

    def __init__(self, line: VariableValues, slots: Integers) -> None:
        self.line, self.slots = line, slots

    def start(self, rng: Generator) -> None:
        known = self.line.values[self.line.is_known]
        # A hidden variable starts from the states that EM gave it, if it did.
        slots = self.slots[np.isnan(self.line.values[self.slots])]
        self.line.values[slots] = rng.choice(known if len(known) else self.line.size, len(slots))

    def candidates(self, slots: Integers, rng: Generator) -> tuple[Floats, Any]:
        """A line for each candidate, and what to add to the logarithms of their families."""
        return np.arange(float(self.line.size))[:, None].repeat(len(slots), 1), 0.0


class _FormulaGaps(_Gaps):
    """The unknown values of a number that has a formula.

    The candidates lie evenly apart, in a window that holds the present value at a random place.
    """

    # Until the terms are chosen, an amount is kept positive, since some terms need that.
    keeps_sign = False
    is_often_zero = False

    def __init__(self, line: VariableValues, slots: Integers) -> None:
        super().__init__(line, slots)
        known = line.values[line.is_known]
        quartiles = np.quantile(known, [0.25, 0.75])
        self._spread = float(min(known.std(), np.ptp(quartiles) or inf)) or 1.0
        self._is_whole, self._amounts = not (known % 1).any(), np.log(known[known > 0])
        self._least = min(known.min(), 1e-300) if known.min() >= 0 else -inf

    def start(self, rng: Generator) -> None:
        known = np.flatnonzero(self.line.is_known)
        # In a log the neighbours are the best guess, and among cases they are as good as any.
        guesses = np.interp(self.slots, known, self.line.values[known])
        self.line.values[self.slots] = np.rint(guesses) if self._is_whole else guesses

    def candidates(self, slots: Integers, rng: Generator) -> tuple[Floats, Any]:
        if self.is_often_zero:
            return self._zero_and_amounts(slots, rng)
        spacings = self._spread * _spacings(len(slots), rng)
        if self._is_whole:
            spacings = np.ceil(spacings)
        candidates = self.line.values[slots] + spacings * _window(len(slots), rng)
        return candidates, np.where(self.keeps_sign & (candidates < self._least), -inf, 0)

    def _zero_and_amounts(self, slots: Integers, rng: Generator) -> tuple[Floats, Any]:
        """No window would hit 0. The amounts are an importance sample, with the present one."""
        centre, width = self._amounts.mean(), 1.2 * self._amounts.std() + 0.1
        amounts, present = rng.lognormal(centre, width, (_CANDIDATES, len(slots))), self.line.values
        amounts[1] = np.where(present[slots] > 0, present[slots], amounts[1])
        standard = (np.log(amounts) - centre) / width
        logs = standard**2 / 2 + np.log(amounts * width * np.sqrt(2 * np.pi) / (_CANDIDATES - 1))
        amounts[0], logs[0] = 0, 0
        return amounts, logs


class _TableGaps(_Gaps):
    """A number that has a table over ranges. Within a range it lies near a value that was seen.

    Each such value has a *cell*, which reaches halfway to its neighbours, and a few more cells lie
    beyond the ends. Their chances are learnt too, so a value counts for more if its like are often
    missing. A value that is common has no width.
    """

    def __init__(self, line: VariableValues, slots: Integers, weights: Floats) -> None:
        super().__init__(line, slots)
        assert line.variable.scale is not None
        seen, cases = np.unique(line.values[line.is_known], return_counts=True)
        self._is_whole = not (seen % 1).any()
        margins = np.ptp(seen) * _MARGINS
        lower = seen[0] - margins
        middles = line.variable.scale.column_moments(np.eye(line.size))[0]
        unseen = np.r_[lower[(lower > 0) | (seen[0] < 0)], seen[-1] + margins, middles]
        unseen = np.rint(unseen) if self._is_whole else unseen
        self.support = np.union1d(seen, unseen[line.states_of(unseen) >= 0])
        self._edges = (self.support[:-1] + self.support[1:]) / 2
        self._lows = np.r_[self.support[0], self._edges]
        self._highs = np.r_[self._edges, self.support[-1]]
        is_common = np.isin(self.support, seen[cases >= max(_COMMON * cases.sum(), 3)])
        self._lows[is_common] = self._highs[is_common] = self.support[is_common]
        self._ranges, self._weights = line.states_of(self.support), np.zeros(len(line.values))
        self._weights[line.slots] = weights
        self._known = self._masses(np.flatnonzero(line.is_known))

    def masses(self) -> Floats:
        """The cases that now lie in the cell of each value of the `support`."""
        return self._known + self._masses(self.slots)

    def start(self, rng: Generator) -> None:
        super().start(rng)
        line = self.line
        for state in np.unique(line.given_states[self.slots]).tolist():
            if len(inside := self.support[self._ranges == state]):
                slots = self.slots[line.given_states[self.slots] == state]
                line.values[slots] = rng.choice(inside, len(slots))

    def candidates(self, slots: Integers, rng: Generator) -> tuple[Floats, Any]:
        masses = rng.gamma(self.masses() + _UNSEEN * (self._known == 0)) + 1e-12
        log_shares = np.log(masses / np.bincount(self._ranges, masses)[self._ranges])
        spacings = np.ceil(len(masses) / 4 * _spacings(len(slots), rng)).astype(int)
        # A value that its children pin down must also be able to move within a wide cell.
        spacings[rng.random(len(slots)) < _WITHIN_CELL] = 0
        present, window = self.line.values[slots], _window(len(slots), rng)
        # The window wraps round, so that the two tails of the column are neighbours.
        cells = (self._edges.searchsorted(present) + spacings * window) % len(masses)
        numbers = rng.uniform(self._lows[cells], self._highs[cells])
        numbers = np.rint(numbers) if self._is_whole else numbers
        is_inside = self.line.states_of(numbers) == self._ranges[cells]
        is_inside &= self._edges.searchsorted(numbers) == cells
        numbers = np.where(is_inside, numbers, self.support[cells])
        return np.where(window == 0, present, numbers), log_shares[cells]

    def _masses(self, slots: Integers) -> Floats:
        cells = self._edges.searchsorted(self.line.values[slots])
        return np.bincount(cells, self._weights[slots], len(self.support)).astype(float)


def _spacings(size: int, rng: Generator) -> Floats:
    """In deviations of the column. Most are wide, and some suit a value that others pin down."""
    return np.exp(-7 * rng.random(size) ** 2.5)


def _window(size: int, rng: Generator) -> Integers:
    """For each slot, the offsets of its candidates. One of them, at a random place, is 0."""
    return np.arange(_CANDIDATES)[:, None] - rng.integers(_CANDIDATES, size=size)


class _FamilyRows(NamedTuple):
    """The rows of a family in which one member is among the slots that are being drawn."""

    family: FamilyModel
    member: int
    positions: Integers
    targets: Integers  # for each row, which of those slots it has


class GapImputer:
    """A Gibbs sampler for the unknown values of some families, and for their parameters."""

    def __init__(
        self,
        families: Sequence[FamilyModel],
        unknown: Mapping[VariableValues, Integers],
        weights: Floats,
        rng: Generator,
    ) -> None:
        """The `unknown` slots of each line are drawn. The `weights` are by position."""
        self._families, self._weights, self._rng = families, weights, rng
        self._gaps = [_gaps_of(line, slots, weights) for line, slots in unknown.items()]
        self._blocks = [(gaps, *block) for gaps in self._gaps for block in self._blocks_of(gaps)]
        for gaps in self._gaps:
            gaps.start(rng)
        has_gap = np.zeros(len(weights), bool)
        for *_, uses in self._blocks:
            for use in uses:
                has_gap[use.positions] = True
        self._share = float(has_gap.mean())

    def settle(self, budget: Budget) -> None:
        """Forget the first filling, and choose the terms on fillings that get better each time."""
        numbers = {gaps.line: gaps for gaps in self._gaps if isinstance(gaps, _FormulaGaps)}
        for stage in range(_STAGES):
            for family in self._families:
                values, weights = family.values(family.positions), self._weights[family.positions]
                family.adapt(values, weights, is_rough=stage == 0)
                if isinstance(family, RegressionFamily) and (gaps := numbers.get(family.child)):
                    gaps.keeps_sign = stage + 1 < _STAGES
                    gaps.is_often_zero = any(term.role == "chance" for term in family.model.terms)
            log_likelihood = -inf
            for _ in range(_MOST_ROUNDS):
                budget.report("Filling gaps", stage, None)
                for _ in range(1 + round(4 * self._share)):
                    self._sweep()
                before, log_likelihood = log_likelihood, self._log_likelihood()
                if log_likelihood <= before:
                    break

    def _log_likelihood(self) -> float:
        """Of the cases as they are filled. It rises until the first filling is forgotten."""
        return sum(
            float(self._weights[f.positions] @ f.log_chances(f.values(f.positions)))
            for f in self._families
        )

    def run(self, most: int, budget: Budget) -> Sweeps:
        """Sweep until the estimates are precise enough, and leave each family with their mean."""
        families, estimates = self._families, list[Floats]()
        numbers = [gaps for gaps in self._gaps if isinstance(gaps, _TableGaps)]
        masses = [np.zeros(len(gaps.support)) for gaps in numbers]
        for done in count(1):
            budget.report("Filling gaps", done, None)
            estimates.append(self._sweep())
            for total, gaps in zip(masses, numbers):
                total += gaps.masses()
            is_enough = done >= 32 + 64 * self._share and not done % 16
            if done >= max(most, 8) or (
                is_enough and self._effective_sweeps(estimates) >= _WANTED_SWEEPS
            ):
                break
        budget.report("Filling gaps", 1, 1)
        if (worth := self._effective_sweeps(estimates)) < _WANTED_SWEEPS / 4:
            note(
                f"Filling the gaps stopped after {counted(done, 'iteration')}, which are worth "
                f"only {worth:.0f} independent ones. The fit is rough, and its intervals may be "
                "too narrow.",
                "Raise {iterations} to let it settle.",
            )
        mean = np.mean(estimates, 0)
        for family, summary in zip(families, by_family(families, mean)):
            family.set_summary(summary)
        return Sweeps(
            (np.array(estimates) - mean) / np.sqrt(done - 1),
            {
                gaps.line.variable.name: (gaps.support[total > 0], total[total > 0] / done)
                for gaps, total in zip(numbers, masses)
            },
        )

    def _effective_sweeps(self, estimates: Sequence[Floats]) -> float:
        """The effective number of sweeps, for the slowest parameter of any regression."""
        parts = by_family(self._families, np.array(estimates))
        chains = np.hstack(
            [p for f, p in zip(self._families, parts) if isinstance(f, RegressionFamily)]
        )
        chains -= chains.mean(0)
        squares = (chains**2).sum(0)
        is_moving = np.ptp(chains, axis=0) > 1e-12
        products = (chains[1:] * chains[:-1]).sum(0)[is_moving] / squares[is_moving]
        correlation = float(products.max(initial=0))
        return len(chains) * (1 - correlation) / (1 + correlation)

    def _sweep(self) -> Floats:
        """The estimates from one more filling."""
        for family in self._families:
            family.set_parameters(family.drawn_parameters(self._rng))
        for gaps, slots, uses in self._blocks:
            self._draw(gaps, slots, uses)
        for family in self._families:
            family.estimate(family.values(family.positions), self._weights[family.positions])
        return np.concatenate([family.summary() for family in self._families])

    def _draw(self, gaps: _Gaps, slots: Integers, uses: Sequence[_FamilyRows]) -> None:
        """Choose each slot's value among its candidates by their chances (the Gumbel-max trick)."""
        check_time()
        candidates, logs = gaps.candidates(slots, self._rng)
        logs = logs + self._rng.gumbel(size=candidates.shape)
        logs[~gaps.line.allows(slots, candidates)] = -inf
        for family, member, positions, targets in uses:
            values = [np.tile(cells, len(candidates)) for cells in family.values(positions)]
            values[member] = candidates[:, targets].ravel()
            places = (np.arange(len(candidates))[:, None] * len(slots) + targets).ravel()
            logs += np.bincount(places, family.log_chances(values), logs.size).reshape(logs.shape)
        chosen = candidates[logs.argmax(0), np.arange(len(slots))]
        is_possible = logs.max(0) > -inf
        gaps.line.values[slots[is_possible]] = chosen[is_possible]

    def _blocks_of(self, gaps: _Gaps) -> Iterator[tuple[Integers, list[_FamilyRows]]]:
        """Slots that share no row of any family are drawn at once."""
        places = [
            [(family, n) for n, member in enumerate(family.members) if member.line is gaps.line]
            for family in self._families
        ]
        distances = [
            family.members[first].lag - family.members[second].lag
            for members in places
            for (family, first), (_, second) in combinations(members, 2)
        ]
        period = next(n for n in count(1) if all(distance % n for distance in distances))
        width = _CANDIDATES if gaps.line.is_numeric else gaps.line.size
        for remainder in range(period):
            apart = gaps.slots[gaps.slots % period == remainder]
            for start in range(0, len(apart), size := _AT_ONCE // width + 1):
                slots, targets = apart[start : start + size], np.full(len(gaps.line.values), -1)
                targets[slots] = np.arange(len(slots))
                uses = []
                for family, member in [place for members in places for place in members]:
                    by_row = targets[family.slots(family.positions)[member]]
                    if len(rows := np.flatnonzero(by_row >= 0)):
                        uses.append(
                            _FamilyRows(family, member, family.positions[rows], by_row[rows])
                        )
                yield slots, uses


def _gaps_of(line: VariableValues, slots: Integers, weights: Floats) -> _Gaps:
    if not line.is_numeric:
        return _Gaps(line, slots)
    if line.variable.gives_number:
        return _FormulaGaps(line, slots)
    return _TableGaps(line, slots, weights)
