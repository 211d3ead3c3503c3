"""Gibbs sampling: many chains, burnt in until they agree."""

from itertools import accumulate
from math import inf, sqrt

import numpy as np
from numpy.random import Generator

from bnq.errors import UnreliableError
from bnq.exact import Solver
from bnq.model.factors import Factor, Floats, Integers
from bnq.model.network import Network
from bnq.query.evidence import Evidence
from bnq.runtime.budget import Budget, check_time
from bnq.sampling.batches import Chains, NoStartError, SampleBlock
from bnq.sampling.log_factors import state_type
from bnq.sampling.methods.gibbs.blocking import Blocking
from bnq.sampling.methods.gibbs.sweeps import Sweep
from bnq.sampling.methods.guided import Guide
from bnq.sampling.methods.importance import Proposal, unless_impossible

LARGEST_R_HAT = 1.05
_FEWEST_CHAINS, _MOST_CHAINS = 64, 1024
_FIRST_ROUND, _LAST_ROUND = 32, 2048  # sweeps in a round of burn-in
_SHARE_FOR_A_ROUND = 0.03  # of the time budget
_CANDIDATE_STARTS = 2048
_MOST_CANDIDATE_STATES = 1 << 25  # candidates times nodes
# Added to the variance within chains, so that one brief visit to a rare state raises no alarm.
_QUIET_VARIANCE = 0.003


