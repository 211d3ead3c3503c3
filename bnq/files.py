"""Opening a file to read, and writing one so that a failure leaves the old one as it was."""

import io
import os
import re
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, BinaryIO

from bnq.errors import FileError

Path = str | os.PathLike[str]

READ_ERRORS = OSError, EOFError, ValueError, LookupError, zlib.error
_GZIP_START = b"\x1f\x8b"
_ANY_WRITE_PERMISSION = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_STDOUT, _STDERR = 1, 2

_unfinished: set[str] = set()  # the temporary files that `atomic_write` is writing


def source_name(path: Path) -> str:
    """What an input is called in a message."""
    return "stdin" if os.fspath(path) == "-" else os.fspath(path)


def open_input(path: Path) -> Any:
    """The file, or stdin for "-", as a buffered stream of bytes."""
    if os.fspath(path) != "-":
        return open(path, "rb")
    stdin: Any = sys.stdin.buffer if sys.stdin else io.BytesIO()
    return stdin if hasattr(stdin, "peek") else io.BufferedReader(stdin)


def unzipped(file: Any) -> Any:
    """The stream's content if it is gzipped, and otherwise the stream itself."""
    if file.peek(2)[:2] == _GZIP_START:
        return import_module("gzip").GzipFile(fileobj=file)
    return file


def is_workbook(file: Any) -> bool:
    """Whether it starts as a zip file, as .xlsx does, or as a compound file, as .xls does."""
    return file.peek(4)[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def unreadable(name: str, error: Exception, encoding: str | None = None) -> FileError:
    """The message for one of `READ_ERRORS`."""
    if isinstance(error, UnicodeError):
        return FileError(
            f"{name}: This is not {encoding or 'UTF-8'} text.",
            "Name its encoding. Try {encoding:cp1252}, or try {encoding:utf-16}.",
        )
    if isinstance(error, LookupError):
        return FileError(f"There is no encoding {encoding!r}. Try cp1252 or utf-16.")
    if cause := getattr(error, "strerror", None):
        return FileError(f"Cannot read {name}: {cause}. Check the path.")
    return FileError(f"Cannot read {name}, which may be damaged: {error}. Get a fresh copy.")


def decoded(data: bytes, name: str, encoding: str | None = None, first_line: int = 1) -> str:
    """The bytes as text. They start at `first_line` of the file, whose line an error names."""
    try:
        return data.decode(encoding or "utf-8")
    except (UnicodeError, LookupError) as error:
        line = first_line + data.count(b"\n", 0, getattr(error, "start", 0))
        raise unreadable(f"{name}, line {line}", error, encoding) from None


def discard_unfinished() -> None:
    """Delete the temporary files, for a process that has no time to leave `atomic_write`."""
    for draft in list(_unfinished):
        with suppress(OSError):
            os.unlink(draft)


def is_same_file(one: Path | int, other: Path | int) -> bool:
    """Whether two paths or descriptors lead to one regular file."""
    try:
        status = os.stat(one)
        return stat.S_ISREG(status.st_mode) and os.path.samestat(status, os.stat(other))
    except (OSError, ValueError):
        return False


def _descriptor_named(path: Path) -> int | None:
    """The descriptor of the open file that a path such as /dev/stdout stands for."""
    if match := re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,6})", os.path.abspath(path)):
        return int(match[1])
    return next((stream for stream in (_STDOUT, _STDERR) if is_same_file(path, stream)), None)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only if the block ends without an error."""
    try:
        descriptor = _descriptor_named(path)
        if descriptor is not None or (os.path.exists(path) and not os.path.isfile(path)):
            # A pipe, a device or a file that the shell appends to must not be replaced.
            with open(path if descriptor is None else os.dup(descriptor), "wb") as device:
                yield device
            return
        target = os.path.realpath(path)
        if os.path.exists(target) and not (
            os.stat(target).st_mode & _ANY_WRITE_PERMISSION and os.access(target, os.W_OK)
        ):
            raise PermissionError("it is write-protected")
        draft = os.path.join(os.path.dirname(target), f".bnq-{os.urandom(6).hex()}.tmp")
        _unfinished.add(draft)
        try:
            with open(draft, "xb") as file:
                with suppress(FileNotFoundError):
                    os.chmod(draft, os.stat(target).st_mode)
                yield file
            os.replace(draft, target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)
            _unfinished.discard(draft)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FileError(
            f"Cannot write {os.fspath(path)}: {error.strerror or error}. Choose another place."
        ) from None
