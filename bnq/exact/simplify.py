"""A problem shrunk by the rules of `loops/simplifying.py`, and the way back."""

from typing import NamedTuple

import numpy as np

from bnq.exact.kernel.semirings import Scaled
from bnq.exact.planning.shape import Shape
from bnq.exact.problem import FactorProduct, JoinedTables, entries_of, wide_product
from bnq.loops.selecting import Scopes
from bnq.loops.simplifying import Simplified, Simplifier
from bnq.model.factors import Floats, Integers, Samples, States, index_type
from bnq.runtime.budget import check_time


class Origins(NamedTuple):
    """The way back from a simplified problem.

    Each variable that changed has a stand-in (None if only one state is left), and one of its own
    states for each state of that stand-in.
    """

    shape: Shape
    stand_in: dict[int, int | None]
    states: dict[int, list[int]]
    places: Integers  # where each entry lay before

    def assignment(self, chosen: States) -> States:
        return chosen | {
            node: self.states[node][0 if stand_in is None else chosen[stand_in]]
            for node, stand_in in self.stand_in.items()
        }

    def marginals(self, posteriors: dict[int, list[float]]) -> dict[int, list[float]]:
        restored = posteriors.copy()
        for node, stand_in in self.stand_in.items():
            restored[node] = posterior = [0.0] * self.shape.sizes[node]
            for state, p in zip(
                self.states[node], [1.0] if stand_in is None else posteriors[stand_in]
            ):
                posterior[state] = p
        return restored

    def samples(self, drawn: Samples, count: int) -> Samples:
        restored, only_state = drawn.copy(), np.zeros(count, np.uint8)
        for node, stand_in in self.stand_in.items():
            states = np.array(self.states[node], index_type(self.shape.sizes[node]))
            restored[node] = states[only_state if stand_in is None else drawn[stand_in]]
        return restored

    def gradients(self, logs: Floats, entry_count: int) -> Floats:
        """Derivatives by the first entries as they were, with 0 for each that was ruled out."""
        restored = np.full(entry_count, -np.inf)
        restored[self.places[: len(logs)]] = logs
        return restored

    def table(self, result: Scaled) -> Scaled:
        """A table over the kept nodes, with 0 at each state that was removed."""
        keep, sizes = self.shape.keep, self.shape.sizes
        values = np.full([sizes[node] for node in keep], -np.inf if result.logarithmic else 0.0)
        states = [self.states.get(node, range(sizes[node])) for node in keep]
        values[np.ix_(*states)] = result.values.reshape(list(map(len, states)))
        return result._replace(values=values)


def simplified(
    problem: FactorProduct, varied: int = 0, zeros_stay: bool = False
) -> tuple[FactorProduct, Origins | None]:
    """A smaller problem with the same answers, and the way back if one is needed.

    The first `varied` tables keep their places and axes, and their zeros count only if they stay.
    """
    shape = problem.shape
    if problem.spans is None or shape.order is not None:
        return problem, None
    entries = entries_of(problem.tables)
    simplifier = Simplifier(shape.flat, entries, 0 if zeros_stay else varied)
    while simplifier.advance():
        check_time()
    remains = simplifier.result(varied)
    if remains is None or problem.mantissa == 0:
        return FactorProduct(Shape([], shape.sizes, shape.keep), [], [], 0.0), None
    if len(remains.places) == len(entries):
        return problem, None
    # A table without an axis joins the constant.
    is_table = np.diff(remains.starts) > 0
    is_table[:varied] = True
    constants = remains.offsets[:-1][~is_table]
    mantissa, power = wide_product([problem.mantissa, *entries[remains.places[constants]].tolist()])
    places = np.delete(remains.places, constants) if len(constants) else remains.places
    smaller = _shape_of(remains, is_table, shape)
    tables, spans = JoinedTables(entries[places], smaller), np.asarray(problem.spans)[is_table]
    origins = _origins_of(remains, shape, places)
    return FactorProduct(smaller, tables, spans, mantissa, power + problem.power), origins


def _shape_of(remains: Simplified, is_table: Integers, before: Shape) -> Shape:
    """The shape of the tables that remain, with their nodes numbered without gaps again."""
    flat, sizes = before.flat, list(before.sizes)
    kept = flat.nodes[flat.starts[-2] :]
    kept = kept[remains.sizes[kept] > 1]
    nodes = np.concatenate([remains.nodes, kept])
    is_used = np.bincount(nodes, minlength=len(flat.sizes)) > 0
    starts = np.append(remains.starts[:-1][is_table], [len(remains.nodes), len(nodes)])
    numbers = is_used.cumsum() - 1
    scopes = Scopes(starts, numbers[nodes], remains.sizes[is_used], flat.labels[is_used])
    for node, size in zip(scopes.labels.tolist(), scopes.sizes.tolist()):
        sizes[node] = size
    return Shape(scopes, sizes, tuple(flat.labels[kept].tolist()))


def _origins_of(remains: Simplified, before: Shape, places: Integers) -> Origins:
    labels, all_states = before.flat.labels, remains.states.tolist()
    is_merged = remains.stand_ins != np.arange(len(labels))
    (changed,) = (is_merged | (remains.sizes < np.maximum(before.flat.sizes, 2))).nonzero()
    columns = labels, labels[remains.stand_ins], remains.state_starts, remains.sizes
    origins = Origins(before, {}, {}, places)
    for node, stand_in, first, size in zip(*[column[changed].tolist() for column in columns]):
        origins.stand_in[node] = stand_in if size > 1 else None
        origins.states[node] = all_states[first : first + size]
    return origins
