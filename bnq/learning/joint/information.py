"""What unknown values add to the covariance of the parameters, as a few shared replicates."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from bnq.analysis.uncertainty.tables import SHARED_DRAWS
from bnq.analysis.uncertainty.tables.roots import BlockDiagonalRoot
from bnq.learning.joint.families import FamilyModel, RegressionFamily, by_family, parameters_of
from bnq.learning.joint.mixtures import Mixture
from bnq.learning.tables.information import Effort, missing_replicates
from bnq.model.factors import Floats

_PASSES = 100  # about what EM takes over all its starts
_NUDGE = 1e-4  # of a shift that is about one standard error long


def hidden_replicates(mixture: Mixture, cases: float, rng: Generator) -> dict[FamilyModel, Floats]:
    """For a mixture at its peak.

    The information that hidden states take away is the derivative of the complete cases' score by
    the parameters that share the cases among those states (Oakes, 1999).
    """
    families = [family for family in mixture.families if len(family.parameters)]
    peak = parameters_of(families)
    root = BlockDiagonalRoot(
        [family.root() for family in families], [len(f.parameters) for f in families]
    )
    score = mixture.score_at_peak()
    at_peak = score(peak)
    replicates = missing_replicates(
        root,
        lambda shift: (score(peak + _NUDGE * shift) - at_peak) / _NUDGE,
        np.ones(len(peak), bool),
        min(len(peak), root.size),
        Effort(_PASSES, 1.0, cases),
        rng,
    )
    score(peak)  # This puts the families back at the peak.
    return dict(zip(families, by_family(families, _rotated(replicates, rng))))


def sampled_replicates(
    families: Sequence[FamilyModel], deviations: Floats, rng: Generator
) -> dict[FamilyModel, Floats]:
    """A few rows R such that R'R is about D'D, for the `deviations` D of many sweeps.

    The rows are turned so that the regressions' columns lie in as few of them as can be, and then
    added up with random signs. That is exact for up to 32 parameters, and unbiased for any number.
    """
    parts = by_family(families, deviations)
    leading = np.hstack([p for f, p in zip(families, parts) if isinstance(f, RegressionFamily)])
    if deviations.shape[1] <= SHARED_DRAWS:
        leading = deviations
    turn = np.linalg.svd(leading / np.maximum(np.linalg.norm(leading, axis=0), 1e-300))[0]
    fold = np.arange(len(turn)) % SHARED_DRAWS == np.arange(SHARED_DRAWS)[:, None]
    signs = rng.choice([-1.0, 1.0], len(turn))
    replicates = _rotated((fold * signs) @ turn.T @ deviations, rng)
    return {
        family: family.response(part)
        for family, part in zip(families, by_family(families, replicates))
        if part.size
    }


def _rotated(replicates: Floats, rng: Generator) -> Floats:
    """Tables elsewhere have replicates too. A random rotation keeps these from lining up."""
    rotation = np.linalg.qr(rng.standard_normal((SHARED_DRAWS, SHARED_DRAWS)))[0]
    return np.asarray(rotation[:, : len(replicates)] @ replicates)
