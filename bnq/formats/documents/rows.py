"""New numbers in the rows that a person wrote. Labels and spellings stay where they hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np

from bnq.formats.documents.mentions import condition_in, has_labels, rule_of, vocabulary_of
from bnq.formats.documents.trees import NewKey, OneLine, Tree, Unquoted
from bnq.formats.draft import UTILITY, BadLabel, Draft, Node
from bnq.formats.labelled_rows import cells_of
from bnq.formats.readers.yaml.labels import findings
from bnq.formats.readers.yaml.rows import table_of
from bnq.formats.readers.yaml.scopes import Scope, decimal, rejoined
from bnq.formats.readers.yaml.tree import Item, tree_of
from bnq.formats.writers.yaml import number_texts
from bnq.model.distributions.gate import Gate
from bnq.model.distributions.noisy_max import NoisyMax
from bnq.model.formulas.expression import Expression
from bnq.model.formulas.text import written
from bnq.model.network import Network
from bnq.model.normalising import ROUNDING, TOLERATED, normalised
from bnq.model.variables import Utility, Variable
from bnq.temporal.network import template_of
from bnq.text import quote, quote_variable

Row = list[float]


class _ParentCases(NamedTuple):
    """Each case of a part's parents, with its numbers. For a gate, a case is one of its rows."""

    labels: list[str]  # in the network's full names
    rows: list[Row]
    covered_by: Callable[[Expression], Sequence[int]]
    unwritten: Row | None = None  # what a case has if no row names it


