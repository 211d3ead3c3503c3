"""What a network remembers of the cases that it was fitted to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bnq.model.factors import Floats

NONE: Floats = np.empty(0)
TAIL_CHANCES = (0.01, 0.001, 0.0001)  # at which the shape of a regression is judged apart
GAP_STATES = ("no", "yes")  # of a variable that says whether a feature's cell is empty


class Provenance(NamedTuple):
    """How a network was made by `fit` or `learn`."""

    command: str = ""
    version: str = ""  # of bnq
    rows: int = 0
    digest: str = ""  # of the cases as they were read, so it is the same for any file format
    options: tuple[tuple[str, str], ...] = ()  # those that were given, and that change the result
    target: str = ""  # the column that the network was made to predict
    features: tuple[str, ...] = ()  # the columns that `learn` predicted it from
    gaps: tuple[tuple[str, str], ...] = ()  # a feature, and the variable for whether it is empty
    kind: str = ""  # "classifier" if its tables are to be fitted as one logistic model
    purpose: str = ""  # "prediction" if some arrow at the target was directed only to that end
    hidden: tuple[str, ...] = ()  # the variables for which no case had a value
    open_arrows: tuple[tuple[str, str], ...] = ()  # the cases fit as well with these turned round
    omitted_arrows: tuple[tuple[str, str], ...] = ()  # the cases support these, but it lacks them
    arrows: str = ""  # "learnt" if `learn` chose them, even if `fit` has been run since
    kept: tuple[str, ...] = ()  # beside hidden variables: those whose numbers the user wrote
    hidden_arrows: tuple[tuple[str, str], ...] = ()  # out of those, as they were in the fit
    too_few_states: tuple[str, ...] = ()  # the hidden variables that cannot reproduce the cases
    step: str = ""  # the column that held the times of a log
    every: str = ""  # the length of a step in that log, such as 1h
    log_likelihood: float | None = None


class FitStatistics(NamedTuple):
    """What the cases said of one variable. It gives intervals without the cases themselves.

    The variable's *fitted numbers* are its rows of probabilities, one after another, or else the
    numbers in its formula, in the order in which they are written. Their covariance is the sum of a
    part that is the variable's own, and a part that it shares with others. A file keeps each field
    that is not empty under the variable's key `fitted`.
    """

    extremes: Floats = NONE  # the smallest and the largest value in its column
    usual: Floats = NONE  # the same without a very few stray values, if it has any
    counts: Floats = NONE  # of cases, for each fitted number of a table
    # The cases that each row's prior is worth, and then the spread of a smooth model's effects.
    smoothing: Floats = NONE
    roles: Floats = NONE  # of each parent, and last of the variable itself, in that model
    pairs: Floats = NONE  # the positions of the parents that interact there, two by two
    unsupported_rows: Floats = NONE  # these had no cases, and kept the numbers that were written
    # States that were learnt as one form a group, and `counts` and `replicates` are then by group.
    groups: Floats = NONE  # of each state of each parent, and then of the variable's own
    state_counts: Floats = NONE  # the cases by which its own states share their groups
    inflation: Floats = NONE  # of the variance by gaps, in a table too large for `replicates`
    # A numeric target's factor on the variance that it gets from the tables of unknown features.
    overdispersion: Floats = NONE
    # A number m such that a regression's shape makes a chance p err with variance m² p (1 - p).
    # Any further numbers take its place in the tails, at the `TAIL_CHANCES`.
    shape_error: Floats = NONE
    # The same for each learnt range, where p is the share of that range that lies below a value.
    range_errors: Floats = NONE
    # A matrix R with a column for each fitted number, such that their own covariance is R'R.
    covariance_root: Floats = NONE
    # The same for the shared covariance. Row k belongs to the same random draw in every variable.
    replicates: Floats = NONE
    # A classifier's shared part, as arrays that are added to the logarithms of a table. A row holds
    # one draw of them all. For each array, and each axis of the table, the cells list the place
    # that each state has in it, or -1 if it has none.
    log_shifts: Floats = NONE
    log_shift_cells: Floats = NONE
    checksum: Floats = NONE  # tells whether the fitted numbers have been edited since
    serial: Floats = NONE  # a number that it shares only with its copies, as at other steps
