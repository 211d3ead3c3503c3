"""Evidence from a file: a JSON or YAML mapping, or UAI's list of indices."""

import re
from contextlib import suppress

from bnq.errors import FileError, QueryError
from bnq.formats.draft import BadLabel, Draft, Unreadable
from bnq.formats.numbers import number_fault
from bnq.formats.readers.yaml.schema import parse_tree
from bnq.formats.readers.yaml.scopes import decimal
from bnq.formats.readers.yaml.tree import BulkRows, Value
from bnq.model.names import Names
from bnq.model.network import Network
from bnq.model.scales import find_state, no_such_state
from bnq.query.notation import Term

_NULLS = ("null", "~", "nan", "na", "?")


def read_evidence(text: str, name: str, network: Network) -> list[Term]:
    """The findings in the text of the file `name`. A file of only whole numbers is UAI's."""
    draft, terms = Draft(name), []
    with suppress(Unreadable):
        if re.fullmatch(r"\s*+[0-9][0-9\s]*+", text):
            from bnq.formats.readers import uai

            terms = uai.read_evidence(text, draft, network.variables)
        else:
            terms = _findings_in_mapping(text, draft, network)
    if draft.problems:
        raise FileError("\n".join(map(str, draft.problems[:10])))
    return terms


def _findings_in_mapping(text: str, draft: Draft, network: Network) -> list[Term]:
    pairs, line = parse_tree(text, draft)
    if not isinstance(pairs, dict):
        draft.fail(line, 'Evidence maps variables to states, as in {"Rain": "true"}.')
    terms = []
    for name, (value, line) in pairs.items():
        try:
            variable = network.nodes.variable(name)
            names = Names(variable.states)
            if isinstance(value, str) and names.find(value) is None and value.lower() in _NULLS:
                continue
            term = _term(name, value.mapping() if isinstance(value, BulkRows) else value)
            states = [names.truth(state) or state for state in term.states]
            for state in states:
                if find_state(variable, state) is None:
                    raise QueryError(no_such_state(variable, state))
            terms.append(term._replace(states=tuple(states)))
        except (BadLabel, QueryError) as fault:
            draft.error(line, str(fault))
    return terms


def _term(variable: str, value: Value) -> Term:
    """A state is a plain finding, a list is a set of states, and a mapping is soft evidence."""
    if value and isinstance(value, str):
        return Term(variable, "=", (value,))
    if value and isinstance(value, dict):
        return Term(variable, "~", tuple(value), tuple(_weight(w.value) for w in value.values()))
    states = tuple(state for state in value if isinstance(state, str))
    if not states or len(states) < len(value):
        raise BadLabel(f"Give {variable} a state, a list of states, or a weight for each state.")
    return Term(variable, "in", states)


def _weight(value: Value) -> float:
    text = decimal(value)
    if fault := number_fault(text):
        raise BadLabel(fault)
    if float(text) < 0:
        raise BadLabel(f"The weight {text} is negative. Use 0 or more.")
    return float(text)
