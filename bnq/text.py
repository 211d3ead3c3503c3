"""Keeping users' text as text: in a terminal, in a spreadsheet and in a query."""

import re

_CONTROL = "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
# A sign starts a formula unless it stands alone or before a plain number.
_FORMULA = r"'*(?:[=@\t\r]|[-+](?!(?:[0-9.,]+(?:[eE][-+]?[0-9]+)?%?|inf|)\Z))"
# A name needs quotes in a query if it has one of these.
_UNSAFE = re.compile(r"""[,|(){}\[\]"']|^\s|\s$|^$""")
_UNSAFE_IN_VARIABLE = re.compile(r"[=~]|!$|^\*$")


def printable(text: str) -> str:
    """One line of text, with control characters spelt out."""
    if text.isprintable():
        return text
    return re.sub(_CONTROL, lambda control: ascii(control[0]).strip("'"), text)


def spreadsheet_text(cell: str) -> str:
    """The cell, with an apostrophe in front if a spreadsheet would run it as a formula."""
    return "'" + cell if re.match(_FORMULA, cell) else cell


def quote(name: str) -> str:
    """A state's name as the notation needs it."""
    return name if name.isalnum() or not _UNSAFE.search(name) else in_quotes(name)


def quote_variable(name: str) -> str:
    """A variable's name as the notation needs it."""
    if name.isidentifier():
        return name
    quoted = quote(name)
    return f'"{name}"' if quoted == name and _UNSAFE_IN_VARIABLE.search(name) else quoted


def in_quotes(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
