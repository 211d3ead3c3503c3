"""Telling a formula that fitting learns from one that the user wrote."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bnq.model.provenance.fitted import FitStatistics

if TYPE_CHECKING:
    from bnq.model.variables import Variable

# A regression that is still to be learnt is a standard normal number that no case has informed.
UNFITTED_FORMULA = "normal(0, 1)"
UNFITTED_STATISTICS = FitStatistics(covariance_root=np.zeros((1, 2), np.float32))


def is_regression(variable: Variable) -> bool:
    """Whether its formula was learnt, or is to be. Only such a formula has a covariance."""
    statistics = variable.notes.learnt.statistics
    return variable.gives_number and statistics is not None and statistics.covariance_root.size > 0


def is_unfitted(variable: Variable) -> bool:
    return variable.notes.learnt.statistics is UNFITTED_STATISTICS


def unfitted(variable: Variable) -> Variable:
    """The variable as a regression on its parents, which `fit` is to learn."""
    from bnq.model.distributions.formula import Formula
    from bnq.model.formulas.expression import applied, number

    formula = Formula(applied("normal", number(0.0), number(1.0)))
    return variable._replace(distribution=formula).with_statistics(UNFITTED_STATISTICS)
