"""What a network must remember for `analysis.causes` to judge an intervention on it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from bnq.analysis.causes.equivalence import settled_arrows
from bnq.learning.structure.constraints import Constraints
from bnq.model.distributions import are_equal
from bnq.model.network import Network
from bnq.model.provenance.fitted import Provenance
from bnq.model.variables import Variable
from bnq.temporal.template import base_of, step_of


def after_learning(
    provenance: Provenance, network: Network, names: Sequence[str], constraints: Constraints
) -> Provenance:
    """The provenance with the arrows whose direction is open, and with the network's purpose.

    The `constraints` number the columns as `names` does.
    """
    column_of = {name: column for column, name in enumerate(names)}
    variables = list(network)

    def is_fixed(parent: str, child: str) -> bool:
        if parent not in column_of or child not in column_of:
            return True
        return constraints.fixes_direction(column_of[parent], column_of[child])

    parents = list(map(network.nodes.parents_of, range(len(variables))))
    settled = settled_arrows(parents, lambda a, b: is_fixed(variables[a], variables[b]))
    open_arrows = [
        (variables[parent], variables[child])
        for child, above in enumerate(parents)
        for parent in above
        if (parent, child) not in settled
    ]
    target = provenance.target
    if target and not all(is_fixed(name, target) or is_fixed(target, name) for name in names):
        provenance = provenance._replace(purpose="prediction")
    return provenance._replace(
        arrows="learnt", open_arrows=tuple(sorted(open_arrows, key=lambda arrow: arrow[::-1]))
    )


def after_fitting(
    provenance: Provenance, before: Network, after: Network, kept: Collection[int]
) -> Provenance:
    """The provenance with what the network remembered before, and with its hidden variables.

    Both networks are plain or templates. Fitting changes no arrow, so it settles none.
    """
    earlier = before.fitted or Provenance()
    arrows = {(parent, v.name) for v in after.variables for parent in v.parents}
    # The network may have been unrolled since it was learnt.
    arrows |= {(step_of(parent)[0], step_of(child)[0]) for parent, child in arrows}

    def is_written(node: int, variable: Variable) -> bool:
        """Whether its numbers are the user's word, and no guess about a hidden variable."""
        family = set(map(base_of, (variable.name, *variable.parents)))
        if base_of(variable.name) not in earlier.kept and not family.isdisjoint(earlier.hidden):
            return False  # An earlier fit guessed these numbers.
        if node in kept or variable.is_decision:
            return True
        is_free = any(((g.rows > 0) & (g.rows < 1)).any() for g in variable.row_groups())
        return not is_free and are_equal(
            [variable.distribution],
            [after[variable.name].distribution] if variable.name in after else [],
        )

    # What an earlier fit guessed stays a guess if it is kept, even if the variable is measured now.
    kept_families = {
        base_of(name)
        for node in kept
        if not is_written(node, variable := before.variables[node])
        for name in (variable.name, *variable.parents)
    }
    hidden = [*provenance.hidden, *[name for name in earlier.hidden if name in kept_families]]
    written = [
        v.name
        for node, v in enumerate(before.variables)
        if is_written(node, v) and base_of(v.name) == v.name
    ]
    hidden_arrows = [
        (parent, variable.name)
        for variable in after.variables
        if base_of(variable.name) == variable.name
        for parent in variable.parents
        if parent in hidden
    ]
    return provenance._replace(
        target=provenance.target or (earlier.target if earlier.target in after else ""),
        features=earlier.features,
        gaps=earlier.gaps,
        kind=earlier.kind,
        hidden=tuple(dict.fromkeys(hidden)),
        kept=tuple(written) if hidden else (),
        hidden_arrows=tuple(hidden_arrows),
        arrows=earlier.arrows,
        open_arrows=tuple([arrow for arrow in earlier.open_arrows if arrow in arrows]),
        omitted_arrows=tuple(
            [
                (parent, child)
                for parent, child in earlier.omitted_arrows
                if parent in after and child in after and (parent, child) not in arrows
            ]
        ),
        purpose="prediction" if provenance.target else earlier.purpose,
    )
