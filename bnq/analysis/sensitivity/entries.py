"""The table entries that move a probability most, as the rest of each row changes in proportion."""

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

_BYTES_PER_PARAMETER = 1000
_IMPOSSIBLE = 1e-11  # a smaller share is lost in rounding
_ALWAYS_LISTED = 10_000  # take less memory than the interpreter does
_VALUE_NAMES = {"probability": "p", "expectation": "mean", "strategy": "expected_utility"}
HOW_TO_NAME = (
    "To vary a number, name it at the top of the YAML file, as in `parameters:` with `rate: 0.3` "
    "below it, and write `rate` where the number stood."
)


class EntryDerivative(NamedTuple):
    variable: str
    state: str
    parents: dict[str, str]
    derivative: float
    value: float
    kind: str  # "table", "cause", "leak" or, in a gate, "row" and its label


@presented
class Sensitivity(NamedTuple):
    query: str
    p: float  # the answer, of whatever kind
    parameters: list[
        EntryDerivative
    ]  # the largest derivative first, or with a spread the widest move
    assumes: Sequence[str] = ()
    spread: float | None = None
    bounds: Sequence[tuple[float, float]] = ()  # for each parameter, the lowest and highest answer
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
    """An amount such as 0.05, or else a factor such as "3x"."""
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

    A shortened list leaves out the `named_entries`, for which their parameters speak.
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
    tables = _tables(network, nodes, by_node)
    if not tables:
        return Sensitivity(query.text, p, [], assumes, spread, (), not_varied, factor=factor)
    values, slopes = _in_proportion(tables)
    sizes, bounds = abs(slopes), np.empty((2, 0))
    if spread or factor:
        growth = _in_proportion(_tables(network, nodes, of_evidence))[1]
        bounds = _bounds(p, slopes, growth, _moves(values, spread, factor))
        sizes = bounds[1] - bounds[0]
    if named_entries and (brief or top):
        masks = [_is_named(network, table, named_entries) for table in tables]
        sizes[np.concatenate(masks, axis=None)] = 0
    if brief:
        masks = [_is_worth_showing(network, table, bool(factor)) for table in tables]
        is_shown = np.concatenate(masks, axis=None)
        # With nothing else to show, an empty list would say that no entry matters.
        if named_entries or sizes[is_shown].any():
            sizes[~is_shown] = 0
    chosen = _largest(sizes, top or (len(sizes) if brief else None))
    solver.budget.require_memory(
        _BYTES_PER_PARAMETER * max(len(chosen) - _ALWAYS_LISTED, 0),
        f"A list of {len(chosen):,} entries",
        "Use {top}.",
    )
    parameters = _named(network, tables, chosen, slopes, values)
    pairs = list(zip(*bounds[:, chosen].tolist())) if spread or factor else []
    return Sensitivity(query.text, p, parameters, assumes, spread, pairs, not_varied, factor=factor)


def _moves(values: Floats, spread: float | None, factor: float | None) -> Floats:
    """How far each entry goes down and up.

    A factor acts on the lesser of p and 1 - p, so that 0.999 moves no more than 0.001 does.
    """
    if factor:
        moves = np.outer([1 / factor - 1, factor - 1], np.minimum(values, 1 - values))
        moves = np.where(values > 0.5, -moves[::-1], moves)
    else:
        moves = np.array([[-1], [1]]) * (spread or 0)
    return np.asarray(np.clip(moves, -values, 1 - values))


