"""Lists."""

from collections.abc import Callable
from functools import reduce

from kuntur.classad._ad import Ad
from kuntur.classad._functions.registry import any_undefined, builtin
from kuntur.classad._limits import CHARACTERS_PER_STEP
from kuntur.classad._operators import BINARY, identical
from kuntur.classad._state import State
from kuntur.classad._strings import to_bytes
from kuntur.classad._values import ERROR, NUMBERS, UNDEFINED, Special, Value

_COMPARISONS = {symbol: BINARY[symbol] for symbol in ("<", "<=", "==", "!=", ">=", ">")}
_COMPARISONS |= {"is": BINARY["=?="], "isnt": BINARY["=!="]}


@builtin("size")
def _size(state: State, value: Value) -> Value:
    if type(value) is str:
        return len(to_bytes(value))
    if isinstance(value, list):
        return len(value)
    if isinstance(value, Ad):
        count = len(value.texts())
        state.spend(count)
        return count
    return UNDEFINED if value is UNDEFINED else ERROR


def _pay_for_comparing(state: State, value: Value, items: list[Value]) -> None:
    if type(value) is str:
        state.spend(len(value) // CHARACTERS_PER_STEP * len(items))


@builtin("member")
def _member(state: State, value: Value, items: Value) -> Value:
    if any_undefined(value, items):
        return UNDEFINED
    if not isinstance(items, list) or isinstance(value, list | Ad) or value is ERROR:
        return ERROR
    _pay_for_comparing(state, value, items)
    equal = BINARY["=="]
    return any(equal(item, value) is True for item in items)


@builtin("identicalMember")
def _identical_member(value: Value, items: Value) -> Value:
    if items is UNDEFINED:
        return UNDEFINED
    if not isinstance(items, list) or isinstance(value, list | Ad):
        return ERROR
    return any(identical(item, value) is True for item in items)


def _numbers(items: Value) -> list[Value] | Special:
    """The items that are defined, which must be numbers."""
    if not isinstance(items, list):
        return UNDEFINED if items is UNDEFINED else ERROR
    defined = [item for item in items if item is not UNDEFINED]
    return defined if all(type(item) in NUMBERS for item in defined) else ERROR


@builtin("sum")
def _sum(items: Value) -> Value:
    numbers = _numbers(items)
    return numbers if isinstance(numbers, Special) else reduce(BINARY["+"], numbers or [0])


@builtin("avg")
def _average(items: Value) -> Value:
    numbers = _numbers(items)
    if isinstance(numbers, Special):
        return numbers
    return BINARY["/"](_sum(numbers), float(len(numbers))) if numbers else 0


def _extreme(items: Value, choose: Callable[[list[Value]], Value]) -> Value:
    numbers = _numbers(items)
    if isinstance(numbers, Special) or not numbers:
        return ERROR if numbers is ERROR else UNDEFINED
    if len(numbers) == 1:
        return numbers[0]
    return float(choose(numbers)) if float in map(type, numbers) else int(choose(numbers))


builtin("min")(lambda items: _extreme(items, min))
builtin("max")(lambda items: _extreme(items, max))


def _quantifier(name: str, decisive: bool) -> None:
    @builtin(name)
    def compare_each(state: State, symbol: Value, items: Value, value: Value) -> Value:
        if type(symbol) is not str or symbol not in _COMPARISONS:
            return UNDEFINED if symbol is UNDEFINED else ERROR
        if not isinstance(items, list):
            return UNDEFINED if items is UNDEFINED else ERROR
        _pay_for_comparing(state, value, items)
        for item in items:
            result = _COMPARISONS[symbol](item, value)
            if result is UNDEFINED:
                return False
            if result is decisive or result is ERROR:
                return result
        return not decisive


_quantifier("anyCompare", decisive=True)
_quantifier("allCompare", decisive=False)
