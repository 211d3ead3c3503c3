"""Tracking and fitting over time, beside hmmlearn, statsmodels and pyAgrum."""

import tracemalloc
import warnings
from functools import partial
from itertools import product

import numpy as np
import pyarrow as pa

import bnq
from benchmarks.exact import in_own_process
from benchmarks.harness import Ratios, best_time, command_line, duration, print_row, to_pyagrum
from bnq import Engine, Network, Variable

SYMBOLS = 8


def hidden_markov(rng, states, staying):
    """With a high chance of `staying` and weak readings, the past is forgotten slowly."""
    from hmmlearn.hmm import CategoricalHMM

    peer = CategoricalHMM(states, implementation="scaling", init_params="", n_iter=1)
    peer.n_features, peer.startprob_ = SYMBOLS, rng.dirichlet(np.ones(states))
    peer.transmat_ = staying * np.eye(states) + (1 - staying) * rng.dirichlet([1] * states, states)
    peer.emissionprob_ = rng.dirichlet([1 + 9 * staying] * SYMBOLS, states)
    hidden = Variable("X", names(states), ("X@t-1",), peer.transmat_, start=peer.startprob_)
    return Network([hidden, Variable("Y", names(SYMBOLS), ("X",), peer.emissionprob_)]), peer


def names(count):
    return tuple(f"s{n}" for n in range(count))


def drawn(network, rng, sequences, steps):
    """The readings as a table, and as hmmlearn's column of numbers."""
    rows = Engine(network).sample(sequences, steps=steps, seed=int(rng.integers(999)))
    rows = rows.select(["_sequence", "Y"]).combine_chunks()
    return rows, rows["Y"].chunk(0).indices.to_numpy().astype(int)[:, None]


def settings(rng):
    for staying in (0.5, 0.99):
        for states in (2, 4, 8, 16):
            yield f"{states} states, staying {staying}", *hidden_markov(rng, states, staying)


def one_log(network, rng):
    rows, codes = drawn(network, rng, 100, 10_000)
    return rows.select(["Y"]), codes


def compare_smoothing(rng):
    table = Ratios("Smoothing a million steps", "hmmlearn")
    for name, network, peer in settings(rng):
        rows, codes = one_log(network, rng)
        bnq_seconds, tracked = best_time(
            lambda n=network, r=rows: Engine(n).track(r, "X", smooth=True), 1
        )
        peer_seconds, expected = best_time(lambda p=peer, c=codes: p.predict_proba(c), 1)
        assert abs(tracked["P(X=s0)"].to_numpy() - expected[:, 0]).max() < 1e-8
        table.add(name, bnq_seconds, peer_seconds)
    table.close()


def compare_paths(rng):
    table = Ratios("The best path through a million steps", "hmmlearn")
    for name, network, peer in settings(rng):
        rows, codes = one_log(network, rng)
        bnq_seconds, tracked = best_time(
            lambda n=network, r=rows: Engine(n).track(r, "X", path=True), 1
        )
        peer_seconds, (best, _) = best_time(lambda p=peer, c=codes: p.decode(c), 1)
        path = tracked["best(X)"].combine_chunks().indices.to_numpy()
        chances = peer.transmat_[path[:-1], path[1:]], peer.emissionprob_[path, codes[:, 0]]
        assert abs(np.log(np.hstack([*chances, peer.startprob_[path[0]]])).sum() / best - 1) < 1e-9
        table.add(name, bnq_seconds, peer_seconds)
    table.close()


def compare_sequences(rng):
    table, lengths = Ratios("Smoothing 10,000 sequences of 100 steps", "hmmlearn"), [100] * 10_000
    for name, network, peer in settings(rng):
        rows, codes = drawn(network, rng, 10_000, 100)
        bnq_seconds, tracked = best_time(
            lambda n=network, r=rows: Engine(n).track(r, "X", smooth=True), 1
        )
        peer_seconds, expected = best_time(lambda p=peer, c=codes: p.predict_proba(c, lengths))
        assert abs(tracked["P(X=s0)"].to_numpy() - expected[:, 0]).max() < 1e-8
        table.add(name, bnq_seconds, peer_seconds)
    table.close()


