"""Deciding which formulas must weigh a case when tables are fitted, and refusing if it lacks a
number.

Fitting leaves formulas as they are, and works on tables. The table of a formula or a threshold is
only an approximation. That does no harm unless the rule belongs to a table that is being learnt, or
is linked to one through variables that the case leaves hidden. Such a rule must *weigh* the case:
it is evaluated at the case's own numbers, so the case must give all the numbers that the rule uses.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from bnq.data.cells import distinct_rows
from bnq.data.source import CellError
from bnq.errors import BudgetError
from bnq.model.factors import Floats, Integers
from bnq.model.graph import ancestors
from bnq.model.network import Network
from bnq.model.scales import no_such_state, spelt
from bnq.model.state_sets import SetRows
from bnq.model.variables import Variable

# What a cell can say about its variable, from the least to the most.
_EMPTY, _SET, _STATE, _NUMBER = range(4)


class LostNumberError(BudgetError):
    """What would be learnt depends on a number that no table holds."""


def numeric_rules(network: Network) -> list[int]:
    """The variables whose tables may not say all that their formulas and thresholds do."""
    if not network.nodes.has_numbers:
        return []
    return [node for node, variable in enumerate(network.variables) if _is_numeric_rule(variable)]


def _is_numeric_rule(variable: Variable) -> bool:
    if not (rule := variable.distribution):
        return False
    reads_numbers = bool(rule.spread or rule.edges or rule.bounds)
    return reads_numbers or not rule.has_links or _has_only_ranges(variable)


class NumberGuard:
    """Says which rules must weigh each case.

    `columns` lists the node of each line of the cells. The tables of the `kept` nodes are not
    learnt.
    """

    def __init__(self, network: Network, columns: Sequence[int], kept: Collection[int]) -> None:
        self._network, self._columns = network, columns
        self._parents = [
            () if variable.is_decision else network.nodes.parents_of(node)
            for node, variable in enumerate(network.variables)
        ]
        self._learnt = {
            node
            for node, variable in enumerate(network.variables)
            if node not in kept and _is_learnt(variable)
        }
        self._bounded = [network.nodes.number(v.name) for v in network.nodes.bounded]
        self._rules = numeric_rules(network)
        self._numbers_used_by = {node: _numbers_used(network, node) for node in self._rules}
        self._weighed_by_pattern: dict[bytes, Integers] = {}
        for node in self._bounded:
            for learnt in sorted(ancestors(self._parents, [node]) & self._learnt):
                raise self._refusal(learnt, node)

    def weighed(self, cells: Integers, sets: SetRows, numbers: Mapping[int, Floats]) -> Integers:
        """For each of the `numeric_rules`, whether each case needs it weighed."""
        sizes = np.array([self._network.graph.sizes[node] for node in self._columns])
        kinds = np.where(cells < sizes[:, None], _STATE, _EMPTY).astype(np.uint8)
        for node, line in numbers.items():
            kinds[self._columns.index(node), ~np.isnan(line)] = _NUMBER
            _require_listed(self._network.variables[node], line)
        for (node, _), rows in sets.items():
            kinds[self._columns.index(node), rows] = _SET
        if not kinds.size:
            return np.zeros((len(self._rules), 0), bool)
        patterns, picks = distinct_rows(kinds)
        for pattern in patterns.T:
            if pattern.tobytes() not in self._weighed_by_pattern:
                nodes = self._rules_to_weigh(dict(zip(self._columns, pattern.tolist())))
                self._weighed_by_pattern[pattern.tobytes()] = np.isin(self._rules, nodes)
        return np.array([self._weighed_by_pattern[pattern.tobytes()] for pattern in patterns.T]).T[
            :, picks
        ]

    def _rules_to_weigh(self, kinds: dict[int, int]) -> list[int]:
        """The rules that must weigh a case whose cells are of these kinds."""
        variables, number = self._network.variables, self._network.nodes.number
        seen = [node for node, kind in kinds.items() if kind != _EMPTY]
        relevant = sorted(ancestors(self._parents, [*seen, *self._bounded]))
        rules = {node: rule for node in relevant if (rule := variables[node].distribution)}
        reader_counts = Counter(
            parent for node in rules for parent in self._numbers_used_by.get(node, ())
        )
        # A family links the variables in it whose values the case leaves open.
        hidden_members = {
            node: [
                member
                for member in (node, *self._parents[node])
                if kinds.get(member, _EMPTY) < _STATE
                or (kinds[member] == _STATE and self._hides_a_used_number(member, reader_counts))
            ]
            for node in rules
        }
        families_of_hidden: dict[int, list[int]] = {}
        for node, members in hidden_members.items():
            for member in members:
                families_of_hidden.setdefault(member, []).append(node)
        inexact = {
            node
            for node, rule in rules.items()
            if not rule.has_links
            or rule.bounds
            or (_has_only_ranges(variables[node]) and kinds.get(node) == _NUMBER)
            or any(
                kinds.get(p) == _NUMBER or reader_counts[p] > 1 for p in map(number, rule.spread)
            )
            or any(kinds.get(p) == _NUMBER for p in map(number, rule.edges))
        }
        # The search spreads from each learnt table to the families that share a hidden member.
        learnt_table_of = {node: node for node in rules if node in self._learnt}
        reached = list(learnt_table_of)
        for node in reached:
            for member in hidden_members[node]:
                for linked in families_of_hidden.pop(member, ()):
                    if linked not in learnt_table_of:
                        learnt_table_of[linked] = learnt_table_of[node]
                        reached.append(linked)
        weighed = [node for node in reached if node in inexact]
        for node in weighed:
            if rules[node].bounds:
                raise self._refusal(learnt_table_of[node], node)
            for parent in self._numbers_used_by[node]:
                if kinds.get(parent) != _NUMBER:
                    learnt, missing = variables[learnt_table_of[node]].name, variables[parent].name
                    raise LostNumberError(
                        f"What is learnt for {learnt} depends on the number of {missing}, which "
                        "some cases do not give.",
                        f"Give {missing} as a number in every case, or name {learnt} with "
                        "{keep}.",
                    )
        return weighed

    def _hides_a_used_number(self, node: int, reader_counts: Counter[int]) -> bool:
        """Whether a known range still leaves a number that some rule depends on."""
        return node in reader_counts and self._network.variables[node].gives_number

    def _refusal(self, learnt: int, bounded: int) -> LostNumberError:
        name = self._network.variables[learnt].name
        return LostNumberError(
            f"In these cases, what is learnt for {name} depends on the bounds of "
            f"{self._network.variables[bounded].name}, and fitting works on tables, which cannot "
            "hold that.",
            f"Name {name} with {{keep}}.",
        )


def _numbers_used(network: Network, node: int) -> list[int]:
    """The parents whose states do not tell a variable's rule all that it needs."""
    rule = network.variables[node].distribution
    assert rule is not None
    if rule.has_links:
        return list(map(network.nodes.number, rule.spread))
    names = set()
    for part in (rule.formula or rule.row_formula()[0]).walk():
        if part.operation == "variable":
            names.add(part.value)
        elif part.operation == "finding":
            name, _, typed = part.value
            if any(network[name].number_meant(text) is not None for text in typed):
                names.add(name)
    return sorted(network.nodes.number(n) for n in names if not network[n].state_gives_value)


def _require_listed(variable: Variable, numbers: Floats) -> None:
    """A formula whose states are all its values cannot have given any other number."""
    if variable.scale and variable.state_gives_value:
        for row in np.flatnonzero(~np.isnan(numbers) & ~np.isin(numbers, variable.scale.values)):
            raise CellError(int(row), variable.name, no_such_state(variable, spelt(numbers[row])))


def _has_only_ranges(variable: Variable) -> bool:
    return variable.gives_number and not variable.state_gives_value


def _is_learnt(variable: Variable) -> bool:
    """Whether fitting changes a variable. A gate with only certain rows is a definition."""
    groups, rule = variable.row_groups(), variable.distribution
    if rule and rule.is_by_name:
        return any(group.rows.max() < 1 for group in groups)
    return bool(groups)
