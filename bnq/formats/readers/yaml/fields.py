"""The plain kinds of value that a key can have: text, a flag, names, numbers or a mapping."""

import re
from collections.abc import Collection, Mapping

from bnq.formats.draft import BadLabel, Draft, shown
from bnq.formats.numbers import number_fault
from bnq.formats.readers.yaml.scopes import decimal, rejoined
from bnq.formats.readers.yaml.tree import BulkRows, Item, Value
from bnq.model.dates import ISO_DATE, Date, days_of
from bnq.model.validation import hint


def known_keys(draft: Draft, pairs: dict[str, Item], keys: Collection[str]) -> dict[str, Item]:
    """The pairs whose key is one of `keys`. Each other key is reported."""
    for key in [key for key in pairs if key not in keys]:
        draft.error(pairs[key].line, f"The key {shown(key)} means nothing here. {hint(key, keys)}")
    return {key: item for key, item in pairs.items() if key in keys}


def mapping_in(draft: Draft, key: str, item: Item, of_what: str) -> dict[str, Item]:
    """The value of `key` as a mapping. `of_what` completes the message if it is none."""
    if isinstance(item.value, dict):
        return item.value
    if isinstance(item.value, BulkRows):
        return item.value.mapping()
    if item.value:
        draft.error(item.line, f"{key} must map {of_what}, as indented `key: value` lines.")
    return {}


def text_in(draft: Draft, key: str, item: Item) -> str:
    if isinstance(item.value, str):
        return item.value
    draft.error(item.line, f"The {key} must be text. Put it in quotes.")
    return ""


def flag_in(draft: Draft, key: str, item: Item) -> bool:
    if (word := str(item.value).lower()) not in ("true", "yes", "false", "no"):
        draft.error(item.line, f"`{key}` is `true` or `false`.")
    return word in ("true", "yes")


def names_in(draft: Draft, key: str, item: Item) -> tuple[str, ...]:
    """A list of names. One name may stand without brackets, except under `states`."""
    if isinstance(item.value, list):
        names = [name for name in item.value if isinstance(name, str)]
        if len(names) == len(item.value):
            return tuple(names)
    elif isinstance(item.value, str) and key != "states":
        return (item.value,) if item.value else ()
    message = f"`{key}` must be a list of names, such as [a, b]."
    draft.error(item.line, f"{message} Quote a name that holds a bracket or a colon.")
    return ()


def numbers_in(
    draft: Draft, key: str, item: Item | None, named: Mapping[str, float] = {}
) -> tuple[float, ...]:
    """A list of numbers, each of which may be arithmetic on the `named` numbers."""
    if item is None:
        return ()
    try:
        if not isinstance(item.value, list):
            raise BadLabel(f"`{key}` must be a list of numbers, such as [0, 10, 50].")
        return tuple([number_of(value, named) for value in rejoined(item.value)])
    except BadLabel as fault:
        draft.error(item.line, str(fault))
        return ()


def number_of(value: Value, named: Mapping[str, float]) -> float:
    """A decimal, an infinity, a date, or arithmetic on the `named` numbers."""
    if isinstance(value, str) and (infinity := re.fullmatch(r"(?i)([-+]?)\.?inf(inity)?", value)):
        return float(f"{infinity[1]}inf")
    if isinstance(value, str) and re.fullmatch(ISO_DATE, value):
        if (days := days_of(value)) is None:
            raise BadLabel(f"The calendar has no {value}. Correct it.")
        return Date(days)
    if fault := number_fault(text := decimal(value, named)):
        raise BadLabel(fault)
    return float(text)