class RowWriter:
    """Revises the written rows of one part.

    `localised` respells a label in the names of the template that it stands in.
    """

    def __init__(
        self,
        network: Network,
        part: Variable | Utility,
        old_states: Sequence[str],
        scope: Scope,
        localised: Callable[[str], str],
    ) -> None:
        self._part, self._old_states, self._localised = part, old_states, localised
        self._parents = [template_of(network)[name] for name in part.parents]
        self._vocabulary = vocabulary_of(network, part.parents, scope)
        self._node = node = Node(part.name, 0)
        node.scope = scope
        if isinstance(part, Utility):
            node.kind = UTILITY
        else:
            node.states, node.scale = part.states, part.scale

    def revised(self, rows: Tree, plain: Tree) -> Tree:
        """The written `rows` with the part's numbers, or the `plain` ones if none is of any use."""
        cases = self._cases()
        if not has_labels(rows, self._part):
            return plain if cases.rows[1:] else self._row(rows, cases.rows[0])
        case_of_label = {label: [number] for number, label in enumerate(cases.labels)}
        is_gate = isinstance(rule_of(self._part), Gate)
        revised, covered = {}, set[int]()
        for label, row in rows.items():
            is_spelt_out = label in ("else", "leak") or not self._node.scope.prefix
            covered_by_label: Sequence[int] | None = (
                case_of_label.get(label) if is_spelt_out else None
            )
            if covered_by_label is None:
                condition = condition_in(label, self._vocabulary)
                covered_by_label = cases.covered_by(condition) if condition else ()
            new_cases = [case for case in covered_by_label if case not in covered]
            covered.update(new_cases)
            if is_gate and new_cases:
                covered.difference_update(new_cases[1:])
                revised[label] = self._row(row, cases.rows[new_cases[0]])
            elif (
                len(new_cases) == len(covered_by_label)
                and len({tuple(cases.rows[case]) for case in new_cases}) == 1
            ):
                revised[label] = self._row(row, cases.rows[new_cases[0]])
            else:  # The cases of this label now differ, so each gets a row.
                for case in new_cases:
                    key = NewKey(self._label(cases, case), label if case == new_cases[0] else "")
                    revised[key] = self._row(row, cases.rows[case])
        uncovered = [case for case in range(len(cases.rows)) if case not in covered]
        if uncovered and (is_gate or not (revised or "else" in rows)):
            return plain
        if "else" in rows and not is_gate and cases.unwritten is None:
            return self._with_else(revised, rows, cases, uncovered)
        uncovered = [case for case in uncovered if cases.rows[case] != cases.unwritten]
        return revised | {
            self._label(cases, case): self._row("", cases.rows[case]) for case in uncovered
        }

    def _with_else(
        self, revised: Tree, rows: Tree, cases: _ParentCases, uncovered: list[int]
    ) -> Tree:
        """The row `else` keeps its numbers if some case still has them, or takes the commonest."""
        usual = self._numbers_in(self._in_new_order(rows["else"]))
        counts = Counter(tuple(cases.rows[case]) for case in uncovered)
        if counts and (usual is None or tuple(usual) not in counts):
            usual = list(counts.most_common(1)[0][0])
        if usual is None:
            return revised
        added = {
            self._label(cases, case): self._row(rows["else"], cases.rows[case])
            for case in uncovered
            if cases.rows[case] != usual
        }
        below = set(list(rows)[list(rows).index("else") :])
        above = {key: row for key, row in revised.items() if getattr(key, "old", key) not in below}
        return above | added | {"else": self._row(rows["else"], usual)} | revised

    def _label(self, cases: _ParentCases, case: int) -> str:
        label = cases.labels[case]
        return label if label == "leak" else self._localised(label)

    def _cases(self) -> _ParentCases:
        rule, part = rule_of(self._part), self._part
        if isinstance(rule, Gate):
            texts = [written(condition) if condition else "else" for _, condition in rule.labels]
            return _ParentCases(
                texts,
                [row.tolist() for row in rule.rows],
                lambda condition: [n for n, text in enumerate(texts) if text == written(condition)],
            )
        terms = [
            [f"{quote_variable(parent.name)}={quote(state)}" for state in parent.states]
            for parent in self._parents
        ]
        shape = tuple(map(len, terms))
        if isinstance(rule, NoisyMax):
            labels = [*[term for causes in terms for term in causes], "leak"]
            no_effect = np.eye(len(rule.leak))[rule.absent].tolist()
            rows = np.vstack([*rule.effects, rule.leak]).tolist()
            return _ParentCases(labels, rows, self._causes_in, no_effect)
        if isinstance(part, Utility):
            table = np.asarray(part.values)[..., None]
        else:
            assert part.distribution is not None
            table = part.distribution.as_table(shape)
        numbers = np.arange(table[..., 0].size).reshape(shape)

        def covered_by(condition: Expression) -> list[int]:
            if (states := self._findings(condition)) is None:
                return []
            selector = [states.get(name) for name in part.parents]
            return list(numbers[cells_of(selector, shape)].ravel().tolist())

        labels = list(map(", ".join, product(*terms)))
        return _ParentCases(labels, table.reshape(numbers.size, -1).tolist(), covered_by)

    def _findings(self, condition: Expression) -> dict[str, list[int]] | None:
        return findings(condition, {parent.name: parent for parent in self._parents})

    def _causes_in(self, condition: Expression) -> list[int]:
        """The cases of a noisy-MAX that a label covers, or none unless it names just one parent."""
        states, causes, first_slot = self._findings(condition) or {}, [], 0
        for parent in self._parents:
            causes += [first_slot + state for state in states.get(parent.name, ())]
            first_slot += len(parent.states)
        return causes if len(states) == 1 else []

    def _row(self, row: Tree, numbers: Row) -> Tree:
        """The row in the form that it had. A cell that is still right stays as it was spelt."""
        row, states = self._in_new_order(row), self._node.states
        if self._numbers_in(row) == numbers:
            return OneLine(row) if isinstance(row, dict) else row
        texts = [Unquoted(text) for text in number_texts(numbers)]
        if not states:
            return texts[0]
        if isinstance(row, str):
            is_certain = max(numbers) == 1 and np.count_nonzero(numbers) == 1
            return states[numbers.index(1)] if is_certain else texts
        cells = row if isinstance(row, dict) else dict(zip(states, rejoined(row)))
        for keeps_rest in (True, False):
            revised = {state: "" for state in cells if state in states}
            for state, number, text in zip(states, numbers, texts):
                cell = cells.get(state)
                if cell is not None and (
                    keeps_rest if cell == "rest" else self._cell_equals(cell, number)
                ):
                    revised[state] = cell
                elif cell is not None or number or isinstance(row, list):
                    revised[state] = text
            new_row = OneLine(revised) if isinstance(row, dict) else list(revised.values())
            if self._numbers_in(new_row) == numbers:
                return new_row
        return texts

    def _in_new_order(self, row: Tree) -> Tree:
        """If states were reordered, added or removed, each cell of a list follows its state."""
        old, new = self._old_states, self._node.states
        is_renaming = not (set(old) <= set(new) or set(new) <= set(old))
        if not isinstance(row, list) or old == new or is_renaming or len(rejoined(row)) != len(old):
            return row
        cells = dict(zip(old, rejoined(row)))
        return [cells.get(state, Unquoted("0")) for state in new]

    def _cell_equals(self, cell: Tree, number: float) -> bool:
        with suppress(BadLabel):
            return float(decimal(cell, self._node.scope.numbers)) == number
        return False

    def _numbers_in(self, row: Tree) -> Row | None:
        """What the reader makes of a row, or None if it would object."""
        draft, width = Draft(""), len(self._node.states) or 1
        table = table_of(draft, self._node, [Item(tree_of(row), 0)], 0)
        texts = table.texts[0].split()
        if table.named:
            texts = [table.named[0].get(state, "0") for state in range(width)]
        if draft.problems or len(texts) != width:
            return None
        numbers = list(map(float, texts))
        if not self._node.states or abs(sum(numbers) - 1) < ROUNDING / 2:
            return numbers
        if not abs(sum(numbers) - 1) <= TOLERATED:
            return None
        return list(normalised([np.array(numbers)], weights=False)[0][0].tolist())
