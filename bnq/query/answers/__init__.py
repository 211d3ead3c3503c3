"""Answers to queries. `base` has what they all share, and each other module has a kind or a few."""

from bnq.query.answers.assignments import Assignment, Assignments
from bnq.query.answers.base import Answer, DataIntervals, Explanation, Interval, Sampling
from bnq.query.answers.marginals import Distributions, Marginals, Summary
from bnq.query.answers.one_number import Arithmetic, Expectation, Probability, Quantile
from bnq.query.answers.tables import JointTable, MeanRow, MeanTable, Row

__all__ = [
    "Answer",
    "Arithmetic",
    "Assignment",
    "Assignments",
    "DataIntervals",
    "Distributions",
    "Expectation",
    "Explanation",
    "Interval",
    "JointTable",
    "Marginals",
    "MeanRow",
    "MeanTable",
    "Probability",
    "Quantile",
    "Row",
    "Sampling",
    "Summary",
]