def _is_named(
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


def _bounds(p: float, slopes: Floats, growth: Floats, moves: Floats) -> Floats:
    """The answer is a ratio of two linear functions of an entry (Castillo and others, 1997).

    So it is monotonic, and follows from its slope and from that of ln P(evidence).
    """
    left = 1 + moves * growth  # of P(evidence); if all of it can go, the answer is constant
    ends = p + moves * slopes / np.where(left > _IMPOSSIBLE, left, np.inf)
    return np.sort(ends.clip(0, 1), 0)


def _is_worth_showing(network: Network, table: _WrittenTable, prefers_rare: bool) -> Any:
    """Neither the 0s and 1s of a gate, nor one of two states, which mirrors the other."""
    rows = table.values.reshape(-1, table.values.shape[-1])
    is_certain = rows.max(1, keepdims=True) == 1
    is_logic = is_certain if table.kind != "table" else is_certain.all() and bool(table.parents)
    is_shown = np.ones(rows.shape, bool) & ~np.asarray(is_logic)
    if rows.shape[1] == 2 and prefers_rare:
        is_shown[np.arange(len(rows)), 1 - rows.argmin(1)] = False
    elif rows.shape[1] == 2:
        own = network.variables[table.node].distribution
        is_shown[:, 0 if own and own.implied(0) is not None else 1] = False  # an effect's absence
    return is_shown


def _tables(
    network: Network, nodes: Iterable[int], by_node: dict[int, Floats]
) -> list[_WrittenTable]:
    """Those of one width stand together, so that their rows can be worked on as one array."""
    return sorted(_each_table(network, nodes, by_node), key=lambda table: table.values.shape[-1])


def _each_table(
    network: Network, nodes: Iterable[int], by_node: dict[int, Floats]
) -> Iterator[_WrittenTable]:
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


def _in_proportion(tables: list[_WrittenTable]) -> tuple[Floats, Floats]:
    """All entries end to end, and each one's derivative as the rest of its row makes way."""
    values = np.concatenate([table.values for table in tables], axis=None)
    slopes = np.concatenate([table.slopes for table in tables], axis=None)
    ends = dict(
        zip([t.values.shape[-1] for t in tables], accumulate([t.values.size for t in tables]))
    )
    for start, (width, end) in zip([0, *ends.values()], ends.items()):
        rows, own = (flat[start:end].reshape(-1, width) for flat in (values, slopes))
        rest = own[:, ::-1] if width == 2 else _mean_of_the_rest(own, rows)
        change = own - rest
        change[abs(change) <= ROUNDING * abs(own)] = 0
        own[...] = change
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


def _largest(sizes: Floats, top: int | None) -> Integers:
    """Positions by falling size. Equal sizes keep their order."""
    if top is None:
        return np.argsort(-sizes, kind="stable")
    least = np.partition(sizes, -top)[-top] if top < len(sizes) else 0
    chosen = np.flatnonzero(sizes >= least if least else sizes)
    return chosen[np.argsort(-sizes[chosen], kind="stable")[:top]]


def _named(
    network: Network, tables: list[_WrittenTable], chosen: Integers, slopes: Floats, values: Floats
) -> list[EntryDerivative]:
    """The chosen entries. Those of one row share their `parents`."""
    starts = np.array([0, *accumulate([table.values.size for table in tables])])
    numbers = starts.searchsorted(chosen, "right") - 1
    widths = np.array([table.values.shape[-1] for table in tables])
    rows, states = np.divmod(chosen - starts[numbers], widths[numbers])
    counts = np.bincount(numbers).tolist()
    labels = {
        number: (variable.name, variable.states, _rows(network, table, count), table.kind)
        for number, (table, count) in enumerate(zip(tables, counts))
        if count
        for variable in [network.variables[table.node]]
    }
    columns = (column.tolist() for column in (rows, states, slopes[chosen], values[chosen]))
    return [
        tuple.__new__(EntryDerivative, (name, names[state], parents(row), slope, value, kind))
        for (name, names, parents, kind), row, state, slope, value in zip(
            map(labels.__getitem__, numbers.tolist()), *columns
        )
    ]


def _rows(network: Network, table: _WrittenTable, wanted: int) -> Callable[[int], dict[str, str]]:
    """From a row's number to its parents' states; all at once if all entries are wanted."""
    parents, states = table.parents, [network[parent].states for parent in table.parents]
    if wanted == table.values.size:
        return [dict(zip(parents, row)) for row in product(*states)].__getitem__

    return lambda row: row_states(parents, states, row)
