"""From predictions to the measures that `validate` reports."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import fsum, inf
from typing import Any, NamedTuple

import numpy as np

from bnq.analysis.scoring.accuracy import Accuracy, Bin, auc, calibration
from bnq.api.validation.number_errors import (
    NUMBER_MEASURES,
    measured,
)
from bnq.api.validation.predictions import Predictions
from bnq.errors import FileError
from bnq.presenting import data_frame, presented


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


def validation_of(target: str, parts: list[Predictions], folds: int | None) -> Validation:
    """The measures over the predictions of all the folds together."""
    forecasts = [part.numbers for part in parts if part.numbers]
    # A fold with few different values may have taken them as classes.
    of_numbers = measured(forecasts) if len(forecasts) == len(parts) else None
    if all(part.states for part in parts):
        result = _measured_by_states(target, parts, folds)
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


def _measured_by_states(target: str, parts: list[Predictions], folds: int | None) -> Validation:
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
