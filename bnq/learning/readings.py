"""EM for cases whose numbers bear on what is learnt: readings of hidden states, and thresholds.

Such a case is split into *completions*, one for each combination of the hidden states that its
weighed rules touch. Formulas are not learnt, so each completion's density is worked out only once.
What is left is discrete. Each weighed rule gets a *switch*, a further parent that is always seen:
at 0 the rule's own table holds, and otherwise the row of a gate that the numbers chose or, for a
formula, equal chances.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from math import inf
from typing import NamedTuple

import numpy as np

from bnq.analysis.fit_guard import LostNumberError, NumberGuard, numeric_rules
from bnq.data.cells import distinct_rows
from bnq.errors import FileError
from bnq.exact import Batch
from bnq.learning.em import EStep, Expects
from bnq.learning.parameters import Parameters
from bnq.model.factors import Floats, Integers, measure
from bnq.model.formulas.expression import FormulaError
from bnq.model.network import Network, with_graph
from bnq.model.programs.cases import BranchCases
from bnq.model.programs.forms import NotExactError
from bnq.model.programs.observing import Observer
from bnq.model.state_sets import SetRows, StateSet
from bnq.model.variables import Variable
from bnq.numeric.rows import equal_rows
from bnq.runtime.budget import Budget, check_time

_AT_ONCE = 1 << 15  # completions in one run of a program
_LEAST_WEIGHT = 1e-100  # a batch takes the logarithm of each row's weight


class NumberLines:
    """Extra lines below the cells of the cases, which carry their numbers through `Statistics`.

    There is a line for each numeric rule, which says whether a case must be weighed by it, and the
    rest hold the bytes of the numbers. They are all 0 for a case that tables can hold, so such
    cases still merge with equal ones.
    """

    def __init__(
        self,
        network: Network,
        columns: list[int],
        numeric: list[int],
        kept: Collection[int],
        budget: Budget,
    ) -> None:
        """The `numeric` ones among the `columns` may hold numbers."""
        self._columns, self._numeric, self._budget = columns, numeric, budget
        self._guard, self._rules = NumberGuard(network, columns, kept), numeric_rules(network)

    def packed(self, cells: Integers, sets: SetRows, numbers: Mapping[int, Floats]) -> Integers:
        """The extra lines for a block of cases."""
        is_weighed = self._guard.weighed(cells, sets, numbers)
        by_case = np.zeros((cells.shape[1], len(self._numeric)))
        rows = np.flatnonzero(is_weighed.any(0))
        for position, node in enumerate(self._numeric):
            by_case[rows, position] = numbers[node][rows]
        return np.vstack([is_weighed, by_case.view(cells.dtype).T])

    def expectation(
        self,
        parameters: Parameters,
        lines: Integers,
        weights: Floats,
        sets: Sequence[StateSet],
        place: Callable[[int], str],
    ) -> Expects:
        """The `lines` are the cells, then the packed lines, and then the witnesses of the sets."""
        ends = len(self._columns), len(self._columns) + len(self._rules), len(lines) - len(sets)
        cells, flags, number_bytes, witnesses = np.split(lines, ends)
        if not flags.any():
            cells = np.vstack([cells, witnesses])
            return EStep(parameters, self._columns, cells, weights, self._budget, sets)
        numbers = dict(zip(self._numeric, number_bytes.T.copy().view(float).T))
        states = dict(zip(self._columns, cells))
        completions = _WeighedCompletions(parameters.network, states, numbers, place, self._budget)
        for node, is_weighed in zip(self._rules, flags):
            if is_weighed.any():
                completions.weigh(node, is_weighed > 0)
        return _NumberExpectation(parameters, completions, witnesses, weights, sets, self._budget)


class _RuleWeights(NamedTuple):
    """What a rule gives for some completions. It may drop one, or split one by a random label."""

    sources: Integers  # the completion that each result comes from
    switch: Integers  # the state of the rule's switch
    log_densities: Floats
    atoms: Floats  # how many of the findings have a probability, and not a density


class _WeighedCompletions:
    """Each array has an entry for each completion, but the `numbers` have one for each case."""

    def __init__(
        self,
        network: Network,
        states: dict[int, Integers],
        numbers: dict[int, Floats],
        place: Callable[[int], str],
        budget: Budget,
    ) -> None:
        self._network, self._numbers, self._place, self._budget = network, numbers, place, budget
        self.states, self.switches = states, dict[int, Integers]()
        self.cases: Integers = np.arange(len(next(iter(states.values()))))
        self.log_densities, self.atoms = np.zeros((2, len(self.cases)))

    def weigh(self, node: int, is_weighed: Integers) -> None:
        """Apply a variable's rule to the cases in which it `is_weighed`."""
        variable = self._network.variables[node]
        family = list(self._network.nodes.parents_of(node))
        if variable.gives_number:
            family.append(node)
        for member in family:
            self._split_by_states(member, is_weighed)
        others = np.flatnonzero(~is_weighed[self.cases])
        zeros = np.zeros(len(others))
        parts = [_RuleWeights(others, zeros.astype(int), zeros, zeros)]
        gaps = [np.isnan(self._numbers[n][self.cases]) for n in family if n in self._numbers]
        for group in equal_rows(np.flatnonzero(is_weighed[self.cases]), gaps):
            for rows in np.array_split(group, -(-len(group) // _AT_ONCE)):
                parts.append(self._run(node, family, rows))
        sources, switch, log_densities, atoms = map(np.concatenate, zip(*parts))
        self._keep_completions(sources)
        self.switches[node] = switch.astype(np.min_scalar_type(switch.max(initial=0) + 1))
        self.log_densities += log_densities
        self.atoms += atoms

    def _split_by_states(self, node: int, is_weighed: Integers) -> None:
        """Split each completion that lacks this variable, into one for each of its states."""
        size = self._network.graph.sizes[node]
        self.states.setdefault(node, np.full(len(self.cases), size, np.min_scalar_type(size)))
        is_open = is_weighed[self.cases] & (self.states[node] == size)
        counts = np.where(is_open, size, 1)
        self._budget.require_memory(
            float(counts.sum()) * (100 + 4 * (len(self.states) + len(self.switches))),
            "EM weighs each case's numbers for every combination of their hidden parents. That",
            "Raise {memory}, or use fewer cases.",
        )
        self._keep_completions(np.arange(len(counts)).repeat(counts))
        self.states[node][is_open.repeat(counts)] = np.tile(np.arange(size), is_open.sum())

    def _keep_completions(self, rows: Integers) -> None:
        self.states = {node: line[rows] for node, line in self.states.items()}
        self.switches = {node: line[rows] for node, line in self.switches.items()}
        self.cases, self.atoms = self.cases[rows], self.atoms[rows]
        self.log_densities = self.log_densities[rows]

    def _run(self, node: int, family: list[int], rows: Integers) -> _RuleWeights:
        """Run the node's rule as a program, on completions that have numbers for the same
        members.
        """
        check_time()
        variables, cases = self._network.variables, self.cases[rows]
        writer, inputs = Observer(self._network.__getitem__), list[Floats]()
        name = variables[node].name
        writer.owner, outputs = name, []
        for member in family:
            register = writer.emit("input", detail=len(inputs))
            if member in self._numbers and not np.isnan(self._numbers[member][cases[0]]):
                inputs.append(self._numbers[member][cases])
                writer.give_number(variables[member].name, register)
                if member == node:
                    writer.weigh_number(name)
                continue
            inputs.append(self.states[member][rows].astype(float))
            if member == node:
                writer.require(writer.apply("=", writer.state(name), register), name)
            else:
                writer.states[variables[member].name] = register
                writer.set_to_range.add(variables[member].name)
        if not variables[node].gives_number:
            outputs.append(_row_of_gate(writer, variables[node]))
        try:
            run = BranchCases(writer.program(outputs), inputs or [np.zeros(len(rows))])
        except NotExactError:
            raise LostNumberError(
                f"What is learnt depends on the chances of {name}, which can only be simulated.",
                f"Give {name} and its parents in every case, or name the tables that it bears on "
                "with {keep}.",
            ) from None
        except FormulaError as error:
            raise LostNumberError(
                f"{self._place(cases[error.row or 0])}: {error.message}"
            ) from None
        if outputs:
            switch = np.broadcast_to(run.outputs[0].constant, run.groups.shape).astype(int)
            return _RuleWeights(
                rows[run.groups], switch, np.log(run.weights), np.zeros(len(switch))
            )
        possible = np.flatnonzero(run.log_evidence > -inf)
        switch = np.ones(len(possible), int)
        return _RuleWeights(rows[possible], switch, run.log_evidence[possible], run.atoms[possible])


def applied_rule(
    network: Network,
    node: int,
    states: dict[int, Integers],
    numbers: dict[int, Floats],
    budget: Budget,
) -> tuple[Integers, Floats]:
    """For cases that give its whole family: the row of a gate, or the log density of a formula."""
    completions = _WeighedCompletions(network, states, numbers, lambda _: "A filled gap", budget)
    size = len(completions.cases)
    completions.weigh(node, np.ones(size, bool))
    rows, log_densities = np.zeros(size, int), np.full(size, -inf)
    if len(np.unique(completions.cases)) < len(completions.cases):
        name = network.variables[node].name
        raise LostNumberError(
            f"The cases leave open which row of {name} holds, and a regression is tied to it.",
            f"Give the parents of {name} as numbers in every case.",
        )
    rows[completions.cases] = completions.switches[node] - 1
    log_densities[completions.cases] = completions.log_densities
    return rows, log_densities


def computed_numbers(
    network: Network, node: int, states: dict[int, Integers], numbers: dict[int, Floats]
) -> Floats:
    """The values of a formula with no random term, for cases that give each parent's value."""
    writer, inputs = Observer(network.__getitem__), list[Floats]()
    for parent in network.nodes.parents_of(node):
        name, register = network.variables[parent].name, writer.input(len(inputs))
        inputs.append(numbers.get(parent, states[parent]).astype(float))
        (writer.give_number if parent in numbers else writer.give_state)(name, register)
    try:
        run = BranchCases(writer.program([writer.value(network.variables[node].name)]), inputs)
    except FormulaError as error:
        raise FileError(f"In one of the cases: {error.message}") from None
    values = np.empty(len(inputs[0]))
    values[run.groups] = run.outputs[0].constant
    return values


def _row_of_gate(writer: Observer, gate: Variable) -> int:
    """A register with the state of a gate's switch. Rows that are merely equal stay apart."""
    assert gate.distribution is not None
    switch_states = iter(np.arange(1.0, len(gate.row_groups()) + 1)[:, None])
    row, states = gate.distribution.with_rows(switch_states).row_formula()
    complaint = (
        f"No row of {gate.name} covers this case, or several do. Add a row labelled `else`, and "
        "join labels that overlap into one with `or`."
    )
    return writer.lookup(
        states[:, 0], writer.emit("check", writer.expression(row), detail=complaint)
    )


def _switched(network: Network, nodes: Sequence[int]) -> Network:
    """With a switch for each of the nodes. The switches are the last nodes of its graph."""
    graph = network.graph
    parents, scopes, tables = list(graph.parents), list(graph.scopes), list(graph.tables)
    for switch, node in enumerate(nodes, len(graph.sizes)):
        even = np.full(graph.sizes[node], 1 / graph.sizes[node])
        rows = [group.rows for group in network.variables[node].row_groups()] or [even]
        tables[node] = np.stack(np.broadcast_arrays(tables[node], *rows))
        parents[node], scopes[node] = (switch, *parents[node]), (switch, *scopes[node])
    spans, has_zero = measure(tables)
    graph = graph._replace(
        parents=parents, scopes=scopes, tables=tables, spans=spans, has_zero=has_zero
    )
    sizes = [len(tables[node]) for node in nodes]
    return with_graph(network, graph.extended([((), np.full(size, 1 / size)) for size in sizes]))


class _SwitchedExpectation(EStep):
    """The E-step for the distinct completions, whose weights change from one step to the next."""

    def __init__(
        self,
        parameters: Parameters,
        completions: _WeighedCompletions,
        cells: Integers,
        sets: Sequence[StateSet],
        budget: Budget,
    ) -> None:
        self._nodes, first = list(completions.switches), len(parameters.network.graph.sizes)
        columns = [*completions.states, *range(first, first + len(self._nodes))]
        super().__init__(parameters, columns, cells, np.ones(cells.shape[1]), budget, sets)

    def reweighted(self, numbers: Floats, weights_from: Callable[[Floats], Floats]) -> Floats:
        """The expected counts, with weights that follow from each completion's log-likelihood."""
        parameters, network = self.parameters, self.parameters.network_with(numbers)
        batch = self._batch(network)
        weights = weights_from(self._table_counts(batch, self.weights)[1])
        counts = self._table_counts(batch, np.maximum(weights, _LEAST_WEIGHT))[0]
        by_switch = {node: counts[node] for node in self._nodes if node in counts}
        expected = parameters.counts_in(network, counts | {n: t[0] for n, t in by_switch.items()})
        owners = parameters.per_entry(parameters.owners)
        for node, table in by_switch.items():
            if not network.variables[node].gives_number:
                expected[owners == parameters.first_instances[node]] += (
                    table[1:].sum(tuple(range(1, table.ndim - 1))).ravel()
                )
        return expected

    def _batch(self, network: Network) -> Batch:
        return super()._batch(_switched(network, self._nodes))


class _NumberExpectation:
    """Shares each case's weight among its completions, by their likelihoods and densities."""

    def __init__(
        self,
        parameters: Parameters,
        completions: _WeighedCompletions,
        witnesses: Integers,
        weights: Floats,
        sets: Sequence[StateSet],
        budget: Budget,
    ) -> None:
        self.parameters, self.weights, self._completions = parameters, weights, completions
        self._discrete: _SwitchedExpectation | None = None
        if len(completions.cases):
            lines = [*completions.states.values(), *completions.switches.values()]
            cells, self._picks = distinct_rows(np.vstack([*lines, witnesses[:, completions.cases]]))
            self._discrete = _SwitchedExpectation(parameters, completions, cells, sets, budget)

    def __call__(self, numbers: Floats) -> tuple[Floats, Floats]:
        case_logs = np.full(len(self.weights), -inf)
        if not self._discrete:
            return np.zeros(len(numbers)), case_logs
        cases, atoms = self._completions.cases, self._completions.atoms

        def highest(values: Floats) -> Floats:
            by_case = np.full(len(self.weights), -1e300)
            np.maximum.at(by_case, cases, values)
            return by_case

        def weights_from(discrete_logs: Floats) -> Floats:
            logs = discrete_logs[self._picks] + self._completions.log_densities
            # A reading that some states give for certain outweighs any density.
            logs[atoms < highest(np.where(logs > -inf, atoms, -inf))[cases]] = -inf
            peaks = highest(logs)
            shares = np.exp(logs - peaks[cases])
            sums = np.bincount(cases, shares, len(peaks))
            case_logs[sums > 0] = peaks[sums > 0] + np.log(sums[sums > 0])
            shares *= (self.weights / np.maximum(sums, 1))[cases]
            return np.bincount(self._picks, shares).astype(float)

        expected = self._discrete.reweighted(numbers, weights_from)
        return expected, np.where(self.weights > 0, case_logs, 0)

    def for_cases(self, rows: Integers) -> _NumberExpectation:
        """The same E-step for only these cases, each counted once."""
        part = copy(self)
        part.weights = np.isin(np.arange(len(self.weights)), rows).astype(float)
        return part
