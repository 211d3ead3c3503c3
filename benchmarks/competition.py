"""All marginals and ln Z for each UAI problem in a folder: NAME.uai(.gz) with NAME.uai.evid."""

import argparse
from pathlib import Path

from benchmarks.harness import BNQ, Ratios, duration, print_row, whole_process


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("problems", nargs="*", default=["*"])
    parser.add_argument("--beside", help="the `bnq` command of another version, to compare with")
    options = parser.parse_args()
    print_row("Problem", "Whole process", "Peak memory")
    print_row(*["---"] * 3)
    times = {}
    paths = [path for name in options.problems for path in options.folder.glob(f"{name}.uai.evid")]
    for findings in sorted(paths):
        plain = findings.with_suffix("")
        network = plain if plain.exists() else findings.with_suffix(".gz")
        arguments = "query", network, "--evidence", findings, "--memory", "4GiB", "--json"
        seconds, peak = whole_process(BNQ, *arguments)
        print_row(plain.stem, duration(seconds), f"{peak >> 20:,} MiB")
        if options.beside:
            times[plain.stem] = seconds, whole_process(options.beside, *arguments)[0]
    if times:
        table = Ratios("Whole process", "The other version")
        for name, pair in times.items():
            table.add(name, *pair)
        table.close()


if __name__ == "__main__":
    main()
