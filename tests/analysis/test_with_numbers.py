"""decide, why, rank and sensitivity on numbers, against closed forms and quadrature."""

from math import exp, log, sqrt
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import integrate, stats

import bnq
from bnq.analysis.decisions.problem import DecisionProblem
from bnq.errors import BudgetError, QueryError, UnreliableError
from tests.analysis.diagrams import random_diagram
from tests.analysis.test_decisions import followed, rolled_back
from tests.generators import random_findings, seeds

DRILLING = """
decisions:
  Test: {states: [yes, no], values: [10, 0]}
  Drill: {states: [yes, no], knows: [Result]}
variables:
  Kind: {states: [rich, poor], p: [0.3, 0.7], values: [4.5, 3]}
  Oil: {formula: "lognormal(Kind, 0.8)"}
  Signal: {formula: "normal(log(Oil), 0.5)"}
  Noise: {formula: "gamma(2, 2)"}
  Result:
    states: [good, bad, none]
    p: {Test=no: none, Test=yes and Signal>4: good, else: bad}
utilities:
  Fee: {formula: "-Test"}
  Pay: {formula: "if(Drill=yes, Oil - 60, 0)"}
"""
READING = """
decisions:
  Act: {states: [a, b], knows: [Y]}
variables:
  X: {formula: "normal(0, 1)"}
  Y: {formula: "normal(X, 1)"%s}
utilities:
  U: {formula: "if(Act=a, X, 0)"}
"""
CLINIC = """
variables:
  Ill: {states: [yes, no], p: [0.1, 0.9], values: [39, 37]}
  Temp: {formula: "normal(Ill, 0.7)"}
  Cough: {states: [yes, no], p: {Ill=yes: [0.8, 0.2], Ill=no: [0.2, 0.8]}}
  Hot: {formula: "normal(Ill, 1)", ranges: [-inf, 38, inf]}
  Rate: {formula: "gamma(2, 1)"}
  N: {formula: "poisson(Rate)"}
  W: {formula: "weibull(2, Rate)"}
"""


@pytest.fixture
def engine_of(tmp_path):
    def load(text):
        (tmp_path / "n.yaml").write_text(text)
        return bnq.Engine(bnq.load(tmp_path / "n.yaml"))

    return load


def one_choice(payoff, variables='X: {formula: "gamma(2, 1)"}'):
    return (
        "decisions:\n  Act: {states: [a, b]}\n"
        f'variables:\n  {variables}\nutilities:\n  U: {{formula: "{payoff}"}}\n'
    )


def drilling_truth():
    """For each kind: its chance with a good result, and the mean pay on each result's cases."""
    chances, mu, sd = np.array([0.3, 0.7]), np.array([4.5, 3]), sqrt(0.8**2 + 0.5**2)
    good, mean = stats.norm.sf(4, mu, sd), np.exp(mu + 0.8**2 / 2)
    pay_if_good = chances * (mean * stats.norm.sf(4, mu + 0.8**2, sd) - 60 * good)
    return chances * good, pay_if_good, chances * (mean - 60) - pay_if_good


@settings(max_examples=150)
@given(seeds)
def test_the_reduced_diagram_agrees_with_the_decision_tree(rng):
    network = random_diagram(rng)
    findings = random_findings(rng, network, most=2)
    with patch.object(DecisionProblem, "needs_numbers", return_value=True):
        try:
            strategy = bnq.Engine(network).decide(findings)
        except QueryError as error:
            assert "depends on the decision" in str(error) or "only one state" in str(error)
            return
        except bnq.ImpossibleEvidenceError:
            with np.errstate(invalid="ignore"):
                assert np.isnan(rolled_back(network, findings))
            return
        information = strategy.information
    best = rolled_back(network, findings)
    joint, payoff = followed(network, findings, strategy)
    assert strategy.expected_utility == pytest.approx(best, abs=1e-9)
    assert (joint * payoff).sum() == pytest.approx(best, abs=1e-9)
    for name, value in information:
        informed = rolled_back(network, findings, [network.nodes.number(name)])
        assert value == pytest.approx(informed - best, abs=1e-9)


def test_a_sequence_of_decisions_has_honest_errors(engine_of):
    good, pay_if_good, _ = drilling_truth()
    engine, scores = engine_of(DRILLING), []
    for seed in range(6):
        strategy = engine.decide(seed=seed)
        rules, errors = strategy.policies["Drill"].rules, strategy.errors["Drill"]
        assert [(*rule.given.values(), rule.choice) for rule in rules] == [
            ("yes", "good", "yes"),
            ("yes", "bad", "no"),
            ("no", "none", "no"),
        ]
        scores += [
            (strategy.expected_utility - (pay_if_good.sum() - 10)) / strategy.stderr,
            (rules[0].p - good.sum()) / errors[0].p,
            (rules[0].options["yes"] - pay_if_good.sum() / good.sum()) / errors[0].options["yes"],
        ]
    assert np.abs(scores).max() < 4
    assert 0.4 < np.sqrt(np.mean(np.square(scores))) < 1.6


