"""XML as a tree of elements, read safely, with a line for each element when one is needed."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser
from xml.parsers import expat

from bnq.formats.draft import Draft
from bnq.formats.limits import MAX_DEPTH

# Prologs, DTDs and comments say nothing about the network, and real files have malformed ones.
_NOISE = re.compile(
    r"<(?:(!\[CDATA\[.*?(?:\]\]>|\Z))|!--.*?(?:-->|\Z)|\?.*?(?:\?>|\Z)"
    r"|!DOCTYPE[^\[>]*+(?:\[.*?(?:\]\s*+>|\Z)|>?))",
    re.S | re.I,
)
_PIECE = 1 << 16  # characters that are parsed between two checks of the depth


def parse(text: str, draft: Draft) -> Element:
    """The root element. From here on, the draft's places are elements."""
    # Most files have only a prolog, and finding that out is far quicker than the pattern.
    end = len(text) if "!" in text else text.rfind("?") + 2
    text = _NOISE.sub(partial(_blanked, draft), text[:end]) + text[end:]
    builder = TreeBuilder()
    holder = builder.start("holder", {})  # shows the tree while it grows
    parser = XMLParser(target=builder)
    draft.line_of = _line_finder(text, holder)
    try:
        for start in range(0, len(text), _PIECE):
            parser.feed(text[start : start + _PIECE])
            _check_depth(holder, draft)
        parser.close()
    except ParseError as error:
        cause = expat.ErrorString(error.code)
        remedy = "Is the file cut short?" if "no element" in cause else "Check the tags, and any &."
        draft.fail(error.position[0], f"This is not valid XML: {cause}. {remedy}")
    except UnicodeError:
        draft.fail(None, "The text holds a character that is not valid Unicode. Remove it.")
    return holder[0]


def content(element: Element | None) -> str:
    """An element's text without the space around it, or "" if there is no element."""
    return "" if element is None else (element.text or "").strip()


def _blanked(draft: Draft, noise: re.Match[str]) -> str:
    """A space and the same line breaks in place of a comment, a prolog or a DTD. CDATA stays."""
    if noise[0][2:9].upper() == "DOCTYPE" and "<!ENTITY" in noise[0]:
        line = noise.string.count("\n", 0, noise.start() + noise[0].index("<!ENTITY")) + 1
        draft.fail(line, "bnq does not expand XML entities. Write their text out in full.")
    return noise[0] if noise[1] else " " + "\n" * noise[0].count("\n")


def _check_depth(element: Element, draft: Draft) -> None:
    for _ in range(MAX_DEPTH + 1):
        if not len(element):
            return
        element = element[-1]
    draft.fail(element, f"Elements are nested more than {MAX_DEPTH} deep. No network's are.")


def _line_finder(text: str, holder: Element) -> Callable[[Element | int], int]:
    """The fast parser keeps no lines, so a second one finds them if a message needs one."""
    lines: dict[Element, int] = {}

    def line_of(place: Element | int) -> int:
        if isinstance(place, int):
            return place
        if not lines:
            elements, parser = holder[0].iter(), expat.ParserCreate()
            parser.StartElementHandler = lambda *_: lines.setdefault(
                next(elements), parser.CurrentLineNumber
            )
            with suppress(expat.ExpatError, StopIteration):
                parser.Parse(text)
        return lines.get(place, 0)

    return line_of
