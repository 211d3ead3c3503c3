"""What the lower layers offer their users, but cannot do without the layers above them.

A result shows itself, a network can be edited or built over time, and advice names only the
options of the function that was called. The package's top fills each
slot with a function that loads the module for the job. So no import points upward, and nothing
is loaded before it is needed.
"""

from collections.abc import Callable
from types import ModuleType


class _Attached:
    package: Callable[[], ModuleType]
    notebook: Callable[[], ModuleType]
    editing: Callable[[], ModuleType]
    keeping: Callable[[], ModuleType]
    renaming: Callable[[], ModuleType]
    temporal: Callable[[], ModuleType]
    estimated_tables: Callable[[], ModuleType]


ATTACHED = _Attached()
