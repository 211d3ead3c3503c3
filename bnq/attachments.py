"""Slots through which a lower layer reaches a module of a layer above it.

A result can show itself, a network can be edited or built over time, and advice names only the
options of the function that was called. Each of these needs code from a higher layer. So
`bnq/__init__.py` fills each slot with a function that loads the module for the job. No import then
points upward, and nothing is loaded before it is needed.
"""

from collections.abc import Callable
from types import ModuleType


class _Attached:
    """Each slot holds a function that loads one module and returns it."""

    package: Callable[[], ModuleType]
    notebook: Callable[[], ModuleType]
    editing: Callable[[], ModuleType]
    keeping: Callable[[], ModuleType]
    renaming: Callable[[], ModuleType]
    temporal: Callable[[], ModuleType]
    estimated_tables: Callable[[], ModuleType]


ATTACHED = _Attached()
