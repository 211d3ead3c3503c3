"""The same goals for many rows of findings that hold numbers.

Rows with findings on the same variables share one program, whose inputs are their values, and are
run through it together. A row for which that is not exact is solved as a query would be. But
a learnt formula hides no rare case to search for, so such rows are first simulated together.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from bnq.errors import BnqError, ImpossibleEvidenceError, QueryError
from bnq.exact import Solver
from bnq.methods import Settings
from bnq.model.distributions.regressions import is_regression
from bnq.model.factors import Floats, Integers
from bnq.model.formulas.expression import Expression, FormulaError
from bnq.model.network import Network
from bnq.model.programs import outcomes
from bnq.model.programs.cases import BranchCases
from bnq.model.programs.forms import NotExactError
from bnq.model.state_sets import SetRows
from bnq.numeric.goals import HistogramCells, Mean
from bnq.numeric.question import Question, Written
from bnq.numeric.row_questions import RowsQuestion
from bnq.numeric.solving import solve
from bnq.query.evidence import Evidence, resolve
from bnq.query.notation import Term
from bnq.runtime.budget import check_time

_CASES_PER_ROW = 1 << 12  # beyond this, variable elimination for each row is likely to be quicker
_MOST_CASES, _BYTES_PER_CASE = 1 << 19, 400
_FEW_PATTERNS = 4


class Findings(NamedTuple):
    """The findings of `size` rows, with an array over the rows for each node.

    `states` holds the node's number of states where a row has no finding, and `numbers` holds NaN
    where it has no number.
    """

    size: int
    states: Mapping[int, Integers]
    numbers: Mapping[int, Floats]
    sets: SetRows

    def take(self, rows: Integers | slice) -> Findings:
        return Findings(
            len(np.empty(self.size, bool)[rows]),
            {node: line[rows] for node, line in self.states.items()},
            {node: line[rows] for node, line in self.numbers.items()},
            {key: line[rows] for key, line in self.sets.items()},
        )


class RowGoal(NamedTuple):
    """The chances of a formula between some `cuts` or, without any, its mean and its sd."""

    formula: Expression
    cuts: Floats | None = None


class RowError(Exception):
    """The query of one row was refused."""

    def __init__(self, row: int, error: BnqError) -> None:
        super().__init__(row, error)
        self.row, self.error = row, error


class RowAnswers:
    """Each goal has lines of `values` and of their standard `errors`, with a column for each row.

    An impossible row has NaN, and minus infinity in `log_evidence`.
    """

    def __init__(
        self,
        solver: Solver,
        evidence: Evidence,
        findings: Findings,
        goals: Sequence[RowGoal],
        subject: str,
        origins: Floats | None = None,
    ) -> None:
        """With `origins`, each row's cuts are measured from its own number in those."""
        self._origins = np.zeros(findings.size) if origins is None else origins
        self._solver, self._evidence, self._findings = solver, evidence, findings
        self._network, self._goals, self._subject = solver.network, goals, subject
        widths = [2 if cuts is None else len(cuts) + 1 for _, cuts in goals]
        self.values = [np.full((width, findings.size), np.nan) for width in widths]
        self.errors = [np.zeros((width, findings.size)) for width in widths]
        self.log_evidence = np.full(findings.size, -inf)
        self.log_evidence_errors = np.zeros(findings.size)
        self.is_simulated = np.zeros(findings.size, bool)
        self.spread: set[str] = set()  # the variables whose place within a range mattered
        self._is_done = np.zeros(findings.size, bool)
        sizes = self._network.graph.sizes
        self._is_known = {node: line < sizes[node] for node, line in findings.states.items()}

    def solved(self, settings: Settings) -> RowAnswers:
        """Answer every row, by the quickest way that works for it."""
        all_rows = np.arange(self._findings.size)
        patterns = list(self._groups_by_pattern(all_rows, optional=()))
        if len(patterns) > _FEW_PATTERNS and (optional := self._optional_leaves()):
            for rows in self._groups_by_pattern(all_rows, optional):
                self._solve_together(rows, optional)
        may_simulate = not settings.exact and is_learnt_throughout(self._network)
        for rows in patterns:
            if len(rows := rows[~self._is_done[rows]]):
                self._solve_together(rows, (), settings if may_simulate else None)
        findings, rest = self._findings, np.flatnonzero(~self._is_done)
        keys = [*findings.states.values(), *findings.numbers.values(), *findings.sets.values()]
        for rows in equal_rows(rest, [*keys, self._origins]):
            try:
                with suppress(ImpossibleEvidenceError):
                    self._as_query(rows, settings)
            except BnqError as error:
                raise RowError(int(rows[0]), error) from None
        return self

    def _groups_by_pattern(self, rows: Integers, optional: Collection[int]) -> Iterator[Integers]:
        """Groups of rows that can share a program, whatever they have on the `optional` nodes."""
        _, states, numbers, sets = self._findings
        keys = list(sets.values())
        for node in states.keys() - optional:
            # A value that is written into the program must be the same in all its rows. That holds
            # for a node that the common evidence observes too, and for the state of a formula.
            if node in self._evidence.observed:
                keys += [states[node], numbers.get(node, states[node])]
            elif node not in numbers:
                keys.append(states[node] if self._is_formula(node) else self._is_known[node])
            elif self._is_formula(node):
                keys.append(np.where(np.isnan(numbers[node]), states[node], -1.0))
            else:
                keys += [self._is_known[node], np.isnan(numbers[node])]
        return equal_rows(rows, keys)

    def _is_formula(self, node: int) -> bool:
        return self._network.variables[node].gives_number

    def _optional_leaves(self) -> list[int]:
        """The leaves that only their own cells bear on. A gap in one needs no other program."""
        network, (_, states, numbers, sets) = self._network, self._findings
        used = {parent for variable in network.variables for parent in variable.parents}
        formulas = [goal.formula for goal in self._goals]
        formulas += [term.condition for term in self._evidence.terms if term.condition]
        used.update(name for formula in formulas for name in formula.names())
        used.update(variable.name for variable in network.nodes.bounded)
        taken = {*self._evidence.nodes(), *network.decisions, *[key.node for key in sets]}
        leaves = []
        for node in states.keys() - taken:
            is_known = self._is_known[node]
            if network.variables[node].name in used or not is_known.any():
                continue
            if not self._is_formula(node):
                if node not in numbers:
                    leaves.append(node)
            elif node in numbers and not np.isnan(numbers[node][is_known]).any():
                leaves.append(node)
        return sorted(leaves)

    def _evidence_of(self, row: int, optional: Collection[int] = ()) -> Evidence:
        """All of a row's findings. An `optional` one is borrowed from a row that has it."""
        _, states, numbers, sets = self._findings
        variables, terms = self._network.variables, list(self._evidence.terms)
        for node, is_known in self._is_known.items():
            variable, source_row = (
                variables[node],
                int(is_known.argmax()) if node in optional else row,
            )
            if variable.scale and node in numbers and not np.isnan(numbers[node][source_row]):
                terms.append(
                    Term(variable.name, "=", (variable.scale.spelt(numbers[node][source_row]),))
                )
            elif is_known[source_row]:
                terms.append(Term(variable.name, "=", (variable.states[states[node][source_row]],)))
        for (node, members), has_set in sets.items():
            if has_set[row]:
                names = tuple([variables[node].states[state] for state in members])
                terms.append(Term(variables[node].name, "in", names))
        return resolve(self._network, terms)

    def _solve_together(
        self, rows: Integers, optional: Collection[int], settings: Settings | None = None
    ) -> None:
        """Answer the rows whose shared program is exact. With `settings`, simulate the rest."""
        _, states, numbers, _ = self._findings
        with suppress(QueryError):  # The row's own query then says what is wrong.
            evidence = self._evidence_of(rows[0], optional)
            varying = [
                node
                for node in evidence.observed.keys() - self._evidence.observed.keys()
                if node in evidence.numbers or not self._is_formula(node)
            ]
            if not evidence.numbers.keys() & varying <= numbers.keys():
                return
            inputs = [(numbers if node in evidence.numbers else states)[node] for node in varying]
            for position, node in enumerate(varying):
                if node in optional:
                    line, is_known = inputs[position], self._is_known[node]
                    inputs[position] = np.where(is_known, line, line[is_known.argmax()])
            inputs += [self._is_known[node] for node in optional]
            question = RowsQuestion(self._solver, evidence, varying, optional)
            all_goals = list(range(len(self._goals)))
            is_exact = self._solve_exactly(question, inputs, rows, all_goals)
            # Thresholds on two normal targets may be exact only one at a time.
            if not is_exact.any() and len(all_goals) > 1:
                is_exact = np.ones(len(rows), bool)
                for goal in all_goals:
                    is_exact[is_exact] = self._solve_exactly(
                        question, inputs, rows[is_exact], [goal]
                    )
            self._is_done[rows[is_exact]] = True
            if settings and not is_exact.all():
                self._simulate(question, inputs, rows[~is_exact], settings.seed or 0)

    def _simulate(
        self, question: Question, inputs: list[Floats], rows: Integers, seed: int
    ) -> None:
        from bnq.sampling.continuous.rows import simulated_rows

        written = question.written(
            [goal.formula for goal in self._goals], self._subject, to_simulate=True
        )
        goals = [goal.cuts for goal in self._goals]
        for estimate in simulated_rows(written.program, inputs, rows, goals, self._origins, seed):
            row = estimate.row
            for goal in range(len(goals)):
                self.values[goal][:, row] = estimate.values[goal]
                self.errors[goal][:, row] = estimate.errors[goal]
            self.log_evidence[row] = estimate.log_evidence + written.log_offset
            self.log_evidence_errors[row] = estimate.log_evidence_error
            self.is_simulated[row] = self._is_done[row] = True
        self.spread.update(written.spread)

    def _solve_exactly(
        self, question: Question, inputs: list[Floats], rows: Integers, goals: list[int]
    ) -> Integers:
        """Whether each row could be answered. If the first cannot, the rest are not tried."""
        formulas = [self._goals[goal].formula for goal in goals]
        written = question.written(formulas, self._subject, to_simulate=False)

        def attempt(part: Integers) -> Integers:
            """Where a run fails, its rows are tried again in smaller parts."""
            try:
                self._run(written, inputs, part, goals)
            except (NotExactError, FormulaError):
                if len(part) == 1 or (part is rows and not attempt(part[:1])[0]):
                    return np.zeros(len(part), bool)
                return np.concatenate([attempt(p) for p in np.array_split(part, min(len(part), 4))])
            return np.ones(len(part), bool)

        return attempt(rows) if len(rows) else np.zeros(0, bool)

    def _run(
        self, written: Written, inputs: list[Floats], rows: Integers, goals: list[int]
    ) -> None:
        check_time()
        room = self._solver.budget.memory // _BYTES_PER_CASE
        columns = [line[rows].astype(float) for line in inputs] or [np.zeros(len(rows))]
        most_cases = min(_CASES_PER_ROW * len(rows), _MOST_CASES, room)
        cases = BranchCases(written.program, columns, most_cases, lists_counts=False)
        is_possible = cases.log_evidence > -inf
        outputs = cases.outputs if is_possible.any() else []
        for goal, form in zip(goals, outputs):
            if (cuts := self._goals[goal].cuts) is None:
                means, variances = outcomes.means_and_variances(cases, form)
                values = np.stack([means, np.sqrt(variances)])
            else:
                shifted = form._replace(constant=form.constant - self._origins[rows][cases.groups])
                values = outcomes.chances(cases, shifted, cuts).T.clip(max=1)
            if written.missing_spread and np.isnan(values[:, is_possible]).any():
                raise NotExactError(self._subject)
            self.values[goal][:, rows] = np.where(is_possible, values, np.nan)
        self.log_evidence[rows] = cases.log_evidence + written.log_offset
        self.spread.update(written.spread)

    def _as_query(self, rows: Integers, settings: Settings) -> None:
        """Answer rows that are all the same, as one query would be answered."""
        check_time()
        origin = self._origins[rows[0]]
        goals = [
            Mean(formula) if cuts is None else HistogramCells(formula, cuts + origin)
            for formula, cuts in self._goals
        ]
        question = Question(self._solver, self._evidence_of(rows[0]))
        solution = solve(question, goals, settings, self._subject)
        for goal, values, errors, result in zip(goals, self.values, self.errors, solution.results):
            line = [*result.values, result.extra] if isinstance(goal, Mean) else result.values
            values[:, rows], errors[:, rows] = np.c_[line], np.c_[result.errors]
        self.log_evidence[rows] = solution.log_evidence
        self.spread.update(solution.spread)
        if solution.sampling:
            self.log_evidence_errors[rows] = sqrt(solution.sampling.log_evidence_variance)
            self.is_simulated[rows] = True


def is_learnt_throughout(network: Network) -> bool:
    """Whether it was fitted, and no random term in it was written by hand."""
    for variable in network.variables:
        formula = variable.distribution and variable.distribution.formula
        if formula and formula.is_random and not is_regression(variable):
            return False
    return network.fitted is not None


def equal_rows(rows: Integers, keys: Sequence[Floats | Integers]) -> Iterator[Integers]:
    """The groups of the rows that agree on every key, in the order of their first rows."""
    if not len(rows):
        return iter(())
    lines = [np.nan_to_num(key[rows], nan=inf) for key in keys]
    lines = [line for line in lines if (line != line[0]).any()]
    if not lines:
        return iter([rows])
    order = np.lexsort(lines)
    is_new = np.any([line[order[1:]] != line[order[:-1]] for line in lines], 0)
    return iter(sorted(np.split(rows[order], np.flatnonzero(is_new) + 1), key=lambda g: g[0]))
