"""The best assignment needs no P(evidence), and is given even where that is past the budget."""

import json
import math
import pickle

import numpy as np
from pytest import approx

import bnq
from bnq.exact import Solver
from tests.generators import grid


def easy_to_maximise_and_hard_to_sum():
    rows = np.array([[[0.99, 0.01], [0.6, 0.4]], [[0.6, 0.4], [0.3, 0.7]]])
    wide = grid(45)
    variables = [v.with_table(rows[(0,) * (2 - len(v.parents))]) for v in wide.variables]
    return wide.replace(variables=variables)


def test_the_evidence_is_summed_once_and_only_when_it_is_read(monkeypatch):
    calls, joint = [], Solver.joint
    monkeypatch.setattr(Solver, "joint", lambda *job: calls.append(1) or joint(*job))
    answer = bnq.Engine(bnq.load("asia")).query("MPE(smoke=yes)", top=2)
    first, second = answer.assignments
    assert first.assignment["bronc"] == "yes" and first.log_joint > second.log_joint
    assert not calls
    assignment, p, log_joint = first
    assert (answer.log_evidence, p) == approx((math.log(0.5), 2 * math.exp(log_joint)))
    assert pickle.loads(pickle.dumps(answer)).assignments == [(assignment, p, log_joint), second]
    assert len(calls) == 1


def test_past_the_budget_the_command_still_gives_the_assignment(bnq_cli):
    bnq.save(easy_to_maximise_and_hard_to_sum(), "wide.bif")
    command = "query", "wide.bif", "MPE(V2024=s0)"
    answer = json.loads(bnq_cli(*command, "--json").stdout)
    (best,) = answer["assignments"]
    assert (answer["log_evidence"], best["p"]) == (None, None)
    assert best["log_joint"] == approx(2025 * math.log(0.99))
    assert set(best["assignment"].values()) == {"s0"}
    assert "past the budget" in bnq_cli(*command).stdout
    assert bnq_cli(*command, "--format", "csv").stdout.count("\n") == 2025