def test_information_and_questions_follow_the_numbers(engine_of):
    good, pay_if_good, pay_if_bad = drilling_truth()
    strategy = engine_of(DRILLING).decide()
    fees = 10 * np.array([0.3, 0.7])
    informed = np.max([pay_if_good - fees, pay_if_good + pay_if_bad, [0, 0]], 0).sum()
    values = dict(strategy.information)
    truth = informed - (pay_if_good.sum() - 10)
    assert abs(values.pop("Kind") - truth) < 4 * strategy.information_errors["Kind"]
    assert values == {"Noise": 0, "Oil": None, "Signal": None}
    answer = strategy.ask("P(Drill=yes)")
    assert abs(answer.p - good.sum()) < 4 * answer.stderr


def test_a_finding_below_an_open_decision_is_refused(engine_of):
    with pytest.raises(QueryError, match="depends on the decision Test"):
        engine_of(DRILLING).decide("Result=good")


def test_a_decision_that_sees_a_number(engine_of):
    engine = engine_of(READING % "")
    with pytest.raises(BudgetError, match="Act sees the number Y"):
        engine.decide()
    strategy = engine.decide("Y=1")
    assert strategy.exact
    assert strategy.expected_utility == pytest.approx(0.5)
    by_range = engine_of(READING % ", ranges: [-inf, 0, inf]").decide()
    assert by_range.assumes == ["that only the range of Y is seen"]
    assert abs(by_range.expected_utility - 0.5 / sqrt(np.pi)) < 4 * (by_range.stderr or 1e-9)


@pytest.mark.parametrize(
    "loss", ["1e9 * bernoulli(5e-6)", "if(X * uniform(0.999, 1.001) > 14.9771, 1e9, 0)"]
)
def test_a_rare_huge_loss_counts(engine_of, loss):
    (rule,) = engine_of(one_choice(f"-if(Act=a, {loss}, 1000)")).decide().policies["Act"].rules
    assert rule.choice == "b"
    assert rule.options["a"] == pytest.approx(-5000, rel=0.05)


def test_a_rare_finding_gets_its_rule(engine_of):
    strategy = engine_of("""
decisions:
  Act: {states: [stay, flee], knows: [Alarm]}
variables:
  X: {formula: "gamma(2, 1)"}
  Y: {formula: "X * uniform(0.999, 1.001)"}
  Alarm: {states: [yes, no], p: {Y>18: yes, else: no}}
utilities:
  U: {formula: "if(Act=flee, -5, if(Alarm=yes, -1e9, 0))"}
""").decide()
    alarm, calm = strategy.policies["Act"].rules
    assert (alarm.choice, calm.choice) == ("flee", "stay")
    assert alarm.p == pytest.approx(stats.gamma.sf(18, 2), rel=0.1)


def test_equal_options_are_too_close_to_call(engine_of):
    engine = engine_of(one_choice("if(Act=a, X * gamma(2, 1), X * gamma(4, 0.5))"))
    strategy = engine.decide()
    (rule,) = strategy.to_dict()["policies"]["Act"]["rules"]
    assert {rule["choice"], *rule["too_close"]} == {"a", "b"}
    assert "too close to call" in str(strategy)
    assert engine.decide(precision=strategy.stderr / 4).stderr <= strategy.stderr / 4
    with pytest.raises(BudgetError, match="less precision"):
        engine.decide(precision=1e-12)


def test_a_utility_without_a_mean_is_refused(engine_of):
    with pytest.raises(UnreliableError, match="does not settle"):
        engine_of(one_choice("if(Act=a, pareto(0.8, 1), X)")).decide()


def test_a_reading_is_valued_though_the_decision_needs_only_tables(engine_of):
    variables = """S: {states: [up, down], p: [0.5, 0.5], values: [1, -1]}
  R: {formula: "normal(S, 1)"}
  Sign: {states: [plus, minus], p: {R>0: plus, else: minus}}"""
    strategy = engine_of(one_choice("if(Act=a, S, 0)", variables)).decide()
    expected = {"S": 0.5, "Sign": stats.norm.cdf(1) - 0.5, "R": None}
    assert dict(strategy.information) == pytest.approx(expected)


