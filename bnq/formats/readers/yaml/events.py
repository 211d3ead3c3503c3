"""Any YAML as a tree, built from the events of PyYAML's parser."""

import json
import re
from collections.abc import Callable
from typing import Any, NoReturn

import yaml

from bnq.formats.draft import Draft, shown
from bnq.formats.limits import CHARACTERS_PER_VALUE, MAX_ALIASED, MAX_DEPTH
from bnq.formats.readers.yaml.tree import Item, Listed, Value

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_LONGEST_KEY = 1024
_TOO_DEEP = f"This is nested more than {MAX_DEPTH} deep. Look for brackets that are not closed."
_SURROGATE_PAIR = r"(?<!\\)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}"


def parse(text: str, draft: Draft) -> Item:
    """The text's one document. Events are read, since the library's own trees lose too much."""
    if "\\ud" in text and text.lstrip().startswith("{"):  # JSON's escape for an emoji is not YAML
        text = re.sub(_SURROGATE_PAIR, lambda pair: json.loads(f'"{pair[0]}"'), text)
    try:
        return _Composer(_LOADER(str(text)), draft).document()
    except UnicodeError:
        draft.fail(None, "The text holds a character that is not valid Unicode. Remove it.")
    except yaml.MarkedYAMLError as error:
        _syntax_error(error, text, draft)
    except yaml.reader.ReaderError as error:
        code = ord(error.character) if isinstance(error.character, str) else error.character
        line = text.count("\n", 0, max(text.find(chr(code)), 0)) + 1
        draft.fail(line, f"The character U+{code:04X} is not allowed in YAML. Remove it.")


def _syntax_error(error: yaml.MarkedYAMLError, text: str, draft: Draft) -> NoReturn:
    """Report the parser's error, with the remedy that the text around it suggests."""
    lines = text.split("\n")
    mark, opened = error.problem_mark, error.context_mark
    number = min(mark.line if mark else 0, len(lines) - 1)
    remedy = "Check the indentation, and quote a name that starts with one of > % @ * & ! | [ {."
    if "nesting depth" in (error.problem or ""):
        draft.fail(number + 1, _TOO_DEEP)
    this_and_previous = range(number, max(number - 2, -1), -1)
    if with_long_key := [line for line in this_and_previous if _has_long_key(lines[line])]:
        number = with_long_key[0]
        remedy = (
            f"YAML wants a key of over {_LONGEST_KEY:,} characters marked: put `? ` before it, and "
            "start the next line with its colon."
        )
    elif "\t" in lines[number]:
        remedy = "Use spaces, not tabs."
    elif "\xa0" in "".join(lines[max(number - 1, 0) : number + 1]):
        remedy = "Replace the no-break space on this line or the one above with a plain one."
    elif lines[number].startswith("```"):
        remedy = "Remove the Markdown fences."
    elif (
        opened
        and opened.line < number
        and any(word in (error.context or "") for word in ("flow", "quoted", "simple key"))
    ):
        number = opened.line
        remedy = "Look here for a bracket or quote that is not closed, or a missing colon."
    elif "mapping values" in (error.problem or ""):
        remedy = "Check the indentation, and quote text that holds a colon."
    draft.fail(number + 1, f"{shown(lines[number])} is not valid YAML: {error.problem}. {remedy}")


def _has_long_key(line: str) -> bool:
    return len(line.strip().rpartition(":")[0].encode()) > _LONGEST_KEY


class _Composer:
    """Builds the tree from the parser's events, and holds depth and aliases to their limits."""

    def __init__(self, loader: yaml.BaseLoader, draft: Draft) -> None:
        self.next_event: Callable[[], Any] = loader.get_event
        self.draft = draft
        self.anchors: dict[str, tuple[Item, int]] = {}
        self.size = 0  # values so far, counting what aliases repeat
        self.aliased = 0  # those of them that aliases repeat

    def document(self) -> Item:
        self.next_event()  # The stream starts.
        if isinstance(self.next_event(), yaml.StreamEndEvent):
            self.draft.fail(None, "The file is empty, or holds only comments.")
        root = self.item(self.next_event(), 1)
        self.next_event()  # The document ends. Only empty ones may follow.
        while not isinstance(event := self.next_event(), yaml.StreamEndEvent):
            if self.item(self.next_event(), 1).value != "":
                line = event.start_mark.line + 1
                self.draft.fail(line, "A second YAML document starts here. Keep one in a file.")
            self.next_event()
        return root

    def item(self, event: Any, depth: int) -> Item:
        line, size_before = event.start_mark.line + 1, self.size
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event.anchor or "", line)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            message = f"{shown(event.tag)} is a YAML tag. Remove it, or quote it if it is a name."
            self.draft.fail(line, message)
        if depth > MAX_DEPTH:
            self.draft.fail(line, _TOO_DEEP)
        self.size += 1
        if isinstance(event, yaml.ScalarEvent):
            self.size += len(event.value) // CHARACTERS_PER_VALUE
            item = Item(event.value, line)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = Listed()
            while not isinstance(inner := self.next_event(), yaml.SequenceEndEvent):
                items.append(self.item(inner, depth + 1).value)
                items.lines.append(inner.start_mark.line + 1)
            item = Item(items, line)
        else:
            item = Item(self.mapping(depth), line)
        if event.anchor:
            self.anchors[event.anchor] = item, self.size - size_before
        return item

    def alias(self, anchor: str, line: int) -> Item:
        if anchor not in self.anchors:
            message = f"*{anchor} refers to no finished anchor. Quote it if it is a name."
            self.draft.fail(line, message)
        item, size = self.anchors[anchor]
        self.size += size
        self.aliased += size
        if self.aliased > MAX_ALIASED:
            self.draft.fail(line, f"Aliases repeat more than {MAX_ALIASED:,} values. Use fewer.")
        return Item(item.value, line)

    def mapping(self, depth: int) -> dict[str, Item]:
        pairs: dict[str, Item] = {}
        merged: dict[str, Item] = {}
        while not isinstance(event := self.next_event(), yaml.MappingEndEvent):
            key, line = self.item(event, depth + 1)
            value = self.item(self.next_event(), depth + 1).value
            if not isinstance(key, str):
                self.draft.error(line, "A key must be text. Label a row as in `A=yes, B=no:`.")
            elif key == "<<" and not getattr(event, "style", None):
                merged = self.merge(value, line) | merged
            elif key in pairs:
                message = f"{shown(key)} was already given on line {pairs[key].line}."
                self.draft.error(line, f"{message} Rename or remove one.")
            else:
                pairs[key] = Item(value, line)
        return merged | pairs if merged else pairs

    def merge(self, value: Value, line: int) -> dict[str, Item]:
        merged: dict[str, Item] = {}
        for source in value if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                self.draft.fail(line, "<< merges mappings, as in `<<: *name`.")
            for key, item in source.items():
                merged.setdefault(key, item)
        return merged
