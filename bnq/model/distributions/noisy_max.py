"""Noisy-MAX (Díez, 1993), of which noisy-OR is the case with two states."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bnq.model.distributions import Distribution, Family, Link, RowGroup, TwoWorlds
from bnq.model.distributions.table import Table
from bnq.model.factors import Factor, Floats, Integers, Samples, Scope, States, Weight, log


class NoisyMax(Distribution):
    """A noisy-OR or noisy-MAX: causes that act alone, of which the strongest effect wins.

    `absent` is the index of the variable's state that means no effect. It must be the first or the
    last, and the state at the far end is the strongest. `effects` has an array for each parent,
    with a row for each of the parent's states: the distribution of the variable if that cause acted
    alone, without the leak. `leak` is its distribution when no parent has any effect.
    """

    kind, title = "noisy_max", "noisy-MAX"

    def __init__(self, absent: int, effects: Sequence[Floats], leak: Floats) -> None:
        self.absent, self.effects, self.leak = absent, tuple(effects), leak

    def fault(self, parents: int, size: int) -> str | None:
        if self.absent not in (0, size - 1):
            return "needs its first or its last state as the absent one."
        if len(self.effects) != parents:
            return "needs one array of effects for each parent."
        return None

    def row_groups(self, parents: tuple[str, ...]) -> list[RowGroup]:
        """A group for each cause, and one for the leak. A row without effect is never learnt."""
        causes = [
            RowGroup("cause", (name,), rows, self._is_idle, no_effect=self.absent)
            for name, rows in zip(parents, self.effects)
        ]
        return [*causes, RowGroup("leak", (), self.leak, label="leak", no_effect=self.absent)]

    def with_rows(self, arrays: Iterator[Floats]) -> NoisyMax:
        return NoisyMax(int(self.absent), tuple([next(arrays) for _ in self.effects]), next(arrays))

    def links(self, parents: Scope, first_hidden: int) -> list[Link]:
        """The leak, and then the running maximum after each cause.

        All variables take their causes in one order, which keeps the treewidth low when they share
        them. No two parameters are multiplied here, since that could underflow.
        """
        wins = (self._stronger()[..., None] == np.arange(len(self.leak))).astype(float)
        links: list[Link] = [((), self.leak)]
        for earlier, position in enumerate(np.argsort(parents).tolist(), first_hidden):
            # The axes are the maximum so far, the cause, and the new maximum.
            links.append(((earlier, parents[position]), self.effects[position] @ wins))
        return links

    def backward(self, parents: Scope, by_link: list[Floats]) -> list[Floats]:
        stronger = self._stronger()[:, None]
        cause_links = np.argsort(np.argsort(parents)) + 1  # Link 0 is the leak's.
        by_effect = [np.take_along_axis(by_link[link], stronger, 2).sum(0) for link in cause_links]
        return [*by_effect, by_link[0]]

    def as_table(self, sizes: Sequence[int]) -> Floats:
        table = self.leak[self._rising]
        for effect in self.effects:
            # P(max = k) = P(a = k) P(b <= k) + P(a < k) P(b = k): no subtraction loses digits.
            so_far, cause = table[..., None, :], effect[:, self._rising]
            table = so_far * cause.cumsum(-1)
            table[..., 1:] += so_far.cumsum(-1)[..., :-1] * cause[:, 1:]
        return np.ascontiguousarray(table[..., self._rising])

    def implied(self, state: int) -> int | None:
        return state if state == self.absent else None

    def likelihood(self, parents: Scope, state: int, known: States) -> Weight:
        strength, factors = abs(state - self.absent), []
        scopes: list[Scope] = [(), *[(parent,) for parent in parents]]
        for scope, effect in zip(scopes, (self.leak, *self.effects)):
            rising = effect[..., self._rising]
            up_to = rising[..., : strength + 1].sum(-1)
            share = rising[..., strength] / np.where(up_to > 0, up_to, 1)
            with np.errstate(divide="ignore"):
                logs = np.array([np.log(up_to), np.log1p(-share)])
            # No node has the first axis, which only tells the two logarithms apart.
            factors.append(Factor((-1, *scope), logs).given(known))
        return _Likelihood(factors)

    def in_two_worlds(
        self,
        name: str,
        parents: tuple[str, ...],
        as_seen: Mapping[str, str],
        fresh: Callable[[str], str],
    ) -> TwoWorlds:
        """Each effect is a variable. A cause in the same state acts alike in both worlds."""
        identity, causes = np.eye(len(self.leak)), dict(zip(parents, self.effects))
        unchanged = {parent: rows for parent, rows in causes.items() if parent not in as_seen}
        other_causes = NoisyMax(self.absent, list(unchanged.values()), self.leak)
        shared = [Family(fresh(f"other causes of {name}"), tuple(unchanged), other_causes)]
        supposed, actual, separate_noise = [shared[0].name], [shared[0].name], []
        for parent, rows in causes.items():
            if parent in unchanged:
                continue
            title, seen_parent = f"effect of {parent} on {name}", as_seen[parent]
            actual.append(fresh(f"{title} (as seen)"))
            supposed.append(fresh(title))
            # The supposed effect copies the actual one if the cause has the same state in both
            # worlds, and is otherwise drawn afresh.
            is_same = np.eye(len(rows), dtype=bool)[:, :, None, None]
            table = Table(np.where(is_same, identity, rows[:, None, None]))
            shared.append(Family(actual[-1], (seen_parent,), Table(rows)))
            shared.append(Family(supposed[-1], (parent, seen_parent, actual[-1]), table))
            if np.count_nonzero(rows.max(1) < 1) > 1:
                separate_noise.append(parent)
        strongest = NoisyMax(self.absent, (identity,) * len(actual), identity[self.absent])
        return TwoWorlds(
            Family(name, tuple(supposed), strongest),
            Family(as_seen[name], tuple(actual), strongest),
            shared,
            separate_noise,
        )

    @property
    def _rising(self) -> slice:
        """The slice that puts the states in order from absent to strongest."""
        return slice(None, None, -1 if self.absent else 1)

    def _is_idle(self, rows: Floats) -> Any:
        return rows[:, self.absent] == 1

    def _stronger(self) -> Integers:
        """The stronger of each pair of states."""
        states = np.arange(len(self.leak))
        return (np.minimum if self.absent else np.maximum).outer(states, states)


class _Likelihood(NamedTuple):
    """P(state | parents): no effect is stronger than the state, and not all of them are weaker.

    There is a factor for each effect. Its first axis holds ln P(effect is at most the state), and
    ln P(effect is below the state, given that).
    """

    factors: list[Factor]

    def at(self, samples: Samples) -> Floats:
        up_to, below = sum((f.columns_at(samples) for f in self.factors), np.zeros((2, 1)))
        weights: Floats = up_to + log(-np.expm1(below))
        return weights

    def highest(self) -> float:
        up_to = sum(factor.table[0].max() for factor in self.factors)
        below = sum(factor.table[1].min() for factor in self.factors)
        return float(up_to + log(-np.expm1(below)))
