"""How often the intervals of regressions hold the truth, with gaps and below hidden states.

python benchmarks/mixtures.py [TABLES]

Each trial draws TABLES tables from a known model, and fits the true structure to each.
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

import bnq

EFFECT = "E(Y | do(T=yes)) - E(Y | do(T=no))"
TRUE_EFFECT = 3
USUAL_TABLE_COUNT = 60
INTERVAL_WIDTH = 3.92  # standard errors in a 95% interval


def one_confounder(rng, size):
    """X's cell is empty mostly where Y is high, so the whole rows alone would mislead."""
    x = rng.normal(40, 10, size)
    treated = rng.random(size) < expit((x - 40) / 10)
    y = 0.5 * x + np.where(treated, TRUE_EFFECT, 0) + rng.normal(0, 2, size)
    has_y = rng.random(size) > 0.15
    lacks_x = rng.random(size) < np.where(has_y & (y > 22), 0.6, 0.2)
    treatments = np.where(treated, "yes", "no").astype(object)
    treatments[rng.random(size) < 0.2] = None
    return {"X": np.where(lacks_x, np.nan, x), "T": treatments, "Y": np.where(has_y, y, np.nan)}


def six_confounders(rng, size):
    """Two cells in five are empty, so that hardly any row is whole."""
    numbers, flags = rng.normal(size=(3, size)), rng.integers(2, size=(3, size))
    risk = numbers.sum(0) + flags.sum(0) - 1.5
    treated = rng.random(size) < expit(risk / 2)
    outcome = risk + np.where(treated, TRUE_EFFECT, 0) + rng.normal(0, 2, size)
    columns = dict(zip("ABC", numbers)) | {"Y": outcome}
    columns |= dict(zip("DEFT", np.where([*flags, treated], "yes", "no")))
    return {
        name: [None if rng.random() < 0.4 else cell for cell in cells.tolist()]
        for name, cells in columns.items()
    }


def autoregression_with_gaps(rng, size):
    """Each step keeps 0.8 of the last value, and two steps in five are not recorded."""
    series = np.zeros(size)
    for step in range(1, size):
        series[step] = 0.8 * series[step - 1] + rng.normal()
    return {"X": np.where(rng.random(size) < 0.4, np.nan, series)}


def overlapping_normals(rng, size):
    """A mixture of two normal distributions, in which no row says which one it came from."""
    is_high = rng.random(size) < 0.4
    return {"Y": np.where(is_high, rng.normal(3, 1, size), rng.normal(0, 1, size))}


class Trial(NamedTuple):
    """A structure, a way to draw a table for it, and the true answers to some queries."""

    title: str
    variables: str
    draw_table: Callable
    rows: int
    truths: dict[str, float]


TRIALS = [
    Trial(
        title="an effect with gaps",
        variables="{X: {}, T: {parents: [X]}, Y: {parents: [X, T]}}",
        draw_table=one_confounder,
        rows=400,
        truths={EFFECT: TRUE_EFFECT},
    ),
    Trial(
        title="two overlapping normals",
        variables="{Z: {states: [low, high]}, Y: {parents: [Z]}}",
        draw_table=overlapping_normals,
        rows=500,
        truths={"E(Y | Z=high)": 3, "P(Z=high)": 0.4},
    ),
    Trial(
        title="an autoregression with 40% of the steps empty",
        variables="{X: {parents: [X@t-1]}}",
        draw_table=autoregression_with_gaps,
        rows=500,
        truths={"E(X@1 | X@0=3)": 2.4},
    ),
    Trial(
        title="an effect with six confounders and 40% of the cells empty",
        variables="{A: {}, B: {}, C: {}, D: {}, E: {}, F: {}, T: {parents: [A, B, C, D, E, F]}, "
        "Y: {parents: [A, B, C, D, E, F, T]}}",
        draw_table=six_confounders,
        rows=800,
        truths={EFFECT: TRUE_EFFECT},
    ),
]


def intervals_by_query(trial, table_count, structure_path):
    """Fit the structure to so many fresh tables, and collect each query's interval from each."""
    structure_path.write_text(f"variables: {trial.variables}")
    intervals = {query: [] for query in trial.truths}
    for seed in range(table_count):
        table = trial.draw_table(np.random.default_rng(seed), trial.rows)
        engine = bnq.Engine(bnq.fit(table, structure_path))
        for query in trial.truths:
            intervals[query].append(engine.query(query).data_interval)
    return intervals


def print_coverage(query, truth, intervals):
    """In honest intervals, the standard error is near the deviation of the estimates."""
    lows, highs = np.transpose(intervals)
    coverage = np.mean((lows <= truth) & (truth <= highs))
    estimates = (lows + highs) / 2
    standard_error = np.median(highs - lows) / INTERVAL_WIDTH
    print(
        f"  {query}: held {coverage:.0%}, bias {estimates.mean() - truth:+.3f}, "
        f"deviation {estimates.std():.3f}, standard error {standard_error:.3f}"
    )


def main(table_count):
    warnings.simplefilter("ignore", bnq.BnqWarning)
    with tempfile.TemporaryDirectory() as folder:
        for trial in TRIALS:
            started = time.process_time()
            intervals = intervals_by_query(trial, table_count, Path(folder, "structure.yaml"))
            seconds = (time.process_time() - started) / table_count
            print(f"{trial.title}, {trial.rows} rows: {seconds:.2f} s of CPU for each")
            for query, truth in trial.truths.items():
                print_coverage(query, truth, intervals[query])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else USUAL_TABLE_COUNT)
