"""The one executor: independent blocks go to threads, or to a Dask cluster."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from threading import RLock
from typing import Any, Protocol, TypeVar

from bnq.runtime.budget import Budget

Shared = TypeVar("Shared")
Block = TypeVar("Block")
Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)


class Pending(Protocol[Result_co]):
    def result(self) -> Result_co: ...


def map_blocks(
    work: Callable[[Shared, Block], Result], shared: Shared, blocks: Iterable[Block], budget: Budget
) -> Iterator[Result]:
    """`work(shared, block)` for each block, in order, with only a few results held at a time.

    For a cluster, `work` must be a module-level function, and the rest must pickle.
    """
    if budget.scheduler is not None:
        from bnq.runtime.cluster import map_on_cluster

        yield from map_on_cluster(work, shared, blocks, budget.scheduler)
        return
    blocks = iter(blocks)
    first = list(islice(blocks, 2))
    if len(first) < 2 or budget.threads == 1:
        yield from (work(shared, block) for block in chain(first, blocks))
        return
    pool = ThreadPoolExecutor(budget.threads)
    try:
        with ONE_BLAS_THREAD:
            submitted = (pool.submit(work, shared, block) for block in chain(first, blocks))
            yield from in_order(submitted, ahead=budget.threads + 1)
    finally:
        pool.shutdown(cancel_futures=True)


def in_order(submitted: Iterator[Pending[Result]], ahead: int) -> Iterator[Result]:
    """The results of lazily submitted jobs, keeping `ahead` of them under way."""
    pending = deque(islice(submitted, ahead))
    while pending:
        result = pending.popleft().result()
        pending.extend(islice(submitted, 1))
        yield result


class _OneBlasThread:
    """Holds BLAS to one thread while any of our pools runs, so that the two do not compete."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._holders = 0
        self._controller: Any = None
        self._limit: Any = None

    def __enter__(self) -> None:
        from threadpoolctl import ThreadpoolController

        with self._lock:
            self._holders += 1
            if self._holders == 1:
                self._controller = self._controller or ThreadpoolController()
                self._limit = self._controller.limit(limits=1, user_api="blas")

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.restore_original_limits()


ONE_BLAS_THREAD = _OneBlasThread()
