"""The recursions over time, held to a list of every path."""

import sys
from itertools import pairwise, product
from math import inf

import numpy as np
import pytest
from pytest import approx

from bnq.loops.trellis import ForwardBackward, Sequences, Viterbi

PHASE_STARTS = [0, 2]


def random_logs(rng, shape, lowest):
    """Some are zeros, and some lie as far down as `lowest`."""
    logs = np.log(rng.random(shape)) + lowest * rng.random(shape) * (rng.random(shape) < 0.4)
    return np.where(rng.random(shape) < 0.2, -inf, logs)


def random_case(seed):
    rng = np.random.default_rng(seed)
    size, lowest = rng.choice([1, 2, 3, 5]), rng.choice([0, -200, -800, -1e5])
    lengths = rng.integers(1, 4 if size == 5 else 6, 3)
    sequences = Sequences(
        log_emissions=random_logs(rng, (4, size), lowest),
        log_units=rng.normal(size=4),
        kinds=rng.integers(4, size=lengths.sum()),
        numbers=np.concatenate([np.arange(length) for length in lengths]),
        phase_starts=PHASE_STARTS,
        firsts=lengths.cumsum() - lengths,
        log_openings=random_logs(rng, (3, size), lowest) - np.log(size),
    )
    return random_logs(rng, (2, size, size), lowest) - np.log(size), sequences, rng


def every_path(matrices, sequences, sequence, length):
    """The paths, which begin with the state before the first step, and their logarithms."""
    paths = np.array(list(product(range(sequences.size), repeat=length + 1)))
    logs = sequences.log_openings[sequence, paths[:, 0]]
    for number in range(length):
        kind = sequences.kinds[sequences.bounds[sequence] + number]
        before, state = paths[:, number], paths[:, number + 1]
        logs = logs + matrices[int(number >= 2), state, before]
        logs = logs + sequences.log_emissions[kind, state] + sequences.log_units[kind]
    return paths, logs


def finished(loop, piece):
    while loop.filter(piece):
        pass
    while loop.smooth(piece):
        pass
    return loop


@pytest.mark.parametrize("seed", range(120))
def test_beliefs_and_expected_transitions(seed):
    matrices, sequences, rng = random_case(seed)
    size, weights, piece = sequences.size, rng.random(3), rng.choice([1, 4, 99])
    filtering = finished(ForwardBackward(matrices, sequences, True, False), piece)
    smoothing = finished(ForwardBackward(matrices, sequences, True, True, weights), piece)
    transitions = np.zeros((2, size, size))
    for sequence, (first, end) in enumerate(pairwise(sequences.bounds)):
        for step in range(first, end):
            paths, logs = every_path(matrices, sequences, sequence, step + 1 - first)
            total = np.logaddexp.reduce(logs)
            assert np.sum(filtering.log_evidence[first : step + 1]) == approx(total)
            shares = np.exp(logs - total) if total > -inf else np.zeros(len(logs))
            expected = np.bincount(paths[:, -1], shares, size)
            assert np.asarray(filtering.posteriors)[:, step] == approx(expected, 1e-8, abs=1e-290)
        for number in range(end - first):
            expected = np.bincount(paths[:, number + 1], shares, size)
            smoothed = np.asarray(smoothing.posteriors)[:, first + number]
            assert smoothed == approx(expected, 1e-8, abs=1e-200)
            pairs = paths[:, number], paths[:, number + 1]
            np.add.at(transitions[int(number >= 2)], pairs, weights[sequence] * shares)
        if total > -inf:
            ends = [np.logaddexp.reduce(logs[paths[:, -1] == s]) - total for s in range(size)]
            assert np.asarray(filtering.log_ends)[sequence] == approx(ends, 1e-9, abs=1e-9)
    assert smoothing.transitions().mT == approx(transitions)


