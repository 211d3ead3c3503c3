"""Running a sampler's blocks, within the budget."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import count as counting
from math import inf
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from bnq.errors import BnqError, BudgetError, UnreliableError
from bnq.exact import Solver
from bnq.methods import DEFAULT_SAMPLES
from bnq.query.evidence import Evidence
from bnq.runtime.budget import Budget, Deadline, current_deadline, format_seconds
from bnq.runtime.executor import map_blocks
from bnq.runtime.native import keep_freed_memory
from bnq.sampling.batches import NoStartError, SampleBlock
from bnq.sampling.sampler import Sampler

Result = TypeVar("Result")

_BLOCK = 1 << 18  # with shorter ones, threads spend their time handing over Python's lock
_WORTH_SHARING = 1 << 17  # samples, from which two threads beat one
_SMALLEST_BLOCK = 256
_BLOCK_BYTES = 4 << 20, 128 << 20  # the least and the most
_MOST_DOUBLINGS = 20  # of the tries in a block, for rejection
_UNLUCKY_MISSES = 3  # kept samples that bad luck could have cost, by the rule of three
_FIRM_COUNT = 30  # kept samples, from which their rate is roughly known
_PATIENCE_SECONDS = 0.5  # before the pace so far is taken to predict the rest


class _SamplingJob(NamedTuple, Generic[Result]):
    """What each worker needs to know, beside the number and the size of its block."""

    sampler: Sampler
    seed: int
    digest: Callable[[SampleBlock, Generator], Result]


def chosen_seed(seed: int | None) -> int:
    """The user's seed, or else a fresh one that is short enough to type."""
    return int.from_bytes(os.urandom(4)) >> 2 if seed is None else seed


