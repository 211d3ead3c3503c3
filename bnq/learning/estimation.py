"""From statistics to a network's numbers, sparing what the cases do not speak against."""

from heapq import nlargest
from itertools import chain, islice
from math import inf
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from bnq.errors import FileError, counted, listing, note
from bnq.learning.counting import Tallies
from bnq.learning.em import TOLERANCE, AcceleratedEM, Expects, Iterate
from bnq.learning.tables.information import with_missing_information
from bnq.learning.tables.priors import Prior, TablePriors
from bnq.model.factors import Floats, Integers
from bnq.model.network import Network, with_parts
from bnq.runtime.budget import Budget

_UNSUPPORTED = 1e-3  # a row that is credited with less than this share of a case
_FLAT = 1e-11  # a smaller slope, for each case, is rounding
_LEEWAY = 1e-6  # lets a 0 be wrong, to find the ones that have to be
_MOST_NAMED = 4  # variables that get a line in a note
# Where only chance sets hidden states apart, EM takes a few steps from each of many random starts.
# The best few take some more, and the best of those runs to the end.
_STARTS, _FIRST_STEPS, _FINALISTS, _SECOND_STEPS = 16, 8, 3, 12
_STEPS_BEFORE_PRIORS, _MOST_PRIORS = 2, 40
_SETTLED_PRIOR = 0.05  # squared standard errors, by which a new smooth model moves a table
_NOISE_IN_COUNTED, _NOISE_IN_WRITTEN, _NOISE_IN_BLANK = 0.01, 0.05, 0.8  # at the start of EM
_UNSETTLED = 0.02  # so far from a maximum, the likelihood's curvature gives no interval


class FitResult(NamedTuple):
    network: Network
    log_likelihood: float | None  # None if a table that is kept makes a case impossible


class _Run:
    """One run of EM, which can be taken up again."""

    def __init__(self, em: AcceleratedEM, point: Iterate, iterations: int) -> None:
        self.em, self.latest = em, point
        self.passes, self._iterations = 1, iterations

    def advanced(self, steps: int, budget: Budget, tolerated: float = 0.0) -> Self:
        """Itself, after so many more steps, or fewer once its distance is `tolerated`."""
        points = islice(self.em.steps(self.latest), min(steps, self._iterations - self.passes))
        while self.em.distance(self.latest) > tolerated and (point := next(points, None)):
            budget.report("EM iterations", self.passes, None)
            self.latest, self.passes = point, self.passes + 1
        return self


def _objective(run: _Run) -> float:
    return run.latest.objective


