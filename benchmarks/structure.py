"""Structure learning beside bnlearn's hc and tabu (where Rscript has it) and pyAgrum's climber."""

import subprocess
import warnings

import numpy as np
import pyarrow.csv

import bnq
from benchmarks.harness import (
    BNQ,
    SCRATCH,
    Ratios,
    best_time,
    command_line,
    duration,
    print_row,
    standard,
    whole_process,
)
from benchmarks.sampling import has_bnlearn
from bnq.analysis.causes.equivalence import settled_arrows

NETWORKS = ("insurance", "alarm", "hailfinder", "hepar2", "win95pts", "andes")
ROWS, TABLES = 20_000, 3
PATH = SCRATCH / "cases.csv"


def shuffled_cases(name, rows, rng):
    """As a table and in a CSV file, with states as letters that every reader takes for names."""
    table = bnq.Engine(standard(name)).sample(rows, seed=int(rng.integers(1 << 30)))
    columns = {}
    for title in rng.permutation(table.column_names).tolist():
        column = table[title].combine_chunks()
        if len(column.indices.unique()) > 1:  # bnlearn refuses a constant
            letters = [f"s{state}" for state in range(len(column.dictionary))]
            columns[title] = pyarrow.DictionaryArray.from_arrays(column.indices, letters)
    pyarrow.csv.write_csv(
        pyarrow.table(columns), PATH, pyarrow.csv.WriteOptions(quoting_style="none")
    )
    return pyarrow.table(columns)


def arrows_of(network):
    return [
        (parent, variable.name) for variable in network.variables for parent in variable.parents
    ]


def by_bnq():
    seconds, network = best_time(lambda: bnq.learn(PATH), 1, 3)
    return seconds, arrows_of(network)


def by_bnlearn(algorithm):
    script = (
        f'library(bnlearn); d <- read.csv("{PATH}", colClasses="factor", check.names=FALSE); '
        f"cat(system.time(g <- {algorithm}(d))[['elapsed']], t(arcs(g)))"
    )
    seconds, *names = subprocess.check_output(["Rscript", "-e", script], text=True).split()
    return float(seconds), list(zip(names[::2], names[1::2]))


def by_pyagrum():
    import pyagrum

    def learn():
        learner = pyagrum.BNLearner(str(PATH))
        learner.useGreedyHillClimbing()
        learner.useScoreBIC()
        learner.useNoPrior()
        return learner, learner.learnDAG()

    seconds, (learner, graph) = best_time(learn, 1, 3)
    return seconds, [(learner.nameFromId(a), learner.nameFromId(b)) for a, b in graph.arcs()]


def bic(table, arrows):
    codes = {
        name: np.unique(table[name].combine_chunks().indices, return_inverse=True)[1]
        for name in table.column_names
    }
    total = 0.0
    for name in codes:
        family = [codes[parent] for parent, child in arrows if child == name] + [codes[name]]
        counts = np.zeros([line.max() + 1 for line in family])
        np.add.at(counts, tuple(family), 1)
        shares = (counts / np.maximum(counts.sum(-1, keepdims=True), 1))[counts > 0]
        total += counts[counts > 0] @ np.log(shares) - np.log(len(table)) / 2 * counts[..., 1:].size
    return total


def distance(names, truth, arrows):
    """The pairs on which the two CPDAGs differ."""

    def pairs(arrows):
        numbered = [(names.index(a), names.index(b)) for a, b in arrows if {a, b} <= {*names}]
        settled = settled_arrows([[a for a, b in numbered if b == n] for n in range(len(names))])
        return {frozenset(arrow): arrow if arrow in settled else None for arrow in numbered}

    return len({pair for pair, _ in pairs(truth).items() ^ pairs(arrows).items()})


def compare(options):
    peers = {"pyAgrum": by_pyagrum}
    if has_bnlearn():
        peers |= {name: lambda name=name: by_bnlearn(name) for name in ("hc", "tabu")}
    speed, lines = Ratios(f"{ROWS:,} rows, the mean of {TABLES} tables", "The fastest peer"), []
    for name in options.networks:
        results = []
        for _ in range(TABLES):
            table, truth = shuffled_cases(name, ROWS, options.rng), arrows_of(standard(name))
            runs = [by_bnq(), *[peer() for peer in peers.values()]]
            results.append(
                [(s, distance(table.column_names, truth, a), bic(table, a)) for s, a in runs]
            )
        seconds, distances, scores = np.transpose(results)
        speed.add(name, seconds[0].mean(), seconds[1:].mean(1).min())
        leads, totals = scores[0] - scores[1:].max(0), distances.sum(1).astype(int)
        lines.append(
            (
                name,
                ", ".join(f"{lead:+.0f}" for lead in leads),
                *totals,
                f"{totals[0] / totals[1:].min():.2f}",
            )
        )
    speed.close()
    print()
    for line in [
        ("Network", "BIC, over the best peer's", "bnq's total distance", *peers, "Ratio"),
        ["---"] * (4 + len(peers)),
        *lines,
    ]:
        print_row(*line)


def reading_in_r():
    script = f'cat(system.time(read.csv("{PATH}", colClasses="factor"))[["elapsed"]])'
    return float(subprocess.check_output(["Rscript", "-e", script]))


def large(name, rows, rng, with_peer):
    table, output = shuffled_cases(name, rows, rng), SCRATCH / "learnt.yaml"
    names, truth = table.column_names, arrows_of(standard(name))
    seconds, memory = whole_process(BNQ, "learn", PATH, "-o", output)
    off = distance(names, truth, arrows_of(bnq.load(output)))
    print(
        f"\n{rows:,} rows of {name}, whole process: {duration(seconds)}, {memory >> 20} MiB, "
        f"distance {off}."
    )
    if with_peer:
        peer_seconds, arrows = by_bnlearn("hc")
        print(
            f"hc: {duration(peer_seconds)} ({peer_seconds / seconds:.1f}×), distance "
            f"{distance(names, truth, arrows)}."
        )
        print(f"With R's reading of the file: {(peer_seconds + reading_in_r()) / seconds:.1f}×.")


def main():
    options = command_line(__doc__, NETWORKS, parts=("peers", "long", "wide"))
    warnings.simplefilter("ignore", bnq.BnqWarning)
    if "peers" in options.parts:
        compare(options)
    if "long" in options.parts:
        large("alarm", 1_000_000, options.rng, has_bnlearn())
    if "wide" in options.parts:
        large("munin", 5000, options.rng, False)


if __name__ == "__main__":
    main()