def in_logarithms(matrix, sequences):
    """The textbook recursions: log evidence, filtered and smoothed beliefs, and transitions."""
    add = np.logaddexp.reduce
    emissions = sequences.log_emissions[sequences.kinds]
    forward, backward, evidence = [sequences.log_openings[0]], [np.zeros(sequences.size)], []
    for emission in emissions:
        logs = add(matrix + forward[-1], 1) + emission
        evidence.append(add(logs))
        forward.append(logs - evidence[-1])
    transitions = np.zeros(matrix.shape)
    for step in reversed(range(len(emissions))):
        onward = matrix + (emissions[step] + backward[0] - evidence[step])[:, None]
        transitions += np.exp(onward + forward[step])
        backward.insert(0, add(onward, 0))
    smoothed = np.add(forward[1:], backward[1:])
    return evidence, np.exp(forward[1:]).T, np.exp(smoothed).T, transitions


@pytest.mark.parametrize("seed", range(20))
def test_beliefs_that_fade_for_many_steps_and_then_come_back(seed):
    rng = np.random.default_rng(seed)
    size, pace, piece = rng.choice([2, 3, 6]), rng.choice([5, 20, 60]), rng.choice([1, 7, 999])
    matrix = random_logs(rng, (size, size), rng.choice([0, -300, -900]))
    matrix[np.triu_indices(size, 1 - size if seed % 4 == 0 else 1)] = -inf  # no way back
    np.fill_diagonal(matrix, np.log(rng.random(size)))
    matrix -= np.logaddexp.reduce(matrix, 0)
    kinds = rng.integers(4, size=5).repeat(rng.integers(10, 50, 5))
    sequences = one_sequence(-pace * rng.random((4, size)), kinds)
    evidence, filtered, smoothed, transitions = in_logarithms(matrix, sequences)
    filtering = finished(ForwardBackward(matrix[None], sequences, True, False), piece)
    smoothing = finished(ForwardBackward(matrix[None], sequences, True, True, [1]), piece)
    assert np.asarray(filtering.log_evidence) == approx(evidence, 1e-9)
    assert np.asarray(filtering.posteriors) == approx(filtered, 1e-8, abs=1e-290)
    assert np.asarray(smoothing.posteriors) == approx(smoothed, 1e-8, abs=1e-150)
    assert smoothing.transitions()[0] == approx(transitions)
    at_once = finished(ForwardBackward(matrix[None], sequences, True, True), sys.maxsize)
    assert np.array_equal(at_once.posteriors, smoothing.posteriors)


def test_the_largest_piece_does_not_overflow():
    loop = ForwardBackward(np.zeros((1, 1, 1)), one_sequence(np.zeros((1, 1)), [0] * 3), True, True)
    assert loop.filter(1)
    assert np.asarray(finished(loop, sys.maxsize).posteriors).tolist() == [[1, 1, 1]]


def best_path(matrices, sequences, piece):
    loop = Viterbi(matrices, sequences, piece)
    while loop.advance():
        pass
    return loop.path()


@pytest.mark.parametrize("seed", range(120))
def test_the_best_path(seed):
    matrices, sequences, rng = random_case(seed)
    states = best_path(matrices, sequences, rng.choice([1, 2, 5, 99]))
    for sequence, (first, end) in enumerate(pairwise(sequences.bounds)):
        paths, logs = every_path(matrices, sequences, sequence, end - first)
        assert logs[(paths[:, 1:] == states[first:end]).all(1)].max() == approx(logs.max())


def one_sequence(log_emissions, kinds):
    return Sequences(
        log_emissions=log_emissions,
        log_units=np.zeros(len(log_emissions)),
        kinds=np.array(kinds),
        numbers=np.arange(len(kinds)),
        phase_starts=[0],
        firsts=[0],
        log_openings=np.full((1, log_emissions.shape[1]), -1.0),
    )


def test_paths_that_never_merge_among_more_states_than_a_byte_holds():
    size, log_emissions = 300, np.zeros((2, 300))
    log_emissions[1] = np.where(np.arange(size) == 2, 0, -1)
    one_on = np.where(np.roll(np.eye(size), 1, 0), 0, -inf)[None]
    states = best_path(one_on, one_sequence(log_emissions, [0, 0, 0, 0, 0, 1]), 4)
    assert states.tolist() == [297, 298, 299, 0, 1, 2]


def test_arrays_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="do not fit"):
        one_sequence(np.zeros((2, 3)), [0, 2])
    with pytest.raises(ValueError, match="do not fit"):
        Viterbi(np.zeros((1, 2, 2)), one_sequence(np.zeros((2, 3)), [0, 1]), 4)
