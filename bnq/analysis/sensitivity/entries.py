"""The table entries that move a probability most: one-way sensitivity analysis.

As an entry changes, the rest of its row changes in proportion, so that the row still sums to 1.
This is known as proportional co-variation.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, product
from math import inf
from typing import Any, NamedTuple

import numpy as np

from bnq.analysis.relevance import Relevance
from bnq.analysis.sensitivity.derivatives import ROUNDING, derivatives
from bnq.analysis.sensitivity.named import Named
from bnq.errors import BeyondTablesError, QueryError
from bnq.exact import Solver
from bnq.model.factors import Floats, Integers
from bnq.model.formulas.expression import COMPARISONS, RANDOM_TERMS
from bnq.model.network import Network, require_direction
from bnq.model.validation import row_states
from bnq.presenting import data_frame, presented
from bnq.query.answers import Sampling
from bnq.query.assumptions import assumed, beyond_tables, with_assumptions
from bnq.query.reading import Query, require_one_number, require_one_world

_BYTES_PER_ENTRY = 1000
_IMPOSSIBLE = 1e-11  # A smaller share of P(evidence) is lost in rounding.
_ALWAYS_LISTED = 10_000  # So many entries take less memory than the interpreter does.
_VALUE_NAMES = {"probability": "p", "expectation": "mean", "strategy": "expected_utility"}
HOW_TO_NAME = (
    "To vary a number, name it at the top of the YAML file, as in `parameters:` with `rate: 0.3` "
    "below it, and write `rate` where the number stood."
)


class EntryDerivative(NamedTuple):
    """One entry of a table, and the answer's derivative by it."""

    variable: str
    state: str
    parents: dict[str, str]
    derivative: float
    value: float
    kind: str  # "table", "cause", "leak" or, in a gate, "row" and its label


@presented
class Sensitivity(NamedTuple):
    """How an answer depends on a network's numbers. `Engine.sensitivity` makes one.

    `named` is about the file's named parameters, and `parameters` about the tables' entries.
    """

    query: str
    p: float  # the answer, of whatever kind
    parameters: list[EntryDerivative]  # by falling derivative or, with a spread, by falling move
    assumes: Sequence[str] = ()
    spread: float | None = None
    bounds: Sequence[tuple[float, float]] = ()  # for each entry, the lowest and highest answer
    not_varied: Sequence[str] = ()  # the variables whose formulas or thresholds also bear on it
    named: Mapping[str, Named] = {}  # by parameter, the one that moves the answer most first
    factor: float | None = None  # a spread such as 3x
    kind: str = "probability"  # or "expectation", "quantile", "arithmetic" or "strategy"
    stderr: float | None = None
    sampling: Sampling | None = None

    @property
    def value(self) -> float:
        return self.p

    def to_dict(self) -> dict[str, Any]:
        entries = [entry._asdict() for entry in self.parameters]
        for entry, (low, high) in zip(entries, self.bounds):
            entry.update(low=low, high=high)
        fields: dict[str, Any] = {"query": self.query, _VALUE_NAMES.get(self.kind, "value"): self.p}
        if self.sampling:
            fields |= {"stderr": self.stderr, "exact": False, **self.sampling.totals()}
        if self.named:
            fields["named"] = {name: entry.to_dict() for name, entry in self.named.items()}
        fields |= {"parameters": entries, "assumes": self.assumes}
        if self.factor:
            fields["factor"] = self.factor
        if self.not_varied:
            fields["not_varied"] = self.not_varied
        return with_assumptions(fields) | ({"spread": self.spread} if self.spread else {})

    def to_pandas(self) -> Any:
        return data_frame(self)


class _WrittenTable(NamedTuple):
    """Rows of probabilities as the user wrote them."""

    node: int
    parents: tuple[str, ...]
    kind: str
    values: Floats
    slopes: Floats  # with the other entries held still
    group: int  # its place among the variable's groups of rows


