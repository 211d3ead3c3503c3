"""The parts that a network is built from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from bnq.errors import BnqError
from bnq.model.distributions import Distribution, RowGroup, are_equal
from bnq.model.distributions.rule import Rule
from bnq.model.distributions.table import Table
from bnq.model.factors import Floats
from bnq.model.formulas.expression import Nature
from bnq.model.provenance.fitted import FitStatistics
from bnq.model.scales import Scale, number_in


class Domain(NamedTuple):
    """What a variable can be: its states, and the numbers that they stand for, if any."""

    states: tuple[str, ...]
    scale: Scale | None = None


class Learnt(NamedTuple):
    """What learning found out about a variable, beside its distribution.

    `found_again` has two shares for each parent: of the resamples that had its arrow, and of
    those, the ones that had it in this direction. The `worth` of a classifier's feature is the rise
    in held-out log loss without it, and the standard error of that.
    """

    found_again: tuple[tuple[float, float], ...] = ()
    worth: tuple[float, ...] = ()
    statistics: FitStatistics | None = None


class Notes(NamedTuple):
    """What is kept with a variable or a utility, and changes no answer."""

    label: str = ""
    description: str = ""
    position: tuple[float, float] | None = None  # of its centre in a picture; y grows downward
    source: str = ""  # where its numbers came from
    learnt: Learnt = Learnt()
    template: str = ""  # in an instance, as `train.Motor`; all that have the same share a table
    has_parameters: bool = False  # some number in its rows is arithmetic on parameters


class Timing(NamedTuple):
    """A part's place in a network over time, as it was written. See `bnq.temporal`."""

    start: Any = ()  # a table or a part for the first steps, or a part for each of them
    static: bool = False  # it has one value for all steps
    terminal: bool = False  # it comes once, after the last step


NO_NOTES, NO_TIMING = Notes(), Timing()


class _VariableFields(NamedTuple):
    """The fields stand apart because a `NamedTuple` cannot define its own constructor."""

    name: str
    domain: Domain
    parents: tuple[str, ...]
    distribution: Distribution | None
    is_decision: bool
    notes: Notes
    timing: Timing


