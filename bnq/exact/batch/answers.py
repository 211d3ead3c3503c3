"""Exact answers for a block of rows: posteriors, best states and expected counts."""

from __future__ import annotations

import numpy as np

from bnq.exact.batch.circuit import Circuit
from bnq.exact.batch.row_passes import RowRun
from bnq.exact.batch.scheduling import Rows, RowScheduler
from bnq.exact.kernel.semirings import OutOfRangeError, Scaled
from bnq.exact.solver import Solver
from bnq.model.factors import Floats, Integers, Samples
from bnq.query.evidence import Evidence

_WIDEST_SEED = 600  # natural logarithms; any wider and a row's share would underflow

Counts = dict[int, Floats]  # for some factors of the graph, shaped like their tables


class Batch(RowScheduler):
    """Each answer has three forms: for many rows on a circuit or a tree, and for a costly row."""

    def posteriors(self, cells: Integers) -> tuple[list[Floats], Floats]:
        """Each target's (states, rows) posterior and each row's log-likelihood.

        A row that is impossible has NaN and minus infinity.
        """

        def as_query(solver: Solver, evidence: Evidence, row: int) -> tuple[Floats, list[Scaled]]:
            if len(self.targets) < 2:
                joint = solver.joint(self.targets, evidence)
                column = joint._replace(values=joint.values.reshape(-1, 1))
                return column.total((0,)).logs()[0], [column]
            marginals, total = solver.marginals(self.targets, evidence)
            if total.is_zero():
                marginals = {node: [0.0] for node in self.targets}
            columns = [np.reshape(marginals[node], (-1, 1)) for node in self.targets]
            return total.logs(), list(map(Scaled, columns))

        sizes, count = self.network.graph.sizes, cells.shape[1]
        posteriors: list[Floats] = [np.empty((sizes[node], count)) for node in self.targets]
        logs = np.empty(count)
        goes_down = len(self.targets) > 1
        parts = self.run_rows(cells, _joints, as_query, goes_down, by_circuit=_circuit_joints)
        for rows, (row_logs, joints) in parts:
            logs[rows] = row_logs
            for posterior, joint in zip(posteriors, joints):
                total = joint.total((0,))
                with np.errstate(invalid="ignore"):
                    shares = joint.over(total) if joint.logarithmic else joint.values / total.values
                posterior[:, rows] = shares
        return posteriors, logs

    def completed(self, cells: Integers, unused: list[int]) -> Integers:
        """The cells, with the empty ones of each possible row at their jointly best states.

        A state in one of the `unused` lines is no evidence: in that row its variable is summed out.
        """

        def as_query(solver: Solver, evidence: Evidence, row: int) -> tuple[Integers, Samples]:
            maximised = tuple(np.delete(self.columns, summed_lines).tolist())
            for _, states in solver.best(maximised, evidence, 1):
                return np.array([True]), {node: np.array([states[node]]) for node in maximised}
            return np.array([False]), {}

        filled = cells.copy()
        # Rows are grouped by which of the unused lines they hold a state in.
        groups: list[tuple[Integers, list[int]]] = [(np.arange(cells.shape[1]), [])]
        for line in unused:
            is_held = cells[line] < self.empty[line]
            held = [
                (index[is_held[index]], [*summed_lines, line]) for index, summed_lines in groups
            ]
            rest = [(index[~is_held[index]], summed_lines) for index, summed_lines in groups]
            groups = [group for group in held + rest if len(group[0])]
        for index, summed_lines in groups:
            part = cells.take(index, 1)
            part[summed_lines] = self.empty[summed_lines]
            for rows, (is_possible, states) in self.run_rows(
                part, _best_states, as_query, True, summed_lines
            ):
                chosen = index[rows][is_possible]
                for line, node in enumerate(self.columns.tolist()):
                    if node in states:
                        filled[line, chosen] = states[node][is_possible]
                filled[np.ix_(self.empty[:, 0] == 1, chosen)] = 0
        return filled

    def expected_counts(self, block: tuple[Integers, Floats]) -> tuple[Counts, Floats]:
        """The counts that a block of weighted rows expects, and each row's log-likelihood."""
        (cells, weights), tables = block, self.network.graph.tables

        def as_block(run: RowRun, factors: list[int], rows: Rows) -> tuple[Counts, Floats]:
            leaf_counts, logs = _counts(run, weights[rows])
            return dict(zip(factors, leaf_counts)), logs

        def as_query(solver: Solver, evidence: Evidence, row: int) -> tuple[Counts, Floats]:
            row_counts, total = solver.expected_counts(evidence)
            return {
                factor: table * weights[row] for factor, table in row_counts.items()
            }, total.logs()

        def by_circuit(
            circuit: Circuit, factors: list[int], lines: dict[int, Integers], rows: Integers
        ) -> tuple[Integers, tuple[Counts, Floats]]:
            is_sure, likelihoods, by_factor = circuit.counts(lines, weights[rows])
            return is_sure, (dict(zip(factors, by_factor)), np.log(likelihoods))

        counts: Counts = {}
        logs = np.empty(len(weights))
        for rows, (part_counts, row_logs) in self.run_rows(
            cells, as_block, as_query, True, by_circuit=by_circuit
        ):
            logs[rows] = row_logs
            for factor, table in part_counts.items():
                counts[factor] = counts.get(factor, 0) + table.reshape(tables[factor].shape)
        return counts, logs


