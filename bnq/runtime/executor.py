"""The one executor: independent blocks go to threads, or to a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import chain, islice
from typing import Protocol, TypeVar

from bnq.runtime.budget import Budget, check_time, current_deadline
from bnq.runtime.native import ONE_BLAS_THREAD

Shared = TypeVar("Shared")
Block = TypeVar("Block")
Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)


class Pending(Protocol[Result_co]):
    """A block that has been submitted, to a thread or to a cluster."""

    def result(self) -> Result_co: ...


def map_blocks(
    work: Callable[[Shared, Block], Result],
    shared: Shared,
    blocks: Iterable[Block],
    budget: Budget,
    pauses_after: Callable[[Block], bool] = lambda _: False,
) -> Iterator[Result]:
    """`work(shared, block)` for each block, in order, with only a few results held at a time.

    If the input `pauses_after` a block, all results so far are given before the next is asked for.
    For a cluster, `work` must be a module-level function, and the rest must pickle.
    """
    if budget.scheduler is not None:
        from bnq.runtime.cluster import workers_at

        with workers_at(budget.scheduler, work, shared) as (submit, threads):
            yield from _in_order(submit, blocks, 2 * threads + 1, pauses_after)
        return
    # Threads are started only once two blocks are at hand. Until then the caller does the work.
    blocks = iter(blocks)
    for block in blocks:
        may_look_ahead = budget.threads > 1 and not pauses_after(block)
        if may_look_ahead and (following := list(islice(blocks, 1))):
            yield from _on_threads(
                work, shared, chain([block], following, blocks), budget, pauses_after
            )
            return
        check_time()
        yield work(shared, block)


def _on_threads(
    work: Callable[[Shared, Block], Result],
    shared: Shared,
    blocks: Iterable[Block],
    budget: Budget,
    pauses_after: Callable[[Block], bool],
) -> Iterator[Result]:
    """Each block runs in a copy of the caller's context, and so under the caller's deadline."""
    pool = ThreadPoolExecutor(budget.threads)
    try:
        with ONE_BLAS_THREAD:
            yield from _in_order(
                lambda block: pool.submit(copy_context().run, work, shared, block),
                blocks,
                budget.threads + 1,
                pauses_after,
            )
    except KeyboardInterrupt:
        current_deadline().cancel()  # The running blocks then stop at their next look at the clock.
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _in_order(
    submit: Callable[[Block], Pending[Result]],
    blocks: Iterable[Block],
    ahead: int,
    pauses_after: Callable[[Block], bool],
) -> Iterator[Result]:
    """Submit the blocks, at most `ahead` at a time, and yield their results in order."""
    pending: deque[Pending[Result]] = deque()
    for block in blocks:
        check_time()
        ready = [pending.popleft().result()] if len(pending) >= ahead else []
        pending.append(submit(block))
        yield from ready
        while pending and pauses_after(block):
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
