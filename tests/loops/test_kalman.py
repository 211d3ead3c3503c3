"""Kalman's filter and smoother, held to conditioning on all the steps at once."""

from math import inf, log, pi

import numpy as np
import pytest
from pytest import approx

from bnq.loops.kalman import Kalman


def finished(matrices, choices, errors, states, firsts=(0,), smooth=True):
    size = states.shape[1]
    loop = Kalman(
        matrices=matrices,
        choices=np.array(choices),
        error_constants=errors,
        state_constants=states,
        firsts=firsts,
        means=np.zeros((len(firsts), size)),
        roots=np.zeros((len(firsts), size, size)),
        smooth=smooth,
    )
    while loop.filter(7):
        pass
    while loop.smooth(7):
        pass
    return loop


def conditioned(matrices, errors, states):
    """Means and variances by member and step, and the log density, given these steps' errors."""
    size, start = states.shape[1], 1
    state = np.zeros((size, 1 + sum(matrix.shape[1] - size for matrix in matrices)))
    state_forms, error_forms = [], []
    for matrix, error, constant in zip(matrices, errors, states):
        forms, fresh = matrix[:, :size] @ state, matrix.shape[1] - size
        forms[:, start : (start := start + fresh)] = matrix[:, size:]
        forms[:, 0] += [*error[: len(matrix) - size], *constant]
        state_forms.append(state := forms[-size:])
        error_forms.append(forms[:-size])
    hidden, seen = np.stack(state_forms, 1), np.vstack(error_forms)
    covariance = seen[:, 1:] @ seen[:, 1:].T
    gain = np.linalg.solve(covariance, seen[:, 1:]).T
    normals, left = -gain @ seen[:, 0], hidden[..., 1:] - hidden[..., 1:] @ gain @ seen[:, 1:]
    log_density = -(normals @ normals + np.linalg.slogdet(covariance)[1] + len(seen) * log(2 * pi))
    return hidden[..., 0] + hidden[..., 1:] @ normals, (left**2).sum(2), log_density / 2


@pytest.mark.parametrize("seed", range(20))
def test_against_one_joint_normal(seed):
    rng = np.random.default_rng(seed)
    size, steps = rng.integers(1, 4), 70
    matrices = [
        rng.normal(size=(size + errors, size + errors + rng.integers(size + 1)))
        for errors in (2, 1, 0)
    ]
    for matrix in matrices:
        matrix[:, :size] *= 0.2
        matrix[:-size, size : len(matrix)] += 4 * np.eye(len(matrix) - size)
    # In the long run of one matrix, the update stops changing and is used again.
    choices = [*rng.integers(3, size=15), *[seed % 2] * 50, *rng.integers(3, size=5)]
    errors, states = rng.normal(size=(steps, 2)), rng.normal(size=(steps, size))
    smoothing = finished(matrices, choices, errors, states, [0, 9])
    filtering = finished(matrices, choices, errors, states, [0, 9], smooth=False)
    for part in (slice(0, 9), slice(9, 30), slice(9, steps)):
        means, variances, log_density = conditioned(
            [matrices[choice] for choice in choices[part]], errors[part], states[part]
        )
        assert np.sum(filtering.log_evidence[part]) == approx(log_density)
        assert np.asarray(filtering.means)[:, part.stop - 1] == approx(means[:, -1])
        assert np.asarray(filtering.variances)[:, part.stop - 1] == approx(variances[:, -1])
        if part.stop != 30:
            assert np.asarray(smoothing.means)[:, part] == approx(means)
            assert np.asarray(smoothing.variances)[:, part] == approx(variances)


@pytest.mark.parametrize("sd", [1e-170, 1.0, 1e12])
def test_a_reading_without_noise_settles_the_later_ones(sd):
    drawn, read = np.array([[0, sd]]), np.array([[1.0], [1.0]])
    errors = np.array([[0], [-sd], [-sd], [-sd - 1 - sd / 100]])
    loop = finished([drawn, read], [0, 1, 1, 1], errors, np.zeros((4, 1)))
    assert list(loop.log_evidence) == approx([0, -log(sd) - (1 + log(2 * pi)) / 2, 0, -inf])
    assert list(loop.means[0]) == approx([sd] * 4, 1e-9, abs=0)
    assert list(loop.variances[0]) == [0] * 4


def test_a_step_without_a_matrix_is_refused():
    with pytest.raises(ValueError, match="do not fit"):
        finished([np.ones((1, 2))], [1], np.zeros((1, 0)), np.zeros((1, 1)))
