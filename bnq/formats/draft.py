"""What a reader makes of a file: nodes whose numbers are still text, and the problems so far."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

import numpy as np

from bnq.formats.limits import MAX_PROBLEMS, MAX_STATES
from bnq.model.factors import Floats
from bnq.model.names import Names
from bnq.model.provenance.document import Document
from bnq.model.provenance.fitted import FitStatistics, Provenance
from bnq.model.scales import HasStates, Scale
from bnq.model.validation import hint
from bnq.temporal.template import MOST_LAG, lag_of, lagged
from bnq.text import printable

if TYPE_CHECKING:
    from bnq.model.distributions.formula import Formula
    from bnq.model.distributions.gate import Gate

# Whatever a reader has at hand: an offset, a line, an XML element. `Draft.line_of` turns it into
# a line, and is called only when there is something to report.
Place = Any
Selector = Sequence[int | list[int] | None]  # for each parent a state, several, or None for all

StatesFor = Callable[[str], HasStates]

CHANCE, DECISION, UTILITY = "chance", "decision", "utility"
_COORDINATE = re.compile(r"-?[0-9]+\.?[0-9]*(?:[eE][-+]?[0-9]{1,2})?")
_MOST_ON_A_LINE = 3  # problems that are listed for one line of a template
_MOST_HINTS = 20  # each one compares a name with every other
_LONGEST_MESSAGE = 600  # characters; a longer one loses its middle
_LONGEST_QUOTATION = 40


class Problem(NamedTuple):
    """Something wrong with a file. A warning does not keep the network from loading."""

    source: str
    line: int | None
    message: str
    is_warning: bool = False

    def __str__(self) -> str:
        where = f"{self.source}, line {self.line}" if self.line else self.source
        return f"{where}: {self.message}"


class LineInInstance(int):
    """A line of a template, as it is read for one of its instances."""

    instance: str

    def __new__(cls, line: int, instance: str = "") -> Self:
        marked = super().__new__(cls, line)
        marked.instance = instance
        return marked


class Unreadable(Exception):
    """Reading cannot go on. The cause is the draft's last problem."""


class BadLabel(Exception):
    """A row's label does not fit the parents. The argument says why."""


class Labelling(NamedTuple):
    """How a format says which of the parents' states a row is for."""

    spell: Callable[[Sequence[Node], str], Iterable[str]]  # every row's label, styled like a sample
    parse: Callable[[Sequence[Node], str], Selector]
    key: Callable[[Node], Hashable]  # all that `spell` needs to know of a parent
    default: str  # the format's word for the row that covers the rest


class RowOrder(NamedTuple):
    """How the labelled rows of a table were put in order, for reuse on a table with the same."""

    labels: Sequence[str]
    default: int | None
    row_index: Any


class DraftTable:
    """Numbers as text: a single run of them, or else one text for each row."""

    layout = ""  # of a single run: "rows", "child slowest", "first parent fastest" or "unstated"
    may_omit_last = False  # a single run may leave out each row's last probability
    labelling: Labelling | None = None
    labels: Sequence[str] = ()
    default: int | None = None  # the text that covers the rows that no label covers
    named: dict[int, dict[int, str]] | None = None  # texts given as {state: probability}
    index: Any = None  # for each row of the finished table, its row here; None if the same

    def __init__(
        self, texts: list[str], place: Place, places: Callable[[int], Place] | None = None
    ) -> None:
        self.texts = texts
        self.place = place
        self._places = places

    def place_of(self, text: int) -> Place:
        return self._places(text) if self._places else self.place


def flat_table(text: str, place: Place, layout: str = "rows") -> DraftTable:
    """A table whose numbers are a single run of text."""
    table = DraftTable([text], place)
    table.layout = layout
    return table