class _ComparedByValue:
    """Equality and pickling for a variable or a utility, which hold arrays."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and are_equal([*self], [*other])  # type: ignore[misc]

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self[0])  # type: ignore[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple.__new__, (type(self), [*self])  # type: ignore[misc]


class Variable(_ComparedByValue, _VariableFields):
    """A chance variable or a decision. It never changes once it is made.

    - `states` are the names of its states, and `parents` the names of its parents.
    - `table` holds its probabilities, with an axis for each parent and a last one for its states.
    - `noisy_max`, or any other `distribution`, may stand in place of the table.
    - A decision has `is_decision` and no distribution. It is made knowing its parents.
    - `scale` gives the numbers that its states stand for.
    - `label`, `description` and `position` are for showing it, and change no answer.
    - In a network over time, `start` is its table for the first step. A `static` variable has one
      value for all steps, and a `terminal` one comes once, after the last step.

    It is checked when a `Network` is built from it.
    """

    __slots__ = ()

    def __new__(
        cls,
        name: str,
        states: Sequence[str],
        parents: Sequence[str] = (),
        table: Any = None,
        noisy_max: Distribution | None = None,
        is_decision: bool = False,
        label: str = "",
        description: str = "",
        scale: Scale | None = None,
        *,
        distribution: Distribution | None = None,
        position: tuple[float, float] | None = None,
        start: Any = (),
        static: bool = False,
        terminal: bool = False,
    ) -> Self:
        if (table is not None) + (noisy_max is not None) + (distribution is not None) > 1:
            raise BnqError(
                f"{name} has two distributions, such as a table and a noisy-MAX. Give one."
            )
        if scale is not None:  # A user may have given it lists, which could not be hashed.
            scale = scale._replace(
                ranges=tuple(scale.ranges), values=tuple(scale.values), means=tuple(scale.means)
            )
        # A string of states stays one, so that validation can say that it is no list.
        domain = Domain(states if isinstance(states, str) else tuple(states), scale)  # type: ignore[arg-type]
        distribution = (noisy_max or distribution) if table is None else Table(table)
        notes, timing = Notes(label, description, position), Timing(start, static, terminal)
        return cls._make((name, domain, tuple(parents), distribution, is_decision, notes, timing))

    @property
    def states(self) -> tuple[str, ...]:
        """The names of its states. A formula without ranges may have none."""
        return self.domain.states

    @property
    def scale(self) -> Scale | None:
        """The numbers that its states stand for, or None if they are only names."""
        return self.domain.scale

    @property
    def label(self) -> str:
        """The name to show in place of its own, or "" if it has none."""
        return self.notes.label

    @property
    def description(self) -> str:
        """What its author wrote about it."""
        return self.notes.description

    @property
    def table(self) -> Floats | None:
        """Its probabilities if they were given as one plain table, and otherwise None."""
        return self.distribution.table if self.distribution else None

    @property
    def gives_number(self) -> bool:
        """Whether it is a formula. Its value is then a number, which its state only sums up."""
        return self.distribution is not None and self.distribution.gives_number

    @property
    def state_gives_value(self) -> bool:
        """Whether its state tells all there is to know. A range, of many numbers, does not."""
        if self.distribution and self.distribution.gives_number:
            return self.distribution.state_gives_value
        return not (self.scale and self.scale.ranges)

    @property
    def nature(self) -> Nature:
        """Its kind of value: "discrete", "smooth" (with a density), or "mixed" (with both)."""
        if self.distribution and self.distribution.gives_number:
            return self.distribution.nature
        return self.scale.nature if self.scale else "discrete"

    def number_meant(self, typed: str) -> float | None:
        """The number that `typed` stands for in a condition such as `X=3`.

        It is None if the text names a state, or only picks the range that holds the number.
        """
        if self.states:
            is_plain_table = self.state_gives_value and not self.gives_number
            if is_plain_table or self.nature != "discrete":
                return None
        return number_in(self, typed)

    def row_groups(self) -> list[RowGroup]:
        """The arrays of probabilities that make up its distribution. A table has just one."""
        return self.distribution.row_groups(self.parents) if self.distribution else []

    def with_rows(self, arrays: Iterator[Floats]) -> Variable:
        """A copy with the next of `arrays` in place of each of its `row_groups`."""
        name, domain, parents, distribution, is_decision, notes, timing = self
        distribution = distribution and distribution.with_rows(arrays)
        # This runs for each variable of each file, where `_replace` would take thrice as long.
        return type(self)._make((name, domain, parents, distribution, is_decision, notes, timing))

    def with_table(self, table: Floats) -> Variable:
        """A copy that has this table as its distribution."""
        return self._replace(distribution=Table(table))

    def with_learnt(self, learnt: Learnt) -> Variable:
        """A copy with another record of what learning found out about it."""
        return self._replace(notes=self.notes._replace(learnt=learnt))

    def with_statistics(self, statistics: FitStatistics | None) -> Variable:
        """A copy with another record of what the cases said of it."""
        return self.with_learnt(self.notes.learnt._replace(statistics=statistics))

    def with_states(self, states: tuple[str, ...]) -> Variable:
        """A copy with other names for its states."""
        return self._replace(domain=Domain(states, self.scale))


class Potential(NamedTuple):
    """A factor of a Markov network.

    `values` has an axis for each of the `variables`, which are names. Its numbers must not be
    negative, and need not sum to 1.
    """

    variables: tuple[str, ...]
    values: Floats


class _UtilityFields(NamedTuple):
    """As for `_VariableFields`."""

    name: str
    parents: tuple[str, ...]
    values: Floats | None
    rule: Rule | None
    terms: tuple[Potential, ...]
    notes: Notes
    timing: Timing


class Utility(_ComparedByValue, _UtilityFields):
    """A payoff in an influence diagram. A network's utilities add up.

    `values` has an axis for each of the `parents`, which are names of variables or decisions. The
    other arguments are as for a `Variable`.

    A utility that a file gives as a formula or by conditions has a `rule`, from which `values` is
    worked out. A long sum has no `values`, but `terms` that add up to it. One that no tables can
    hold has neither.
    """

    __slots__ = ()

    def __new__(
        cls,
        name: str,
        parents: Sequence[str],
        values: Any,
        label: str = "",
        description: str = "",
        *,
        rule: Rule | None = None,
        position: tuple[float, float] | None = None,
        start: Any = (),
        static: bool = False,
        terminal: bool = False,
    ) -> Self:
        notes, timing = Notes(label, description, position), Timing(start, static, terminal)
        return cls._make((name, tuple(parents), values, rule, (), notes, timing))

    @property
    def label(self) -> str:
        """The name to show in place of its own, or "" if it has none."""
        return self.notes.label

    @property
    def description(self) -> str:
        """What its author wrote about it."""
        return self.notes.description

    def payoffs(self) -> tuple[Potential, ...]:
        """Tables that add up to this utility. There are none if no tables can hold it."""
        return self.terms if self.values is None else (Potential(self.parents, self.values),)
