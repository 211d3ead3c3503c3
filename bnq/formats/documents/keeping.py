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
    """The network as YAML: in its document if that can hold it, or else in the plain form."""
    document = network.document
    if document is None or not (_has_layout(document) or has_authors_keys(network)):
        return plain_text(network)
    try:
        text = _saved_text(network, document)
    except NotKept as reason:
        _note_loss(network, reason, with_comments=True)
        return plain_text(network)
    return text.as_in_file() if isinstance(text, FileText) else text


def plain_text(network: Network) -> str:
    """The network as bnq writes it afresh, with no comment, parameter or template."""
    return "\n".join([*write(network), ""])


def to_dict(network: Network) -> Any:
    """The network as plain data, with its parameters and templates if they can hold it."""
    expectations = [expected.text for expected in network.expectations]
    if network.document and (network.parameters or _has_instances(network)):
        try:
            return _tree_as_data(YamlText(_saved_text(network, network.document)).tree, network)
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
        lost = _authors_additions(network, with_comments=True)
        return f"its {listing(lost)}, since {reason}" if lost else None
    return None


def has_authors_keys(network: Network) -> bool:
    return bool(network.parameters or network.expectations or _has_instances(network))


def _has_instances(network: Network) -> bool:
    return any(part.notes.template for part in network.parts)


def _note_loss(network: Network, reason: NotKept, with_comments: bool) -> None:
    if lost := _authors_additions(network, with_comments):
        note(f"The network is written in plain form, without its {listing(lost)}, since {reason}.")


def _authors_additions(network: Network, with_comments: bool) -> list[str]:
    """What the document has that the plain form would lose, such as "comments"."""
    assert network.document is not None
    content = network.document.content
    kinds = {
        "comments": with_comments and isinstance(content, str) and has_comments(content),
        "parameters": bool(network.parameters),
        "templates": _has_instances(as_written(network)),
        "expectations": bool(network.expectations),
    }
    return [what for what, is_there in kinds.items() if is_there]


def _has_layout(document: Document) -> bool:
    """Whether the document is YAML that someone laid out. JSON and plain data are not."""
    if not isinstance(document.content, str):
        return False
    with suppress(ValueError):
        json.loads(document.content)
        return False
    return True


def states_in(network: Network) -> set[str]:
    return {state for variable in network.variables for state in variable.states}


def _tree_as_data(tree: Tree, network: Network) -> Any:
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
        """The network that the text gives once it has these values. `edited` is for messages."""
        text = _spliced(self._text, self._source, with_values(self.tree, values))
        document = self._network.document
        network, problems = read(
            text, f"Editing {edited}", settings=document.settings if document else {}
        )
        errors = [problem for problem in problems if not problem.is_warning]
        network = accept(network, [error._replace(line=None) for error in errors])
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
    """The document's text, or for JSON and plain data the same keys in block style."""
    content = document.content
    if isinstance(content, str) and _has_layout(document):
        return content
    root = schema.parse_tree(content, Draft("")) if isinstance(content, str) else content
    return block(from_data(_tree_as_data(without_lines(root.value), network)), 0)


def _spliced(text: str, source: YamlText, tree: Tree) -> str:
    """The `source` of this text with another tree. It remembers the line ends of its file."""
    changed = source.holding(tree)
    return text.replaced_by(changed) if isinstance(text, FileText) else changed


def _saved_text(network: Network, document: Document) -> str:
    """The current text, with the values that were set for its parameters written into it."""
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
    """Raise `NotKept` unless reading the text gives the network."""
    reread, _ = read(text, "", settings=settings)
    if reread is None:
        raise NotKept("its changes do not fit the file")
    parts = {part.name: part for part in reread.parts}
    for part in network.parts:
        twin = parts.pop(part.name, None)
        if twin is None or (
            twin != part and _plain_lines(reread, twin) != _plain_lines(network, part)
        ):
            if part.notes.template:
                raise NotKept(f"the instances of {part.notes.template} now differ")
            raise NotKept(f"the changes to {part.name} do not fit the file")
    if parts:
        raise NotKept(f"{listing(parts)} cannot be left out of a template")
    if _details_and_decisions(reread) != _details_and_decisions(network):
        raise NotKept("its changes do not fit the file")


def _details_and_decisions(network: Network) -> list[str]:
    return [*write_details(network), *[network.variables[node].name for node in network.decisions]]


def _plain_lines(network: Network, part: Variable | Utility) -> list[str]:
    return [section_of(part), *write_part(network, _without_typed_labels(part))]


def _without_typed_labels(part: Any) -> Any:
    """The part with its gate's labels in bnq's spelling, so that it can be compared.

    A gate keeps its labels as they were typed only in a file without parameters.
    """
    field = "rule" if isinstance(part, Utility) else "distribution"
    if isinstance(gate := getattr(part, field), Gate):
        part = part._replace(**{field: gate.renamed({})})
    starts = tuple(map(_without_typed_labels, part.timing.start))
    return part._replace(timing=part.timing._replace(start=starts))
