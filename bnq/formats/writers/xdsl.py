"""GeNIe's XDSL."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bnq.errors import FileError, note
from bnq.formats.writers.common import (
    identifier,
    in_order,
    note_lost_numbers,
    renamed,
    require_direction,
    row_texts,
    with_memory,
    xml_text,
)
from bnq.formats.writers.genie_equations import (
    equation_names,
    equation_nodes,
    rejects_outliers,
    with_spelt_values,
)
from bnq.formats.writers.genie_plates import by_order, with_order_of_decisions
from bnq.formats.writers.genie_states import with_second_states
from bnq.formats.writers.tabulating import as_tables
from bnq.model.distributions.noisy_max import NoisyMax
from bnq.model.factors import Floats
from bnq.model.graph import topological_order
from bnq.model.network import Network
from bnq.model.scales import spelt
from bnq.model.variables import Domain, Utility, Variable
from bnq.temporal.network import TemporalNetwork, template_of
from bnq.temporal.template import compact, lag_of

_Part = Variable | Utility
_DEFAULT_STEPS = 10


def write(network: Network) -> Iterator[str]:
    require_direction(network, "XDSL")
    variables, utilities, equation_lines = _fitted_to_genie(network)
    is_temporal = isinstance(network, TemporalNetwork)
    sizes = {variable.name: len(variable.states) for variable in variables}
    parts: list[_Part] = []  # as they are at step 0
    later_versions: list[tuple[int, _Part]] = []
    every_part: list[Any] = [*variables, *utilities]
    for part in every_part:
        versions = by_order(part, sizes) if is_temporal and not part.timing.terminal else {0: part}
        parts.append(versions.pop(0))
        later_versions += versions.items()
    index = {part.name: number for number, part in enumerate(parts)}
    if any(parent not in index for part in parts for parent in part.parents):
        raise FileError("XDSL cannot hold a terminal variable's earlier parents.", "Give {steps}.")
    parents = [[index[parent] for parent in part.parents] for part in parts]
    order = topological_order(parents)
    is_sorted = all(parent < node for node in range(len(parts)) for parent in parents[node])
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    sampling = 'numsamples="10000"'
    if rejects_outliers(variables):
        sampling += ' rejectoutliers="true"'
    yield f'<smile version="1.0" id="{identifier(network.name or "unknown")}" {sampling}>'
    yield "  <nodes>"
    for part in (
        parts if is_sorted else [parts[node] for node in order]
    ):  # GeNIe wants parents first
        attributes = ""
        if is_temporal and not part.timing.static:
            attributes = ' dynamic="terminal"' if part.timing.terminal else ' dynamic="plate"'
        yield from equation_lines.get(part.name) or _node_lines(part, attributes)
    yield "  </nodes>"
    if isinstance(network, TemporalNetwork):
        yield from _plate_lines(network.steps, later_versions)
    yield "  <extensions>"
    yield f'    <genie version="1.0" app="bnq" name="{xml_text(network.name or "unknown")}">'
    if network.description:
        yield f"      <comment>{xml_text(network.description)}</comment>"
    for node, centre in _layout(order, parents).items():
        yield from _display_lines(parts[node], *map(round, parts[node].notes.position or centre))
    yield "    </genie>"
    yield "  </extensions>"
    yield "</smile>"


def _fitted_to_genie(
    network: Network,
) -> tuple[list[Variable], list[Utility], dict[str, list[str]]]:
    """The parts with tables, states and names that GeNIe takes, and the lines of each equation."""
    template, is_temporal = template_of(network), isinstance(network, TemporalNetwork)
    single = {variable.name for variable in template.variables if len(variable.states) == 1}

    def stays_noisy_max(variable: Variable) -> bool:
        gains_states = not single.isdisjoint((variable.name, *variable.parents))
        return not is_temporal and not gains_states and _is_noisy_max_of_genie(variable)

    # An equation is written only in a plain network, where GeNIe is known to take one.
    is_plain = not (is_temporal or network.decisions or network.utilities)
    equations = equation_names(template.variables) if is_plain else set()
    variables, utilities = as_tables(
        template, "XDSL", lambda variable: variable.name in equations or stays_noisy_max(variable)
    )
    operands = {parent for v in variables if v.name in equations for parent in v.parents}
    variables = [with_spelt_values(v) if v.name in operands else v for v in variables]
    single -= equations
    note_lost_numbers(network, "XDSL", held=("ranges", "values"))
    variables, utilities = in_order(variables, utilities, "XDSL")
    if single:
        variables, utilities = with_second_states(variables, utilities, single)
    if is_temporal:
        variables = with_order_of_decisions([*compact(variables)], network)
        utilities = [*compact(utilities)]
    ordered = variables
    # States that need no ids are set aside, so that they are not renamed.
    nameless = [v.with_states(()) if _needs_no_ids(v) else v for v in variables]
    respelt, utilities = renamed(
        with_memory(nameless, network), utilities, "XDSL", identifier, identifier
    )
    variables = [new.with_states(new.states or old.states) for old, new in zip(variables, respelt)]
    equation_lines = equation_nodes(template.variables, ordered, variables) if equations else {}
    return variables, utilities, equation_lines


def _plate_lines(steps: int | None, later_versions: list[tuple[int, _Part]]) -> Iterator[str]:
    """The tables of the later steps. Each lists no states, and only the parents of its order."""
    if not steps:
        note(f"XDSL needs a number of steps, so it got {_DEFAULT_STEPS}.")
    yield f'  <dynamic numslices="{steps or _DEFAULT_STEPS}">'
    for order, part in later_versions:
        listed = [name for name, lag in map(lag_of, part.parents) if lag == order]
        bare = part._replace(domain=Domain(())) if isinstance(part, Variable) else part
        yield from _node_lines(bare._replace(parents=tuple(listed)), f' order="{order}"')
    yield "  </dynamic>"


def _needs_no_ids(variable: Variable) -> bool:
    """GeNIe shows a state that has no id by its interval."""
    scale = variable.scale
    return bool(scale and scale.ranges and variable.states == scale.names())


def _idle_states(effect: Floats, absent: int) -> list[int]:
    """The states of a cause that have no effect."""
    return np.flatnonzero(~np.delete(effect, absent, axis=1).any(axis=1)).tolist()


def _is_noisy_max_of_genie(variable: Variable) -> bool:
    """Whether GeNIe's noisy-MAX can hold it. That needs a state without effect in every cause.

    Its absent state must also come last, and states that have numbers cannot be moved.
    """
    noisy = variable.distribution
    if not isinstance(noisy, NoisyMax) or (variable.scale and variable.scale.size):
        return False
    return all(_idle_states(rows, noisy.absent) for rows in noisy.effects)


def _node_lines(part: _Part, attributes: str) -> Iterator[str]:
    if isinstance(part, Utility):
        assert part.values is not None
        tag, fields = "utility", {"utilities": row_texts(part.values)}
    elif part.table is not None:
        tag, fields = "cpt", {"probabilities": row_texts(part.table)}
    elif isinstance(part.distribution, NoisyMax):
        tag, fields = "noisymax", _noisy_fields(part.distribution)
    else:
        tag, fields = "decision", {}
    yield f'    <{tag} id="{part.name}"{attributes}>'
    if isinstance(part, Variable):
        if _needs_no_ids(part):
            yield from ["      <state />"] * len(part.states)
        else:
            yield from (f'      <state id="{state}" />' for state in part.states)
        if (scale := part.scale) and scale.size:
            key = "intervals" if scale.ranges else "pointvalues"
            yield f"      <{key}>{' '.join(map(spelt, scale.ranges or scale.values))}</{key}>"
    for key, texts in {"parents": list(part.parents), **fields}.items():
        if texts:
            yield f"      <{key}>{' '.join(texts)}</{key}>"
    yield f"    </{tag}>"


def _noisy_fields(noisy: NoisyMax) -> dict[str, list[str]]:
    """GeNIe's strengths and parameters, with a state that has no effect last for each cause."""
    strengths: list[str] = []
    parameters = []
    for effect in noisy.effects:
        idle = _idle_states(effect, noisy.absent)[-1]
        order = [*range(idle), *range(idle + 1, len(effect)), idle]
        strengths += map(str, order)
        parameters += row_texts(effect[order])
    return {"strengths": strengths, "parameters": parameters + row_texts(noisy.leak)}


def _layout(order: list[int], parents: list[list[int]]) -> dict[int, tuple[int, int]]:
    """A centre for each node's box, in rows that put it below its parents."""
    rows: dict[int, int] = {}
    filled: dict[int, int] = {}
    centres = {}
    for node in order:
        rows[node] = row = max([rows[parent] + 1 for parent in parents[node]], default=0)
        filled[row] = column = filled.get(row, -1) + 1
        centres[node] = 75 + 140 * column, 45 + 100 * row
    return centres


def _display_lines(part: _Part, x: int, y: int) -> Iterator[str]:
    yield f'      <node id="{part.name}">'
    yield f"        <name>{xml_text(part.label or part.name)}</name>"
    yield '        <interior color="e5f6f7" />'
    yield '        <outline color="000080" />'
    yield '        <font color="000000" name="Arial" size="8" />'
    yield f"        <position>{x - 55} {y - 25} {x + 55} {y + 25}</position>"
    if part.description:
        yield f"        <comment>{xml_text(part.description)}</comment>"
    yield "      </node>"
