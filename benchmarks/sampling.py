"""The speed of the samplers, beside R's bnlearn (where Rscript has it), pyAgrum and pgmpy."""

import logging
import shutil
import subprocess
import time
import warnings
from functools import cache
from itertools import product

import numpy as np

import bnq
from benchmarks.harness import (
    BNQ,
    SCRATCH,
    Ratios,
    best_time,
    bif_path,
    command_line,
    draw_evidence,
    print_row,
    standard,
    to_pyagrum,
    whole_process,
)
from bnq.model.graph import children_of
from bnq.sampling.methods.importance import effective_size
from bnq.sampling.run import SamplerRun
from bnq.sampling.sampler import make_sampler

NETWORKS = (
    *("asia", "child", "insurance", "alarm", "hailfinder", "hepar2", "win95pts"),
    *("pathfinder", "andes", "pigs", "barley", "munin1"),
)
SLOW_PEER_NETWORKS = ("asia", "alarm", "hepar2")
UNLIKELY_NETWORKS = ("hepar2", "andes", "pathfinder", "pigs", "munin2")
CSV_ROWS = 10_000_000
GIBBS_ERROR = 0.01
GIBBS_PATIENCE = 12.0  # seconds for pyAgrum
SMALL_MEMORY = "300kB"


@cache
def has_bnlearn():
    is_installed = shutil.which("Rscript") and not subprocess.call(
        ["Rscript", "-e", "library(bnlearn)"], stderr=subprocess.DEVNULL
    )
    if not is_installed:
        print("\nbnlearn is skipped: no Rscript on the PATH has it.")
    return is_installed


def bnlearn_seconds(name, work, runs=2):
    """The best time of an R expression on the network `bn`, without reading it."""
    script = (
        f'library(bnlearn); bn <- read.bif("{bif_path(name)}"); '
        f"cat(min(replicate({runs}, system.time({work})[['elapsed']])))"
    )
    return float(subprocess.check_output(["Rscript", "-e", script], stderr=subprocess.DEVNULL))


