"""A cache for values whose key is not simply the arguments that make them."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar

Value = TypeVar("Value")


class Recent:
    """The values of the last `size` keys, for any thread. A copy sent to a worker starts empty."""

    def __init__(self, size: int) -> None:
        self._size = size
        # Each key gets a list that starts empty, so that `lru_cache` does the locking and evicting.
        self._slot: Callable[[Hashable], list[Any]] = lru_cache(size)(lambda _: [])

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """What `make` gave for this key before, if that is still remembered."""
        if not (slot := self._slot(key)):
            slot.append(make())
        value: Value = slot[0]
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Recent, (self._size,)
