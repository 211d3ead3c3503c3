"""Scoring and fitting tables of cases, beside their peers. A fifth of the cells are empty."""

import os
import time
import warnings
from functools import partial
from itertools import product

import numpy as np
import pyagrum
import pyarrow as pa

import bnq
from benchmarks.harness import (
    BNQ,
    SCRATCH,
    Ratios,
    best_time,
    bif_path,
    circuit_posteriors,
    circuits_python,
    command_line,
    draw_evidence,
    standard,
    to_pyagrum,
    whole_process,
)
from bnq.data.writing import write_rows
from bnq.exact.batch.row_plan import plan_rows

NETWORKS = ("alarm", "hepar2", "win95pts", "andes", "pathfinder", "pigs")
EMPTY = 0.2
ROWS = 100_000
LEAF_ROWS = 2000, 50_000
COMPILING_SECONDS = 20


def draw_cases(network, rows, rng, empty=EMPTY):
    drawn = bnq.Engine(network).sample(rows, seed=int(rng.integers(1 << 30)))
    columns = {}
    for name, column in zip(drawn.column_names, drawn.columns):
        states = column.combine_chunks()
        picks = pa.array(states.indices.to_numpy(), mask=rng.random(rows) < empty)
        columns[name] = pa.DictionaryArray.from_arrays(picks, states.dictionary)
    return pa.table(columns)


def write_csv(cases, name):
    path = SCRATCH / f"{name}.csv"
    with path.open("wb") as file:
        write_rows(file, "csv", cases.schema, cases.to_batches())
    return path


def pyagrum_loop(network, cases, target, seconds=0.5):
    """Seconds for a row, and the first rows' results: the posterior and the likelihood."""
    inference = pyagrum.LazyPropagation(to_pyagrum(network))
    inference.addTarget(target)
    rows = cases.select([name for name in cases.column_names if name != target])[:2000].to_pylist()
    rows = [{name: state for name, state in row.items() if state} for row in rows]
    results, start = [], time.perf_counter()
    for row in rows:
        inference.setEvidence(row)
        inference.makeInference()
        results.append([*inference.posterior(target).tolist(), inference.evidenceProbability()])
        if time.perf_counter() - start > seconds:
            break
    return (time.perf_counter() - start) / len(results), np.array(results)


def cold_score(network, cases, target):
    plan_rows.cache_clear()
    return bnq.Engine(network).score(cases, target)


def cold_fit(cases, network, **options):
    plan_rows.cache_clear()
    return bnq.fit(cases, network, **options)


def scoring_task(network, rows, only_leaves, rng):
    """Cases over all the variables, or over 60% of the leaves; and a target that they lack."""
    kept = list(draw_evidence(network, rng, 0.6) if only_leaves else network)
    target = str(rng.choice([name for name in network if not (only_leaves and name in kept)]))
    return draw_cases(network, rows, rng).select([name for name in kept if name != target]), target


def score(names, rng, only_leaves):
    columns = "60% of the leaves" if only_leaves else "all the variables"
    table = Ratios(f"Engine.score from cold, one target, {columns}", "pyAgrum loop, pro rata")
    for name, rows in product(names, LEAF_ROWS if only_leaves else [ROWS]):
        network = standard(name)
        cases, target = scoring_task(network, rows, only_leaves, rng)
        ours, scored = best_time(partial(cold_score, network, cases, target))
        theirs, expected = pyagrum_loop(network, cases, target)
        found = [scored[f"P({target}={state})"] for state in network[target].states]
        logs = scored["log_evidence"].to_numpy()[: len(expected)]
        np.testing.assert_allclose(logs, np.log(expected[:, -1]), atol=1e-6)
        np.testing.assert_allclose(np.array(found).T[: len(expected)], expected[:, :-1], atol=1e-6)
        table.add(f"{name}, {rows:,} rows", ours, theirs * rows)
    table.close()


def beside_circuits(names, rng, rows=LEAF_ROWS[-1]):
    """bnq's time includes planning. The peer's leaves out compiling, and reading the rows."""
    if not circuits_python():
        return
    work = f"Engine.score from cold, one target, 60% of the leaves, {rows:,} rows"
    table = Ratios(work, "Compiled Knowledge loop, pro rata")
    for name in names:
        network = standard(name)
        cases, target = scoring_task(network, rows, True, rng)
        ours, scored = best_time(partial(cold_score, network, cases, target))
        first = [{n: state for n, state in row.items() if state} for row in cases[:200].to_pylist()]
        theirs, expected = circuit_posteriors(network, target, first, COMPILING_SECONDS)
        if expected is None:
            table.add(name, ours, theirs)
            continue
        posteriors = np.array([scored[f"P({target}={s})"][:200] for s in network[target].states])
        wrong = np.count_nonzero(~np.isclose(posteriors.T, expected, atol=1e-7).all(1))
        table.add(f"{name} ({wrong} of 200 answers differ)" if wrong else name, ours, theirs * rows)
    table.close()


