"""Reading and writing networks. A format's module is imported when a file needs it."""

from __future__ import annotations

from bnq.formats.draft import Problem
from bnq.formats.reading import accept, read
from bnq.formats.source import Source, bundled_path, read_network_bytes, source_name, to_text
from bnq.model.network import Network

__all__ = ["Problem", "bundled_path", "check", "load", "load_structure", "loads"]


def load(source: Source, *, encoding: str | None = None) -> Network:
    """Read a network from a path (gzip too), from "-" for stdin, or by its bundled name."""
    return accept(*_read(source, encoding))


def loads(text: str | bytes, *, name: str = "<text>", encoding: str | None = None) -> Network:
    """Read a network from a file's content. Messages call it `name`."""
    return accept(*read(to_text(text, name, encoding), name))


def load_structure(source: Source, *, encoding: str | None = None) -> Network:
    """Like `load`, but a variable with no table gets a uniform one."""
    return accept(*_read(source, encoding, structure_only=True))


def check(source: Source, *, encoding: str | None = None) -> list[Problem]:
    """Every problem in a network's file. It is usable if they are all warnings."""
    return _read(source, encoding)[1]


def _read(
    source: Source, encoding: str | None, structure_only: bool = False
) -> tuple[Network | None, list[Problem]]:
    name = source_name(source)
    if encoding and bundled_path(source):
        encoding = None  # it was meant for the user's own files
    return read(to_text(read_network_bytes(source), name, encoding), name, structure_only)
