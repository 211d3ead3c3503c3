import threading

import pytest

import bnq
from bnq.runtime.budget import Budget, Deadline, current_deadline
from bnq.runtime.executor import map_blocks

ROWS = {"a": [0.9, 0.1], "b": [0.2, 0.8]}


def given(parent, **keys):
    rows = {f"{parent}={state}": row for state, row in ROWS.items()}
    return {"states": list(ROWS), "p": rows, **keys}


def lagged(lag):
    return bnq.from_dict({"variables": {"X": given(f"X@t-{lag}", start=[0.5, 0.5])}})


def test_a_lag_that_would_pass_the_memory_budget_is_refused_before_any_row():
    with pytest.raises(bnq.BudgetError, match="16,777,216 joint states"):
        bnq.Engine(lagged(24)).track({"X": ["a"]}, "X")


def test_a_slow_lag_is_announced():
    with pytest.warns(bnq.BnqWarning, match="1,048,576 joint states .* slow"):
        bnq.Engine(lagged(20)).track({"X": ["a"]}, "X")


def test_a_step_beyond_a_terminal_variable_says_how_to_reach_it():
    variables = {"X": given("X@t-1", start=[0.5, 0.5]), "End": given("X", terminal=True)}
    engine = bnq.Engine(bnq.from_dict({"steps": 3, "variables": variables}))
    with pytest.raises(bnq.QueryError, match="Step 5 lies beyond this network's 3 steps"):
        engine.query("P(End | X@5=a)")


def test_an_interruption_ends_the_blocks_that_are_running():
    """A long sequence is one block, so Ctrl-C must not wait for its end."""
    has_begun, was_told = threading.Event(), threading.Event()

    def work(_, block):
        has_begun.set()
        for _ in range(1000):
            if current_deadline().remaining() < 0:
                was_told.set()
            was_told.wait(0.01)

    def blocks():
        yield from range(2)
        has_begun.wait()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Deadline(None):
        list(map_blocks(work, None, blocks(), Budget(jobs=2)))
    assert was_told.is_set()


def test_sequences_are_numbered_afresh_after_an_abandoned_pass():
    network = bnq.from_dict({"variables": {"X": given("X@t-1", start=[0.5, 0.5])}})
    stream = bnq.Engine(network).sample_stream(140_000, steps=2, seed=1)
    assert len(next(iter(stream))) < 280_000
    assert next(iter(stream))["_sequence"][:3].to_pylist() == [0, 0, 1]
