"""Strings that hold lists, such as "a, b, c"."""

from collections.abc import Callable
from string import whitespace

from kuntur.classad._functions.conversions import to_real, truncated
from kuntur.classad._functions.registry import all_strings, builtin, special_among
from kuntur.classad._functions.strings import split_at_any
from kuntur.classad._state import State
from kuntur.classad._strings import fold
from kuntur.classad._values import ERROR, UNDEFINED, Special, Value

_ANY_SEPARATOR = ", \t\r\n"


def items_of(state: State, text: str, separators: str) -> list[str]:
    pieces = split_at_any(state, text, separators)[::2]
    return [item for piece in pieces if (item := piece.strip(whitespace))]


@builtin("stringListSize")
def _size(state: State, text: Value, separators: Value = ", ") -> Value:
    return len(items_of(state, text, separators)) if all_strings(text, separators) else ERROR


def _summary(name: str, summarize: Callable[[list[float]], float], if_empty: Value) -> None:
    @builtin(name)
    def summary(state: State, text: Value, separators: Value = ", ") -> Value:
        if not all_strings(text, separators):
            return ERROR
        items = items_of(state, text, separators)
        if not items:
            return if_empty
        state.spend(2 * len(items))
        reals = [real for item in items if not isinstance(real := to_real(item), Special)]
        if len(reals) < len(items):
            return ERROR
        result = summarize(reals)
        return result if "".join(items).strip("+-0123456789") else truncated(result)


_summary("stringListSum", sum, 0.0)
_summary("stringListAvg", lambda reals: sum(reals) / len(reals), 0.0)
_summary("stringListMin", min, UNDEFINED)
_summary("stringListMax", max, UNDEFINED)


def _containment(name: str, key: Callable[[str], str], *, subset: bool) -> None:
    @builtin(name)
    def contained(state: State, wanted: Value, text: Value, separators: Value = UNDEFINED) -> Value:
        if not all(
            value is UNDEFINED or type(value) is str for value in (wanted, text, separators)
        ):
            return ERROR
        if wanted is UNDEFINED and text is UNDEFINED:
            return UNDEFINED
        if separators is UNDEFINED:
            separators = _ANY_SEPARATOR
        if not wanted:
            return subset
        needed = items_of(state, wanted, separators) if subset else [wanted]
        present = set(map(key, items_of(state, text or "", separators)))
        return bool(needed) and present.issuperset(map(key, needed))


_containment("stringListMember", str, subset=False)
_containment("stringListIMember", fold, subset=False)
_containment("stringListSubsetMatch", str, subset=True)
_containment("stringListISubsetMatch", fold, subset=True)


@builtin("stringListsIntersect")
def _intersect(state: State, a: Value, b: Value, separators: Value = "") -> Value:
    if not all_strings(a, b, separators):
        return UNDEFINED if special_among(a, b, separators) is UNDEFINED else ERROR
    first, second = (set(split_at_any(state, text, separators or ", ")[::2]) for text in (a, b))
    return bool(first & second - {""})
