"""Which directions the cases can settle: graphs that share a CPDAG fit any table equally well."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from itertools import combinations

Arrow = tuple[int, int]


def settled_arrows(
    parents: Sequence[Collection[int]], is_fixed: Callable[[int, int], bool] = lambda *_: False
) -> set[Arrow]:
    """The arrows in a collider, those whose direction `is_fixed`, and all that those imply."""
    neighbours = [set(above) for above in parents]
    for child, above in enumerate(parents):
        for parent in above:
            neighbours[parent].add(child)
    arrows = [(parent, child) for child, above in enumerate(parents) for parent in above]
    settled = {(a, b) for a, b in arrows if is_fixed(a, b) or set(parents[b]) - neighbours[a] - {a}}

    def follows(a: int, b: int) -> bool:
        """Whether one of Meek's four rules (1995) directs the arrow from a to b."""
        into = [c for c in parents[b] if (c, b) in settled and c in neighbours[a]]
        return (
            any((c, a) in settled and c not in neighbours[b] for c in parents[a])
            or any((a, c) in settled for c in into)
            or any(
                c not in neighbours[d] and (c, a) not in settled for c, d in combinations(into, 2)
            )
            or any(
                (d, c) in settled and d not in neighbours[b] for c in into for d in neighbours[a]
            )
        )

    while implied := {arrow for arrow in arrows if arrow not in settled and follows(*arrow)}:
        settled |= implied
    return settled
