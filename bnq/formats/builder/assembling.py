"""From nodes that have their numbers to a validated network, with a line for each fault."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate, islice
from typing import TYPE_CHECKING

import numpy as np

from bnq.errors import listing
from bnq.formats.draft import DECISION, UTILITY, Draft, Node, Place
from bnq.formats.numbers import words
from bnq.model.distributions import Distribution
from bnq.model.distributions.noisy_max import NoisyMax
from bnq.model.distributions.table import Table
from bnq.model.factors import Floats
from bnq.model.graph import topological_order
from bnq.model.network import Details, Network, assembled, with_document
from bnq.model.validation import Fault, validate
from bnq.model.variables import (
    NO_NOTES,
    NO_TIMING,
    Domain,
    Learnt,
    Notes,
    Potential,
    Timing,
    Utility,
    Variable,
)
from bnq.temporal.network import from_template
from bnq.temporal.template import check_template, with_earlier_numbers

if TYPE_CHECKING:
    from bnq.model.distributions.formula import Formula
    from bnq.model.distributions.gate import Gate

_NO_NUMBERS = np.empty(0)
_LONGEST_SEARCHED = 100_000  # characters of a table in which the line of a faulty row is sought


def assemble(draft: Draft) -> Network | None:
    """The network, or None if the draft has an error or validation finds one."""
    nodes = [node for node in draft.nodes.values() if node.kind != UTILITY]
    utility_nodes = [node for node in draft.nodes.values() if node.kind == UTILITY]
    if draft.ordered_by_arrows:
        _order_decisions(nodes)
    variables = [_variable(node, draft) for node in nodes]
    potentials = None
    if draft.factors is not None:
        potentials = [Potential(factor.parents, _values(factor)) for factor in draft.factors]
    owners = [*nodes, *utility_nodes, *(draft.factors or ())]  # as validation numbers them
    parts = validate(
        with_earlier_numbers(variables) if draft.is_temporal else variables,
        list(map(_utility, utility_nodes)),
        potentials,
        weights=draft.rows_are_weights,
        unread={owner for owner, node in enumerate(owners) if node.is_faulty},
        check_order=check_template if draft.is_temporal else None,
    )
    _report(draft, parts.faults, owners)
    if not all(problem.is_warning for problem in draft.problems):
        return None
    if draft.is_temporal:
        return with_document(from_template(parts, _details(draft), draft.steps), draft.document)
    return with_document(assembled(Network, parts, _details(draft)), draft.document)


def _report(draft: Draft, faults: Iterable[Fault], owners: list[Node]) -> None:
    """An `else` row stands for many rows of its table, and its fault is reported only once."""
    reported = set()
    for fault in faults:
        place, lines_below, written_row = None, 0, None
        if fault.owner is not None:
            place, lines_below, written_row = _locate(fault, owners[fault.owner])
        if written_row is None or (fault.owner, written_row) not in reported:
            record = draft.warn if fault.is_warning else draft.error
            record(place, fault.message, lines_below)
            reported.add((fault.owner, written_row))


def _details(draft: Draft) -> Details:
    name = "" if draft.name.lower() in ("unknown", "untitled") else draft.name
    left_out = sorted(f"{what} ({listing(names, 3)})" for what, names in draft.left_out.items())
    return Details(name, draft.description, draft.ordered_by_arrows, tuple(left_out), draft.fitted)


def _utility(node: Node) -> Utility:
    terms = ()  # Validation works them out.
    return Utility._make(
        (node.name, node.parents, _values(node), _rule(node), terms, _notes(node), _timing(node))
    )


def _values(node: Node) -> Floats:
    return _NO_NUMBERS if node.values is None else node.values


def _variable(node: Node, draft: Draft) -> Variable:
    """`_make` takes the fields as they are stored, and skips what a user's arguments need."""
    distribution: Distribution | None
    if node.rule or node.values is None:
        distribution = _rule(node)
    elif node.absent is None:
        distribution = Table(node.values)
    else:
        ends = list(accumulate(len(draft.nodes[name].states) for name in node.parents))
        effects = [node.values[start:end] for start, end in zip([0, *ends], ends)]
        distribution = NoisyMax(node.absent, effects, node.values[-1])
    domain, is_decision = Domain(node.states, node.scale), node.kind == DECISION
    return Variable._make(
        (node.name, domain, node.parents, distribution, is_decision, _notes(node), _timing(node))
    )


def _rule(node: Node) -> Formula | Gate | None:
    """The node's formula, or its gate, whose rows have only now become numbers."""
    if node.rule and node.values is not None:
        return node.rule.changed(rows=tuple(node.values.reshape(len(node.values), -1)))
    return node.rule


def _notes(node: Node) -> Notes:
    is_learnt = node.found_again or node.worth or node.statistics
    is_described = node.label or node.description or node.position or node.source
    if not (is_described or is_learnt or node.template or node.has_parameters):
        return NO_NOTES
    # A label is kept on one line, and is dropped if it only repeats the name.
    label = "" if node.label == node.name else " ".join(node.label.split())
    learnt = Learnt(node.found_again, node.worth, node.statistics)
    return Notes(
        label,
        node.description,
        node.position,
        node.source,
        learnt,
        node.template,
        node.has_parameters,
    )


def _timing(node: Node) -> Timing:
    return Timing((), node.static, node.terminal) if node.static or node.terminal else NO_TIMING


def _order_decisions(nodes: list[Node]) -> None:
    """Swap decisions until they stand in an order that the arrows allow."""
    slots = [slot for slot, node in enumerate(nodes) if node.kind == DECISION]
    if len(slots) < 2:
        return
    slot_of = {node.name: slot for slot, node in enumerate(nodes)}
    order = topological_order(
        [[slot_of[parent] for parent in node.parents if parent in slot_of] for node in nodes]
    )
    decisions = [nodes[slot] for slot in order if nodes[slot].kind == DECISION]
    if len(decisions) == len(slots):  # otherwise there is a cycle, which validation reports
        for slot, node in zip(slots, decisions):
            nodes[slot] = node


def _locate(fault: Fault, node: Node) -> tuple[Place, int, int | None]:
    """A fault's place, how many lines below that it is, and the written row that it is about."""
    table = node.table
    if node.rule and fault.part in ("rule", "table"):
        place = table.place_of(fault.row) if table and fault.row >= 0 else node.rule_place
        return place, 0, None
    if fault.part != "table" or table is None:
        place = {"states": node.states_place, "parents": node.parents_place}.get(fault.part)
        return (node.place if place is None else place), 0, None
    row = fault.row if table.index is None else int(table.index[fault.row])
    if not table.layout:
        return table.place_of(row), 0, row
    text = table.texts[0]
    if table.layout != "rows" or table.may_omit_last or len(text) > _LONGEST_SEARCHED:
        return table.place, 0, row
    first_number = next(islice(words(text), row * len(node.states), None), None)
    start = first_number.start() if first_number else 0
    return table.place, text.count("\n", 0, start), row
