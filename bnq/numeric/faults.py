"""Finding the formulas that can give no number, by running the whole network forward."""

from __future__ import annotations

from numpy.random import default_rng

from bnq.errors import BudgetError, UnreliableError
from bnq.exact import Solver
from bnq.model.formulas.expression import FormulaError
from bnq.model.network import Network
from bnq.numeric.question import Question
from bnq.numeric.sources import forward
from bnq.query.evidence import NO_EVIDENCE
from bnq.runtime.budget import Budget
from bnq.sampling.continuous.running import Runner

_WORK = 1 << 22  # instructions times samples
_MOST_SAMPLES, _FEWEST_SAMPLES = 1 << 16, 1 << 8


def faults_of(network: Network) -> list[str]:
    """A sentence for each fault. One that is rarer than one in the samples can go unseen."""
    question = Question(Solver(network, Budget()), NO_EVIDENCE, eliminates=False)
    try:
        observer, _ = question.weighed((), decides_at_random=True)
        outputs = [observer.outcome(variable.name) for variable in network.variables]
        runner = Runner(observer.program(outputs))
        count = min(max(_WORK // len(runner.program.instructions), _FEWEST_SAMPLES), _MOST_SAMPLES)
        faults = forward(runner, count, default_rng(0)).faults
    except FormulaError as error:
        return [error.message]
    except (BudgetError, UnreliableError) as error:
        return [error.cause]
    return [
        f"In {is_faulty.sum():,} of {count:,} random cases, {complaint}"
        for complaint, is_faulty in faults.items()
        if is_faulty.any()
    ]
