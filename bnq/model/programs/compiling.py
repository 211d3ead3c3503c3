"""Giving a network's gates and formulas their tables, wherever tables can hold them exactly."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import prod

import numpy as np

from bnq.model.distributions.formula import Formula
from bnq.model.distributions.gate import Gate
from bnq.model.distributions.rule import Rule
from bnq.model.factors import Factor, added
from bnq.model.formulas.automaton import Test
from bnq.model.formulas.expression import FormulaError, nature_of
from bnq.model.programs.forms import NotExactError
from bnq.model.programs.outcomes import chances
from bnq.model.programs.tabulating import Tabulator
from bnq.model.scales import Scale, scale_of
from bnq.model.variables import Domain, Potential, Utility, Variable

_FEW_VALUES = 256  # so many become the states of a formula that was given none
_MOST_SEPARATE_LABELS = 8  # of a gate; beyond that, those with equal rows are tested as one
_MOST_ENTRIES = 1 << 23  # of a formula's table
_MOST_PAYOFFS = 1 << 16  # of a utility that is held as one table
_MOST_GATED_PAYOFFS = 1 << 22
QUIETLY_OUTSIDE = 0.001  # a formula may leave its ranges this often without a note


class Compiler:
    """Compiles the rules of one network, whose variables it looks up by name with `node`."""

    def __init__(self, variables: Sequence[Variable], node: Callable[[str], int]) -> None:
        """`variables` may be a list in which each is replaced as it is compiled."""
        self._variables, self._node = variables, node

    def tabulator(self, names: Sequence[str]) -> Tabulator:
        nodes = [self._node(name) for name in names]
        return Tabulator([self._variables[node] for node in nodes], nodes)

    def variable(self, variable: Variable) -> tuple[Variable, list[str]]:
        """The variable with its rule compiled, and any notes for the user."""
        rule, notes = variable.distribution, list[str]()
        assert isinstance(rule, Rule)
        tabulator = self.tabulator(variable.parents)
        # The tables stay right for as long as these facts about the parents stay the same.
        parents = [
            (v.domain, v.nature, v.gives_number, v.state_gives_value) for v in tabulator.nodes
        ]
        if rule.compiled_for == (parents, variable.domain):
            return variable, notes
        if isinstance(rule, Gate):
            rule = _compiled_gate(rule, tabulator)
        elif isinstance(rule, Formula):
            variable, rule = self._formula(variable, rule, tabulator, notes)
        rule = rule.changed(compiled_for=(parents, variable.domain))
        return variable._replace(distribution=rule), notes

    def utility(self, utility: Utility) -> Utility:
        """The utility with its payoffs. It has no `values` or `terms` if tables cannot hold it."""
        tabulator, rule = self.tabulator(utility.parents), utility.rule
        assert rule is not None
        sizes = tabulator.sizes
        utility = utility._replace(values=None, terms=(), rule=rule.changed(tables=None))
        if isinstance(rule, Gate):
            gate = _compiled_gate(rule, tabulator)
            if not gate.tables or not 0 < prod(sizes) <= _MOST_GATED_PAYOFFS:
                return utility
            return utility._replace(values=gate.as_table(sizes)[..., 0], rule=gate)
        try:
            summands = tabulator.summands(rule.as_formula(), may_add_nodes=False)
        except NotExactError:
            return utility
        utility = utility._replace(rule=rule.changed(tables=tabulator.tables()))
        if 0 < prod(sizes) <= _MOST_PAYOFFS:
            factors = [Factor(scope, means) for scope, means, _ in summands]
            return utility._replace(values=added(factors, range(len(sizes)), sizes))
        terms = [
            Potential(tuple([utility.parents[node] for node in scope]), means)
            for scope, means, _ in summands
        ]
        return utility._replace(terms=tuple(terms))

    def _formula(
        self, variable: Variable, rule: Formula, tabulator: Tabulator, notes: list[str]
    ) -> tuple[Variable, Formula]:
        """A formula without states gets its values as states, if it has only a few."""
        if rule.lists_values and variable.scale:  # They came from compiling it, and may be stale.
            variable = variable._replace(domain=Domain((), Scale(unit=variable.scale.unit)))
        if (scale := scale_of(variable)) is None:
            raise FormulaError(
                "has a formula, so its states need numbers. Give `ranges` or `values`."
            )
        nature = nature_of(rule.formula, lambda name: self._variables[self._node(name)].nature)
        rule = rule.changed(nature=nature, tables=None, lists_values=False, state_gives_value=False)
        with suppress(NotExactError):
            if scale.size:
                return variable, _over_states(variable, rule, scale, tabulator, notes)
            endless = ("poisson", "negbinomial", "wholenormal")
            is_endless = any(p.operation in endless for p in rule.formula.walk())
            if nature == "discrete" and not is_endless:
                link, values = tabulator.outcomes([tabulator.prepared(rule.formula)], _FEW_VALUES)
                scale = scale._replace(values=tuple(values[:, 0].tolist()))
                rule = rule.changed(
                    tables=tabulator.tables(link), lists_values=True, state_gives_value=True
                )
                return variable._replace(domain=Domain(scale.names(), scale)), rule
        return variable, rule


def _over_states(
    variable: Variable, rule: Formula, scale: Scale, tabulator: Tabulator, notes: list[str]
) -> Formula:
    """The rule with a table over the ranges or values that the variable was given."""
    scope, cases = tabulator.run([tabulator.prepared(rule.formula)], variable)
    cuts, states, is_inside = scale.cells(with_outside=True)
    if cases.group_count * len(states) > _MOST_ENTRIES:
        raise NotExactError("")
    shares = chances(cases, cases.outputs[0], cuts)
    if np.isnan(shares).any():
        raise NotExactError("")
    outside = shares[:, ~is_inside].sum(1)
    if outside.max() > QUIETLY_OUTSIDE:
        worst = np.unravel_index(outside.argmax(), tabulator.shape(scope)) if scope else ()
        case = tabulator.described_case(dict(zip(scope, map(int, worst))))
        notes.append(outside_note(scale, outside.max(), f" when {case}" if case else ""))
    table = np.zeros((scale.size, len(shares)))
    np.add.at(table, states, shares.T)
    table = np.ascontiguousarray((table / table.sum(0)).T).reshape(*tabulator.shape(scope), -1)
    is_exact = bool(scale.values) and not outside.any()
    return rule.changed(tables=tabulator.tables((scope, table)), state_gives_value=is_exact)


def outside_note(scale: Scale, chance: float, when: str = "") -> str:
    """The rest of a sentence that starts with the variable's name."""
    where = "outside its ranges" if scale.ranges else "none of its values"
    return (
        f"is {where} with probability {chance:.2g}{when}. Such a number is kept, and counts as the "
        "nearest state only where a state is needed."
    )


