"""A numeric child as a regression on its parents, saved as a formula that a person can read."""

from bnq.learning.regression.model import Regression, regression
from bnq.learning.regression.terms import Parent

__all__ = ["Parent", "Regression", "regression"]
