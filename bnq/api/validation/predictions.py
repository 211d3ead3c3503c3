"""What a network predicts for some cases, beside the truth and a baseline."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnq.analysis.scoring.stream import ScoreStream
from bnq.api.validation.number_errors import (
    Forecasts,
    forecasts_of,
    is_number,
    numbers_of,
)
from bnq.api.validation.refitting import (
    codes_of,
    has_learnt_ranges,
)
from bnq.data.dataset import Dataset
from bnq.data.results import posterior_title
from bnq.errors import BnqWarning, note
from bnq.exact import Solver
from bnq.learning.variables.columns import weights_of
from bnq.learning.variables.refining import wide_ranges
from bnq.model.factors import Floats, Integers
from bnq.model.network import Network
from bnq.model.variables import Variable
from bnq.query.assumptions import beyond_tables
from bnq.query.evidence import NO_EVIDENCE
from bnq.runtime.budget import (
    Budget,
)


class Predictions(NamedTuple):
    """For a target with states, each case's true state and its predicted chances."""

    states: Sequence[str]
    truth: Integers
    chances: Floats  # a row for each case
    prior: Floats  # the baseline's one prediction
    weights: Floats
    numbers: Forecasts | None = None  # for a target that is a number

    def over(self, states: list[str]) -> Predictions:
        """The same for a longer list of states, since folds may have seen different ones."""
        places = np.array([states.index(state) for state in self.states])
        chances, prior = np.zeros((len(self.truth), len(states))), np.zeros(len(states))
        chances[:, places], prior[places] = self.chances, self.prior
        return self._replace(states=states, truth=places[self.truth], chances=chances, prior=prior)


def predictions_of(
    network: Network,
    cases: Dataset,
    target: str,
    unknown: str,
    budget: Budget,
    training: Dataset | None = None,
    has_new_classes: bool = False,
    allow_absent: bool = True,
) -> Predictions:
    """The network's predictions for the cases. With folds, the baseline comes from `training`.

    With `has_new_classes`, a value that the training cases lack counts as one more class.
    """
    solver, node = Solver(network, budget), network.nodes.number(target)
    variable, weights = network.variables[node], weights_of(cases)
    weights = np.ones(len(cases)) if weights is None else weights
    numbers: Forecasts | None = None
    if not variable.states:
        usual = _training_numbers(training, variable)
        numbers = forecasts_of(solver, node, cases, weights, unknown, *usual, None, allow_absent)
        return Predictions((), np.empty(0, int), np.empty((0, 0)), np.empty(0), weights, numbers)
    scores = ScoreStream(
        solver,
        NO_EVIDENCE,
        cases,
        [target],
        False,
        None,
        unknown,
        for_states=True,
        allow_absent=allow_absent,
    )
    table = scores.to_table()
    if not scores.is_exact:
        note("The predictions for rows with many empty cells are simulated, as `bnq score` does.")
    states, size = list(variable.states), len(variable.states)
    chances = np.column_stack(
        [np.asarray(table[posterior_title(variable.name, state)], float) for state in states]
    )
    truth = codes_of(cases, variable)
    if is_number(variable):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BnqWarning)  # Scoring has given these notes.
            usual = _training_numbers(training, variable)
            numbers = forecasts_of(solver, node, cases, weights, unknown, *usual, chances)
    if training is not None:
        prior = np.bincount(codes_of(training, variable), weights_of(training), size)[:size] + 0.5
        if has_learnt_ranges(variable):  # they differ from fold to fold
            owners = wide_ranges(variable, network.variables)
            prior = np.bincount(owners, prior - 0.5) + 0.5
            chances = np.add.reduceat(chances, np.unique(owners, return_index=True)[1], 1)
            size = len(prior)
            truth = np.append(owners, [size, size + 1])[truth]
            states = [f"range {n}" for n in range(1, size + 1)]
    elif variable.scale is not None or beyond_tables(network, [node], NO_EVIDENCE):
        # A network's own spread over ranges can be far from the table's, and so too easy to beat.
        prior = np.bincount(truth, weights, size)[:size] + 1e-300
    else:
        prior = np.array(solver.posterior(node, NO_EVIDENCE))
    if has_new_classes and (is_new := truth > size).any():
        truth = np.where(is_new, size, truth + (truth == size))
        states, prior = [*states, "(not seen in training)"], np.append(prior, 0.5)
        share = 0.5 / prior.sum()
        chances = np.pad(chances * (1 - share), ((0, 0), (0, 1)), constant_values=share)
    kept = (truth < len(states)) & ~np.isnan(chances[:, 0]) & (weights > 0)
    prior = prior / prior.sum()
    return Predictions(states, truth[kept], chances[kept], prior, weights[kept], numbers)


def _training_numbers(
    training: Dataset | None, variable: Variable
) -> tuple[Floats | None, Floats | None]:
    """The target's numbers in the training cases, and their weights."""
    if training is None:
        return None, None
    return numbers_of(training, variable), weights_of(training)
