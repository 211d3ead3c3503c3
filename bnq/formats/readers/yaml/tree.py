"""YAML as text, lists and mappings, with lines. Nothing is retyped and no key is lost."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from bnq.errors import FileError
from bnq.formats.draft import CHANCE, DECISION, UTILITY
from bnq.formats.limits import MAX_DEPTH
from bnq.formats.readers.yaml.scopes import Scope

SECTIONS = {"variables": CHANCE, "decisions": DECISION, "utilities": UTILITY}

Value: TypeAlias = "str | list[Value] | dict[str, Item] | BulkRows"


class Item(NamedTuple):
    """A value, and the line of its key."""

    value: Value
    line: int


class Listed(list[Any]):
    """A list that knows the line of each of its values."""

    def __init__(self) -> None:
        self.lines: list[int] = []


class Definition(NamedTuple):
    """A variable, a decision or a utility, with what the names in its entry mean."""

    section: str
    name: str
    entry: Item
    scope: Scope


class BulkRows(NamedTuple):
    """A mapping of one entry a line, as columns. Each entry is a list of numbers, or else a name.

    A large table is read far sooner this way than with an `Item` for each row.
    """

    keys: tuple[str, ...]
    numbers: tuple[str, ...]  # what stands between the brackets
    names: tuple[str, ...]
    first_line: int

    def mapping(self) -> dict[str, Item]:
        return {
            key: Item([*numbers.split(", ")] if numbers else name, line)
            for line, (key, numbers, name) in enumerate(
                zip(self.keys, self.numbers, self.names), self.first_line
            )
        }


def tree_of(data: Any, depth: int = 0) -> Value:
    """Plain Python data as a tree. Every value becomes text, and every line is 0."""
    data = data.tolist() if hasattr(data, "tolist") else data
    if depth > MAX_DEPTH:
        raise FileError(f"The data is nested more than {MAX_DEPTH} deep. Does it hold itself?")
    if isinstance(data, Mapping):
        items = {
            str(tree_of(key)): Item(tree_of(inner, depth + 1), 0) for key, inner in data.items()
        }
        if len(items) < len(data):
            raise FileError(f"Two keys read the same among {str([*data])[:200]}. Keep one.")
        return items
    if isinstance(data, list | tuple | range):
        return [tree_of(inner, depth + 1) for inner in data]
    if not (data is None or isinstance(data, str | int | float)):
        raise FileError(
            f"A network holds text, numbers, lists and mappings, not {type(data).__name__}."
        )
    if isinstance(data, bool):
        return str(data).lower()
    return "" if data is None else str(data)
