"""From a path, stdin or a bundled name to text."""

import io
import os
import re
from contextlib import nullcontext

from bnq.errors import FileError, listing, nearest
from bnq.files import READ_ERRORS, decoded, open_input, source_name, unreadable, unzipped
from bnq.formats.limits import MAX_BYTES

Source = str | os.PathLike[str]

_PIECE = 1 << 16  # bytes that are read at a time


class FileText(str):
    """A text with plain line ends, which remembers its file's line ends and byte-order mark."""

    line_end = "\n"
    mark = ""

    def replaced_by(self, text: str) -> "FileText":
        replaced = FileText(text)
        replaced.line_end, replaced.mark = self.line_end, self.mark
        return replaced

    def as_in_file(self) -> str:
        return self.mark + self.replace("\n", self.line_end)


def bundled_networks() -> dict[str, str]:
    """Each bundled network's file. They lie inside an installed package and beside a checkout."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    folder = os.path.join(package, "networks")
    if not os.path.isdir(folder):
        folder = os.path.join(os.path.dirname(package), "networks")
    files = sorted(file for file in os.listdir(folder) if file.endswith(".yaml"))
    return {file.removesuffix(".yaml"): os.path.join(folder, file) for file in files}


def bundled_path(source: Source) -> str | None:
    """The bundled file that `load(source)` would read, or None if it would read something else."""
    name = os.fspath(source)
    if os.path.dirname(name) or name == "-" or (os.path.lexists(name) and not os.path.isdir(name)):
        return None
    return bundled_networks().get(name.removesuffix(".yaml"))


def read_network_bytes(source: Source) -> bytes:
    """The content of a file, or else of the bundled network with that name."""
    name = os.fspath(source)
    if name == "-" or os.path.dirname(name):
        return read_bytes(name)
    path = bundled_path(name) or name
    if not os.path.lexists(path):
        bundled = list(bundled_networks())
        near = nearest(name, [*bundled, *os.listdir()[:1000]])
        advice = (
            f"Did you mean {near}?" if near else f"The bundled networks are {listing(bundled)}."
        )
        raise FileError(f"There is no file or bundled network {name!r}. {advice}")
    return read_bytes(path)


def read_bytes(source: Source | bytes, name: str = "") -> bytes:
    """The content of a file or of some bytes, unzipped."""
    name = name or source_name(source)  # type: ignore[arg-type]
    try:
        file = (
            io.BufferedReader(io.BytesIO(source))
            if isinstance(source, bytes)
            else open_input(source)
        )
        with nullcontext() if source == "-" else file:
            stream, pieces = unzipped(file), list[bytes]()
            while piece := stream.read(_PIECE):
                _check_size(len(pieces) * _PIECE + len(piece), name)
                pieces.append(piece)
        return b"".join(pieces)
    except READ_ERRORS as error:
        raise unreadable(name, error) from None


def to_text(data: str | bytes, name: str, encoding: str | None) -> str:
    """The text, with plain line ends. Valid UTF-8 is read as that, whatever the `encoding`."""
    if isinstance(data, bytes):
        if b"\0" in data[:100] and not encoding:
            raise unreadable(name, UnicodeError())
        if encoding and b"\0" not in data[:100] and data.decode(errors="ignore").encode() == data:
            encoding = "utf-8"
        data = decoded(data, name, encoding or _declared_encoding(data))
    _check_size(len(data), name)
    text = data.removeprefix("\ufeff")
    if "\r" not in text and len(text) == len(data):
        return text
    plain = FileText(text.replace("\r\n", "\n").replace("\r", "\n"))
    plain.mark = data[: len(data) - len(text)]
    if 2 * text.count("\r") > plain.count("\n"):  # Of mixed line ends, the commoner kind is kept.
        plain.line_end = "\r\n" if "\r\n" in text else "\r"
    return plain


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise FileError(f"{name} holds more than {MAX_BYTES // 10**6} MB, the most that bnq reads.")


def _declared_encoding(data: bytes) -> str | None:
    """The encoding that an XML file names.

    A claim of UTF-16 or UTF-32 is ignored, since such a file could not be read this far as ASCII.
    """
    if data[:5].lower() != b"<?xml":
        return None
    declaration = re.search(rb"""encoding\s*=\s*["'](?!utf|us-ascii)([-\w]+)""", data[:100], re.I)
    return declaration[1].decode() if declaration else None
