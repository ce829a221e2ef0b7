"""A bounded cache whose hits cost one dictionary look-up."""

from collections.abc import Callable
from typing import TypeVar

V = TypeVar("V")

_ENTRY_OVERHEAD = 64


class Memo(dict[str, V]):
    """`memo[text]` is `compute(text)`. It starts afresh once it holds `capacity` characters."""

    __slots__ = ("_capacity", "_compute", "_held")

    def __init__(self, compute: Callable[[str], V], capacity: int) -> None:
        self._compute = compute
        self._capacity = capacity
        self._held = 0

    def __missing__(self, text: str) -> V:
        value = self._compute(text)
        if self._held > self._capacity:
            self.clear()
            self._held = 0
        self._held += len(text) + _ENTRY_OVERHEAD
        self[text] = value
        return value
