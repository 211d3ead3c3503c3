"""The key `parameters`: numbers that have names, and perhaps a range and a source."""

import re
from collections.abc import Mapping
from math import isfinite

from bnq.errors import QueryError, suggestion
from bnq.formats.draft import BadLabel, Draft, shown
from bnq.formats.readers.yaml.fields import known_keys, mapping_in, number_of, text_in
from bnq.formats.readers.yaml.tree import Item
from bnq.model.provenance.document import Parameter

_RESERVED = ("rest", "inf", "and", "or", "not", "else")


def read_parameters(draft: Draft, section: Item | None) -> dict[str, Parameter]:
    """The parameters, each of which may be arithmetic on those above it.

    The draft's `settings` replace the values that the file gives.
    """
    entries = mapping_in(draft, "parameters", section, "each name to a number") if section else {}
    for name in [name for name in draft.settings if name not in entries]:
        advice = suggestion(name, entries) if entries else "It has none."
        raise QueryError(f"{draft.source} has no parameter {name!r}. {advice}")
    parameters, values = dict[str, Parameter](), dict[str, float]()
    for name, entry in entries.items():
        require_plain_name(draft, name, entry.line, "A parameter's")
        fields = {"value": entry}
        if isinstance(entry.value, dict):
            fields = known_keys(draft, entry.value, Parameter._fields)
        parameter = _parameter(draft, name, fields, entry.line, values)
        parameters[name] = parameter._replace(value=draft.settings.get(name, parameter.value))
        values[name] = parameters[name].value
    return parameters


def require_plain_name(draft: Draft, name: str, line: int, whose: str) -> None:
    """Report a name that could not stand in a formula. `whose` starts the message."""
    if not re.fullmatch(r"[^\W\d]\w*", name) or name.lower() in _RESERVED:
        draft.error(
            line,
            f"{whose} name is one word that means nothing else in a formula, such as "
            f"`failure_rate`, and {shown(name)} is not. Rename it.",
        )


def _parameter(
    draft: Draft, name: str, fields: dict[str, Item], line: int, above: Mapping[str, float]
) -> Parameter:
    numbers = {}
    for key in [key for key in ("value", "low", "high") if key in fields]:
        try:
            numbers[key] = number_of(fields[key].value, above)
            if not isfinite(numbers[key]):
                raise BadLabel("It must be finite.")
        except BadLabel as fault:
            draft.fail(fields[key].line, f"In the {key} of {name}: {fault}")
    if "value" not in numbers:
        draft.fail(line, f"The parameter {name} needs a `value`.")
    low, high = numbers.get("low"), numbers.get("high")
    if (low is None) != (high is None):
        draft.error(line, f"Give {name} both a `low` and a `high`, or neither.")
    # What is set for one run may take a parameter that depends on it beyond its usual range.
    elif low is not None and not draft.settings and not low <= numbers["value"] <= numbers["high"]:
        draft.error(line, f"The value of {name} must lie between its `low` and its `high`.")
    source = text_in(draft, "source", fields["source"]) if "source" in fields else ""
    return Parameter(numbers["value"], low, high, source)