class Node:
    """A variable, a decision, a utility or a plain factor."""

    def __init__(self, name: str, place: Place) -> None:
        self.name = name
        self.kind = CHANCE
        self.label = self.description = self.source = ""
        self.scope: Any = None  # in YAML, what the names in its definition mean
        self.template = ""  # the template and the name in it that this is an instance of
        self.has_parameters = False  # in the numbers of its rows
        self.states: tuple[str, ...] = ()
        self.parents: tuple[str, ...] = ()
        self.place = place
        self.states_place: Place = None
        self.parents_place: Place = None
        self.table: DraftTable | None = None
        self.values: Floats | None = None  # the table, once it is numbers
        self.absent: int | None = None  # only for noisy-MAX: its state when nothing causes it
        self.scale: Scale | None = None
        self.position: tuple[float, float] | None = None
        self.rule: Formula | Gate | None = None  # a gate's rows are still in `table`
        self.rule_place: Place = None
        self.worth: tuple[float, ...] = ()
        self.found_again: tuple[tuple[float, float], ...] = ()
        self.statistics: FitStatistics | None = None
        self.static = self.terminal = False
        self.weight = 1.0  # of a utility
        self.is_faulty = False  # it has no usable table, and the reason is reported elsewhere
        self.is_uniform = False  # its format takes a missing table to be uniform

    @cached_property
    def state_names(self) -> Names:
        return Names(self.states)


