"""Fitting a mixture to particles, for use as a proposal."""

from __future__ import annotations

from math import log, sqrt

import numpy as np
from numpy.random import Generator

from bnq.model.factors import Floats, Integers
from bnq.sampling.continuous.proposals import StudentComponent

_ALL_AXES = 12  # with up to so many dimensions, each is fitted
_MOST_COVARIED = 300  # with more, only their own variances are
_FEWEST_PARTICLES = 24  # in a cluster
_MOST_CLUSTERS = 32
_LEAST_ACROSS = 0.5  # a variance; particles that seem narrower everywhere are poorly mixed
_FEWEST_TO_KEEP = 4  # particles, for a cluster to become a component
_LEAST_VARIANCE = 1e-24  # along an axis
# The gains in log-likelihood for each particle that justify any clusters, and then more of them.
_FIRST_GAIN, _FURTHER_GAIN = 0.1, 0.03
_LLOYD_ROUNDS = 6
_WHOLE_SHARE = 0.15  # for one component over all the particles, in case the clusters miss some


def fit_component(particles: Floats, independent: float) -> StudentComponent:
    """One component, with an axis only where the particles could not be a round cloud by chance.

    They are worth only so many `independent` ones, since some are still near their common parent.
    """
    dimensions, count = particles.shape
    centre = particles.mean(1)
    offsets = particles - centre[:, None]
    if dimensions <= _ALL_AXES:
        return _component_along(centre, offsets, np.eye(dimensions))
    chance = dimensions / independent
    if dimensions > _MOST_COVARIED:
        variances, axes, noise = offsets.var(1), np.eye(dimensions), sqrt(8 / independent)
    else:
        (variances, axes), noise = np.linalg.eigh(offsets @ offsets.T / count), sqrt(chance)
    # Marchenko and Pastur (1967) give the spread of the eigenvalues of pure noise.
    is_narrow = (variances < max(1 - noise, 0) ** 2 * 0.9) & (noise < 0.8)
    axes = axes[:, is_narrow | (variances > (1 + noise) ** 2 * 1.1)]
    across = centre - axes @ (axes.T @ centre)
    shift = float(across @ across)
    centre -= across * min(chance / max(shift, 1e-300), 1)
    # A rare event is narrowest in the direction in which it lies, and that is known much better.
    if shift > 4 * chance and axes.shape[1] < dimensions:
        axes = np.column_stack([axes, across / sqrt(shift)])
    return _component_along(centre, offsets, axes)


def _component_along(centre: Floats, offsets: Floats, axes: Floats) -> StudentComponent:
    """The component whose principal axes lie in the space that these `axes` span."""
    along, left_over = axes.T @ offsets, len(centre) - axes.shape[1]
    variances, turn = np.linalg.eigh(along @ along.T / offsets.shape[1])
    across = np.einsum("ij,ij", offsets, offsets) / offsets.shape[1] - variances.sum()
    width = sqrt(max(across / left_over, _LEAST_ACROSS)) if left_over else 1.0
    return StudentComponent(
        centre, axes @ turn, np.sqrt(np.maximum(variances, _LEAST_VARIANCE)), width
    )


def fit_mixture(
    particles: Floats, independent: float, rng: Generator
) -> list[tuple[StudentComponent, float]]:
    """As many clusters as make half of the particles likelier when fitted to the other half."""
    whole = fit_component(particles, independent)
    if not len(whole.scales):
        return [(whole, 1.0)]
    # Copies of one particle stand side by side, so they stay in the same half.
    halves = np.array_split(np.arange(particles.shape[1]), 16)
    training, held_out = (particles[:, np.concatenate(halves[side::2])] for side in (0, 1))
    single = [(fit_component(training, independent / 2), 1.0)]
    score_to_beat = _log_likelihood(single, held_out) + _FIRST_GAIN
    best_count, count = 1, 2
    while count <= min(_MOST_CLUSTERS, 8 * best_count):
        score = _log_likelihood(_clustered(training, whole, count, rng), held_out)
        if score > score_to_beat:
            score_to_beat, best_count = score + _FURTHER_GAIN, count
        count *= 2
    return _clustered(particles, whole, best_count, rng) if best_count > 1 else [(whole, 1.0)]


def _clustered(
    particles: Floats, whole: StudentComponent, count: int, rng: Generator
) -> list[tuple[StudentComponent, float]]:
    """A component for each k-means cluster, and the `whole`, each with its share."""
    along = whole.axes.T @ (particles - whole.centre[:, None])
    labels, parts = _k_means(along, count, rng), []
    for label in range(count):
        members = along[:, labels == label]
        if members.shape[1] >= _FEWEST_TO_KEEP:
            parts.append((_cluster_component(members, whole), members.shape[1]))
    total = sum(size for _, size in parts) / (1 - _WHOLE_SHARE)
    return [(whole, _WHOLE_SHARE), *[(part, size / total) for part, size in parts]]


def _cluster_component(members: Floats, whole: StudentComponent) -> StudentComponent:
    """Fits one cluster, whose particles are measured along the axes of the `whole`."""
    dimensions, size = members.shape
    centre = members.mean(1)
    offsets = members - centre[:, None]
    covariance = offsets @ offsets.T / size
    # A small cluster borrows its shape, though not its size, from the whole.
    scatter = np.mean(np.diag(covariance) / whole.scales**2) + 1 / size
    borrowed_shape = np.diag(np.minimum(scatter * whole.scales**2, 1.5))
    shrinkage = dimensions / (dimensions + size / 2)
    if size >= _FEWEST_PARTICLES * dimensions:
        shrinkage *= 0.05
    covariance += shrinkage * (borrowed_shape - covariance)
    variances, axes = np.linalg.eigh(covariance)
    return StudentComponent(
        centre=whole.centre + whole.axes @ centre,
        axes=whole.axes @ axes,
        scales=np.sqrt(np.maximum(variances, _LEAST_VARIANCE)),
        width=whole.width,
    )


def _k_means(points: Floats, count: int, rng: Generator) -> Integers:
    """Lloyd's method, from starts that k-means++ spreads out."""
    squares = (points**2).sum(0)
    centres, nearest = [], np.full(len(squares), squares.max() + 1e-300)
    for _ in range(count):
        totals = nearest.cumsum()
        centres.append(points[:, totals.searchsorted(rng.random() * totals[-1])])
        distances = squares - 2 * centres[-1] @ points + centres[-1] @ centres[-1]
        nearest = np.minimum(nearest, distances.clip(0))
    means = np.array(centres)
    for _ in range(_LLOYD_ROUNDS):
        labels = (means @ points - (means**2).sum(1)[:, None] / 2).argmax(0)
        members = labels == np.arange(count)[:, None]
        sizes = members.sum(1, keepdims=True)
        means = np.where(sizes > 0, members @ points.T / np.maximum(sizes, 1), means)
    return np.asarray(labels)


def _log_likelihood(parts: list[tuple[StudentComponent, float]], particles: Floats) -> float:
    """The particles' mean log density under the mixture, less that under the prior."""
    squares = (particles**2).sum(0)
    ratios = [part.log_ratio(particles, squares) + log(share) for part, share in parts]
    return float(np.logaddexp.reduce(ratios).mean())
