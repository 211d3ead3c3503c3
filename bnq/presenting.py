"""How networks and results show themselves in Python."""

from __future__ import annotations

from typing import Any, TypeVar

from bnq.attachments import ATTACHED

Kind = TypeVar("Kind", bound=type)


def presented(kind: Kind) -> Kind:
    """A class decorator: `print` then gives the terminal's table, and a notebook gets HTML."""
    setattr(kind, "__str__", lambda self: ATTACHED.notebook().as_text(self))  # noqa: B010
    setattr(kind, "_repr_html_", lambda self: ATTACHED.notebook().as_html(self))  # noqa: B010
    return kind


def data_frame(result: Any) -> Any:
    """The result as a pandas DataFrame."""
    return ATTACHED.notebook().as_frame(result)
