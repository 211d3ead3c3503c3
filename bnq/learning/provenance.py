"""Recording in a network how it was made."""

from __future__ import annotations

from bnq.analysis.uncertainty.numbers import checksum
from bnq.model.fitted import Provenance
from bnq.model.network import Network, with_parts, with_provenance
from bnq.model.variables import Variable


def recorded(network: Network, provenance: Provenance) -> Network:
    """The last step in making a plain network or a template. No number may change after it."""
    variables = list(map(_with_checksum, network.variables))
    return with_provenance(with_parts(network, variables, network.utilities), provenance)


def _with_checksum(variable: Variable) -> Variable:
    statistics = variable.notes.learnt.statistics
    # A variable that was kept as it was keeps its checksum, and so still shows any earlier edit.
    if statistics is None or statistics.checksum.size:
        return variable
    return variable.with_statistics(statistics._replace(checksum=checksum(variable)))
