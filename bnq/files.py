"""Writing a file so that a failure leaves the old one as it was."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from bnq.errors import FileError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only if the block ends without an error."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:  # a pipe or /dev/null must not be replaced
                yield device
            return
        target = os.path.realpath(path)
        draft = os.path.join(os.path.dirname(target), f".bnq-{os.urandom(6).hex()}.tmp")
        try:
            with open(draft, "xb") as file:
                with suppress(FileNotFoundError):
                    os.chmod(draft, os.stat(target).st_mode)
                yield file
            os.replace(draft, target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FileError(
            f"Cannot write {os.fspath(path)}: {error.strerror or error}. Choose another place."
        ) from None