def compare_em(rng):
    table = Ratios("One EM iteration on 10,000 sequences of 100 steps", "hmmlearn")
    for name, network, peer in settings(rng):
        rows, codes = drawn(network, rng, 10_000, 100)
        options = {"pseudo_count": 0, "iterations": 1}
        bnq_seconds, fitted = best_time(lambda n=network, r=rows, o=options: bnq.fit(r, n, **o), 1)
        peer_seconds, _ = best_time(lambda p=peer, c=codes: p.fit(c, [100] * 10_000), most=1)
        # bnq starts from slightly shaken numbers.
        assert abs(fitted["X"].table - peer.transmat_).max() < 0.1
        table.add(name, bnq_seconds, peer_seconds)
    table.close()


def wearing_out(rng, states, mending):
    """Each state leads to the next. With no chance of `mending`, the first ones fade for ever."""
    rows = 0.9 * np.eye(states) + 0.1 * np.eye(states, k=1)
    rows[-1, [0, -1]] = mending, 1 - mending
    hidden = Variable("X", names(states), ("X@t-1",), rows, start=np.eye(states)[0])
    emissions = rng.dirichlet([1] * SYMBOLS, states)
    return Network([hidden, Variable("Y", names(SYMBOLS), ("X",), emissions)])


def compare_fading(rng):
    table = Ratios("Smoothing a million steps whose beliefs fall under 1e-110", "an ordinary log")
    for states in (2, 4, 8, 16):
        times = []
        for mending in (0, 0.1):
            network = wearing_out(rng, states, mending)
            rows = one_log(network, rng)[0]
            work = partial(Engine(network).track, rows, "X", smooth=True)
            times.append(best_time(work, 1)[0])
        table.add(f"{states} states", *times)
    table.close()


def linear_gaussian(rng, size, readings):
    """Hidden numbers that mix with each other, and readings of them; and the same as matrices."""
    transition = 0.9 * np.linalg.qr(rng.normal(size=(size, size)))[0]
    design = rng.normal(size=(readings, size))

    def normal(weights, suffix, sd):
        terms = " + ".join(f"({weight:.17f}) * X{n}{suffix}" for n, weight in enumerate(weights))
        return f"normal({terms}, {sd})"

    variables = {
        f"X{n}": {"formula": normal(row, "@t-1", 0.5), "start": {"formula": "normal(0, 1)"}}
        for n, row in enumerate(transition)
    }
    variables |= {f"Y{n}": {"formula": normal(row, "", 1)} for n, row in enumerate(design)}
    matrices = {
        "transition": transition,
        "design": design,
        "selection": np.eye(size),
        "state_cov": np.eye(size) / 4,
        "obs_cov": np.eye(readings),
    }
    return bnq.from_dict({"variables": variables}), matrices


def by_statsmodels(matrices, numbers):
    """It is asked only for what bnq gives: the smoothed states, and their covariances."""
    from statsmodels.tsa.statespace import kalman_smoother

    size = len(matrices["transition"])
    peer = kalman_smoother.KalmanSmoother(numbers.shape[1], size, **matrices)
    peer.bind(numbers)
    peer.initialize_known(np.zeros(size), np.eye(size))
    return peer.smooth(kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV)


def compare_kalman(rng, steps=200_000):
    table = Ratios(f"Kalman smoothing of {steps:,} steps", "statsmodels")
    for (size, readings), gaps in product([(1, 1), (2, 1), (4, 2), (8, 3)], (0, 0.1)):
        network, matrices = linear_gaussian(rng, size, readings)
        numbers = rng.normal(0, 2, (steps, readings))
        numbers[rng.random(numbers.shape) < gaps] = np.nan
        rows = pa.table({f"Y{n}": pa.array(y, from_pandas=True) for n, y in enumerate(numbers.T)})
        hidden = [f"X{n}" for n in range(size)]
        bnq_seconds, tracked = best_time(
            lambda n=network, r=rows, h=hidden: Engine(n).track(r, h, smooth=True), 1
        )
        peer_seconds, expected = best_time(partial(by_statsmodels, matrices, numbers), 1)
        variances = expected.smoothed_state_cov[0, 0]
        assert abs(tracked["mean(X0)"].to_numpy() - expected.smoothed_state[0]).max() < 1e-6
        assert abs(tracked["sd(X0)"].to_numpy() ** 2 - variances).max() < 1e-6
        table.add(f"{size} hidden, {readings} read, {gaps:.0%} missing", bnq_seconds, peer_seconds)
    table.close()


