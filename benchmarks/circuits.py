"""Times Compiled Knowledge, in an interpreter of its own, since it needs Python 3.12 or later.

It reads a network, a target and some cases as JSON, and writes the seconds for one case and each
case's posterior. Compiling is not timed, and the circuit is made for that one target.
"""

import json
import sys
import time


def main():
    from ck.pgm import PGM
    from ck.pgm_circuit.marginals_program import MarginalsProgram
    from ck.pgm_compiler import DEFAULT_PGM_COMPILER

    job, model = json.load(sys.stdin), PGM()
    variables = {name: model.new_rv(name, states) for name, states, _, _ in job["variables"]}
    for name, _, parents, entries in job["variables"]:
        factor = model.new_factor(*[variables[member] for member in (*parents, name)])
        table = factor.set_dense()
        for states, entry in zip(table.instances(), entries, strict=True):
            table[states] = entry
    target = variables[job["target"]]
    program = MarginalsProgram(DEFAULT_PGM_COMPILER(model), [target])
    indicators = {
        (name, state): variable(state)
        for name, variable in variables.items()
        for state in variable.states
    }
    times = []
    for _ in range(3):
        start = time.perf_counter()
        posteriors = [
            program.marginal_for_rv(target, [indicators[pair] for pair in case.items()]).tolist()
            for case in job["cases"]
        ]
        times.append((time.perf_counter() - start) / len(job["cases"]))
    json.dump([min(times), posteriors], sys.stdout)


if __name__ == "__main__":
    sys.setrecursionlimit(100_000)
    main()