def short_and_long(name):
    """Numbers of samples that make so many draws over all variables."""
    return [draws // len(standard(name).variables) for draws in (4 * 10**6, 4 * 10**7)]


def posterior_question(network, rng, share=0.2):
    """A variable that has children, and evidence on a share of the leaves."""
    children = children_of(network.graph.parents)
    inner = [v.name for v, below in zip(network.variables, children) if below]
    return str(rng.choice(inner)), draw_evidence(network, rng, share)


def prior(options):
    def bnq_seconds(name, n):
        return best_time(lambda: bnq.Engine(standard(name)).sample(n, seed=1))[0]

    for length, draws in enumerate(("4 million", "40 million") if has_bnlearn() else ()):
        table = Ratios(f"Prior samples as a table, {draws} draws", "bnlearn rbn")
        for name in options.networks:
            n = short_and_long(name)[length]
            table.add(
                f"{name}, {n:,}", bnq_seconds(name, n), bnlearn_seconds(name, f"rbn(bn, {n})")
            )
        table.close()
    for peer, sampler in (("pyAgrum", pyagrum_prior), ("pgmpy", pgmpy_prior)):
        table = Ratios("Prior samples as a table", peer)
        for name in SLOW_PEER_NETWORKS:
            work = sampler(name, 20_000)
            table.add(f"{name}, 20,000", bnq_seconds(name, 20_000), best_time(work)[0])
        table.close()


def pyagrum_prior(name, n):
    import pyagrum

    model = to_pyagrum(standard(name))
    return lambda: pyagrum.BNDatabaseGenerator(model).drawSamples(n)


@cache
def pgmpy_sampler(name):
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    from pgmpy.readwrite import BIFReader
    from pgmpy.sampling import BayesianModelSampling

    return BayesianModelSampling(BIFReader(bif_path(name)).get_model())


def pgmpy_prior(name, n):
    sampler = pgmpy_sampler(name)
    return lambda: sampler.forward_sample(n, show_progress=False)


def weighted_seconds(name, target, evidence, n):
    """The time to an answer with its error bars, or "refused" if there is no answer."""

    def work():
        bnq.Engine(standard(name)).query(f"P({target})", evidence, method="lw", n=n, seed=1)

    try:
        return best_time(work)[0]
    except bnq.UnreliableError:
        return "refused"


def weighting(options):
    questions = {
        name: posterior_question(standard(name), options.rng) for name in SLOW_PEER_NETWORKS
    }
    if has_bnlearn():
        table = Ratios("A posterior by likelihood weighting", "bnlearn cpdist")
        for name, share in product(options.networks, (0.05, 0.5)):
            target, evidence = posterior_question(standard(name), options.rng, share)
            n = short_and_long(name)[1]
            listed = ", ".join(f'"{variable}"="{state}"' for variable, state in evidence.items())
            work = f'cpdist(bn, nodes="{target}", evidence=list({listed}), method="lw", n={n})'
            try:
                peer_time = bnlearn_seconds(name, work)
            except subprocess.CalledProcessError:
                peer_time = "failed"
            bnq_time = weighted_seconds(name, target, evidence, n)
            table.add(f"{name}, {n:,}, {share:.0%} of the leaves", bnq_time, peer_time)
        table.close()
    for peer, sampler in (("pyAgrum", pyagrum_weighting), ("pgmpy", pgmpy_weighting)):
        table = Ratios("A posterior by likelihood weighting", peer)
        for name in SLOW_PEER_NETWORKS:
            work = sampler(name, *questions[name], 20_000)
            bnq_time = weighted_seconds(name, *questions[name], 20_000)
            table.add(f"{name}, 20,000", bnq_time, best_time(work)[0])
        table.close()


def pyagrum_sampling(kind, model, evidence, samples, seconds=1e9):
    """One of pyAgrum's samplers, stopped by nothing but the count or the time."""
    inference = kind(model)
    inference.setEvidence(evidence)
    inference.setEpsilon(0)
    inference.setMinEpsilonRate(0)
    inference.setMaxIter(samples)
    inference.setMaxTime(seconds)
    return inference


def pyagrum_weighting(name, target, evidence, n):
    import pyagrum

    model = to_pyagrum(standard(name))

    def work():
        inference = pyagrum_sampling(pyagrum.WeightedSampling, model, evidence, n)
        inference.makeInference()
        return inference.posterior(target)

    return work


def pgmpy_weighting(name, target, evidence, n):
    sampler, findings = pgmpy_sampler(name), list(evidence.items())
    return lambda: sampler.likelihood_weighted_sample(findings, n, show_progress=False)


def largest_error(marginals, exact):
    return max(abs(p - q) for name in exact for p, q in zip(marginals[name], exact[name].values()))


def gibbs(options):
    """Each tool's runs double in length until every marginal is within the error."""
    table = Ratios(f"Gibbs: time to a largest error of {GIBBS_ERROR}", "pyAgrum")
    notes = []
    for name in ("alarm", "hepar2"):
        network = standard(name)
        evidence = draw_evidence(network, options.rng)
        exact = bnq.Engine(network).query("P(*)", evidence).marginals
        bnq_time = sorted(bnq_gibbs_seconds(network, evidence, exact, seed) for seed in range(5))[2]
        peer_time, error = pyagrum_gibbs_seconds(network, evidence, exact)
        table.add(name, bnq_time, peer_time)
        if error > GIBBS_ERROR:
            notes.append(f"On {name} pyAgrum was stopped at an error of {error:.3f}.")
    table.close()
    if notes:
        notes.append("Those ratios are lower bounds.")
    print("bnq's time is the median of five seeds.", *notes)


def bnq_gibbs_seconds(network, evidence, exact, seed):
    for n in (10_000 << doubling for doubling in range(12)):
        start = time.perf_counter()
        marginals = (
            bnq.Engine(network).query("P(*)", evidence, method="gibbs", n=n, seed=seed).marginals
        )
        seconds = time.perf_counter() - start
        if largest_error({name: p.values() for name, p in marginals.items()}, exact) <= GIBBS_ERROR:
            return seconds
    raise RuntimeError("Gibbs sampling never reached the error")


def pyagrum_gibbs_seconds(network, evidence, exact):
    import pyagrum

    model = to_pyagrum(network)
    for allowed in (GIBBS_PATIENCE / 2**halvings for halvings in (4, 3, 2, 1, 0)):
        start = time.perf_counter()
        inference = pyagrum_sampling(pyagrum.GibbsSampling, model, evidence, 10**9, allowed)
        inference.makeInference()
        seconds = time.perf_counter() - start
        error = largest_error({name: inference.posterior(name).tolist() for name in exact}, exact)
        if error <= GIBBS_ERROR:
            break
    return seconds, error


def csv_file(options):
    path = SCRATCH / "rows.csv"
    seconds, peak = whole_process(BNQ, "sample", bif_path("alarm"), "-n", CSV_ROWS, "-o", path)
    size = path.stat().st_size
    path.unlink()
    table = Ratios(f"{CSV_ROWS:,} alarm rows to a CSV file", "bnlearn rbn, write.csv")
    work = f'write.csv(rbn(bn, {CSV_ROWS // 20}), "{path}", row.names=FALSE, quote=FALSE)'
    table.add(
        "alarm", seconds, 20 * bnlearn_seconds("alarm", work, 1) if has_bnlearn() else "absent"
    )
    print(
        f"\nbnq's time is the whole command's: {size / 1e9:.1f} GB, with {peak / 1e6:.0f} MB of "
        "memory at the peak. bnlearn's is 20 times that of a twentieth of the rows."
    )


def effective_rate(network, evidence, method, **budget):
    """Effective samples a second, making the proposal included, and the share that is effective."""
    n = 100_000
    start = time.perf_counter()
    engine = bnq.Engine(network, **budget)
    solver, known = engine._given(None)[0], engine._given(evidence)[1]
    run = SamplerRun(solver, known, make_sampler(solver, method, known, ()), seed=1)
    blocks = run.digests(n, lambda batch, rng: batch.log_weights)
    size = effective_size(np.concatenate(list(blocks)))
    return size / (time.perf_counter() - start), size / n


def guided(options):
    print("\n## Effective samples a second, given the least likely of 20 cases on every leaf\n")
    print_row(
        "Network",
        "lw",
        "Effective",
        "guided",
        "Ratio",
        f"guided in {SMALL_MEMORY}",
        "Effective",
        "Ratio",
    )
    print_row(*["---"] * 8)
    for name in UNLIKELY_NETWORKS:
        network = standard(name)
        engine = bnq.Engine(network)
        cases = [draw_evidence(network, options.rng, share=1) for _ in range(20)]
        evidence = min(cases, key=lambda case: engine.query("P(*)", case).log_evidence)
        plain, plain_share = effective_rate(network, evidence, "lw")
        full = effective_rate(network, evidence, "guided")[0]
        small, share = effective_rate(network, evidence, "guided", memory=SMALL_MEMORY)
        ratios = [
            f"{rate / plain:,.1f}×" if plain else "no lw sample fits" for rate in (full, small)
        ]
        print_row(
            name,
            f"{plain:,.0f}",
            f"{plain_share:.2%}",
            f"{full:,.0f}",
            ratios[0],
            f"{small:,.0f}",
            f"{share:.1%}",
            ratios[1],
        )


PARTS = {"prior": prior, "lw": weighting, "gibbs": gibbs, "csv": csv_file, "guided": guided}

if __name__ == "__main__":
    chosen = command_line("Sampling", NETWORKS, PARTS)
    for part in chosen.parts:
        PARTS[part](chosen)
