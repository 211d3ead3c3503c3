"""What differs between the parts of two networks, in plain sentences."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bnq.analysis.comparing.distributions import Comparer, Difference
from bnq.analysis.comparing.rounding import are_same_numbers, is_same_number
from bnq.analysis.comparing.states import is_recut, paired_states
from bnq.analysis.comparing.tables import LargestChange, TablePairs
from bnq.api import time
from bnq.errors import counted, listing
from bnq.model.graph import ancestors
from bnq.model.network import Network
from bnq.model.scales import Scale, scale_of, spelt
from bnq.model.variables import Potential, Utility, Variable
from bnq.temporal.network import template_of
from bnq.temporal.template import first_usual_step, version_at

_MOST_LISTED = 6
_DIGITS_OF_A_FLOAT = 17


class Remark(NamedTuple):
    """A sentence on one difference. `about` is a word such as "states" or "probabilities"."""

    about: str
    text: str


class Change(NamedTuple):
    """All that differs in one variable or utility that both networks have."""

    variable: str  # or a utility
    largest: float | None  # the largest change of a probability, if any could be compared
    remarks: list[Remark]

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"remarks": [remark._asdict() for remark in self.remarks]}


class Changes:
    """Finds the differences between two networks, part by part.

    Over time, each variable's usual step is compared, and then each of its first steps.
    """

    def __init__(self, old: Network, new: Network) -> None:
        self._old, self._new = old, new
        self._comparer = Comparer(template_of(old), template_of(new))
        self._old_knowledge, self._new_knowledge = _knowledge(old), _knowledge(new)
        self._old_starts, self._new_starts = time.starts_of(old), time.starts_of(new)
        self.rounding = 0.0  # the largest difference of a probability that was taken as rounding

    def of_part(self, old: Variable | Utility, new: Variable | Utility) -> Change | None:
        """What differs between two parts of the same name, or None if they mean the same."""
        if _kind(old) != _kind(new):
            remark = Remark("kind", f"It was a {_kind(old)}, and is now a {_kind(new)}.")
            return Change(old.name, None, [remark])
        remarks = []
        if (before := time.occurrence(old)) != (after := time.occurrence(new)):
            remarks.append(Remark("time", f"It came {before}, and now comes {after}."))
        if isinstance(old, Variable) and isinstance(new, Variable):
            remarks += _domain_remarks(old, new)
            if old.is_decision:
                known = self._old_knowledge[old.name], self._new_knowledge[new.name]
                remarks += _set_remarks("knowledge", "knows", *known)
                return Change(old.name, None, remarks) if remarks else None
        sizes = []
        for step, versions in self._versions(old, new):
            version_remarks, entry = self._of_version(*versions)
            if step is not None:
                version_remarks = [
                    Remark("start", f"At step {step}: {text}")
                    for about, text in version_remarks
                    # Some formats give a start all the parents in its step, needed or not.
                    if not (about == "parents" and entry and entry.is_same)
                ]
            remarks += version_remarks
            if entry and isinstance(old, Variable):
                sizes.append(0.0 if entry.is_same else _without_float_noise(entry.size))
                self.rounding = max(self.rounding, entry.size if entry.is_same else 0)
        return Change(old.name, max(sizes, default=None), remarks) if remarks else None

    def _versions(self, old: Any, new: Any) -> Iterator[tuple[int | None, tuple[Any, Any]]]:
        """Each pair of distributions that hold at the same step, with the first such step."""
        yield None, (old, new)
        steps: dict[tuple[int | None, int | None], int] = {}
        for step in range(max(first_usual_step(old), first_usual_step(new))):
            steps.setdefault((version_at(old, step), version_at(new, step)), step)
        steps.pop((None, None), None)
        for (old_start, new_start), step in steps.items():
            before = old if old_start is None else self._old_starts[old.name][old_start]
            after = new if new_start is None else self._new_starts[new.name][new_start]
            yield step, (before, after)

    def _of_version(self, old: Any, new: Any) -> tuple[list[Remark], LargestChange | None]:
        """The remarks on two distributions or payoffs, and the entry that differs most."""
        remarks = list(_set_remarks("parents", "has the parent", old.parents, new.parents))
        if isinstance(old, Utility):
            entry, remark = self._comparer.utilities(old, new)
        elif old.distribution and new.distribution:
            entry, remark = self._comparer.variables(old, new)
            remarks += _limit_remarks(old, new)
        else:
            entry, remark = Difference()
        if remark:
            remarks.append(Remark("formula", remark))
        if entry and not entry.is_same and isinstance(old, Utility):
            payoff = f"The payoff for {entry.where}" if entry.where else "The payoff"
            remarks.append(Remark("payoffs", f"{payoff} {_went_from(entry.old, entry.new)}."))
        elif entry and not entry.is_same:
            remarks.append(
                Remark("probabilities", f"{entry.where} {_went_from(entry.old, entry.new)}.")
            )
        return remarks, entry

    def of_whole(self) -> Iterator[Remark]:
        """The differences that belong to no one variable."""
        old, new = self._old, self._new
        if (before := time.duration(old)) != (after := time.duration(new)):
            yield Remark("time", f"The network was {before}, and is now {after}.")
        if old.is_directed != new.is_directed:
            kinds = ["directed" if n.is_directed else "a Markov network" for n in (old, new)]
            yield Remark("kind", f"The network was {kinds[0]}, and is now {kinds[1]}.")
        if turned := _turned_arrows(old, new):
            yield Remark("arrows", f"Turned round: {listing(turned, _MOST_LISTED)}.")
        old_factors, new_factors = _factors(old), _factors(new)
        for scope in old_factors | new_factors:
            title = f"The factor over {listing(scope)}"
            if scope not in old_factors or scope not in new_factors:
                yield Remark("factors", f"{title} is {'gone' if scope in old_factors else 'new'}.")
                continue
            entry = TablePairs(old, new).values(old_factors[scope], new_factors[scope])
            if entry and not entry.is_same:
                moved = _went_from(entry.old, entry.new)
                yield Remark("factors", f"{title}, scaled to sum to 1, {moved} for {entry.where}.")


def _turned_arrows(old: Network, new: Network) -> list[str]:
    """The arrows that point the other way in the new network, as they were in the old one."""
    new_arrows = {(parent, child.name) for child in new.variables for parent in child.parents}
    return [
        f"{parent} -> {child.name}"
        for child in old.variables
        for parent in child.parents
        if (child.name, parent) in new_arrows
    ]


def parameter_remarks(old: Network, new: Network) -> tuple[list[Remark], bool]:
    """The remarks on the parameters, and whether any of them is a change of meaning.

    A parameter that only one network has is no such change, since it only names a number.
    """
    changes = []
    for name in [name for name in old.parameters if name in new.parameters]:
        for field in ("value", "low", "high"):
            before, after = (getattr(network.parameters[name], field) for network in (old, new))
            if before == after or (None not in (before, after) and is_same_number(before, after)):
                continue
            subject = "The parameter" if field == "value" else f"The `{field}` of the parameter"
            changes.append(Remark("parameters", f"{subject} {name} {_went_from(before, after)}."))
    unshared = []
    for side, network, other in (("old", old, new), ("new", new, old)):
        if names := [name for name in network.parameters if name not in other.parameters]:
            text = f"Only the {side} network {_with_names('has the parameter', names)}."
            unshared.append(Remark("parameters", text))
    return changes + unshared, bool(changes)


def _kind(part: Variable | Utility) -> str:
    if isinstance(part, Utility):
        return "utility"
    return "decision" if part.is_decision else "chance variable"


def _without_float_noise(number: float) -> float:
    """The number without its last digits, which come from subtracting floats."""
    return float(f"{number:.12g}")


def _went_from(old: float | None, new: float | None) -> str:
    """The end of a sentence, with enough digits to tell the two numbers apart."""
    for digits in range(4, _DIGITS_OF_A_FLOAT + 1):
        before, after = (
            "none" if number is None else spelt(float(f"{number:.{digits}g}"))
            for number in (old, new)
        )
        keeps_whole_part = all(abs(number or 0) < 10**digits for number in (old, new))
        if before != after and keeps_whole_part:
            break
    return f"went from {before} to {after}"


def _set_remarks(about: str, verb: str, old: Iterable[str], new: Iterable[str]) -> Iterator[Remark]:
    """A remark on the names that were gained, and one on those that were lost."""
    old, new = dict.fromkeys(old), dict.fromkeys(new)
    if gained := [name for name in new if name not in old]:
        yield Remark(about, f"It now {_with_names(verb, gained)}.")
    if lost := [name for name in old if name not in new]:
        yield Remark(about, f"It no longer {_with_names(verb, lost)}.")


def _with_names(verb: str, names: Sequence[str]) -> str:
    plural = "s" if len(names) > 1 and verb.startswith("has the ") else ""
    return f"{verb}{plural} {listing(names, _MOST_LISTED)}"


def _domain_remarks(old: Variable, new: Variable) -> Iterator[Remark]:
    """The differences in a variable's states, and in the numbers that they stand for."""
    before, after = scale_of(old) or Scale(), scale_of(new) or Scale()
    if not is_recut(old, new) or not _is_named_by_ranges(old) or not _is_named_by_ranges(new):
        verb = "has the option" if old.is_decision else "has the state"
        yield from _set_remarks("states", verb, old.states, new.states)
    if before.unit != after.unit:
        units = before.unit or "none", after.unit or "none"
        yield Remark("unit", f"Its unit was {units[0]}, and is now {units[1]}.")
    if (meant := _numbers_meant(before)) != _numbers_meant(after):
        text = f"Its states stood for {meant}, and now stand for {_numbers_meant(after)}."
        yield Remark("ranges", text)
    elif not are_same_numbers(sorted(before.ranges), sorted(after.ranges)):
        yield Remark("ranges", _recut_text(before, after))
    elif before.size:
        yield from _number_remarks(old, new, before, after)


