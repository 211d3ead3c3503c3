"""Blocks of work on a Dask cluster. Dask places them, and reruns those of a worker that dies."""

from __future__ import annotations

import logging
import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

from bnq.errors import BnqError, BudgetError, QueryError
from bnq.runtime.executor import ONE_BLAS_THREAD, in_order

Shared = TypeVar("Shared")
Block = TypeVar("Block")
Result = TypeVar("Result")

CONNECT_SECONDS = 3
WORKER_SECONDS = 30


def map_on_cluster(
    work: Callable[[Shared, Block], Result], shared: Shared, blocks: Iterable[Block], address: str
) -> Iterator[Result]:
    """`work(shared, block)` for each block, in order. Workers need bnq installed."""
    with _client(address) as client:
        threads = _wait_for_threads(client, address)
        # A task's result can be made again if its worker dies, which scattered data cannot.
        packed = client.submit(bytes, pickle.dumps(shared), pure=False)
        submitted = (
            _Watched(client.submit(_run, work, packed, pickle.dumps(block), pure=False), address)
            for block in blocks
        )
        yield from in_order(submitted, ahead=2 * threads + 1)


def _run(work: Callable[[Any, Any], Result], shared: bytes, block: bytes) -> Result | BnqError:
    try:
        with ONE_BLAS_THREAD:
            return work(_unpacked(shared), pickle.loads(block))
    except BnqError as error:
        return error  # an answer of sorts, which the worker need not log as a crash


@lru_cache(2)
def _unpacked(shared: bytes) -> Any:
    """Once for each worker, so that what a job works out for one block serves the next."""
    return pickle.loads(shared)


class _Watched:
    """A future that does not wait for ever on a cluster with no workers left."""

    def __init__(self, future: Any, address: str) -> None:
        self._future, self._address = future, address

    def result(self) -> Any:
        while True:
            try:
                result = self._future.result(timeout=2)
            except TimeoutError:
                _wait_for_threads(self._future.client, self._address)
                continue
            if isinstance(result, BnqError):
                raise result
            return result


def _wait_for_threads(client: Any, address: str) -> int:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise BudgetError(
            f"The scheduler at {address} has had no workers for {WORKER_SECONDS} s. "
            f"Start some with `dask worker {address}`."
        ) from None
    return sum(client.nthreads().values()) or 1


@contextmanager
def _client(address: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError:
        raise QueryError(
            "--scheduler needs Dask. In your clone of bnq, run: pip install '.[dask]'"
        ) from None
    with _quiet("distributed"), _quiet("distributed.client"):
        try:
            client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError, AssertionError):
            raise QueryError(
                f"No Dask scheduler answers at {address}. Check the address, such as "
                "tcp://HOST:8786, or start one with `dask scheduler`."
            ) from None
        try:
            yield client
        except (distributed.KilledWorker, CancelledError, OSError, ImportError) as error:
            raise BudgetError(
                f"The cluster at {address} could not finish the work ({type(error).__name__}). "
                "Check that it still runs, and that each worker has bnq and enough memory."
            ) from None
        finally:
            client.close()


@contextmanager
def _quiet(logger: str) -> Iterator[None]:
    """Dask logs tracebacks that would only repeat bnq's own errors."""
    log = logging.getLogger(logger)
    level = log.level
    log.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        log.setLevel(level)
