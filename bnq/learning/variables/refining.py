"""Finer ranges for a learnt number, so that its spread agrees with the cases.

Tables are learnt on a few wide ranges, and those alone say little about a threshold inside one.
So a common value becomes a point, an open end is cut off where the cases stop, and a range is
split where its spread misses the cases. In a tail, a few cases are already a large error, so the
ranges there are split further. The parts of a range share its rows in other tables.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from math import ceil, floor, inf, log10, prod
from typing import NamedTuple

import numpy as np

from bnq.learning.tables.statistics import with_groups
from bnq.model.dates import rounded
from bnq.model.factors import Floats, Integers
from bnq.model.formulas.expression import Expression
from bnq.model.laws.spreads import SPREAD
from bnq.model.network import Network, with_parts
from bnq.model.scales import Scale, roundest
from bnq.model.variables import Domain, Variable
from bnq.temporal.template import base_of

_VERY_COMMON, _COMMON, _MISFIT, _STRAY = 0.15, 0.05, 0.01, 0.001  # shares of a column
_FEW = 3  # cases, which may hold one value by chance
_UNSEEN = 0.001  # of a case, in a range that has none, so that a finding there stays possible
_ROUNDS, _PROBES = 8, 400
_TAIL, _TAIL_PROBES = 0.2, 60  # the share of the cases in each tail, and the places to judge it
_TAIL_MISFIT = 0.03  # the share of the cases beyond a value that may always be misplaced
_RANGE_PROBES = 12  # places at which a finished range is judged
_LARGE, _MOST_ENTRIES = 1 << 14, 1 << 24  # entries of a table


class ValueCounts(NamedTuple):
    """A column's different values in rising order, and the cases that hold each."""

    values: Floats
    masses: Floats

    def means(self, firsts: Integers, has_dates: bool) -> Floats:
        """Of the values from each of these positions to the next, without needless digits."""
        values, masses = self
        sizes = np.diff(firsts, append=len(values))
        shares = masses / np.add.reduceat(masses, firsts).repeat(sizes)
        means = np.add.reduceat(shares * values, firsts).tolist()
        lows, highs = values[firsts], values[firsts + sizes - 1]
        if has_dates:
            means = [rounded(mean, 1) for mean in means]
        else:
            digits = 4 - np.floor(np.log10(np.maximum(highs - lows, 1e-300)))
            means = [round(mean, int(d)) for mean, d in zip(means, digits)]
        inside: Floats = np.clip(means, lows, highs)
        return inside


class Refinement(NamedTuple):
    """The fine ranges of one column, and how they divide its wide ones."""

    scale: Scale
    owners: Integers  # the wide range that each fine one is a part of
    shares: Floats  # of its owner's probability
    counts: Floats  # of the cases in each fine range
    errors: Floats  # of the spread within each fine range, as in `FitStatistics.range_errors`
    rougher: Refinement | None = None  # with fewer ranges, for a table that would grow too large

    @property
    def roughest(self) -> Refinement:
        return self.rougher.roughest if self.rougher else self


def refinement(scale: Scale, tally: ValueCounts, only_points: bool = False) -> Refinement | None:
    """None if the ranges will do as they are."""
    if scale.size < 2:
        return None
    refiner = _RangeRefiner(scale, tally)
    fine = refiner.refinement(_COMMON, 0 if only_points else _ROUNDS, _MISFIT)
    if fine.scale.size > 2 * scale.size:
        # This keeps only the ends, and the points that matter most.
        rough = _RangeRefiner(scale, tally).refinement(_VERY_COMMON, 1, inf)
        fine = fine._replace(rougher=rough if rough.scale.ranges != scale.ranges else None)
    if only_points:
        return None if fine.scale.ranges == scale.ranges else fine
    for _ in range(_ROUNDS):
        if not refiner.split_tails():
            break
    if refiner.edges() != fine.scale.ranges:
        return refiner.finished()._replace(rougher=fine)
    return fine if fine.scale.ranges != scale.ranges or fine.errors.any() else None


