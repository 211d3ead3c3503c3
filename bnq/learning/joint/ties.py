"""Which families a regression is tied to, by values that both need and no case gives."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

import numpy as np

from bnq.learning.joint.families import FamilyModel, RegressionFamily, by_node
from bnq.learning.joint.lines import VariableValues
from bnq.learning.readings import computed_numbers
from bnq.model.factors import Integers
from bnq.model.graph import ancestors, topological_order
from bnq.model.network import Network
from bnq.model.variables import Variable

_MOST_ROUNDS = 30


def compute_definitions(families: Sequence[FamilyModel], template: Network) -> None:
    """Fill in each formula above a regression that has no column and no random term."""
    regressions = [f.variable.name for f in families if isinstance(f, RegressionFamily)]
    nodes, by_name = template.nodes, {family.variable.name: family for family in families}
    parents = [nodes.parents_of(node) for node in range(len(template))]
    lines = {member.line for name in regressions for member in by_name[name].members}
    above = ancestors(parents, [nodes.number(line.variable.name) for line in lines])
    for node in filter(above.__contains__, topological_order(parents)):
        family = by_name.get(template.variables[node].name)
        if not (family and family.child.is_hidden and is_definition(family.variable)):
            continue
        members = family.members[:-1]
        if members and all(m.line.is_numeric or m.line.variable.state_gives_value for m in members):
            rows = family.positions[~np.isnan(family.values(family.positions)[:-1]).any(0)]
            if len(rows):
                inputs = by_node(template, family, family.values(rows)[:-1])
                numbers = computed_numbers(template, node, *inputs)
                family.child.set_numbers(family.slots(rows)[-1], numbers)


def is_definition(variable: Variable) -> bool:
    """Whether it is a formula with no random term, whose number no table can hold."""
    formula = variable.distribution.formula if variable.distribution else None
    return formula is not None and not formula.is_random and not variable.state_gives_value


def keep_needed_rows(families: Sequence[FamilyModel]) -> dict[VariableValues, Integers]:
    """Leave each family the positions that say something, and give the unknown slots among them.

    A value that is not seen, and has nothing seen below it, sums out to 1.
    """
    for family in families:
        slots = family.slots(family.positions)
        is_lost = [member.line.is_lost[places] for member, places in zip(family.members, slots)]
        family.positions = family.positions[~np.any(is_lost, 0)]
    lines = {member.line for family in families for member in family.members}
    is_needed = {line: line.is_seen.copy() for line in lines}
    slots_of = [family.slots(family.positions) for family in families]
    for done in count():
        before = sum(map(np.count_nonzero, is_needed.values()))
        for family, slots in zip(families, slots_of):
            rows = is_needed[family.child][slots[-1]]
            for member, places in zip(family.members[:-1], slots):
                is_needed[member.line][places[rows]] = True
                # The need creeps back along a chain by one step in a round. Too much does no harm.
                is_chain = member.lag and not member.line.is_numeric and rows.any()
                if is_chain and (member.line.is_hidden or done > _MOST_ROUNDS):
                    is_needed[member.line][:] = True
        if sum(map(np.count_nonzero, is_needed.values())) == before:
            break
    for family, slots in zip(families, slots_of):
        family.positions = family.positions[is_needed[family.child][slots[-1]]]
    ordered = dict.fromkeys(member.line for family in families for member in family.members)
    unknown = {line: np.flatnonzero(is_needed[line] & ~line.is_known) for line in ordered}
    return {line: slots for line, slots in unknown.items() if len(slots)}


def tied_to_regressions(families: Sequence[FamilyModel]) -> list[FamilyModel]:
    """The regressions that have unknown members, and all that such members link them to."""
    unknown = [
        {
            member.line
            for member, slots in zip(family.members, family.slots(family.positions))
            if not member.line.is_known[slots].all()
        }
        for family in families
    ]
    reached = set[VariableValues]().union(
        *[lines for family, lines in zip(families, unknown) if isinstance(family, RegressionFamily)]
    )
    while linked := [lines for lines in unknown if lines & reached and lines - reached]:
        reached.update(*linked)
    # A variable's table and its starts go together.
    children = {family.child for family, lines in zip(families, unknown) if lines & reached}
    return [family for family in families if family.child in children]
