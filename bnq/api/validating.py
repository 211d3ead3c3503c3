"""How well a network, or the learning of one, predicts cases that it has not seen."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from math import fsum, inf
from typing import Any, NamedTuple

import numpy as np

from bnq.analysis.scoring.accuracy import Accuracy, Bin, auc, calibration
from bnq.analysis.scoring.stream import ScoreStream
from bnq.api.learning import learn
from bnq.api.number_errors import (
    NUMBER_MEASURES,
    Forecasts,
    forecasts_of,
    is_number,
    measured,
    numbers_of,
)
from bnq.api.refitting import check_trusted_numbers, codes_of, has_learnt_ranges, refitted
from bnq.api.structures import structure_for
from bnq.api.time import is_plain
from bnq.data.dataset import Dataset, as_dataset
from bnq.data.date_cells import with_date_orders
from bnq.data.opening import on_sheet
from bnq.data.results import posterior_title
from bnq.errors import BnqWarning, BudgetError, FileError, QueryError, counted, note
from bnq.exact import Solver
from bnq.formats import load
from bnq.learning.structure.constraints import Pairs
from bnq.learning.variables.columns import column_named, weights_of
from bnq.learning.variables.refining import wide_ranges
from bnq.model.factors import Floats, Integers
from bnq.model.network import Network
from bnq.model.variables import Variable
from bnq.presenting import data_frame, presented
from bnq.query.assumptions import beyond_tables
from bnq.query.evidence import NO_EVIDENCE
from bnq.runtime.budget import (
    Budget,
    Deadline,
    Progress,
    current_deadline,
    format_seconds,
    make_budget,
    whole_number,
)

_NUMBER = re.compile(r"\b[0-9][0-9,.]*")


@presented
class Validation(NamedTuple):
    """A target with states has the measures up to `calibration`, and a number the last three."""

    target: str
    rows: float
    folds: int | None
    accuracy: float | None = None
    log_loss: float | None = None  # infinite if a true state was given probability 0
    brier: float | None = None
    auc: float | None = None  # with more than two states, the mean of each against the rest
    confusion: dict[str, dict[str, float]] | None = None  # by the true state, and then by the best
    calibrated: str | None = None  # the state whose probability is judged; None for each best
    calibration: Sequence[Bin] = ()
    baseline: Mapping[str, float] = {}  # of ignoring the evidence
    rmse: float | None = None
    mae: float | None = None
    coverage: float | None = None  # of the central 95% predictive interval

    def measures(self) -> list[str]:
        """The names of those that this target has."""
        of_states = ["accuracy", "log_loss", "brier", "auc"] if self.accuracy is not None else []
        return of_states + (list(NUMBER_MEASURES) if self.rmse is not None else [])

    def to_pandas(self) -> Any:
        return data_frame(self)

    def to_dict(self) -> dict[str, Any]:
        def finite(record: Mapping[str, Any]) -> dict[str, Any]:
            return {name: value if value != inf else None for name, value in record.items()}

        names = ["target", "rows", "folds", *self.measures()]
        record = finite({name: getattr(self, name) for name in names})
        if self.accuracy is not None:
            record |= {"confusion": self.confusion, "calibrated": self.calibrated}
            record["calibration"] = [row._asdict() for row in self.calibration]
        return record | {"baseline": finite(self.baseline)}


class _Predictions(NamedTuple):
    states: Sequence[str]
    truth: Integers
    chances: Floats  # a row for each case
    prior: Floats  # the baseline's one prediction
    weights: Floats
    numbers: Forecasts | None = None  # for a target that is a number

    def over(self, states: list[str]) -> _Predictions:
        """The same for a longer list of states, since folds may have seen different ones."""
        places = np.array([states.index(state) for state in self.states])
        chances, prior = np.zeros((len(self.truth), len(states))), np.zeros(len(states))
        chances[:, places], prior[places] = self.chances, self.prior
        return self._replace(states=states, truth=places[self.truth], chances=chances, prior=prior)


def validate(
    cases: Any,
    target: str,
    network: Network | str | os.PathLike[str] | None = None,
    *,
    folds: int | None = None,
    allow_absent: bool = False,
    require: Pairs | None = None,
    forbid: Pairs | None = None,
    tiers: Iterable[str | Sequence[str]] | None = None,
    max_parents: int | None = None,
    ignore: str | Sequence[str] | None = None,
    bins: int | None = None,
    score: str | None = None,
    effort: int | None = None,
    bootstrap: int | None = None,
    pseudo_count: float | None = None,
    prior_weight: float | None = None,
    keep: str | Sequence[str] | None = None,
    iterations: int | None = None,
    seed: int = 0,
    unknown: str = "error",
    sheet: str | None = None,
    encoding: str | None = None,
    memory: int | str | None = None,
    timeout: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Validation:
    """Judge `network` on the cases or, with `folds`, refit it for each fold and judge that.

    Without a network, everything is learnt afresh for each fold, of which there are then five by
    default. The options from `require` to `bootstrap` are then as for `learn`. Those from
    `pseudo_count` to `iterations` are as for `fit`, and need a network and folds. A fold takes only
    the structure from `network`, unless `keep` or `prior_weight` asks for its numbers.
    `allow_absent` is as for `Engine.score`, and needs a network and no folds.
    """
    cases = on_sheet(cases, sheet)
    budget = make_budget(memory, timeout, jobs, scheduler, progress)
    folds, seed = (
        5 if network is None and folds is None else folds,
        whole_number("seed", seed, least=0),
    )
    learning = _given(
        {
            "require": require,
            "forbid": forbid,
            "tiers": tiers,
            "max_parents": max_parents,
            "ignore": ignore,
            "bins": bins,
            "score": score,
            "effort": effort,
            "bootstrap": bootstrap,
        },
        applies=network is None,
        purpose="learning without {network}",
    )
    fitting = _given(
        {
            "pseudo_count": pseudo_count,
            "prior_weight": prior_weight,
            "keep": keep,
            "iterations": iterations,
        },
        applies=network is not None and folds is not None,
        purpose="{network} with {folds}",
    )
    _given(
        {"allow_absent": allow_absent or None},
        applies=folds is None,
        purpose="{network} without {folds}",
    )
    with Deadline(budget.timeout):
        data = as_dataset(cases, encoding, budget, [target])
        column_named(data, target)
        data = copy(data)
        data.table = with_date_orders(data.table)
        if folds is None:
            model = (
                network if isinstance(network, Network) else load(network or "", encoding=encoding)
            )
            _require_plain(model)
            predictions = _predicted(
                model, data, target, unknown, budget, allow_absent=allow_absent
            )
            return _judged(model[target].name, [predictions], None)
        # The time and the progress are those of all the folds together.
        limits = {name: getattr(budget, name) for name in ("memory", "jobs", "scheduler")}
        options = learning | fitting | limits | {"unknown": unknown, "seed": seed}
        if network is not None:
            options["encoding"] = encoding
            model, *_ = structure_for(network, data, encoding, unknown, budget)
            _require_plain(model)
            check_trusted_numbers(model, data, options)
        return _cross_validated(data, target, network, folds, options, budget)


def _given(options: dict[str, Any], applies: bool, purpose: str) -> dict[str, Any]:
    """The options that were given, which are refused where they would have no effect."""
    given = {name: value for name, value in options.items() if value is not None}
    if given and not applies:
        raise QueryError(
            "An option does not apply.", f"Drop {{{min(given)}}}, which is for {purpose}."
        )
    return given


def _require_plain(network: Network) -> None:
    if not is_plain(network):
        raise QueryError(
            "Validation takes each row as a case of its own, and this network is over time. Unroll "
            "it with `bnq convert`, and give a row for each sequence."
        )


def _cross_validated(
    data: Dataset, target: str, network: Any, folds: int, options: dict[str, Any], budget: Budget
) -> Validation:
    parts, notes, name = [], [], target
    # With given states, a value that is none of them is no value. Otherwise it is a new class.
    has_new_classes = network is None or options["unknown"] != "missing"
    for done, (training, held_out) in enumerate(data.folds(folds, options["seed"])):
        budget.report("Folds", done, folds)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", BnqWarning)
            if network is None:
                model = _learnt_in_time(training, target, options, budget, folds, done)
            else:
                model = refitted(training, network, target, options, budget)
            notes.append([warning.message for warning in caught])
            # A value that only the held-out cases have is no fault in them. If it is a fault, the
            # other folds say so, since they train on it.
            parts.append(
                _predicted(model, held_out, target, "missing", budget, training, has_new_classes)
            )
        name = model[target].name
    budget.report("Folds", 1, 1)
    _pass_on(notes)
    return _judged(name, parts, folds)


def _learnt_in_time(
    training: Dataset, target: str, options: dict[str, Any], budget: Budget, folds: int, done: int
) -> Network:
    """A fold gets a share of the time that is left, but messages name the whole budget."""
    if budget.timeout is None:
        return learn(training, target, lags=0, **options)
    share = max(current_deadline().remaining() / (folds - done + 0.5), 1e-9)
    whole = f"The time budget of {format_seconds(budget.timeout)}"
    advice = "Raise {timeout}, or ask for fewer {folds}."
    try:
        with warnings.catch_warnings(record=True) as caught:
            network = learn(training, target, lags=0, **options, timeout=share)
    except BudgetError as error:
        if "{timeout}" not in error.remedy:
            raise
        raise BudgetError(f"{whole} is too short for {folds:,} folds.", advice) from None
    for warning in caught:
        message = warning.message
        if isinstance(message, BnqWarning) and "{timeout}" in message.remedy:
            message = BnqWarning(f"{whole} cut the search short.", advice)
        warnings.warn(message, stacklevel=2)
    return network


def _pass_on(notes: list[list[Any]]) -> None:
    """Give the folds' notes. Of those that differ only in numbers or details, give the first."""
    kinds: dict[str, dict[int, Any]] = {}
    for fold, messages in enumerate(notes, 1):
        for message in messages:
            headline = _NUMBER.sub("", str(message).partition("\n")[0])
            kinds.setdefault(headline, {}).setdefault(fold, message)
    for by_fold in kinds.values():
        (fold, message), *others = by_fold.items()
        is_general = len(by_fold) == len(notes) and len(set(map(str, by_fold.values()))) == 1
        if isinstance(message, BnqWarning) and not is_general:
            likewise = f", and likewise in {counted(len(others), 'other')}" if others else ""
            message = BnqWarning(f"In fold {fold}{likewise}: {message.cause}", message.remedy)
        warnings.warn(message, stacklevel=4)


def _predicted(
    network: Network,
    cases: Dataset,
    target: str,
    unknown: str,
    budget: Budget,
    training: Dataset | None = None,
    has_new_classes: bool = False,
    allow_absent: bool = True,
) -> _Predictions:
    solver, node = Solver(network, budget), network.nodes.number(target)
    variable, weights = network.variables[node], weights_of(cases)
    weights = np.ones(len(cases)) if weights is None else weights
    numbers: Forecasts | None = None
    if not variable.states:
        usual = _usual(training, variable)
        numbers = forecasts_of(solver, node, cases, weights, unknown, *usual, None, allow_absent)
        return _Predictions((), np.empty(0, int), np.empty((0, 0)), np.empty(0), weights, numbers)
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
            usual = _usual(training, variable)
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
    return _Predictions(states, truth[kept], chances[kept], prior, weights[kept], numbers)


def _usual(training: Dataset | None, variable: Variable) -> tuple[Floats | None, Floats | None]:
    """The target's numbers in the training cases, and their weights."""
    if training is None:
        return None, None
    return numbers_of(training, variable), weights_of(training)


def _judged(target: str, parts: list[_Predictions], folds: int | None) -> Validation:
    forecasts = [part.numbers for part in parts if part.numbers]
    # A fold with few different values may have taken them as classes.
    of_numbers = measured(forecasts) if len(forecasts) == len(parts) else None
    if all(part.states for part in parts):
        result = _judged_by_states(target, parts, folds)
    elif of_numbers:
        result = Validation(target, of_numbers.rows, folds)
    else:
        raise FileError(
            f"No possible case has a number for {target}, so there is nothing to judge."
        )
    if not of_numbers:
        return result
    baseline = dict(result.baseline) | dict(zip(NUMBER_MEASURES, of_numbers.baseline))
    rmse, mae, coverage = of_numbers.network
    return result._replace(rmse=rmse, mae=mae, coverage=coverage, baseline=baseline)