def refined(variables: Iterable[Variable], finer: Mapping[str, Refinement]) -> list[Variable]:
    """The variables with the `finer` ranges, in their own tables and in their children's."""
    variables = list(variables)
    finer = _feasible_refinements(variables, finer)
    return [_with_finer_family(variable, finer) for variable in variables]


def refined_template(template: Network, finer: Mapping[str, Refinement]) -> Network:
    """For a plain network with its utilities, or for one step of a network over time."""
    # A step's belief spans the ranges of all its earlier selves, so those stay few.
    lagged = {base_of(name) for name in template if base_of(name) != name}
    finer = {n: fine.roughest if n in lagged else fine for n, fine in finer.items()}
    finer |= {name: finer[base_of(name)] for name in template if base_of(name) in finer}
    possible = _feasible_refinements(template.variables, finer)
    pinned = {base_of(name) for name in finer if possible.get(name) is not finer[name]} & lagged
    for utility in template.utilities:
        if utility.rule:
            pinned |= set(map(base_of, _named_by_state(utility.rule.as_formula())))
    finer = {name: ranges for name, ranges in possible.items() if base_of(name) not in pinned}
    utilities = []
    for utility in template.utilities:
        for axis, name in enumerate(utility.parents):
            if name in finer and not utility.rule and utility.values is not None:
                utility = utility._replace(values=utility.values.take(finer[name].owners, axis))
        utilities.append(utility)
    variables = [_with_finer_family(variable, finer) for variable in template.variables]
    return with_parts(template, variables, utilities)


def _named_by_state(formula: Expression) -> set[str]:
    return {part.value[0] for part in formula.walk() if part.operation == "finding"}


def _feasible_refinements(
    variables: Sequence[Variable], finer: Mapping[str, Refinement]
) -> dict[str, Refinement]:
    """The refinements that the variables can take.

    A range that a label names must stay as it is. Where a table would grow large, its variables get
    their rougher refinements.
    """
    finer = dict(finer)

    def entries(family: tuple[str, ...], table: Floats) -> int:
        return prod(finer[n].scale.size if n in finer else k for n, k in zip(family, table.shape))

    for variable in variables:
        family, table = (*variable.parents, variable.name), variable.table
        rule = variable.distribution
        if rule and rule.is_by_name and variable.row_groups():
            family, can_follow = (*_named_by_state(rule.row_formula()[0]), variable.name), False
        elif table is None:
            can_follow = variable.gives_number and not variable.row_groups()
        else:
            names = sorted(finer.keys() & family, key=lambda n: (-finer[n].scale.size, n))
            for name in names + names:  # A refinement has up to two rougher ones.
                if entries(family, table) > _LARGE and (rougher := finer[name].rougher):
                    finer[name] = rougher
            can_follow = entries(family, table) <= _MOST_ENTRIES
        if not can_follow:
            for name in family:
                finer.pop(name, None)
    return finer


def wide_ranges(variable: Variable, variables: Iterable[Variable]) -> Integers:
    """For each state, the wide range that it is a part of.

    The parts of a wide range are known by having equal rows in every child's table.
    """
    size = len(variable.states)
    rows = [
        np.moveaxis(child.table, child.parents.index(variable.name), 0).reshape(size, -1)
        for child in variables
        if variable.name in child.parents and child.table is not None
    ]
    if not rows:
        return np.arange(size)
    return np.append(0, (abs(np.diff(np.hstack(rows), axis=0)) > 1e-13).any(1).cumsum())


def _with_finer_family(variable: Variable, finer: Mapping[str, Refinement]) -> Variable:
    """The variable with a row for each fine range of a parent, and with its own fine ranges."""
    family, table = (*variable.parents, variable.name), variable.table
    if table is None or finer.keys().isdisjoint(family):
        return variable
    shape = table.shape
    for axis, name in enumerate(family):
        if name in finer:
            table = table.take(finer[name].owners, axis)
    refinement = finer.get(variable.name)
    if (statistics := variable.notes.learnt.statistics) and statistics.counts.size:
        owners = [finer[n].owners if n in finer else np.arange(k) for n, k in zip(family, shape)]
        state_counts = refinement.counts if refinement else None
        statistics = with_groups(statistics, shape, owners, state_counts)
        if refinement and refinement.errors.any():
            statistics = statistics._replace(range_errors=refinement.errors)
        variable = variable.with_statistics(statistics)
    if refinement:
        domain = Domain(refinement.scale.names(), refinement.scale)
        variable, table = variable._replace(domain=domain), table * refinement.shares
    return variable.with_table(table)


