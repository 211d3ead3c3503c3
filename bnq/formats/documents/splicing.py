"""Changing a YAML text so that it holds another tree, and leaving all else as it was typed.

libyaml says where each value starts and ends, so a value that differs is cut out and replaced.
Nothing here knows what the keys mean.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import pairwise
from textwrap import indent
from typing import Any, NamedTuple

import yaml

from bnq.formats.documents.trees import Enclosing, Tree, Unquoted, block, inline, needs_lines
from bnq.formats.numbers import number_fault
from bnq.text import in_quotes

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_ANCHOR = re.compile(r"(?:[&!]\S*\s+)*")
_COLON = re.compile(r"\s*:")
_COMMENT = re.compile(r"[ \t]*#.*")


class _PlacedValue(NamedTuple):
    """A value and its place. A collection in block style ends where its last value does."""

    value: Tree
    start: int
    end: int
    style: str  # "block", "flow", "alias", or the quote that a text starts with
    anchor: str | None
    entries: tuple[_PlacedEntry, ...] = ()


class _PlacedEntry(NamedTuple):
    """A key with its value, or one value of a list."""

    key: _PlacedValue | None  # None in a list
    node: _PlacedValue

    @property
    def start(self) -> int:
        return (self.key or self.node).start

    @property
    def is_merge(self) -> bool:
        return self.key is not None and self.key.value == "<<" and not self.key.style


class _NewEntry(NamedTuple):
    """An entry of the new collection, and the position of the old entry that it continues."""

    key: str | None
    value: Tree
    position: int | None


class YamlText:
    """A text that the reader has accepted, and the `tree` that it holds."""

    def __init__(self, text: str) -> None:
        self._ends_in_break = text.endswith("\n")
        self._text = str(text) if self._ends_in_break else text + "\n"
        self._anchors: dict[str, Tree] = {}
        self._next = _LOADER(self._text).get_event
        self._next(), self._next()  # The stream and the document start.
        self._root = self._composed(self._next())
        self._has_anchors = bool(self._anchors)
        indented = re.search(r"(?m)^( +)[^-#\s]", self._text)
        self._step = len(indented[1]) if indented else 2
        self.tree: Tree = self._root.value

    def holding(self, tree: Tree) -> str:
        """The text, changed to hold `tree`. Parts that stay should be the very same objects."""
        self._anchors = {}
        start, end = self._span(self._root)
        text = f"{self._text[:start]}{self._patched(self._root, tree, False)}{self._text[end:]}"
        return text if self._ends_in_break else text.removesuffix("\n")

    def _composed(self, event: Any) -> _PlacedValue:
        """The value that starts with this event. The events of all that it holds are consumed."""
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, yaml.AliasEvent):
            return _PlacedValue(
                self._anchors[event.anchor or ""], start, end, "alias", event.anchor
            )
        if isinstance(event, yaml.ScalarEvent):
            if event.style in ("|", ">"):
                end = start + len(self._text[start:end].rstrip())
            value = event.value if event.style else Unquoted(event.value)
            node = _PlacedValue(value, start, end, event.style or "", event.anchor)
        else:
            node = self._collection(event)
        if node.anchor:
            self._anchors[node.anchor] = node.value
        return node

    def _collection(self, opening: Any) -> _PlacedValue:
        is_mapping, entries = isinstance(opening, yaml.MappingStartEvent), []
        while not isinstance(event := self._next(), yaml.CollectionEndEvent):
            key = self._composed(event) if is_mapping else None
            entries.append(_PlacedEntry(key, self._composed(self._next() if is_mapping else event)))
        value: Tree = [entry.node.value for entry in entries]
        if is_mapping:
            value = _merged([entry.node.value for entry in entries if entry.is_merge])
            value |= {e.key.value: e.node.value for e in entries if e.key and not e.is_merge}
        closing: Any = event
        style = "flow" if opening.flow_style else "block"
        end = closing.end_mark.index if opening.flow_style else entries[-1].node.end
        return _PlacedValue(
            value, opening.start_mark.index, end, style, opening.anchor, tuple(entries)
        )

    def _patched(self, node: _PlacedValue, tree: Tree, in_flow: bool) -> str | None:
        """What replaces the node's span, or None if the tree has to be written afresh."""
        start, end = self._span(node)
        if node.style == "alias":
            is_right = self._anchors.get(node.anchor or "") == tree
            return self._text[start:end] if is_right else None
        if tree is node.value and not self._has_anchors:
            return self._text[start:end]
        if isinstance(node.value, str) and isinstance(tree, str):
            text = self._scalar(node, tree, in_flow)
        elif isinstance(tree, Enclosing):
            return self._enclosed(node, tree)
        elif isinstance(tree, type(node.value)) and tree and node.entries:
            text = self._flow(node, tree) if node.style == "flow" else self._block(node, tree)
        else:
            text = self._text[start:end] if tree == node.value else None
        if node.anchor and text is not None:
            self._anchors[node.anchor] = tree
        return text

    def _enclosed(self, node: _PlacedValue, tree: Enclosing) -> str | None:
        """A block that moves one level down, under a new key. None if it is no plain block."""
        inner = self._patched(node, tree[tree.inner], False) if node.style == "block" else None
        if inner is None or node.anchor:
            return None
        first = self._mark_of(node.entries[0])
        column = first - self._line_start(first)
        lines = {key: block({key: value}, column, self._step) for key, value in tree.items()}
        lines[tree.inner] = f"{' ' * column}{tree.inner}:\n{indent(inner, ' ' * self._step)}"
        return "".join(lines.values())

    def _scalar(self, node: _PlacedValue, text: str, in_flow: bool) -> str | None:
        """Another text in the place of this one, in the same quotes where they can hold it."""
        typed = self._text[node.start : node.end]
        if text == node.value:
            return typed
        if not (node.value or node.style):
            return None
        if "\n" in typed and (rewrapped := _in_same_lines(node, typed, text, in_flow)):
            return rewrapped
        spelt = inline(text, in_flow)
        if node.style in ("|", ">") and (comment := _COMMENT.search(typed.partition("\n")[0])):
            spelt += comment[0]
        is_number = isinstance(text, Unquoted) and not number_fault(text)
        if node.style in ("'", '"') and text.isprintable() and not is_number:
            if node.style == "'":
                spelt = "'" + text.replace("'", "''") + "'"
            elif not re.search(r'["\\]', text):
                spelt = in_quotes(text)
        return _matched(_ANCHOR, typed, 0) + spelt

    def _new_entries(self, node: _PlacedValue, tree: Tree) -> Iterator[_NewEntry]:
        """The entries that the collection is to have. A `<<` stays if all its keys are still
        wanted.
        """
        if isinstance(tree, list):
            yield from _new_entries_of_list(node.value, tree)
            return
        positions = {
            entry.key.value: position for position, entry in enumerate(node.entries) if entry.key
        }
        new_entries = [
            _NewEntry(key, value, positions.get(getattr(key, "old", key)))
            for key, value in tree.items()
        ]
        for position, entry in enumerate(node.entries):
            if entry.is_merge:
                merged = self._merged_now(entry.node)
                if merged is not None and merged.keys() <= tree.keys():
                    new_entries = [
                        new
                        for new in new_entries
                        if new.position is not None or merged.get(new.key) != new.value
                    ]
                    new_entries.append(_NewEntry("<<", None, position))
                new_entries.sort(
                    key=lambda new: len(positions) if new.position is None else new.position
                )
        yield from new_entries

    def _merged_now(self, node: _PlacedValue) -> Tree | None:
        """What a `<<` brings in once its anchors have changed, or None if one of them is gone."""
        sources = [entry.node for entry in node.entries] if isinstance(node.value, list) else [node]
        values = [
            self._anchors.get(source.anchor or "") if source.style == "alias" else source.value
            for source in sources
        ]
        return _merged(values) if all(isinstance(value, dict) for value in values) else None

    def _flow(self, node: _PlacedValue, tree: Tree) -> str:
        """A collection between brackets or braces. A comment after an entry moves with it."""
        text, entries = self._text, node.entries
        # What follows each entry: a comma and white space, or for the last one the bracket.
        gaps = [text[entry.node.end : following.start] for entry, following in pairwise(entries)]
        gaps.append(text[entries[-1].node.end : node.end])
        comments, bare_gaps = zip(*map(_comment_and_rest, gaps))
        *separators, closing = bare_gaps
        new_separator = ", "
        if separators and "\n" in separators[-1]:
            new_separator = "," + separators[-1][separators[-1].rfind("\n") :]
        margin = " " * (entries[0].start - self._line_start(entries[0].start))
        new_entries, pieces = (
            list(self._new_entries(node, tree)),
            [text[node.start : entries[0].start]],
        )
        for number, (key, value, position) in enumerate(new_entries, 1):
            gap, comment = new_separator, ""
            if position is None:
                pieces.append(inline([value] if key is None else {key: value}, True)[1:-1])
            else:
                pieces.append(self._flow_entry(entries[position], key, value))
                comment = comments[position]
                if position < len(separators):
                    gap = separators[position]
            pieces.append(
                _with_comment(closing if number == len(new_entries) else gap, comment, margin)
            )
        return "".join(pieces)

    def _flow_entry(self, entry: _PlacedEntry, key: str | None, value: Tree) -> str:
        if entry.is_merge:
            self._patched(entry.node, entry.node.value, True)  # This notes its anchors.
            return self._text[entry.start : entry.node.end]
        patched = self._patched(entry.node, value, True)
        if entry.key is None:
            return inline(value, True) if patched is None else patched
        head = self._patched(entry.key, key, True) or inline(key, True)
        if patched is None:
            return f"{head}: {inline(value, True)}"
        return head + self._text[entry.key.end : entry.node.start] + patched

    def _block(self, node: _PlacedValue, tree: Tree) -> str:
        """A collection in block style. The lines between entries stay, and the entries fill the
        slots.
        """
        spans = [self._lines_of(entry) for entry in node.entries]
        first = self._mark_of(node.entries[0])
        margin = self._text[self._line_start(first) : first]  # It may hold the dash of a list.
        new_entries = list(self._new_entries(node, tree))
        slots = iter(sorted(new.position for new in new_entries if new.position is not None))
        gaps = ["", *[self._text[above[1] : below[0]] for above, below in pairwise(spans)]]
        pieces, gaps_written = list[str](), 0
        for key, value, position in new_entries:
            if position is None:
                pieces.append(
                    block([value] if key is None else {key: value}, len(margin), self._step)
                )
                continue
            slot = next(slots) + 1
            pieces += _without_double_blanks(gaps[gaps_written:slot])
            gaps_written = slot
            lines = self._block_entry(node.entries[position], key, value, len(margin))
            pieces.append(lines.replace(margin, " " * len(margin), 1) if not position else lines)
        pieces += [gap for gap in gaps[gaps_written:] if gap.strip()]
        text = "".join(pieces)
        return margin + text[len(margin) :] if margin.strip() else text

    def _block_entry(self, entry: _PlacedEntry, key: str | None, value: Tree, column: int) -> str:
        """The lines of one entry, changed to hold this key and this value."""
        text = self._text
        top, bottom = self._lines_of(entry)
        start, end = self._span(entry.node)
        if entry.is_merge:
            self._patched(entry.node, entry.node.value, False)  # This notes its anchors.
            return text[top:bottom]
        if entry.key is None:
            patched = self._patched(entry.node, value, False)
            if patched is None:
                return block([value], column, self._step)
            return text[top:start] + patched + text[end:bottom]
        head = text[top : entry.start] + (self._patched(entry.key, key, False) or inline(key))
        if (patched := self._patched(entry.node, value, False)) is not None:
            return head + text[entry.key.end : start] + patched + text[end:bottom]
        head += (colon := _matched(_COLON, text, entry.key.end))
        if entry.node.style == "block":  # Only the comment on the key's own line stays.
            end = entry.key.end + len(colon)
            bottom = self._line_end(end)
        comment = re.search(r"[ \t]+#.*|$", text[end : bottom - 1])
        assert comment is not None
        if needs_lines(value):
            return f"{head}{comment[0]}\n{block(value, column + self._step, self._step)}"
        return f"{head} {inline(value)}{comment[0]}\n"

    def _span(self, node: _PlacedValue) -> tuple[int, int]:
        """The start and end of a value. A collection in block style takes up whole lines."""
        if node.style != "block":
            return node.start, node.end
        return self._lines_of(node.entries[0])[0], self._line_end(node.end)

    def _lines_of(self, entry: _PlacedEntry) -> tuple[int, int]:
        """The start and end of an entry's lines, with the comments right above it that are indented
        alike.
        """
        mark = self._mark_of(entry)
        top = self._line_start(mark)
        comment = self._text[top:mark] + "#"
        while top and mark > self._line_start(mark) and entry.key:
            if not self._text.startswith(comment, above := self._line_start(top - 1)):
                break
            top = above
        return top, self._line_end(entry.node.end)

    def _mark_of(self, entry: _PlacedEntry) -> int:
        """Where the entry starts, with the dash of a list or the question mark of a long key."""
        if entry.key is None:
            return self._text.rfind("-", 0, entry.start)
        is_marked = self._text.endswith("? ", 0, entry.start)
        return entry.start - 2 if is_marked else entry.start

    def _line_start(self, position: int) -> int:
        return self._text.rfind("\n", 0, position) + 1

    def _line_end(self, position: int) -> int:
        return self._text.index("\n", position) + 1


