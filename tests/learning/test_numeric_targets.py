"""A numeric target when features are absent, empty or unknown."""

import numpy as np
import pytest

import bnq

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")


def test_validation_refuses_a_table_that_lacks_a_feature():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 200))
    network = bnq.learn({"x": x, "z": z, "y": x + z + noise}, "y")
    renamed = {"x": x, "zed": z, "y": x + z + noise}
    with pytest.raises(bnq.FileError, match="No column holds z"):
        bnq.validate(renamed, "y", network)
    without_z = bnq.validate(renamed, "y", network, allow_absent=True)
    assert without_z.rmse == pytest.approx((z + noise).std(), rel=0.05)


def test_a_gap_that_tells_of_the_target_is_used():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 600))
    is_empty = rng.random(600) < 0.3
    cases = {"x": np.where(is_empty, np.nan, x), "z": z, "y": x + z + 4 * is_empty + noise}
    network = bnq.loads(bnq.dumps(bnq.learn(cases, "y")))
    for fitted in (network, bnq.fit(cases, network)):
        engine = bnq.Engine(fitted)
        assert engine.query("E(y | x=0, z=0)").mean == pytest.approx(0, abs=0.2)
        assert engine.query("E(y | x_empty=yes, z=0)").mean == pytest.approx(4, abs=0.3)
        assert bnq.validate(cases, "y", fitted).rmse < 1.25


def test_an_interval_allows_for_features_that_ranges_cannot_tie_together():
    rng = np.random.default_rng(0)
    x, slack, noise = rng.normal(size=(3, 5000))
    y = np.exp(0.3 * x + 0.15 * slack + 0.05 * noise)
    engine = bnq.Engine(bnq.learn({"x": x, "twin": x + 0.15 * slack, "y": y}, "y"))
    low, high = engine.query("E(y)").data_interval
    assert low < y.mean() < high
    assert np.ptp(engine.query("E(y | x=0, twin=0)").data_interval) < 0.01


def test_an_exponential_mean_stops_at_the_largest_case():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 2, (2, 300))
    y = np.exp(x + z + rng.normal(0, 0.1, 300))
    network = bnq.learn({"x": x, "z": z, "y": y}, "y")
    assert "exp" in bnq.dumps(network) or "lognormal" in bnq.dumps(network)
    assert bnq.Engine(network).query("E(y | x=3, z=3)").mean < 1.1 * y.max()
