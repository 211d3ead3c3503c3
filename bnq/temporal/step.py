"""One step of a network over time, as a hidden Markov model.

Its *state* is the joint state of all that links two steps. The tables that have an earlier parent
make the *transition*. The others, with a row's cells, make that row's *emission*.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from math import inf, prod

import numpy as np

from bnq.errors import BudgetError, listing
from bnq.exact import Chain, gradients, maxima, product_of, total
from bnq.model.factors import Factor, Floats, Integers, Scope, indicator, log
from bnq.model.graph import ancestors
from bnq.runtime.budget import Budget
from bnq.temporal.network import TemporalNetwork
from bnq.temporal.template import first_usual_step, lag_of, lagged, start_name, version_at

_MOST_MEMBERS = 30  # a transition has two axes for each, and NumPy allows 64
_COPIES = 12  # of a state's vector, while a step is worked out

Counts = dict[int, Floats]  # for factors of the template's graph


class TimeSlice:
    """The opening, transitions and emissions of one step. The state is that of its `members`.

    Nodes are those of the template. After them come the earlier state's, and one for a batch.
    """

    def __init__(
        self,
        network: TemporalNetwork,
        columns: Sequence[int],
        wanted: Collection[int],
        budget: Budget,
        apart: Collection[int] = (),
        touched: Collection[int] = (),
    ) -> None:
        """Only what bears on the `columns` and on the `wanted` variables is kept.

        The tables of the variables that are `apart` are left out. Readings stand in for them, over
        the `touched` nodes, which all join the state.
        """
        self.network, self.columns, self.budget = network, list(columns), budget
        variables = network.variables
        self._graph = graph = network.template.graph
        self._apart = apart
        needed = [*columns, *wanted, *map(self._variable_of, touched)]
        parents = [self._parents_of(node) for node in range(len(variables))]
        self.used = sorted(ancestors(parents, needed))
        statics = [node for node in self.used if variables[node].timing.static]
        stepped = [node for node in self.used if not variables[node].timing.static]
        # A variable has a start if it has an earlier parent, and then it is part of the transition.
        moving = [node for node in self.used if variables[node].timing.start and node not in apart]
        moving_parents = [
            network.template.nodes.number(parent)
            for node in moving
            for version in (variables[node], *variables[node].timing.start)
            for parent in version.parents
        ]
        self._origin = self._origins([*moving_parents, *touched])
        linked = {*needed, *[parent for node in stepped for parent in parents[node]]}
        self._statics = [node for node in statics if node in linked]
        same_step = [node for node in moving_parents if node not in self._origin]
        members = {*moving, *same_step, *touched, *self._statics, *self._origin.values()}
        self.members: Scope = tuple(sorted(members))
        self.shape = [graph.sizes[node] for node in self.members]
        self.size = prod(self.shape)
        self._require_room()
        self._before = tuple(range(len(graph.sizes), len(graph.sizes) + len(self.members)))
        self._batch, self._sizes = len(graph.sizes) + len(self.members), graph.sizes + self.shape
        self._fixed = self._links([node for node in stepped if node not in moving])
        self._opening = self._links(statics)
        # A phase starts at each step at which some table changes.
        usual_from = [first_usual_step(variables[node]) for node in moving]
        most_starts = max([len(variables[node].timing.start) for node in moving], default=0)
        self.phases = sorted({*range(most_starts + 1), *usual_from})
        self._moving = [self._transition(moving, step) for step in self.phases]
        transitions = [list(links.values()) for links in self._moving]
        self.chain = Chain(transitions, self._before, self.members, self._sizes, budget)

    def _variable_of(self, template_node: int) -> int:
        """The node of `X`, for that of `X` or of `X@t-2`."""
        name = self.network.template.variables[template_node].name
        return self.network.nodes.number(lag_of(name)[0])

    def _parents_of(self, node: int) -> list[int]:
        """The variables that its tables depend on, at any lag and in any phase."""
        variable = self.network.variables[node]
        if variable.is_decision or node in self._apart:
            return []
        return [
            self.network.nodes.number(lag_of(parent)[0])
            for version in (variable, *variable.timing.start)
            for parent in version.parents
        ]

    def _origins(self, nodes: list[int]) -> dict[int, int]:
        """Maps each earlier self to what it was one step before, as `X@t-2` to `X@t-1`."""
        template, origins = self.network.template, dict[int, int]()
        for node in nodes:
            name, deepest = lag_of(template.variables[node].name)
            selves = [template.nodes.number(lagged(name, lag)) for lag in range(deepest + 1)]
            origins.update(zip(selves[1:], selves))
        return origins

    def _require_room(self) -> None:
        names = listing(self.network.template.variables[node].name for node in self.members)
        belief = f"The joint belief over {names}"
        if len(self.members) > _MOST_MEMBERS:
            raise BudgetError(
                f"{belief} is too large: it spans {len(self.members):,} variables, and the most is "
                f"{_MOST_MEMBERS}. Shorten the lags, or let fewer variables link one step to the "
                "next. For a short log, `bnq query` can unroll the steps instead."
            )
        self.budget.require_memory(
            8 * _COPIES * self.size,
            belief,
            "Raise {memory}, or let fewer variables link one step to the next.",
        )

    def phases_at(self, steps: Integers) -> Integers:
        return np.searchsorted(self.phases, steps, "right") - 1

    def opening(self, is_max: bool = False) -> Floats:
        """The logarithms of the state before the first step."""
        return self._table(
            [*self._opening.values(), *self._placeholders()], self.members, 1, is_max
        ).ravel()

    def emissions(self, cells: Integers, is_max: bool = False, also: Scope = ()) -> Floats:
        """The logarithms, by the state, by the nodes that are `also` kept, and by the row."""
        keep = (*self.members, *also, self._batch)
        logs = self._table(
            [*self._fixed.values(), *self._findings(cells)], keep, cells.shape[1], is_max
        )
        return logs.reshape(self.size, -1, cells.shape[1])

    def over_states(self, scope: Scope, table: Floats) -> Floats:
        """A table by the states of some members and by the step, with an axis for each member."""
        shape = [size if node in scope else 1 for node, size in zip(self.members, self.shape)]
        return table.reshape(*shape, -1)

    def transition_counts(self, phase: int, ends: list[Factor], rows: int, weight: float) -> Counts:
        """The `ends`, in logarithms, times the transition give each pair of states its share."""
        return self._counts(self._moving[phase], ends, rows, weight)

    def emission_counts(self, cells: Integers, shares: Floats) -> Counts:
        """`shares` has the weight of each state in each of these rows."""
        with np.errstate(invalid="ignore"):
            logs = np.nan_to_num(log(shares) - self.emissions(cells)[:, 0], nan=-inf, neginf=-inf)
        ends = [Factor(f.scope, log(f.table)) for f in self._findings(cells)]
        ends.append(self.chain.as_factor(self.members, logs))
        return self._counts(self._fixed, ends, cells.shape[1], shares.sum())

    def opening_counts(self, shares: Floats) -> Counts:
        """`shares` has the weight of each state at the first step."""
        others = tuple(
            [axis for axis, node in enumerate(self.members) if node not in self._statics]
        )
        statics = tuple(self._statics)
        with np.errstate(invalid="ignore"):
            logs = log(shares.reshape(self.shape).sum(others)) - self._table(
                list(self._opening.values()), statics, 1
            )
        end = Factor(statics, np.nan_to_num(logs, nan=-inf, neginf=-inf))
        return self._counts(self._opening, [end], 1, shares.sum())

    def _links(self, nodes: Iterable[int]) -> dict[int, Factor]:
        """The factors of these variables, by their links. A decision is given, and has none."""
        variables = self.network.template.variables
        chance = [n for n in nodes if not variables[n].is_decision and n not in self._apart]
        return {
            link: self._graph.factor(link) for node in chance for link in self._graph.links(node)
        }

    def _transition(self, moving: list[int], step: int) -> dict[int, Factor]:
        """The factors that lead into this `step`. Those with negative keys only copy a member."""
        before = dict(zip(self.members, self._before))
        renamed = {node: before[origin] for node, origin in self._origin.items()}
        owners = []
        for node in moving:
            variable, owner = self.network.variables[node], node
            if (version := version_at(variable, step)) is not None:
                owner = self.network.template.nodes.number(start_name(variable.name, version))
            owners.append(owner)
            renamed[owner] = node
        factors = {
            link: factor._replace(scope=tuple([renamed.get(node, node) for node in factor.scope]))
            for link, factor in self._links(owners).items()
        }
        for node in self.members:
            if node in self._origin or node in self._statics:  # handed on as it is
                same = np.eye(self._graph.sizes[node])
                factors[~node] = Factor((before[self._origin.get(node, node)], node), same, 0.0)
        return factors

    def _placeholders(self) -> list[Factor]:
        """Before the first step, each member that is not static stands in its first state."""
        return [
            indicator(n, 0, self._graph.sizes[n]) for n in self.members if n not in self._statics
        ]

    def _findings(self, cells: Integers) -> list[Factor]:
        """A factor for each column, by state and row. An empty cell allows every state."""
        factors = []
        for node, line in zip(self.columns, cells):
            size = self._graph.sizes[node]
            is_allowed = (line == np.arange(size)[:, None]) | (line == size)
            factors.append(Factor((node, self._batch), is_allowed.astype(float), 0.0))
        return factors

    def _table(self, factors: list[Factor], keep: Scope, rows: int, is_max: bool = False) -> Floats:
        """The product's logarithms, which are the same along a node that no factor has."""
        sizes, held = [*self._sizes, rows], {node for factor in factors for node in factor.scope}
        problem = product_of(factors, sizes, tuple([node for node in keep if node in held]))
        if is_max:
            logs = maxima(problem, self.budget, range(len(self.network.variables)))
        else:
            logs = total(problem, self.budget).logs()
        logs = np.reshape(logs, [sizes[node] if node in held else 1 for node in keep])
        return np.broadcast_to(logs, [sizes[node] for node in keep])

    def _counts(
        self, links: dict[int, Factor], ends: list[Factor], rows: int, weight: float
    ) -> Counts:
        """An entry's expected count is the entry times the total's derivative by it."""
        factors = [Factor(f.scope, log(f.table)) for f in links.values()]
        problem = product_of(factors + ends, [*self._sizes, rows], (), are_logs=True)
        slopes, whole = gradients(problem, self.budget, len(links), True)
        if whole.is_zero():
            return {}
        return {
            link: weight * np.exp(log_slopes + factor.table)
            for link, factor, log_slopes in zip(links, factors, slopes)
            if link >= 0
        }
