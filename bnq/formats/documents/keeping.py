"""A network as the text or the data that its author wrote, with only the changes made since.

Whatever is changed in a text is read back, and must give the network again.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import yaml

from bnq.errors import BnqError, listing, note
from bnq.formats.documents.revising import Path, places_in, revised, section_of, with_values
from bnq.formats.documents.splicing import YamlText, has_comments
from bnq.formats.documents.trees import Tree, as_data, block, from_data, without_lines
from bnq.formats.draft import Draft
from bnq.formats.readers.yaml import schema
from bnq.formats.readers.yaml.parameters import read_parameters
from bnq.formats.readers.yaml.tree import Item, tree_of
from bnq.formats.reading import accept, read
from bnq.formats.source import FileText
from bnq.formats.writers.yaml import write, write_details, write_part
from bnq.model.distributions.gate import Gate
from bnq.model.network import Network, as_written, is_as_written, with_document
from bnq.model.provenance.document import Document
from bnq.model.variables import Utility, Variable


class NotKept(Exception):
    """The argument says why the document cannot hold the network, in words that follow "since"."""


def yaml_text(network: Network) -> str:
    """In its document if that can hold it, or else in the plain form."""
    document = network.document
    if document is None or not (_is_typed(document) or has_authors_keys(network)):
        return plain_text(network)
    try:
        text = _saved_text(network, document)
    except NotKept as reason:
        _note_loss(network, reason, with_comments=True)
        return plain_text(network)
    return text.as_in_file() if isinstance(text, FileText) else text


def plain_text(network: Network) -> str:
    return "\n".join([*write(network), ""])


def to_dict(network: Network) -> Any:
    expectations = [expected.text for expected in network.expectations]
    if network.document and (network.parameters or _has_instances(network)):
        try:
            return _data(YamlText(_saved_text(network, network.document)).tree, network)
        except NotKept as reason:
            _note_loss(network, reason, with_comments=False)
            expectations = []
    data = yaml.load(plain_text(network), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return data | {"expect": expectations} if expectations else data


def loss_in_saving(network: Network) -> str | None:
    """What its document has and its YAML would not, as a noun phrase."""
    try:
        current_text(network)
    except NotKept as reason:
        lost = _beyond_the_network(network, with_comments=True)
        return f"its {listing(lost)}, since {reason}" if lost else None
    return None


def has_authors_keys(network: Network) -> bool:
    return bool(network.parameters or network.expectations or _has_instances(network))


def _has_instances(network: Network) -> bool:
    return any(part.notes.template for part in network.parts)


def _note_loss(network: Network, reason: NotKept, with_comments: bool) -> None:
    if lost := _beyond_the_network(network, with_comments):
        note(f"The network is written in plain form, without its {listing(lost)}, since {reason}.")


def _beyond_the_network(network: Network, with_comments: bool) -> list[str]:
    assert network.document is not None
    content = network.document.content
    has = {
        "comments": with_comments and isinstance(content, str) and has_comments(content),
        "parameters": bool(network.parameters),
        "templates": _has_instances(as_written(network)),
        "expectations": bool(network.expectations),
    }
    return [what for what, is_there in has.items() if is_there]


def _is_typed(document: Document) -> bool:
    """JSON and plain data have no layout that YAML could keep."""
    if not isinstance(document.content, str):
        return False
    with suppress(ValueError):
        json.loads(document.content)
        return False
    return True


def states_in(network: Network) -> set[str]:
    return {state for variable in network.variables for state in variable.states}


def _data(tree: Tree, network: Network) -> Any:
    return as_data(tree, states_in(network) | {part.name for part in network.parts})


class Editable:
    """The text of a network as it now is, for a change that only a text can take."""

    def __init__(self, network: Network) -> None:
        self._network, self._text = network, current_text(network)
        self._source = YamlText(self._text)
        self.tree: Tree = self._source.tree
        self.places = places_in(self.tree, network)

    def path_of(self, name: str) -> Path:
        """The keys that lead to the definition of a part."""
        return next(path for path, parts in self.places.items() if name in dict(parts))

    def read_with(self, values: dict[Path, Tree], edited: str) -> Network:
        text = _spliced(self._text, self._source, with_values(self.tree, values))
        document = self._network.document
        network, problems = read(
            text, f"Editing {edited}", settings=document.settings if document else {}
        )
        network = accept(network, [p._replace(line=None) for p in problems if not p.is_warning])
        assert network.document is not None
        name = document.name if document else "The network"
        network = with_document(network, network.document._replace(name=name))
        left_out = self._network.left_out
        return network.replace(left_out=left_out) if left_out else network


def current_text(network: Network) -> str:
    """A text that gives the network, if it is read with the settings of the network's document."""
    document = network.document
    if document is None:
        return plain_text(network)
    old = as_written(network)
    text = _as_yaml(document, old)
    if is_as_written(network) and not document.is_structure:
        return text
    if type(old) is not type(network) and any("@" in part.name for part in network.parts):
        raise NotKept("it was unrolled")
    source = YamlText(text)
    try:
        tree = revised(source.tree, old, network, document.is_structure)
    except BnqError as error:
        raise NotKept("its changes do not fit the file") from error
    text = _spliced(text, source, tree)
    _require_same(text, network, document.settings)
    return text