def _judged_by_states(target: str, parts: list[_Predictions], folds: int | None) -> Validation:
    widest_first = sorted(parts, key=lambda part: -len(part.states))
    states = list(dict.fromkeys(state for part in widest_first for state in part.states))
    parts = [part.over(states) for part in parts]
    scores, baseline = Accuracy(target, states), Accuracy(target, states)
    for part in parts:
        scores.add(part.truth, part.chances.T, part.weights)
        baseline.add(part.truth, np.broadcast_to(part.prior, part.chances.shape).T, part.weights)
    if not scores.rows:
        raise FileError(f"No possible case has a value for {target}, so there is nothing to judge.")
    truth = np.concatenate([part.truth for part in parts])
    chances = np.concatenate([part.chances for part in parts])
    weights = np.concatenate([part.weights for part in parts])
    is_true = truth[:, None] == np.arange(len(states))
    areas = [
        auc(of_state, holds, weights)
        for of_state, holds in zip(chances.T, is_true.T)
        if 0 < holds.sum() < len(holds)
    ]
    is_binary = len(states) == 2
    judged = np.arange(len(truth)), np.zeros_like(truth) if is_binary else chances.argmax(1)
    return Validation(
        target=target,
        rows=scores.rows,
        folds=folds,
        accuracy=scores.accuracy,
        log_loss=scores.log_loss,
        brier=scores.brier,
        auc=fsum(areas) / len(areas) if areas else None,
        confusion=scores.confusion_by_truth(),
        calibrated=states[0] if is_binary else None,
        calibration=calibration(chances[judged], is_true[judged], weights),
        baseline={"accuracy": baseline.accuracy, "log_loss": baseline.log_loss},
    )
