"""The one executor: independent blocks go to threads, or to a Dask cluster."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from itertools import chain, islice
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
        with blas_threads(1):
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


def blas_threads(count: int) -> AbstractContextManager[object]:
    """Hold BLAS to `count` threads, so that its own do not compete with ours."""
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=count, user_api="blas")
    return limit


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
