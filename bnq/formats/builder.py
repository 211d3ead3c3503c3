"""The one way from a reader's draft to a network, with a line for everything that is wrong."""

from __future__ import annotations

from itertools import accumulate, islice
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from bnq.errors import listing
from bnq.formats.draft import CHANCE, DECISION, UTILITY, Draft, DraftTable, Node, Place
from bnq.formats.labelled_rows import arrange, filler
from bnq.formats.limits import MAX_ENTRIES, MAX_PARENTS
from bnq.formats.numbers import convert, word_faults, words
from bnq.model.distributions import Distribution
from bnq.model.distributions.noisy_max import NoisyMax
from bnq.model.distributions.regressions import UNFITTED_STATISTICS
from bnq.model.distributions.table import Table
from bnq.model.factors import Floats
from bnq.model.graph import topological_order
from bnq.model.network import Details, Network, assembled, with_document
from bnq.model.normalising import RESIDUE, TOLERATED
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
from bnq.temporal.template import base_of, check_template, lag_of, start_name, with_earlier_numbers

if TYPE_CHECKING:
    from bnq.model.distributions.formula import Formula
    from bnq.model.distributions.gate import Gate

_NO_NUMBERS = np.empty(0)


# A node, its table, its parents, their sizes, and the number and width of the rows it is to have.
_Job = tuple[Node, DraftTable, list[Node], list[int], int, int]


def build(draft: Draft) -> Network | None:
    """The network, or None if the draft's problems, to which this adds, include an error."""
    if draft.is_temporal and draft.structure_only:
        _add_starts(draft)
    jobs = _plan(draft)
    for node, table, parents, _, rows, width in jobs:
        if table.labelling:
            arrange(draft, node, table, table.labelling, parents, rows)
        elif table.index is not None and len(table.index) != rows:
            count = f"{len(table.index):,} states. Give {rows:,}, one for each case of its parents."
            draft.error(table.place, f"The table of {node.name} names {count}")
            table.index = np.broadcast_to(0, rows)
        if table.named:
            for row, cells in table.named.items():
                table.texts[row] = _spelt_out(cells, width)
    if jobs:
        _fill(draft, jobs, _numbers(draft, jobs))
    if draft.structure_only:
        _drop_placeholders(draft, jobs)
    return _assemble(draft)


def _add_starts(draft: Draft) -> None:
    for node in list(draft.nodes.values()):
        same_step = tuple([parent for parent in node.parents if not lag_of(parent)[1]])
        name = start_name(base_of(node.name), 0)
        if (
            same_step != node.parents
            and node.kind != DECISION
            and not node.terminal
            and name not in draft.nodes
        ):
            start = draft.copy_of(node, name, node.place)
            start.parents = same_step
            if node.statistics is UNFITTED_STATISTICS:
                start.rule, start.statistics = node.rule, node.statistics


def _plan(draft: Draft) -> list[_Job]:
    """Size every table, and refuse what is too large before anything is allocated."""
    jobs, entries, nodes = list[_Job](), 0, draft.nodes
    for node in nodes.values() if draft.factors is None else ():
        if node.kind == DECISION or node.values is not None or node.is_faulty:
            continue
        if node.rule:
            if node.table:
                jobs.append(
                    (
                        node,
                        node.table,
                        [],
                        [len(node.table.texts)],
                        len(node.table.texts),
                        len(node.states) or 1,
                    )
                )
            continue
        if node.table is None and not (draft.structure_only or node.is_uniform):
            message = f"{node.name} has no table. Give it one, or learn it with `bnq fit`."
            draft.reject(node, node.place, message)
            continue
        parents, shape = [], []
        for name in node.parents:
            if parent := nodes.get(name):
                parents.append(parent)
                shape.append(len(parent.states))
        width = len(node.states) if node.kind == CHANCE else 1
        if numbers := [parent.name for parent in parents if parent.rule and not parent.states]:
            remedy = f"Give {listing(numbers)} `ranges`, or label the rows as in `{numbers[0]}>5`."
            draft.reject(node, node.place, f"{node.name} needs its parents' states. {remedy}")
            continue
        if len(parents) < len(node.parents) or not width or 0 in shape:
            node.is_faulty = True  # validation says why
            continue
        if node.absent is None and len(shape) > MAX_PARENTS:
            draft.fail(node.place, _too_large(node, f"has more than {MAX_PARENTS} parents"))
        rows = prod(shape) if node.absent is None else sum(shape) + 1
        entries += max(rows, len(node.table.texts) if node.table else 0) * width
        if node.absent is not None:  # the engines' links have an axis more
            entries += max(rows, width) * width * width
        if entries > MAX_ENTRIES:
            cause = f"takes the network past the limit of {MAX_ENTRIES:,} numbers"
            draft.fail(node.place, _too_large(node, f"has {rows:,} rows of {width:,} and {cause}"))
        if node.table is None:
            node.table = DraftTable([filler(node) if node.kind == CHANCE else "0"], node.place)
            node.table.index = np.broadcast_to(0, rows)
        jobs.append((node, node.table, parents, shape, rows, width))
    return jobs