class Draft:
    """What a reader has found in a file so far: its nodes, its details and its problems."""

    def __init__(self, source: str, structure_only: bool = False) -> None:
        self.source = source
        self.structure_only = structure_only  # a missing table is to be uniform
        self.states_for: StatesFor | None = None
        self.settings: Mapping[str, float] = {}  # values for parameters, in place of the file's
        self.document: Document | None = None
        self.is_temporal = False  # then `nodes` are those of a template
        self.steps: int | None = None
        self.name = ""
        self.description = ""
        self.fitted: Provenance | None = None
        self.nodes: dict[str, Node] = {}
        self.factors: list[Node] | None = None  # of a Markov network
        self.rows_are_weights = False
        self.ordered_by_arrows = True  # as opposed to decisions made in the order written
        self.left_out: dict[str, list[str]] = {}  # what bnq does not keep, and which nodes have it
        self.findings: list[tuple[Place, str]] = []  # saved in the file, and not applied
        self.problems: list[Problem] = []
        self.error_count = 0  # with the repeats in a template, which `problems` does not list
        self.line_of: Callable[[Place], int] = int
        # For each kind of parents, the order of the latest table that had such parents.
        self.latest_order: dict[Hashable, RowOrder] = {}
        self.labelled_entries = 0  # numbers that YAML's labelled tables will have once spelt out
        self._unnamed_states = 0
        self._faults_on_line = Counter[tuple[int | None, bool]]()

    @cached_property
    def names(self) -> Names:
        """For use once all nodes are added."""
        return Names(list(self.nodes))

    def add(self, name: str, place: Place) -> Node:
        """A new node. A name that is taken is reported, and stays with its first node."""
        node = Node(name, place)
        first = self.nodes.setdefault(name, node)
        if first is not node:
            line = self.line_of(first.place)
            self.error(place, f"{name} was already defined on line {line}. Rename or remove one.")
        return node

    def copy_of(self, node: Node, name: str, place: Place) -> Node:
        """A start or an earlier step of `node` in a network over time, with the same states."""
        self.is_temporal = True
        copy = self.add(name, place)
        copy.kind, copy.states, copy.scale = node.kind, node.states, node.scale
        copy.scope = node.scope
        copy.template = node.template and node.template + name[len(node.name) :]
        return copy

    def earlier(self, typed: str) -> Node | None:
        """The node for a name such as `Rain@t-1`, which is made when it is first needed."""
        name, lag = lag_of(typed)
        if not 0 < lag <= MOST_LAG or (position := self.names.find(name)) is None:
            return None
        node = self.nodes[self.names.names[position]]
        if (name := lagged(node.name, lag)) not in self.nodes and node.kind != UTILITY:
            copy = self.copy_of(node, name, node.place)
            copy.kind, copy.values = CHANCE, np.ones(len(node.states)) / (len(node.states) or 1)
        return self.nodes.get(name)

    def attach(self, names: Sequence[str], place: Place, table: DraftTable | None) -> Node | None:
        """Give the node `names[0]` its parents and table, from a block apart from its own."""
        name = names[0] if names else ""
        node = self.nodes.get(name)
        if node is None:
            advice = hint(name, self.nodes if len(self.problems) < _MOST_HINTS else ())
            self.error(place, f"This table is for {name!r}, which is not a variable. {advice}")
        elif node.parents_place is not None:
            line = self.line_of(node.parents_place)
            self.error(place, f"{name} already has a table, on line {line}. Remove one.")
        else:
            node.parents, node.parents_place = tuple(names[1:]), place
            if node.kind != DECISION and not node.is_faulty:  # a decision's is a saved policy
                node.table = table
            return node
        return None

    def reserve_states(self, place: Place, count: int) -> None:
        """Refuse a declared number of states that is too large, before any is named."""
        self._unnamed_states += count
        if self._unnamed_states > MAX_STATES:
            self.fail(
                place, f"The file declares more than {MAX_STATES:,} states. Check this count."
            )

    def leave_out(self, what: str, node: Node) -> None:
        """Record that the file says something about `node` that a network does not keep."""
        self.left_out.setdefault(what, []).append(node.name)

    def give_scale(self, node: Node, edges_or_values: Sequence[str], are_edges: bool) -> None:
        """Give the node ranges or values. If they do not fit its states, only they are left out."""
        try:
            numbers = tuple(map(float, edges_or_values))
            scale = Scale(ranges=numbers) if are_edges else Scale(values=numbers)
            if scale.fault(len(node.states)):
                raise ValueError
            node.scale = scale if numbers else None
        except ValueError:
            self.leave_out("ranges or values that do not fit the states", node)

    def compare_count(self, node: Node, declared: int) -> None:
        """Warn if the file declares another number of states than it lists."""
        if declared != len(node.states):
            message = f"{node.name} declares {declared} states but lists {len(node.states)}."
            self.warn(node.place, f"{message} The list was used.")

    def refuse(self, node: Node, feature: str, remedy: str) -> None:
        """Record that `node` is something that bnq cannot represent."""
        self.reject(
            node, node.place, f"{node.name} {feature}, which bnq cannot represent. {remedy}"
        )
        node.states = node.states or ("?",)  # so that nothing else is blamed on it

    def error(self, place: Place, message: str, lines_below: int = 0, caret: str = "") -> None:
        """Record a problem at `place`, or `lines_below` lines below it, and go on reading."""
        self._record(place, message, lines_below, is_warning=False, caret=caret)
        self.error_count += 1
        if max(len(self.problems), self.error_count) >= MAX_PROBLEMS:
            self.fail(None, f"Stopped after {MAX_PROBLEMS} problems. Fix these and check again.")

    def warn(self, place: Place, message: str, lines_below: int = 0) -> None:
        if len(self.problems) < MAX_PROBLEMS // 2:
            self._record(place, message, lines_below, is_warning=True)

    def fail(self, place: Place, message: str) -> NoReturn:
        """Record a problem after which reading cannot go on, and stop."""
        self._record(place, message, 0, is_warning=False)
        raise Unreadable

    def reject(self, node: Node, place: Place, message: str) -> None:
        """Record why `node` has no usable table."""
        node.is_faulty, node.table = True, None
        self.error(place, message)

    def _record(
        self, place: Place, message: str, lines_below: int, is_warning: bool, caret: str = ""
    ) -> None:
        line = None if place is None else self.line_of(place) + lines_below
        if isinstance(place, LineInInstance):
            self._faults_on_line[line, is_warning] += 1
            if self._faults_on_line[line, is_warning] > _MOST_ON_A_LINE:
                return  # Many instances have the same fault.
            message = f"{message} This is in {place.instance}."
        if len(message) > _LONGEST_MESSAGE:
            message = f"{message[:300]} ... {message[-250:]}"
        message = f"{printable(message)}\n{caret}".rstrip("\n")
        self.problems.append(Problem(self.source, line, message, is_warning))


def point_in(text: str, y_sign: int = 1) -> tuple[float, float] | None:
    """The centre that `text` gives, as two numbers or as the four sides of a box."""
    numbers = list(map(float, _COORDINATE.findall(text[:200])))
    if len(numbers) == 4:
        numbers = [(numbers[0] + numbers[2]) / 2, (numbers[1] + numbers[3]) / 2]
    # Adding 0.0 turns -0.0 into 0.0.
    return (numbers[0], y_sign * numbers[1] + 0.0) if len(numbers) == 2 else None


def told_apart(states: Sequence[str]) -> tuple[str, ...]:
    """States that are named after the same numbers get their index too, as in `5 to 5 #2`."""
    uses = Counter(states)
    return tuple(
        [state if uses[state] == 1 else f"{state} #{index}" for index, state in enumerate(states)]
    )


def shown(text: str) -> str:
    """A short quotation of a file's text."""
    text = " ".join(text[:200].split())
    return repr(text if len(text) <= _LONGEST_QUOTATION else text[: _LONGEST_QUOTATION - 3] + "...")
