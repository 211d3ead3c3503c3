"""The story of one sample that was really drawn."""

from collections.abc import Iterable, Iterator, Sequence
from math import exp, log
from typing import Any, NamedTuple

import numpy as np

from bnq.exact import product_of, total
from bnq.model.factors import Factor, Floats
from bnq.model.graph import holders_of, topological_order
from bnq.model.network import causes_of
from bnq.sampling.batches import Chains, TracedSample
from bnq.sampling.draws import Draw
from bnq.sampling.log_factors import log_factors
from bnq.sampling.methods.likelihood_weighting import (
    direct_weight,
    likelihoods_by_node,
)
from bnq.sampling.run import SamplerRun


class SamplingStep(NamedTuple):
    """What happened to one variable, or to one block of them.

    `action` is "set" by do(), "observed", "drawn", or "checked": drawn and found to agree.
    """

    action: str
    states: dict[str, str]
    given: dict[str, str]
    p: float | None = None  # the chance of drawing these states
    factor: float | None = None  # what the step multiplied the weight by
    findings: tuple[str, ...] = ()  # the findings that the number takes in, beyond `given`
    hidden: int = 0  # how many hidden nodes' states it is given as well

    def to_dict(self) -> dict[str, Any]:
        fields = self._asdict() | {"findings": list(self.findings)}
        for name in ("findings", "hidden"):
            if not fields[name]:
                del fields[name]
        return fields


class Trace(NamedTuple):
    """How one sample was drawn, step by step."""

    method: str
    sample: int  # its place among those drawn
    steps: list[SamplingStep]
    skipped: list[str]  # variables that the query does not need
    log_weight: float | None = None
    log_joint: float | None = None  # guided: ln P(sample, evidence), for the nodes above it
    log_chance: float | None = None  # guided: ln of the chance of drawing those nodes' states
    burn_in: int | None = None  # Gibbs: the sweeps before this one
    start: dict[str, str] | None = None  # Gibbs: the chain's state before this sweep

    def to_dict(self) -> dict[str, Any]:
        fields = self._asdict() | {"steps": [step.to_dict() for step in self.steps]}
        return {name: value for name, value in fields.items() if value is not None}


def trace_of(run: SamplerRun, traced: TracedSample) -> Trace:
    method, tracer = run.sampler.method, _Tracer(run, traced)
    variables = run.solver.network.variables
    skipped = [v.name for node, v in enumerate(variables) if node not in tracer.states]
    trace = Trace(method.name, traced.number, [], skipped, traced.log_weight)
    if traced.chains is not None:
        steps = [*tracer.moves(traced.chains), *tracer.forward(tracer.rest)]
        start = tracer.named(traced.chains.start, traced.chains.start)
        return trace._replace(steps=steps, burn_in=traced.chains.burn_in, start=start)
    if not method.is_forward:
        draws = run.sampler.core.draws
        return trace._replace(
            steps=[*tracer.drawn(draws), *tracer.forward(tracer.rest)],
            log_joint=sum(factor.at(tracer.samples).item() for factor in tracer.factors()),
            log_chance=sum(log(draw.chances(tracer.samples).item()) for draw in draws),
        )
    order = topological_order(run.solver.network.graph.parents)
    above = [node for node in order if node in tracer.states and node not in tracer.rest]
    return trace._replace(steps=list(tracer.forward([*above, *tracer.rest])))