def _too_large(node: Node, cause: str) -> str:
    other_way = ", or noisy-MAX" * (node.absent is None and node.kind == CHANCE)
    return f"The table of {node.name} {cause}. Use fewer parents or states{other_way}."


def _spelt_out(cells: dict[int, str], width: int) -> str:
    numbers = ["0"] * width
    for state, number in cells.items():
        numbers[state] = number
    return " ".join(numbers)


def _numbers(draft: Draft, jobs: list[_Job]) -> Floats:
    """The numbers of all tables, in one run. Faulty texts are reported and replaced."""
    texts: list[str] = []
    wanted: list[int] = []
    for _, table, _, _, rows, width in jobs:
        texts += table.texts
        wanted += [rows * width] if table.layout else [width] * len(table.texts)
    converted = convert(texts)
    if converted and converted[1] == wanted:
        return converted[0]
    return np.concatenate([_mended(draft, job) for job in jobs])


def _mended(draft: Draft, job: _Job) -> Floats:
    node, table, _, _, rows, width = job
    wanted = rows * width if table.layout else width
    converted = convert(table.texts)
    if converted and converted[1] == [wanted] * len(table.texts):
        return converted[0]
    if converted and table.may_omit_last and converted[1] == [wanted - rows]:
        given = converted[0].reshape(rows, width - 1)
        rest = 1 - given.sum(axis=1, keepdims=True)
        return np.hstack([given, np.where(rest < 1e-15, 0, rest)]).ravel()
    values = np.full((len(table.texts), wanted), 1 / width)
    for number, text in enumerate(table.texts):
        converted = convert([text])
        if converted and converted[1] == [wanted]:
            values[number] = converted[0]
        elif draft.structure_only and node.kind == CHANCE:
            values[number] = np.nan  # a placeholder
        elif not converted:
            for offset, fault in islice(word_faults(text), 5):
                lines_on = text.count("\n", 0, offset)
                draft.error(table.place_of(number), f"In {node.name}, {fault}", lines_on)
        else:
            draft.error(table.place_of(number), _wrong_count(job, converted[1][0]))
    return values.ravel()


def _wrong_count(job: _Job, count: int) -> str:
    node, table, _, _, rows, width = job
    found = f"{count:,} number{'s' * (count != 1)}"
    each = "one for each state" if node.kind == CHANCE else "a single value"
    if table.layout and rows > 1:
        return (
            f"The table of {node.name} has {found}. "
            f"Give {rows * width:,}: {rows:,} rows of {width}, {each}."
        )
    return f"This row of {node.name} has {found}. Give {width}, {each}."


def _fill(draft: Draft, jobs: list[_Job], numbers: Floats) -> None:
    end = 0
    for node, table, _, shape, rows, width in jobs:
        values = numbers[end : (end := end + (rows if table.layout else len(table.texts)) * width)]
        if table.index is not None:
            values = values.reshape(-1, width).take(table.index, axis=0)
        elif table.layout == "child slowest" and rows > 1:
            values = values.reshape(width, rows).T
        elif table.layout == "unstated":
            values = _order_that_sums_to_one(draft, node, values.reshape(rows, width))
        elif table.layout == "first parent fastest":
            values = np.moveaxis(values.reshape(*shape[::-1], width).T, 0, -1)
        if node.absent is not None:
            node.values = values.reshape(rows, width)
        elif node.kind == CHANCE:
            node.values = values.reshape([*shape, width])
        else:
            with np.errstate(over="ignore"):  # validation refuses what overflows
                node.values = values.reshape(shape) * node.weight


def _order_that_sums_to_one(draft: Draft, node: Node, as_rows: Floats) -> Floats:
    turned = as_rows.reshape(as_rows.shape[::-1]).T
    fitting = [rows for rows in (as_rows, turned) if (abs(rows.sum(1) - 1) <= TOLERATED).all()]
    if len(fitting) == 2 and (as_rows != turned).any():
        draft.error(
            node.parents_place,
            f"The table of {node.name} means one thing in XMLBIF 0.2 and another in 0.3. "
            'Say which this is, as in <BIF VERSION="0.3">.',
        )
    return fitting[0] if fitting else as_rows


