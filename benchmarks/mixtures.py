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


def six_confounders(rng, size):
    """Two cells in five are empty, so that hardly any row is whole."""
    numbers, flags = rng.normal(size=(3, size)), rng.integers(2, size=(3, size))
    risk = numbers.sum(0) + flags.sum(0) - 1.5
    treated = rng.random(size) < 1 / (1 + np.exp(-risk / 2))
    columns = dict(zip("ABC", numbers)) | {"Y": risk + 3 * treated + rng.normal(0, 2, size)}
    columns |= dict(zip("DEFT", np.where([*flags, treated], "yes", "no")))
    return {
        name: [None if rng.random() < 0.4 else cell for cell in cells.tolist()]
        for name, cells in columns.items()
    }


def gapped_log(rng, size):
    series = np.zeros(size)
    for step in range(1, size):
        series[step] = 0.8 * series[step - 1] + rng.normal()
    return {"X": np.where(rng.random(size) < 0.4, np.nan, series)}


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
    (
        "an autoregression with 40% of 500 steps empty",
        "{X: {parents: [X@t-1]}}",
        lambda rng: gapped_log(rng, 500),
        {"E(X@1 | X@0=3)": 2.4},
    ),
    (
        "an effect with six confounders and 40% of the cells empty, 800 rows",
        "{A: {}, B: {}, C: {}, D: {}, E: {}, F: {}, T: {parents: [A, B, C, D, E, F]}, "
        "Y: {parents: [A, B, C, D, E, F, T]}}",
        lambda rng: six_confounders(rng, 800),
        {EFFECT: 3},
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
    main(int(sys.argv[1]) if sys.argv[1:] else 60)
