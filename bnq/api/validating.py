"""How well a network, or the learning of one, predicts cases that it has not seen."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any

from bnq.api.learning import learn
from bnq.api.structures import structure_for
from bnq.api.time import is_plain
from bnq.api.validation.measures import Validation, validation_of
from bnq.api.validation.predictions import predictions_of
from bnq.api.validation.refitting import (
    check_trusted_numbers,
    refitted,
)
from bnq.data.dataset import Dataset, as_dataset
from bnq.data.date_cells import with_date_orders
from bnq.data.opening import on_sheet
from bnq.errors import BnqWarning, BudgetError, QueryError, counted
from bnq.formats import load
from bnq.learning.structure.constraints import Pairs
from bnq.learning.variables.columns import column_named
from bnq.model.network import Network
from bnq.runtime.budget import (
    Budget,
    Deadline,
    Progress,
    current_deadline,
    format_seconds,
    make_budget,
    whole_number,
)

_DEFAULT_FOLDS = 5
_NUMBER = re.compile(r"\b[0-9][0-9,.]*")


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
    seed = whole_number("seed", seed, least=0)
    if network is None and folds is None:
        folds = _DEFAULT_FOLDS
    learning = _applicable(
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
    fitting = _applicable(
        {
            "pseudo_count": pseudo_count,
            "prior_weight": prior_weight,
            "keep": keep,
            "iterations": iterations,
        },
        applies=network is not None and folds is not None,
        purpose="{network} with {folds}",
    )
    _applicable(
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
            predictions = predictions_of(
                model, data, target, unknown, budget, allow_absent=allow_absent
            )
            return validation_of(model[target].name, [predictions], None)
        # The time and the progress are those of all the folds together.
        limits = {name: getattr(budget, name) for name in ("memory", "jobs", "scheduler")}
        options = learning | fitting | limits | {"unknown": unknown, "seed": seed}
        if network is not None:
            options["encoding"] = encoding
            model, *_ = structure_for(network, data, encoding, unknown, budget)
            _require_plain(model)
            check_trusted_numbers(model, data, options)
        return _cross_validated(data, target, network, folds, options, budget)


def _applicable(options: dict[str, Any], applies: bool, purpose: str) -> dict[str, Any]:
    """The options that were given, which are refused where they would have no effect."""
    chosen = {name: value for name, value in options.items() if value is not None}
    if chosen and not applies:
        raise QueryError(
            "An option does not apply.", f"Drop {{{min(chosen)}}}, which is for {purpose}."
        )
    return chosen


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
                predictions_of(
                    model, held_out, target, "missing", budget, training, has_new_classes
                )
            )
        name = model[target].name
    budget.report("Folds", 1, 1)
    _repeat_notes(notes)
    return validation_of(name, parts, folds)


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


def _repeat_notes(notes: list[list[Any]]) -> None:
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
