"""The definitions of a network's parts as its file has them, with the names of parameters.

A table shows that a motor fails with probability 0.0024. A reviewer also needs to see that this is
`1 - exp(-rate * hours)`.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Mapping, Set
from textwrap import shorten
from typing import Any

from bnq.errors import BnqWarning
from bnq.model.network import Network

_SECTIONS = ("variables", "utilities")
_KEYS_WITHOUT_NUMBERS = {"states", "parents", "label", "description", "source", "unit", "fitted"}
_LONGEST_DEFINITION = 600


def written_definitions(network: Network) -> dict[str, str]:
    """The keys that use a parameter or an input, for each part such as `Power` or `train.Motor`."""
    if not (network.parameters or any(part.notes.template for part in network.parts)):
        return {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BnqWarning)  # They would speak of a file being written.
        document = network.to_dict()
    parameters = set(network.parameters)
    definitions = dict(_definitions_in(document, parameters))
    for template, body in document.get("templates", {}).items():
        for name, text in _definitions_in(body, parameters | set(body.get("inputs", ()))):
            definitions[f"{template}.{name}"] = text
    return definitions


def _definitions_in(body: Mapping[str, Any], names: Set[str]) -> Iterator[tuple[str, str]]:
    """Each part of the file or of one template, with its keys that mention one of the `names`."""
    for section in _SECTIONS:
        for part, keys in (body.get(section) or {}).items():
            texts = [
                f"{key}: {_flow_text(value)}"
                for key, value in keys.items()
                if key not in _KEYS_WITHOUT_NUMBERS
                and not names.isdisjoint(re.findall(r"\w+", _flow_text(value)))
            ]
            yield part, shorten("; ".join(texts), _LONGEST_DEFINITION, placeholder=" ...")


def _flow_text(value: Any) -> str:
    """A value on one line, much as YAML's flow style has it."""
    if isinstance(value, Mapping):
        rows = [f"{label}: {_flow_text(row)}" for label, row in value.items()]
        return "{" + "; ".join(rows) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow_text, value)) + "]"
    return str(value)
