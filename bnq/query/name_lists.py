"""Lists of variables, as users write them."""

from collections.abc import Sequence

from bnq.errors import QueryError
from bnq.model.network import Network
from bnq.query.evidence import given_terms
from bnq.query.notation import Term

# Text with commas between the names, or a list of names.
Listed = str | Sequence[str]


def terms_in(network: Network, text: str) -> list[Term]:
    """The terms of `text`. A variable's name that stands alone needs no quotes."""
    return [Term(text)] if network.nodes.meant_by(text) else given_terms(network, text)


def nodes_named(network: Network, names: Listed) -> list[int]:
    """The nodes of the variables that a user listed."""
    if isinstance(names, str):
        terms = terms_in(network, names)
    elif isinstance(names, list | tuple | set | frozenset):
        terms = [Term(str(name)) for name in names]
    else:
        raise QueryError(f'Name variables as text such as "A,B" or as a list, not {names!r}.')
    for term in terms:
        if term.operator:
            raise QueryError(f"Only names of variables belong here, and {term} is not one.")
    return [network.nodes.number(term.variable) for term in terms]
