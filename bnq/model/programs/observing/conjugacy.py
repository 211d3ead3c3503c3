"""Delayed sampling (Murray and others, 2018): a draw waits while findings update its distribution.

A rate with a gamma prior and a Poisson count below it need never be guessed. The count is weighed
by its own marginal distribution, and the rate is drawn from its posterior if anything else needs
it. The same goes for a beta share below binomial counts, and for a normal mean below normal
readings.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from bnq.model.formulas.expression import Expression
from bnq.model.laws.law import NORMAL, Law
from bnq.model.programs.writing import Writer, law_named
from bnq.model.variables import Variable

# For each family of a finding, the families of prior that are conjugate to it.
_PRIORS = {
    "poisson": ("gamma", "exponential"),
    "binomial": ("beta",),
    "bernoulli": ("beta",),
    "normal": ("normal",),
}


class _Belief(NamedTuple):
    """The distribution of a delayed draw so far, with registers for its arguments."""

    family: str
    arguments: list[int]


class DelayedDraws:
    """The draws that are waiting. Normal ones wait only with `collapse_normals`."""

    def __init__(self, writer: Writer, collapse_normals: bool) -> None:
        self._writer, self._collapse_normals = writer, collapse_normals
        self._beliefs: dict[str, _Belief] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._beliefs

    def copy(self) -> DelayedDraws:
        copy = DelayedDraws(self._writer, self._collapse_normals)
        copy._beliefs = dict(self._beliefs)
        return copy

    def draw(self, name: str) -> int | None:
        """The variable's value, if its draw was delayed."""
        if (belief := self._beliefs.pop(name, None)) is None:
            return None
        return self._writer.emit("draw", *belief.arguments, detail=law_named(belief.family))

    def weigh(self, variable: Variable, seen: int) -> bool:
        """Weigh a finding and update its parent. False if the two are no conjugate pair."""
        writer, term = self._writer, _untruncated_formula(variable)
        if term is None or term.operation not in _PRIORS:
            return False
        if term.operation == "normal" and not self._collapse_normals:
            return False
        # The parent must be the mean or the rate, perhaps times a slope, or a binomial's share.
        place = 1 if term.operation == "binomial" else 0
        parameter, other_arguments = (
            term.arguments[place],
            term.arguments[:place] + term.arguments[place + 1 :],
        )
        is_scaled = parameter.operation == "*" and term.operation in ("poisson", "normal")
        factors = list(parameter.arguments) if is_scaled else [parameter]
        for position, factor in enumerate(factors):
            if factor.operation == "variable" and self._may_wait(factor.value, term.operation):
                other_factors = [*factors[:position], *factors[position + 1 :]]
                slope = (
                    writer.expression(Expression("*", tuple(other_factors)))
                    if other_factors
                    else writer.number(1)
                )
                registers = list(map(writer.expression, other_arguments))
                if factor.value in writer.values:  # another argument needed its value after all
                    return False
                self._update(factor.value, seen, slope, registers)
                return True
        return False

    def _may_wait(self, name: str, child_family: str) -> bool:
        """Whether this variable is still undrawn, and has a prior that is conjugate."""
        variable = self._writer.variable(name)
        if name in self._writer.values or name in self._writer.states:
            return False
        prior = _untruncated_formula(variable)
        return prior is not None and prior.operation in _PRIORS[child_family]

    def _prior(self, name: str) -> _Belief:
        writer, term = self._writer, _untruncated_formula(self._writer.variable(name))
        assert term is not None
        writer.prepare(name)
        arguments = list(map(writer.expression, term.arguments))
        if term.operation == "exponential":  # That is a gamma distribution of shape 1.
            return _Belief(
                "gamma", [writer.number(1), writer.apply("/", writer.number(1), *arguments)]
            )
        return _Belief(term.operation, arguments)

    def _update(self, name: str, seen: int, slope: int, others: Sequence[int]) -> None:
        """Weigh by the marginal density of what was seen, and keep the posterior belief."""
        family, prior = self._beliefs.get(name) or self._prior(name)
        if family == "gamma":
            posterior = self._gamma_update(prior, seen, slope)
        elif family == "beta":
            trials = others[0] if others else self._writer.number(1)
            posterior = self._beta_update(prior, seen, trials)
        else:
            posterior = self._normal_update(prior, seen, slope, others[0])
        self._beliefs[name] = _Belief(family, posterior)

    def _gamma_update(self, prior: list[int], count: int, exposure: int) -> list[int]:
        from bnq.model.laws.predictive import GAMMA_POISSON

        apply, one = self._writer.apply, self._writer.number(1)
        shape, scale = prior
        self._density(GAMMA_POISSON, count, shape, scale, exposure)
        new_scale = apply("/", scale, apply("+", one, apply("*", exposure, scale)))
        return [apply("+", shape, count), new_scale]

    def _beta_update(self, prior: list[int], successes: int, trials: int) -> list[int]:
        from bnq.model.laws.predictive import BETA_BINOMIAL

        writer, (a, b) = self._writer, prior
        self._density(BETA_BINOMIAL, successes, a, b, trials)
        failures = writer.minus(trials, successes)
        return [writer.apply("+", a, successes), writer.apply("+", b, failures)]

    def _normal_update(self, prior: list[int], seen: int, slope: int, noise: int) -> list[int]:
        """The Kalman update for one reading."""
        writer, apply = self._writer, self._writer.apply
        prior_mean, prior_sd = prior
        # Squaring a root turns a negative standard deviation into no number, as it should be.
        prior_sd, noise = (
            apply("^", apply("sqrt", sd), writer.number(2)) for sd in (prior_sd, noise)
        )
        signal, expected = apply("*", slope, prior_sd), apply("*", slope, prior_mean)
        variance = apply("+", apply("*", signal, signal), apply("*", noise, noise))
        sd = apply("sqrt", variance)
        self._density(NORMAL, seen, expected, sd)
        tiny = writer.number(1e-300)
        gain = apply("/", apply("*", signal, prior_sd), apply("max", variance, tiny))
        shrinkage = apply("if", apply(">", sd, tiny), apply("/", noise, sd), writer.number(1))
        mean = apply("+", prior_mean, apply("*", gain, writer.minus(seen, expected)))
        return [mean, apply("*", prior_sd, shrinkage)]

    def _density(self, law: Law, seen: int, *arguments: int) -> None:
        writer = self._writer
        inputs = writer.number(1), writer.number(0), seen, *arguments
        writer.emit("density", *inputs, detail=(law, writer.complaint(writer.owner)))


def _untruncated_formula(variable: Variable) -> Expression | None:
    """The variable's formula, unless it is truncated, which would spoil the conjugacy."""
    distribution = variable.distribution
    return distribution.formula if distribution and not distribution.drops_outside else None
