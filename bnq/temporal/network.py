"""A network over time, which unrolls into a plain one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from bnq.errors import BudgetError, QueryError
from bnq.model.factor_graph import FactorGraph
from bnq.model.network import (
    Details,
    Network,
    accepted,
    assembled,
    details_of,
    trusted,
    with_parts,
)
from bnq.model.nodes import Nodes
from bnq.model.validation import Validated, validate
from bnq.model.variables import Potential, Utility, Variable
from bnq.runtime.budget import whole_number
from bnq.temporal import template as forms


class _NodesOverTime(Nodes):
    """Looks up names that may carry a step or a lag."""

    def meant_by(self, typed: str) -> Variable | None:
        """`Rain@3` is known too, so that a question can be parsed before anything is unrolled."""
        name, step = forms.step_of(typed)
        variable = super().meant_by(name)
        if variable is None or step is None:
            return variable
        if forms.comes_once(variable):
            return None
        return variable._replace(name=f"{variable.name}@{step}")

    def utility_meant_by(self, typed: str) -> str | None:
        name, step = forms.step_of(typed)
        utility = super().utility_meant_by(name)
        return f"{utility}@{step}" if utility and step is not None else utility

    def no_such_variable(self, name: str) -> str:
        base, step = forms.step_of(name)
        if step is not None and self.find(base) is not None:
            return f"{base} comes only once, so it has no steps. Drop the @{step}."
        return super().no_such_variable(base)

    def arrow_from(self, parent: str) -> tuple[int, int]:
        name, lag = forms.lag_of(parent)
        return self.index[name], lag


class TemporalNetwork(Network):
    """A dynamic Bayesian network: one step, and how it depends on the steps before.

    Its variables are in the compact form, with parents such as `Rain@t-1`.
    """

    steps: int | None  # how far it goes, unless a question names a later step
    ENDLESS = (
        "This network goes on without end.",
        "Say how far with {steps}, or write `steps:` in its file.",
    )

    def unrolled(self, steps: int | None = None) -> Network:
        """A plain network with `Rain@0`, `Rain@1` and so on, for `steps` or else for its own."""
        if steps is None and self.steps is None:
            raise QueryError(*self.ENDLESS)
        steps = whole_number("steps", self.steps if steps is None else steps)
        if steps * len(self.variables) > forms.MOST_UNROLLED:
            raise BudgetError(
                f"{steps:,} steps would have over {forms.MOST_UNROLLED:,} variables. For a long "
                "log, use `bnq track`."
            )
        if any(part.timing.terminal and forms.reach(part) >= steps for part in self.parts):
            raise QueryError(
                f"{steps} steps are too few for a terminal variable's parents.", "Raise {steps}."
            )
        once = {variable.name for variable in self.variables if forms.comes_once(variable)}
        return with_parts(
            self,
            forms.unrolled(self.variables, steps, once),
            forms.unrolled(self.utilities, steps, once),
        )

    def steps_named(self, names: Iterable[str]) -> int:
        """How many steps it takes to hold each of the names that is a part at a step."""
        utilities = {utility.name for utility in self.utilities}
        steps = [
            step
            for name, step in map(forms.step_of, names)
            if step is not None and (name in utilities or self.nodes.find(name) is not None)
        ]
        return max(steps, default=-1) + 1

    @cached_property
    def template(self) -> Network:
        """One step as a plain network, in which `Rain@t-1` and `Rain@start` are variables too."""
        return with_parts(self, *forms.template(self.variables, self.utilities))

    def template_nodes(self, nodes: Iterable[int]) -> list[int]:
        """The nodes of the template that belong to these variables."""
        names = {self.variables[node].name for node in nodes}
        return [node for node, name in enumerate(self.template) if forms.base_of(name) in names]

    def with_template(self, template: Network) -> TemporalNetwork:
        parts = trusted(template.variables, template.utilities)
        return from_template(parts, details_of(template), self.steps)

    @cached_property
    def graph(self) -> FactorGraph:
        raise QueryError("This needs a plain network. Unroll this one first.", "Give {steps}.")

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"steps": self.steps}


def from_template(template: Validated, details: Details, steps: int | None) -> TemporalNetwork:
    parts = trusted(forms.compact(template.variables), forms.compact(template.utilities))
    # One decision in each step is already several, so that their order matters.
    has_decisions = any(variable.is_decision for variable in parts.variables)
    return assembled(
        TemporalNetwork,
        parts,
        details,
        steps=steps if steps is None else whole_number("steps", steps),
        ordered_by_arrows=details.ordered_by_arrows and has_decisions,
        nodes=_NodesOverTime(parts.variables, parts.utilities, parts.numbers),
    )


def network_over_time(
    variables: Sequence[Variable],
    utilities: Sequence[Utility],
    potentials: Sequence[Potential] | None,
    details: Details,
    steps: int | None,
) -> TemporalNetwork | None:
    """The checked network, or None if nothing in these parts speaks of time."""
    if steps is None and not forms.has_time([*variables, *utilities]):
        return None
    parts = validate(
        *forms.template(variables, utilities), potentials, check_order=forms.check_template
    )
    return from_template(accepted(parts), details, steps)


def template_of(network: Network) -> Network:
    """The plain network that holds all the numbers of this one, which may be plain itself."""
    return network.template if isinstance(network, TemporalNetwork) else network
