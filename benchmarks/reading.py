"""Reading each format beside pyAgrum, YAML beside BIF, and growth with the size of the file."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
import pyagrum

import bnq
from benchmarks import harness

SHARED_FORMATS = ("bif", "xmlbif", "net", "xdsl", "uai")


def saved(network, name, format):
    path = harness.SCRATCH / f"{name}-saved.{'bifxml' if format == 'xmlbif' else format}"
    bnq.save(network, path, format)
    return path


def check_same_tables(network, model, format):
    """pyAgrum reads at single precision, and XDSL and UAI with the parents in its own order."""
    for node, variable in enumerate(network.variables):
        theirs = model.cpt(node if format == "uai" else variable.name).toarray()
        np.testing.assert_allclose(np.sort(theirs, None), np.sort(variable.table, None), atol=1e-5)


def against_pyagrum(names, format):
    ratios = harness.Ratios(f"Reading {format.upper()}", "pyAgrum")
    for name in names:
        path = harness.bif_path(name)
        if format != "bif":
            path = saved(harness.standard(name), name, format)
        ours, network = harness.best_time(partial(bnq.load, path), seconds=0.1)
        try:
            theirs, model = harness.best_time(partial(pyagrum.loadBN, str(path)), seconds=0.1)
        except (pyagrum.GumException, SyntaxError):
            ratios.add(name, ours, "cannot read it")
            continue
        check_same_tables(network, model, format)
        ratios.add(name, ours, theirs)
    ratios.close()
    # On smaller networks both take a fraction of a millisecond, which is mostly a fixed cost.
    larger = harness.STANDARD[harness.STANDARD.index("alarm") :]
    ratios.ratios = {name: ratio for name, ratio in ratios.ratios.items() if name in larger}
    if ratios.ratios:
        print("\nFrom alarm up:", end="")
        ratios.close()


def yaml_against_bif(names):
    ratios = harness.Ratios("Reading YAML (a ratio of 0.33 is three times as long)", "bnq on BIF")
    for name in names:
        paths = saved(harness.standard(name), name, "yaml"), harness.bif_path(name)
        ratios.add(name, *[harness.best_time(partial(bnq.load, p), seconds=0.1)[0] for p in paths])
    ratios.close()


def chain(length):
    table = np.array([[0.9, 0.1], [0.2, 0.8]])
    links = [bnq.Variable(f"X{i}", ("a", "b"), (f"X{i - 1}",), table) for i in range(1, length)]
    return bnq.Network([bnq.Variable("X0", ("a", "b"), (), table[0]), *links])


def copies(network, count):
    return bnq.Network(
        v._replace(name=f"{v.name}_{i}", parents=tuple(f"{parent}_{i}" for parent in v.parents))
        for i in range(count)
        for v in network.variables
    )


def growth():
    print("\n## Growth\n")
    harness.print_row("Input", "Format", "File", "Time", "Peak memory")
    harness.print_row(*["---"] * 5)
    inputs = {f"chain of {length:,}": partial(chain, length) for length in (10_000, 100_000)}
    inputs |= {f"diabetes × {n}": partial(copies, harness.standard("diabetes"), n) for n in (1, 10)}
    for name, make in inputs.items():
        network = make()
        for format in ("bif", "yaml"):
            path = saved(network, "growth", format)
            seconds, _ = harness.best_time(partial(bnq.load, path))
            tracemalloc.start()
            bnq.load(path)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            size = f"{path.stat().st_size / 1e6:.1f} MB"
            harness.print_row(name, format, size, harness.duration(seconds), f"{peak / 1e6:.0f} MB")


if __name__ == "__main__":
    options = harness.command_line("Reading networks", parts=(*SHARED_FORMATS, "yaml", "growth"))
    warnings.simplefilter("ignore", bnq.BnqWarning)
    for part in options.parts:
        if part == "growth":
            growth()
        elif part == "yaml":
            yaml_against_bif(options.networks)
        else:
            against_pyagrum(options.networks, part)
