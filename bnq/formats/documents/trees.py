"""YAML as plain texts, lists and dictionaries, and how a value that is new to a file is spelt."""

from __future__ import annotations

import re
from collections.abc import Container
from typing import Any, Self

from bnq.formats.numbers import number_fault
from bnq.formats.readers.yaml.tree import BulkRows, Value
from bnq.formats.writers.yaml import key_text, number_texts, scalar_text

Tree = Any  # a text, a list of trees, or a dictionary from texts to trees

_TEXT_KEYS = {"name", "label", "description", "source", "unit", "formula", "absent", "expect"}
_TEXT_KEYS |= {"states", "parents", "knows", "inputs", "template", "version", "digest", "options"}
_FLAG_KEYS = ("static", "terminal", "whole")


class Unquoted(str):
    """A number, or any other text that is written without quotes."""

    __slots__ = ()


class NewKey(str):
    """A key that takes the place of the key `old`, and so inherits its comments."""

    old: str

    def __new__(cls, text: str, old: str = "") -> Self:
        key = super().__new__(cls, text)
        key.old = getattr(old, "old", old)
        return key


class OneLine(dict[str, Tree]):
    """A mapping that is written between braces even in block style, as a row is."""


class Enclosing(dict[str, Tree]):
    """A mapping whose `inner` key takes over what stood in its place, with the comments."""

    inner: str


def without_lines(value: Value) -> Tree:
    """The reader's tree as plain texts, lists and dictionaries."""
    if isinstance(value, BulkRows):
        value = value.mapping()
    if isinstance(value, dict):
        return {key: without_lines(item.value) for key, item in value.items()}
    return value if isinstance(value, str) else [without_lines(inner) for inner in value]


def as_data(tree: Tree, names: Container[str], key: str = "") -> Any:
    """The tree with numbers and Booleans in place of their texts.

    The `names`, such as the state 010, stay text. `key` is the key that the tree stands under.
    """
    if isinstance(tree, dict):
        return {
            str(inner): as_data(value, names, key if key == "options" else inner)
            for inner, value in tree.items()
        }
    if isinstance(tree, list):
        return [as_data(value, names, key) for value in tree]
    if key in _FLAG_KEYS and tree in ("true", "false"):
        return tree == "true"
    if key in _TEXT_KEYS or number_fault(tree):
        return str(tree)
    number = int(tree) if re.fullmatch(r"-?[0-9]{1,30}", tree) else float(tree)
    return str(tree) if tree in names and str(number) != tree else number


def from_data(data: Any) -> Tree:
    """The inverse of `as_data`."""
    if isinstance(data, dict):
        return {key: from_data(value) for key, value in data.items()}
    if isinstance(data, list):
        return [from_data(value) for value in data]
    if isinstance(data, float):
        return Unquoted(number_texts([data])[0])
    return data if isinstance(data, str) else Unquoted(str(data).lower())


def inline(tree: Tree, in_flow: bool = False) -> str:
    """The tree as YAML on one line. `in_flow` says that it stands between brackets or braces."""
    if isinstance(tree, dict):
        pairs = [f"{inline(key, True)}: {inline(value, True)}" for key, value in tree.items()]
        return f"{{{', '.join(pairs)}}}"
    if isinstance(tree, list):
        return f"[{', '.join([inline(value, True) for value in tree])}]"
    if isinstance(tree, Unquoted) and re.fullmatch(r"[-+.\w]+", tree):
        return tree
    return scalar_text(str(tree), in_flow)


def needs_lines(tree: Tree) -> bool:
    """Whether block style gives it lines of its own, below its key."""
    if isinstance(tree, list):
        return any(isinstance(value, dict) for value in tree)
    return isinstance(tree, dict) and bool(tree) and not isinstance(tree, OneLine)


def block(tree: Tree, column: int, step: int = 2) -> str:
    """The lines of a dictionary or a list. Each level is indented by `step` more."""
    margin, lines = " " * column, []
    if isinstance(tree, list):
        for value in tree:
            text = block(value, column + 2, step) if needs_lines(value) else f"{inline(value)}\n"
            lines.append(f"{margin}- {text.lstrip(' ')}")
        return "".join(lines)
    for key, value in tree.items():
        if needs_lines(value) or (key == "expect" and isinstance(value, list) and value):
            lines.append(f"{key_text(margin, str(key))}\n{block(value, column + step, step)}")
        else:
            lines.append(f"{key_text(margin, str(key))} {inline(value)}\n")
    return "".join(lines)
