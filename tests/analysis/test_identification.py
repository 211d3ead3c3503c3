"""The graph criteria behind the guard on do(), against brute force on small random graphs."""

from itertools import combinations, product

import numpy as np
import pytest

from bnq.analysis.causes.directions import PartlyDirected
from bnq.analysis.causes.effects import CausalEffect
from bnq.analysis.causes.equivalence import settled_arrows
from bnq.analysis.causes.identification import hidden_obstacles
from bnq.model.graph import topological_order


def random_effect(rng, nodes):
    nodes, treated, given = (
        list(map(int, rng.permutation(nodes))),
        rng.integers(1, 3),
        rng.integers(3),
    )
    rest = nodes[1 + treated :]
    return CausalEffect(
        frozenset(nodes[:1]), frozenset(nodes[1 : 1 + treated]), frozenset(rest[:given])
    )


def joint_of(tables, parents, left_out=()):
    operands = []
    for node, table in enumerate(tables):
        operands += [np.ones_like(table) if node in left_out else table, [*parents[node], node]]
    return np.einsum(*operands, list(range(len(tables))))


def value_of(effect, tables, parents):
    """With every variable of the effect in its first state."""
    joint = joint_of(tables, parents, effect.treatments)

    def chance(nodes):
        return joint[tuple(0 if n in nodes else slice(None) for n in range(len(tables)))].sum()

    known = effect.treatments | effect.given
    return chance(known | effect.outcomes) / chance(known)


@pytest.mark.parametrize("seed", range(150))
def test_an_effect_is_identified_if_the_measured_joint_fixes_it(seed):
    """Its gradient is then a combination of those of the measured joint's entries."""
    rng, hidden, count = np.random.default_rng(seed), {0, 1, 2}, 7
    parents = [[], [], [0] if rng.random() < 0.3 else []]
    parents += [[p for p in range(3, n) if rng.random() < 0.6] for n in range(3, count)]
    for node in hidden:
        for child in rng.choice(range(3, count), 2, replace=False):
            parents[child].append(node)
    sizes = [3 if node in hidden else 2 for node in range(count)]
    shapes = [[sizes[n] for n in (*above, node)] for node, above in enumerate(parents)]
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    effect = random_effect(rng, range(3, count))

    def measured_and_effect(logits):
        tables = [np.exp(part).reshape(s) for part, s in zip(np.split(logits, ends[:-1]), shapes)]
        tables = [table / table.sum(-1, keepdims=True) for table in tables]
        return np.append(
            joint_of(tables, parents).sum((0, 1, 2)), value_of(effect, tables, parents)
        )

    logits = rng.normal(size=ends[-1])
    slopes = np.array(
        [measured_and_effect(logits + 1e-20j * e).imag * 1e20 for e in np.eye(ends[-1])]
    )
    weights = np.linalg.lstsq(slopes[:, :-1], slopes[:, -1], rcond=1e-11)[0]
    is_identified = abs(slopes[:, :-1] @ weights - slopes[:, -1]).max() < 1e-10
    assert (not hidden_obstacles(parents, hidden, effect)) == is_identified


def colliders(parents):
    return {
        (a, b, child)
        for child, above in enumerate(parents)
        for a, b in combinations(sorted(above), 2)
        if a not in parents[b] and b not in parents[a]
    }


@pytest.mark.parametrize("seed", range(300))
def test_an_effect_hangs_on_a_direction_if_equivalent_graphs_disagree(seed):
    rng, count = np.random.default_rng(seed), 5
    parents = [[p for p in range(node) if rng.random() < 0.6] for node in range(count)]
    arrows = [(parent, child) for child, above in enumerate(parents) for parent in above]
    given = {arrow for arrow in arrows if rng.random() < 0.25}
    joint = joint_of([rng.dirichlet([1, 1], [2] * len(above)) for above in parents], parents)
    effect, values = random_effect(rng, range(count)), []
    for choice in product(*[[a] if a in given else [a, a[::-1]] for a in arrows]):
        other = [[p for p, child in choice if child == node] for node in range(count)]
        if len(topological_order(other)) == count and colliders(other) == colliders(parents):
            families = [np.einsum(joint, range(count), [*p, n]) for n, p in enumerate(other)]
            values.append(value_of(effect, [f / f.sum(-1, keepdims=True) for f in families], other))
    open_arrows = set(arrows) - settled_arrows(parents, lambda *arrow: arrow in given)
    deciding = PartlyDirected(parents, open_arrows).deciding_arrows(effect)
    assert bool(deciding) == (np.ptp(values) > 1e-12)