def _block_and_jobs(bytes_per_sample: int, budget: Budget) -> tuple[int, int]:
    """The samples in a block, and how many blocks to work on at once."""
    least, most = _BLOCK_BYTES
    block = min(max(budget.memory // 8, least), most) // bytes_per_sample
    if block < _WORTH_SHARING // 2:  # threads would only get in each other's way
        block = max(budget.memory // 3, least) // bytes_per_sample
        return min(max(block, _SMALLEST_BLOCK), _WORTH_SHARING), 1
    block = min(block, _BLOCK)
    return block, min(budget.threads, max(2, budget.memory // (block * bytes_per_sample) - 2))


def _random_stream(seed: int, *place: int) -> Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=place))


def _run_block(job: _SamplingJob[Result], block: tuple[int, int]) -> Result:
    number, count = block
    rng = _random_stream(job.seed, number)
    return job.digest(job.sampler.batch(count, rng), rng)


def _undigested(batch: SampleBlock, rng: Generator) -> SampleBlock:
    return batch


class SamplerRun:
    """A sampler at work. Each block has a random stream of its own, so workers do not matter."""

    def __init__(
        self, solver: Solver, evidence: Evidence, sampler: Sampler, seed: int | None
    ) -> None:
        self.solver = solver
        self.evidence = evidence
        self.sampler = sampler
        self.seed = chosen_seed(seed)
        self.drawn = 0  # by rejection, kept or not
        self._blocks = 0
        self.block, jobs = _block_and_jobs(sampler.bytes_per_sample(), solver.budget)
        # A core without draws of its own runs the exact engine, which takes the whole budget.
        is_greedy = sampler.core.nodes and not sampler.core.draws
        self._budget = solver.budget._replace(jobs=1 if is_greedy else jobs)

    def side_stream(self, number: int) -> Generator:
        """Random numbers that no block uses."""
        return _random_stream(self.seed, self._blocks, number)

    def digests(
        self, n: int, digest: Callable[[SampleBlock, Generator], Result]
    ) -> Iterator[Result]:
        """What `digest` makes of each block of the next `n` samples. It runs on the workers."""
        deadline = current_deadline()
        if self.sampler.method.rejects:
            yield from (
                digest(batch, self.side_stream(0)) for batch in self._kept_by_rejection(n, deadline)
            )
            return
        blocks = -(-n // self.block)
        if n >= _WORTH_SHARING:
            blocks += blocks % 2  # An even number keeps two threads busy to the end.
        size, longer_blocks = divmod(n, blocks)
        counts = (size + 1 if number < longer_blocks else size for number in range(blocks))
        began = time.monotonic()
        try:
            for done, result in enumerate(self._map(counts, digest), 1):
                yield result
                spent = time.monotonic() - began
                if done < blocks and (done > self._budget.threads or deadline.remaining() < 0):
                    _require_time(spent, spent / done * (blocks - done), deadline, n)
        except NoStartError:
            raise self.nothing_fits() from None

    def nothing_fits(self) -> BnqError:
        """The error for when no sample has fitted the evidence."""
        if self.solver.is_ruled_out(self.evidence):
            return self.solver.impossible(self.evidence)
        cause = "No sample fitted the evidence: it is too unlikely."
        return UnreliableError(cause, self.sampler.method.remedy)

    def _map(
        self, counts: Iterable[int], digest: Callable[[SampleBlock, Generator], Result]
    ) -> Iterator[Result]:
        keep_freed_memory()
        job = _SamplingJob(self.sampler, self.seed, digest)
        for result in map_blocks(_run_block, job, enumerate(counts, self._blocks), self._budget):
            self._blocks += 1
            yield result

    def _kept_by_rejection(self, n: int, deadline: Deadline) -> Iterator[SampleBlock]:
        """Rejection: blocks of tries until `n` are kept, or until that is plainly out of reach."""

        def tries(number: int) -> int:
            return min(self.block, (n + _SMALLEST_BLOCK) << min(number, _MOST_DOUBLINGS))

        began, kept = time.monotonic(), 0
        for number, batch in enumerate(self._map(map(tries, counting()), _undigested)):
            assert batch.tries is not None
            if kept + batch.size >= n:
                self.drawn += int(batch.tries[n - kept - 1])
                samples = {node: states[: n - kept] for node, states in batch.samples.items()}
                yield SampleBlock(samples, n - kept, tries=batch.tries)
                return
            self.drawn += tries(number)
            kept += batch.size
            if batch.size:
                yield batch
            elif number == 0:
                if self.solver.is_ruled_out(self.evidence):
                    raise self.solver.impossible(self.evidence)
                began = time.monotonic()
            self._require_progress(kept, n, time.monotonic() - began, deadline)

    def _require_progress(self, kept: int, n: int, spent: float, deadline: Deadline) -> None:
        """Refuses if, at the pace so far, rejection cannot keep `n` samples in time."""
        allowed = deadline.remaining()
        if allowed == inf:  # a stream may be as long as it likes, but must flow
            n, allowed = min(n, DEFAULT_SAMPLES), self._budget.seconds - spent
        if kept >= n or (spent < _PATIENCE_SECONDS and allowed > 0):
            return
        needed = spent * (n - kept) / (kept + _UNLUCKY_MISSES)
        if needed > allowed:
            raise BudgetError(
                f"Rejection kept {kept:,} of {self.drawn:,} samples, so the evidence is too rare: "
                f"keeping {n:,} would take {'about' if kept > _FIRM_COUNT else 'over'} "
                f"{format_seconds(max(needed + spent, spent + allowed))}, and the budget is "
                f"{format_seconds(self._budget.seconds)}.",
                "Use {method:guided} or lw, or exact.",
            )


def _require_time(spent: float, needed: float, deadline: Deadline, n: int) -> None:
    """Refuses early if the remaining blocks plainly need more time than is left."""
    if spent > _PATIENCE_SECONDS and needed > 2 * deadline.remaining():
        raise BudgetError(
            f"Drawing {n:,} samples would take about {format_seconds(spent + needed)}, and the "
            f"budget is {format_seconds(deadline.seconds)}.",
            "Ask for fewer, or raise {timeout}.",
        )
    deadline.check()
