"""How an answer about numbers differs between the replicates of a fitted network.

One program serves all the replicates, and its input says which one it is. If it has to be
simulated, they all get the same random draws, so that little but their real difference is left.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import asinh, prod, sqrt

import numpy as np

from bnq.analysis.uncertainty.quantities import Quantities
from bnq.analysis.uncertainty.replicates import SMALL_STEP, ReplicatedRows, Replicates
from bnq.analysis.uncertainty.roots import REACH
from bnq.analysis.uncertainty.shapes import regression_variances, within_range_variance
from bnq.analysis.uncertainty.sources import ErrorSource
from bnq.exact import Solver
from bnq.methods import Settings
from bnq.model.factors import Floats, Integers, log
from bnq.model.formulas.expression import Expression, applied, number
from bnq.model.programs import outcomes
from bnq.model.programs.cases import BranchCases
from bnq.model.programs.forms import NotExactError
from bnq.model.programs.instructions import Instruction, Program
from bnq.model.programs.observing import Observer
from bnq.model.programs.writing import in_register
from bnq.model.variables import Variable
from bnq.numeric.answering import event_formula, state_index
from bnq.numeric.goals import QuantileGoal
from bnq.numeric.question import Question, explained
from bnq.numeric.rows import RowGoal
from bnq.numeric.solving import solve
from bnq.query.answers import Answer, Marginals
from bnq.query.extending import with_payoffs
from bnq.query.reading import Query
from bnq.runtime.native import ONE_BLAS_THREAD

_SWITCH = "\0replicate"  # No variable can have this name.
_MOST_CASES = 1 << 17
_RARE = 0.05  # an event that the samples are made to seek out
_SHORTEST_STEP, _LONGEST_STEP = 0.15, 1.5  # of the log odds, from a quantile to a neighbouring one
_FEWEST_HITS = 10  # samples of a state, below which they cannot show how its chance moves


class Responses:
    """Each number's slope along each replicate, and a further variance that belongs to it alone.

    That variance is negative where it takes out the noise that a simulation put into the slopes.
    The `stretches` are as in `LinearErrors`.
    """

    def __init__(
        self,
        solver: Solver,
        quantities: Quantities,
        answer: Answer,
        sources: Mapping[int, ErrorSource],
        replicates: Replicates,
        rows: int,
    ) -> None:
        self._solver, self._query, self._values = solver, quantities.query, quantities.values
        self._sources, self._replicates, self._rows = sources, replicates, rows
        self._goals = list(_goals(quantities, answer))
        with explained():
            try:
                if not answer.exact:
                    raise NotExactError("")
                self.slopes, self.variances = self._exact(), np.zeros(len(self._values))
            except NotExactError:
                with ONE_BLAS_THREAD:
                    self.slopes, self.variances = self._simulated()
        self.stretches = np.ones((2, len(self._values)))
        if self._query.kind == "quantile":
            self.variances += self._shape_variances(np.array([self._query.level]))
            self._from_chance_to_quantile()
        elif answer.holds_chances:
            self.variances += self._shape_variances(self._values)

    def _shape_variances(self, chances: Floats) -> Floats:
        """For each chance, the most that the shape of any variable that it is about adds."""
        query, variances = self._query, np.zeros(len(chances))
        sizes = [1 if cuts is None else len(cuts) + 1 for _, cuts in self._goals]
        goal_of = np.arange(len(sizes)).repeat(sizes)[self._answer_places()]
        names = [set(formula.names()) for formula, _ in self._goals]
        is_bare = query.formula is not None and query.formula.operation == "variable"
        threshold = float(self._values[0]) if query.kind == "quantile" and is_bare else None
        for node, source in self._sources.items():
            variable = self._solver.network.variables[node]
            is_named = np.array([variable.name in goal_names for goal_names in names])[goal_of]
            if not is_named.any():
                continue
            added = regression_variances(source.shape_error, chances)
            if query.kind in ("probability", "quantile") and not source.is_formula:
                added += within_range_variance(variable, float(chances[0]), threshold)
            variances = np.maximum(variances, added * is_named)
        return variances

    def _program(self, step: float, to_simulate: bool) -> Program:
        variables = self._solver.network.variables
        numbers = {
            variables[node].name: self._replicates.numbers(variables[node], source, step)
            for node, source in self._sources.items()
        }
        question = _ReplicatedQuestion(self._solver, self._query, numbers)
        formulas = [goal.formula for goal in self._goals]
        return question.written(formulas, self._query.text, to_simulate).program

    def _exact(self) -> Floats:
        """The slopes by finite differences, from one exact run over all the replicates."""
        switch = np.arange(float(self._replicates.count))
        cases, lines = BranchCases(self._program(SMALL_STEP, False), [switch], _MOST_CASES), []
        for (_, cuts), form in zip(self._goals, cases.outputs):
            if cuts is None:
                lines.append(outcomes.means_and_variances(cases, form)[0])
            else:
                lines += list(outcomes.chances(cases, form, cuts).T)
        return self._replicates.influences(np.array(lines)[self._answer_places()], SMALL_STEP)

    def _simulated(self) -> tuple[Floats, Floats]:
        """The slopes and the variances. Two halves of the samples show the noise in the slopes."""
        from bnq.sampling.continuous.simulation import Simulation

        program = self._program(1.0, True)
        simulation = Simulation(_for_replicate_zero(program), self._solver.budget, 0)
        simulation.find_posterior()
        chance = self._query.level if self._query.kind == "quantile" else self._values[0]
        if self._query.kind in ("probability", "quantile") and not _RARE < chance < 1 - _RARE:
            simulation.emphasise(lambda run: np.log(abs(run.outputs[0] - round(chance))), 0.5)
        outputs, weights = simulation.rerun(program, self._replicates.count)
        lines, is_sparse = list[Floats](), list[bool]()
        for (_, cuts), values in zip(self._goals, outputs):
            if cuts is None:
                lines.append((weights * values).sum(-1))
                is_sparse.append(False)
                continue
            cells, count = cuts.searchsorted(values, "right"), len(cuts) + 1
            runs = np.arange(prod(values.shape[:2])).reshape(*values.shape[:2], 1)
            sums = np.bincount(
                (cells * runs.size + runs).ravel(), weights.ravel(), count * runs.size
            )
            lines += list(sums.reshape(count, *values.shape[:2]))
            hits = np.bincount(cells[:, 0].ravel(), minlength=count)
            is_sparse += list(np.minimum(hits, hits.sum() - hits) < _FEWEST_HITS)
        places = self._answer_places()
        halves = self._replicates.influences(np.array(lines)[places], 1.0)
        slopes, noise = halves.mean(1), (np.diff(halves, axis=1) ** 2).sum((1, 2)) / 4
        # The noise is itself only estimated, so a part of it is always left in.
        variances = -np.minimum(noise, np.maximum((slopes**2).sum(1) - noise / 5, 0))
        as_if_counted = abs(self._values * (1 - self._values)) / max(self._rows, 1)
        return slopes, variances + np.where(np.array(is_sparse)[places], as_if_counted, 0)

    def _answer_places(self) -> Integers:
        """For each number of the answer, its place among those of the goals."""
        places = np.arange(len(self._values))
        if self._query.kind != "marginals":
            return places
        from bnq.analysis.scoring.numbers import cells_of

        variables, start = self._solver.network.variables, 0
        for node, (_, cuts) in zip(self._query.targets, self._goals):
            assert cuts is not None
            if variables[node].states:
                places[start : start + len(cuts) + 1] = start + cells_of(variables[node])
            start += len(cuts) + 1
        return places

    def _from_chance_to_quantile(self) -> None:
        """The chance of staying below the quantile is uncertain, and so moves it (Woodruff).

        In a long tail the quantile moves much farther outward than inward, so each side is worked
        out apart, in steps of the log odds. Toward the median the step is that of Wilson's
        interval. A step that is too short or too long to be simulated is scaled from another.
        """
        query, value = self._query, float(self._values[0])
        assert query.formula is not None
        sd = sqrt(max(float((self.slopes**2).sum() + self.variances[0]), 1e-12))
        outward = REACH * sd / (query.level * (1 - query.level))
        # Wilson's step overshoots where the doubt is about the shape, and not from a few cases.
        tail = min(query.level, 1 - query.level)
        largest_tail = min(tail + REACH * sd + REACH**2 / max(self._rows, 1), 1 - tail / 2)
        inward = min(2 * asinh(outward / 2), _log_odds(largest_tail) - _log_odds(tail))
        steps = np.array([-inward, outward] if query.level > 0.5 else [-outward, inward])
        log_odds = _log_odds(query.level)
        farthest = abs(log_odds) + _LONGEST_STEP
        moved = log_odds + np.sign(steps) * np.maximum(abs(steps), _SHORTEST_STEP)
        moved = moved.clip(-farthest, farthest)
        levels, taken = 1 / (1 + np.exp(-moved)), moved - log_odds
        formula = with_payoffs(query.network, query.formula)
        goals = [QuantileGoal(formula, level) for level in levels.tolist()]
        question = Question(self._solver, query.evidence, query.as_seen)
        ends = np.array(
            [r.values[0] for r in solve(question, goals, Settings(), query.text).results]
        )
        # Over a short step the two sides are alike, and their mean has less noise.
        distances = abs(ends - value) if outward > _SHORTEST_STEP else np.ptp(ends) / 2
        reaches = distances * steps / taken
        if reaches.any():
            self.stretches = reaches[:, None] / reaches.mean()
        steepness = reaches.mean() / (REACH * sd)
        self.slopes, self.variances = -steepness * self.slopes, steepness**2 * self.variances


def _log_odds(chance: float) -> float:
    return float(np.log(chance / (1 - chance)))


def _goals(quantities: Quantities, answer: Answer) -> Iterator[RowGoal]:
    """The formulas, and the cuts of their values, that give the answer's numbers."""
    from bnq.analysis.scoring.numbers import states_goal_of

    query, network = quantities.query, quantities.query.network
    variables = [network.variables[node] for node in query.targets if not query.formula]
    if query.formula:
        formula = with_payoffs(network, query.formula)
        if query.kind == "quantile":
            formula = Expression("<=", (formula, number(quantities.values[0])))
        yield RowGoal(formula)
    elif isinstance(answer, Marginals):
        for variable in variables:
            if variable.states:
                yield states_goal_of(variable)
            else:
                cuts = np.array(answer.summaries[variable.name].cuts, float)
                yield RowGoal(Expression("variable", (), variable.name), cuts)
    elif not variables:
        yield RowGoal(event_formula(network, query.event))
    else:
        formula, count = state_index(variables), len(quantities.values)
        if query.event:  # One more cell takes the cases in which the event fails.
            formula = Expression(
                "if", (event_formula(network, query.event), formula, number(count))
            )
        yield RowGoal(formula, np.arange(0.5, count, dtype=float))