class Gibbs:
    """Blocked Gibbs sampling, in which each batch runs chains of its own.

    Inside, nodes are numbered by their place in `nodes`.
    """

    def __init__(
        self, network: Network, target: list[Factor], starts: Proposal, budget: Budget
    ) -> None:
        self._proposal = starts
        self._target = target
        self._seconds = budget.seconds
        self.draws = self._proposal.draws
        self.nodes = sorted(draw.node for draw in self.draws)
        self._names = [network.variables[n].name for n in self.nodes if n < len(network.variables)]
        self._sizes = [network.graph.sizes[node] for node in self.nodes]
        place = {node: position for position, node in enumerate(self.nodes)}
        factors = [Factor(tuple([place[n] for n in scope]), logs) for scope, logs, _ in target]
        blocks = Blocking(factors, self._sizes, len(self._names)).blocks()
        self._sweep = Sweep(blocks, self._sizes, budget.memory)
        self._first_cells = np.array([0, *accumulate(self._sizes)])
        per_chain = 32 * int(self._sweep.entries + self._first_cells[-1])
        self._most_chains = min(_MOST_CHAINS, max(_FEWEST_CHAINS, budget.memory // 8 // per_chain))

    def batch(self, count: int, rng: Generator) -> SampleBlock:
        chains = self._chains_for(count)
        state = self._starts(chains, rng)
        r_hat, burn_in = self._burn_in(state, rng)
        start = dict(zip(self.nodes, state[:, 0].tolist()))
        moves = self._sweep.run_and_record(state, rng)
        kept = np.empty((len(state), count), state.dtype)
        for first in range(0, count, chains):
            if first:
                check_time()
                self._sweep.run(state, rng)
            kept[:, first : first + chains] = state[:, : count - first]
        moves = [{self.nodes[place]: value for place, value in move.items()} for move in moves]
        record = Chains(chains, r_hat, burn_in, start, moves)
        return SampleBlock(dict(zip(self.nodes, kept)), count, chains=record)

    def _chains_for(self, count: int) -> int:
        """More chains share the overhead of each sweep, but every one must be burnt in."""
        burn_in = _FIRST_ROUND * 3 // 2 * self._sweep.seconds_per_chain
        quickest = int(sqrt(count * self._sweep.overhead / burn_in))
        return max(_FEWEST_CHAINS, min(quickest, self._most_chains))

    def _starts(self, chains: int, rng: Generator) -> Integers:
        """Half start where the posterior seems to lie, and half anywhere that fits the evidence.

        The first half finds the modes that matter. The second lets R-hat fail when there are
        places that a chain cannot leave, and so cannot enter either.
        """
        count = max(
            2 * chains, min(_CANDIDATE_STARTS, _MOST_CANDIDATE_STATES // (len(self.nodes) + 1))
        )
        candidates = self._proposal.explore(self._target, count, rng)
        logs = candidates.log_weights
        if logs is None or logs.max() == -np.inf:
            raise NoStartError
        weights = np.exp(logs - logs.max())
        likely = rng.choice(count, chains // 2, p=weights / weights.sum())
        valid = np.resize((logs > -np.inf).nonzero()[0], chains - len(likely))
        chosen = np.concatenate([likely, valid])
        state = np.empty((len(self.nodes), chains), state_type(max(self._sizes, default=1)))
        for row, node in zip(state, self.nodes):
            row[:] = candidates.samples[node][chosen]
        return state

    def _burn_in(self, state: Integers, rng: Generator) -> tuple[float, int]:
        """Rounds that double in length until R-hat is small. Returns it, and the sweeps made."""
        done = sweeps = _FIRST_ROUND // 2
        self._visits(state, sweeps, rng)
        # Estimated, not timed, so that a seed gives the same outcome on every machine.
        cost = self._sweep.overhead + self._sweep.seconds_per_chain * state.shape[1]
        longest = min(_LAST_ROUND, _SHARE_FOR_A_ROUND * self._seconds / cost)
        while True:
            sweeps *= 2
            done += sweeps
            by_state = r_hats(self._visits(state, sweeps, rng), sweeps)
            worst = float(by_state.max(initial=1))
            if worst <= LARGEST_R_HAT:
                return worst, done
            # R-hat squared less 1 falls as 1 / sweeps, which says how long the round must be.
            needed = sweeps * (worst**2 - 1) / (LARGEST_R_HAT**2 - 1)
            if sweeps > _FIRST_ROUND and (2 * sweeps > longest or needed > 4 * longest):
                may_finish = longest < _LAST_ROUND and needed < _LAST_ROUND
                raise self._stuck(by_state, done, may_finish)

    def _visits(self, state: Integers, sweeps: int, rng: Generator) -> Integers:
        """How often each chain (a column) is in each state of each node (a row)."""
        chains = state.shape[1]
        visits = np.zeros((self._first_cells[-1], chains), np.int16)
        firsts = self._first_cells[:-1, None] * chains + np.arange(chains)
        for _ in range(sweeps):
            check_time()
            self._sweep.run(state, rng)
            visits.ravel()[firsts + state * np.intp(chains)] += 1
        return visits

    def _stuck(self, by_state: Floats, sweeps: int, may_finish: bool) -> UnreliableError:
        """The error for chains that have not mixed. It names the variable with the worst R-hat."""
        visible = np.maximum.reduceat(by_state, self._first_cells[:-1])[: len(self._names)]
        about = f" about {self._names[visible.argmax()]}" if len(visible) else ""
        remedy = "Use {method:guided}, or exact."
        if may_finish:
            remedy += " A larger {timeout} allows a longer burn-in."
        return UnreliableError(
            f"The Gibbs chains still disagree{about} after {sweeps:,} sweeps: R-hat is "
            f"{by_state.max():.2f}, and should be at most {LARGEST_R_HAT}. They move too "
            "slowly between the explanations of the evidence.",
            remedy,
        )


def make_core(solver: Solver, evidence: Evidence) -> Gibbs:
    guide = Guide(solver.problem((), evidence), solver.budget)
    starts = unless_impossible(solver, evidence, guide.rough(inf))
    return Gibbs(solver.network, guide.factors, starts, solver.budget)


def r_hats(visits: Integers, sweeps: int) -> Floats:
    """Gelman and Rubin's R-hat for being in each state, from each chain's count of visits."""
    shares = visits / sweeps
    within = (shares * (1 - shares)).mean(1) * sweeps / (sweeps - 1)
    excess = shares.var(1, ddof=1) - within / sweeps
    r_hat: Floats = np.sqrt(1 + excess / (within + _QUIET_VARIANCE))
    return r_hat
