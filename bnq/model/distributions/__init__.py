"""The kinds of conditional distribution, and the one interface that the rest of bnq uses."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bnq.model.factors import Floats, Scope, States, Weight
from bnq.model.formulas.expression import Expression, Nature
from bnq.model.formulas.linear import Linear

Link = tuple[Scope, Floats]  # a node's parents, and its table


class RowGroup(NamedTuple):
    """Probabilities as a user writes them, with an axis for each parent and one for the state."""

    kind: str
    parents: tuple[str, ...]
    rows: Floats
    is_structural: Callable[[Floats], Any] | None = None  # picks rows that are never learnt
    label: str = ""  # where the parents' states do not say which row this is
    written_row: int | None = None  # its place among the written rows, if some are left out
    no_effect: int | None = None  # the state that a row gives if it changes nothing


class Family(NamedTuple):
    """A variable's name, its parents and its distribution."""

    name: str
    parents: tuple[str, ...]
    distribution: Distribution


class TwoWorlds(NamedTuple):
    """A variable and its copy in a twin network, with the further variables that they share."""

    supposed: Family
    actual: Family
    shared: Sequence[Family] = ()  # they have the variable's states
    separate_noise: Sequence[str] = ()  # parents whose states are taken to act independently


class Distribution(ABC):
    """How a variable depends on its parents. Subclass it to add a kind of your own.

    A subclass must give its `kind`, which names it in JSON, its `title`, which names it in a
    sentence, and its `links`. Those are a few plain tables, of which the last is the variable's own
    and the others belong to hidden nodes. Every engine and sampler can work from the links alone.
    The other methods have defaults, for a kind that has nothing to add.
    """

    kind: ClassVar[str]  # in JSON
    title: ClassVar[str]  # in a sentence

    @abstractmethod
    def links(self, parents: Scope, first_hidden: int) -> list[Link]:
        """A pair for each hidden node and then for the variable: its parents' nodes, and its table.

        `parents` are the nodes of the variable's parents. The hidden nodes are numbered from
        `first_hidden`, in the order of their links.
        """

    def as_table(self, sizes: Sequence[int]) -> Floats:
        """The distribution as one table, for parents that have these numbers of states."""
        return multiplied_out(self.links(tuple(range(len(sizes))), len(sizes)), sizes)

    def fault(self, parents: int, size: int) -> str | None:
        """What is wrong, apart from the rows, for so many parents and so many states.

        The words follow the variable's name in a message. None means that nothing is wrong.
        """
        return None

    # For a kind whose numbers are rows of probabilities, which can be checked, learnt and varied.

    @property
    def table(self) -> Floats | None:
        """The rows, if they are one plain table."""
        return None

    def row_groups(self, parents: tuple[str, ...]) -> list[RowGroup]:
        """All the rows that are free to vary."""
        return []

    def written_rows(self, parents: tuple[str, ...]) -> list[RowGroup]:
        """The rows to show, with those that must equal others."""
        return self.row_groups(parents)

    def with_rows(self, arrays: Iterator[Floats]) -> Self:
        """A copy with the next of `arrays` in place of each group's rows."""
        return self

    def backward(self, parents: Scope, by_link: list[Floats]) -> list[Floats]:
        """Turn the derivatives by each link's table into derivatives by each group's rows."""
        return []

    # For a kind that is written as text which names its parents.

    text: str = ""  # the formula, as a user would write it
    is_by_name: ClassVar[bool] = False  # it is such text, so a parent's new state needs no new row

    @property
    def has_links(self) -> bool:
        """False if no tables can hold it exactly. It must then have a formula of some kind."""
        return True

    @property
    def spread(self) -> tuple[str, ...]:
        """The parents whose place within a range its links depend on."""
        return ()

    @property
    def edges(self) -> tuple[str, ...]:
        """The parents for which its links are wrong if the number is seen right on an edge.

        `T>60` holds in the range from 60 with probability 1, but not where T is 60 itself.
        """
        return ()

    @property
    def row_conditions(self) -> tuple[Expression | None, ...]:
        """When each of its written rows holds, if conditions say that. None stands for `else`."""
        return ()

    def row_formula(self) -> tuple[Expression, Floats]:
        """A formula for the number of the row that a state is drawn from, and the rows."""
        raise NotImplementedError

    def untied(self) -> Self:
        """A copy in which each row is learnt apart, even if it is equal to another."""
        return self

    def renamed(self, names: Mapping[str, str]) -> Self:
        """A copy that calls its parents by other names."""
        return self

    # For a kind that gives a number, of which the variable's state is only a summary.

    gives_number = False
    formula: Expression | None = None
    nature: Nature = "mixed"
    state_gives_value = False  # each of its possible numbers has a state of its own
    lists_values = False  # the variable's states were not written, but are its few values
    drops_outside = False  # it is drawn again until it lies within the ranges
    bounds: tuple[float, float] | None = None  # a case in which it lies outside them is ruled out

    @property
    def linear(self) -> Linear | None:
        """Its terms, if it is a linear function of its parents and of normal noise."""
        return None

    def with_formula(self, formula: Expression) -> Self:
        """A copy with another formula, which must give the same kind of number."""
        raise NotImplementedError

    # What some kinds know about their own structure.

    def implied(self, state: int) -> int | None:
        """The state that every hidden node must have if the variable has this one."""
        return None

    def likelihood(self, parents: Scope, state: int, known: States) -> Weight | None:
        """P(state | parents), for a sampler that would waste samples on drawing the links."""
        return None

    def in_two_worlds(
        self,
        name: str,
        parents: tuple[str, ...],
        as_seen: Mapping[str, str],
        fresh: Callable[[str], str],
    ) -> TwoWorlds | None:
        """How its noise is shared in a counterfactual, or None if the kind does not say.

        `as_seen` names the copies in the actual world, and `fresh` makes a new name unique.
        """
        return None

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and are_equal(self._definition(), other._definition())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._definition()))})"

    def _definition(self) -> list[Any]:
        """What was written, without what has been worked out from it."""
        return list(vars(self).values())


def are_equal(first: Any, second: Any) -> bool:
    """For values that may hold arrays, in lists and tuples of any depth."""
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return bool(np.array_equal(first, second))
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(are_equal, first, second))
    return bool(first == second)


def multiplied_out(links: Sequence[Link], sizes: Sequence[int]) -> Floats:
    """One table from links whose first nodes are parents of these sizes.

    The links are multiplied in one by one, and each hidden node is summed out after its last use.
    """
    last_use = {node: position for position, (scope, _) in enumerate(links) for node in scope}
    table, axes = np.ones(sizes), list(range(len(sizes)))
    for position, (scope, link) in enumerate(links):
        child = len(sizes) + position
        kept = [node for node in axes if node < len(sizes) or last_use.get(node, 0) > position]
        # `einsum` takes only small numbers as labels, so each node goes by its axis.
        label = [*axes, child].index
        table_labels, link_labels, result_labels = (
            [label(node) for node in nodes] for nodes in (axes, [*scope, child], [*kept, child])
        )
        operands: Any = table, table_labels, link, link_labels
        table = np.einsum(*operands, result_labels)
        axes = [*kept, child]
    return table
