"""A real scheduler and two worker processes, all on loopback."""

import os
import signal
import socket
import time

import numpy as np
import pyarrow as pa
import pytest

import bnq
from bnq.data import source
from bnq.runtime import cluster
from bnq.runtime.budget import Budget, Deadline
from bnq.runtime.executor import map_blocks
from tests.cases.helpers import drawn_columns
from tests.generators import grid

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")

NETWORK = grid(4, size=3)
CASES = pa.table(
    drawn_columns(np.random.default_rng(0), NETWORK, 40_000, empty=0.2) | {"id": range(40_000)}
)


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


@pytest.fixture(scope="module")
def address():
    with local_cluster(2) as running:
        yield running.scheduler_address


def test_resamples_give_what_threads_give(address):
    cases = CASES.slice(0, 2000)
    here, there = (bnq.learn(cases, bootstrap=3, scheduler=its) for its in (None, address))
    assert bnq.dumps(here) == bnq.dumps(there)


def test_sequences_give_what_threads_give(address, monkeypatch):
    monkeypatch.setattr("bnq.temporal.filters.tables.ENTRIES", 1000)
    umbrella = bnq.load("umbrella")
    logs = bnq.Engine(umbrella).sample(50, steps=9, seed=1).drop_columns("Rain")
    engines = (bnq.Engine(umbrella, scheduler=s) for s in (None, address))
    here, there = (engine.track(logs, "Rain", smooth=True) for engine in engines)
    assert here.equals(there)


def test_em_and_sampling_give_what_threads_give(address):
    here, there = (bnq.fit(CASES, NETWORK, iterations=2, scheduler=s) for s in (None, address))
    assert bnq.dumps(here) == bnq.dumps(there)
    here, there = (bnq.Engine(NETWORK, scheduler=s).sample(70_000, seed=1) for s in (None, address))
    assert here.equals(there)


@pytest.mark.parametrize("query", ["P(*)", "P(V3)", "MPE()"])
def test_the_slices_of_a_query_give_what_threads_give(address, query, monkeypatch):
    network, sent = grid(9, size=4), []
    original = cluster.workers_at
    monkeypatch.setattr(cluster, "workers_at", lambda *job: sent.append(job) or original(*job))
    engines = (bnq.Engine(network, memory="1MiB", scheduler=s) for s in (None, address))
    here, there = (engine.query(query, {"V80": "s0"}).to_dict() for engine in engines)
    assert sent
    assert there == here


def test_rows_that_are_queries_of_their_own_give_what_threads_give(address):
    network, cases = grid(9, size=4), {"V80": ["s0", "s1"]}
    engines = (bnq.Engine(network, memory="1MiB", scheduler=s) for s in (None, address))
    here, there = (engine.score(cases, "V3") for engine in engines)
    assert here.equals(there)


def test_a_workers_error_arrives_as_it_is(address):
    with pytest.raises(bnq.BudgetError, match="One case is too costly"):
        bnq.Engine(grid(9, size=4), memory=50, scheduler=address).score({"V80": ["s0"]}, "V3")


def test_a_stalled_worker_does_not_outlast_the_timeout(address):
    began = time.monotonic()
    with pytest.raises(bnq.BudgetError, match="time budget"), Deadline(0.3):
        list(map_blocks(stall, None, [3], Budget(scheduler=address)))
    assert time.monotonic() - began < 3  # the worker has not finished


def stall(_, seconds):
    time.sleep(seconds)


def test_a_failure_of_any_kind_points_to_the_versions(address):
    with pytest.raises(bnq.BudgetError, match=r"AttributeError.*same versions"):
        list(map_blocks(getattr, None, ["unknown"], Budget(scheduler=address)))


def test_no_row_is_lost_or_repeated_when_a_worker_is_killed(address, monkeypatch):
    monkeypatch.setattr(source, "_MOST_ROWS", 2000)
    with distributed.Client(address) as client:
        victim = min(client.run(os.getpid).values())
    stream = bnq.Engine(NETWORK, scheduler=address).score_stream(CASES, "V5", fill=True)
    batches = []
    for batch in stream:
        batches.append(batch)
        if len(batches) == 3:
            os.kill(victim, signal.SIGKILL)
    assert len(batches) >= 20
    assert pa.Table.from_batches(batches).equals(bnq.Engine(NETWORK).score(CASES, "V5", fill=True))


def test_a_scheduler_that_does_not_answer_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        engine = bnq.Engine(NETWORK, scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(bnq.QueryError, match="No Dask scheduler answers"):
            engine.score(CASES[:5], "V5")


def test_a_cluster_without_workers_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_SECONDS", 0.2)
    with local_cluster(0) as empty, pytest.raises(bnq.BudgetError, match="dask worker"):
        bnq.Engine(NETWORK, scheduler=empty.scheduler_address).score(CASES[:5], "V5")