def _is_named_by_ranges(variable: Variable) -> bool:
    return variable.scale is not None and variable.states == variable.scale.names()


def _numbers_meant(scale: Scale) -> str:
    if scale.ranges:
        return "ranges of whole numbers" if scale.is_whole else "ranges"
    return "values" if scale.values else "no numbers"


def _recut_text(old: Scale, new: Scale) -> str:
    lost_edges = sorted(set(old.ranges) - set(new.ranges))
    new_edges = sorted(set(new.ranges) - set(old.ranges))
    clauses = [
        f"{words} cut at {listing(map(old.spelt, edges), _MOST_LISTED)}"
        for words, edges in (("now", new_edges), ("no longer", lost_edges))
        if edges
    ]
    sentences = [f"It is {', and '.join(clauses)}."] if clauses else []
    if old.size != new.size or not clauses:
        sentences.append(f"It has {counted(new.size, 'range')}, where it had {old.size:,}.")
    return " ".join(sentences)


def _number_remarks(old: Variable, new: Variable, before: Scale, after: Scale) -> Iterator[Remark]:
    """The states' values or means that differ, for scales of one kind and with the same edges."""
    pairs = list(zip(*paired_states(old, new)))
    (old_low, old_high), (new_low, new_high) = before.ends(), after.ends()
    moved = [
        f"{name} stood for {before.names()[a]} and now for {after.names()[b]}"
        for a, b, name in pairs
        if not are_same_numbers([old_low[a], old_high[a]], [new_low[b], new_high[b]])
    ]
    if moved and not is_recut(old, new):
        yield Remark("values", f"The state {listing(moved, _MOST_LISTED)}.")
    elif bool(before.means) != bool(after.means):
        yield Remark("means", f"Its ranges {'now' if after.means else 'no longer'} have means.")
    elif before.means:
        means = {
            name: (before.means[a], after.means[b])
            for a, b, name in pairs
            if not is_same_number(before.means[a], after.means[b])
        }
        if means:
            name = max(means, key=lambda name: abs(means[name][1] - means[name][0]))
            text = f"The mean within {name} {_went_from(*means[name])}"
            if len(means) > 1:
                text += f", and {counted(len(means) - 1, 'other')} moved less"
            yield Remark("means", f"{text}.")