class _Tracer:
    """Turns node numbers into names. Hidden nodes have no names, so they are only counted."""

    def __init__(self, run: SamplerRun, traced: TracedSample) -> None:
        self._run = run
        self._network = run.solver.network
        self._variables = self._network.nodes.named()
        self._likelihoods = likelihoods_by_node(run.evidence)
        certain = {node: 0 for node, size in enumerate(self._network.graph.sizes) if size == 1}
        self.states = certain | run.evidence.observed | traced.states
        self.samples = {node: np.array([state]) for node, state in self.states.items()}
        self.rest = dict.fromkeys(draw.node for draw in run.sampler.rest)
        self._ran = {*self.rest, *run.evidence.observed, *run.sampler.core.nodes}

    def named(self, nodes: Iterable[int], states: dict[int, int]) -> dict[str, str]:
        """The states of these nodes by name, without the hidden nodes."""
        variables = self._variables
        visible = [node for node in nodes if node in variables]
        return {variables[node].name: variables[node].states[states[node]] for node in visible}

    def factors(self) -> list[Factor]:
        return log_factors(self._run.solver.problem((), self._run.evidence))

    def forward(self, nodes: Iterable[int]) -> Iterator[SamplingStep]:
        """A step for each of these nodes that was drawn from its own table, or weighed by it."""
        return (
            self._from_table(node)
            for node in nodes
            if node in self._variables and node in self._ran
        )

    def drawn(self, draws: Iterable[Draw]) -> Iterator[SamplingStep]:
        """A step for each draw of a guided proposal."""
        for draw in draws:
            if drawn := self.named([draw.node], self.states):
                chance = draw.chances(self.samples).item()
                yield self._posterior_step(drawn, draw.context, self.states, chance)

    def moves(self, chains: Chains) -> Iterator[SamplingStep]:
        """Each block's move, with its chance given the block's Markov blanket at that moment."""
        factors = self.factors()
        holders = holders_of(factor.scope for factor in factors)
        states = self._run.evidence.observed | chains.start
        for move in chains.moves:
            states |= move
            near = [factors[n] for n in sorted(set().union(*[holders[node] for node in move]))]
            around = sorted({node for factor in near for node in factor.scope} - move.keys())
            if drawn := self.named(move, states):
                yield self._posterior_step(
                    drawn, around, states, self._block_chance(near, move, states)
                )

    def _posterior_step(
        self, drawn: dict[str, str], context: Sequence[int], states: dict[int, int], chance: float
    ) -> SamplingStep:
        """A draw from tables into which the findings were entered, so it is given all of them."""
        given = self.named(context, states)
        findings = tuple(map(str, self._run.evidence.terms))
        return SamplingStep(
            "drawn", drawn, given, chance, None, findings, self._hidden_among(context)
        )

    def _hidden_among(self, nodes: Iterable[int]) -> int:
        return sum(node not in self._variables for node in nodes)

    def _block_chance(
        self, factors: list[Factor], move: dict[int, int], states: dict[int, int]
    ) -> float:
        """The chance of the block's named states, whichever states its hidden nodes take."""
        around = {node: states[node] for f in factors for node in f.scope if node not in move}
        named = {node: state for node, state in move.items() if node in self._variables}

        def log_total(known: dict[int, int]) -> float:
            inner = [factor.given(known) for factor in factors]
            problem = product_of(inner, self._network.graph.sizes, are_logs=True)
            return total(problem, self._run.solver.budget).log_number()

        return min(exp(log_total(around | named) - log_total(around)), 1.0)

    def _from_table(self, node: int) -> SamplingStep:
        """What a forward sampler did with the node, and the number from its table that it used."""
        network, evidence, state = self._network, self._run.evidence, self.states[node]
        method = self._run.sampler.method
        named = self.named([node], self.states)
        is_lw = method.is_forward and method.is_weighted  # likelihood weighting
        likelihood = np.exp(self._likelihoods[node]) if node in self._likelihoods else None
        # Only likelihood weighting lets a node's likelihoods into the number that is shown.
        findings = self._likelihood_findings(node) if is_lw and likelihood is not None else ()
        if node in evidence.forced:
            factor = float(likelihood[state]) if is_lw and likelihood is not None else None
            return SamplingStep("set", named, {}, factor=factor, findings=findings)
        given = self.named(causes_of(network, node), self.states)
        weight = direct_weight(network, node, self.states)
        p = float(self._row(node)[state]) if weight is None else exp(weight.at({}).item())
        is_tilted = is_lw and likelihood is not None and node not in evidence.observed
        reads_row = weight is None or is_tilted
        hidden = self._hidden_among(network.graph.parents[node]) if reads_row else 0
        step = SamplingStep("drawn", named, given, p, findings=findings, hidden=hidden)
        if node in evidence.observed and is_lw:
            factor = p if likelihood is None else p * float(likelihood[state])
            return step._replace(action="observed", p=None, factor=factor)
        if likelihood is None and node not in evidence.observed:
            return step
        if likelihood is None or not is_lw:
            return step._replace(action="checked")
        tilted = self._row(node) * likelihood
        return step._replace(p=float(tilted[state] / tilted.sum()), factor=float(tilted.sum()))

    def _likelihood_findings(self, node: int) -> tuple[str, ...]:
        """The findings that weigh the node's states, such as X!=x, X ~ {...} or a condition."""
        findings = []
        for term in self._run.evidence.terms:
            if term.operator in ("=", "do", "do~", "had"):
                continue
            name = term.about or term.variable
            if term.operator == "holds":
                subject = self._network.nodes.extension.conditions[name]
            else:
                subject = self._network.nodes.number(name)
            if subject == node:
                findings.append(str(term))
        return tuple(findings)

    def _row(self, node: int) -> Floats:
        graph = self._network.graph
        row: Floats = graph.tables[node][tuple([self.states[p] for p in graph.parents[node]])]
        return row