class TableEstimator:
    """Each row of each table in proportion to its counts plus the prior's.

    A 0 in the network stays, and so a certain row does, unless a case contradicts it. A row that no
    case supports keeps the numbers that were written for it.
    """

    def __init__(self, tallies: Tallies, prior: Prior | None, kept: list[int]) -> None:
        """Without a `prior`, rows are drawn toward a smooth model of their parents."""
        self._parameters = parameters = tallies.parameters
        self._counts, self._direct, self._expect = tallies.sure, tallies.direct, tallies.expect
        self._place, self._contradictions = tallies.place, dict(tallies.contradictions)
        parameters.is_structural |= np.isin(
            parameters.owners, np.take(parameters.first_instances, np.array(kept, int))
        )
        self._was_zero = (parameters.written == 0) & ~parameters.per_entry(parameters.is_structural)
        self._is_zero = self._was_zero & (self._direct == 0)
        self._priors = TablePriors(parameters, prior)
        self._passes = 0  # through the cases, by EM

    def fitted(self, iterations: int, seed: int, budget: Budget, has_hidden: bool) -> FitResult:
        """The network with its learnt tables. EM runs only if some cases have gaps."""
        parameters, counts, expect = self._parameters, self._counts, self._expect
        rng, distance = np.random.default_rng(seed) if expect else None, 0.0
        if expect and rng:
            counts, distance = self._by_em(expect, iterations, rng, budget, has_hidden)
        elif counts.any():
            self._priors.fit(counts, self._is_zero)
        else:
            raise FileError(
                "No case has both a value and a weight. There is nothing to learn from."
            )
        is_open, is_supported = self._is_open(), self._is_supported(counts)
        is_learnt = is_open & (is_supported | self._priors.fills_empty_rows)
        self._report_zeros()
        self._report_unsupported(is_open & ~is_supported, is_learnt)
        numbers = parameters.normalised(counts + self._priors.counts, is_learnt)
        statistics = self._priors.statistics(counts, is_open, is_learnt)
        network = parameters.network_with(numbers)
        is_counted = self._counts > 0
        with np.errstate(divide="ignore"):
            log_likelihood = float(self._counts[is_counted] @ np.log(numbers[is_counted]))
        variables = list(network.variables)
        for node, record in statistics.items():
            variables[node] = variables[node].with_statistics(
                record if distance < _UNSETTLED else None
            )
        if expect and rng:
            expected, logs = expect(numbers)
            log_likelihood += float(expect.weights @ logs)
            if distance < _UNSETTLED:
                inferred = parameters.row_sums(abs(counts - self._direct)) * is_learnt
                variables = with_missing_information(
                    variables, expect, numbers, expected, inferred, self._passes, rng
                )
        return FitResult(
            with_parts(network, variables, network.utilities),
            round(log_likelihood, 4) if log_likelihood > -inf else None,
        )

    def _is_supported(self, counts: Floats) -> Any:
        """For each row, whether any case counts toward it."""
        parameters = self._parameters
        support, most = parameters.row_sums(counts), np.zeros(len(parameters.network))
        np.maximum.at(most, parameters.owners, support)
        is_supported = support > _UNSUPPORTED * np.minimum(most, 1)[parameters.owners]
        return is_supported | self._is_contradicted()

    def _is_open(self) -> Any:
        """The rows that may be learnt."""
        parameters = self._parameters
        return (parameters.row_sums(1.0 * ~self._is_zero) > 1) & ~parameters.is_structural

    def _is_contradicted(self) -> Any:
        """The rows that have lost a 0."""
        return self._parameters.row_sums(1.0 * (self._was_zero & ~self._is_zero)) > 0

    def _by_em(
        self, expect: Expects, iterations: int, rng: Generator, budget: Budget, has_hidden: bool
    ) -> tuple[Floats, float]:
        """The expected counts, and how far a probability could still be from where it settles."""
        best = self._new_run(expect, iterations, rng)
        if has_hidden and self._is_unguided().any():
            others = (self._new_run(expect, iterations, rng) for _ in range(_STARTS - 1))
            tried = (run.advanced(_FIRST_STEPS, budget) for run in chain([best], others))
            finalists = nlargest(_FINALISTS, tried, key=_objective)
            best = max((a.advanced(_SECOND_STEPS, budget) for a in finalists), key=_objective)
            self._passes = _STARTS * min(_FIRST_STEPS, iterations)

        if self._priors.is_smooth:
            self._settle_priors(best, budget)
        # A smooth prior rests on the path that EM took, so further digits would mean nothing.
        tolerated = TOLERANCE if self._priors.is_smooth and not has_hidden else 0.0
        best.advanced(iterations, budget, tolerated)
        budget.report("EM iterations", 1, 1)
        self._passes += best.passes
        if (distance := best.em.distance(best.latest)) > tolerated:
            note(
                f"EM stopped after {counted(iterations, 'iteration')}, while a probability could "
                f"still be off by {distance:.2g}."
                + (" So answers will have no interval." if distance >= _UNSETTLED else ""),
                "Raise {iterations} to let it settle.",
            )
        return self._expected_counts(best), distance

    def _expected_counts(self, run: _Run) -> Floats:
        """Without the prior's counts."""
        counts: Floats = np.maximum(run.latest.counts - self._priors.counts, 0)
        return counts

    def _settle_priors(self, run: _Run, budget: Budget) -> None:
        """Fit the smooth models to the expected counts, between steps of EM, until they stay put.

        They start from the cases that show a whole family, which many gaps can make very few.
        """
        parameters = self._parameters
        run.advanced(_STEPS_BEFORE_PRIORS, budget)
        for _ in range(_MOST_PRIORS):
            run.advanced(1, budget)
            self._priors.refit(self._expected_counts(run), self._is_zero)
            before = run.latest
            run.latest = run.em.with_fixed_counts(before, self._counts + self._priors.counts)
            old, new = (parameters.normalised(p.counts, True) for p in (before, run.latest))
            cases = parameters.per_entry(parameters.row_sums(self._expected_counts(run)))
            # For each table, this is the squared length of its move, in standard errors.
            squares = parameters.row_sums(cases * (new - old) ** 2 / (new + old + 1e-300) * 2)
            if parameters.per_variable(squares).max() < _SETTLED_PRIOR:
                break

    def _new_run(self, expect: Expects, iterations: int, rng: Generator) -> _Run:
        """A run from a random start. It first gives up any zeros that make a case impossible."""
        parameters, start = self._parameters, self._starting_point(rng)
        while True:
            numbers = parameters.normalised(np.where(self._is_zero, 0, start), self._is_open())
            expected, logs = expect(numbers)
            if logs.min() > -inf:
                break
            self._release(expect, np.flatnonzero(logs == -inf), numbers)
        # The start is random, so the likelihood is flat there only in rows that it never needs.
        size = parameters.row_sums(expected)
        slope = parameters.row_sums(abs(expected - parameters.per_entry(size) * numbers))
        direct = parameters.row_sums(self._direct)
        is_informed = (direct > 0) | (slope > _FLAT * size) | self._is_contradicted()
        self._priors.fit(self._direct, self._is_zero)
        prior = self._priors.counts
        fixed_counts, direct = self._counts + prior, direct + parameters.row_sums(prior)
        em = AcceleratedEM(
            expect, fixed_counts, direct, self._is_open() & is_informed, self._is_zero
        )
        return _Run(em, em.iterate(numbers, expected, logs), iterations)

    def _is_unguided(self) -> Any:
        """The variables to learn that have neither whole families in the cases nor numbers."""
        parameters = self._parameters
        is_counted = parameters.per_variable(parameters.row_sums(self._direct)) > 0
        return (parameters.per_variable(self._is_open()) > 0) & ~is_counted & ~parameters.is_written

    def _starting_point(self, rng: Generator) -> Floats:
        """Numbers without zeros, so that only a 0 that is kept can make a case impossible.

        The states of a hidden variable stay alike unless something sets them apart: the network's
        own numbers if it has any, which also keeps the states' meaning, or else chance.
        """
        parameters = self._parameters
        is_counted = parameters.per_variable(parameters.row_sums(self._direct)) > 0
        # The less there is to go by, the larger is the share of noise in a variable's rows.
        noise_share = np.where(parameters.is_written, _NOISE_IN_WRITTEN, _NOISE_IN_BLANK)
        noise_share[is_counted] = _NOISE_IN_COUNTED
        base = parameters.normalised(self._direct + 1, is_counted[parameters.owners])
        noise = parameters.normalised(rng.exponential(size=len(parameters.written)), is_learnt=True)
        perturbed: Floats = base + parameters.per_entry(noise_share[parameters.owners]) * (
            noise - base
        )
        return perturbed

    def _release(self, expect: Expects, impossible: Integers, numbers: Floats) -> None:
        """Give up the zeros that these impossible cases are likeliest to have broken."""
        parameters = self._parameters
        loose = parameters.normalised(numbers + _LEEWAY * self._is_zero, True)
        broken = np.where(self._is_zero, expect.for_cases(impossible)(loose)[0], 0)
        if not broken.any():
            raise FileError(
                f"A case is impossible in this network, whatever is learnt: "
                f"{self._place(impossible[0])}. Correct it or drop it."
            )
        is_released = broken >= broken.max() / 2
        self._is_zero &= ~is_released
        owners = parameters.per_entry(parameters.owners)
        for entry in np.flatnonzero(is_released).tolist():
            named = owners[list(self._contradictions)]
            if len(named) < _MOST_NAMED and owners[entry] not in named:
                case = _likeliest_case(expect, impossible, loose, entry)
                self._contradictions[entry] = self._place(case)

    def _report_zeros(self) -> None:
        """Note which written zeros stayed, and which the cases contradicted."""
        parameters = self._parameters
        names = np.array(parameters.network.nodes.names.names, object)
        stayed, released = (
            parameters.per_variable(parameters.row_sums(1.0 * entries)).astype(int)
            for entries in (self._is_zero, self._was_zero & ~self._is_zero)
        )
        is_learnt = parameters.per_variable(self._is_open()) > 0
        if certain := listing(names[(stayed > 0) & ~is_learnt]):
            note(f"Kept the table of {certain}: every row is certain, and no case contradicts it.")
        if with_zeros := listing(names[(stayed > 0) & is_learnt]):
            note(f"Kept each 0 that no case contradicts in the table of {with_zeros}.")
        lines = {}
        for entry, place in sorted(self._contradictions.items()):
            if self._was_zero[entry]:
                row = parameters.row_of(entry)
                label = parameters.label(row, entry - parameters.starts[row])
                node = parameters.owners[row]
                lines[node] = f"{label}, by {place}{_and_more(released[node])}"
        if released.any():
            note(
                "Some cases contradict a probability of 0, so it was learnt:"
                + self._listed(lines, np.flatnonzero(released))
            )

    def _report_unsupported(self, is_unsupported: Any, is_learnt: Any) -> None:
        """Note the rows that no case supports, and where their numbers came from."""
        parameters, rows = self._parameters, np.flatnonzero(is_unsupported)
        nodes, firsts, counts = np.unique(parameters.owners[rows], True, return_counts=True)
        lines = {
            node: parameters.label(row) + _and_more(count)
            for node, row, count in zip(nodes[:_MOST_NAMED], rows[firsts], counts)
        }
        if lines:
            is_written = parameters.is_written[parameters.owners[rows]]
            if is_learnt[rows].all():
                outcome = "They follow the pattern of the other rows:"
            elif is_learnt[rows].any():
                outcome = "Kept the network's own numbers there, or followed the other rows:"
            elif is_written.any():
                outcome = (
                    "Kept the network's own numbers there, or equal chances where it has none:"
                )
            else:
                outcome = "The states have equal chances there:"
            note(
                f"No case supports {counted(len(rows), 'row')} of the tables. {outcome}"
                + self._listed(lines, nodes)
            )

    def _listed(self, lines: dict[int, str], nodes: Integers) -> str:
        """The first few variables' lines, and then the names of the other `nodes`."""
        shown, names = list(lines)[:_MOST_NAMED], self._parameters.network.nodes.names.names
        text = "".join(f"\n  {lines[node]}" for node in shown)
        others = listing((names[node] for node in nodes if node not in shown), 6)
        return f"{text}\n  and rows of {others}" if others else text


def _and_more(count: int) -> str:
    return f" (and {count - 1:,} more)" if count > 1 else ""


def _likeliest_case(expect: Expects, cases: Integers, numbers: Floats, entry: int) -> int:
    """A case that counts toward this entry, by bisection: an E-step gives only their sum."""
    while len(cases) > 1:
        halves = np.array_split(cases, 2)
        cases = max(halves, key=lambda half: expect.for_cases(half)(numbers)[0][entry] / len(half))
    return int(cases[0])
