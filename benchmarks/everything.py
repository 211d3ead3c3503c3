"""Every command and Python call, on a tiny network, a large standard one and generated ones."""

import json
import subprocess
import time
import warnings

import pyarrow.parquet

import bnq
from benchmarks.harness import (
    BNQ,
    SCRATCH,
    command_line,
    draw_evidence,
    duration,
    print_row,
    standard,
)
from benchmarks.shapes import SHAPES

ROWS = 1000
TIMEOUT = 20


def calls(network, path, target, other, evidence, cases):
    """Each job's name, its Python call and its command line."""
    given = ["--evidence", SCRATCH / "evidence.json", "--timeout", TIMEOUT]
    posterior, first = f"P({target})", f"P({target}={network[target].states[0]})"

    def engine():
        return bnq.Engine(network, timeout=TIMEOUT)

    def query(text, method="exact"):
        command = ["query", path, text, "-m", method, "--seed", 1, *given]
        return lambda: engine().query(text, evidence, method=method, seed=1), command

    return {
        "check": (lambda: bnq.check(path), ["check", path]),
        "convert": (lambda: bnq.dumps(network), ["convert", path]),
        "show": (lambda: bnq.show(network), ["show", path]),
        "dsep": (lambda: bnq.dsep(network, target, other), ["dsep", path, target, other]),
        "one posterior": query(posterior),
        "`P(*)`": query("P(*)"),
        "`MPE()`": query("MPE()"),
        "`-m lw`": query(posterior, "lw"),
        "`-m gibbs`": query(posterior, "gibbs"),
        "`-m guided`": query(posterior, "guided"),
        "sample": (lambda: engine().sample(ROWS, seed=1), ["sample", path, "-n", ROWS]),
        "rank": (lambda: engine().rank(target, evidence), ["rank", path, target, *given]),
        "sensitivity": (
            lambda: engine().sensitivity(first, evidence, top=20),
            ["sensitivity", path, first, *given],
        ),
        "draw": (lambda: bnq.draw(network), ["draw", path, "--no-bars"]),
        "score": (
            lambda: engine().score(cases, target),
            ["score", path, cases, "--target", target, "--timeout", TIMEOUT],
        ),
        "fit": (
            lambda: bnq.fit(cases, network, timeout=TIMEOUT),
            ["fit", cases, "--network", path, "--timeout", TIMEOUT],
        ),
    }


def timed(call, command):
    """Python's time and the whole process's time, marked if the job was refused."""
    start = time.perf_counter()
    try:
        call()
    except (bnq.BudgetError, bnq.UnreliableError):
        return f"refused in {duration(time.perf_counter() - start)}"
    middle = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run([BNQ, *map(str, command)], check=True, **quiet)
    return f"{middle - start:.2g} / {time.perf_counter() - middle:.2g}"


def column(name, rng):
    if name in SHAPES:
        network, target, evidence = SHAPES[name](rng)
    else:
        network = standard(name)
        target, evidence = network.variables[0].name, draw_evidence(network, rng)
    other = next(v.name for v in reversed(network.variables) if v.name != target)
    path, cases = SCRATCH / f"{name}.yaml", SCRATCH / f"{name}.parquet"
    bnq.save(network, path)
    (SCRATCH / "evidence.json").write_text(json.dumps(evidence))
    rows = bnq.Engine(network).sample(ROWS, seed=1)
    pyarrow.parquet.write_table(rows.select(rows.column_names[:10_000]), cases)
    jobs = calls(network, path, target, other, evidence, cases)
    return {job: timed(*ways) for job, ways in jobs.items()}


def main():
    options = command_line(__doc__, networks=["asia", "munin", *SHAPES])
    warnings.simplefilter("ignore", bnq.BnqWarning)
    columns = {name: column(name, options.rng) for name in options.networks}
    print("\nSeconds in Python / for the whole command\n")
    print_row("", *columns)
    print_row(*["---"] * (len(columns) + 1))
    for job in next(iter(columns.values())):
        print_row(job, *[times[job] for times in columns.values()])


if __name__ == "__main__":
    main()
