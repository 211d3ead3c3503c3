"""All marginals and ln Z for each UAI problem in a folder: NAME.uai(.gz) with NAME.uai.evid."""

import sys
from pathlib import Path

from benchmarks.exact import BNQ, whole_process
from benchmarks.harness import duration, print_row


def main(folder):
    print_row("Problem", "Whole process", "Peak memory")
    print_row(*["---"] * 3)
    for findings in sorted(Path(folder).glob("*.uai.evid")):
        plain = findings.with_suffix("")
        network = plain if plain.exists() else findings.with_suffix(".gz")
        options = "--evidence", findings, "--memory", "4GiB", "--json"
        seconds, peak = whole_process(BNQ, "query", network, *options)
        print_row(plain.stem, duration(seconds), f"{peak >> 20:,} MiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
