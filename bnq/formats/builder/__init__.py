"""The one way from a reader's draft to a network, with a line for everything that is wrong.

`sizing` works out each table's shape, `filling` turns the tables' texts into arrays, and
`assembling` validates the result and makes the network.
"""

from bnq.formats.builder.assembling import assemble
from bnq.formats.builder.filling import fill_tables
from bnq.formats.builder.sizing import size_tables
from bnq.formats.draft import DECISION, Draft
from bnq.model.distributions.regressions import UNFITTED_STATISTICS
from bnq.model.network import Network
from bnq.temporal.template import base_of, lag_of, start_name


def build(draft: Draft) -> Network | None:
    """The network, or None if the draft's problems, to which this adds, include an error."""
    if draft.is_temporal and draft.structure_only:
        _add_missing_starts(draft)
    fill_tables(draft, size_tables(draft))
    return assemble(draft)


def _add_missing_starts(draft: Draft) -> None:
    """A node with a parent in an earlier step needs a table for step 0, which `fit` will learn."""
    for node in list(draft.nodes.values()):
        same_step = tuple([parent for parent in node.parents if not lag_of(parent)[1]])
        name = start_name(base_of(node.name), 0)
        if (
            same_step != node.parents
            and node.kind != DECISION
            and not node.terminal
            and name not in draft.nodes
        ):
            start = draft.copy_of(node, name, node.place)
            start.parents = same_step
            if node.statistics is UNFITTED_STATISTICS:
                start.rule, start.statistics = node.rule, node.statistics
