"""The beliefs that differ most between two networks."""

from __future__ import annotations

from collections.abc import Iterator
from math import hypot
from typing import NamedTuple

import numpy as np

from bnq.analysis.comparing.states import on_common_states
from bnq.model.scales import Scale
from bnq.query.answers import Marginals
from bnq.temporal.template import step_of

_ROUNDING = 1e-9
CLEAR_ERRORS = 3  # standard errors, beyond which an estimated move is not put down to chance


class Move(NamedTuple):
    """One belief as the two networks have it. A standard error is 0 where the number is exact."""

    variable: str
    query: str
    old: float
    new: float
    old_stderr: float = 0.0
    new_stderr: float = 0.0
    is_probability: bool = True

    @property
    def size(self) -> float:
        return abs(self.new - self.old)

    @property
    def is_clear(self) -> bool:
        """Whether it is too large to come from rounding, or from a simulation's chance."""
        rounding = _ROUNDING * max(abs(self.old), abs(self.new))
        return self.size > rounding + CLEAR_ERRORS * hypot(self.old_stderr, self.new_stderr)


def moves_between(old: Marginals, new: Marginals) -> list[Move]:
    """For each variable the probability that moves most, and then the means and quantiles.

    Probabilities are sorted by how far they move, and numbers by that in standard deviations.
    """
    probabilities, scaled_numbers = [], []
    old_moments, new_moments = old.moments, new.moments
    for name in [name for name in old.marginals if name in new.marginals]:
        moves = [move for move in _probability_moves(name, old, new) if move.is_clear]
        if moves:
            # Two states move equally far but for rounding, and the first of them is listed.
            largest = max(move.size for move in moves) * (1 - _ROUNDING)
            probabilities.append(next(move for move in moves if move.size >= largest))
        if (old.network[name].scale or Scale()).has_dates:
            continue  # A date's ranges say more than a count of days would.
        sd = max(moments.get(name, (0, 0))[1] for moments in (old_moments, new_moments))
        scaled_numbers += [
            (move.size / (sd or move.size), move)
            for move in _number_moves(name, old, new, old_moments, new_moments)
            if move.is_clear
        ]
    probabilities.sort(key=lambda move: -move.size)
    scaled_numbers.sort(key=lambda pair: -pair[0])
    return probabilities + [move for _, move in scaled_numbers]


def one_step_each(moves: list[Move]) -> list[Move]:
    """For a network over time: each variable's largest move of each kind, of all its steps.

    The moves must be in the order that `moves_between` gives.
    """
    firsts: dict[tuple[str, bool], Move] = {}
    for move in moves:
        firsts.setdefault((step_of(move.variable)[0], move.is_probability), move)
    return list(firsts.values())


def _probability_moves(name: str, old: Marginals, new: Marginals) -> Iterator[Move]:
    variables = old.network[name], new.network[name]
    if not all(variable.states for variable in variables):
        return
    # The first row holds the probabilities, and the second their standard errors. Where ranges are
    # joined, their errors are added up, which bounds the error of the sum.
    rows = [
        np.array(
            [
                [answer.marginals[name].get(state, 0.0) for state in variable.states],
                [(answer.stderr or {}).get(name, {}).get(state, 0.0) for state in variable.states],
            ]
        )
        for answer, variable in zip((old, new), variables)
    ]
    old_rows, new_rows, states = on_common_states(*variables, rows[0], rows[1])
    for state, (old_p, old_error), (new_p, new_error) in zip(
        states, old_rows.T.tolist(), new_rows.T.tolist()
    ):
        yield Move(name, f"P({name}={state})", old_p, new_p, old_error, new_error)


def _number_moves(
    name: str,
    old: Marginals,
    new: Marginals,
    old_moments: dict[str, tuple[float, float]],
    new_moments: dict[str, tuple[float, float]],
) -> Iterator[Move]:
    """The mean, and the quantile that moves most, since a spread can change without the mean."""
    before, after = old.summaries.get(name), new.summaries.get(name)
    if name in old_moments and name in new_moments:
        errors = [(summary and summary.stderr) or 0.0 for summary in (before, after)]
        means = old_moments[name][0], new_moments[name][0]
        yield Move(name, f"E({name})", *means, errors[0], errors[1], is_probability=False)
    if before and after:
        quantiles = [
            Move(
                name,
                f"Q({level:g}, {name})",
                value,
                after.quantiles[level],
                before.quantile_errors.get(level, 0.0),
                after.quantile_errors.get(level, 0.0),
                is_probability=False,
            )
            for level, value in before.quantiles.items()
            if level in after.quantiles
        ]
        if quantiles:
            yield max(reversed(quantiles), key=lambda move: (move.is_clear, move.size))
