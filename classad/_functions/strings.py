"""Strings and versions. Lengths and offsets count bytes, as in HTCondor."""

import re

from kuntur.classad._functions.conversions import to_string
from kuntur.classad._functions.registry import all_strings, any_undefined, builtin, check_length
from kuntur.classad._state import State
from kuntur.classad._strings import fold, from_bytes, to_bytes
from kuntur.classad._values import ERROR, UNDEFINED, Special, Value

_DIGITS = b"0123456789"


def _joined(separator: str, pieces: list[str]) -> str:
    check_length(sum(map(len, pieces)) + len(separator) * (len(pieces) - 1))
    text = separator.join(pieces)
    # The halves of a character that substr() cut may have met again.
    return text if text.isascii() else from_bytes(to_bytes(text))


@builtin("strcat")
def _concatenate(state: State, *values: Value) -> Value:
    pieces = []
    for value in values:
        piece = to_string(state, value)
        if isinstance(piece, Special):
            return piece
        pieces.append(piece)
    return _joined("", pieces)


@builtin("join")
def _join(state: State, *values: Value) -> Value:
    """`join(separator, items...)`, `join(separator, list)` or `join(list)`. Skips undefined."""
    if 1 <= len(values) <= 2 and isinstance(values[-1], list):
        values = (values[0] if len(values) == 2 else "", *values[-1])
    texts = [to_string(state, value) for value in values]
    if ERROR in texts:
        return ERROR
    pieces = [text for text in texts[1:] if isinstance(text, str)]
    if not pieces:
        return UNDEFINED if UNDEFINED in texts else ""
    # No separator follows empty strings at the start.
    first = next((index for index, piece in enumerate(pieces) if piece), len(pieces))
    return _joined(texts[0] if isinstance(texts[0], str) else "", pieces[first:])


@builtin("toUpper")
def _upper(state: State, value: Value) -> Value:
    text = to_string(state, value)
    return text if isinstance(text, Special) else from_bytes(to_bytes(text).upper())


@builtin("toLower")
def _lower(state: State, value: Value) -> Value:
    text = to_string(state, value)
    return text if isinstance(text, Special) else from_bytes(to_bytes(text).lower())


@builtin("substr")
def _substring(text: Value, offset: Value, length: Value = None) -> Value:
    """A negative offset counts from the end, and a negative length leaves that many off it."""
    if any_undefined(text, offset, length):
        return UNDEFINED
    if type(text) is not str or type(offset) is not int or type(length) not in (int, type(None)):
        return ERROR
    return from_bytes(to_bytes(text)[offset:][:length])


def _as_strings(state: State, *values: Value) -> list[str] | Special:
    if any_undefined(*values):
        return UNDEFINED
    texts = [text for value in values if isinstance(text := to_string(state, value), str)]
    return texts if len(texts) == len(values) else ERROR


@builtin("strcmp")
def _compare(state: State, a: Value, b: Value) -> Value:
    texts = _as_strings(state, a, b)
    if isinstance(texts, Special):
        return texts
    left, right = map(to_bytes, texts)
    return (left > right) - (left < right)


@builtin("stricmp")
def _compare_ignoring_case(state: State, a: Value, b: Value) -> Value:
    texts = _as_strings(state, a, b)
    if isinstance(texts, Special):
        return texts
    left, right = map(fold, texts)
    return (left > right) - (left < right)


def _number_at(text: bytes, start: int) -> tuple[int, int]:
    """The leading zeros, and the length, of the run of digits that starts here."""
    length = len(text) - start - len(text[start:].lstrip(_DIGITS))
    return length - len(text[start : start + length].lstrip(b"0") or b"0"[:length]), length


@builtin("versioncmp")
def _compare_versions(state: State, a: Value, b: Value) -> Value:
    """Like strcmp, but runs of digits compare as numbers, or as fractions after a leading zero."""
    texts = _as_strings(state, a, b)
    if isinstance(texts, Special):
        return texts
    if texts[0] == texts[1]:
        return 0
    left, right = (to_bytes(text) + b"\0" for text in texts)
    state.spend(min(len(left), len(right)) // 4)
    at = next((at for at, (x, y) in enumerate(zip(left, right, strict=False)) if x != y), 0)
    start = len(left[:at].rstrip(_DIGITS))
    (zeros, length), (other_zeros, other_length) = _number_at(left, start), _number_at(right, start)
    if length and other_length:
        if zeros != other_zeros:
            return other_zeros - zeros
        if not zeros and length != other_length:
            return length - other_length
    first, second = (int.from_bytes(text[at : at + 1], signed=True) for text in (left, right))
    return first - second


def _version_test(name: str, signs: set[int]) -> None:
    @builtin(name)
    def test(state: State, a: Value, b: Value) -> Value:
        order = _compare_versions(state, a, b)
        return order if isinstance(order, Special) else (order > 0) - (order < 0) in signs


_version_test("versionLT", {-1})
_version_test("versionLE", {-1, 0})
_version_test("versionEQ", {0})
_version_test("versionGE", {0, 1})
_version_test("versionGT", {1})


@builtin("version_in_range")
def _version_in_range(state: State, version: Value, lowest: Value, highest: Value) -> Value:
    if any_undefined(lowest, highest):
        return UNDEFINED
    orders = _compare_versions(state, lowest, version), _compare_versions(state, version, highest)
    return max(orders) <= 0 if all(type(order) is int for order in orders) else ERROR


def split_at_any(state: State, text: str, separators: str) -> list[str]:
    """Pieces of text, which may be empty, alternating with the separators between them."""
    distinct = "".join(sorted(set(separators)))
    state.spend(len(distinct) * (1 + len(text) // 1024) + sum(map(text.count, distinct)))
    return re.split(f"([{re.escape(distinct)}])", text) if distinct else [text]


@builtin("split")
def _split(state: State, text: Value, separators: Value = ", \t") -> Value:
    """An empty item is kept only where a separator other than white space repeats."""
    if not all_strings(text, separators):
        return ERROR
    *parts, last = split_at_any(state, text, separators)
    items, previous = [], None
    for item, separator in zip(parts[::2], parts[1::2], strict=True):
        if item or separator == previous:
            items.append(item)
        if not separator.isspace():
            previous = separator
    return [*items, last] if last else items


@builtin("splitUserName")
def _split_user_name(name: Value) -> Value:
    return list(name.partition("@")[::2]) if type(name) is str else ERROR


@builtin("splitSlotName")
def _split_slot_name(name: Value) -> Value:
    if type(name) is not str:
        return ERROR
    return name.split("@", 1) if "@" in name else ["", name]