def _joints(run: RowRun, *_: object) -> tuple[Floats, list[Scaled]]:
    """Each row's log-likelihood, and for each target an array in proportion to its posterior."""
    witnesses = run.plan.witnesses
    result = run.up(keep_results=bool(witnesses))
    if result.values.ndim == 2:
        return result.total((0,)).logs()[0], [result]
    slopes = run.gradients(witnesses) if witnesses else {}
    return result.logs(), [Scaled(slopes[leaf], 0, result.logarithmic) for leaf in witnesses]


def _circuit_joints(
    circuit: Circuit, _: object, lines: dict[int, Integers], rows: Integers
) -> tuple[Integers, tuple[Floats, list[Scaled]]]:
    """Which rows the circuit is sure of, and for those what `_joints` gives."""
    is_sure, (root, *witnesses) = circuit.joints(lines, len(rows))
    return is_sure, (np.log(root.sum(0)), list(map(Scaled, witnesses or [root])))


def _best_states(run: RowRun, *_: object) -> tuple[Integers, dict[int, Integers]]:
    return run.up(keep_results=True).values > -np.inf, run.best_states()


def _counts(run: RowRun, weights: Floats) -> tuple[list[Floats], Floats]:
    """A table times the derivative of the log-likelihood by it is its expected counts."""
    plan, tables = run.plan, run.values[: len(run.plan.outline.scopes)]
    logs = run.up(keep_results=True).logs()
    # The derivative of a row's weighted log-likelihood is its weight over its likelihood.
    seed = np.where(logs > -np.inf, np.log(weights) - logs, -np.inf)
    weights = weights[logs > -np.inf]
    if not len(weights):
        return [], logs
    seed -= seed.max()
    if not run.semiring.logarithmic and seed[seed > -np.inf].min() < -_WIDEST_SEED:
        raise OutOfRangeError
    gradients = run.gradients(
        range(len(tables)), seed if run.semiring.logarithmic else np.exp(seed)
    )
    counts, total = [], weights.sum()
    for leaf, (table, scope) in enumerate(zip(tables, plan.outline.scopes)):
        joint = run.semiring.times(table, gradients[leaf])
        if run.semiring.logarithmic:
            joint = np.exp(joint - joint.max())
        joint = np.asarray(joint / joint.sum() * total)
        counts.append(joint.transpose(list(map(plan.scopes[leaf].index, scope))))
    return counts, logs
