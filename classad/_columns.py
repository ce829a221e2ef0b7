"""One attribute across all the ads of an index."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from kuntur.classad._strings import fold
from kuntur.classad._values import Value, plain_value

K = TypeVar("K", bound=Hashable)

# Beyond this, an integer compares one way with integers and another with reals.
_EXACT = 2**53
_FEW_GROUPS = 12


def sort_key(value: Value) -> float | str | None:
    """What a number or a string is ordered by. None for values that must be compared one by one."""
    if type(value) is str:
        return fold(value)
    return value if type(value) in (int, float) and abs(value) < _EXACT else None


class _Ordered(Generic[K]):
    """Groups of keys, by ascending value."""

    def __init__(self) -> None:
        self.values: list[Value] = []
        self.groups: list[set[K]] = []

    def add(self, value: Value, group: set[K]) -> None:
        at = bisect_right(self.values, value)
        self.values.insert(at, value)
        self.groups.insert(at, group)

    def remove(self, value: Value, group: set[K]) -> None:
        at = bisect_left(self.values, value)
        while self.groups[at] is not group:
            at += 1
        del self.values[at], self.groups[at]

    def split(self, operator: str, value: Value) -> tuple[list[set[K]], list[set[K]]]:
        """The groups for which `group operator value` holds, and the rest."""
        low, high = bisect_left(self.values, value), bisect_right(self.values, value)
        groups = self.groups
        if operator in ("==", "!="):
            inside, outside = groups[low:high], groups[:low] + groups[high:]
        else:
            cut = low if operator in ("<", ">=") else high
            inside, outside = groups[:cut], groups[cut:]
        return (inside, outside) if operator in ("==", "<", "<=") else (outside, inside)


class Column(Generic[K]):
    """Keys grouped by the attribute's text (None if absent), with literals kept in order."""

    def __init__(self, texts: Iterable[tuple[K, str | None]]) -> None:
        self._texts: dict[K, str | None] = {}
        self._groups: dict[str | None, set[K]] = {}
        self._numbers: _Ordered[K] = _Ordered()
        self._strings: _Ordered[K] = _Ordered()
        # The keys whose attribute is an expression, absent, or any other value without a sort key.
        self.unordered: set[K] = set()
        for key, text in texts:
            self._add(key, text)

    def put(self, key: K, text: str | None) -> None:
        if key in self._texts:
            if self._texts[key] == text:
                return
            self.remove(key)
        self._add(key, text)

    def _add(self, key: K, text: str | None) -> None:
        self._texts[key] = text
        group = self._groups.get(text)
        if group is None:
            group = self._groups[text] = set()
            if (value := sort_key(plain_value(text or ""))) is None:
                self.unordered.add(key)
            else:
                self._ordered(value).add(value, group)
        elif self.unordered and sort_key(plain_value(text or "")) is None:
            self.unordered.add(key)
        group.add(key)

    def remove(self, key: K) -> None:
        text = self._texts.pop(key)
        self.unordered.discard(key)
        group = self._groups[text]
        group.remove(key)
        if not group:
            del self._groups[text]
            if (value := sort_key(plain_value(text or ""))) is not None:
                self._ordered(value).remove(value, group)

    def _ordered(self, value: float | str) -> _Ordered[K]:
        return self._strings if isinstance(value, str) else self._numbers

    def partition(self, keys: set[K]) -> dict[str | None, set[K]]:
        """The keys by their text. If they all have the same one, `keys` itself may come back."""
        if len(self._groups) == 1:
            return dict.fromkeys(self._groups, keys)
        if len(self._groups) <= _FEW_GROUPS:
            return {text: part for text, group in self._groups.items() if (part := keys & group)}
        parts: dict[str | None, set[K]] = {}
        for key in keys:
            parts.setdefault(self._texts[key], set()).add(key)
        return parts

    def compare(self, keys: set[K], operator: str, value: float | str) -> set[K]:
        """Those of `keys`, none of them unordered, for which `attribute operator value` is true."""
        passing, failing = self._ordered(value).split(operator, value)
        failing += (self._numbers if isinstance(value, str) else self._strings).groups
        if len(passing) < len(failing):
            return keys & set().union(*passing)
        keys.difference_update(*failing)
        return keys

    def equal_to_any(self, keys: set[K], values: Iterable[float | str]) -> set[K]:
        found: set[K] = set()
        for value in values:
            ordered = self._ordered(value)
            low, high = bisect_left(ordered.values, value), bisect_right(ordered.values, value)
            found.update(*ordered.groups[low:high])
        return keys & found
