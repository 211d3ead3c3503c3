"""Blocks of work on a Dask cluster. Dask places them, and reruns those of a worker that dies."""

from __future__ import annotations

import logging
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, TypeVar

from bnq.errors import BnqError, BudgetError, QueryError
from bnq.runtime.budget import Deadline, check_time, current_deadline
from bnq.runtime.native import ONE_BLAS_THREAD

Shared = TypeVar("Shared")
Block = TypeVar("Block")
Result = TypeVar("Result")

CONNECT_SECONDS = 3
WORKER_SECONDS = 30
_POLL_SECONDS = 0.3


@contextmanager
def workers_at(
    address: str, work: Callable[[Shared, Block], Result], shared: Shared
) -> Iterator[tuple[Callable[[Block], Any], int]]:
    """A function that submits one block, and the number of threads. Workers need bnq installed."""
    with _client(address) as client:
        with _reporting(address):
            threads = _wait_for_threads(client, address)
            # A task's result can be made again if its worker dies, which scattered data cannot.
            packed = client.submit(bytes, pickle.dumps(shared), pure=False)

        def submit(block: Block) -> _WatchedFuture:
            arguments = work, packed, pickle.dumps(block), current_deadline().remaining()
            with _reporting(address):
                return _WatchedFuture(client.submit(_run, *arguments, pure=False), address)

        yield submit, threads


def _run(
    work: Callable[[Any, Any], Result], shared: bytes, block: bytes, seconds: float
) -> Result | BnqError:
    """Do one block on a worker, within the time that the job had left when it was sent."""
    try:
        # The worker gets a little longer, so that it is the client that reports the timeout.
        with ONE_BLAS_THREAD, Deadline(seconds + 2 * _POLL_SECONDS):
            return work(_unpacked(shared), pickle.loads(block))
    except BnqError as error:
        return error  # If it were raised here, the worker would log it as a crash.


@lru_cache(2)
def _unpacked(shared: bytes) -> Any:
    """A worker unpickles a job once, so that what it works out for one block serves the next."""
    return pickle.loads(shared)


class _WatchedFuture:
    """A future that does not wait for ever on a cluster with no workers left."""

    def __init__(self, future: Any, address: str) -> None:
        self._future, self._address = future, address

    def result(self) -> Any:
        with _reporting(self._address):
            while True:
                try:
                    result = self._future.result(timeout=_POLL_SECONDS)
                except TimeoutError:
                    _wait_for_threads(self._future.client, self._address)
                    continue
                if isinstance(result, BnqError):
                    raise result
                return result


def _wait_for_threads(client: Any, address: str) -> int:
    """Wait until the cluster has workers, and return their number of threads."""
    began = time.monotonic()
    while True:
        check_time()
        if threads := sum(client.nthreads().values()):
            return int(threads)
        if time.monotonic() - began > WORKER_SECONDS:
            raise BudgetError(
                f"The scheduler at {address} has had no workers for {WORKER_SECONDS} s. "
                f"Start some with `dask worker {address}`."
            )
        time.sleep(_POLL_SECONDS / 10)


@contextmanager
def _reporting(address: str) -> Iterator[None]:
    """Turn any failure into a `BudgetError`. A cluster of other versions can fail in any way."""
    try:
        yield
    except BnqError:
        raise
    except Exception as error:
        raise BudgetError(
            f"The cluster at {address} could not finish the work ({type(error).__name__}: "
            f"{str(error)[:100]}). Check that it still runs, that each worker has enough memory, "
            "and that it has the same versions of Python, Dask and bnq as this machine."
        ) from None


@contextmanager
def _client(address: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError:
        raise QueryError(
            "A cluster needs Dask. In your clone of bnq, run: pip install '.[dask]'"
        ) from None
    with _quiet("distributed"), _quiet("distributed.client"):
        patience = max(min(CONNECT_SECONDS, current_deadline().remaining()), _POLL_SECONDS)
        try:
            client = distributed.Client(address, timeout=patience, set_as_default=False)
        except Exception:  # another version of Dask can fail in any way
            raise QueryError(
                f"No Dask scheduler answers at {address}. Check the address, such as "
                f"tcp://HOST:8786, and that it runs Dask {distributed.__version__} as this machine "
                "does. Or start one with `dask scheduler`."
            ) from None
        try:
            yield client
        finally:
            with suppress(Exception):  # a stalled scheduler must not hide the cause
                client.close(timeout=2 * _POLL_SECONDS)


@contextmanager
def _quiet(logger: str) -> Iterator[None]:
    """Silence a logger, since Dask logs tracebacks that would only repeat bnq's own errors."""
    log = logging.getLogger(logger)
    level = log.level
    log.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        log.setLevel(level)
