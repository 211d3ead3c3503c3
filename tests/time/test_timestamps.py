"""A log with times gives the answers of the same log with step numbers."""

import json
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

import bnq

STEPS = [0, 1, 2, 5, 6, 30, 31, 33]
SEEN = ["yes", "no", "yes", "yes", "no", "no", "yes", "yes"]
START = datetime(2026, 3, 28, 20)


def tracked(times, seen=SEEN, network=None, **options):
    engine = bnq.Engine(network or bnq.load("umbrella"))
    return engine.track(
        {"At": times, "Umbrella": seen[: len(times)]}, "Rain", **{"step": "At"} | options
    )


def chances(table):
    return table.column(2).to_pylist()


def moments(length=timedelta(hours=1)):
    return [START + step * length for step in STEPS]


def in_berlin(moment):
    return moment.replace(tzinfo=UTC).astimezone(ZoneInfo("Europe/Berlin"))


@pytest.mark.parametrize(
    ("times", "every"),
    [
        (moments(), "1h"),
        (moments(), timedelta(hours=1)),
        (moments(timedelta(seconds=90)), "90s"),
        (moments(timedelta(minutes=15)), "15 mins"),
        (moments(timedelta(milliseconds=10)), "10ms"),
        ([m.date() for m in moments(timedelta(days=7))], "1w"),
        ([str(m) for m in moments()], "1h"),
        ([m.strftime("%d/%m/%Y %H:%M") for m in moments()], "60min"),
        ([m.strftime("%b %d, %Y %I:%M %p") for m in moments()], "hour"),
        ([in_berlin(m).isoformat() for m in moments()], "1h"),
        ([in_berlin(m) for m in moments()], "1h"),
        ([m.replace(tzinfo=ZoneInfo("Europe/Berlin")) for m in moments(timedelta(days=1))], "1d"),
        (
            [
                m + timedelta(seconds=(-1) ** n * 4)
                for n, m in enumerate(moments(timedelta(minutes=1)))
            ],
            "1min",
        ),
        ([f"{2020 + step // 12}-{step % 12 + 1:02}" for step in STEPS], "1mo"),
        ([date(1990 + step, 2, 28) for step in STEPS], "1y"),
        ([1_700_000_000 + 3600 * step for step in STEPS], 3600),
        (pa.array(moments(), pa.timestamp("ns")), "1h"),
        (pa.array([str(m) for m in moments()]).dictionary_encode(), "1h"),
    ],
)
@pytest.mark.parametrize("smooth", [False, True])
def test_times_are_steps(times, every, smooth):
    expected = chances(tracked(STEPS, ahead=2, smooth=smooth))
    assert chances(tracked(times, every=every, ahead=2, smooth=smooth)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("times", "every", "later"),
    [
        (["2026-03-01 22:00:00"], "1h", ["2026-03-01 23:00:00", "2026-03-02 00:00:00"]),
        (["2026-03-01T22:00-05:00"], "90min", ["2026-03-01T23:30-05:00", "2026-03-02T01:00-05:00"]),
        (["2026-03-01T22:00:00Z"], "1d", ["2026-03-02T22:00:00Z", "2026-03-03T22:00:00Z"]),
        (["14 Mar 2026"], "1w", ["2026-03-21", "2026-03-28"]),
        (["2026-11"], "1mo", ["2026-12", "2027-01"]),
        (["2026-01-31", "2026-02-28"], "1mo", ["2026-03-31", "2026-04-30"]),
        (["2026-01-28", "2026-02-28"], "1mo", ["2026-03-28", "2026-04-28"]),
        ([date(2025, 10, 1)], "3mo", [date(2026, 1, 1), date(2026, 4, 1)]),
        ([1999], 1, [2000, 2001]),
        (
            [in_berlin(datetime(2026, 3, 28, 11))],
            "1d",
            [in_berlin(datetime(2026, 3, day, 10)) for day in (29, 30)],
        ),
    ],
)
def test_a_forecast_has_the_later_times(times, every, later):
    assert tracked(times, every=every, ahead=2)["At"].to_pylist() == times + later


