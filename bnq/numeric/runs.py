"""Several questions that make up one result, simulated independently so that their errors add."""

from __future__ import annotations

from collections.abc import Sequence
from math import isfinite

from bnq.errors import UnreliableError
from bnq.methods import Settings
from bnq.numeric.goals import Goal, Mean
from bnq.numeric.question import Question
from bnq.numeric.solving import NumericSolution, solve
from bnq.query.answers import Sampling
from bnq.runtime.budget import check_time

_SEED_STRIDE = 1 << 32  # so that the runs of two seeds that a user might type share no samples


class Runs:
    """Solves one question after another, each with a seed of its own."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.seed = settings.seed or 0
        self.simulations: list[Sampling] = []
        self.spread: set[str] = set()  # the variables whose place within a range matters

    def solve(self, question: Question, goals: Sequence[Goal], subject: str) -> NumericSolution:
        """Like the function `solve`, but it refuses a mean that does not exist."""
        check_time()
        seed = self.seed + _SEED_STRIDE * len(self.simulations)
        solution = solve(question, goals, self._settings._replace(seed=seed), subject)
        for goal, result in zip(goals, solution.results):
            if isinstance(goal, Mean) and not isfinite(result.values[0]):
                raise UnreliableError(
                    f"{subject[:200]} does not settle on a mean: its tail is so heavy that ever "
                    "rarer values keep moving the average. Cap it with min() or max()."
                )
        if solution.sampling:
            self.simulations.append(solution.sampling)
        self.spread.update(solution.spread)
        return solution

    @property
    def sampling(self) -> Sampling | None:
        """The totals of all the simulations, or None if each question was exact."""
        return Sampling.combined(self.simulations, self.seed) if self.simulations else None
