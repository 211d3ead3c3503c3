"""The table of weighted cases that an exact run works on: splitting, dropping and merging them."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from bnq.model.factors import Floats, Integers
from bnq.model.formulas.expression import FormulaError
from bnq.model.programs.forms import LinearForm, NotExactError, RandomTerm, taken
from bnq.model.programs.instructions import (
    MOST_UNDEFINED,
)

MOST_NORMALS = 1 << 22  # numbers in one form
_MOST_KEYS = 48  # cases that have more columns than this are hardly ever the same
_MOST_COLUMNS = 16 * _MOST_KEYS  # beyond which they are not even looked at
_FEWEST_TO_MERGE = 8  # cases
_ROUNDING_SHARE = 1e-15  # dropping cases with no more of the weight than this changes no digit
# A neglected far tail changes no digit while the evidence is at least this likely.
_SAFE_LOG_EVIDENCE = -600.0


class CaseTable:
    """A row for each case, with its weight and a `LinearForm` for each live register.

    Each case belongs to one of the `groups`, which are the rows of a program's inputs. Once the run
    is over, `weights` sum to 1 within each group, and each group has its `log_evidence`.
    """

    def __init__(self, group_count: int, most_cases: int, normal_terms: int) -> None:
        self.group_count = group_count
        self.groups: Integers = np.arange(group_count)  # of each case
        self.log_weights = np.zeros(group_count)
        self.sources: dict[int, RandomTerm] = {}
        self._atoms: Any = np.zeros(group_count)  # the findings that each case met by a probability
        self._forms: dict[int, LinearForm] = {}
        self._most_cases, self._normal_terms = most_cases, normal_terms
        self._owner = ""  # of the instruction that is being run
        self._sources_made = 0
        self._may_merge = False  # whether a register that told cases apart has expired
        self._has_neglected = False  # whether some all but impossible case has been left out

    def totals(self, values: Any = 1.0) -> Floats:
        """The weighted mean of the values in each group. The weights of a group sum to 1."""
        return np.asarray(np.bincount(self.groups, self.weights * values, self.group_count), float)

    def lacks_spread(self, form: LinearForm) -> bool:
        """Whether in some case the form rests on a range that has no spread."""
        return any(
            np.any(np.isnan(argument) & (multiple != 0))
            for number, multiple in form.terms.items()
            for argument in self.sources[number].arguments
        )

    def _finish(self) -> None:
        """Normalise the weights. In each group, only the cases with the most atoms count."""
        most_atoms = self._group_maxima(self._atoms)
        if (is_outweighed := self._atoms < most_atoms[self.groups]).any():
            self._keep(np.flatnonzero(~is_outweighed))
        highest = self._group_maxima(self.log_weights)
        if np.isposinf(highest).any():
            raise FormulaError("A finding lies where its density is infinite. Give an interval.")
        weights = np.exp(self.log_weights - highest[self.groups])
        sums = np.bincount(self.groups, weights, self.group_count)
        self.weights: Floats = weights / sums[self.groups]
        self.log_evidence: Floats = highest + np.log(sums)
        self.atoms: Floats = most_atoms  # for each group, how many findings were probabilities
        if self._has_neglected and (self.log_evidence < _SAFE_LOG_EVIDENCE).any():
            raise NotExactError(self._owner)

    def _group_maxima(self, values: Floats) -> Floats:
        maxima = np.full(self.group_count, -inf)
        np.maximum.at(maxima, self.groups, values)
        return maxima

    def _reweigh(self, log_factors: Any, atoms: Any, complaint: str) -> None:
        """Multiply each case's weight, add to its atoms, and drop those that become impossible."""
        is_undefined = np.isnan(log_factors)
        self.log_weights = self.log_weights + np.where(is_undefined, 0, log_factors)
        self._atoms = self._atoms + atoms
        self._drop_undefined(is_undefined, complaint)
        if not (is_possible := self.log_weights > -inf).all():
            self._keep(np.flatnonzero(is_possible))

    def _drop_undefined(self, is_undefined: Any, complaint: str) -> None:
        """A case without a number is a fault in the model, unless it is all but impossible."""
        if not is_undefined.any():
            return
        is_undefined = np.broadcast_to(is_undefined, self.groups.shape)
        highest = self._group_maxima(self.log_weights)
        weights = np.exp(self.log_weights - highest[self.groups])
        sums = np.bincount(self.groups, weights, self.group_count)
        shares = np.nan_to_num(np.bincount(self.groups, weights * is_undefined, len(sums)) / sums)
        if shares.max() > MOST_UNDEFINED:
            raise FormulaError(complaint, int(shares.argmax()))
        if shares.max() > _ROUNDING_SHARE:
            raise NotExactError(self._owner)
        self._has_neglected = True
        self._keep(np.flatnonzero(~is_undefined))

    def _require_room(self, cases: float) -> None:
        """Give up on an exact answer if it would take this many cases."""
        has_normals = any(form.normals is not None for form in self._forms.values())
        if cases > self._most_cases or (has_normals and cases * self._normal_terms > MOST_NORMALS):
            raise NotExactError(self._owner)

    def _keep(self, cases: Integers, log_factors: Any = 0.0) -> None:
        """Go on with these cases, some of which may be repeated."""
        self._require_room(len(cases))
        self.groups, self._atoms = self.groups[cases], self._atoms[cases]
        self.log_weights = self.log_weights[cases] + log_factors
        self._forms = {register: form.rows(cases) for register, form in self._forms.items()}
        used = {number for form in self._forms.values() for number in form.terms}
        self.sources = {n: source.rows(cases) for n, source in self.sources.items() if n in used}

    def _merge(self) -> None:
        """Make one case of those that no live register tells apart, and add up their weights."""
        if not self._may_merge or len(self.groups) < _FEWEST_TO_MERGE:
            return
        self._may_merge = False
        if (keys := self._merge_keys()) is None:
            return
        order = np.lexsort(keys)
        is_first = np.zeros(len(order), bool)
        is_first[0] = True
        for key in keys:
            is_first[1:] |= np.diff(taken(key, order)) != 0
        if is_first.all():
            return
        starts, log_weights = np.flatnonzero(is_first), self.log_weights[order]
        highest = np.maximum.reduceat(log_weights, starts)
        sums = np.add.reduceat(np.exp(log_weights - highest[is_first.cumsum() - 1]), starts)
        self._keep(order[starts])
        self.log_weights = highest + np.log(sums)

    def _merge_keys(self) -> list[Integers] | None:
        """The columns in which the cases differ, or None if there are too many to sort by."""
        columns = [self._atoms]
        for form in self._forms.values():
            columns += [form.constant, *form.terms.values()]
            if form.normals is not None:
                columns += list(form.normals.T[form.normals.any(0)])
            for number in form.terms:
                source = self.sources[number]
                columns += [*source.arguments, source.low, source.high]
            if len(columns) > _MOST_COLUMNS:
                return None
        keys = [_rounded_bits(c) for c in columns if np.ndim(c) and not (c == c[0]).all()]
        if len(keys) > _MOST_KEYS:
            return None
        if self.group_count > 1 or not keys:
            keys.append(self.groups)
        return keys

    def _new_source(self, source: RandomTerm) -> int:
        self._sources_made += 1
        self.sources[self._sources_made] = source
        return self._sources_made


def _rounded_bits(column: Floats) -> Integers:
    """The bits of each float, rounded off by four, so that 0.1 + 0.2 and 0.3 have the same."""
    return ((column + 0.0).view(np.int64) + 8) >> 4
