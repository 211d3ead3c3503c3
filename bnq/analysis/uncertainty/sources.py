"""Which fitted variables an answer rests on, and the covariance of their fitted numbers."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from bnq.analysis.uncertainty.classifier import shifted_logarithms
from bnq.analysis.uncertainty.numbers import checksum, fitted_numbers
from bnq.analysis.uncertainty.roots import Covariance, Matrix
from bnq.analysis.uncertainty.tables import covariance_of_rows
from bnq.errors import note
from bnq.model.factors import Floats
from bnq.model.graph import ancestors
from bnq.model.network import Network
from bnq.model.provenance.fitted import FitStatistics
from bnq.model.variables import Variable
from bnq.query.evidence import Evidence

_ROUNDING = 1e-7  # of a checksum


class NoIntervalError(Exception):
    """The argument says why an answer gets no interval, in words that follow "because"."""


class ErrorSource(NamedTuple):
    """A variable as it was fitted. All its copies, such as those at each step, err together."""

    name: str
    numbers: Floats
    covariance: Covariance
    is_formula: bool
    overdispersion: float  # These two are as in `FitStatistics`.
    shape_error: Floats


class Sources:
    """For a fitted network or template. Each covariance is worked out when it is first needed."""

    def __init__(self, network: Network) -> None:
        self.rows = network.fitted.rows if network.fitted else 0
        self._network = network
        self._sources: dict[bytes, ErrorSource | None] = {b"": None}

    @cached_property
    def _variables(self) -> dict[bytes, Variable]:
        return {_identity(variable): variable for variable in self._network.variables}

    def of(self, variable: Variable) -> ErrorSource | None:
        """The variable as a source of error, or None if its numbers count as certain."""
        key = _identity(variable)
        if key not in self._sources:
            self._sources[key] = _source(self._variables[key])
        source = self._sources[key]
        is_rewritten = source and variable.distribution is not self._variables[key].distribution
        if source and is_rewritten and len(fitted_numbers(variable)) != len(source.numbers):
            raise NoIntervalError(f"this question splits up the fitted numbers of {source.name}")
        return source

    def above(
        self, network: Network, asked: Iterable[int], evidence: Evidence
    ) -> dict[int, ErrorSource]:
        """By node, for the variables that are asked about or seen, and their ancestors."""
        count = len(network)
        names = [name for t in evidence.terms if t.condition for name in t.condition.names()]
        nodes = [*asked, *evidence.nodes(), *map(network.nodes.number, names)]
        is_plain = not (network.graph.hidden or network.graph.untabulated or network.decisions)
        parents = (
            network.graph.parents if is_plain else [*map(network.nodes.parents_of, range(count))]
        )
        nodes = sorted(ancestors(parents, [n for n in nodes if n < count], evidence.forced))
        return {
            node: source
            for node in nodes
            if node not in evidence.forced and (source := self.of(network.variables[node]))
        }


def _identity(variable: Variable) -> bytes:
    """It is the same for all copies of a fitted variable, whatever their names are."""
    statistics = variable.notes.learnt.statistics
    return statistics.checksum.tobytes() + statistics.serial.tobytes() if statistics else b""


def _source(variable: Variable) -> ErrorSource | None:
    """None if the variable has no covariance, or if its numbers were edited after the fit."""
    statistics = variable.notes.learnt.statistics
    assert statistics is not None
    try:
        if abs(checksum(variable) - statistics.checksum).max() < _ROUNDING:
            covariance = covariance_of(variable, statistics)
            source = ErrorSource(
                name=variable.name,
                numbers=fitted_numbers(variable),
                covariance=covariance,
                is_formula=variable.gives_number,
                overdispersion=float(statistics.overdispersion.max(initial=1)),
                shape_error=statistics.shape_error.ravel(),
            )
            return source if covariance.separate or covariance.shared else None
    except ValueError:  # Its states or its parents are not those that it was fitted with.
        pass
    note(f"{variable.name} was edited after the fit, so intervals take its numbers as certain.")
    return None


def covariance_of(variable: Variable, statistics: FitStatistics) -> Covariance:
    """Raises ValueError if the statistics do not fit the variable."""
    if statistics.log_shifts.size:
        return Covariance(shared=shifted_logarithms(variable, statistics))
    if statistics.counts.size:
        return covariance_of_rows(variable, statistics)
    count = len(fitted_numbers(variable))
    separate, shared = (
        Matrix(matrix.astype(float).reshape(len(matrix), count)) if matrix.size else None
        for matrix in (statistics.covariance_root, statistics.replicates)
    )
    return Covariance(separate, shared)
