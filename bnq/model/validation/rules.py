"""Checking gates and formulas, which is done by compiling them to tables."""

from __future__ import annotations

from bnq.model.formulas.expression import FormulaError
from bnq.model.graph import topological_order
from bnq.model.validation.faults import Fault
from bnq.model.validation.structure import Check

_WHOLE_RULE = -1  # in place of a row


def compile_rules(check: Check) -> None:
    """Put a compiled part in place of each one that has a rule, unless an ancestor is at fault."""
    rules = [variable.distribution for variable in check.variables]
    rules += [utility.rule for utility in check.utilities]
    uncompiled = {owner for owner, rule in enumerate(rules) if rule and rule.is_by_name}
    if not uncompiled:
        return
    from bnq.model.programs.compiling import Compiler

    compiler = Compiler(check.variables, check.index.__getitem__)
    first_utility = len(check.variables)
    unsound = {fault.owner for fault in check.faults} | check.unread
    parents = [scope or () for scope in check.scopes[: len(rules)]]
    # Parents come first, because a rule's tables depend on the states that its parents end up with.
    for owner in topological_order(parents):
        if owner in unsound or not unsound.isdisjoint(parents[owner]):
            unsound.add(owner)
        elif owner in uncompiled:
            name = check.title(owner)
            try:
                if owner < first_utility:
                    check.variables[owner], notes = compiler.variable(check.variables[owner])
                    check.faults += [
                        Fault(f"{name} {note}", owner, "rule", _WHOLE_RULE, is_warning=True)
                        for note in notes
                    ]
                else:
                    position = owner - first_utility
                    check.utilities[position] = compiler.utility(check.utilities[position])
                uncompiled.remove(owner)
            except FormulaError as error:
                row = _WHOLE_RULE if error.row is None else error.row
                check.fail(f"{name} {error.message}", owner, "rule", row)
                unsound.add(owner)
    check.unread |= {owner for owner in uncompiled if owner >= first_utility}
