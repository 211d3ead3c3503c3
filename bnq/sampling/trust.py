"""Deciding whether an estimate can be trusted, and widening its errors for what was never drawn.

Weighted samples that never met the explanation that matters look healthy: their weights are
even, and their effective size is large. Only a look from outside can tell. So unless a bound on
the weights rules that out, a second sampler, the scout, seeks out heavier samples than any drawn.
"""

from __future__ import annotations

from math import exp, inf, log

import numpy as np

from bnq.errors import UnreliableError, listing
from bnq.model.parts import Floats
from bnq.sampling.batches import Batch
from bnq.sampling.draws import constant
from bnq.sampling.error_bars import UNSEEN_SAMPLES, Estimates, estimates
from bnq.sampling.importance import Proposal, log_weights
from bnq.sampling.question import Question
from bnq.sampling.run import Run
from bnq.sampling.sampler import better_methods, is_ruled_out
from bnq.sampling.tally import Tally

FEWEST_EFFECTIVE = 50
_SMALL_RUN_SHARE = 0.2  # a run too small to reach that is accepted if this share is effective
_MOST_MISSED = 0.1  # of the posterior
_LARGEST_SHIFT = 0.02  # of one probability, beyond three standard errors
_NEGLIGIBLE = 0.3  # of a standard error
_MOST_SCOUTS = 64
_SCOUT_SAMPLES = 4096
_SCOUT_TABLE = 1 << 18
_ROUNDING = 1e-9


def trusted_estimates(run: Run, question: Question, tally: Tally) -> Estimates:
    """Raises `UnreliableError`, with the cause, if the standard errors would mislead."""
    if tally.scale == -inf:
        raise run.nothing_fits()
    found = estimates(question.cells, tally, question.is_joint)
    _require_each_condition(run, question, found)
    core = run.sampler.core
    if not isinstance(core, Proposal):
        return found
    if found.ess < min(FEWEST_EFFECTIVE, _SMALL_RUN_SHARE * tally.samples):
        raise UnreliableError(
            f"A few samples hold nearly all the weight: {tally.samples:,} samples are worth only "
            f"{found.ess:.1f}, because the evidence is so unlikely. "
            + better_methods(run.sampler.method)
        )
    return found._replace(doubt=_doubt(run, core, question, tally, found))


def _require_each_condition(run: Run, question: Question, found: Estimates) -> None:
    """A condition that was never drawn must be one that cannot occur."""
    network = run.solver.network
    for number in (found.sizes == 0).nonzero()[0].tolist():
        if not is_ruled_out(run.solver, question.evidence_under(network, number)):
            condition = listing(map(str, question.condition(network, number)))
            raise UnreliableError(
                f"No sample had {condition}, so that part of the table is unknown. Raise -n, give "
                "it as evidence with --method guided, or use exact."
            )


def _doubt(run: Run, core: Proposal, question: Question, tally: Tally, found: Estimates) -> Floats:
    """For each cell, the error that samples heavier than any seen could bring."""
    cells = question.cells
    ceiling = exp(min(core.ceiling() - tally.scale, 300))
    is_open = (found.sizes > 0) & (tally.heaviest < ceiling * (1 - _ROUNDING))
    bound = UNSEEN_SAMPLES * np.minimum(ceiling, found.weights) * is_open
    bound = cells.spread(bound / np.where(is_open, found.weights, 1))
    matters = bound > np.maximum(2 * found.doubt, _NEGLIGIBLE * found.stderr)
    doubt: Floats = np.maximum(found.doubt, bound)
    if not question.is_joint:
        return _scouted(run, core, question, tally, found, 0) if matters.any() else doubt
    for number in cells.totals(matters).nonzero()[0][:_MOST_SCOUTS].tolist():
        own = slice(cells.starts[number], cells.starts[number] + cells.widths[number])
        doubt[own] = _scouted(run, core, question, tally, found, number)[own]
    return doubt


def _scouted(
    run: Run, core: Proposal, question: Question, tally: Tally, found: Estimates, number: int
) -> Floats:
    """The doubt in the cells of distribution `number`, once a scout has looked."""
    threshold = tally.scale + log(tally.heaviest[number]) + _ROUNDING
    heavy, tried = _scout(run, core, question, number, threshold)
    if not heavy.size:
        return found.doubt
    missed = question.tally(heavy, run.side_stream(2))
    weight = question.cells.totals(missed.a)[number]
    log_missed = missed.scale + log(weight / tried)
    log_seen = tally.scale + log(found.weights[number] / tally.samples)
    share = exp(log_missed - np.logaddexp(log_missed, log_seen))
    shifts = share * np.abs(missed.a / weight - found.p)
    if question.is_joint:
        shifts *= question.cells.spread(np.arange(len(found.sizes)) == number)
    allowed = _MOST_MISSED + 2 * UNSEEN_SAMPLES / found.sizes[number]
    if share > min(allowed, 0.9) or (shifts > _LARGEST_SHIFT + 3 * found.stderr).any():
        raise UnreliableError(
            f"The samples missed about {min(share, 0.99):.0%} of the posterior: some explanations "
            "fit the evidence far better than any that was drawn, but are too rare to come up. "
            + better_methods(run.sampler.method)
        )
    doubt: Floats = np.hypot(found.doubt, shifts)
    return doubt


def _scout(
    run: Run, core: Proposal, question: Question, number: int, threshold: float
) -> tuple[Batch, int]:
    """The scout's samples to which `core` would give over that log weight, and how many it drew."""
    from bnq.sampling.guided import Guide

    solver, rng = run.solver, run.side_stream(1)
    evidence = question.evidence_under(solver.network, number)
    guide = Guide(solver.problem((), evidence), solver.budget)
    is_own = run.sampler.method == "guided" and not question.query.conditions
    scout = core if is_own else guide.rough(_SCOUT_TABLE)
    count = min(_SCOUT_SAMPLES, run.block)
    samples, _, logs, *_ = scout.explore(guide.factors, count, rng)
    assert logs is not None
    for node, size in enumerate(solver.network.graph.sizes):
        if size == 1 or node in evidence.observed:
            samples[node] = constant(evidence.observed.get(node, 0), size, count)
    heavy = ((log_weights(core.weights, samples, count) > threshold) & (logs > -inf)).nonzero()[0]
    batch = Batch(
        {node: states[heavy] for node, states in samples.items()}, len(heavy), logs[heavy]
    )
    return run.sampler.completed(batch, rng), count
