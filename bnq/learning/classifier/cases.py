"""The cases that a classifier learns from, and the terms that they give its logistic model."""

from __future__ import annotations

from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bnq.learning.classifier.effects import JUMP, LEVEL, PAIR, SLOPE, STEP, ModelTerm
from bnq.learning.classifier.gaps import telling_gaps
from bnq.learning.structure.scores import Sample
from bnq.learning.variables.columns import CaseColumn
from bnq.learning.variables.cutting import cut, grouped, groups_of, telling_edges
from bnq.model.factors import Floats, Integers, index_type
from bnq.model.scales import scale_of

_BINS, _TAILS = 24, 1.4
_FEWEST_IN_A_RANGE = 8  # rows
_MOST_CASES = 1e12  # more change no answer, and make the optimiser's first step too short to count


class LabelledCases(NamedTuple):
    """Only the rows that have a value for the target, which is the column `goal`."""

    columns: list[CaseColumn]
    goal: int
    weights: Floats
    jumps: list[Integers]  # for each column, the states at which the target changes abruptly
    groups: list[Integers]  # for each column, each state's group, which is what a pair sees of it
    grouped: Sample
    companions: dict[int, int]  # for a feature whose gaps tell, the column that says where they are

    @property
    def target(self) -> CaseColumn:
        return self.columns[self.goal]

    def single_term(self, node: int) -> ModelTerm:
        """The term for one feature. Names get an effect each.

        A number gets a slope, a small step at each edge, and a larger one at each of its `jumps`.
        """
        column = self.columns[node]
        if (scale := scale_of(column)) is None or column.size < 3:
            basis = sparse.eye_array(column.size, format="csr")
            return ModelTerm(column.codes, basis, np.full(column.size, LEVEL))
        values, shares = _typical_values(column), column.counts(self.weights) + 1e-9
        shares /= shares.sum()
        values = values / abs(values).max()
        steps = 1.0 * (values[:, None] >= np.sort(values)[1:])
        jumps = 1.0 * (np.arange(scale.size)[:, None] >= self.jumps[node])
        basis = np.column_stack([values, steps, jumps])
        basis -= shares @ basis
        basis[:, 0] /= sqrt(shares @ basis[:, 0] ** 2) or 1
        kinds = np.repeat([SLOPE, STEP, JUMP], [1, steps.shape[1], jumps.shape[1]])
        return ModelTerm(column.codes, basis, kinds)

    def pair_term(self, node: int, parent: int) -> ModelTerm:
        """The term for an interaction, with an effect for each pair of the two features' groups."""
        codes, sizes, _ = self.grouped
        count = sizes[parent] * sizes[node]
        is_known = (codes[parent] < sizes[parent]) & (codes[node] < sizes[node])
        cells = np.where(is_known, codes[parent].astype(int) * sizes[node] + codes[node], count)
        cells = cells.astype(index_type(count + 1))
        return ModelTerm(cells, sparse.eye_array(count, format="csr"), np.full(count, PAIR))


def cut_for_target(
    columns: list[CaseColumn], goal: int, weights: Floats | None, bins: int | None
) -> LabelledCases:
    """From columns as they were read, in which only the target has been cut into ranges."""
    target = columns[goal]
    rows = target.counts(weights).sum()
    count = bins or int(np.clip(rows / _FEWEST_IN_A_RANGE, 2, _BINS))
    with_ranges, jumps = [], []
    for column in columns:
        edges = telling_edges(column, target, weights)[: count - 1]
        column = cut(
            column, count - len(edges) if bins else count, weights, edges, _TAILS, bool(bins)
        )
        with_ranges.append(column)
        jumps.append(
            np.searchsorted(column.scale.ranges if column.scale else (), edges, "right") - 1
        )
    with_ranges, weights = _with_known_target(with_ranges, goal, weights)
    gaps = telling_gaps(with_ranges, goal, weights)
    companions = {feature: node for node, feature in enumerate(gaps, len(columns))}
    jumps += [np.empty(0, int)] * len(gaps)
    return _labelled_cases([*with_ranges, *gaps.values()], goal, weights, jumps, companions)


def with_given_states(
    columns: list[CaseColumn], goal: int, weights: Floats | None
) -> LabelledCases:
    """From columns that are coded by the states of a network."""
    columns, weights = _with_known_target(columns, goal, weights)
    jumps = []
    for column in columns:
        edges = []
        if column.scale and column.scale.ranges and column is not columns[goal]:
            states = np.where(column.codes < column.size, column.codes, np.nan)
            edges = telling_edges(column._replace(numbers=states), columns[goal], weights)
        jumps.append(np.array(edges, int))
    return _labelled_cases(columns, goal, weights, jumps, {})


def _with_known_target(
    columns: list[CaseColumn], goal: int, weights: Floats | None
) -> tuple[list[CaseColumn], Floats | None]:
    """Only the rows that have a value for the target."""
    known = np.flatnonzero(columns[goal].codes < columns[goal].size)
    columns = [column._replace(codes=column.codes[known]) for column in columns]
    if weights is None:
        return columns, None
    return columns, weights[known] / max(weights[known].sum() / _MOST_CASES, 1)


def _labelled_cases(
    columns: list[CaseColumn],
    goal: int,
    weights: Floats | None,
    jumps: list[Integers],
    companions: dict[int, int],
) -> LabelledCases:
    target = columns[goal]
    row_weights = np.ones(len(target.codes)) if weights is None else weights
    most = int(np.clip((row_weights.sum() / target.size) ** 0.3, 2, 10))
    groups = [groups_of(c, row_weights, most if scale_of(c) else 3 * most) for c in columns]
    groups[goal] = np.arange(target.size)
    sample = grouped(columns, groups, weights)
    return LabelledCases(columns, goal, row_weights, jumps, groups, sample, companions)


def _typical_values(column: CaseColumn) -> Floats:
    """Ranges that were written without means are taken to be evenly spaced."""
    scale = scale_of(column)
    assert scale is not None
    return np.array(scale.means or scale.values or range(column.size), float)
