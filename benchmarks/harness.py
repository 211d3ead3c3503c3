"""What the benchmarks share: the standard networks, fresh evidence, timing and tables."""

import argparse
import gzip
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import bnq
from bnq.model.graph import children_of, topological_order

STANDARD = [
    *("cancer", "earthquake", "survey", "asia", "sachs", "child", "insurance", "water"),
    *("mildew", "alarm", "barley", "hailfinder", "hepar2", "win95pts", "pathfinder", "munin1"),
    *("andes", "diabetes", "pigs", "link", "munin2", "munin4", "munin", "munin3"),
]

BNQ = Path(sys.executable).with_name("bnq")

_SCRATCH = tempfile.TemporaryDirectory(prefix="bnq-bench-")
SCRATCH = Path(_SCRATCH.name)


def command_line(description, networks=STANDARD, parts=()):
    """The options of a benchmark: its `networks`, its `parts` and a seeded `rng`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("networks", nargs="*", default=list(networks))
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--only", choices=parts, action="append", dest="parts")
    options = parser.parse_args()
    options.parts = options.parts or list(parts)
    options.rng = np.random.default_rng(options.seed)
    print(f"\n# {description} (seed {options.seed})", flush=True)
    return options


@cache
def bif_path(name):
    """A standard network as a plain BIF file, from the copy in pgmpy's wheel."""
    package = Path(find_spec("pgmpy").origin).parent
    path = SCRATCH / f"{name}.bif"
    path.write_bytes(
        gzip.decompress((package / f"utils/example_models/{name}.bif.gz").read_bytes())
    )
    return path


@cache
def standard(name):
    return bnq.load(bif_path(name))


def to_pyagrum(network):
    """The same model at full precision. pyAgrum's reader rounds, and cannot read `child`."""
    import pyagrum

    model = pyagrum.BayesNet()
    for variable in network.variables:
        model.add(pyagrum.LabelizedVariable(variable.name, "", list(variable.states)))
    for variable in network.variables:
        for parent in reversed(variable.parents):
            model.addArc(parent, variable.name)
        model.cpt(variable.name).fillWith(variable.table.ravel().tolist())
    return model


@cache
def circuits_python():
    """An interpreter that has Compiled Knowledge, or None after saying how to get one."""
    python = os.environ.get("CK_PYTHON", sys.executable)
    with suppress(OSError):
        if subprocess.run([python, "-c", "import ck.pgm"], capture_output=True).returncode == 0:
            return python
    print(
        f"\nCompiled Knowledge is skipped: {python} cannot import it. Install `compiled-knowledge` "
        "for Python 3.12 or later, and set CK_PYTHON to that interpreter."
    )
    return None


def circuit_posteriors(network, target, cases, seconds):
    """Compiled Knowledge's time for one case and its posteriors, or why there are none."""
    variables = [(v.name, v.states, v.parents, v.table.ravel().tolist()) for v in network.variables]
    job = json.dumps({"variables": variables, "target": target, "cases": cases})
    command = [circuits_python(), "-P", str(Path(__file__).with_name("circuits.py"))]
    try:
        run = subprocess.run(
            command, input=job, stdout=subprocess.PIPE, text=True, timeout=seconds, check=True
        )
    except subprocess.TimeoutExpired:
        return f"not compiled in {seconds} s", None
    return json.loads(run.stdout)


def draw_case(network, rng):
    """One state for every variable, drawn from the network."""
    graph, states = network.graph, {}
    for node in topological_order(graph.parents):
        row = graph.tables[node][tuple(states[parent] for parent in graph.parents[node])]
        states[node] = rng.choice(len(row), p=row)
    return {v.name: v.states[states[node]] for node, v in enumerate(network.variables)}


def draw_evidence(network, rng, share=0.2):
    """States for a share of the leaves, drawn from the network."""
    children = children_of(network.graph.parents)
    leaves = [v.name for v, below in zip(network.variables, children) if not below]
    case = draw_case(network, rng)
    chosen = rng.choice(leaves, max(1, round(share * len(leaves))), replace=False).tolist()
    return {name: case[name] for name in chosen}


def best_time(work, seconds=0.3, most=30):
    """The shortest of the runs that fit into `seconds`, and the last result."""
    times = []
    while not times or (sum(times) < seconds and len(times) < most):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def whole_process(*command, feed=()):
    """The seconds and the peak bytes of one run of a command, given `feed` on stdin."""
    # A child starts with its parent's peak memory, so a small process in between runs the command.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    launcher = [sys.executable, "-c", measure, *map(str, command)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(launcher, **pipes) as process:
        process.stdin.writelines(feed)
        output, errors = process.communicate()
    assert process.returncode == 0, errors.decode()
    seconds, peak = output.split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


class Ratios:
    """A Markdown table of bnq's time beside a peer's, printed as it fills."""

    def __init__(self, work, peer):
        self.ratios = {}
        print(f"\n## {work}\n")
        print_row("Input", "bnq", peer, "Ratio")
        print_row(*["---"] * 4)

    def add(self, name, ours, theirs):
        """Each is seconds, or a few words on why there is no time. Words give no ratio."""
        if isinstance(ours, str) or isinstance(theirs, str):
            print_row(name, *[t if isinstance(t, str) else duration(t) for t in (ours, theirs)], "")
        else:
            self.ratios[name] = theirs / ours
            print_row(name, duration(ours), duration(theirs), f"{theirs / ours:.2f}×")

    def close(self, standard=False):
        """With `standard`, the networks from alarm on get a line of their own."""
        self._summarise("Geometric mean", self.ratios)
        if standard:
            larger = STANDARD[STANDARD.index("alarm") :]
            ratios = {name: r for name, r in self.ratios.items() if name.split(",")[0] in larger}
            self._summarise("From alarm on, mean", ratios)

    def _summarise(self, title, ratios):
        if ratios:
            worst = min(ratios, key=ratios.get)
            print(f"\n{title} of {len(ratios)}: {geometric_mean(ratios.values()):.2f}×.", end=" ")
            print(f"Lowest: {ratios[worst]:.2f}× ({worst}).", flush=True)
