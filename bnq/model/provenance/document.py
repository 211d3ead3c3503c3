"""What a YAML file says beyond the network that it expands into."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class Parameter(NamedTuple):
    """A named number. `low` and `high` say how far it could plausibly be off."""

    value: float
    low: float | None = None
    high: float | None = None
    source: str = ""


class Expected(NamedTuple):
    """A condition on queries that the network's author expects to hold."""

    text: str
    line: int  # 0 if the network did not come from a file


class Document(NamedTuple):
    """The text that a network was read from. A changed network still has that of its original."""

    content: Any  # the text, or the tree that `from_dict` made
    name: str  # of the file, for messages
    settings: Mapping[str, float]  # the parameters that were given other values than the text's
    parameters: Mapping[str, Parameter]
    expectations: tuple[Expected, ...]
    is_structure: bool = False  # it was read for `fit`, so it may lack tables and states
    original: Any = None  # the network that the text gave
