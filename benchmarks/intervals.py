"""How often `data_interval` holds the truth, for networks fitted to cases from known ones."""

import warnings

import numpy as np

import bnq
from benchmarks.harness import command_line, print_row, standard

NETWORKS = ("asia", "sachs", "child", "insurance", "random")
# The rows, the share of cells that are empty, and the tables that each network gets.
SETTINGS = {"few": (80, 0, 20), "many": (5000, 0, 10), "gaps": (1000, 0.4, 8)}
COMMANDS = ("fit", "learn")
QUERIES = 20  # for each table
CONFOUNDERS = dict(zip("ABCDEF", (2, 2, 4, 4, 3, 3)))
EFFECT = "P(Y=s1 | do(T=s1)) - P(Y=s1 | do(T=s0))"


def variable(name, parents, table):
    return bnq.Variable(name, [f"s{state}" for state in range(table.shape[-1])], parents, table)


def random_network(rng):
    """Ten variables with up to three parents, and rows that follow no pattern."""
    sizes, variables = rng.integers(2, 5, 10), []
    for node, size in enumerate(sizes):
        parents = rng.choice(node, min(node, rng.integers(4)), replace=False)
        table = rng.dirichlet(np.ones(size), sizes[parents])
        variables.append(variable(f"V{node}", [f"V{parent}" for parent in parents], table))
    return bnq.Network(variables)


def confounded_network(rng, interaction):
    """A treatment and an outcome, whose log-odds also have a term for each pair of parents."""

    def logistic(sizes, level, slopes):
        places = np.meshgrid(*[np.linspace(-1, 1, size) for size in sizes], indexing="ij")
        log_odds = level + sum(slope * place for slope, place in zip(slopes, places))
        for position, place in enumerate(places):
            log_odds += sum(rng.normal(0, interaction) * place * p for p in places[:position])
        chance = 1 / (1 + np.exp(-log_odds))
        return np.stack([1 - chance, chance], -1)

    sizes, slopes = list(CONFOUNDERS.values()), rng.uniform(0.2, 0.6, 6)
    roots = [variable(n, [], rng.dirichlet(np.full(k, 8))) for n, k in CONFOUNDERS.items()]
    treatment = variable("T", list(CONFOUNDERS), logistic(sizes, -0.5, slopes))
    outcome = logistic([2, *sizes], -1, [rng.choice([0, 0.3, 0.8]), *rng.permutation(slopes)])
    return bnq.Network([*roots, treatment, variable("Y", ["T", *CONFOUNDERS], outcome)])


def cases_from(truth, rows, empty_share, rng):
    cases = bnq.Engine(truth).sample(rows, seed=int(rng.integers(1 << 30))).to_pandas()
    cases = cases[[v.name for v in truth.variables]].astype(str)
    return cases.mask(rng.random(cases.shape) < empty_share)


def made_by(command, cases, truth):
    """From the true arrows, and none of the true numbers."""
    if command == "learn":
        arrows = [(parent, v.name) for v in truth.variables for parent in v.parents]
        varied = set(cases.columns[cases.nunique() > 1])
        return bnq.learn(cases, require=[arrow for arrow in arrows if varied >= set(arrow)])
    blank = [
        bnq.Variable(v.name, v.states, v.parents, np.full(v.table.shape, 1 / len(v.states)))
        for v in truth.variables
    ]
    return bnq.fit(cases, bnq.Network(blank))


def random_queries(truth, rng):
    """Each asks for any state, given up to three findings from a case."""
    for _, case in cases_from(truth, QUERIES, 0, rng).iterrows():
        target, *seen = rng.choice(case.index, rng.integers(1, 5), replace=False).tolist()
        findings = ", ".join(f'{name}="{case[name]}"' for name in seen)
        yield f'P({target}="{rng.choice(truth[target].states)}"{" | " if seen else ""}{findings})'


def judged(network, truth, queries):
    """For each query, whether its interval holds the truth, and the interval's width."""
    engine, oracle = bnq.Engine(network), bnq.Engine(truth)
    for query in queries:
        try:
            low, high = engine.query(query).data_interval
        except bnq.QueryError:  # `learn` knows only the states that it has seen.
            continue
        answer = oracle.query(query)
        value = answer.value if query == EFFECT else answer.p
        yield low - 1e-9 <= value <= high + 1e-9, high - low


def print_coverage(title, results):
    cells = [f"{np.mean(r, 0)[0]:.1%} of {len(r)}, {np.mean(r, 0)[1]:.3f} wide" for r in results]
    print_row(title, *cells)


def on_networks(names, rows, empty_share, tables, rng):
    title, overall = f"{rows:,} rows, {empty_share:.0%} empty", ([], [])
    for name in names:
        results = ([], [])
        for _ in range(tables):
            truth = random_network(rng) if name == "random" else standard(name)
            cases = cases_from(truth, rows, empty_share, rng)
            queries = list(random_queries(truth, rng))
            for command, judgements in zip(COMMANDS, results):
                judgements += judged(made_by(command, cases, truth), truth, queries)
        print_coverage(f"{name}, {title}", results)
        for pooled, judgements in zip(overall, results):
            pooled += judgements
    print_coverage(f"**all, {title}**", overall)


def on_effects(interaction, rng):
    title, overall = f"an effect {'with' if interaction else 'without'} interactions", ([], [])
    for rows in (300, 1500, 20_000):
        results = ([], [])
        for _ in range(100):
            truth = confounded_network(rng, interaction)
            cases = cases_from(truth, rows, 0, rng)
            for command, judgements in zip(COMMANDS, results):
                judgements += judged(made_by(command, cases, truth), truth, [EFFECT])
        print_coverage(f"{title}, {rows:,} rows", results)
        for pooled, judgements in zip(overall, results):
            pooled += judgements
    print_coverage(f"**{title}**", overall)


def main():
    options = command_line(__doc__, NETWORKS, [*SETTINGS, "effect"])
    warnings.simplefilter("ignore", bnq.BnqWarning)
    print_row("Cases", *COMMANDS)
    print_row("---", "---", "---")
    for part in options.parts:
        if part == "effect":
            on_effects(0, options.rng)
            on_effects(0.25, options.rng)
        else:
            on_networks(options.networks, *SETTINGS[part], options.rng)


if __name__ == "__main__":
    main()
