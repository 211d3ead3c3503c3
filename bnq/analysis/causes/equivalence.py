"""Which directions the cases can settle: graphs that share a CPDAG fit any table equally well."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from itertools import combinations

Arrow = tuple[int, int]


def settled_arrows(
    parents: Sequence[Collection[int]], given: Callable[[int, int], bool] = lambda *_: False
) -> set[Arrow]:
    """Those in a collider, those whose direction is `given`, and all that follow (Meek, 1995)."""
    near = [set(above) for above in parents]
    for child, above in enumerate(parents):
        for parent in above:
            near[parent].add(child)
    arrows = [(parent, child) for child, above in enumerate(parents) for parent in above]
    settled = {(a, b) for a, b in arrows if given(a, b) or set(parents[b]) - near[a] - {a}}

    def follows(a: int, b: int) -> bool:
        into = [c for c in parents[b] if (c, b) in settled and c in near[a]]
        return (
            any((c, a) in settled and c not in near[b] for c in parents[a])
            or any((a, c) in settled for c in into)
            or any(c not in near[d] and (c, a) not in settled for c, d in combinations(into, 2))
            or any((d, c) in settled and d not in near[b] for c in into for d in near[a])
        )

    while found := {arrow for arrow in arrows if arrow not in settled and follows(*arrow)}:
        settled |= found
    return settled