def factored(rng, chains):
    """Hidden chains that each depend on a neighbour's past, with a reading of each."""
    variables, states = [], names(2)
    for n in range(chains):
        parents, rows = (f"X{n}@t-1", f"X{(n + 1) % chains}@t-1"), rng.dirichlet([1, 1], (2, 2))
        variables.append(Variable(f"X{n}", states, parents, rows, start=[0.5, 0.5]))
        variables.append(Variable(f"Y{n}", states, (f"X{n}",), rng.dirichlet([1, 1], 2)))
    return Network(variables)


def by_pyagrum(network, steps, readings):
    import pyagrum

    model = to_pyagrum(network.unrolled(steps))

    def work():
        engine = pyagrum.LazyPropagation(model)
        engine.setEvidence(readings)
        return [engine.posterior(name)[0] for name in readings]

    return best_time(work)


def compare_factored(rng, steps=1000):
    table = Ratios("Smoothing 1,000 steps of a factored model", "pyAgrum, unrolled")
    for chains in (3, 5, 10):
        network, hidden = factored(rng, chains), [f"X{n}" for n in range(chains)]
        rows = Engine(network).sample(1, steps=steps, seed=1).drop_columns([*hidden, "_step"])
        bnq_seconds, tracked = best_time(
            lambda n=network, r=rows, h=hidden: Engine(n).track(r, h, smooth=True)
        )
        # pyAgrum underflows on plain readings, so it gets their likelihoods, scaled up.
        scales = np.exp(-tracked["log_evidence"].to_numpy() / chains)
        readings = {
            f"X{n}@{t}": (network[f"Y{n}"].table[:, int(cell[1:])] * scales[t]).tolist()
            for n in range(chains)
            for t, cell in enumerate(rows[f"Y{n}"].to_pylist())
        }
        peer_seconds, expected = in_own_process(by_pyagrum, network, steps, readings)
        assert not expected or abs(tracked["P(X0=s0)"].to_numpy() - expected[:steps]).max() < 1e-8
        table.add(f"{chains} hidden variables and {chains} readings", bnq_seconds, peer_seconds)
    table.close()


def scaling(rng):
    network = hidden_markov(rng, 4, 0.9)[0]
    batches = drawn(network, rng, 10, 10_000)[0].select(["Y"]).to_batches()
    print("\n## Filtering a stream\n\n| Steps | Time | Peak memory in arrays |\n|---|---|---|")
    for copies in (10, 100):

        def work(copies=copies):
            stream = pa.RecordBatchReader.from_batches(batches[0].schema, batches * copies)
            return sum(len(batch) for batch in Engine(network).track_stream(stream, "X"))

        seconds, rows = best_time(work, 1)
        tracemalloc.start()
        work()
        print_row(f"{rows:,}", duration(seconds), f"{tracemalloc.get_traced_memory()[1] >> 20} MiB")
        tracemalloc.stop()


PARTS = {
    "smoothing": compare_smoothing,
    "paths": compare_paths,
    "fading": compare_fading,
    "kalman": compare_kalman,
    "sequences": compare_sequences,
    "em": compare_em,
    "factored": compare_factored,
    "scaling": scaling,
}


def main():
    options = command_line(__doc__, networks=[], parts=tuple(PARTS))
    warnings.simplefilter("ignore", bnq.BnqWarning)
    for part in options.parts:
        PARTS[part](options.rng)


if __name__ == "__main__":
    main()
