"""Exact queries beside pyAgrum and Compiled Knowledge, MPE beside toulbar2, and start-up."""

import math
import multiprocessing
import resource
import sys
import warnings
from functools import partial
from itertools import product
from statistics import geometric_mean

import numpy as np

import bnq
from benchmarks.harness import (
    BNQ,
    SCRATCH,
    STANDARD,
    Ratios,
    best_time,
    bif_path,
    circuit_posteriors,
    circuits_python,
    command_line,
    draw_evidence,
    duration,
    print_row,
    standard,
    to_pyagrum,
    whole_process,
)

SHARES = (0.2, 1)  # of the leaves, as evidence
SERVICE_SHARES = (0.2, 0.6)
PEER_SECONDS = 10
COMPILING_SECONDS = 20
# Compiled Knowledge takes minutes or more over the circuits of the others.
COMPILABLE = (*STANDARD[:7], "alarm", "hailfinder", "hepar2", "win95pts", "pathfinder")
TOO_SLOW = f"over {PEER_SECONDS} s"
PEER_MEMORY = 12 << 30


def in_own_process(peer, *arguments):
    """Run a peer in its own process, since some networks exhaust its time or memory."""
    with multiprocessing.get_context("spawn").Pool(1, _limit_memory) as pool:
        try:
            return pool.apply_async(peer, arguments).get(PEER_SECONDS)
        except multiprocessing.TimeoutError:
            return TOO_SLOW, None
        except Exception as error:
            if not isinstance(error, MemoryError) and "bad_alloc" not in str(error):
                raise
            return f"over {PEER_MEMORY >> 30} GiB", None


def _limit_memory():
    resource.setrlimit(resource.RLIMIT_AS, (PEER_MEMORY, PEER_MEMORY))


def pyagrum_posteriors(name, targets, cases, kept_engine):
    """The time of pyAgrum's faster engine for these cases, and its answers to the last."""
    import pyagrum

    model = to_pyagrum(standard(name))

    def start(kind):
        engine = kind(model)
        engine.setEvidence(cases[0])
        if len(targets) == 1:
            engine.addTarget(targets[0])
        return engine

    def answer(engine):
        engine.makeInference()
        return [engine.posterior(target) for target in targets]

    def again(engine):
        for case in cases:
            engine.updateEvidence(case)
            posteriors = answer(engine)
        return posteriors

    def from_cold(kind):
        engine = start(kind)
        return engine, answer(engine)  # The posteriors live only as long as their engine.

    kinds = [pyagrum.LazyPropagation]
    if len(targets) == 1:
        kinds.append(pyagrum.VariableElimination)
    results = []
    for kind in kinds:
        engine = start(kind)
        if kept_engine:
            answer(engine)
            seconds, posteriors = best_time(partial(again, engine), most=1)
        else:
            seconds, (engine, posteriors) = best_time(partial(from_cold, kind))
        results.append((seconds / len(cases), [posterior.tolist() for posterior in posteriors]))
    return min(results)


def compare_posteriors(options, work, all_marginals=False, kept_engine=False):
    """One posterior or all of them beside pyAgrum, whose answers must agree."""
    table = Ratios(work, "pyAgrum")
    for name, share in product(options.networks, SHARES):
        network = standard(name)
        cases = [draw_evidence(network, options.rng, share)]
        targets = [v.name for v in network.variables if v.name not in cases[0]]
        if not all_marginals:
            targets = [str(options.rng.choice(targets))]
        if kept_engine:
            cases = other_values(network, cases[0], options.rng)
        query = "P(*)" if all_marginals else f"P({targets[0]})"
        bnq_seconds, answers = time_bnq(network, query, cases, kept_engine)
        answer = answers[-1]
        peer_seconds, posteriors = in_own_process(
            pyagrum_posteriors, name, targets, cases, kept_engine
        )
        for target, posterior in zip(targets, posteriors or ()):
            assert np.allclose(list(answer[target].values()), posterior, atol=1e-7), (name, target)
        table.add(f"{name}, {share:.0%}", bnq_seconds, peer_seconds)
    table.close(standard=True)


def other_values(network, evidence, rng, count=60):
    """Cases for the same variables, as they would come in a pipeline. No two are alike."""
    rows = bnq.Engine(network).sample(4 * count, seed=int(rng.integers(1 << 30)))
    cases = rows.select(list(evidence)).to_pylist()
    return list({tuple(case.values()): case for case in cases}.values())[:count]


def time_bnq(network, query, cases, kept_engine):
    """The seconds for one case, and the answers. A kept engine has met no case before."""
    if not kept_engine:
        seconds, answer = best_time(lambda: bnq.Engine(network).query(query, cases[0]).marginals)
        return seconds, [answer]
    times = []
    for _ in range(3):
        engine = bnq.Engine(network)
        engine.query(query, cases[0])
        unseen = cases[1:] or cases
        seconds, answers = best_time(
            lambda e=engine, c=unseen: [e.query(query, case).marginals for case in c], most=1
        )
        times.append(seconds / len(unseen))
    return min(times), answers


