"""One time slice of a network with numbers, written as a program.

A slice takes *carried* values from the one before: each earlier self, such as `X@t-1`, and after
the first step each static variable. Its *phase* is the step from which its distributions hold.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial

from bnq.model.graph import ancestors
from bnq.model.programs.observing import Observer
from bnq.model.scales import scale_of
from bnq.model.variables import Variable
from bnq.temporal.network import TemporalNetwork
from bnq.temporal.template import first_usual_step, lag_of, lagged, start_name, version_at

MISSING, STATE, NUMBER = range(3)  # how much is known of a variable at a step


class Slice:
    """The `needed` variables of one step and their ancestors, in each phase."""

    def __init__(self, network: TemporalNetwork, needed: Iterable[int]) -> None:
        self.network, variables = network, network.variables
        parents = [
            [network.nodes.number(lag_of(name)[0]) for name in self.parents(variable.name)]
            for variable in variables
        ]
        self.nodes = sorted(ancestors(parents, needed))
        self.names = [variables[node].name for node in self.nodes]
        self.statics = [name for name in self.names if network[name].timing.static]
        # For each earlier self, what it was called one step before.
        self.origins = {
            lagged(base, lag): lagged(base, lag - 1)
            for name in self.names
            for base, deepest in map(lag_of, self.parents(name))
            for lag in range(1, deepest + 1)
        }
        phases = {0, 1} if self.statics else {0}
        for variable in map(network.__getitem__, self.names):
            phases |= {*range(len(variable.timing.start) + 1), first_usual_step(variable)}
        self.phases = sorted(phases)

    def versions(self, name: str) -> list[Variable]:
        """Its usual distribution, and those of its first steps."""
        starts = range(len(self.network[name].timing.start))
        return [self.network.template[n] for n in (name, *[start_name(name, s) for s in starts])]

    def parents(self, name: str) -> list[str]:
        """Its parents in any phase. A decision is given, so what it knows does not count."""
        versions = [] if self.network[name].is_decision else self.versions(name)
        return list(dict.fromkeys(parent for version in versions for parent in version.parents))

    def variable(self, phase: int, name: str) -> Variable:
        """The version of a variable that holds in this phase."""
        usual = self.network.template[name]
        version = None if name in self.origins else version_at(self.network[name], phase)
        if version is None:
            return usual
        start = self.network.template[start_name(name, version)]
        return start._replace(name=name, domain=usual.domain)

    def carried(self, phase: int) -> list[str]:
        """What a step in this phase takes from the one before it."""
        return [*self.origins, *self.statics] if phase else []

    def origin(self, carried: str) -> str:
        """What a carried value was called one step before."""
        return self.origins.get(carried, carried)

    def has_formula(self, name: str) -> bool:
        return any(version.gives_number for version in self.versions(lag_of(name)[0]))

    def has_ranges(self, name: str) -> bool:
        scale = self.network.template[name].scale
        return bool(scale and scale.ranges)

    def is_number(self, name: str) -> bool:
        """Whether its number may say more than its state."""
        return self.has_formula(name) or self.has_ranges(name)


class SliceWriter(Observer):
    """Writes the program of one phase, for one pattern of findings."""

    def __init__(self, time_slice: Slice, phase: int, is_simulated: bool = False) -> None:
        super().__init__(partial(time_slice.variable, phase), is_simulated=is_simulated)
        self._slice, self._carried = time_slice, set(time_slice.carried(phase))

    def give(self, name: str, kind: int, register: int) -> None:
        """Sets a state or a number, which is taken as it is and brings no weight."""
        if kind == NUMBER:
            self.give_number(name, register)
        else:
            self.give_state(name, register)

    def observe(self, findings: Mapping[str, tuple[int, int]]) -> None:
        """Weighs the findings. Each is a kind, and the register that holds its state or number."""
        findings = {name: self._sharpened(name, *finding) for name, finding in findings.items()}
        for name, (kind, register) in findings.items():
            is_range = kind == STATE and self.variable(name).gives_number
            if name not in self._carried and not is_range:
                self.give(name, kind, register)
        for name in sorted(
            findings, key=lambda name: self._weighing_order(name, findings[name][0])
        ):
            (kind, register), variable, self.owner = findings[name], self.variable(name), name
            if name in self._carried and kind == NUMBER:
                inputs = self.number(1), self.number(0), register, self.value(name)
                self.emit("equal", *inputs, detail=self.complaint(name))
            elif name in self._carried or (kind == STATE and variable.gives_number):
                self.require_state(name, register)
            elif variable.is_decision:
                continue
            elif kind == NUMBER:
                self.weigh_number(name)
            else:
                self.weigh_state(name)
        self.owner = ""

    def require_state(self, name: str, state: int) -> None:
        self.require(self.apply("=", self.state(name), state), name)

    def held(self, name: str) -> int:
        """The register that stands for a variable: its number if that says more than its state."""
        return self.value(name) if self._slice.is_number(name) else self.state(name)

    def _sharpened(self, name: str, kind: int, register: int) -> tuple[int, int]:
        """For a formula with a few listed values, a finding of a state gives the number itself."""
        variable = self.variable(name)
        if kind == STATE and variable.gives_number and variable.nature == "discrete":
            scale = scale_of(variable)
            if scale and scale.values:
                return NUMBER, self.lookup(scale.values, register)
        return kind, register

    def _weighing_order(self, name: str, kind: int) -> int:
        """When to weigh a finding.

        A formula without noise comes first, while its parents are still free to be solved for.
        """
        distribution = self.variable(name).distribution
        if kind == NUMBER and distribution and distribution.formula:
            return 1 if distribution.formula.is_random else 0
        return 2