class _ReplicatedObserver(Observer):
    def pick(self, table: Floats, *parents: int) -> int:
        """Every replicate draws the same state, and weighs it by how much likelier it is there."""
        if not parents or parents[0] != self.states[_SWITCH]:
            return super().pick(table, *parents)
        state = super().pick(table[0], *parents[1:])
        ratios = np.divide(table, table[0], np.ones(table.shape), where=table[0] > 0)
        self.weigh(self.lookup(log(ratios), *parents, state))
        return state


class _ReplicatedQuestion(Question):
    """A question whose program takes the number of a replicate as its input."""

    observer_type = _ReplicatedObserver

    def __init__(self, solver: Solver, query: Query, numbers: Mapping[str, Floats]) -> None:
        super().__init__(solver, query.evidence, query.as_seen, eliminates=False)
        self._numbers = numbers

    def new_observer(self, to_simulate: bool) -> Observer:
        observer = super().new_observer(to_simulate)
        switch = observer.states[_SWITCH] = observer.input(0)
        variables = {_SWITCH: Variable(_SWITCH, ())} | {
            name: _replicated(self.network[name], numbers, in_register(switch))
            for name, numbers in self._numbers.items()
        }
        observer.variable = lambda name: variables.get(name) or self.network[name]
        return observer


def _replicated(variable: Variable, numbers: Floats, switch: Expression) -> Variable:
    distribution = variable.distribution
    if distribution and distribution.formula:
        formula = _with_lookups(distribution.formula, iter(numbers.T), switch)
        return variable._replace(distribution=distribution.with_formula(formula))
    rows = ReplicatedRows(variable, numbers)
    rows.switch = switch
    return variable._replace(parents=(*variable.parents, _SWITCH), distribution=rows)


def _with_lookups(formula: Expression, columns: Iterator[Floats], switch: Expression) -> Expression:
    """The formula with each number that varies looked up by the replicate."""
    if formula.operation == "number":
        values = next(columns)
        return Expression("index", (switch,), values) if np.ptp(values) else formula
    arguments = [_with_lookups(part, columns, switch) for part in formula.arguments]
    if formula.is_constant:
        return applied(formula.operation, *arguments, position=formula.position)
    return formula.with_arguments(arguments)


def _for_replicate_zero(program: Program) -> Program:
    zero = Instruction("number", detail=np.float64(0))
    instructions = [zero if step.operation == "input" else step for step in program.instructions]
    return program._replace(instructions=instructions)