def test_a_seen_number_enters_a_utility_as_itself(engine_of):
    variables = "T: {ranges: [0, 10, 100], p: [0.5, 0.5]}"
    strategy = engine_of(one_choice("if(Act=a, T, 30)", variables)).decide("T=12")
    assert strategy.policies["Act"].rules[0].options == pytest.approx({"a": 12, "b": 30})


def test_why_is_exact_for_a_reading(engine_of):
    result = engine_of(CLINIC).why("P(Ill=yes | Temp=39.5, Cough=no)")
    prior, cough = np.array([0.1, 0.9]), np.array([0.2, 0.8])
    reading = stats.norm.pdf(39.5, [39, 37], 0.7)

    def ill(weights):
        return prior[0] * weights[0] / (prior @ weights)

    tail = 2 * (prior * cough) @ stats.norm.sf(39.5, [39, 37], 0.7) / (prior @ cough)
    conflict = log((prior @ reading) * (prior @ cough) / (prior @ (reading * cough)))
    assert result.exact
    assert (result.p, result.conflict) == pytest.approx((ill(reading * cough), conflict))
    assert result.findings[0][1:] == pytest.approx((ill(cough), ill(reading), tail))


def test_why_keeps_the_noise_of_a_reading_in_a_counterfactual(engine_of):
    result = engine_of(CLINIC).why("E(Temp | Temp=39, had(Ill=no))")
    ill, well = np.array([0.1, 0.9]) * stats.norm.pdf(39, [39, 37], 0.7)
    assert (result.mean, result.prior) == pytest.approx((37 + 2 * well / (ill + well), 37))


def test_why_simulates_with_errors(engine_of):
    def count(rate):
        return stats.poisson.pmf(6, rate)

    def life(rate):
        return stats.weibull_min.pdf(0.5, 2, scale=rate)

    def integral(*factors):
        def density(rate):
            return rate * exp(-rate) * np.prod([factor(rate) for factor in factors])

        return integrate.quad(density, 0, 60, points=[0.5, 3])[0]

    result = engine_of(CLINIC).why("E(Rate | N=6, W=0.5)")
    reason, errors = result.findings[0], result.errors["N=6"]
    both = integral(count, life)
    assert abs(result.mean - integral(count, life, float) / both) < 4 * result.stderr
    assert abs(reason.without - integral(life, float) / integral(life)) < 4 * errors.without
    assert abs(reason.expected - both / integral(life)) < 4 * errors.expected
    assert reason.alone == pytest.approx(4)
    conflict = log(integral(count) * integral(life) / both)
    assert abs(result.conflict - conflict) < 4 * result.conflict_stderr


def test_why_gives_no_conflict_between_numbers_that_fix_each_other(engine_of):
    engine = engine_of('variables:\n  X: {formula: "normal(0, 1)"}\n  Y: {formula: "2 * X"}\n')
    assert engine.why("E(X | X=1, Y=2)").conflict is None


def test_rank_is_exact_or_refuses(engine_of):
    engine = engine_of(CLINIC)
    with pytest.raises(BudgetError, match="What Temp would tell about Ill"):
        engine.rank("Ill")
    bits = dict(engine.rank("Ill", "Temp=38.5, W=1").ranking)
    posterior = np.array([0.1, 0.9]) * stats.norm.pdf(38.5, [39, 37], 0.7)
    joint = posterior[:, None] * [[0.8, 0.2], [0.2, 0.8]]
    entropies = [stats.entropy(p, base=2) for p in (joint.sum(0), joint.sum(1), joint.ravel())]
    assert bits["Cough"] == pytest.approx(entropies[0] + entropies[1] - entropies[2])
    assert bits["Rate"] == bits["N"] == 0


def test_sensitivity_names_the_formulas_that_it_leaves_alone(engine_of):
    engine = engine_of(CLINIC)
    result = engine.sensitivity("P(Hot>38 | do(Ill=yes))", brief=True)
    assert result.not_varied == ["Hot"]
    assert "leaves this probability as it is" not in str(result)
    assert not engine.sensitivity("P(Ill=yes | Cough=yes)").not_varied
    with pytest.raises(BudgetError, match="no table holds"):
        engine.sensitivity("P(N>2)")


def test_sensitivity_given_a_reading(engine_of):
    result = engine_of(CLINIC).sensitivity("P(Ill=yes | Temp=38.5)", top=1)
    ill, well = stats.norm.pdf(38.5, [39, 37], 0.7)
    slope = ill * well / (0.1 * ill + 0.9 * well) ** 2
    assert abs(result.parameters[0].derivative) == pytest.approx(slope)
    assert result.not_varied == ["Temp"]
