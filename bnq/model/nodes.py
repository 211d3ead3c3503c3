"""A network's variables by number: from names to nodes and states, and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from bnq.errors import QueryError, suggestion
from bnq.model.factors import Scope
from bnq.model.names import Names
from bnq.model.scales import find_state, no_such_state
from bnq.model.variables import Utility, Variable


class Extension(NamedTuple):
    """The nodes that a question adds to the graph. A condition's node is 1 where it holds."""

    nodes: Mapping[int, Variable] = {}  # only their names and states
    conditions: Mapping[str, int] = {}  # from a condition's text to its node
    spread: tuple[str, ...] = ()  # see `Distribution.spread`
    is_tabulated: bool = True  # if not, the nodes have no tables and only stand for the conditions
    edges: tuple[str, ...] = ()  # see `Distribution.edges`


class Nodes:
    """Looks up a network's variables and states by name. Node i is the network's variable i."""

    extension = Extension()

    def __init__(
        self, variables: Sequence[Variable], utilities: Sequence[Utility], index: Mapping[str, int]
    ) -> None:
        self.variables, self.utilities, self.index = variables, utilities, index

    @cached_property
    def names(self) -> Names:
        return Names(list(self.index))

    @cached_property
    def has_numbers(self) -> bool:
        """Whether any variable has a scale, a formula or a gate. If not, tables suffice."""
        return any(
            v.scale or (v.distribution and v.distribution.is_by_name) for v in self.variables
        )

    @cached_property
    def bounded(self) -> list[Variable]:
        """The variables whose bounds rule out whole cases, and so bear on every question."""
        return [v for v in self.variables if v.distribution and v.distribution.bounds]

    def find(self, name: str) -> int | None:
        """The number of the variable so named. Letter case is forgiven where only one fits."""
        node = self.index.get(name)
        return self.names.find(name) if node is None else node

    def number(self, name: str) -> int:
        """Like `find`, but an unknown name is an error that suggests another."""
        if not isinstance(name, str):
            raise QueryError(f"A variable's name is text, not {type(name).__name__}.")
        if (node := self.find(name)) is None:
            raise QueryError(self.no_such_variable(name))
        return node

    def meant_by(self, typed: str) -> Variable | None:
        """The variable that a name in a query or a finding stands for."""
        return None if (node := self.find(typed)) is None else self.variables[node]

    def utility_meant_by(self, typed: str) -> str | None:
        """The name of the utility that a name in a query stands for."""
        names = [utility.name for utility in self.utilities]
        return None if (position := Names(names).find(typed)) is None else names[position]

    def variable(self, typed: str) -> Variable:
        """Like `meant_by`, but an unknown name is an error that suggests another."""
        if (variable := self.meant_by(typed)) is None:
            raise QueryError(self.no_such_variable(typed))
        return variable

    def no_such_variable(self, name: str) -> str:
        """The message for a name that is no variable's."""
        if self.find(f"{name}@0") is not None:
            return f"{name} changes over time. Name a step, as in {name}@0."
        if any(utility.name == name for utility in self.utilities):
            return f"{name} is a utility and has no states. Ask E({name}), or use `bnq decide`."
        return f"There is no variable {name!r}. {suggestion(name, self.index)}"

    def state(self, node: int, name: str) -> int:
        """The index of the state of that name, or else of the one that holds that number."""
        if (state := find_state(self.variables[node], name)) is None:
            raise QueryError(no_such_state(self.variables[node], name))
        return state

    def parents_of(self, node: int) -> Scope:
        return tuple([self.index[name] for name in self.variables[node].parents])

    def arrow_from(self, parent: str) -> tuple[int, int]:
        """The node that a parent's name refers to, and how many steps back the arrow reaches."""
        return self.index[parent], 0

    def named(self) -> dict[int, Variable]:
        """All nodes of the graph but those that are hidden within a distribution."""
        return {**dict(enumerate(self.variables)), **self.extension.nodes}
