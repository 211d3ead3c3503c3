"""Noisy-MAX (Díez, 1993), of which noisy-OR is the case with two states."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bnq.model.distributions import Distribution, Family, Link, RowGroup, TwoWorlds
from bnq.model.distributions.table import Table
from bnq.model.factors import Factor, Floats, Integers, Samples, Scope, States, Weight, log


class NoisyMax(Distribution):
    """Causes that act alone, of which the strongest effect wins.

    `effects` has a (parent's states, own states) array for each parent, without the leak.
    `absent` is the index of the first or the last state; the far end is the strongest.
    """

    kind, title = "noisy_max", "noisy-MAX"

    def __init__(self, absent: int, effects: Sequence[Floats], leak: Floats) -> None:
        self.absent, self.effects, self.leak = absent, tuple(effects), leak

    def fault(self, parents: int, size: int) -> str | None:
        if self.absent not in (0, size - 1):
            return "needs its first or its last state as the absent one."
        return (
            "needs one array of effects for each parent." if len(self.effects) != parents else None
        )

    def row_groups(self, parents: tuple[str, ...]) -> list[RowGroup]:
        """A state of a cause that has no effect is part of the structure."""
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
        stronger, links = self._stronger()[:, None], np.argsort(np.argsort(parents)) + 1
        by_effect = [np.take_along_axis(by_link[link], stronger, 2).sum(0) for link in links]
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
        for scope, effect in zip([(), *zip(parents)], (self.leak, *self.effects)):
            rising = effect[..., self._rising]
            up_to = rising[..., : strength + 1].sum(-1)
            share = rising[..., strength] / np.where(up_to > 0, up_to, 1)
            with np.errstate(divide="ignore"):
                logs = np.array([np.log(up_to), np.log1p(-share)])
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
        same, causes = np.eye(len(self.leak)), dict(zip(parents, self.effects))
        unchanged = {parent: rows for parent, rows in causes.items() if parent not in as_seen}
        rest = NoisyMax(self.absent, list(unchanged.values()), self.leak)
        shared = [Family(fresh(f"other causes of {name}"), tuple(unchanged), rest)]
        supposed, actual, separate_noise = [shared[0].name], [shared[0].name], []
        for parent, rows in causes.items():
            if parent in unchanged:
                continue
            title, before = f"effect of {parent} on {name}", as_seen[parent]
            actual.append(fresh(f"{title} (as seen)"))
            supposed.append(fresh(title))
            is_same = np.eye(len(rows), dtype=bool)[:, :, None, None]
            table = Table(np.where(is_same, same, rows[:, None, None]))
            shared.append(Family(actual[-1], (before,), Table(rows)))
            shared.append(Family(supposed[-1], (parent, before, actual[-1]), table))
            if np.count_nonzero(rows.max(1) < 1) > 1:
                separate_noise.append(parent)
        strongest = NoisyMax(self.absent, (same,) * len(actual), same[self.absent])
        return TwoWorlds(
            Family(name, tuple(supposed), strongest),
            Family(as_seen[name], tuple(actual), strongest),
            shared,
            separate_noise,
        )

    @property
    def _rising(self) -> slice:
        return slice(None, None, -1 if self.absent else 1)

    def _is_idle(self, rows: Floats) -> Any:
        return rows[:, self.absent] == 1

    def _stronger(self) -> Integers:
        """The stronger of each pair of states."""
        states = np.arange(len(self.leak))
        return (np.minimum if self.absent else np.maximum).outer(states, states)


class _Likelihood(NamedTuple):
    """Each factor's first axis holds ln P(effect up to the state) and ln P(below it | that)."""

    factors: list[Factor]

    def at(self, samples: Samples) -> Floats:
        up_to, below = sum((f.columns_at(samples) for f in self.factors), np.zeros((2, 1)))
        weights: Floats = up_to + log(-np.expm1(below))
        return weights

    def highest(self) -> float:
        up_to = sum(factor.table[0].max() for factor in self.factors)
        below = sum(factor.table[1].min() for factor in self.factors)
        return float(up_to + log(-np.expm1(below)))
