"""How often the intervals of regressions hold the truth, with gaps and below hidden states.

python benchmarks/mixtures.py [TABLES]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import bnq

EFFECT = "E(Y | do(T=yes)) - E(Y | do(T=no))"


def confounded(rng, size):
    """X's cell is empty mostly where Y is high, so the whole rows alone would mislead."""
    x = rng.normal(40, 10, size)
    treated = rng.random(size) < 1 / (1 + np.exp(-(x - 40) / 10))
    y = 0.5 * x + 3 * treated + rng.normal(0, 2, size)
    has_y = rng.random(size) > 0.15
    lacks_x = rng.random(size) < np.where(has_y & (y > 22), 0.6, 0.2)
    treatments = np.where(treated, "yes", "no").astype(object)
    treatments[rng.random(size) < 0.2] = None
    return {"X": np.where(lacks_x, np.nan, x), "T": treatments, "Y": np.where(has_y, y, np.nan)}


def overlapping(rng, size):
    is_high = rng.random(size) < 0.4
    return {"Y": np.where(is_high, rng.normal(3, 1, size), rng.normal(0, 1, size))}


TRIALS = [
    (
        "an effect with gaps, 400 rows",
        "{X: {}, T: {parents: [X]}, Y: {parents: [X, T]}}",
        lambda rng: confounded(rng, 400),
        {EFFECT: 3},
    ),
    (
        "two overlapping normals, 500 rows",
        "{Z: {states: [low, high]}, Y: {parents: [Z]}}",
        lambda rng: overlapping(rng, 500),
        {"E(Y | Z=high)": 3, "P(Z=high)": 0.4},
    ),
]


def main(tables):
    warnings.simplefilter("ignore", bnq.BnqWarning)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "structure.yaml")
        for title, variables, table, truths in TRIALS:
            path.write_text(f"variables: {variables}")
            intervals, started = {query: [] for query in truths}, time.process_time()
            for seed in range(tables):
                engine = bnq.Engine(bnq.fit(table(np.random.default_rng(seed)), path))
                for query, ends in intervals.items():
                    ends.append(engine.query(query).data_interval)
            print(f"{title}: {(time.process_time() - started) / tables:.2f} s of CPU for each")
            for query, truth in truths.items():
                lows, highs = np.transpose(intervals[query])
                held, middles = np.mean((lows <= truth) & (truth <= highs)), (lows + highs) / 2
                print(
                    f"  {query}: held {held:.0%}, bias {middles.mean() - truth:+.3f}, deviation "
                    f"{middles.std():.3f}, standard error {np.median(highs - lows) / 3.92:.3f}"
                )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