def _as_yaml(document: Document, network: Network) -> str:
    content = document.content
    if isinstance(content, str) and _is_typed(document):
        return content
    root = schema.document(content, Draft("")) if isinstance(content, str) else content
    return block(from_data(_data(without_lines(root.value), network)), 0)


def _spliced(text: str, source: YamlText, tree: Tree) -> str:
    """The `source` of this text with another tree. It remembers the line ends of its file."""
    changed = source.holding(tree)
    return text.replaced_by(changed) if isinstance(text, FileText) else changed


def _saved_text(network: Network, document: Document) -> str:
    """With the parameters that were set written into it."""
    text = current_text(network)
    if not document.settings:
        return text
    source, changes = YamlText(text), dict[Path, Tree]()
    as_typed = read_parameters(Draft(""), Item(tree_of(source.tree["parameters"]), 0))
    if as_typed == network.parameters:
        return text
    for name, (value, low, high, _) in network.parameters.items():
        path: Path = ("parameters", name)
        if name in document.settings:
            has_keys = isinstance(source.tree["parameters"][name], dict)
            changes[(*path, "value") if has_keys else path] = from_data(value)
        if low is not None and high is not None and not low <= value <= high:
            end = "low" if value < low else "high"
            changes[*path, end] = from_data(value)
            note(
                f"The `{end}` of {name} was moved to {value:g}, so that its range holds its value."
            )
    text = _spliced(text, source, with_values(source.tree, changes))
    _require_same(text, network, {})
    return text


def _require_same(text: str, network: Network, settings: Mapping[str, float]) -> None:
    again, _ = read(text, "", settings=settings)
    if again is None:
        raise NotKept("its changes do not fit the file")
    parts = {part.name: part for part in again.parts}
    for part in network.parts:
        twin = parts.pop(part.name, None)
        if twin is None or (twin != part and _meaning(again, twin) != _meaning(network, part)):
            if part.notes.template:
                raise NotKept(f"the instances of {part.notes.template} now differ")
            raise NotKept(f"the changes to {part.name} do not fit the file")
    if parts:
        raise NotKept(f"{listing(parts)} cannot be left out of a template")
    if _outline(again) != _outline(network):
        raise NotKept("its changes do not fit the file")


def _outline(network: Network) -> list[str]:
    return [*write_details(network), *[network.variables[node].name for node in network.decisions]]


def _meaning(network: Network, part: Variable | Utility) -> list[str]:
    return [section_of(part), *write_part(network, _without_typed_labels(part))]


def _without_typed_labels(part: Any) -> Any:
    """A gate keeps its labels as they were typed only in a file without parameters."""
    field = "rule" if isinstance(part, Utility) else "distribution"
    if isinstance(gate := getattr(part, field), Gate):
        part = part._replace(**{field: gate.renamed({})})
    starts = tuple(map(_without_typed_labels, part.timing.start))
    return part._replace(timing=part.timing._replace(start=starts))
