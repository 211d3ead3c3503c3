"""The cost of plans, which is counted and so the same on every machine; and what fits a budget."""

import numpy as np
import pytest
from pytest import approx

import bnq
from bnq.exact.planning.plan import UP, UP_AND_DOWN
from bnq.exact.planning.planner import best_plan
from bnq.exact.planning.shape import Shape
from bnq.exact.planning.slicing import sliced_to_fit
from bnq.runtime.budget import Budget
from tests.generators import grid, network_from_parents


def shape_of(network):
    return Shape(network.graph.scopes, network.graph.sizes)


def tangle(seed):
    rng = np.random.default_rng(seed)
    return network_from_parents([rng.permutation(n)[:2].tolist() for n in range(150)])


def test_a_grid_gets_a_plan_of_about_its_treewidth():
    plan = best_plan(shape_of(grid(20)), UP, Budget())
    assert max(plan.result_sizes) <= 2**22


@pytest.mark.parametrize("seed", range(3))
def test_the_search_beats_the_greedy_plan_and_is_repeatable(seed):
    first, second = shape_of(tangle(seed)), shape_of(tangle(seed))
    plan = best_plan(first, UP_AND_DOWN, Budget())
    assert 3 * plan.entries < first.quick_plan.entries
    assert best_plan(second, UP_AND_DOWN, Budget()).tree == plan.tree


def test_a_chain_takes_a_step_for_each_table():
    plan = best_plan(shape_of(network_from_parents([[], *zip(range(999))])), UP, Budget())
    assert (len(plan.steps), max(plan.result_sizes)) == (1000, 2)


def test_slices_fit_and_repeat_little_work():
    whole = best_plan(shape_of(grid(10, size=3)), UP, Budget())
    slices = sliced_to_fit(whole, UP, Budget(memory=whole.memory(UP) // 8))
    assert slices.fixed and slices.plan.memory(UP) <= whole.memory(UP) // 8
    assert slices.slice_count * slices.plan.entries < 10 * whole.entries


@pytest.mark.filterwarnings("ignore::bnq.BnqWarning")
def test_what_a_query_can_do_in_little_memory_the_other_commands_can_too():
    network, seen = grid(8, size=3), {"V63": "s0"}
    small, ample = bnq.Engine(network, memory="64KiB"), bnq.Engine(network)
    for ask in (
        lambda engine: engine.query("P(V0=s0)", seen, explain=True).p,
        lambda engine: engine.rank("V54", seen).ranking[0].bits,
        lambda engine: engine.sensitivity("P(V54=s0)", seen, top=1).parameters[0].derivative,
        lambda engine: (
            bnq.fit({"V63": ["s0"]}, network, iterations=1, memory=engine.budget.memory)[
                "V62"
            ].table
        ),
    ):
        assert ask(small) == approx(ask(ample))
    drawn = [s for rows in small.sample_stream(2000, seen, seed=1) for s in rows["V62"].to_pylist()]
    assert drawn.count("s0") / 2000 == approx(ample.query("P(V62=s0)", seen).p, abs=0.05)
