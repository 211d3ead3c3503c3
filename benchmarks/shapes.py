"""Generated networks of awkward shapes. Each function gives a network, a target and evidence."""

import numpy as np

from bnq import Network, NoisyMax, Variable

BINARY = ("yes", "no")


def from_parents(parents, rng, sizes=None):
    sizes = sizes or [2] * len(parents)
    states = {size: tuple(f"s{i}" for i in range(size)) for size in set(sizes)}
    return Network(
        Variable(
            f"V{node}",
            states[sizes[node]],
            tuple(f"V{parent}" for parent in above),
            rng.dirichlet(np.ones(sizes[node]), [sizes[parent] for parent in above]),
        )
        for node, above in enumerate(parents)
    )


def grid(rng, side=20):
    parents = [
        [row * side + column - step for step, edge in ((1, column), (side, row)) if edge]
        for row in range(side)
        for column in range(side)
    ]
    return from_parents(parents, rng), "V0", {f"V{side * side - 1}": "s0"}


def chain(rng, length=100_000):
    parents = [[node - 1] if node else [] for node in range(length)]
    return from_parents(parents, rng), "V0", {f"V{length - 1}": "s0"}


def naive_bayes(rng, features=10_000):
    network = from_parents([[]] + [[0]] * features, rng)
    return network, "V0", {f"V{node}": "s0" for node in range(1, features, 10)}


def many_states(rng, states=1000):
    network = from_parents([[], [0], [1], [1], [1]], rng, [20, states, 2, 3, 50])
    return network, "V1", {"V2": "s0", "V4": "s7"}


def noisy_layers(rng, causes=100, effects=200, most=10):
    """Each effect has up to `most` causes; ten effects are seen to be present and forty absent."""
    variables = [Variable(f"C{i}", BINARY, (), np.array([0.02, 0.98])) for i in range(causes)]
    for effect in range(effects):
        parents = rng.choice(causes, rng.integers(most // 3, most + 1), replace=False)
        rows = tuple(np.array([[p, 1 - p], [0, 1]]) for p in rng.uniform(0.1, 0.9, len(parents)))
        noisy = NoisyMax(1, rows, np.array([0.01, 0.99]))
        variables.append(
            Variable(f"E{effect}", BINARY, tuple(f"C{i}" for i in parents), None, noisy)
        )
    return Network(variables), "C0", {f"E{i}": BINARY[i >= 10] for i in range(50)}


SHAPES = {shape.__name__: shape for shape in (grid, chain, naive_bayes, many_states, noisy_layers)}
