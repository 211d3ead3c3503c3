"""Networks over time, in their three forms.

The *compact* form is the one that users write, with parents such as `Rain@t-1`. The *template* is
a plain network in which each such parent, and each `start`, is a variable of its own. So it is
checked, compiled and fitted like any other. The *unrolled* form has `Rain@0`, `Rain@1` and so on.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence
from itertools import count, takewhile
from math import inf
from typing import Any, TypeVar

import numpy as np

from bnq.model.distributions import Distribution, Link
from bnq.model.factors import Scope
from bnq.model.validation import Check, Fault
from bnq.model.variables import NO_TIMING, Notes, Utility, Variable

Part = TypeVar("Part", Variable, Utility)
MOST_LAG, MOST_UNROLLED = 10_000, 2_000_000  # steps; variables in all
_AT_STEP = re.compile(r"(.+)@([0-9]{1,12})\s*", re.DOTALL)
# Its groups are the name, and either the lag or the number of the start.
_MARKED = re.compile(r"(.+)@(?:t-([1-9][0-9]{0,8})|start([0-9]{0,9}))", re.DOTALL)


def lag_of(name: str) -> tuple[str, int]:
    """The two halves of a name such as `Rain@t-2`, or the whole name and 0."""
    match = "@" in name and _MARKED.fullmatch(name)
    return (match[1], int(match[2])) if match and match[2] else (name, 0)


def lagged(name: str, lag: int) -> str:
    return f"{name}@t-{lag}" if lag else name


def start_name(name: str, step: int) -> str:
    """What the template calls the version of a variable that holds at an early step."""
    return f"{name}@start{step or ''}"


def base_of(name: str) -> str:
    """`Rain`, for `Rain@t-1` or `Rain@start`."""
    match = "@" in name and _MARKED.fullmatch(name)
    return match[1] if match else name


def step_of(name: str) -> tuple[str, int | None]:
    """The two halves of a name such as `Rain@3`, or the whole name and None."""
    halves = _AT_STEP.fullmatch(name)
    return (halves[1], int(halves[2])) if halves else (name, None)


def comes_once(part: Variable | Utility) -> bool:
    return part.timing.static or part.timing.terminal


def name_at(part: Variable | Utility, step: int) -> str:
    return part.name if comes_once(part) else f"{part.name}@{step}"


def reach(part: Variable | Utility) -> int:
    """How many steps back its parents go."""
    return max([lag_of(parent)[1] for parent in part.parents], default=0)


def first_usual_step(part: Variable | Utility) -> int:
    """The step from which its usual table holds: its starts are over, and its parents all exist."""
    return max(len(part.timing.start), reach(part))


def steps_served(variable: Variable) -> Iterator[tuple[str, int, float]]:
    """Each version's name in the template, its first step, and the step after its last."""
    usual, starts = first_usual_step(variable), len(variable.timing.start)
    if variable.timing.static:
        yield variable.name, 0, 1
    elif not variable.timing.terminal:
        yield variable.name, usual, inf
    for step in range(starts):
        yield start_name(variable.name, step), step, usual if step + 1 == starts else step + 1


def has_time(parts: Sequence[Variable | Utility]) -> bool:
    """A declared name wins, so a variable may be called `Wind@t-1` in a plain network."""
    marked = {parent for part in parts for parent in part.parents if "@t-" in str(parent)}
    is_timed = any(comes_once(part) or _starts(part) for part in parts)
    return is_timed or bool(marked and marked - {part.name for part in parts})


def version_at(part: Part, step: int) -> int | None:
    """Which of its starts holds at this step, if one does."""
    starts = len(part.timing.start)
    return min(step, starts - 1) if starts and step < max(starts, reach(part)) else None


def template(
    variables: Sequence[Variable], utilities: Sequence[Utility]
) -> tuple[list[Variable], list[Utility]]:
    """The variables keep their places. Then come their starts, and then their earlier selves."""

    def beside_starts(parts: Sequence[Part]) -> list[Part]:
        starts = [
            _as_start(part, start)._replace(name=start_name(part.name, step), timing=NO_TIMING)
            for part in parts
            for step, start in enumerate(_starts(part))
        ]
        return [with_starts(part, ()) for part in parts] + starts

    flattened, payoffs, deepest = (
        beside_starts(variables),
        beside_starts(utilities),
        dict[str, int](),
    )
    everything: list[Variable | Utility] = [*flattened, *payoffs]
    for name, lag in [lag_of(parent) for part in everything for parent in part.parents]:
        deepest[name] = max(deepest.get(name, 0), min(lag, MOST_LAG))
    for variable in variables:
        states = variable.states or (variable.scale.names() if variable.scale else ())
        uniform = np.ones(len(states)) / (len(states) or 1)
        for lag in range(1, deepest.get(variable.name, 0) + 1):
            flattened.append(
                Variable(lagged(variable.name, lag), states, (), uniform, scale=variable.scale)
            )
    return with_earlier_numbers(flattened), payoffs


class _EarlierNumber(Distribution):
    """The value of a formula at an earlier step, of which the template knows nothing."""

    kind = title = "number"
    gives_number = True

    def __init__(self, states: int) -> None:
        self._states = states

    @property
    def has_links(self) -> bool:
        return self._states > 0

    def links(self, parents: Scope, first_hidden: int) -> list[Link]:
        return [((), np.full(self._states, 1 / self._states))]


def with_earlier_numbers(variables: list[Variable]) -> list[Variable]:
    """If a formula gave an earlier self's value, it is not spread evenly within its range."""
    numbers = {base_of(variable.name) for variable in variables if variable.gives_number}
    return [
        variable._replace(distribution=_EarlierNumber(len(variable.states)))
        if lag_of(variable.name)[1] and base_of(variable.name) in numbers
        else variable
        for variable in variables
    ]