def _comment_and_rest(gap: str) -> tuple[str, str]:
    """The comment on the first line of the text between two entries, and that text without it."""
    comment = _COMMENT.search(gap.partition("\n")[0])
    return (comment[0], gap[: comment.start()] + gap[comment.end() :]) if comment else ("", gap)


def _with_comment(gap: str, comment: str, margin: str) -> str:
    """The inverse of `_comment_and_rest`. A gap on one line is broken, and goes on at `margin`."""
    if not comment:
        return gap
    if "\n" in gap:
        return gap.replace("\n", comment + "\n", 1)
    comma = "," if "," in gap else ""
    return f"{comma}{comment}\n{margin}{gap.strip(', ')}"


def _in_same_lines(node: _PlacedValue, typed: str, text: str, in_flow: bool) -> str | None:
    """A text of several lines with only its changed words replaced, so that its layout stays.

    None if YAML would not read that as `text`, as when the new words need quotes.
    """
    start = typed.index("\n") if node.style in ("|", ">") else len(node.style)
    end = len(typed) - 1 if node.style in ("'", '"') else len(typed)
    old_words, new_words = list(re.compile(r"\S+").finditer(typed, start, end)), text.split()
    matcher = SequenceMatcher(None, [word[0] for word in old_words], new_words, autojunk=False)
    for change, first, last, new_first, new_last in reversed(matcher.get_opcodes()):
        if change in ("insert", "delete"):
            return None
        if change == "replace":
            if last - first == new_last - new_first:
                spans = [word.span() for word in old_words[first:last]]
                replacements = new_words[new_first:new_last]
            else:
                spans = [(old_words[first].start(), old_words[last - 1].end())]
                replacements = [" ".join(new_words[new_first:new_last])]
            for (left, right), replacement in reversed(list(zip(spans, replacements))):
                typed = typed[:left] + replacement + typed[right:]
    try:
        read_back = yaml.load(f"{{k: {typed}}}" if in_flow else f"k: {typed}\n", _LOADER)
    except yaml.YAMLError:
        return None
    return typed if read_back == {"k": text} else None


