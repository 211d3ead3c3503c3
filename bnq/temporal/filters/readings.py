"""Numeric readings of hidden states, as a likelihood of those states at each step.

The variables that no table can stand for are set *apart*. Those that share a number make a *group*,
whose program is run exactly for each step and each combination of the states that it touches. What
is left of the network is discrete, and goes through the usual passes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from math import ceil, inf, prod
from typing import NamedTuple

import numpy as np

from bnq.model.factors import Floats, Integers, Scope
from bnq.model.formulas.expression import FormulaError
from bnq.model.graph import ancestors
from bnq.model.programs.cases import BranchCases
from bnq.model.programs.forms import NotExactError
from bnq.model.programs.instructions import Program
from bnq.model.programs.outcomes import means_and_variances
from bnq.model.scales import scale_of
from bnq.temporal.filters.known import Known, LogColumn, Pattern
from bnq.temporal.filters.slices import NUMBER, STATE, Slice, SliceWriter
from bnq.temporal.template import lag_of

_MOST_STATES = 1 << 14  # combinations that one group touches
_AT_ONCE = 1 << 16  # steps times combinations
_UNLISTED = "A formula has a number that is none of its values."


class Group(NamedTuple):
    """Variables that share a number, with the discrete variables that they touch."""

    names: list[str]
    scope: Scope  # nodes of the template, in rising order
    targets: list[str]  # those of the names whose means are wanted


class ReadingLikelihoods(NamedTuple):
    """Each array has a row for each combination of the scope, and a column for each step."""

    group: Group
    log_likelihoods: Floats
    moments: Floats  # for each target, its means and its variances
    has_outweighed: Integers  # at each step, whether a density gave way to a certain reading


class Readings:
    """Splits a slice into the `groups` of variables that are `apart`, and a discrete rest."""

    def __init__(
        self, time_slice: Slice, numbered: Collection[str], targets: Collection[str]
    ) -> None:
        """The `numbered` variables have columns that may hold numbers."""
        self._slice, self._targets = time_slice, targets
        self._template = time_slice.network.template
        self.apart = self._set_apart({*numbered, *targets})
        self.groups = [self._group(names) for names in self._connected()]
        self.scope = sorted({node for group in self.groups for node in group.scope})
        self._by_range = [name for name in numbered if name not in self.apart]
        self.spread: set[str] = set()  # the variables whose place within a range was drawn

    def likelihoods(self, known: Known) -> list[ReadingLikelihoods]:
        return [self._likelihoods_of(group, known) for group in self.groups]

    def log_densities(self, known: Known, cells: dict[str, Integers]) -> Floats:
        """What each step's numbers add to its evidence, where a table gives only their range."""
        logs = np.zeros(len(known.phases))
        for name in self._by_range:
            line, variable = known.lines.index(LogColumn(name, False)), self._template[name]
            is_new = known.kinds[line] == NUMBER
            if LogColumn(name, True) in known.lines:
                earlier = known.lines.index(LogColumn(name, True))
                is_repeated = is_new & (known.kinds[earlier] == NUMBER)
                logs[is_repeated & (known.values[earlier] != known.values[line])] = -inf
                is_new &= ~is_repeated
            if variable.scale and not variable.is_decision:
                logs[is_new] += variable.scale.log_density(
                    cells[name][is_new], known.values[line, is_new]
                )
        return logs

    def _has_state(self, name: str) -> bool:
        """Whether its state is all that passes on. For a formula, its program checks that."""
        if not self._slice.has_formula(name):
            return True
        scale, versions = scale_of(self._template[name]), self._slice.versions(lag_of(name)[0])
        return bool(scale and scale.values) and any(v.nature != "smooth" for v in versions)

    def _set_apart(self, shown: set[str]) -> set[str]:
        """The variables that no table can stand for, if the `shown` numbers are seen or wanted."""
        time_slice, apart = self._slice, set[str]()
        spreads: dict[str, set[str]] = {}  # the parents whose place within a range each one uses
        for name in time_slice.names:
            rules = [v.distribution for v in time_slice.versions(name) if v.distribution]
            spreads[name] = {parent for rule in rules for parent in rule.spread}
            spreads[name] |= {p for rule in rules for p in rule.edges if lag_of(p)[0] in shown}
            is_tabulated = all(rule.has_links for rule in rules)
            if not is_tabulated or (name in shown and time_slice.has_formula(name)):
                apart.add(name)
        # Each table that cuts a range draws its own place within it, but there is only one.
        uses = Counter(lag_of(parent)[0] for parents in spreads.values() for parent in parents)
        apart |= {n for n in uses if uses[n] > 1 or n in shown or n in time_slice.statics}
        links: dict[str, set[str]] = {name: set() for name in time_slice.names}
        for name in time_slice.names:
            for parent in time_slice.parents(name):
                base = lag_of(parent)[0]
                if time_slice.is_number(base):
                    links[name].add(base)
                if parent in spreads[name] or not self._has_state(base):
                    links[base].add(name)
        return _reached(links, apart)

    def _connected(self) -> Iterator[list[str]]:
        """The variables that are apart, in sets between which only states pass."""
        links: dict[str, set[str]] = {name: set() for name in self._slice.names}
        for name in self.apart:
            for parent in self.apart.intersection(self._slice.parents(name)):
                if self._slice.has_ranges(parent) or not self._has_state(parent):
                    links[name].add(parent)
                    links[parent].add(name)
        waiting = [name for name in self._slice.names if name in self.apart]
        while waiting:
            members = _reached(links, waiting[:1])
            yield [name for name in waiting if name in members]
            waiting = [name for name in waiting if name not in members]

    def _group(self, names: list[str]) -> Group:
        parents = [parent for name in names for parent in self._slice.parents(name)]
        targets = [name for name in names if name in self._targets]
        touched = [name for name in (*names, *parents) if self._has_state(name)]
        touched += [name for name in targets if self._template[name].states]
        scope = tuple(sorted(set(map(self._template.nodes.number, touched))))
        if prod(self._template.graph.sizes[node] for node in scope) > _MOST_STATES:
            raise NotExactError(names[0])
        return Group(names, scope, [name for name in targets if self._slice.is_number(name)])

    def _likelihoods_of(self, group: Group, known: Known) -> ReadingLikelihoods:
        shape = [self._template.graph.sizes[node] for node in group.scope]
        size = prod(shape)
        states = np.indices(shape, float).reshape(len(shape), size)
        logs = np.empty((size, len(known.phases)))
        has_outweighed = np.empty(len(known.phases), bool)
        moments = np.empty((len(group.targets), 2, *logs.shape))
        parents = [parent for name in group.names for parent in self._slice.parents(name)]
        lines = [LogColumn(name, False) for name in group.names]
        lines += [LogColumn(name, True) for name in dict.fromkeys([*group.names, *parents])]
        for phase, pattern, steps in known.patterns(lines):
            program = self._program(group, phase, pattern)
            values = known.values[[known.lines.index(line) for line in pattern]]
            for part in np.array_split(steps, ceil(len(steps) * size / _AT_ONCE)):
                inputs = [*states.repeat(len(part), 1), *np.tile(values[:, part], size)]
                try:
                    cases = BranchCases(program, inputs or [np.zeros(len(part))])
                except FormulaError:  # It may lie in a combination of states that never comes.
                    raise NotExactError(group.names[0]) from None
                # A reading that some states give for certain outweighs any density.
                atoms = cases.atoms.reshape(size, -1)
                log_likelihoods = cases.log_evidence.reshape(size, -1)
                is_outweighed = (atoms < atoms.max(0)) & (log_likelihoods > -inf)
                logs[:, part] = np.where(is_outweighed, -inf, log_likelihoods)
                has_outweighed[part] = is_outweighed.any(0)
                for target, form in zip(moments, cases.outputs):
                    target[..., part] = np.reshape(means_and_variances(cases, form), (2, size, -1))
        return ReadingLikelihoods(group, logs, moments, has_outweighed)

    def _program(self, group: Group, phase: int, pattern: Pattern) -> Program:
        """Its inputs are the states of the scope, and then the findings of the pattern."""
        writer, carried = SliceWriter(self._slice, phase), self._slice.carried(phase)
        scope = [self._template.variables[node].name for node in group.scope]
        states = {name: writer.input(position) for position, name in enumerate(scope)}
        drawn = [name for name in group.names if name not in carried]
        for name in states.keys() - drawn:
            if self._has_state(name):
                writer.give(name, STATE, states[name])
        findings = {}
        for position, (line, kind) in enumerate(pattern.items(), len(scope)):
            if not line.is_carried:
                findings[line.name] = kind, writer.input(position)
            elif kind == NUMBER:
                writer.give(line.name, kind, writer.input(position))
        parents = [parent for name in drawn for parent in writer.variable(name).parents]
        for name in (*group.names, *parents):
            if name in carried and name not in writer.states:
                raise NotExactError(lag_of(name)[0])  # A hidden number links two steps.
        writer.observe(findings)
        for name in group.names:
            if name in drawn and writer.variable(name).gives_number and self._has_state(name):
                _check_listed(writer, name)
            if name in states:
                writer.require_state(name, states[name])
        outputs = [writer.value(name) for name in group.targets]
        if hidden_links := writer.spread.keys() & carried:
            raise NotExactError(lag_of(min(hidden_links))[0])
        self.spread.update(writer.spread)
        return writer.program(outputs)


def _check_listed(writer: SliceWriter, name: str) -> None:
    """Makes the run fail if the formula gives a number that is not the value of its state."""
    scale = scale_of(writer.variable(name))
    assert scale is not None
    is_listed = writer.apply(
        "=", writer.value(name), writer.lookup(scale.values, writer.state(name))
    )
    writer.weigh(writer.emit("check", writer.apply("log", is_listed), detail=_UNLISTED))


def _reached(links: dict[str, set[str]], starts: Collection[str]) -> set[str]:
    """The `starts`, and all that the links lead to from there."""
    names = list(links)
    numbers = {name: number for number, name in enumerate(names)}
    neighbours: Sequence[list[int]] = [[numbers[other] for other in links[name]] for name in names]
    return {names[number] for number in ancestors(neighbours, [numbers[name] for name in starts])}