class _UsedRanges(NamedTuple):
    """The ranges that hold cases, each with its spread."""

    firsts: Integers  # the position of a range's first value
    ends: Integers  # the position after its last value
    lows: Floats
    highs: Floats
    rates: Floats
    cases_before: Floats
    cases: Floats

    def cases_below(self, numbers: Floats, ranges: Integers) -> Floats:
        """How many cases the spreads put below these numbers, which lie in these ranges."""
        arguments = self.lows[ranges], self.highs[ranges], self.rates[ranges]
        with np.errstate(all="ignore"):
            shares = SPREAD.tail(numbers, False, *arguments)
        cases: Floats = self.cases_before[ranges] + self.cases[ranges] * shares
        return cases


class _RangeRefiner:
    """Edges that are being improved. A whole number is taken to fill the unit above it."""

    def __init__(self, scale: Scale, tally: ValueCounts) -> None:
        self._scale, self._tally, self._unit = scale, tally, float(scale.is_whole)
        self._cuts, self._points = set(scale.ranges), set[float]()
        self._isolated = set[int]()
        self._cases_below = np.append(0, tally.masses.cumsum())
        self.total = float(self._cases_below[-1])

    def refinement(self, common: float, rounds: int, tolerated: float) -> Refinement:
        """A value with the share `common` is a point, and a misfit of `tolerated` may stay."""
        if not self._scale.is_whole:
            is_common = self._tally.masses >= max(common * self.total, 2 * _FEW)
            for position in np.flatnonzero(is_common).tolist():
                self.isolate(position)
        for _ in range(rounds):
            edges = self.edges()
            self.improve(tolerated)
            if self.edges() == edges:
                break
        return self.finished()

    def edges(self) -> tuple[float, ...]:
        return tuple(sorted([*self._cuts | self._points, *self._points]))

    def isolate(self, position: int) -> None:
        """Give a value a range of its own, whose edges replace the wide ranges' edges beside it."""
        if position in self._isolated:
            return
        self._isolated.add(position)
        values = self._tally.values
        value = float(values[position])
        before, after = values[max(position - 1, 0)], values[min(position + 1, len(values) - 1)]
        self._cuts -= {edge for edge in self._scale.ranges if before + self._unit < edge < after}
        if self._scale.is_whole:
            self._cuts |= {value, value + 1}
        else:
            self._cuts.add(value)
            self._points.add(value)
            if position + 1 < len(values) and after in self._scale.ranges:
                # The next range can start at the point, since no case lies between.
                self._cuts.discard(after)

    def improve(self, tolerated: float) -> None:
        """Mend the worst fault of each range."""
        (values, masses), below, unit = self._tally, self._cases_below, self._unit
        used = self._used_ranges()
        firsts, ends, lows, highs = used.firsts, used.ends, used.lows, used.highs
        weights, is_single, spread_below = used.cases.copy(), ends - firsts == 1, used.cases_below
        is_point = is_single & ((weights >= _FEW) | self._scale.is_whole)
        for position in firsts[is_point].tolist():
            self.isolate(position)

        # An open end is closed if its spread puts cases beyond the extremes, or across zero.
        extremes = np.array([values[0], 0, values[-1] + unit, unit])
        beyond = abs(
            spread_below(extremes, np.array([0, 0, -1, -1])) - [0, 0, self.total, self.total]
        )
        most = _STRAY * self.total
        is_open = np.isinf([lows[0], highs[-1]]) & ~is_point[[0, -1]]
        if is_open[0] and (beyond[0] > max(most, _FEW) or (values[0] >= 0 and beyond[1] > most)):
            self._cuts.add(self._outer_edge(values[0], -(highs[0] - values[0]) / 20))
            weights[0] = 0  # It is judged again with its new end.
        if is_open[1] and (beyond[2] > max(most, _FEW) or (values[-1] < 0 and beyond[3] > most)):
            self._cuts.add(self._outer_edge(values[-1], (values[-1] - lows[-1]) / 20))
            weights[-1] = 0

        # A range is split where its cumulative distribution differs most from that of the cases.
        levels = np.linspace(0, self.total, _PROBES)
        probes = np.unique(below[1:-1].searchsorted(levels))
        ranges = ends.searchsorted(probes, "right")
        misfits = self._misplaced(used, probes)
        # A range's cases stray from any smooth spread by about the root of their number.
        allowed = np.maximum(tolerated * self.total, 1.2 * np.sqrt(weights) + _FEW)
        is_judged = ~is_single & (weights > 0)
        for misfit in np.unique(ranges[(misfits > allowed[ranges]) & is_judged[ranges]]):
            worst = int(probes[np.where(ranges == misfit, misfits, -1).argmax()])
            if masses[worst] > allowed[misfit] / 2:
                self.isolate(worst)
            else:
                self._cuts.add(self._edge_near(worst, float(allowed[misfit]) / 4))

    def split_tails(self) -> bool:
        """Split each range that gets a tail's cases wrong by over about one standard error.

        Returns whether there was such a range.
        """
        values, below, used = self._tally.values, self._cases_below, self._used_ranges()
        if _TAIL * self.total <= _FEW:
            return False
        depths = np.geomspace(_FEW, _TAIL * self.total, _TAIL_PROBES)
        probes = np.unique(below[1:-1].searchsorted(np.append(depths, self.total - depths)))
        ranges = used.ends.searchsorted(probes, "right")
        # Tied cases may count on either side of their value, since no further edge would part them.
        misfits = np.maximum(
            used.cases_below(values[probes], ranges) - below[probes + 1],
            below[probes] - used.cases_below(values[probes] + self._unit, ranges),
        )
        beyond = np.minimum(below[probes + 1], self.total - below[probes])
        allowed = np.maximum(0.7 * np.sqrt(beyond), _TAIL_MISFIT * beyond)
        ratios = np.where(probes > used.firsts[ranges], misfits / allowed, 0)
        cut_count = len(self._cuts)
        for misfit in np.unique(ranges[ratios > 1]):
            worst = int(probes[np.where(ranges == misfit, ratios, 0).argmax()])
            # Any edge between this value and the one before it leaves cases on both sides.
            quarter = values[worst] / 4 - values[worst - 1] / 4
            edge = self._roundest(values[worst - 1] + quarter, values[worst] - quarter)
            if values[worst - 1] < edge <= values[worst]:
                self._cuts.add(float(ceil(edge)) if self._scale.is_whole else edge)
        return len(self._cuts) > cut_count

    def _used_ranges(self) -> _UsedRanges:
        edges, below = np.array(self.edges()), self._cases_below
        firsts, ends = self._spans(edges)
        is_used = firsts < ends
        lows, highs = edges[:-1][is_used], edges[1:][is_used]
        firsts, ends = firsts[is_used], ends[is_used]
        means = self._tally.means(firsts, self._scale.has_dates) + self._unit / 2
        rates = _rough_rates(lows, highs, means)
        cases = below[ends] - below[firsts]
        return _UsedRanges(firsts, ends, lows, highs, rates, below[firsts], cases)

    def _misplaced(self, used: _UsedRanges, probes: Integers) -> Floats:
        """How many cases the spreads put on the wrong side of the value at each position."""
        values, below = self._tally.values[probes], self._cases_below
        ranges = used.ends.searchsorted(probes, "right")
        misplaced: Floats = np.maximum(
            abs(used.cases_below(values, ranges) - below[probes]),
            abs(used.cases_below(values + self._unit, ranges) - below[probes + 1]),
        )
        return misplaced

    def _spread_errors(self) -> Floats:
        """For each range with cases, the root of its Cramér-von Mises distance beyond chance."""
        used, shares = self._used_ranges(), (np.arange(_RANGE_PROBES) + 0.5) / _RANGE_PROBES
        levels = used.cases_before[:, None] + used.cases[:, None] * shares
        cases = np.maximum(used.cases, 1)
        squares = self._misplaced(used, self._cases_below[1:-1].searchsorted(levels)) ** 2
        distances = squares.mean(1) / cases**2 / np.mean(shares * (1 - shares))
        is_judged = (used.ends - used.firsts > 1) & (distances > 1 / cases)
        return np.sqrt(np.where(is_judged, distances - 1 / cases, 0)).round(2)

    def finished(self) -> Refinement:
        """The present edges as a refinement, with each range's mean and share."""
        scale, (values, masses) = self._scale, self._tally
        edges = np.array(self.edges())
        firsts, ends = self._spans(edges)
        is_used = firsts < ends
        # A range without cases is even, or if it is open, fades over about the column's width.
        width = 10.0 ** floor(log10((values[-1] - values[0]) / 2))
        width = max(width, self._unit)
        means = edges[:-1] / 2 + (edges[1:] - self._unit) / 2
        means[[0, -1]] = edges[1] - self._unit - width, edges[-2] + width
        if scale.has_dates:
            means = np.array([rounded(mean, 1) for mean in means])
        else:
            means = np.array([float(f"{mean:.15g}") for mean in means])
        means[is_used] = self._tally.means(firsts[is_used], scale.has_dates)
        means = means.clip(edges[:-1], edges[1:])
        owners = np.searchsorted(scale.ranges[1:-1], means, "right")
        weights = np.zeros(len(means))
        weights[is_used] = np.add.reduceat(masses, firsts[is_used])
        weights = np.maximum(weights, _UNSEEN * min(1, self.total / len(values)))
        errors = np.zeros(len(means))
        errors[is_used] = self._spread_errors()
        return Refinement(
            scale._replace(ranges=self.edges(), means=tuple(means.tolist())),
            owners,
            weights / np.bincount(owners, weights)[owners],
            weights,
            errors,
        )

    def _spans(self, edges: Floats) -> tuple[Integers, Integers]:
        """The position of each range's first value, and the one after its last."""
        positions = self._tally.values.searchsorted(edges)
        positions[1:] += edges[1:] == edges[:-1]
        return positions[:-1], positions[1:]

    def _outer_edge(self, extreme: float, margin: float) -> float:
        """A round edge just outside the cases, and on their side of zero."""
        if self._scale.is_whole:
            return float(extreme + 1 if margin >= 0 else extreme)
        if margin < 0:
            return self._roundest(max(extreme + margin, 0 if extreme >= 0 else -inf), extreme)
        farthest = min(extreme + margin, 0 if extreme < 0 else inf)
        return self._roundest(np.nextafter(extreme, inf), farthest)

    def _edge_near(self, position: int, cases: float) -> float:
        """A round edge that passes no more than so many cases on its way from a value."""
        values = self._tally.values
        levels = self._cases_below[position] + np.array(
            [-cases, cases + self._tally.masses[position]]
        )
        distances = abs(values[self._cases_below[1:-1].searchsorted(levels)] - values[position])
        reach = min(distances[distances > 0], default=0.0)
        edge = self._roundest(values[position] - reach, values[position] + reach)
        return float(ceil(edge)) if self._scale.is_whole else edge

    def _roundest(self, low: float, high: float) -> float:
        if not self._scale.has_dates or low <= 0 <= high:
            return roundest(low, high)
        numbers = (rounded(low / 2 + high / 2, seconds) for seconds in (86_400, 3600, 60, 1, 1e-6))
        return next((number for number in numbers if low <= number <= high), float(low))


def _rough_rates(lows: Floats, highs: Floats, means: Floats) -> Floats:
    """The spreads' rates within 2%, without the search that the exact ones take.

    They invert the Langevin function, here by Jedynak's approximation (2015).
    """
    with np.errstate(all="ignore"):
        depths = np.minimum(means - lows, highs - means)
        lean = 1 - 2 * depths / (highs - lows)
        steepness = lean * (3 - 2.6 * lean + 0.7 * lean**2) / (1 + 0.1 * lean) / depths
    rates: Floats = np.where(means - lows <= highs - means, steepness, -steepness)
    return rates
