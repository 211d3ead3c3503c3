"""How networks and results show themselves in Python. `render` is loaded only when one does."""

from __future__ import annotations

from importlib import import_module
from typing import Any, TypeVar

Kind = TypeVar("Kind", bound=type)


def presented(kind: Kind) -> Kind:
    """`print` gives the terminal's table, and a notebook gets HTML."""
    setattr(kind, "__str__", lambda self: _notebook().as_text(self))  # noqa: B010
    setattr(kind, "_repr_html_", lambda self: _notebook().as_html(self))  # noqa: B010
    return kind


def data_frame(result: Any) -> Any:
    return _notebook().as_frame(result)


def _notebook() -> Any:
    return import_module("bnq.render.notebook")