def pipeline(_, rng):
    network, target = standard("alarm"), "HYPOVOLEMIA"
    cases = draw_cases(network, 10**6, rng)
    path, per_row = write_csv(cases, "million"), pyagrum_loop(network, cases, target)[0]
    command = (BNQ, "score", bif_path("alarm"), "--target", target, "-o")
    table = Ratios("bnq score on alarm, CSV to CSV, whole process", "pyAgrum loop, pro rata")
    seconds, peak = min(whole_process(*command, SCRATCH / "scored.csv", path) for _ in range(2))
    table.add(f"1,000,000 rows, file to file, peak {peak / 1e6:.0f} MB", seconds, per_row * 10**6)
    header, body = path.read_bytes().split(b"\n", 1)
    seconds, peak = whole_process(*command, os.devnull, "-", feed=[header, b"\n", *[body] * 10])
    table.add(f"10,000,000 rows, piped, peak {peak / 1e6:.0f} MB", seconds, per_row * 10**7)


def pyagrum_learner(data, model):
    learner = pyagrum.BNLearner(data, model, ["?"])
    learner.useSmoothingPrior(1)
    return learner


def pgmpy_fit(network, frame):
    from pgmpy.models import DiscreteBayesianNetwork
    from pgmpy.parameter_estimator import DiscreteBayesianEstimator

    model = DiscreteBayesianNetwork([(p, v.name) for v in network.variables for p in v.parents])
    model.add_nodes_from(v.name for v in network.variables)
    return model.fit(frame, estimator=DiscreteBayesianEstimator(prior_type="K2"))


def pyagrum_fit(path, model):
    return pyagrum_learner(str(path), model).learnParameters(model.dag())


def fit(names, rng):
    import pandas

    files = Ratios(f"fit, {ROWS:,} complete rows from CSV", "the faster of pgmpy and pyAgrum")
    frames = []
    for name in names:
        network = standard(name)
        cases = draw_cases(network, ROWS, rng, empty=0)
        path, frame = write_csv(cases, name), cases.to_pandas()
        ours = best_time(partial(cold_fit, path, network), 1)[0]
        agrum, learnt = best_time(partial(pyagrum_fit, path, to_pyagrum(network)), 1)
        # The default prior is timed. The peers add 1 to each count, so the check does too. It takes
        # a table without zeros, since bnq keeps them and the peers do not.
        checked = [variable.name for variable in network.variables if variable.table.all()][-1]
        fitted = cold_fit(path, network, pseudo_count=1)[checked]
        expected = np.sort(learnt.cpt(checked).toarray(), None)
        np.testing.assert_allclose(np.sort(fitted.table, None), expected)
        counting = best_time(partial(pgmpy_fit, network, frame), 1, 2)[0]
        reading = best_time(partial(pandas.read_csv, path, dtype="category", na_filter=False))[0]
        files.add(name, ours, min(agrum, reading + counting))
        frames.append((name, best_time(partial(cold_fit, frame, network))[0], counting))
    files.close()
    table = Ratios(f"fit, {ROWS:,} complete rows from a categorical data frame", "pgmpy")
    for row in frames:
        table.add(*row)
    table.close()


def pyagrum_iteration(network, cases):
    """Seconds for a row in one iteration of EM."""
    path, model = SCRATCH / "gaps.csv", to_pyagrum(network)
    cases.to_pandas().to_csv(path, index=False, na_rep="?")
    learner = pyagrum_learner(str(path), model)
    learner.useEM(1e-12)
    learner.EMsetMaxIter(1)
    start = time.perf_counter()
    learner.learnParameters(model.dag())
    passes = learner.EMnbrIterations() + 1  # its time shows one more pass than it reports
    return (time.perf_counter() - start) / passes / cases.num_rows


def em(names, rng, rows=10_000, iterations=5):
    table = Ratios(f"One EM iteration, {rows:,} rows, set-up included", "pyAgrum, pro rata")
    for name in names:
        network = standard(name)
        cases = draw_cases(network, rows, rng)
        work = partial(cold_fit, cases, network, iterations=iterations)
        theirs = pyagrum_iteration(network, cases[: max(2, 200_000 // len(network.variables) ** 2)])
        table.add(name, best_time(work)[0] / iterations, theirs * rows)
    table.close()


PARTS = {
    "score": partial(score, only_leaves=False),
    "leaves": partial(score, only_leaves=True),
    "circuits": beside_circuits,
    "pipeline": pipeline,
    "fit": fit,
    "em": em,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    options = command_line(__doc__, NETWORKS, tuple(PARTS))
    for part in options.parts:
        PARTS[part](options.networks, options.rng)
