"""From counts to a network's numbers: one step of estimation, and where to start."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from bnq.cases.items import Integers
from bnq.model.factors import FactorGraph
from bnq.model.parts import Floats, NoisyMax, Variable

Counts = Mapping[int, Floats]  # for each factor of the graph, shaped like its table


def family_counts(
    graph: FactorGraph, columns: Sequence[int], cells: Integers, weights: Floats | None
) -> dict[int, Floats]:
    """For each table with a column for all its variables, the counts over rows that have them."""
    lines = dict(zip(columns, cells))
    has_gaps = {node: int(line.max() == graph.sizes[node]) for node, line in lines.items()}
    counts = {}
    for node, scope in enumerate(graph.scopes):
        if all(member in lines for member in scope):
            shape = [graph.sizes[member] + has_gaps[member] for member in scope]
            size = int(np.prod(shape, dtype=float))
            index = lines[scope[0]].astype(np.promote_types(np.min_scalar_type(size), cells.dtype))
            for member, length in zip(scope[1:], shape[1:]):
                index *= length
                index += lines[member]
            found = np.bincount(index, weights, size).reshape(shape)
            counts[node] = found[tuple([slice(graph.sizes[m]) for m in scope])].astype(float)
    return counts


def estimated(
    variables: Sequence[Variable], graph: FactorGraph, counts: Counts, pseudo_count: float
) -> list[Variable]:
    """The variables with each row of each table in proportion to its counts plus the prior's."""
    result = []
    for node, variable in enumerate(variables):
        if variable.noisy_max is not None:
            noisy = variable.noisy_max
            *effects, leak = (
                np.where(_is_inert(old, noisy), old, _normalised(new + pseudo_count))
                for old, new in zip(
                    (*noisy.effects, noisy.leak), _noisy_counts(variables, graph, node, counts)
                )
            )
            variable = variable._replace(noisy_max=NoisyMax(noisy.absent, tuple(effects), leak))
        elif variable.table is not None:
            found = counts[node] if node in counts else np.zeros(variable.table.shape)
            variable = variable._replace(table=_normalised(found + pseudo_count))
        result.append(variable)
    return result


def starting_point(
    variables: Sequence[Variable],
    graph: FactorGraph,
    counts: Counts,
    hidden: Collection[int],
    rng: np.random.Generator,
) -> list[Variable]:
    """Tables for EM to start from. They have no zeros, so every case is possible.

    The states of a hidden variable stay alike unless something sets them apart: the numbers that
    the network came with if it has any, which also keeps the states' meaning, or else chance.
    """
    result = []
    for node, variable in enumerate(variables):
        if variable.noisy_max is not None:
            noisy = variable.noisy_max
            *effects, leak = (
                np.where(_is_inert(old, noisy), old, _shaken(old, rng))
                for old in (*noisy.effects, noisy.leak)
            )
            variable = variable._replace(noisy_max=NoisyMax(noisy.absent, tuple(effects), leak))
        elif variable.table is not None:
            if node in counts and not any(member in hidden for member in graph.scopes[node]):
                table = _normalised(counts[node] + 1)
            else:
                table = _shaken(variable.table, rng)
            variable = variable._replace(table=table)
        result.append(variable)
    return result


def numbers(variables: Sequence[Variable]) -> Floats:
    """All that is learnt, in one vector."""
    tables = [v.table for v in variables if v.table is not None]
    for noisy in filter(None, [variable.noisy_max for variable in variables]):
        tables += [*noisy.effects, noisy.leak]
    return np.concatenate([[0.0], *[table.ravel() for table in tables]])


def _normalised(counts: Floats) -> Floats:
    counts = np.where(counts.any(-1, keepdims=True), counts, 1.0)
    return counts / counts.sum(-1, keepdims=True)  # type: ignore[no-any-return]


def _shaken(table: Floats, rng: np.random.Generator) -> Floats:
    chance = 0.8 if table.max() - table.min() < 1e-9 else 0.05
    return (1 - chance) * table + chance * rng.dirichlet(np.ones(table.shape[-1]), table.shape[:-1])


def _is_inert(effect: Floats, noisy: NoisyMax) -> Integers:
    """A state of a cause that has no effect is part of the structure, and is not learnt."""
    return (effect[..., [noisy.absent]] == 1) & (effect.ndim == 2)  # type: ignore[no-any-return]


def _noisy_counts(
    variables: Sequence[Variable], graph: FactorGraph, node: int, counts: Counts
) -> list[Floats]:
    """The expected counts of each cause's own effect, and then of the leak's.

    The variable is a chain of links, each the maximum of the link before and one cause's effect.
    """
    noisy = variables[node].noisy_max
    assert noisy is not None
    found = [np.zeros(table.shape) for table in (*noisy.effects, noisy.leak)]
    if node not in counts or not noisy.effects:
        return [*found[:-1], counts.get(node, found[-1])]
    states = np.arange(len(noisy.leak))
    maximum = (np.minimum if noisy.absent else np.maximum).outer(states, states)
    positions = {name: position for position, name in enumerate(variables[node].parents)}
    link = [node]
    while link:
        table, seen = graph.tables[link[0]], counts[link[0]]
        slope = np.divide(seen, table, out=np.zeros(table.shape), where=table > 0)
        *link, cause = graph.parents[link[0]]
        position = positions[variables[cause].name]
        if not link:
            slope = noisy.leak[:, None, None] * slope
        # The axes are the maximum so far, the cause, and the cause's effect.
        joint = np.take_along_axis(slope, maximum[:, None], 2) * noisy.effects[position]
        found[position] = joint.sum(0)
    found[-1] = joint.sum((1, 2))
    return found
