"""What a network remembers of the cases that it was fitted to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bnq.model.factors import Floats

NONE: Floats = np.empty(0)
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