def test_json_lines_get_later_times_too(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text(json.dumps({"At": "2026-03-01T22:00:00", "Umbrella": "yes"}) + "\n")
    table = bnq.Engine(bnq.load("umbrella")).track(path, "Rain", step="At", every="1h", ahead=1)
    assert "2026-03-01T23:00:00" in table["At"][1].as_py()


def test_each_unit_has_its_own_clock():
    times = [m + timedelta(minutes=minutes) for m in moments() for minutes in (0, 20_000)]
    log = {"At": times, "Umbrella": np.repeat(SEEN, 2), "Unit": ["a", "b"] * len(STEPS)}
    table = bnq.Engine(bnq.load("umbrella")).track(log, "Rain", by="Unit", step="At", every="1h")
    assert table.column(3).to_pylist() == pytest.approx(np.repeat(chances(tracked(STEPS)), 2))


def test_times_carry_over_from_block_to_block():
    steps = np.random.default_rng(0).geometric(0.8, 70_000).cumsum()
    steps, seen = steps - steps[0], ["yes", "no", "no", "yes"] * 17_500
    times = np.datetime64("2026-01-01T00:00:00") + 60 * steps
    assert chances(tracked(times, seen, every="1min")) == chances(tracked(steps, seen))


def test_smoothing_takes_rows_in_any_order():
    backwards = tracked(moments()[::-1], SEEN[::-1], every="1h", smooth=True)
    assert chances(backwards)[::-1] == pytest.approx(chances(tracked(STEPS, smooth=True)))


@pytest.mark.parametrize(
    ("times", "every", "says"),
    [
        (moments(timedelta(minutes=15)), None, 'usually 15min apart. Give `every="15min"`'),
        (["2026-01-01", "2026-02-01", "2026-03-01", "2026-04-01"], None, "1mo"),
        (moments()[::-1], "1h", "row 2: .* comes before .* Sort"),
        (["2026-10-25 02:00", "2026-10-25 02:00"], "1h", "Two rows .* clocks went back"),
        (["2026-10-25 12:00", "2026-10-25 12:10"], "1h", "10min after .* one step of 1h"),
        (["2026-10-25 12:00", "2026-10-25 13:30"], "1h", "no whole number of steps"),
        (["1026-10-25 12:00", "2026-10-25 13:30"], "1s", "row 2: The gap of .* from 1026"),
        (["2026-10-25 12:00", None], "1h", "row 2, column At: This row has no time"),
        (["2026-10-25 12:00", "soon"], "1h", "'soon' is no timestamp"),
        (["01/02/2026", "02/02/2026"], "1d", "could be"),
        ([5, 6], "1h", "is a number"),
        (moments(), "60", "need a unit"),
        (moments(), "1m", "two readings"),
        (moments(), "0h", "above 0"),
        (moments(), "1.5mo", "whole number of months"),
    ],
)
def test_a_fault_is_named(times, every, says):
    with pytest.raises(bnq.BnqError, match=says):
        tracked(times, every=every)


def test_a_fitted_network_remembers_its_clock(tmp_path):
    umbrella = bnq.load("umbrella")
    log = bnq.Engine(umbrella).sample(1, steps=300, seed=1).drop_columns("_sequence")
    log = log.filter(np.arange(300) % 7 != 3)
    times = pa.array([START + timedelta(hours=step) for step in log["_step"].to_pylist()])
    timed = log.drop_columns("_step").append_column("At", times)
    fitted = bnq.fit(timed.take(np.arange(len(timed))[::-1]), umbrella, step="At", every="1h")
    assert fitted["Rain"].table == pytest.approx(bnq.fit(log, umbrella)["Rain"].table)
    bnq.save(fitted, tmp_path / "fitted.yaml")
    fitted = bnq.load(tmp_path / "fitted.yaml")
    expected = chances(tracked(moments(), network=fitted, every="60min"))
    assert chances(tracked(moments(), network=fitted, step=None)) == expected
    with pytest.raises(bnq.QueryError, match="fitted to steps of 1h"):
        tracked(moments(), network=fitted, every="30min")