def _limit_remarks(old: Variable, new: Variable) -> Iterator[Remark]:
    """The differences in what becomes of a formula's value beyond its bounds or its ranges."""
    assert old.distribution and new.distribution
    bounds = old.distribution.bounds or (), new.distribution.bounds or ()
    if not are_same_numbers(*bounds):
        before, after = (" to ".join(map(spelt, ends)) or "none" for ends in bounds)
        yield Remark("bounds", f"Its bounds were {before}, and are now {after}.")
    drops = old.distribution.drops_outside, new.distribution.drops_outside
    if old.gives_number and new.gives_number and drops[0] != drops[1]:
        fate = "drawn again" if drops[1] else "kept"
        yield Remark("bounds", f"A value outside its ranges is now {fate}.")


def _knowledge(network: Network) -> dict[str, Sequence[str]]:
    """All that each decision knows: its parents, and the decisions it remembers with theirs."""
    variables, template = network.variables, template_of(network)
    knowledge: dict[str, Sequence[str]] = {}
    for position, node in enumerate(network.decisions):
        earlier = network.decisions[:position]
        if network.ordered_by_arrows:
            parents = list(map(template.nodes.parents_of, range(len(template))))
            above = ancestors(parents, parents[node])
            earlier = tuple([other for other in network.decisions if other in above])
        remembered = [name for n in earlier for name in (variables[n].name, *variables[n].parents)]
        knowledge[variables[node].name] = [*variables[node].parents, *remembered]
    return knowledge


def _factors(network: Network) -> dict[tuple[str, ...], Potential]:
    """The product of the factors over each set of variables. Each is scaled to sum to 1."""
    factors: dict[tuple[str, ...], Potential] = {}
    for names, values in network.potentials or ():
        scope, table = tuple(sorted(names)), values.transpose(np.argsort(names))
        if scope in factors:
            table = table * factors[scope].values
        factors[scope] = Potential(scope, table / (table.sum() or 1))
    return factors