def read_spread(spread: float | str | None) -> tuple[float | None, float | None]:
    """A spread as an amount such as 0.05 and a factor such as "3x", of which at most one is set."""
    if spread is None:
        return None, None
    text = str(spread).strip().lower()
    try:
        number = float(text.removesuffix("x"))
    except ValueError:
        number = 0
    if text.endswith("x") and 1 < number < inf:
        return None, number
    if not text.endswith("x") and 0 < number <= 1:
        return number, None
    raise QueryError(
        "A spread is above 0 and at most 1, or is a factor above 1 with an x after it.",
        "Try {spread:0.05}, or {spread:3x}.",
    )


def sensitivity(
    solver: Solver,
    query: Query,
    top: int | None,
    spread_or_factor: float | str | None,
    brief: bool,
    named_entries: Mapping[str, list[Any]],
) -> Sensitivity:
    """The derivative by each entry, or by the `top` largest that are not zero.

    A shortened list leaves out the `named_entries`, since their parameters are listed instead.
    A `brief` one also leaves out the entries that would tell a reader nothing new.
    """
    network = solver.network
    require_direction(network, "Sensitivity analysis")
    if query.formula:
        raise QueryError(
            f"Table entries are varied for one probability, and {query.text[:200]} is not one.",
            HOW_TO_NAME,
        )
    require_one_number(query, "Sensitivity")
    require_one_world(query.evidence.terms)
    spread, factor = read_spread(spread_or_factor)
    not_varied = _formulas_that_count(network, query)
    query, assumes = _on_tables(solver, query)
    assumes += query.assumes
    p, by_node, of_evidence = derivatives(solver, query, bool(spread or factor))
    nodes = range(len(network.variables)) if top is None else by_node
    tables = _written_tables(network, nodes, by_node)
    if not tables:
        return Sensitivity(query.text, p, [], assumes, spread, (), not_varied, factor=factor)
    values, slopes = _covaried_slopes(tables)
    sizes, bounds = abs(slopes), np.empty((2, 0))
    if spread or factor:
        growth = _covaried_slopes(_written_tables(network, nodes, of_evidence))[1]
        bounds = _answer_bounds(p, slopes, growth, _entry_moves(values, spread, factor))
        sizes = bounds[1] - bounds[0]
    if named_entries and (brief or top):
        masks = [_comes_from_parameter(network, table, named_entries) for table in tables]
        sizes[np.concatenate(masks, axis=None)] = 0
    if brief:
        masks = [_is_worth_showing(network, table, bool(factor)) for table in tables]
        is_shown = np.concatenate(masks, axis=None)
        # With nothing else to show, an empty list would say that no entry matters.
        if named_entries or sizes[is_shown].any():
            sizes[~is_shown] = 0
    chosen = _largest_positions(sizes, top or (len(sizes) if brief else None))
    solver.budget.require_memory(
        _BYTES_PER_ENTRY * max(len(chosen) - _ALWAYS_LISTED, 0),
        f"A list of {len(chosen):,} entries",
        "Use {top}.",
    )
    parameters = _labelled_entries(network, tables, chosen, slopes, values)
    pairs = list(zip(*bounds[:, chosen].tolist())) if spread or factor else []
    return Sensitivity(query.text, p, parameters, assumes, spread, pairs, not_varied, factor=factor)


def _entry_moves(values: Floats, spread: float | None, factor: float | None) -> Floats:
    """How far each entry goes down and up.

    A factor acts on the lesser of p and 1 - p, so that 0.999 moves no more than 0.001 does.
    """
    if factor:
        moves = np.outer([1 / factor - 1, factor - 1], np.minimum(values, 1 - values))
        moves = np.where(values > 0.5, -moves[::-1], moves)
    else:
        moves = np.array([[-1], [1]]) * (spread or 0)
    return np.asarray(np.clip(moves, -values, 1 - values))


def _comes_from_parameter(
    network: Network, table: _WrittenTable, named_entries: Mapping[str, list[Any]]
) -> Any:
    masks = named_entries.get(network.variables[table.node].name)
    return masks[table.group] if masks else np.zeros(table.values.shape, bool)


