"""A network's structure: families, Markov blankets and parameter counts."""

from collections.abc import Sequence
from math import fsum, isfinite, log10, prod
from typing import Any, NamedTuple

from bnq.model.distributions.formula import Formula
from bnq.model.formulas.text import written
from bnq.model.graph import children_of, holders_of
from bnq.model.names import Names
from bnq.model.network import Network, required
from bnq.model.scales import Scale, spelt
from bnq.model.time import reach, steps_named
from bnq.model.variables import Utility, Variable
from bnq.presenting import data_frame, presented
from bnq.query.name_lists import Listed, nodes_named

_MOST_DIGITS = 15  # a larger count is not exact in every reader of JSON


class Family(NamedTuple):
    """One variable's place in the network. A decision's parents are what it knows."""

    states: list[str]
    parents: list[str]
    children: list[str]
    markov_blanket: list[str]
    kind: str  # that of its distribution, "decision", or "markov" in a Markov network
    parameters: int


@presented
class Structure(NamedTuple):
    network: Network
    parameters: int  # the free ones, in the whole network
    joint_parameters: int | None  # those of the full joint table; None if they are too many
    log10_joint_entries: float
    variables: dict[str, Family]
    utilities: Sequence[Utility] = ()  # those that were asked about by name

    def to_pandas(self) -> Any:
        return data_frame(self)

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.network.name,
            "parameters": self.parameters,
            "joint_parameters": self.joint_parameters,
            "log10_joint_entries": self.log10_joint_entries,
            "variables": {
                name: family._asdict() | _numbers(self.network[name])
                for name, family in self.variables.items()
            },
            "utilities": {
                u.name: {"parents": list(u.parents)} | _numbers(u) for u in self.network.utilities
            },
        }


def _numbers(part: Variable | Utility) -> dict[str, Any]:
    """JSON has no infinity, so an endless edge is text."""
    scale = part.scale if isinstance(part, Variable) and part.scale else Scale()
    edges = [edge if isfinite(edge) else spelt(edge) for edge in scale.ranges]
    formula = written(part.rule.expression) if isinstance(part.rule, Formula) else ""
    fields = edges, list(scale.values), list(scale.means), scale.unit, formula
    return {k: v for k, v in zip(("ranges", "values", "means", "unit", "formula"), fields) if v}


def show(network: Network, variables: Listed = ()) -> Structure:
    """The structure around the named variables, or around all of them."""
    if required(network, "show").is_temporal:
        return _over_time(network, variables)
    names = [variable.name for variable in network.variables]
    children = children_of(list(map(network.parents_of, range(len(names)))))
    if network.is_directed:
        scopes = [(*above, node) for node, above in enumerate(arrows_in(network))]
    else:
        scopes = network.graph.scopes
    holders = holders_of(scopes)
    counts = [_free_parameters(variable) for variable in network.variables]
    families = {}
    wanted = variables.split(",") if isinstance(variables, str) else variables
    find = Names([utility.name for utility in network.utilities]).find
    named = {
        n: at for n in wanted if network.find(str(n)) is None and (at := find(str(n))) is not None
    }
    nodes = nodes_named(
        network, [name for name in wanted if name not in named] if named else variables
    )
    for node in nodes if nodes or named else range(len(names)):
        variable = network.variables[node]
        blanket = {other for factor in holders[node] for other in scopes[factor]} - {node}
        families[variable.name] = Family(
            list(variable.states),
            list(variable.parents),
            [names[child] for child in children[node]],
            [names[other] for other in sorted(blanket)],
            _kind(variable),
            counts[node],
        )
    total = sum(counts) + sum(potential.values.size - 1 for potential in network.potentials or ())
    return Structure(
        network,
        total,
        *_joint_size(network),
        families,
        [network.utilities[at] for at in named.values()],
    )


def _over_time(network: Network, variables: Listed) -> Structure:
    """The compact form, in which a step's relatives in other steps are marked by their lags."""
    if steps_named(variables):
        return show(network.reaching(variables), variables)
    now = max(reach(part) for part in network.parts)
    now = max([now, *[len(variable.start) for variable in network.variables]])
    whole, flat = show(network.unrolled(2 * now + 1)), show(network.template, variables)

    def relative(name: str, is_once: bool) -> str:
        if name in network.names.names:
            return name
        base, _, step = name.rpartition("@")
        return base if is_once else f"{base}@t{int(step) - now:+}".removesuffix("@t+0")

    families = {}
    for name in flat.variables.keys() & set(network.names.names):
        own = whole.variables.get(name) or whole.variables[f"{name}@{now}"]
        children, blanket = (
            list(dict.fromkeys(relative(n, name in whole.variables) for n in its))
            for its in own[2:4]
        )
        count = sum(map(_free_parameters, (network[name], *network[name].start)))
        families[name] = Family(
            own.states, list(network[name].parents), children, blanket, own.kind, count
        )
    total = sum(_free_parameters(its) for v in network.variables for its in (v, *v.start))
    ordered = {name: families[name] for name in flat.variables if name in families}
    return Structure(network, total, *_joint_size(network), ordered, flat.utilities)


def arrows_in(network: Network) -> list[list[int]]:
    """Each variable's causes. A decision is set from outside, and so has none."""
    return [
        [] if variable.is_decision else list(map(network.node, variable.parents))
        for variable in network.variables
    ]


def _kind(variable: Variable) -> str:
    if (own := variable.distribution) is not None:
        return own.kind
    return "decision" if variable.is_decision else "markov"


def _free_parameters(variable: Variable) -> int:
    """Of the rows that are part of the structure, one in each block is not free."""
    count, size = 0, len(variable.states)
    for _, _, rows, is_structural, _ in variable.blocks():
        count += rows.size // size - bool(is_structural and is_structural(rows).any())
    return count * (size - 1)


def _joint_size(network: Network) -> tuple[int | None, float]:
    """An influence diagram has one joint table for each choice of its decisions."""
    sizes = [len(variable.states) for variable in network.variables]
    digits = fsum(map(log10, sizes))
    if digits > _MOST_DIGITS:
        return None, digits
    return prod(sizes) - prod(sizes[node] for node in network.decisions), digits
