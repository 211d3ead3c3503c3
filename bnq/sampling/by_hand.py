"""Samples drawn with given random numbers, one for each variable, as in a textbook's exercise.

The usual samplers draw blocks of samples from bits, and skip what they can. Here every variable
takes its turn and its number, so that the result can be checked with a pencil.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from heapq import heapify, heappop, heappush
from itertools import accumulate
from math import exp, fsum, inf, log
from typing import TYPE_CHECKING, Any, NamedTuple

from bnq.errors import QueryError, counted, listing, note
from bnq.exact import Solver, answer_exactly
from bnq.methods import METHODS
from bnq.model.graph import children_of
from bnq.model.network import Network, require_direction
from bnq.presenting import presented
from bnq.query.answers import Marginals
from bnq.query.evidence import Evidence, resolve
from bnq.query.notation import Term
from bnq.query.reading import every_posterior
from bnq.runtime.budget import check_time
from bnq.sampling.stream import WEIGHT_COLUMNS, needs_numbers, require_free_weight_columns

if TYPE_CHECKING:
    import pyarrow

_METHODS = ("prior", "rejection", "lw", "gibbs")
_ROUNDING = 1e-12  # so that 0.1 + 0.2 does not pass 0.3


class HandStep(NamedTuple):
    """What happened to one variable.

    `action` is "drawn", "observed" by likelihood weighting, or "set" from outside.
    """

    action: str
    variable: str
    state: str
    given: dict[str, str]
    probabilities: dict[str, float]  # of each state, given those; empty if it was set
    number: float | None = None


class HandSample(NamedTuple):
    """One sample, with the steps that made it."""

    states: dict[str, str]
    steps: list[HandStep]
    is_kept: bool = True  # False if it disagrees with the evidence
    log_weight: float | None = None

    def to_dict(self) -> dict[str, Any]:
        fields = {"states": self.states, "steps": [step._asdict() for step in self.steps]}
        weight = {} if self.log_weight is None else {"weight": exp(self.log_weight)}
        return fields | {"kept": self.is_kept} | weight


@presented
class HandSamples(NamedTuple):
    """Every sample that was finished, with the rejected ones."""

    method: str
    given: list[str]
    samples: list[HandSample]

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"samples": [sample.to_dict() for sample in self.samples]}

    def to_table(self) -> pyarrow.Table:
        """A row for each sample that is kept."""
        import pyarrow as pa

        kept = [sample for sample in self.samples if sample.is_kept]
        names = list(self.samples[0].states)
        columns = [pa.array([row.states[name] for row in kept], pa.string()) for name in names]
        if METHODS[self.method].is_weighted:
            logs = [sample.log_weight or 0.0 for sample in kept]
            columns += [pa.array(list(map(exp, logs))), pa.array(logs)]
            names += WEIGHT_COLUMNS
        return pa.table(columns, names)

    def to_pandas(self) -> Any:
        return self.to_table().to_pandas()


class _OutOfNumbersError(Exception):
    """Its argument is the variable that needed one."""


def sample_by_hand(
    solver: Solver,
    evidence: Evidence,
    numbers: str | Sequence[float],
    method: str | None,
    n: int | None,
    start: Evidence | None,
) -> HandSamples:
    """Draws `n` samples or, without `n`, as many as the numbers allow."""
    method = _checked_method(solver.network, evidence, method, start)
    if evidence.terms and solver.is_ruled_out(evidence):
        raise solver.impossible(evidence)
    sampler = _HandSampler(solver, evidence, _read_numbers(numbers))
    draw: Callable[[], HandSample] = partial(sampler.forward, method)
    if start:
        sampler.start_at(start)
        draw = sampler.sweep
    samples, kept = list[HandSample](), 0
    while kept != n and (sampler.numbers or n):
        left = len(sampler.numbers)
        try:
            samples.append(draw())
        except _OutOfNumbersError as error:
            cause = f"The numbers ran out at {error.args[0]}, in sample {len(samples) + 1:,}."
            if n or not samples:
                each = counted(sampler.numbers_per_sample(method), "number")
                advice = "Give more, or lower {n}." if kept else "Give more."
                raise QueryError(f"{cause} Each sample takes {each}.", advice) from None
            note(f"{cause} That sample is left out.")
            break
        if len(sampler.numbers) == left:
            raise QueryError("Every variable is given, so there is nothing to draw.")
        if samples[-1].is_kept:
            kept += 1
    if sampler.numbers:
        unused = listing(f"{number:g}" for number in reversed(sampler.numbers))
        note(f"Left over after {counted(len(samples), 'sample')}: {unused}.")
    if not kept:
        note("Every sample disagreed with the evidence, so none is kept.")
    return HandSamples(method, list(map(str, evidence.terms)), samples)


def _read_numbers(numbers: str | Sequence[float]) -> list[float]:
    items: Sequence[str | float]
    if isinstance(numbers, str):
        items = numbers.replace(",", " ").split()
    else:
        items = list(numbers) if isinstance(numbers, Iterable) else [numbers]
    if not items:
        raise QueryError("There are no random numbers. Give some, as in 0.15,0.95.")
    values = []
    for place, item in enumerate(items, 1):
        try:
            values.append(float(item))
        except (TypeError, ValueError, OverflowError):
            values.append(inf)
        if not 0 <= values[-1] < 1:
            raise QueryError(
                f"Random number {place:,} is {str(item)[:40]!r}. Each must be at least 0 and below "
                "1, with commas between them, as in 0.15,0.95."
            )
    return values


def _checked_method(
    network: Network, evidence: Evidence, method: str | None, start: Evidence | None
) -> str:
    """The method to use. It refuses whatever cannot be drawn with one number for each variable."""
    require_direction(network, "Sampling with given numbers")
    if needs_numbers(network, evidence):
        raise QueryError(
            "Given numbers choose among states, and this network has formulas that give numbers. "
            "Sample it with a seed."
        )
    for term in [*evidence.terms, *(start.terms if start else ())]:
        if term.operator not in ("=", "do"):
            raise QueryError(
                f"With given numbers a finding is one state, as in X=x, and not {term}."
            )
    undecided = [network.variables[n].name for n in network.decisions if n not in evidence.observed]
    if undecided:
        raise QueryError(f"A decision is not drawn, so give {listing(undecided)} as evidence.")
    has_findings = bool(evidence.observed.keys() - evidence.forced)
    if method is None and not has_findings:
        method = "prior"
    if method not in _METHODS or (method == "prior" and has_findings):
        raise QueryError(
            "Given numbers are for prior sampling without evidence, and for rejection sampling, "
            "likelihood weighting and Gibbs sampling.",
            "Use {method:rejection}, or {method:lw}, or {method:gibbs}.",
        )
    if method == "gibbs" and not start:
        raise QueryError("Gibbs sampling needs the states to begin with.", "Give them as {start}.")
    if method != "gibbs" and start:
        raise QueryError("Only Gibbs sampling has a start.", "Drop {start}, or use {method:gibbs}.")
    if METHODS[method].is_weighted:
        require_free_weight_columns(method, network.variables)
    return str(method)


def _parents_first(parents: Sequence[Sequence[int]]) -> Iterator[int]:
    """A topological order that keeps to the order of the file wherever it can."""
    children, waiting = children_of(parents), list(map(len, parents))
    ready = [node for node, count in enumerate(waiting) if not count]
    heapify(ready)
    while ready:
        yield (node := heappop(ready))
        for child in children[node]:
            waiting[child] -= 1
            if not waiting[child]:
                heappush(ready, child)


class _HandSampler:
    """Holds the current state of each variable, and the numbers that are still to be used."""

    def __init__(self, solver: Solver, evidence: Evidence, numbers: list[float]) -> None:
        self._solver, self._forced = solver, evidence.forced
        self._variables = variables = solver.network.variables
        self._parents = [
            () if node in evidence.forced else solver.network.nodes.parents_of(node)
            for node in range(len(variables))
        ]
        self._children, self._order = children_of(self._parents), [*_parents_first(self._parents)]
        self._observed = self._state_names(evidence.observed)
        self._states = dict(self._observed)
        self.numbers = numbers[::-1]  # those that are left, with the next one last

    def numbers_per_sample(self, method: str) -> int:
        fixed = self._forced if method == "rejection" else self._observed
        return len(self._variables) - len(fixed)

    def forward(self, method: str) -> HandSample:
        """One sample by prior sampling, rejection sampling or likelihood weighting."""
        steps, factors = [], []
        for node in self._order:
            name = self._variables[node].name
            if node in self._forced:
                steps.append(HandStep("set", name, self._observed[node], {}, {}))
                continue
            row, given = (
                self._distribution(node, self._states),
                self._current_states(self._parents[node]),
            )
            if method == "lw" and node in self._observed:
                factors.append(row[self._observed[node]])
                steps.append(HandStep("observed", name, self._observed[node], given, row))
            else:
                steps.append(self._draw(node, given, row))
        log_weight = fsum(map(_log, factors)) if method == "lw" else None
        is_kept = self._observed.items() <= self._states.items()
        return HandSample(
            self._current_states(range(len(self._variables))), steps, is_kept, log_weight
        )

    def start_at(self, start: Evidence) -> None:
        """Sets the states from which Gibbs sampling begins."""
        if start.likelihoods:
            raise QueryError("The start gives a variable two states. Keep one of them.")
        states = self._state_names(start.observed)
        self._states = states | self._observed
        lacking = [v.name for node, v in enumerate(self._variables) if node not in self._states]
        if lacking:
            raise QueryError(f"The start needs one state for {listing(lacking)}.")
        if not states.items() <= self._states.items():
            raise QueryError("The start disagrees with the evidence. Leave the findings out of it.")
        for node in [node for node in self._order if node not in self._forced]:
            if not self._distribution(node, self._states)[self._states[node]]:
                finding = Term(self._variables[node].name, "=", (self._states[node],))
                raise QueryError(f"The start cannot happen, since it rules out {finding}.")

    def sweep(self) -> HandSample:
        """Each variable that is not given is drawn again, given its Markov blanket."""
        steps = []
        for node in [node for node in self._order if node not in self._observed]:
            family, logs = [node, *self._children[node]], {}
            for state in self._variables[node].states:
                states = self._states | {node: state}
                logs[state] = fsum(_log(self._distribution(n, states)[states[n]]) for n in family)
            weights = {state: exp(value - max(logs.values())) for state, value in logs.items()}
            row = {state: weight / fsum(weights.values()) for state, weight in weights.items()}
            blanket = {near for n in family for near in (n, *self._parents[n])} - {node}
            steps.append(self._draw(node, self._current_states(sorted(blanket)), row))
        return HandSample(self._current_states(range(len(self._variables))), steps)

    def _draw(self, node: int, given: dict[str, str], row: dict[str, float]) -> HandStep:
        """Takes the first state whose running total passes the next number."""
        name = self._variables[node].name
        if not self.numbers:
            raise _OutOfNumbersError(name)
        number, possible = self.numbers.pop(), [state for state, p in row.items() if p]
        totals = zip(possible, accumulate(row[state] for state in possible))
        passing = (state for state, total in totals if total > number * (1 + _ROUNDING))
        self._states[node] = next(passing, possible[-1])
        return HandStep("drawn", name, self._states[node], given, row, number)

    def _distribution(self, node: int, states: Mapping[int, str]) -> dict[str, float]:
        """The chance of each of the node's states, given these states of its parents."""
        check_time()
        variables, network = self._variables, self._solver.network
        variable, parents = variables[node], self._parents[node]
        if variable.distribution and (table := variable.distribution.table) is not None:
            case = tuple(variables[parent].states.index(states[parent]) for parent in parents)
            return dict(zip(variable.states, table[case].tolist()))
        # A gate with many parents has no one table, but a query gives any of its rows.
        terms = [Term(variables[parent].name, "do", (states[parent],)) for parent in parents]
        query = every_posterior(network, (node,), resolve(network, terms))
        answer = answer_exactly(self._solver, query._replace(everything=False))
        assert isinstance(answer, Marginals)
        return answer.marginals[variable.name]

    def _state_names(self, states: Mapping[int, int]) -> dict[int, str]:
        return {node: self._variables[node].states[state] for node, state in states.items()}

    def _current_states(self, nodes: Sequence[int]) -> dict[str, str]:
        return {self._variables[node].name: self._states[node] for node in nodes}


def _log(p: float) -> float:
    return log(p) if p else -inf
