"""How often the samplers' 95% intervals cover the exact value, and how often they refuse."""

import numpy as np

import bnq
from benchmarks.harness import command_line, draw_evidence, print_row, standard

NETWORKS = ("asia", "child", "insurance", "alarm", "hepar2", "win95pts", "hailfinder")
HARD_NETWORKS = ("andes", "pathfinder", "water", "win95pts", "hailfinder", "insurance")
RUNS = 210
SMALL_MEMORY = "60kB"
# Each setting: the method, the share of the leaves that are observed, and the memory allowed.
SETTINGS = {
    "prior": [("prior", 0, None)],
    "rejection": [("rejection", 0.1, None)],
    "lw": [("lw", 0.2, None), ("lw", 1, None)],
    "gibbs": [("gibbs", 0.2, None), ("gibbs", 1, None)],
    "guided": [("guided", 1, None), ("guided", 1, SMALL_MEMORY)],
}
# Nearer to 0 or 1 than this, few samples are expected and the intervals are wide on purpose.
EDGE = 0.01


def flat(distributions):
    return np.array([p for posterior in distributions.values() for p in posterior.values()])


def one_run(network, method, share, memory, rng):
    """The exact marginals and the estimates' errors in standard errors; None for a refusal."""
    evidence = draw_evidence(network, rng, share) if share else None
    exact = flat(bnq.Engine(network).query("P(*)", evidence).marginals)
    engine = bnq.Engine(network, memory=memory, timeout=5 if method == "rejection" else None)
    try:
        answer = engine.query("P(*)", evidence, method=method, seed=int(rng.integers(2**31)))
    except (bnq.UnreliableError, bnq.BudgetError):
        return None
    return exact, np.abs(flat(answer.marginals) - exact) / flat(answer.stderr)


def report(options, method, share, memory):
    is_hard = share == 1 and method != "gibbs"  # Gibbs takes a second on each of those
    networks = [standard(name) for name in (HARD_NETWORKS if is_hard else options.networks)]
    runs = [
        one_run(networks[run % len(networks)], method, share, memory, options.rng)
        for run in range(RUNS)
    ]
    answered = [run for run in runs if run is not None]
    exact, errors = np.concatenate(answered, axis=1) if answered else np.zeros((2, 1))
    inner = (exact > EDGE) & (exact < 1 - EDGE)
    print_row(
        method + (f" in {memory}" if memory else ""),
        f"{share:.0%} of the leaves" if share else "none",
        f"{len(answered)} of {RUNS}",
        f"{np.mean(errors[inner] <= 1.96):.1%}",
        f"{np.mean(errors <= 1.96):.1%}",
        f"{errors.max():.1f}",
    )


if __name__ == "__main__":
    options = command_line("Calibration of P(*) from 10,000 samples", NETWORKS, SETTINGS)
    print()
    between = f"Covered, {EDGE} < p < {1 - EDGE}"
    print_row("Method", "Evidence", "Answered", between, "Covered, all", "Worst, in std. errors")
    print_row(*["---"] * 6)
    for part in options.parts:
        for setting in SETTINGS[part]:
            report(options, *setting)