def compact(parts: Sequence[Part]) -> tuple[Part, ...]:
    """Folds a template's variables, or its utilities, back into the compact form."""
    named = {part.name: part for part in parts}

    def starts(name: str) -> tuple[Part, ...]:
        versions = takewhile(bool, (named.get(start_name(name, step)) for step in count()))
        return tuple([version._replace(name=name) for version in versions if version])

    return tuple([with_starts(p, starts(p.name)) for p in parts if base_of(p.name) == p.name])


def with_starts(part: Part, starts: tuple[Part, ...]) -> Part:
    return part._replace(timing=part.timing._replace(start=starts))


def check_template(check: Check) -> None:
    """Find what time forbids, and any cycle."""
    variables = check.variables
    decisions = [node for node, variable in enumerate(variables) if variable.is_decision]
    # Static decisions come first, and terminal ones last.
    decisions.sort(key=lambda n: (variables[n].timing.terminal, not variables[n].timing.static))
    check.cycles(decisions=decisions)
    if check.faults or check.potentials is not None:
        check.faults = check.faults or [Fault("A Markov network has no steps. Remove them.")]
        return
    owners = {check.title(owner): owner for owner in range(len(check.scopes))}
    for name, fault in dict.fromkeys(_faults_over_time(variables, check.utilities)):
        check.fail(f"{name} {fault}", owners[name])
    # The arrows of the first steps and of the later ones must agree on an order.
    early_arrows: dict[int, tuple[int, ...]] = {}
    for owner, variable in enumerate(variables):
        base = check.index.get(base_of(variable.name), owner)
        if base != owner and not lag_of(variable.name)[1]:
            early_arrows[base] = early_arrows.get(base, ()) + (check.scopes[owner] or ())
    check.cycles(early_arrows, decisions)


def _faults_over_time(
    variables: Sequence[Variable], utilities: Sequence[Utility]
) -> Iterator[tuple[str, str]]:
    """For a template: each faulty part's name, and the rest of a sentence about it."""
    named: dict[str, Variable | Utility] = {part.name: part for part in variables}
    named |= {part.name: part for part in utilities}
    for name, part in named.items():
        version, mark = named.get(base_of(name)), _MARKED.fullmatch(name)
        if version is None or re.search(r"@[0-9]+\Z", name):
            yield name, "looks like a variable at a step, in a network over time. Rename it."
            continue
        is_once, is_decision = comes_once(version), getattr(version, "is_decision", False)
        if (is_once and mark) or (version.timing.static and version.timing.terminal):
            yield (
                version.name,
                "comes only once, so it has no earlier steps. Drop `static` or the lag.",
            )
        elif mark and reach(part) > int(mark[3] or 0):
            yield name, "depends on a step before the first. Remove that parent."
        elif (
            reach(part)
            and not (mark or is_once or is_decision)
            and start_name(name, 0) not in named
        ):
            yield (
                name,
                "has no earlier parent at the first step. Give its rows for then under `start`.",
            )
        for parent in filter(named.__contains__, part.parents):
            timing, parent_timing = version.timing, named[parent].timing
            if (timing.static and not parent_timing.static) or (
                parent_timing.terminal and not timing.terminal
            ):
                yield name, f"comes before {parent}, so it cannot depend on it. Remove that arrow."


def unrolled(parts: Sequence[Part], steps: int, once: Container[str]) -> list[Part]:
    """A copy of each part for each step, in the order of time. Those in `once` keep their names."""

    def copy_at(part: Part, step: int, name: str) -> Part:
        version = version_at(part, step)
        at_step: Part = part if version is None else part.timing.start[version]
        names = {
            parent: base if base in once else f"{base}@{step - lag}"
            for parent in at_step.parents
            for base, lag in [lag_of(parent)]
            if lag <= step  # a decision knows nothing of the time before the first step
        }
        changes: dict[str, Any]
        if isinstance(at_step, Utility):
            terms = [
                t._replace(variables=tuple([names[n] for n in t.variables])) for t in at_step.terms
            ]
            changes = {"rule": at_step.rule and at_step.rule.renamed(names), "terms": tuple(terms)}
        else:
            changes = {"distribution": at_step.distribution and at_step.distribution.renamed(names)}
        label = part.label and (part.label if name == part.name else f"{part.label} at step {step}")
        notes = Notes(label, part.description, None, part.notes.source, at_step.notes.learnt)
        return at_step._replace(
            name=name, parents=tuple(names.values()), notes=notes, timing=NO_TIMING, **changes
        )

    stepped: list[Part] = [part for part in parts if not comes_once(part)]
    unrolled_parts = [copy_at(part, 0, part.name) for part in parts if part.timing.static]
    for step in range(steps):
        unrolled_parts += [copy_at(part, step, f"{part.name}@{step}") for part in stepped]
    return unrolled_parts + [
        copy_at(part, steps - 1, part.name) for part in parts if part.timing.terminal
    ]


def _starts(part: Variable | Utility) -> Sequence[Any]:
    """A user may give several versions, or one version or bare table, or nothing."""
    start = part.timing.start
    if isinstance(start, tuple | list) and all(isinstance(v, Variable | Utility) for v in start):
        return start
    return () if start is None else [start]


def _as_start(part: Part, start: Any) -> Part:
    """A bare table is over the parents in the same step."""
    parents = tuple([parent for parent in part.parents if not lag_of(parent)[1]])
    if isinstance(part, Utility):
        return start if isinstance(start, Utility) else Utility(part.name, parents, start)
    version = start if isinstance(start, Variable) else Variable(part.name, (), parents, start)
    return version._replace(domain=part.domain)
