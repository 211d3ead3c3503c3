"""The network's file, which is read again whenever it is saved."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import lru_cache, partial
from threading import Lock
from typing import Any

from bnq import formats
from bnq.errors import BnqError, QueryError
from bnq.explorer.board import Board
from bnq.formats.draft import Problem
from bnq.formats.reading import Reading, accept, read
from bnq.model.network import Network

_MOST_BOARDS = 4  # that are kept, each for other values of the parameters


class Version:
    """One good reading of the file."""

    def __init__(self, number: int, network: Network, settings: dict[str, Any]) -> None:
        self.number, self.as_read = number, Board(network, settings)
        self._network, self._settings = network, settings
        self._boards = lru_cache(_MOST_BOARDS)(self._with_parameters)

    def board(self, parameters: Mapping[str, float]) -> Board:
        """With these values, but for the parameters that the file no longer has."""
        known = {
            name: value for name, value in parameters.items() if name in self._network.parameters
        }
        return self._boards(**known) if known else self.as_read

    def _with_parameters(self, /, **values: float) -> Board:
        return Board(self._network.with_parameters(**values), self._settings)


class Source:
    """`parameters` override those in the file, and `settings` has the steps and the budgets."""

    def __init__(
        self,
        name: str,
        encoding: str | None,
        parameters: Mapping[str, float],
        settings: dict[str, Any],
    ) -> None:
        self.name, self.encoding, self.parameters = name, encoding, parameters
        self._settings, self._lock = settings, Lock()
        self._path = formats.bundled_path(name) or name
        self._is_watched = name != "-" and os.path.isfile(self._path)
        self._stamp = self._current_stamp()
        network, self.problems = self._read(name, parameters)
        self.version = Version(0, accept(network, self.problems), settings)

    def follow(self) -> None:
        """Read the file if it has changed. With errors in it, the last good version stays."""
        with self._lock:
            if not self._is_watched or (stamp := self._current_stamp()) == self._stamp:
                return
            self._stamp = stamp
            try:
                network, self.problems = self._read_again()
                if network is not None:
                    self.version = Version(self.version.number + 1, network, self._settings)
            except BnqError as error:
                self.problems = [Problem(self.name, None, error.cause)]

    def _read_again(self) -> Reading:
        try:
            return self._read(self._path, self.parameters)
        except QueryError:  # The file has lost a parameter that was overridden. The others hold.
            network, problems = self._read(self._path, {})
            if network is None:
                return None, problems
            kept = {
                name: value for name, value in self.parameters.items() if name in network.parameters
            }
            return self._read(self._path, kept)

    def _read(self, path: str | os.PathLike[str], parameters: Mapping[str, float]) -> Reading:
        return formats.read_file(path, self.encoding, partial(read, settings=parameters))

    def _current_stamp(self) -> object:
        try:
            status = os.stat(self._path)
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino
