import json

import pytest

from bnq import Engine, load
from bnq.render.blocks import TableBlock
from bnq.render.results.traces import trace_blocks
from tests.sampling.networks import many_causes

EVIDENCE = "Sprinkler=true, WetGrass=true"
METHODS = ["rejection", "lw", "gibbs", "guided"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(4))
def test_the_sample_explained_is_the_first_one_drawn(method, seed):
    engine = Engine(load("sprinkler"))
    answer = engine.query("P(*)", EVIDENCE, method=method, n=500, seed=seed, explain=True)
    row = engine.sample(500, EVIDENCE, method=method, seed=seed).to_pylist()[0]
    states = {name: s for step in answer.explanation.steps for name, s in step.states.items()}
    assert {"Cloudy", "Rain"} <= states.keys()
    assert states.items() <= row.items()
    assert answer.explanation.log_weight == row.get("_log_weight")
    assert (
        answer.marginals
        == engine.query("P(*)", EVIDENCE, method=method, n=500, seed=seed).marginals
    )


def test_a_gibbs_move_has_its_chance_given_the_blanket():
    engine = Engine(load("food_web"))
    walk = engine.query("P(A | H=h)", method="gibbs", seed=1, explain=True).explanation
    assert len(walk.steps) > 1
    for step in walk.steps:
        event = ", ".join(f"{name}={state}" for name, state in step.states.items())
        assert step.p == pytest.approx(engine.query(f"P({event} | H=h)", step.given).p)


@pytest.mark.parametrize("method", METHODS)
def test_hidden_links_never_show(method):
    answer = Engine(many_causes(4, 0.3)).query("P(C0 | Effect=yes)", method=method, explain=True)
    steps = json.loads(json.dumps(answer.to_dict()))["explanation"]["steps"]
    names = {name for step in steps for name in step["states"] | step["given"]}
    assert {"C0", "C1", "C2", "C3"} <= names <= {"C0", "C1", "C2", "C3", "Effect"}


def test_the_textbook_weight_is_printed(bnq_cli):
    query = f"P(Rain | do(Cloudy=true), do(Rain=true), {EVIDENCE})"
    output = bnq_cli("query", "sprinkler", query, "-m", "lw", "--explain").stdout
    assert "WetGrass=true given Sprinkler=true, Rain=true" in output
    assert "weight 0.0990" in output


@pytest.mark.parametrize("method", ["prior", *METHODS])
def test_unneeded_variables_are_named(bnq_cli, method):
    output = bnq_cli("query", "sprinkler", "P(Rain)", "-m", method, "--explain").stdout
    assert "never drawn: Sprinkler, WetGrass" in output


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "query"),
    [
        ("sprinkler", f"P(Rain | {EVIDENCE})"),
        ("sprinkler", "P(Rain | do(Sprinkler=true), WetGrass=true)"),
        ("sprinkler", "P(* | Sprinkler ~ {true: 0.8, false: 0.1}, WetGrass!=false)"),
        ("food_web", "P(* | H=h)"),
        ("fever", "P(Flu | Fever=high)"),
    ],
)
def test_a_label_read_as_a_query_gives_its_number(name, query, method, seed):
    engine = Engine(load(name))
    trace = engine.query(query, method=method, seed=seed, explain=True).explanation
    (table,) = [block for block in trace_blocks(trace) if isinstance(block, TableBlock)]
    labels = [
        (label, step.factor if step.p is None else step.p)
        for (_, label, *_), step in zip(table.rows, trace.steps)
        if step.action != "set" and "hidden node" not in label
    ]
    assert labels
    for label, chance in labels:
        assert engine.query(f"P({label.replace(' given ', ' | ')})").p == pytest.approx(chance)


def test_a_likelihood_that_multiplies_an_observation_is_named(bnq_cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    query = "P(Rain | Cloudy=true, Cloudy ~ {true: 0.5, false: 0.1})"
    output = bnq_cli("query", "sprinkler", query, "-m", "lw", "--explain").stdout
    assert "Cloudy=true, weighted by Cloudy ~ {true: 0.5, false: 0.1} 0.2500" in " ".join(
        output.split()
    )
