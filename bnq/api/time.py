"""The one place that asks whether a network is over time, on behalf of all that does not care."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from bnq.errors import QueryError, counted
from bnq.methods import Settings
from bnq.model.network import Network, required
from bnq.model.variables import Utility, Variable
from bnq.query.evidence import Given
from bnq.query.name_lists import Listed
from bnq.runtime.budget import whole_number
from bnq.temporal.network import TemporalNetwork

if TYPE_CHECKING:
    from bnq.analysis.d_separation import Separation
    from bnq.analysis.structure import Structure
    from bnq.data.cells import UnknownCells
    from bnq.data.dataset import Dataset
    from bnq.exact import Solver
    from bnq.learning.counting import Tallies
    from bnq.learning.joint.lines import JointCases
    from bnq.query.evidence import Evidence
    from bnq.runtime.budget import Budget
    from bnq.sampling.stream import SampleStream

_STEPS_TO_COMPARE = 5  # of a network that has no end


def with_steps(network: Network, steps: int | None) -> Network:
    """The network with this end, which only a network over time can have."""
    if steps is None:
        return network
    if not isinstance(network, TemporalNetwork):
        network.unrolled(steps)  # This raises the error that a plain network has no steps.
    return network.replace(steps=steps)


def steps_needed(
    network: Network,
    query: str | None = None,
    evidence: Given = None,
    names: Iterable[str] = (),
    needs_end: bool = False,
) -> int:
    """How far to unroll the network for a question, or 0 if it is a plain one."""
    if not isinstance(network, TemporalNetwork):
        return 0
    from bnq.temporal.questions import steps_for_question

    return steps_for_question(network, query, evidence, names, needs_end)


def unrolled_to(network: Network, steps: int) -> Network:
    return network.unrolled(steps) if steps else network


def is_plain(network: Network) -> bool:
    return not isinstance(network, TemporalNetwork)


def duration(network: Network) -> str:
    """Words that can follow "The network is"."""
    if not isinstance(network, TemporalNetwork):
        return "not over time"
    return f"over {counted(network.steps, 'step')}" if network.steps else "over time, without end"


def occurrence(part: Variable | Utility) -> str:
    """Words that can follow "It comes"."""
    if part.timing.static:
        return "once, for all steps"
    return "once, after the last step" if part.timing.terminal else "in each step"


def starts_of(network: Network) -> dict[str, Sequence[Variable | Utility]]:
    """For each variable and utility, the versions of it that hold in the first steps."""
    return {part.name: part.timing.start for part in network.parts}


def comparable(old: Network, new: Network, steps: int | None) -> tuple[Network, Network]:
    """Both with these `steps`. One over time is unrolled if the other is unrolled already."""

    def matched(network: Network, other: Network) -> Network:
        if not isinstance(network, TemporalNetwork):
            return with_steps(network, steps if is_plain(other) else None)
        # Some formats spell Rain@3 as Rain_3.
        names = (re.sub(r"_([0-9]+)\Z", r"@\1", name) for name in other if name not in network)
        if is_plain(other) and (named := network.steps_named(names)):
            return network.unrolled(steps or named)
        return with_steps(network, steps)

    return matched(old, new), matched(new, old)


def with_an_end(network: Network) -> Network:
    """An endless network gets a few steps, so that it has beliefs to compare."""
    is_endless = isinstance(network, TemporalNetwork) and network.steps is None
    return with_steps(network, _STEPS_TO_COMPARE if is_endless else None)


def show(network: Network, variables: Listed = ()) -> Structure:
    """The structure around the named variables, or around all of them."""
    from bnq.analysis.structure import structure_of

    if not isinstance(network, TemporalNetwork):
        return structure_of(required(network, "show"), variables)
    from bnq.temporal.structure import structure_over_time

    return structure_over_time(network, variables)


def dsep(network: Network, x: Listed, y: Listed, given: Given = None) -> Separation:
    """Whether the graph makes `x` and `y` independent, whatever the numbers in the tables.

    `given` holds names, or findings: a soft one opens colliders but blocks nothing, and
    do(X=x) cuts the arrows into X.
    """
    from bnq.analysis.d_separation import separation

    steps = steps_needed(required(network, "dsep"), evidence=[x, y, given])
    return separation(unrolled_to(network, steps), x, y, given)


def samples_of(
    network: Network,
    solver: Solver,
    evidence: Evidence,
    method: str | None,
    n: int,
    seed: int | None,
) -> SampleStream:
    """The kind of stream that suits the network: with or without steps, and numbers."""
    from bnq.sampling.stream import SampleStream, needs_numbers

    has_numbers = needs_numbers(solver.network, evidence)
    if isinstance(network, TemporalNetwork):
        from bnq.temporal.samples import NumberSequenceStream, SequenceStream

        stream_type = NumberSequenceStream if has_numbers else SequenceStream
        return stream_type(network, solver, evidence, method, n, seed)
    if has_numbers:
        from bnq.numeric.samples import NumberStream

        return NumberStream(solver, evidence, method, n, seed)
    return SampleStream(solver, evidence, method, n, seed)


def cases_to_score(
    network: Network, cases: Any, encoding: str | None, budget: Budget
) -> tuple[Any, Sequence[str]]:
    """The cases and, over time, the titles of their columns, which say how far to unroll."""
    if not isinstance(network, TemporalNetwork):
        return cases, ()
    from bnq.data.dataset import as_dataset

    cases = as_dataset(cases, encoding, budget)
    if not network.steps_named(cases.columns):
        raise QueryError(
            "No column names a step, as X@0 would. For a log with a row for each step, use "
            "`bnq track`."
        )
    return cases, cases.columns


def over_time(network: Network) -> TemporalNetwork:
    """The network itself, which must be one over time."""
    if not isinstance(network, TemporalNetwork):
        raise QueryError(
            "This network is not over time. Give it a parent such as X@t-1, or use `bnq score`."
        )
    return network


def track_settings(method: str | None, n: int | None, seed: int | None) -> Settings:
    if method not in (None, "exact", "simulation"):
        raise QueryError(
            f"A log is followed by the method 'exact' or 'simulation', not {method!r}."
        )
    return Settings(
        None if method is None else method == "exact",
        None if n is None else whole_number("n", n),
        None if seed is None else whole_number("seed", seed, least=0),
    )


def tallies_for(
    network: Network,
    cases: Any,
    by: str | None,
    step: str | None,
    encoding: str | None,
    unknown: UnknownCells,
    budget: Budget,
    kept: Sequence[int],
    every: object = None,
) -> Tallies:
    """What the cases say of the tables. Over time, those are the tables of the template."""
    if is_plain(network) and not by and not step and every is None:
        from bnq.learning.tallying import tally_cases

        return tally_cases(cases, network, encoding, unknown, budget, kept)
    from bnq.temporal.fitting import tallied
    from bnq.temporal.log import Log

    network = over_time(network)
    log = Log(network, cases, by, step, encoding, unknown, budget, every=every)
    return tallied(network, log, budget)._replace(clock=log.clock_to_remember())


def lines_for(
    network: Network,
    data: Dataset,
    regressions: Sequence[str],
    unknown: str,
    budget: Budget,
    **log_options: Any,
) -> tuple[Network, JointCases]:
    """The cases as regressions take them. Over time, the network gets the starts that they need."""
    if is_plain(network):
        from bnq.learning.joint.lines import plain_cases

        return network, plain_cases(network, data, unknown, budget)
    from bnq.data import cells
    from bnq.temporal.log import Log
    from bnq.temporal.regressions import cases_over_time

    network, tally = over_time(network), cells.UnknownCells(unknown)
    log = Log(network, data, encoding=None, unknown=tally, budget=budget, **log_options)
    return cases_over_time(network, log, regressions, budget)


def tables_of(network: Network, nodes: Iterable[int]) -> list[int]:
    """The nodes in the tallies that hold these variables' numbers."""
    return network.template_nodes(nodes) if isinstance(network, TemporalNetwork) else list(nodes)


def with_fitted(network: Network, fitted: Network) -> Network:
    """The result of a fit. Over time, what was `fitted` is only the template."""
    return network.with_template(fitted) if isinstance(network, TemporalNetwork) else fitted