def _new_entries_of_list(old: list[Tree], new: list[Tree]) -> Iterator[_NewEntry]:
    """A value that stays keeps its entry, wherever it moves. Any other takes over the one there."""
    if len(old) == len(new) and sorted(map(str, old)) != sorted(map(str, new)):
        yield from (_NewEntry(None, value, position) for position, value in enumerate(new))
        return
    unused: dict[str, list[int]] = {}
    for position, value in reversed(list(enumerate(old))):
        unused.setdefault(str(value), []).append(position)
    for value in new:
        positions = unused.get(str(value))
        yield _NewEntry(None, value, positions.pop() if positions else None)


def _without_double_blanks(gaps: list[str]) -> list[str]:
    """Where entries were removed, the blank lines before them go too."""
    return [gap for gap in gaps[:-1] if gap.strip()] + gaps[-1:]


def _merged(sources: list[Tree]) -> Tree:
    """As with `<<`, the first mapping that has a key gives its value."""
    merged: Tree = {}
    for source in sources:
        for key, value in (_merged(source) if isinstance(source, list) else source).items():
            merged.setdefault(key, value)
    return merged


def _matched(pattern: re.Pattern[str], text: str, position: int) -> str:
    match = pattern.match(text, position)
    return match[0] if match else ""


def has_comments(text: str) -> bool:
    """A `#` starts a comment, unless it is inside a name or a text."""
    if "#" not in text:
        return False
    try:
        scalars = [
            token.value
            for token in yaml.scan(str(text), _LOADER)
            if isinstance(token, yaml.ScalarToken)
        ]
    except yaml.YAMLError:
        return True
    return text.count("#") > "".join(scalars).count("#")