def _compiled_gate(gate: Gate, tabulator: Tabulator) -> Gate:
    """The gate with its tables, whose last link holds the number of each case's row.

    It is a fault if some case has no row, or has rows that disagree.
    """
    conditions = {row: label.condition for row, label in enumerate(gate.labels) if label.condition}
    try:
        tests = dict(zip(conditions, tabulator.tests(list(conditions.values()))))
    except NotExactError:
        return gate.changed(tables=None, ties=())
    groups = _rows_tested_together(gate, list(tests))
    ties = list(range(len(gate.rows)))
    for first, *others in groups:
        for row in others:
            ties[row] = first
    automaton, scope, final_states = tabulator.chain(
        [Test(1, tuple([tests[row] for row in rows])) for rows in groups]
    )
    else_rows = [row for row in range(len(gate.rows)) if row not in tests]
    row_by_state = []
    for state, groups_that_hold in enumerate(automaton.outcomes):
        if not groups_that_hold and not else_rows:
            case = tabulator.described_case(automaton.example(state))
            raise FormulaError(f"has no row for {case}. Add one, or a row labelled `else`.")
        first, *others = [groups[group][0] for group in groups_that_hold] or else_rows[:1]
        for row in others:
            if not np.allclose(gate.rows[row], gate.rows[first], rtol=1e-12, atol=0):
                case = tabulator.described_case(automaton.example(state))
                raise FormulaError(
                    f"has rows that disagree on {case}: `{gate.labels[first].text[:80]}` and "
                    f"`{gate.labels[row].text[:80]}`. Make one of them leave that case out.",
                    row,
                )
            earlier, later = sorted((ties[first], ties[row]))
            ties = [earlier if tie == later else tie for tie in ties]
        row_by_state.append(first)
    row_by_case = np.take(ties, np.take(row_by_state, final_states))
    return gate.changed(tables=tabulator.tables((scope, row_by_case)), ties=tuple(ties))


def _rows_tested_together(gate: Gate, rows: list[int]) -> list[list[int]]:
    """In a long gate, equal rows share one test, which keeps the automaton small."""
    if len(rows) <= _MOST_SEPARATE_LABELS or gate.is_untied:
        return [[row] for row in rows]
    groups: dict[bytes, list[int]] = {}
    for row in rows:
        groups.setdefault(gate.rows[row].tobytes(), []).append(row)
    return list(groups.values())
