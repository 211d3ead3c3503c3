"""Choosing the random term that a seen number is solved for.

Any free term would give the right answer in the end. The widest gives the most even weights, and so
needs the fewest samples.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import inf

import numpy as np

from bnq.model.formulas.expression import COUNTS, RANDOM_TERMS, Expression
from bnq.model.programs.observing.inverses import INVERSES
from bnq.model.programs.observing.like_terms import with_like_terms_collected
from bnq.model.programs.observing.weights import WeightWriter
from bnq.model.programs.writing import law_named

_MOST_DEPTH = 30  # of hidden parents, in the search for a term to solve for
_MOST_OPERANDS = 30  # of a long sum, only the last so many are considered
UNSOLVABLE = (0, 0.0)  # the suitability of a formula that has no free term
_RANK_OF_NATURE = {"discrete": 1, "mixed": 2, "smooth": 3}
# A count is solved for only if no continuous term is free, and a certain term only after that.
_COUNT_WIDTH, _CERTAIN_WIDTH = 1e-200, 1e-300
_SOLVABLE = ("+", "*", "/", "^", "abs", "sqrt", "min", "max", "if", "sum", *INVERSES)


class ChoosingWriter(WeightWriter):
    """A writer that can judge which part of a formula is best solved for."""

    _depth = 0  # how many hidden parents the solving has gone up through

    def _best_operand(self, operands: Sequence[Expression]) -> int | None:
        """The position of the operand to solve for, or None if none can be. The last wins a tie."""
        best, best_suitability = None, UNSOLVABLE
        for position in range(len(operands))[-_MOST_OPERANDS:]:
            others = [*operands[:position], *operands[position + 1 :]]
            suitability = self._suitability(operands[position], others)
            if suitability != UNSOLVABLE and suitability >= best_suitability:
                best, best_suitability = position, suitability
        return best

    def _suitability(
        self, formula: Expression, others: Sequence[Expression] = ()
    ) -> tuple[int, float]:
        """How good the formula is to solve for: first by its nature, and then by its width.

        The `others` get their values first, so nothing above them is left to solve for.
        """
        width = self._width(formula, self._hidden_ancestors(others), self._depth)
        if not width:
            return UNSOLVABLE
        return _RANK_OF_NATURE[self._atoms.nature(formula)], width

    def _collected(self, formula: Expression) -> Expression:
        """The formula with the like terms merged for each continuous variable without a value."""
        return with_like_terms_collected(
            formula,
            lambda name: name not in self.values and self.variable(name).nature != "discrete",
        )

    def _hidden_ancestors(self, formulas: Sequence[Expression]) -> set[str]:
        """The formulas' variables and their ancestors, up to the first that have values."""
        names = {name for formula in formulas for name in formula.names()}
        waiting = list(names)
        for name in waiting:
            if name not in self.values:
                fresh = [parent for parent in self.variable(name).parents if parent not in names]
                names.update(fresh)
                waiting += fresh
        return names

    def _width(self, formula: Expression, taken: set[str], depth: int) -> float:
        """Roughly the standard deviation that its widest free term gives it, or 0 if none is free.

        The variables in `taken` are not free. Each that is visited is added, so it is visited once.
        """
        if self._atoms.written_early(formula) is not None:
            return 0
        operation, arguments, value, _ = self._collected(formula)
        if operation in RANDOM_TERMS:
            return _term_width(formula)
        if operation == "variable":
            return self._variable_width(value, taken, depth)
        if operation not in _SOLVABLE or formula.is_constant:
            return 0
        if operation == "^":
            base, exponent = arguments
            return self._width(base, taken, depth) if exponent.is_constant and exponent.value else 0
        if operation == "sum":
            return self._width(arguments[1], taken, depth) if arguments[1].is_random else 0
        if operation in ("+", "*", "/"):  # These cannot be solved for what two operands share.
            uses = Counter(name for part in arguments for name in self._hidden_ancestors([part]))
            taken.update(name for name, count in uses.items() if count > 1)
        operands = arguments[1:] if operation == "if" else arguments
        width = max(self._width(part, taken, depth) for part in operands)
        if operation == "*":
            for factor in arguments:
                if factor.is_constant and factor.value:
                    width *= abs(factor.value)
        return width

    def _variable_width(self, name: str, taken: set[str], depth: int) -> float:
        if name in self.values or name in taken or name in self._delayed or depth > _MOST_DEPTH:
            return 0
        taken.add(name)
        variable = self.variable(name)
        if self.has_formula(variable):
            assert variable.distribution and variable.distribution.formula
            return self._width(variable.distribution.formula, taken, depth + 1)
        edges = variable.scale.ranges if variable.scale else ()
        return abs(edges[-1] - edges[0]) / 4 if edges else 0


def _term_width(term: Expression) -> float:
    """A random term's standard deviation. One whose arguments vary is taken to be the widest."""
    if term.operation in COUNTS:
        return _COUNT_WIDTH
    if not all(argument.is_constant for argument in term.arguments):
        return inf
    arguments = [np.float64(argument.value) for argument in term.arguments]
    with np.errstate(all="ignore"):
        _, variance = law_named(term.operation).moments(*arguments)
    return float(np.sqrt(variance)) if variance > 0 else _CERTAIN_WIDTH
