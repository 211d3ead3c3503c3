"""The large contraction beside plain matmul and a plain copy of the same bytes."""

import numpy as np

from benchmarks.harness import best_time, command_line, duration, print_row
from bnq.exact.kernel.semirings import SUM
from bnq.exact.kernel.tiles import contract

# Binary variables in the batch, in the rows, summed, and in the columns.
SHAPES = [(0, 12, 11, 12), (0, 8, 8, 16), (2, 4, 4, 18), (0, 1, 1, 23), (20, 2, 2, 2)]


def main():
    rng = command_line(__doc__).rng
    print()
    print_row("Batch × rows × summed × columns", "bnq", "Of `matmul`", "Of a copy", "`einsum`")
    print_row(*["---"] * 5)
    for counts in SHAPES:
        print_row(" × ".join(f"{2**count:,}" for count in counts), *compare(counts, rng))
    print("\nbnq and `einsum` get axes in random order; `matmul` gets ready-made matrices.")


def compare(counts, rng):
    """A row of the table: the time of one contraction, and how the others compare."""
    groups = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
    parts = (0, 1, 2), (0, 2, 3), (0, 1, 3)
    a_scope, b_scope, scope = (
        rng.permutation(np.concatenate([groups[group] for group in part])).tolist()
        for part in parts
    )
    a, b = rng.random([2] * len(a_scope)), rng.random([2] * len(b_scope))
    seconds, result = best_time(lambda: contract(a, a_scope, b, b_scope, scope, SUM, None), 2, 5)
    einsum, wanted = best_time(
        lambda: np.einsum(a, a_scope, b, b_scope, scope, optimize=True), 2, 3
    )
    assert np.allclose(result, wanted)
    left, right = (x.reshape([2 ** counts[g] for g in part]) for x, part in zip((a, b), parts))
    matmul, _ = best_time(lambda: left @ right, 2, 5)
    moved = np.ones((a.size + b.size + result.size) // 2)
    copy, _ = best_time(moved.copy, 2, 5)
    return duration(seconds), f"{matmul / seconds:.0%}", f"{copy / seconds:.0%}", duration(einsum)


if __name__ == "__main__":
    main()
