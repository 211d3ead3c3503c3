"""A query as cells to count, and the counted cells as its answer."""

from math import inf, log

import numpy as np
from numpy.random import Generator

from bnq.exact import Solver, table_rows
from bnq.model.factors import Floats
from bnq.model.network import Network
from bnq.query.answers import (
    Answer,
    Distributions,
    Expectation,
    JointTable,
    Marginals,
    Probability,
    Row,
    Sampling,
)
from bnq.query.evidence import Evidence, resolve
from bnq.query.notation import Term
from bnq.query.reading import Query
from bnq.sampling.batches import SampleBlock
from bnq.sampling.diagnostics.error_bars import Estimates
from bnq.sampling.diagnostics.tally import Tally, TallyCells
from bnq.sampling.methods.rejection import Agreement
from bnq.sampling.run import SamplerRun

_EVENT = -1  # a further node, whose state is 1 where the findings left of the bar hold


class Estimand:
    """What a query asks a sampler to estimate: the `nodes` to draw, and the `cells` to count."""

    def __init__(self, solver: Solver, query: Query) -> None:
        network, nodes = solver.network, query.conditions + query.targets
        self.query = query
        self.is_joint = query.kind not in ("marginals", "expectation")
        self.unit = 1.0  # of the answer, for each share of the weight
        # The cells whose errors count. For a mean, the last two serve only the sd.
        self.reported = slice(2) if query.summands else slice(None)
        self.nodes = list(nodes)
        if self.is_joint:
            table_rows(network, nodes, solver.budget)  # refuses a table that is too large
        sizes = [network.graph.sizes[node] for node in nodes]
        self._event = None
        if query.summands:
            from bnq.sampling.diagnostics.mean import MeanCells

            self._mean = MeanCells(query)
            self.cells: TallyCells = self._mean
            self.unit = self._mean.unit
            return
        if query.event or not nodes:  # with nothing to count, the weights still need a cell
            event = resolve(network, query.event)
            self._event = Agreement(event.observed, event.likelihoods)
            self.nodes += event.nodes()
            nodes, sizes = (*nodes, _EVENT), [*sizes, 2]
        self.cells = TallyCells(nodes, sizes, len(query.conditions) if self.is_joint else None)

    def tally(self, batch: SampleBlock, rng: Generator) -> Tally:
        if self._event is not None:
            batch.samples[_EVENT] = self._event.holds(batch.samples, batch.size, rng)
        return self.cells.tally(batch)

    def condition(self, network: Network, number: int) -> list[Term]:
        """The findings under which a distribution of the table holds."""
        variables = [network.variables[node] for node in self.query.conditions]
        states = np.unravel_index(number, [len(v.states) for v in variables]) if variables else ()
        return [Term(v.name, "=", (v.states[state],)) for v, state in zip(variables, states)]

    def evidence_under(self, network: Network, number: int) -> Evidence:
        """The query's evidence, with the condition of one distribution of its table."""
        if not self.query.conditions:
            return self.query.evidence
        return resolve(network, self.query.evidence.terms + self.condition(network, number))

    def standard_errors(self, estimates: Estimates) -> Floats:
        """Zero where the evidence itself gives the answer, or the condition cannot occur."""
        observed, cells = self.query.evidence.observed, self.cells
        is_given = all(node in observed for node in self.nodes[len(self.query.conditions) :])
        if is_given and not (self._event and self._event.likelihoods):
            return np.zeros(len(estimates.p))
        varies = cells.spread((estimates.sizes > 0) & (cells.widths > 1))
        return self.unit * np.where(varies, estimates.stderr, 0)[self.reported]

    def answer(self, run: SamplerRun, tally: Tally, estimates: Estimates) -> Answer:
        answer = self._bare_answer(run.solver, run.sampler.method.name, estimates)
        drawn, r_hat, chains = run.drawn or None, tally.r_hat or None, tally.chains or None
        answer.sampling = Sampling(tally.samples, estimates.ess, run.seed, drawn, r_hat, chains)
        return answer

    def _bare_answer(self, solver: Solver, method: str, estimates: Estimates) -> Answer:
        query, network = self.query, solver.network
        errors = self.standard_errors(estimates)
        if query.summands:
            mean, sd = self._mean.mean_and_sd(estimates.p)
            return Expectation(query, method, mean=mean, sd=sd, stderr=float(errors[1]))
        if not self.is_joint:
            shares, stderr = [self._by_name(network, values) for values in (estimates.p, errors)]
            return Marginals(query, method, marginals=shares, stderr=stderr)
        cells = np.array([estimates.p, errors, self.cells.spread(estimates.sizes)]).T
        # For an event, every second cell is that in which it holds.
        cells = (cells[1::2] if query.event else cells).tolist()
        if query.kind == "probability":
            p, error, _ = cells[0]
            return Probability(query, method, p=p, log_p=log(p) if p else -inf, stderr=error)
        assignments = table_rows(network, query.conditions + query.targets, solver.budget)
        rows = [
            Row(assignment, p, error) if size else Row(assignment, None)
            for assignment, (p, error, size) in zip(assignments, cells)
        ]
        return JointTable(query, method, rows=rows, conditions=len(query.conditions))

    def _by_name(self, network: Network, values: Floats) -> Distributions:
        remaining = iter(values.tolist())
        variables = [network.variables[node] for node in self.query.targets]
        return {variable.name: dict(zip(variable.states, remaining)) for variable in variables}