def compare_service(options):
    """A kept engine, with other variables observed in each call."""
    if not circuits_python():
        return
    table = Ratios("One posterior, with other variables observed each time", "Compiled Knowledge")
    networks = options.networks if options.networks != STANDARD else COMPILABLE
    for name, share in product(networks, SERVICE_SHARES):
        network = standard(name)
        leaves = draw_evidence(network, options.rng, 1)
        target = str(options.rng.choice([name for name in network if name not in leaves]))
        cases = [draw_evidence(network, options.rng, share) for _ in range(200)]
        bnq_seconds, answers = time_bnq(network, f'P("{target}")', cases, kept_engine=True)
        peer_seconds, posteriors = circuit_posteriors(network, target, cases[1:], COMPILING_SECONDS)
        wrong = sum(
            not np.allclose(list(answer[target].values()), posterior, atol=1e-7)
            for answer, posterior in zip(answers, posteriors or ())
        )
        table.add(
            f"{name}, {share:.0%}",
            bnq_seconds,
            f"{wrong} answers differ" if wrong else peer_seconds,
        )
    table.close(standard=True)


def toulbar2_mpe(path, states):
    import pytoulbar2

    def solve():
        problem = pytoulbar2.CFN()
        problem.Read(path)
        for node, state in states.items():
            problem.Assign(node, state)
        return list(problem.Solve()[0])

    return best_time(solve)


def compare_mpe(options):
    """Both read a file: toulbar2 reads UAI, and bnq reads the same file."""
    table, stopped = Ratios("MPE, reading included", "toulbar2"), []
    for name, share in product(options.networks, SHARES):
        network, path = standard(name), str(SCRATCH / f"{name}.uai")
        drawn = draw_evidence(network, options.rng, share)
        states = {
            network.nodes.number(v): network[v].states.index(state) for v, state in drawn.items()
        }
        with warnings.catch_warnings(action="ignore", category=bnq.BnqWarning):
            bnq.save(network, path)
        bnq_seconds, answer = best_time(
            lambda p=path, s=states: bnq.Engine(bnq.load(p)).query("MPE()", s)
        )
        peer_seconds, solution = in_own_process(toulbar2_mpe, path, states)
        if solution:
            factors = zip(network.graph.scopes, network.graph.tables)
            entries = [values[tuple(solution[n] for n in scope)] for scope, values in factors]
            value = sum(map(math.log, entries))
            assert abs(answer.assignments[0].log_joint - value) < 1e-4, name
        if peer_seconds == TOO_SLOW:
            stopped.append(PEER_SECONDS / bnq_seconds)
        table.add(f"{name}, {share:.0%}", bnq_seconds, peer_seconds)
    table.close(standard=True)
    if stopped:
        mean = geometric_mean([*table.ratios.values(), *stopped])
        print(f"With each stopped run counted as {PEER_SECONDS} s: {mean:.2f}×.")


def process_costs(options):
    print("\n## Whole process: the slowest and the largest of the networks\n")
    for query in ("P(*)", "MPE()"):
        seconds, peaks = {}, {}
        for name in options.networks:
            evidence = draw_evidence(standard(name), options.rng)
            findings = [f'-g{variable}="{state}"' for variable, state in evidence.items()]
            seconds[name], peaks[name] = whole_process(
                BNQ, "query", bif_path(name), query, "--json", *findings
            )
        slowest, largest = max(seconds, key=seconds.get), max(peaks, key=peaks.get)
        time_taken, memory = duration(seconds[slowest]), f"{peaks[largest] >> 20} MiB"
        print_row(query, f"{time_taken} ({slowest})", f"{memory} ({largest})")


def start_up():
    commands = [
        (BNQ, "query", "food_web.yaml", "P(A|H=h)", "--json"),
        (sys.executable, "-c", "import numpy"),
    ]
    # The commands take turns, so that a busy moment slows both alike.
    times = [[whole_process(*command)[0] for command in commands] for _ in range(30)]
    bnq_seconds, numpy_seconds = np.median(times, axis=0)
    ratio = bnq_seconds / numpy_seconds
    print(f"\nStart-up: {duration(bnq_seconds)}, which is {ratio:.2f}× `import numpy`.")


def main():
    options = command_line(
        __doc__, parts=("start", "process", "all", "one", "again", "service", "mpe")
    )
    if "start" in options.parts:
        start_up()
    if "process" in options.parts:
        process_costs(options)
    if "all" in options.parts:
        compare_posteriors(options, "All marginals, new engine", all_marginals=True)
    if "one" in options.parts:
        compare_posteriors(options, "One posterior, new engine")
    if "again" in options.parts:
        compare_posteriors(options, "The same posterior with other values", kept_engine=True)
    if "service" in options.parts:
        compare_service(options)
    if "mpe" in options.parts:
        compare_mpe(options)


if __name__ == "__main__":
    main()
