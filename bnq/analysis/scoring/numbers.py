"""What `score` finds for a block of rows, and how it does so where their numbers matter."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bnq.data.results import has_moments
from bnq.errors import BudgetError, NoExactAnswerError
from bnq.exact import Solver
from bnq.methods import Settings
from bnq.model.factors import Floats, Integers, first_best
from bnq.model.formulas.expression import Expression
from bnq.model.network import Network
from bnq.model.scales import scale_of
from bnq.model.variables import Variable
from bnq.query.evidence import Evidence
from bnq.runtime.budget import Budget

if TYPE_CHECKING:
    from bnq.numeric.rows import Findings, RowGoal

# This many joint states allow four or five gaps among the parents of a classifier's formula.
_MOST_FILLINGS = 1 << 20
_ENTRIES_AT_ONCE = 1 << 22


class RowScores:
    """The results for a block. Each array has a column for each of the block's rows.

    `logs` holds ln P(the row's findings), and `errors` has a line for each `stderr` column of the
    output.
    """

    def __init__(self, posteriors: list[Floats], logs: Floats, filled: Integers | None) -> None:
        self.posteriors, self.logs, self.filled = posteriors, logs, filled
        self.moments: dict[int, Floats] = {}  # the mean and the sd, by a target's position
        self.errors: Floats | None = None
        self.interval_ends: Iterable[Floats] = ()
        self.spread: set[str] = set()  # the variables whose place within a range mattered


class NumberScorer(NamedTuple):
    """Scores rows with the continuous model, exactly where it can and else by simulation.

    `columns` lists the node of each line of the cells.
    """

    network: Network
    evidence: Evidence
    budget: Budget
    targets: tuple[int, ...]
    columns: Sequence[int]
    for_states: bool  # The caller wants only the states' probabilities, as `validate` does.

    def gives_moments(self, variable: Variable) -> bool:
        return has_moments(variable) and not self.for_states

    def _has_mean(self, variable: Variable) -> bool:
        """A table's range that ends in inf has no spread, unless its mean is given."""
        lacks_spread = variable.scale and variable.scale.lacks_spread and not variable.gives_number
        return self.gives_moments(variable) and not lacks_spread

    def score(self, findings: Findings, rows: Integers, scores: RowScores) -> None:
        """Put these rows' results into `scores`. The findings have the targets' cells too."""
        from bnq.numeric.rows import RowAnswers, RowError

        variables = [self.network.variables[node] for node in self.targets]
        goals = [
            goal for variable in variables for goal in _goals(variable, self._has_mean(variable))
        ]
        solver, part = Solver(self.network, self.budget), findings.take(rows)
        subject = ", ".join(variable.name for variable in variables) or "The row"
        # A fitted formula is simulated in a row with many gaps, and must still be judged.
        must_be_exact = self.for_states and not self.network.fitted
        try:
            answers = RowAnswers(solver, self.evidence, self._without_targets(part), goals, subject)
            answers.solved(Settings(exact=must_be_exact or None))
            if scores.filled is not None:
                scores.filled[: len(self.columns), rows] = self._most_probable_cells(solver, part)
        except RowError as refusal:
            error = refusal.error
            if self.for_states and isinstance(error, NoExactAnswerError):
                remedy = (
                    "Validation needs exact predictions. Use `bnq score`, which simulates them."
                )
                error = BudgetError(error.cause, remedy)
            raise RowError(int(rows[refusal.row]), error) from None
        results, errors = zip(answers.values, answers.errors), list[Floats]()
        for position, variable in enumerate(variables):
            if variable.states:
                chances, chance_errors = (lines[cells_of(variable)] for lines in next(results))
                scores.posteriors[position][:, rows] = chances
                errors += list(chance_errors)
            if self._has_mean(variable):
                scores.moments[position][:, rows], (mean_errors, _) = next(results)
                errors.append(mean_errors)
            elif self.gives_moments(variable):
                scores.moments[position][:, rows] = np.nan
                errors.append(np.zeros(len(rows)))
        scores.logs[rows] = answers.log_evidence
        scores.spread |= answers.spread
        if answers.is_simulated.any():
            scores.errors = np.zeros((len(errors) + 1, findings.size))
            scores.errors[:, rows] = [*errors, answers.log_evidence_errors]

    def _without_targets(self, findings: Findings) -> Findings:
        """A target's own cell is the truth to be predicted, so it is not used as evidence."""
        _, states, numbers, sets = findings
        return findings._replace(
            states={node: line for node, line in states.items() if node not in self.targets},
            numbers={node: line for node, line in numbers.items() if node not in self.targets},
            sets={key: rows for key, rows in sets.items() if key.node not in self.targets},
        )

    def _most_probable_cells(self, solver: Solver, findings: Findings) -> Integers:
        """The cells, with the jointly best states in the empty ones of variables that have any."""
        from bnq.numeric.answering import state_index
        from bnq.numeric.rows import RowAnswers, RowError, RowGoal, equal_rows

        variables = [self.network.variables[node] for node in self.columns]
        cells = np.array([findings.states[node] for node in self.columns])
        sizes = np.array([len(variable.states) for variable in variables])
        is_empty = (cells == sizes[:, None]) & (sizes[:, None] > 0)
        seen = self._without_targets(findings)._replace(sets=findings.sets)
        for rows in equal_rows(np.flatnonzero(is_empty.any(0)), list(is_empty)):
            lines = np.flatnonzero(is_empty[:, rows[0]])
            count, empty = prod(sizes[lines].tolist()), [variables[line] for line in lines]
            cause = "The most probable states of its empty cells are beyond exact reach."
            refusal = BudgetError(cause, "Drop {fill}, and give those variables as targets.")
            if count > _MOST_FILLINGS:
                raise RowError(int(rows[0]), refusal)
            goal = RowGoal(state_index(empty), np.arange(0.5, count - 1, dtype=float))
            for part in np.array_split(rows, 1 + len(rows) * count // _ENTRIES_AT_ONCE):
                answers = RowAnswers(solver, self.evidence, seen.take(part), [goal], "The row")
                try:
                    answers.solved(Settings(exact=True))
                except RowError as inner:
                    is_inexact = isinstance(inner.error, NoExactAnswerError)
                    error = refusal if is_inexact else inner.error
                    raise RowError(int(part[inner.row]), error) from None
                is_possible = answers.log_evidence > -np.inf
                best = first_best(answers.values[0][:, is_possible])
                cells[np.ix_(lines, part[is_possible])] = np.unravel_index(best, sizes[lines])
        return cells


def _goals(variable: Variable, has_mean: bool) -> list[RowGoal]:
    from bnq.numeric.rows import RowGoal

    goals = [states_goal_of(variable)] if variable.states else []
    return [*goals, RowGoal(Expression("variable", (), variable.name))] if has_mean else goals


def states_goal_of(variable: Variable) -> RowGoal:
    """The goal that gives the probabilities of a variable's states, in the order of `cells_of`."""
    from bnq.numeric.answering import state_index
    from bnq.numeric.rows import RowGoal

    scale = scale_of(variable)
    if scale and _has_only_ranges(variable):
        return RowGoal(Expression("variable", (), variable.name), scale.cells()[0])
    return RowGoal(state_index([variable]), np.arange(0.5, len(variable.states) - 1, dtype=float))


def _has_only_ranges(variable: Variable) -> bool:
    """Whether its states only sum up a number."""
    return variable.gives_number and not variable.state_gives_value


def cells_of(variable: Variable) -> Integers:
    """For each state, its place among the chances of the variable's goal."""
    scale = scale_of(variable)
    if scale and _has_only_ranges(variable):
        return scale.cells()[1].argsort()
    return np.arange(len(variable.states))