def _on_tables(solver: Solver, query: Query) -> tuple[Query, list[str]]:
    """With any readings as likelihoods of their discrete parents, and what is then assumed."""
    network = solver.network
    if not (subject := beyond_tables(network, query.asked(), query.evidence)):
        return query, assumed(network, query.asked(), query.evidence)
    from bnq.numeric.question import Question

    if on_tables := Question(solver, query.evidence).on_tables(query.asked()):
        return query._replace(evidence=on_tables[0]._replace(numbers={})), []
    raise BeyondTablesError(subject, HOW_TO_NAME)


def _formulas_that_count(network: Network, query: Query) -> list[str]:
    """The variables that bear on the answer, and have numbers that are no table's entries."""
    if not network.nodes.has_numbers:
        return []
    relevance, names = Relevance(network, query.evidence), []
    for node in relevance.rests_on(n for term in query.event for n in relevance.nodes_of(term)):
        distribution = network.variables[node].distribution
        if distribution and distribution.is_by_name:
            parts = [] if distribution.formula else distribution.row_formula()[0].walk()
            has_thresholds = any(part.operation in (*COMPARISONS, *RANDOM_TERMS) for part in parts)
            if distribution.formula or has_thresholds:
                names.append(network.variables[node].name)
    return names


def _answer_bounds(p: float, slopes: Floats, growth: Floats, moves: Floats) -> Floats:
    """The lowest and the highest answer as each entry makes its `moves`.

    The answer is a ratio of two linear functions of an entry (Castillo and others, 1997). So it is
    monotonic, and follows from its slope and from `growth`, which is the slope of ln P(evidence).
    """
    evidence_ratio = 1 + moves * growth
    # If a move can make the evidence impossible, the answer does not depend on that entry.
    ends = p + moves * slopes / np.where(evidence_ratio > _IMPOSSIBLE, evidence_ratio, np.inf)
    return np.sort(ends.clip(0, 1), 0)


def _is_worth_showing(network: Network, table: _WrittenTable, prefers_rare: bool) -> Any:
    """A mask without the 0s and 1s of logic, and without one of two states that mirror each other.

    Of two states the rarer is kept if it is preferred, and otherwise the first or the active one.
    """
    rows = table.values.reshape(-1, table.values.shape[-1])
    is_shown = np.ones(rows.shape, bool)
    is_certain = rows.max(1) == 1
    if table.kind != "table":
        is_shown[is_certain] = False
    elif table.parents and is_certain.all():
        is_shown[:] = False
    if rows.shape[1] == 2 and prefers_rare:
        is_shown[np.arange(len(rows)), 1 - rows.argmin(1)] = False
    elif rows.shape[1] == 2:
        distribution = network.variables[table.node].distribution
        starts_with_absence = distribution is not None and distribution.implied(0) is not None
        is_shown[:, 0 if starts_with_absence else 1] = False
    return is_shown


def _written_tables(
    network: Network, nodes: Iterable[int], by_node: dict[int, Floats]
) -> list[_WrittenTable]:
    """The nodes' rows with their derivatives, sorted by width so that like rows form one array."""
    return sorted(_each_table(network, nodes, by_node), key=lambda table: table.values.shape[-1])


def _each_table(
    network: Network, nodes: Iterable[int], by_node: dict[int, Floats]
) -> Iterator[_WrittenTable]:
    """Carry the derivatives by the engine's tables back to the rows that the user wrote."""
    variables, graph = network.variables, network.graph
    # A hidden node's table may matter even where the variable's own does not.
    for node in sorted({*nodes, *graph.hidden}.intersection(range(len(variables)))):
        if (distribution := variables[node].distribution) is not None and graph.sizes[node] > 1:
            links = graph.links(node)
            by_link = [
                by_node[n] if n in by_node else np.zeros(graph.tables[n].shape) for n in links
            ]
            by_block = distribution.backward(network.nodes.parents_of(node), by_link)
            for group, (block, slopes) in enumerate(zip(variables[node].row_groups(), by_block)):
                kind = f"row {block.label}" if block.kind == "row" else block.kind
                yield _WrittenTable(node, block.parents, kind, block.rows, slopes, group)


