"""Checking the names of a network's parts, and the arrows between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise

from bnq.model.factors import Scope
from bnq.model.graph import topological_order
from bnq.model.normalising import FAULTS_PER_TABLE
from bnq.model.validation.faults import Fault, hint
from bnq.model.variables import Potential, Utility, Variable

_CYCLE_END = 6  # a long cycle is shown by this many names from each end


class Check:
    """The parts that are being checked, and their faults so far. See `Fault` for an *owner*."""

    def __init__(
        self,
        variables: Sequence[Variable],
        utilities: Sequence[Utility],
        potentials: Sequence[Potential] | None,
        unread: Iterable[int],
    ) -> None:
        # A variable that has a scale needs no names for its states: the scale supplies them.
        self.variables = [
            v.with_states(v.scale.names()) if not v.states and v.scale else v for v in variables
        ]
        self.utilities, self.potentials = list(utilities), potentials
        self.unread = set(unread)  # the owners that have no numbers to check
        self.faults: list[Fault] = []
        self.index = {variable.name: node for node, variable in enumerate(variables)}
        self.scopes: list[Scope | None] = []  # each owner's parents; None if one is unknown

    def fail(self, message: str, owner: int | None = None, part: str = "", row: int = 0) -> None:
        self.faults.append(Fault(message, owner, part, row))

    def title(self, owner: int) -> str:
        """What an owner is called in a message."""
        if owner < len(self.variables):
            return self.variables[owner].name
        position = owner - len(self.variables)
        if position < len(self.utilities):
            return self.utilities[position].name
        return f"factor {position - len(self.utilities)}"

    def names(self) -> None:
        """Check the names of the variables, the utilities and the states, and each scale."""
        if not self.variables:
            self.fail("The network has no variables. Add one.")
        names = [v.name for v in self.variables] + [u.name for u in self.utilities]
        for owner, problem in _bad_names(names):
            self.fail(f"The name {problem}", owner)
        state_lists = [variable.states for variable in self.variables]
        # One test of all the states at once spares a test for each variable.
        all_printable = _are_printable(list(chain.from_iterable(state_lists)))
        for owner, states in enumerate(state_lists):
            scale = self.variables[owner].scale
            if scale and (fault := scale.fault(len(states))):
                self.fail(f"{names[owner]} {fault}", owner, "states")
            elif scale and not states and self.variables[owner].gives_number:
                continue  # A formula needs no states.
            elif not states or isinstance(states, str):
                self.fail(f"{names[owner]} has no list of states. Give one.", owner, "states")
            elif not all_printable or len(set(states)) < len(states):
                for _, problem in _bad_names(states):
                    self.fail(f"In {names[owner]}, the state {problem}", owner, "states")

    def arrows(self) -> None:
        """Look up each owner's parents, and fill in `scopes`."""
        parent_lists = [variable.parents for variable in self.variables]
        parent_lists += [utility.parents for utility in self.utilities]
        parent_lists += [potential.variables for potential in self.potentials or ()]
        node_of = self.index.__getitem__
        for owner, names in enumerate(parent_lists):
            try:
                scope = tuple(map(node_of, names))
            except KeyError:
                self._report_unknown_parents(owner, names)
                self.scopes.append(None)
                continue
            self.scopes.append(scope)
            if len(scope) > 1 and len(set(scope)) < len(scope):
                twice = Counter(names).most_common(1)[0][0]
                self.fail(f"{self.title(owner)} lists {twice} twice. Remove one.", owner, "parents")

    def _report_unknown_parents(self, owner: int, names: Iterable[str]) -> None:
        unknown = [name for name in names if name not in self.index]
        for name in unknown[:FAULTS_PER_TABLE]:
            if any(utility.name == name for utility in self.utilities):
                cause = "a utility. Nothing can depend on a utility: remove the arrow."
            else:
                # The search for a near name is slow, so only the first faults get one.
                known = self.index if len(self.faults) < FAULTS_PER_TABLE else ()
                cause = f"not a variable. {hint(str(name), known)}"
            self.fail(
                f"{self.title(owner)} depends on {name!r}, which is {cause}", owner, "parents"
            )

    def cycles(
        self, more_arrows: Mapping[int, Scope] = {}, decisions: Sequence[int] | None = None
    ) -> None:
        """Report each cycle, counting `more_arrows` and an arrow from each decision to the next.

        The `decisions` are made in this order, or else in the one in which they stand.
        """
        parents = [scope or () for scope in self.scopes[: len(self.variables)]]
        for node, more_parents in more_arrows.items():
            parents[node] += more_parents
        if decisions is None:
            decisions = [node for node, v in enumerate(self.variables) if v.is_decision]
        for earlier, later in pairwise(decisions):
            parents[later] += (earlier,)
        for cycle in _cycles(parents):
            names = [self.variables[node].name for node in (*cycle, cycle[0])]
            if len(names) > 2 * _CYCLE_END + 1:
                names = [*names[:_CYCLE_END], "...", *names[-_CYCLE_END:]]
            message = f"The arrows form a cycle: {' -> '.join(names)}. Remove one of these arrows."
            if len(set(cycle).intersection(decisions)) > 1:
                message += " Or reorder the decisions, which are made in the order written."
            self.fail(message, cycle[0], "parents")


def _are_printable(names: Sequence[str]) -> bool:
    try:
        return all(names) and "".join(names).isprintable()
    except TypeError:  # Some name is not text.
        return False


def _bad_names(names: Sequence[str]) -> list[tuple[int, str]]:
    """The position of each unusable name, with the rest of a sentence about it."""
    if _are_printable(names) and len(set(names)) == len(names):
        return []
    problems, seen = [], set()
    for position, name in enumerate(names):
        if not isinstance(name, str) or not name:
            problems.append((position, f"{name!r} is empty or not text. Give it a name."))
        elif any("\ud800" <= character <= "\udfff" for character in name):
            problems.append((position, f"{name!r} is not valid Unicode. Retype it."))
        elif name in seen:
            problems.append((position, f"{name!r} is used twice. Rename one."))
        seen.add(name)
    return problems[:FAULTS_PER_TABLE]


def _cycles(parents: Sequence[Scope]) -> list[list[int]]:
    """Cycles that share no node, each in the direction of its arrows."""
    if all(parent < node for node, scope in enumerate(parents) for parent in scope):
        return []  # Most files list parents first, which leaves no room for a cycle.
    unordered = set(range(len(parents))).difference(topological_order(parents))
    cycles, visited = [], set()
    for node in sorted(unordered):
        # Each such node has a parent of the same kind, so a walk upward must meet a visited one.
        path = []
        while node not in visited:
            visited.add(node)
            path.append(node)
            node = next(parent for parent in parents[node] if parent in unordered)
        if node in path:
            cycles.append([node, *reversed(path[path.index(node) + 1 :])])
    return cycles
