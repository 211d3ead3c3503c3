"""Reading and writing networks. A format's module is imported when a file needs it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from bnq.errors import FileError, listing, note
from bnq.files import source_name
from bnq.formats.detect import foreign_advice
from bnq.formats.draft import Problem, StatesFor
from bnq.formats.reading import Reading, accept, read
from bnq.formats.source import (
    Source,
    bundled_networks,
    bundled_path,
    read_bytes,
    read_network_bytes,
    to_text,
)
from bnq.model.network import Network, required
from bnq.temporal.network import TemporalNetwork

if TYPE_CHECKING:
    from bnq.formats.bundled import Example
    from bnq.query.notation import Term

__all__ = [
    "Problem",
    "bundled_path",
    "dumps",
    "examples",
    "load",
    "load_evidence",
    "load_structure",
    "loads",
    "save",
]

_Reader = Callable[[str, str], Reading]  # from a text and its name

_WRITERS = ("yaml", "bif", "xmlbif", "net", "xdsl", "dne", "uai", "json")
_WITH_TIME = ("yaml", "json", "xdsl")  # the formats that hold a network over time
_SUFFIXES = {"yml": "yaml", "xml": "xmlbif", "bifxml": "xmlbif"}
_STDIN_DESCRIPTOR = 0


def load(
    source: Source, *, encoding: str | None = None, parameters: Mapping[str, float] = {}
) -> Network:
    """Read a network from a path (gzip too), from "-" for stdin, or by its bundled name.

    The `parameters` replace the values that the file gives them.
    """
    return accept(*read_file(source, encoding, partial(read, settings=parameters)))


def loads(text: str | bytes, *, name: str = "<text>", encoding: str | None = None) -> Network:
    """Read a network from a file's content. Messages call it `name`."""
    if not isinstance(text, str | bytes):
        kind = type(text).__name__
        raise FileError(
            f"loads takes text, not {kind}. Use load for a path, or from_dict for a dict."
        )
    data = read_bytes(text, name) if isinstance(text, bytes) else text
    return accept(*_read(data, name, encoding))


def load_structure(
    source: Source,
    *,
    encoding: str | None = None,
    states_for: StatesFor | None = None,
    parameters: Mapping[str, float] = {},
) -> Network:
    """Like `load`, but a variable with no table gets a uniform one.

    `states_for` takes the name of a variable that has no states, and gives a variable that has.
    Without it such a variable stays without states, and the network is good only for `fit`.
    """
    from bnq.formats.structures import read_structure

    reader = partial(read_structure, states_for=states_for, settings=parameters)
    return accept(*read_file(source, encoding, reader))


def load_evidence(path: Source, network: Network, *, encoding: str | None = None) -> list[Term]:
    """Findings about `network` from a JSON or YAML mapping, or from a UAI .evid file."""
    from bnq.formats.evidence import read_evidence

    name = source_name(path)
    text = to_text(read_bytes(path), name, encoding)
    return read_evidence(text, name, network)


def writer_name(format: str | None, path: Source | None = None) -> str:
    """The format that is asked for, or else the one that the path's extension names."""
    suffix = os.path.splitext(os.fspath(path or "").lower().removesuffix(".gz"))[1][1:]
    wanted = (format or suffix or "yaml").lower()
    name = _SUFFIXES.get(wanted, wanted)
    if name not in _WRITERS:
        raise FileError(f"bnq cannot write the format {wanted!r}. Choose from {listing(_WRITERS)}.")
    return name


def dumps(network: Network, format: str = "yaml") -> str:
    """The network as text. A `BnqWarning` tells of anything that the format made it change."""
    name = writer_name(format)
    if isinstance(required(network, "Writing"), TemporalNetwork) and name not in _WITH_TIME:
        network = network.unrolled()
        note(f"{name.upper()} has no time, so the network was unrolled.")
    if network.fitted and name not in ("yaml", "json"):
        note(
            f"{name.upper()} cannot say how the network was fitted. Answers from this file will "
            "have no intervals from the data, and do() will not be guarded."
        )
    if network.left_out:
        note(f"The original file has more than is written here: {'; '.join(network.left_out)}.")
    if name == "yaml" and network.document:
        from bnq.formats.documents.keeping import yaml_text

        return yaml_text(network)
    if name not in ("yaml", "json"):
        from bnq.formats.writers.common import without_authors_keys

        network = without_authors_keys(network, name.upper())
    return "\n".join([*import_module(f"bnq.formats.writers.{name}").write(network), ""])


def save(network: Network, path: Source, format: str | None = None) -> None:
    """Write the network, by default in the format that the path's extension names (.gz too)."""
    from bnq.files import atomic_write, is_same_file

    document = required(network, "Writing").document
    is_from_stdin = document is not None and document.name == source_name("-")
    if document and is_same_file(path, _STDIN_DESCRIPTOR if is_from_stdin else document.name):
        from bnq.formats.documents.keeping import loss_in_saving

        if loss := loss_in_saving(network):
            raise FileError(f"Writing over {path} would lose {loss}. Write to another file.")
    data = dumps(network, writer_name(format, path)).encode()
    if os.fspath(path).lower().endswith(".gz"):
        import gzip

        data = gzip.compress(data, compresslevel=6, mtime=0)
    with atomic_write(path) as file:
        file.write(data)


def examples() -> list[Example]:
    """The bundled networks, each with a query to try."""
    from bnq.formats.bundled import QUERIES, Example

    paths = bundled_networks()
    return [Example(name, load(paths[name]).description, query) for name, query in QUERIES.items()]


def read_file(source: Source, encoding: str | None, reader: _Reader = read) -> Reading:
    """The network in a file, or None if it has errors, and all the file's problems."""
    if not isinstance(source, str | os.PathLike):
        kind = type(source).__name__
        raise FileError(
            f"A file is given by its path, not {kind}. Use loads for text, or from_dict."
        )
    return _read(read_network_bytes(source), source_name(source), encoding, reader)


def _read(data: str | bytes, name: str, encoding: str | None, reader: _Reader = read) -> Reading:
    """A file that belongs to a tool whose format bnq does not read has only that problem."""
    if advice := foreign_advice(data, name):
        return None, [Problem(name, None, advice)]
    return reader(to_text(data, name, encoding), name)
