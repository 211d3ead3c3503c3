"""The chance of a count whose rate or share is unknown, and has a conjugate prior."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np
from scipy import special

from bnq.model.laws.counts import is_whole
from bnq.model.laws.families import LAWS
from bnq.model.laws.law import Law


class GammaPoisson(Law):
    """poisson(exposure * gamma(shape, scale)), which is a negative binomial distribution."""

    is_count = True

    def is_valid(self, *arguments: Any) -> Any:
        shape, scale, exposure = arguments
        return (shape > 0) & (scale > 0) & (exposure >= 0)

    def log_density(self, x: Any, *arguments: Any) -> Any:
        shape, scale, exposure = arguments
        return LAWS["negbinomial"].log_density(x, shape * scale * exposure, shape)


class BetaBinomial(Law):
    """binomial(n, beta(a, b))."""

    is_count = True

    def is_valid(self, *arguments: Any) -> Any:
        a, b, n = arguments
        return LAWS["beta"].is_valid(a, b) & is_whole(n)

    def log_density(self, x: Any, *arguments: Any) -> Any:
        a, b, n = arguments
        ways = -np.log1p(n) - special.betaln(x + 1, n - x + 1)
        inside = ways + special.betaln(a + x, b + n - x) - special.betaln(a, b)
        return np.where(is_whole(x) & (x <= n), inside, -inf)


GAMMA_POISSON, BETA_BINOMIAL = GammaPoisson(), BetaBinomial()