def _drop_placeholders(draft: Draft, jobs: list[_Job]) -> None:
    """A structure's rows that are no probabilities, such as -1 or all zeros, become uniform."""
    mended = []
    for node, *_ in jobs:
        if node.kind == CHANCE and (rows := node.values) is not None:
            with np.errstate(all="ignore"):
                sums = rows.sum(-1, keepdims=True)
            is_whole = sums > 0 if draft.rows_are_weights else abs(sums - 1) <= TOLERATED
            is_sound = is_whole & (rows.min(-1, keepdims=True) >= -RESIDUE)
            if not is_sound.all():
                node.values = np.where(is_sound, rows, 1 / rows.shape[-1])
                mended.append(node.name)
    if mended:
        draft.warn(None, f"Rows of {listing(mended)} hold no probabilities, so they are ignored.")


def _assemble(draft: Draft) -> Network | None:
    nodes = [node for node in draft.nodes.values() if node.kind != UTILITY]
    payoffs = [node for node in draft.nodes.values() if node.kind == UTILITY]
    if draft.ordered_by_arrows:
        _order_decisions(nodes)
    owners = [*nodes, *payoffs, *(draft.factors or ())]
    variables = [_variable(node, draft) for node in nodes]
    parts = validate(
        with_earlier_numbers(variables) if draft.is_temporal else variables,
        [
            Utility._make((n.name, n.parents, _values(n), _rule(n), (), _notes(n), _timing(n)))
            for n in payoffs
        ],
        None
        if draft.factors is None
        else [Potential(n.parents, _values(n)) for n in draft.factors],
        weights=draft.rows_are_weights,
        unread={owner for owner, node in enumerate(owners) if node.is_faulty},
        check_order=check_template if draft.is_temporal else None,
    )
    reported = set()
    for fault in parts.faults:
        place, lines_on, text = (None, 0, None)
        if fault.owner is not None:
            place, lines_on, text = _locate(fault, owners[fault.owner])
        if text is None or (fault.owner, text) not in reported:  # an `else` row is many rows
            (draft.warn if fault.is_warning else draft.error)(place, fault.message, lines_on)
            reported.add((fault.owner, text))
    if not all(problem.is_warning for problem in draft.problems):
        return None
    name = "" if draft.name.lower() in ("unknown", "untitled") else draft.name
    left_out = tuple(sorted(f"{what} ({listing(its, 3)})" for what, its in draft.left_out.items()))
    details = Details(name, draft.description, draft.ordered_by_arrows, left_out, draft.fitted)
    if draft.is_temporal:
        return with_document(from_template(parts, details, draft.steps), draft.document)
    return with_document(assembled(Network, parts, details), draft.document)


def _values(node: Node) -> Floats:
    return _NO_NUMBERS if node.values is None else node.values


def _variable(node: Node, draft: Draft) -> Variable:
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
    if node.rule and node.values is not None:
        return node.rule.changed(rows=tuple(node.values.reshape(len(node.values), -1)))
    return node.rule


def _notes(node: Node) -> Notes:
    is_learnt = node.found_again or node.worth or node.statistics
    is_described = node.label or node.description or node.position or node.source
    if not (is_described or is_learnt or node.template or node.has_parameters):
        return NO_NOTES
    # A label is one line, and says more than the name.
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
    index = {node.name: slot for slot, node in enumerate(nodes if len(slots) > 1 else ())}
    order = topological_order(
        [[index[p] for p in nodes[n].parents if p in index] for n in index.values()]
    )
    decisions = [nodes[slot] for slot in order if nodes[slot].kind == DECISION]
    if len(decisions) == len(slots):  # otherwise there is a cycle, which validation reports
        for slot, node in zip(slots, decisions):
            nodes[slot] = node


def _locate(fault: Fault, node: Node) -> tuple[Place, int, int | None]:
    """A fault's place, the lines below that, and the written row that it is about."""
    table = node.table
    if node.rule and fault.part in ("rule", "table"):
        is_row = fault.row >= 0
        return table.place_of(fault.row) if table and is_row else node.rule_place, 0, None
    if fault.part != "table" or table is None:
        place = {"states": node.states_place, "parents": node.parents_place}.get(fault.part)
        return node.place if place is None else place, 0, None
    row = fault.row if table.index is None else int(table.index[fault.row])
    if not table.layout:
        return table.place_of(row), 0, row
    text = table.texts[0]
    if table.layout != "rows" or table.may_omit_last or len(text) > 100_000:
        return table.place, 0, row
    first = next(islice(words(text), row * len(node.states), None), None)
    start = first.start() if first else 0
    return table.place, text.count("\n", 0, start), row