def _covaried_slopes(tables: list[_WrittenTable]) -> tuple[Floats, Floats]:
    """All entries end to end, and each one's derivative as the rest of its row makes way."""
    values = np.concatenate([table.values for table in tables], axis=None)
    slopes = np.concatenate([table.slopes for table in tables], axis=None)
    # The tables are sorted by width, so each width ends where its last table does.
    widths = [table.values.shape[-1] for table in tables]
    end_by_width = dict(zip(widths, accumulate([table.values.size for table in tables])))
    start = 0
    for width, end in end_by_width.items():
        rows, row_slopes = (flat[start:end].reshape(-1, width) for flat in (values, slopes))
        rest = row_slopes[:, ::-1] if width == 2 else _mean_of_the_rest(row_slopes, rows)
        net_slopes = row_slopes - rest
        net_slopes[abs(net_slopes) <= ROUNDING * abs(row_slopes)] = 0
        row_slopes[...] = net_slopes
        start = end
    return values, slopes


def _mean_of_the_rest(slopes: Floats, rows: Floats) -> Floats:
    """For each entry, the mean slope of the others in its row, weighted by their values.

    Beside an entry of 1 the others are all 0, and they share its loss equally.
    """
    largest = np.arange(len(rows)), rows.argmax(1)
    weighted = slopes * rows
    with np.errstate(all="ignore"):
        means: Floats = (weighted.sum(1, keepdims=True) - weighted) / (1 - rows)
    # Subtracting the largest entry from its row could cancel every digit, so sum without it.
    others = rows.copy()
    others[largest] = 0
    others[~others.any(1)] = 1
    others[largest] = 0
    means[largest] = (slopes * others).sum(1) / others.sum(1)
    return means


def _largest_positions(sizes: Floats, top: int | None) -> Integers:
    """Positions by falling size. Equal sizes keep their order."""
    if top is None:
        return np.argsort(-sizes, kind="stable")
    least = np.partition(sizes, -top)[-top] if top < len(sizes) else 0
    chosen = np.flatnonzero(sizes >= least if least else sizes)
    return chosen[np.argsort(-sizes[chosen], kind="stable")[:top]]


def _labelled_entries(
    network: Network, tables: list[_WrittenTable], chosen: Integers, slopes: Floats, values: Floats
) -> list[EntryDerivative]:
    """The entries at the `chosen` positions, with the names of their variables and states."""
    starts = np.array([0, *accumulate([table.values.size for table in tables])])
    table_numbers = starts.searchsorted(chosen, "right") - 1
    widths = np.array([table.values.shape[-1] for table in tables])
    rows, states = np.divmod(chosen - starts[table_numbers], widths[table_numbers])
    labels = {}
    for number, count in enumerate(np.bincount(table_numbers).tolist()):
        if count:
            table = tables[number]
            variable, parents_in = (
                network.variables[table.node],
                _row_labeller(network, table, count),
            )
            labels[number] = variable.name, variable.states, parents_in, table.kind
    columns = table_numbers, rows, states, slopes[chosen], values[chosen]
    entries = []
    for number, row, state, slope, value in zip(*[column.tolist() for column in columns]):
        name, state_names, parents_in, kind = labels[number]
        entries.append(
            EntryDerivative(name, state_names[state], parents_in(row), slope, value, kind)
        )
    return entries


def _row_labeller(
    network: Network, table: _WrittenTable, wanted: int
) -> Callable[[int], dict[str, str]]:
    """A function from a row's number to its parents' states.

    If all the table's entries are `wanted`, all rows are labelled at once, which is faster.
    """
    parents, states = table.parents, [network[parent].states for parent in table.parents]
    if wanted == table.values.size:
        return [dict(zip(parents, row)) for row in product(*states)].__getitem__

    return lambda row: row_states(parents, states, row)
