"""A problem made ready to run within a budget: simplified, planned and sliced as it needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from math import prod
from typing import TYPE_CHECKING, TypeVar

from bnq.exact.kernel.contraction import Contraction
from bnq.exact.planning.plan import UP_AND_DOWN, CostModel
from bnq.exact.planning.planner import best_plan, is_light, too_costly
from bnq.exact.problem import FactorProduct, entries_of, tables_of
from bnq.model.factors import Floats, Scope, States, index_of
from bnq.runtime.budget import Budget, check_time

if TYPE_CHECKING:
    from bnq.exact.simplify import Origins

Result = TypeVar("Result")


class ExactJob:
    """`problem` is the one that runs. If it was simplified, `origins` maps its results back."""

    def __init__(
        self,
        problem: FactorProduct,
        costs: CostModel,
        budget: Budget,
        varied: int = 0,
        zeros_stay: bool = False,
    ) -> None:
        """The first `varied` tables are to be differentiated, as in `gradients`."""
        self.problem, self._costs, self._budget = problem, costs, budget
        self.origins: Origins | None = None
        self._fixed: dict[int, int] = {}  # the size of each variable that is sliced
        self._is_light = is_light(problem.shape, costs, budget)
        if self._is_light:
            self._plan = problem.shape.quick_plan
            if budget.timeout is not None and self._plan.seconds(costs) > budget.timeout:
                raise too_costly(self._plan, costs, budget)
        else:
            from bnq.exact.planning.slicing import sliced_to_fit
            from bnq.exact.simplify import simplified

            self.problem, self.origins = simplified(problem, varied, zeros_stay)
            whole = best_plan(self.problem.shape, costs, budget)
            self._plan, self._fixed = sliced_to_fit(whole, costs, budget)
        self.is_sliced, self.slices = bool(self._fixed), prod(self._fixed.values())

    def run(self, task: Callable[[Contraction], Result]) -> Iterable[tuple[States, Result]]:
        """Each slice's fixed states and result, in a fixed order."""
        contraction = self.problem.contraction(self._plan, self._budget.jobs)
        if self._is_light:
            return [({}, task(contraction))]
        if self.is_sliced:
            return self._run_slices(task, contraction)
        try:
            return [({}, task(contraction._replace(after_large_step=self._progress_watcher())))]
        finally:
            self._budget.report("Eliminating", 1, 1)

    def _run_slices(
        self, task: Callable[[Contraction], Result], whole: Contraction
    ) -> Iterator[tuple[States, Result]]:
        from bnq.runtime.executor import map_blocks

        budget, fixed = self._budget, self._fixed
        slices_that_fit = budget.memory // (1 + self._plan.memory(self._costs))
        at_once = max(1, min(budget.threads, slices_that_fit))
        scopes, sizes = self.problem.shape.scopes, self.problem.shape.sizes
        shared = task, whole._replace(threads=budget.threads // at_once), scopes, sizes
        slices = (dict(zip(fixed, states)) for states in product(*map(range, fixed.values())))
        results = map_blocks(_run_slice, shared, enumerate(slices), budget._replace(jobs=at_once))
        budget.report("Eliminating", 0, self.slices)
        for done, result in enumerate(results, 1):
            budget.report("Eliminating", done, self.slices)
            yield result

    def _progress_watcher(self) -> Callable[[int], None]:
        """Reports progress after each large step, and stops a run that outlasts its prediction."""
        plan, done = self._plan, 0.0
        layout = plan.layout
        entries = layout.counts[layout.tree].sum(1) + layout.counts[plan.leaf_count :]
        entries[layout.is_large == 0] = 0
        whole = float(entries.sum() * (2 if self._costs is UP_AND_DOWN else 1))
        # All stretches but the last are run again on the way down.
        whole += float(entries[: plan.stretches[-1].start].sum())

        def after(step: int) -> None:
            nonlocal done
            done += float(entries[step])
            self._budget.report("Eliminating", done, whole)
            check_time()

        return after


def _run_slice(
    shared: tuple[Callable[[Contraction], Result], Contraction, Sequence[Scope], Sequence[int]],
    part: tuple[int, States],
) -> tuple[States, Result]:
    (task, whole, scopes, sizes), (number, states) = shared, part
    tables = cut_to(tables_of(whole.entries, scopes, sizes), scopes, states)
    return states, task(whole._replace(entries=entries_of(tables), slice_number=number))


def cut_to(tables: Sequence[Floats], scopes: Sequence[Scope], states: States) -> list[Floats]:
    """Views of one slice of the tables, in which each fixed variable has an axis of length 1."""
    cuts = {node: slice(state, state + 1) for node, state in states.items()}
    return [table[index_of(scope, cuts)] for table, scope in zip(tables, scopes)]
