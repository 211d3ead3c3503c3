"""A regression that keeps its rows, so that EM can fit it again under other weights."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from bnq.learning.regression.terms import Parent
from bnq.model.distributions.formula import Formula
from bnq.model.factors import Floats
from bnq.model.fitted import FitStatistics
from bnq.model.formulas.expression import Expression
from bnq.model.formulas.text import written
from bnq.model.scales import Scale
from bnq.model.variables import Variable
from bnq.query.parser import Parser, Vocabulary


def regression(
    child: Floats,
    parents: Sequence[Parent],
    weights: Floats | None = None,
    *,
    separate_by: Collection[str] = (),
    linear: bool = False,
    normal: bool = False,
) -> Regression:
    """Choose the terms and the noise, and fit them. No cell may be empty.

    A weight is a number of cases. Each joint state of the parents in `separate_by` gets a mean,
    slopes and a spread of its own. With `linear` the mean has no bends and the noise is normal,
    and with `normal` only the latter holds.
    """
    weights = np.ones(len(child)) if weights is None else weights
    return Regression(child, parents, tuple(separate_by), weights, np.empty(0)).refitted(weights)


class Regression(NamedTuple):
    child: Floats
    parents: Sequence[Parent]
    separate_by: tuple[str, ...]
    weights: Floats
    parameters: Floats  # any vector of this length is a valid model

    def _groups(self, parents: Sequence[Parent], size: int) -> list[tuple[str, Floats]]:
        split = [p for p in parents if p.name in self.separate_by]
        groups = []
        for states in product(*[range(len(p.states)) for p in split]):
            rows = np.ones(size, bool)
            for parent, state in zip(split, states):
                rows &= parent.cells == state
            groups.append((" and ".join(map(_finding, split, states)), np.flatnonzero(rows)))
        return groups

    def _design(self, parents: Sequence[Parent], size: int) -> tuple[list[str], Floats]:
        texts, columns = [""], [np.ones(size)]
        for parent in parents:
            if not parent.states:
                texts.append(f" * {written(Expression('variable', (), parent.name))}")
                columns.append(parent.cells)
            elif parent.name not in self.separate_by:
                for state in range(1, len(parent.states)):
                    texts.append(f" * ({_finding(parent, state)})")
                    columns.append(parent.cells == state)
        return texts, np.column_stack(columns)

    def refitted(self, weights: Floats) -> Regression:
        """With the same rows, terms and kind of noise, under other weights."""
        _, design = self._design(self.parents, len(self.child))
        parameters = []
        for _, rows in self._groups(self.parents, len(self.child)):
            root = np.sqrt(weights[rows])
            slopes = np.linalg.lstsq(design[rows] * root[:, None], self.child[rows] * root)[0]
            squares = weights[rows] @ (self.child[rows] - design[rows] @ slopes) ** 2
            variance = (squares + 1e-6 * self.child.var() + 1e-300) / (weights[rows].sum() + 1e-6)
            parameters += [*slopes, np.log(variance) / 2]
        return self._replace(weights=weights, parameters=np.array(parameters))

    def with_parameters(self, parameters: Floats) -> Regression:
        return self._replace(parameters=parameters)

    def with_rows(self, child: Floats, parents: Sequence[Parent]) -> Regression:
        """The same fit on other rows of the same parents, each with a weight of 1."""
        return self._replace(child=child, parents=parents, weights=np.ones(len(child)))

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of the child in each row."""
        _, design = self._design(self.parents, len(self.child))
        means, deviations = np.empty((2, len(design)))
        blocks = self.parameters.reshape(-1, design.shape[1] + 1)
        for (_, rows), block in zip(self._groups(self.parents, len(design)), blocks):
            means[rows], deviations[rows] = design[rows] @ block[:-1], np.exp(block[-1])
        return means, deviations

    def log_densities(self) -> Floats:
        """Of the child in each row. For a count it is the logarithm of a probability."""
        means, deviations = self.moments()
        squares = ((self.child - means) / deviations) ** 2
        return np.asarray(-np.log(deviations) - (squares + np.log(2 * np.pi)) / 2)

    def scores(self) -> Floats:
        """For each row, the derivatives of its log density by the `parameters`."""
        _, design = self._design(self.parents, len(self.child))
        means, deviations = self.moments()
        errors = (self.child - means) / deviations
        lines = np.c_[design * (errors / deviations)[:, None], errors**2 - 1]
        groups = self._groups(self.parents, len(design))
        scores = np.zeros((len(design), len(groups), lines.shape[1]))
        for group, (_, rows) in enumerate(groups):
            scores[rows, group] = lines[rows]
        return scores.reshape(len(design), -1)

    def information(self) -> Floats:
        """The Fisher information of the weighted rows about the `parameters`."""
        scores = self.scores()
        return np.asarray(scores.T @ (scores * self.weights[:, None]))

    def number_shifts(self, shifts: Floats) -> Floats:
        """How the numbers in the formula move for each row of small shifts of the `parameters`."""
        width = len(self._design(self.parents, len(self.child))[0]) + 1
        blocks = self.parameters.reshape(-1, width)
        slopes = np.c_[np.where(blocks[:, :-1] < 0, -1, 1), np.exp(blocks[:, -1])]
        return np.asarray(shifts * slopes.ravel())

    def variable(self, name: str, scale: Scale | None = None) -> Variable:
        """With the formula, and the covariance of its numbers as if the rows were all seen.

        A `scale` gives it a unit, and ranges for its children's rows.
        """
        texts, _ = self._design(self.parents, len(self.child))
        blocks = self.parameters.reshape(-1, len(texts) + 1)
        formula = ""
        for (label, _), block in reversed(
            list(zip(self._groups(self.parents, len(self.child)), blocks))
        ):
            terms = [f"{'-' if b < 0 else '+'} {abs(b):.6g}{t}" for b, t in zip(block, texts)]
            law = f"normal({' '.join(terms).removeprefix('+ ')}, {np.exp(block[-1]):.4g})"
            formula = f"if({label}, {law}, {formula})" if formula else law
        known = {
            p.name: Variable(p.name, p.states, scale=p.scale or (None if p.states else Scale()))
            for p in self.parents
        }
        parsed = Parser(formula, Vocabulary(known.get, str)).formula()
        scale = scale or Scale()
        states = scale.names() if scale.size else ()
        variable = Variable(name, states, list(known), scale=scale, distribution=Formula(parsed))
        values, vectors = np.linalg.eigh(np.linalg.pinv(self.information(), hermitian=True))
        root = self.number_shifts((vectors * np.sqrt(values.clip(0))).T)
        return variable.with_statistics(FitStatistics(covariance_root=root.astype(np.float32)))


def _finding(parent: Parent, state: int) -> str:
    return written(Expression("finding", (), (parent.name, "=", (parent.states[state],))))
