"""Running a reader and the builder, and turning what they found into errors and warnings."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from math import inf, isfinite
from numbers import Real
from typing import Any

from bnq.errors import FileError, QueryError, listing, note
from bnq.formats.builder import build
from bnq.formats.detect import detect
from bnq.formats.draft import Draft, Problem, StatesFor, Unreadable
from bnq.formats.readers.yaml.tree import Item
from bnq.model.network import Network

_READERS = {"yaml": "yaml.schema"}  # the others are named after their format
_SHOWN = 3  # problems in the message of one error or warning

Reading = tuple[Network | None, list[Problem]]


def read(
    text: str | Item,
    name: str,
    structure_only: bool = False,
    states_for: StatesFor | None = None,
    settings: Mapping[str, float] = {},
) -> Reading:
    """The network, unless there is an error, and every problem in the order of the lines."""
    draft, network = Draft(name, structure_only), None
    draft.states_for, draft.settings = states_for, _checked_settings(settings)
    with suppress(Unreadable), _without_garbage_collection():
        if (kind := detect(text) if isinstance(text, str) else "yaml") == "arff":
            draft.fail(
                None,
                "This is an ARFF file, which holds cases and no network. Save its table as CSV, "
                "and learn a network from that.",
            )
        if settings and kind != "yaml":
            raise QueryError(f"{name} has no parameter {next(iter(settings))!r}. It has none.")
        _reader(kind)(text, draft)
        if draft.findings:
            findings = listing(finding for _, finding in draft.findings)
            message = f"The file's saved findings are not applied: {findings}."
            draft.warn(draft.findings[0][0], f"{message} Give them as evidence if you want them.")
        network = build(draft)
    return network, sorted(draft.problems, key=lambda problem: problem.line or inf)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector.

    Reading makes many objects and little garbage, and searching them takes a third of the time.
    """
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _checked_settings(settings: Mapping[str, float]) -> dict[str, float]:
    for name, value in settings.items():
        if not (isinstance(value, Real) and isfinite(value)):
            raise QueryError(f"The parameter {name} needs a finite number, not {value!r}.")
    return {name: float(value) for name, value in settings.items()}


@cache
def _reader(kind: str) -> Any:
    return import_module(f"bnq.formats.readers.{_READERS.get(kind, kind)}").read


def accept(network: Network | None, problems: list[Problem]) -> Network:
    """The network of a reading. Its errors are raised, and its warnings are given as one note."""
    if network is None:
        raise FileError(_summary([problem for problem in problems if not problem.is_warning]))
    if problems:
        note(_summary(problems))
    return network


def _summary(problems: list[Problem]) -> str:
    lines = [str(problem) for problem in problems[:_SHOWN]]
    if len(problems) > _SHOWN:
        lines.append(f"`bnq check` lists these and {len(problems) - _SHOWN} more.")
    return "\n".join(lines)
