"""Estimated tables for what no table holds exactly, for files that hold nothing else.

A row is the distribution of a variable's state, or a utility's mean, given its parents' states.
Where in their ranges the parents' numbers lie is taken from samples of the whole network, so a row
is right when nothing else is known. Ranges that those samples hardly reach are spread evenly.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import prod

import numpy as np
from numpy.random import Generator

from bnq.errors import FileError
from bnq.model.factors import Floats, Integers
from bnq.model.formulas.expression import ROUNDING
from bnq.model.programs.instructions import Program
from bnq.model.programs.writing import Writer
from bnq.model.scales import scale_of, whole_ends
from bnq.model.variables import Domain, Utility, Variable
from bnq.numeric.histograms import scale_for
from bnq.numeric.sources import forward
from bnq.sampling.continuous.running import Runner

_MOST_DRAWS, _FEWEST_DRAWS = 1 << 18, 1 << 10  # for one row
_DRAWS_IN_ALL = 1 << 23  # for one table, unless its rows would then get too few
_FEWEST_SAMPLES = 30  # of the network in a row, for those to stand for its parents' numbers
_BLOCK = 1 << 14
_TAIL = 400  # how many of the largest values a tail is judged from
_SUSPECT_INDEX = 0.5  # a row with a higher tail index is looked at again, with more draws
_HIGHEST_INDEX = 0.78  # one that then still has a higher index is refused
_MOST_SUSPECTS = 16  # rows that are looked at again

Lookup = Callable[[str], Variable]


def draws_per_row(rows: int) -> int:
    return min(_MOST_DRAWS, max(_FEWEST_DRAWS, _DRAWS_IN_ALL // rows))


def with_ranges(number: Variable, variable: Lookup, may_list_values: bool) -> Variable:
    """A number without states, given those of its histogram."""
    writer, rng = Writer(variable), np.random.default_rng(0)
    (values,) = _run(Runner(writer.program([writer.value(number.name)])), _BLOCK * 4, rng)
    scale = scale_of(number)
    assert scale is not None
    scale = scale_for(values, scale, number.nature == "discrete", may_list_values)
    return number._replace(domain=Domain(scale.names(), scale))


def estimated_table(part: Variable | Utility, variable: Lookup) -> Floats:
    """Every parent must have states, and every ancestor a distribution. The seed is fixed."""
    sampler = _RowSampler(part, variable)
    if isinstance(part, Variable):
        return _state_frequencies(sampler, len(part.states))
    return _mean_payoffs(sampler, part, variable)


class _RowSampler:
    """Draws a variable's state, or a utility's payoff, in any row of its table."""

    def __init__(self, part: Variable | Utility, variable: Lookup) -> None:
        self.rng = np.random.default_rng(0)
        self._parents = parents = list(map(variable, part.parents))
        self.shape = [len(parent.states) for parent in parents]
        self.rows = prod(self.shape)
        program = _row_program(part, parents, variable)
        self._runner = Runner(program)
        inputs = {
            detail for operation, _, detail, _ in program.instructions if operation == "input"
        }
        # These are the parents whose numbers the program reads, and not only their states.
        self.numeric_axes = [axis for axis in range(len(parents)) if len(parents) + axis in inputs]
        sampled_rows, self._numbers = _samples(parents, self.numeric_axes, variable, self.rng)
        self._counts = np.bincount(sampled_rows, minlength=self.rows)
        self._starts = self._counts.cumsum() - self._counts
        self._last_sample = len(sampled_rows) - 1

    def draw(self, rows: Integers, turns: Integers) -> Floats:
        """One draw in each of these rows. `turns` count the draws within a row."""
        parents, counts = self._parents, self._counts[rows]
        states = np.unravel_index(rows, self.shape) if self.shape else ()
        inputs = [*[state.astype(float) for state in states], *[np.empty(0)] * len(parents)]
        # A row goes through its samples in turn, so that each is used about equally often.
        samples = (self._starts[rows] + turns % counts.clip(1)).clip(max=self._last_sample)
        for axis, numbers in zip(self.numeric_axes, self._numbers):
            even = _evenly_within(parents[axis], states[axis], self.rng)
            inputs[len(parents) + axis] = np.where(
                counts >= _FEWEST_SAMPLES, numbers[samples], even
            )
        return _run(self._runner, len(rows), self.rng, inputs)[0]

    def draw_in_row(self, row: int, count: int) -> Floats:
        blocks = [self.draw(np.full(len(turns), row), turns) for turns in _blocks(count)]
        return np.concatenate(blocks)


def _state_frequencies(sampler: _RowSampler, size: int) -> Floats:
    draws = draws_per_row(sampler.rows)
    totals = np.zeros((sampler.rows, size))
    for block in _blocks(sampler.rows * draws):
        rows, turns = np.divmod(block, draws)
        np.add.at(totals, (rows, sampler.draw(rows, turns).astype(np.intp)), 1.0)
    return totals.reshape([*sampler.shape, -1]) / draws


def _mean_payoffs(sampler: _RowSampler, utility: Utility, variable: Lookup) -> Floats:
    """The mean in each row. It is refused if some tail is so heavy that there may be none."""
    if sampler.numeric_axes:
        # A rare range has too few samples to show its tail, but the whole network shows it.
        whole_network = Runner(_row_program(utility, (), variable))
        runs = [_run(whole_network, len(block), sampler.rng)[0] for block in _blocks(_MOST_DRAWS)]
        _require_mean(utility, np.concatenate(runs))
    means, tail_indices = np.empty(sampler.rows), np.empty(sampler.rows)
    for row in range(sampler.rows):
        values = sampler.draw_in_row(row, draws_per_row(sampler.rows))
        means[row], tail_indices[row] = values.mean(), _tail_index(values)
    # A few draws cannot condemn a row, so those with the heaviest tails are drawn again.
    for row in tail_indices.argsort()[-_MOST_SUSPECTS:].tolist():
        if tail_indices[row] > _SUSPECT_INDEX:
            _require_mean(utility, sampler.draw_in_row(row, _MOST_DRAWS))
    return means.reshape(sampler.shape)


def _require_mean(utility: Utility, values: Floats) -> None:
    if _tail_index(values) > _HIGHEST_INDEX:
        raise FileError(
            f"No table can be worked out, because {utility.name} does not settle on a mean: its "
            "tail is so heavy that ever rarer values keep moving the average. Cap it with min(), "
            "or write yaml."
        )


def _tail_index(values: Floats) -> float:
    """One over the power by which the tail falls. From 1 upward there is no mean.

    This is Hill's estimate with a median in place of its mean, so that one jump, such as a rare
    penalty, is not taken for a tail.
    """
    size = min(_TAIL, len(values) // 16)
    largest = np.sort(abs(values - np.median(values)))[: -size - 2 : -1]
    gaps = -np.diff(np.log(largest.clip(min=1e-300)))
    return float(np.median(np.arange(1, size + 1) * gaps) / np.log(2))


def _row_program(
    part: Variable | Utility, parents: Sequence[Variable], variable: Lookup
) -> Program:
    """A program for one draw. Its inputs are the parents' states, and then their numbers."""
    writer = Writer(variable)
    for axis, parent in enumerate(parents):
        writer.states[parent.name] = writer.input(axis)
        writer.values[parent.name] = writer.input(len(parents) + axis)
    if isinstance(part, Variable):
        return writer.program([writer.state(part.name)])
    assert part.rule is not None
    return writer.program([writer.checked(writer.expression(part.rule.as_formula()), part.name)])


def _samples(
    parents: Sequence[Variable], numeric: Sequence[int], variable: Lookup, rng: Generator
) -> tuple[Integers, list[Floats]]:
    """For samples of the network, sorted by row: that row, and the `numeric` parents' numbers."""
    if not numeric:
        return np.zeros(1, np.intp), []
    writer = Writer(variable)
    states = [writer.state(parent.name) for parent in parents]
    runner = Runner(writer.program(states + [writer.value(parents[axis].name) for axis in numeric]))
    runs = [_run(runner, len(block), rng) for block in _blocks(_MOST_DRAWS)]
    columns = [np.concatenate(pieces) for pieces in zip(*runs)]
    rows = np.ravel_multi_index(
        [column.astype(np.intp) for column in columns[: len(parents)]],
        [len(parent.states) for parent in parents],
    )
    order = np.argsort(rows, kind="stable")
    return np.sort(rows), [column[order] for column in columns[len(parents) :]]


def _evenly_within(parent: Variable, states: Integers, rng: Generator) -> Floats:
    """A number drawn evenly from each of these states' ranges.

    A range without an end is represented by a number that it holds, at its one edge.
    """
    scale = scale_of(parent)
    assert scale is not None
    is_whole = bool(scale.ranges) and parent.nature == "discrete"
    low, high = whole_ends(*scale.ends()) if is_whole else scale.ends()
    edge = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, 0))
    # A comparison takes a very near number for the edge itself.
    step = 1 if is_whole else 1000 * ROUNDING * np.maximum(abs(edge), 1)
    inside = np.where(np.isfinite(low), edge if is_whole else edge + step, edge - step)
    is_bounded = np.isfinite(low) & np.isfinite(high)
    low, high = np.where(is_bounded, low, inside), np.where(is_bounded, high, inside)
    numbers = rng.uniform(low[states], high[states])
    return np.floor(numbers) if is_whole else numbers


def _blocks(size: int) -> Iterator[Integers]:
    return (np.arange(start, min(start + _BLOCK, size)) for start in range(0, size, _BLOCK))


def _run(runner: Runner, size: int, rng: Generator, inputs: Sequence[Floats] = ()) -> list[Floats]:
    run = forward(runner, size, rng, inputs)
    for complaint, is_undefined in run.faults.items():
        if is_undefined.any():
            raise FileError(f"No table can be worked out, because {complaint}")
    return run.outputs
