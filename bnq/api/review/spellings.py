"""Matching the names that a format had to respell, as GeNIe's does `Left.Motor` as `Left_Motor`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping

from bnq.api import time
from bnq.model.network import Network, with_parts


def respellings(network: Network, other: Network) -> dict[str, str]:
    """Each name that only `network` has, and the one name of `other` that it could stand for."""
    if not all(time.is_plain(side) and side.is_directed for side in (network, other)):
        return {}
    names, other_names = ({part.name for part in side.parts} for side in (network, other))
    # A format that holds only identifiers writes an underscore for any other character.
    plain = {name: re.sub(r"\W", "_", name, flags=re.ASCII) for name in other_names - names}
    uses, unmatched = Counter(plain.values()), names - other_names
    return {
        spelling: name
        for name, spelling in sorted(plain.items())
        if spelling in unmatched and uses[spelling] == 1
    }


def respelt(network: Network, names: Mapping[str, str]) -> Network:
    """The network with its parts renamed by `names`, which maps old names to new ones."""
    if not names:
        return network

    def renamed(old_names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple([names.get(name, name) for name in old_names])

    variables = [
        variable._replace(
            name=names.get(variable.name, variable.name),
            parents=renamed(variable.parents),
            distribution=variable.distribution and variable.distribution.renamed(names),
        )
        for variable in network.variables
    ]
    utilities = [
        utility._replace(
            name=names.get(utility.name, utility.name),
            parents=renamed(utility.parents),
            rule=utility.rule and utility.rule.renamed(names),
            terms=tuple([t._replace(variables=renamed(t.variables)) for t in utility.terms]),
        )
        for utility in network.utilities
    ]
    return with_parts(network, variables, utilities)
