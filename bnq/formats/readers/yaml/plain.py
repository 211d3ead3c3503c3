"""A fast path for YAML in the plain block style of the manual and of `bnq convert`.

libyaml spends longer on each number than the rest of reading does. Whatever this module is not
sure of it leaves to libyaml, and a property test holds the two to the same tree.
"""

import re
from functools import cache

from bnq.formats.limits import MAX_DEPTH
from bnq.formats.readers.yaml.tree import BulkRows, Item, Value

_QUOTED = r'"[^"\\\n]*+"'
_PLAIN = r"""(?:[\w(+=/~]|[-.<](?=\w))[^:#\n]*+"""  # may end in spaces
_LINE = re.compile(
    rf"""(\ *+)(?:({_PLAIN}|{_QUOTED}):(?:\ ++(?:\[([^][{{}}\n]*+)\]|({_QUOTED}|{_PLAIN})))?)?
         \ *+(?:(?<![^\ \n])\#.*+)?\n""",
    re.VERBOSE,
)
_ROW = re.compile(rf"^ ++({_PLAIN}): (?:\[([^]\n]++)\]|({_QUOTED}|{_PLAIN}))\n", re.M)
_ELEMENT = re.compile(rf"""\ *+({_QUOTED}|(?:[\w(+=/~]|[-.<](?=\w))[^,:#?"]*+)\ *+,|(.)""")
_BULK_KEYS = ("p", "values")
_NUMERIC = b"0123456789.eE+-, "


class _NotPlain(Exception):
    """The text holds something that only the full parser can be trusted with."""


def parse(text: str) -> Item | None:
    """The document, or None if it needs a full YAML parser."""
    if not _is_printable(text):
        return None
    try:
        return _document(text + "\n")
    except _NotPlain:
        return None


def _is_printable(text: str) -> bool:
    if text.isascii():
        return not text.encode().translate(None, bytes([10, *range(32, 127)]))
    return text.replace("\n", "").isprintable()


def _document(text: str) -> Item:
    root = pairs = dict[str, Item]()
    enclosing: list[tuple[dict[str, Item], int]] = []  # with the indentation of each
    position = line = depth = 0  # `depth` is the indentation of `pairs`
    open_key = None  # the latest key, if nothing stood after it
    while position < len(text):
        match = _LINE.match(text, position)
        if not match:
            raise _NotPlain
        spaces, key, in_brackets, scalar = match.groups()
        line, position = line + 1, match.end()
        if key is None:
            continue
        if len(spaces) > depth and open_key is not None and len(enclosing) < MAX_DEPTH // 2:
            if open_key in _BULK_KEYS and (bulk := _bulk_rows(text, match.start(), spaces, line)):
                rows, position = bulk
                pairs[open_key] = Item(rows, pairs[open_key].line)
                line, open_key = line + len(rows.keys) - 1, None
                continue
            enclosing.append((pairs, depth))
            inner: dict[str, Item] = {}
            pairs[open_key] = Item(inner, pairs[open_key].line)
            pairs, depth = inner, len(spaces)
        while len(spaces) < depth:
            pairs, depth = enclosing.pop()
        key = key[1:-1] if key[0] == '"' else key.rstrip()
        if len(spaces) != depth or key in pairs:
            raise _NotPlain
        open_key = None
        if in_brackets is not None:
            pairs[key] = Item(_elements(in_brackets), line)
        elif scalar:
            pairs[key] = Item(scalar[1:-1] if scalar[0] == '"' else scalar.rstrip(), line)
        else:
            pairs[key], open_key = Item("", line), key
    if not root:
        raise _NotPlain
    return Item(root, min(item.line for item in root.values()))


def _elements(inside: str) -> list[Value]:
    """The values between a pair of brackets. Plain words with ", " between them are just split."""
    if inside.replace(", ", "0").replace("_", "0").isalnum() and ", , " not in f", {inside}, ":
        return [*inside.split(", ")]
    if not inside.strip():
        return []
    elements: list[Value] = []
    for element, stray in _ELEMENT.findall(inside + ","):
        if stray:
            raise _NotPlain
        elements.append(element[1:-1] if element[0] == '"' else element.rstrip())
    return elements


def _bulk_rows(text: str, start: int, spaces: str, line: int) -> tuple[BulkRows, int] | None:
    """The lines from `start` that share its indentation, and their end, if all are simple rows."""
    block_end = _end_of_rows(len(spaces)).search(text, start)
    assert block_end  # the text ends in a line break
    end = block_end.start() + 1
    rows = _ROW.findall(text, start, end)
    if len(rows) != text.count("\n", start, end):
        return None
    keys, numbers, names = zip(*rows)
    words = "\n".join([*keys, *names, ""])
    listed = ", ".join(filter(None, numbers))
    if (
        len(set(keys)) < len(keys)
        or " \n" in words  # A key or a name ends in a space.
        or listed.encode().translate(None, _NUMERIC)  # Something in brackets is no decimal.
        or (("-" in listed or "+" in listed) and _has_sum(listed))
        # Exactly a comma and a space must stand between two numbers, and none may be empty.
        or not listed.count(",") == listed.count(", ") == listed.count(" ")
        or (listed and (" ," in f" {listed}," or "-," in f"{listed},"))
    ):
        return None
    if '"' in words:
        names = tuple([name[1:-1] if name[:1] == '"' else name for name in names])
    return BulkRows(keys, numbers, names, line), end


def _has_sum(numbers: str) -> bool:
    """Whether a sign stands anywhere but in an exponent, as in `1-0.2`."""
    in_exponents = numbers.count("e-") + numbers.count("E-") + numbers.lower().count("e+")
    return numbers.count("-") + numbers.count("+") > in_exponents


@cache
def _end_of_rows(indentation: int) -> re.Pattern[str]:
    return re.compile(rf"\n(?! {{{indentation}}}[^ \n])")
