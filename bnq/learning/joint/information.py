"""What unknown values add to the covariance of the parameters, as a few shared replicates."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from bnq.learning.joint.families import (
    Family,
    RegressionFamily,
    TableFamily,
    by_family,
    parameters_of,
)
from bnq.learning.joint.mixtures import Mixture
from bnq.model.factors import Floats

REPLICATES = 32
MOST_DIFFERENTIATED = 200  # parameters; each takes one more step of EM
_NUDGE = 1e-3  # standard errors
_MOST_MISSING = 0.9999  # of the information in any direction, so that a flat one stays finite


def missing_information(mixture: Mixture) -> Floats:
    """A matrix D such that D'D is the covariance that the hidden states add.

    The derivative of EM's step at its peak is the fraction f of the information that is missing,
    so the variance in each of its directions is 1 / (1 - f) times that with complete cases (Meng
    and Rubin, 1991). In units of the complete cases' standard errors, that derivative is symmetric.
    """
    from scipy.linalg import block_diag

    roots = [_root(family) for family in mixture.families]
    root, inverse = block_diag(*roots), block_diag(*map(_inverse, roots))
    peak = parameters_of(mixture.families)
    nudged = np.array([mixture.step(peak + _NUDGE * direction) for direction in root])
    derivative = (nudged - mixture.step(peak)) @ inverse / _NUDGE
    fractions, directions = np.linalg.eigh((derivative + derivative.T) / 2)
    fractions = fractions.clip(0, _MOST_MISSING)
    return np.asarray((directions * np.sqrt(fractions / (1 - fractions))).T @ root)


def _root(family: Family) -> Floats:
    if isinstance(family, RegressionFamily):
        return family.root()
    if isinstance(family, TableFamily) and len(family.parameters):
        # Each row keeps its sum of 1. An entry that is all but 0 cannot be nudged both ways.
        rows = family.parameters.reshape(-1, family.child.size)
        owners = np.arange(len(rows)).repeat(family.child.size)
        centring = np.eye(rows.size) - (owners == owners[:, None]) * family.parameters
        return (family.deviations()[:, None] * centring)[family.cases.ravel() > 1e-4]
    return np.empty((0, 0))


def _inverse(root: Floats) -> Floats:
    """The columns have units of their own, which must not decide what counts as rounding."""
    if not root.size:
        return root.T
    units = np.maximum(np.linalg.norm(root, axis=0), 1e-300)
    return np.asarray(np.linalg.pinv(root / units, 1e-9) / units[:, None])


def replicates(families: Sequence[Family], deviations: Floats, rng: Generator) -> list[Floats]:
    """For each family, `REPLICATES` rows R such that R'R is about D'D for these `deviations`.

    The rows are turned so that the regressions' columns lie in as few of them as can be, and then
    added up with random signs. That is exact for up to 32 parameters, and unbiased for any number.
    """
    parts = by_family(families, deviations)
    leading = np.hstack([p for f, p in zip(families, parts) if isinstance(f, RegressionFamily)])
    if deviations.shape[1] <= REPLICATES:
        leading = deviations
    turn = np.linalg.svd(leading / np.maximum(np.linalg.norm(leading, axis=0), 1e-300))[0]
    fold = np.arange(len(turn)) % REPLICATES == np.arange(REPLICATES)[:, None]
    signs = rng.choice([-1.0, 1.0], len(turn))
    # Tables elsewhere have replicates too. A random rotation keeps these from lining up with them.
    rotation = np.linalg.qr(rng.standard_normal((REPLICATES, REPLICATES)))[0]
    return by_family(families, rotation @ (fold * signs) @ turn.T @ deviations)
