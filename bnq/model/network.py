"""The immutable network."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from types import EllipsisType
from typing import Any, NamedTuple, NoReturn, TypeVar

from bnq.attachments import ATTACHED
from bnq.errors import BnqError, BnqWarning, QueryError, listing
from bnq.model.distributions import Link, are_equal
from bnq.model.factor_graph import FactorGraph, directed_graph, markov_graph
from bnq.model.factors import Floats, Scope
from bnq.model.nodes import Extension, Nodes
from bnq.model.provenance.document import Document, Expected, Parameter
from bnq.model.provenance.fitted import Provenance
from bnq.model.scales import HasStates
from bnq.model.validation import Validated, validate
from bnq.model.variables import Potential, Utility, Variable
from bnq.presenting import presented

Kind = TypeVar("Kind", bound="Network")


class Details(NamedTuple):
    """What a network has beside its parts."""

    name: str = ""
    description: str = ""
    ordered_by_arrows: bool = False
    left_out: tuple[str, ...] = ()
    fitted: Provenance | None = None
    document: Document | None = None


_CONSTRUCTOR_ARGUMENTS = (
    "variables",
    "utilities",
    "potentials",
    *[name for name in Details._fields if name != "document"],
)
_MOST_FAULTS_SHOWN = 10


@presented
class Network:
    """A Bayesian network, an influence diagram or, with `potentials`, a Markov network.

    Open one with `bnq.load`, or build one from `Variable`s and `Utility`s. It is checked as it is
    built, and never changes: each method that edits it returns a new network. `network["Rain"]`
    gives a variable, and iterating gives the variables' names.

    Decisions are made in the order in which they stand among `variables`, and nothing is forgotten.
    With `ordered_by_arrows`, as in other tools' files, a decision instead remembers only the
    decisions from which a directed path leads to it.

    With `steps`, a parent such as `Rain@t-1` or a static variable, it is a network over time.
    `left_out` lists what its file held that bnq does not keep, and `fitted` tells how `fit` or
    `learn` made it.
    """

    name: str
    description: str
    variables: tuple[Variable, ...]
    utilities: tuple[Utility, ...]
    potentials: tuple[Potential, ...] | None
    decisions: tuple[int, ...]  # their positions among the variables
    ordered_by_arrows: bool
    left_out: tuple[str, ...]  # what its file held that bnq does not keep
    fitted: Provenance | None  # how `fit` or `learn` made it
    document: Document | None  # the YAML that it was read from, which takes no part in equality
    nodes: Nodes

    def __new__(
        cls,
        variables: Iterable[Variable],
        *,
        name: str = "",
        description: str = "",
        utilities: Iterable[Utility] = (),
        potentials: Iterable[Potential] | None = None,
        ordered_by_arrows: bool = False,
        left_out: tuple[str, ...] = (),
        steps: int | None = None,
        fitted: Provenance | None = None,
    ) -> Network:
        variables, utilities = list(variables), list(utilities)
        factors = None if potentials is None else tuple(potentials)
        details = Details(name, description, ordered_by_arrows, left_out, fitted)
        over_time: Network | None = ATTACHED.temporal().network_over_time(
            variables, utilities, factors, details, steps
        )
        if over_time is not None:
            return over_time
        return assembled(Network, accepted(validate(variables, utilities, factors)), details)

    def replace(
        self,
        *,
        variables: Iterable[Variable] | EllipsisType = ...,
        name: str | EllipsisType = ...,
        description: str | EllipsisType = ...,
        utilities: Iterable[Utility] | EllipsisType = ...,
        potentials: Iterable[Potential] | EllipsisType | None = ...,
        ordered_by_arrows: bool | EllipsisType = ...,
        left_out: tuple[str, ...] | EllipsisType = ...,
        steps: int | EllipsisType | None = ...,
        fitted: Provenance | EllipsisType | None = ...,
    ) -> Network:
        """A new, checked network with some of the constructor's arguments changed."""
        arguments: dict[str, Any] = {
            "variables": variables,
            "name": name,
            "description": description,
            "utilities": utilities,
            "potentials": potentials,
            "ordered_by_arrows": ordered_by_arrows,
            "left_out": left_out,
            "steps": steps,
            "fitted": fitted,
        }
        changes = {key: value for key, value in arguments.items() if value is not ...}
        return _copy_with(Network(**self._arguments() | changes), document=self.document)

    def to_dict(self) -> dict[str, Any]:
        """The keys of the YAML format, as plain data that `bnq.from_dict` takes."""
        return dict(ATTACHED.keeping().to_dict(self))

    def with_variable(self, name: str, /, **keys: Any) -> Network:
        """A new, checked network in which this variable has these keys of the YAML format.

        The variable is added if it is new. A key whose value is None is removed.
        """
        edited: Network = ATTACHED.editing().with_variable(self, name, keys)
        return edited

    def without_variable(self, name: str) -> Network:
        """A new, checked network without this variable, on which nothing may depend."""
        edited: Network = ATTACHED.editing().without_variable(self, name)
        return edited

    def with_parameters(self, **values: float) -> Network:
        """A new, checked network in which these parameters have other values."""
        changed: Network = ATTACHED.editing().with_parameters(self, values)
        return changed

    def with_variable_renamed(self, old: str, new: str) -> Network:
        """A new network with another name for a variable, decision or utility, in every use."""
        renamed: Network = ATTACHED.renaming().with_variable_renamed(self, old, new)
        return renamed

    def with_state_renamed(self, variable: str, old: str, new: str) -> Network:
        """A new network with another name for a state of this variable, wherever it is used."""
        renamed: Network = ATTACHED.renaming().with_state_renamed(self, variable, old, new)
        return renamed

    def expanded(self) -> Network:
        """The same network without its file's comments, parameters, templates and expectations."""
        plain: Network = ATTACHED.editing().expanded(self)
        return plain

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        """The named numbers that its file lists under `parameters`, by name."""
        return self.document.parameters if self.document else {}

    @property
    def expectations(self) -> tuple[Expected, ...]:
        """What its file lists under `expect`."""
        return self.document.expectations if self.document else ()

    def unrolled(self, steps: int | None = None) -> Network:
        """For a network over time, the plain one with `Rain@0`, `Rain@1` and so on."""
        raise QueryError("This network is not over time, so it has no steps.", "Drop {steps}.")

    @property
    def parts(self) -> list[Variable | Utility]:
        """Its variables, and then its utilities."""
        return [*self.variables, *self.utilities]

    @property
    def is_directed(self) -> bool:
        """False for a Markov network, and True for any other."""
        return self.potentials is None

    @cached_property
    def graph(self) -> FactorGraph:
        """The numbered nodes and tables that inference works on.

        It is built on first use, since checking or converting a file has no need of it.
        """
        if self.potentials is None:
            return directed_graph(self.variables, self.nodes.index)
        return markov_graph(self.variables, self.potentials, self.nodes.index)

    def _arguments(self) -> dict[str, Any]:
        """The constructor's arguments that would build this network again."""
        return {name: getattr(self, name) for name in _CONSTRUCTOR_ARGUMENTS}

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Network cannot be changed; build a new one")

    def __reduce__(self) -> tuple[Any, ...]:
        return _unchecked, (type(self), vars(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and are_equal(
            [*self._arguments().items()], [*other._arguments().items()]
        )

    def __hash__(self) -> int:
        return hash((self.name, len(self.variables)))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} with {len(self.variables)} variables>"

    def __getitem__(self, name: str) -> Variable:
        return self.variables[self.nodes.number(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.nodes.index)

    def __contains__(self, name: object) -> bool:
        return name in self.nodes.index

    def __len__(self) -> int:
        return len(self.variables)


class Unfinished(Network):
    """A structure in which some variables still lack their states. It is good only for fitting."""

    # This reads its file again, with a function that gives such a variable its states.
    with_states: Callable[[Callable[[str], HasStates]], Network]


def _unchecked(kind: type[Kind], attributes: dict[str, Any]) -> Kind:
    """A network with just these attributes. The constructor and its checks are bypassed."""
    network = object.__new__(kind)
    vars(network).update(attributes)
    return network


def _copy_with(network: Kind, **changes: Any) -> Kind:
    return _unchecked(type(network), vars(network) | changes)


def accepted(parts: Validated) -> Validated:
    """The parts, once their faults have been raised or given as warnings."""
    if errors := [fault.message for fault in parts.faults if not fault.is_warning]:
        raise BnqError("\n".join(errors[:_MOST_FAULTS_SHOWN]))
    for fault in parts.faults:
        warnings.warn(fault.message, BnqWarning, stacklevel=3)
    return parts


def assembled(kind: type[Kind], parts: Validated, details: Details, **more: Any) -> Kind:
    """A network of parts that are known to be valid. `more` are attributes of a subclass."""
    variables, utilities, potentials, index, _ = parts
    decisions = tuple([node for node, v in enumerate(variables) if v.is_decision])
    attributes = details._asdict() | {
        "variables": variables,
        "utilities": utilities,
        "potentials": potentials,
        "decisions": decisions,
        "ordered_by_arrows": details.ordered_by_arrows and len(decisions) > 1,
        "nodes": Nodes(variables, utilities, index),
    }
    return _unchecked(kind, attributes | more)


def details_of(network: Network) -> Details:
    return Details._make([getattr(network, name) for name in Details._fields])


def trusted(variables: Sequence[Variable], utilities: Sequence[Utility]) -> Validated:
    """Parts that were made from those of a valid network, and so need no check."""
    index = {variable.name: node for node, variable in enumerate(variables)}
    return Validated(tuple(variables), tuple(utilities), None, index, [])


def with_parts(
    network: Network, variables: Sequence[Variable], utilities: Sequence[Utility]
) -> Network:
    """A plain network with the same details and other parts. They are not checked."""
    return assembled(Network, trusted(variables, utilities), details_of(network))


def with_rows(network: Network, arrays: Iterator[Floats]) -> Network:
    """A copy with the next of `arrays` for each group of rows of each variable, unchecked."""
    variables = [variable.with_rows(arrays) for variable in network.variables]
    return with_parts(network, variables, network.utilities)


def with_extension(network: Network, links: Sequence[Link], extension: Extension) -> Network:
    """A copy with further nodes in its graph, one for each link."""
    nodes = copy(network.nodes)
    nodes.extension = extension
    changes = {"graph": network.graph.extended(links), "nodes": nodes}
    return _unchecked(Network, vars(network) | changes)


def with_graph(network: Network, graph: FactorGraph) -> Network:
    """A copy with other tables for the engines. The nodes must keep their numbers."""
    return _unchecked(Network, vars(network) | {"graph": graph})


def with_provenance(network: Kind, fitted: Provenance | None) -> Kind:
    return _copy_with(network, fitted=fitted)


def with_document(network: Kind, document: Document | None) -> Kind:
    """A copy that remembers the document that it was read from, or that forgets any."""
    if document is None:
        return _copy_with(network, document=None) if network.document else network
    original = _copy_with(network, document=None)
    return _copy_with(network, document=document._replace(original=original))


def as_written(network: Network) -> Network:
    """The network that its document gave, before any change."""
    assert network.document is not None
    original: Network = network.document.original
    return _copy_with(original, document=network.document)


def is_as_written(network: Network) -> bool:
    """Whether it has a document, and nothing has been changed since that was read."""
    if not network.document:
        return False
    pairs = zip(_definition_of(network.document.original), _definition_of(network), strict=False)
    return all(old is new or old == new for old, new in pairs)


def _definition_of(network: Network) -> tuple[Any, ...]:
    return (type(network), *network._arguments().values())


def causes_of(network: Network, node: int) -> Scope:
    """The named nodes that a named node's probabilities depend on, past any hidden ones."""
    graph = network.graph
    return network.nodes.parents_of(node) if node in graph.hidden else graph.parents[node]


def required(network: Network, user: str) -> Network:
    """The argument of the public function `user`, once it is known to be a finished network."""
    if not isinstance(network, Network):
        kind = type(network).__name__
        raise QueryError(f"{user} takes a Network, not {kind}. Open a file with bnq.load first.")
    if isinstance(network, Unfinished):
        stateless = listing(v.name for v in network.variables if not v.states)
        raise QueryError(f"{user} needs the states of {stateless}. Learn them with bnq.fit first.")
    return network


def require_direction(network: Network, purpose: str) -> None:
    """Refuse `purpose`, such as "do()", on a Markov network."""
    if not network.is_directed:
        raise QueryError(
            f"{purpose} needs a directed network, and this one holds plain factors. "
            "Exact queries work on it."
        )
