"""The operators that evaluate all their operands, as functions of values."""

import operator
from collections.abc import Callable
from math import copysign, inf, nan
from typing import TypeAlias

from kuntur.classad._strings import fold
from kuntur.classad._times import AbsTime, RelTime
from kuntur.classad._values import (
    ERROR,
    MAX_INTEGER,
    MIN_INTEGER,
    NUMBERS,
    UNDEFINED,
    Special,
    Value,
    truth,
)

Binary: TypeAlias = Callable[[Value, Value], Value]

_SCALARS = NUMBERS | {str, Special, AbsTime, RelTime}


def wrapped(integer: int) -> int:
    """Integers have 64 bits, and overflow as in C."""
    if MIN_INTEGER <= integer <= MAX_INTEGER:
        return integer
    return (integer - MIN_INTEGER) % 2**64 + MIN_INTEGER


def _mismatch(a: Value, b: Value) -> Special:
    """The result for operands that an operator cannot take."""
    undefined = (a is UNDEFINED and b is not ERROR) or (b is UNDEFINED and a is not ERROR)
    return UNDEFINED if undefined else ERROR


def _comparison(compare: Binary) -> Binary:
    def apply(a: Value, b: Value) -> Value:
        kind, other = type(a), type(b)
        if kind is other:
            if kind in NUMBERS:
                return compare(a, b)
            if kind is str:
                return compare(fold(a), fold(b))
            if kind is AbsTime or kind is RelTime:
                return compare(a.seconds, b.seconds)
        elif kind in NUMBERS and other in NUMBERS:
            return compare(float(a), float(b))
        return _mismatch(a, b)

    return apply


def identical(a: Value, b: Value) -> Value:
    if type(a) is not type(b):
        return False
    return a == b if type(a) in _SCALARS else ERROR


def _not_identical(a: Value, b: Value) -> Value:
    same = identical(a, b)
    return ERROR if same is ERROR else not same


def quotient(a: int, b: int) -> int:
    """Division that rounds towards zero."""
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _divide_integers(a: int, b: int) -> Value:
    return min(quotient(a, b), MAX_INTEGER) if b else ERROR


def _remainder(a: int, b: int) -> Value:
    return a - b * quotient(a, b) if b else ERROR


def _divide_reals(a: float, b: float) -> float:
    if b:
        return a / b
    return a * copysign(inf, b) if a else nan


def _time_arithmetic(symbol: str, a: Value, b: Value) -> Value:
    try:
        match a, symbol, b:
            case AbsTime(), "-", AbsTime():
                return RelTime.of(a.seconds - b.seconds)
            case AbsTime(), "+" | "-", RelTime():
                return AbsTime.at(BINARY[symbol](a.seconds, int(b.seconds)), a.offset)
            case RelTime(), "+" | "-", RelTime():
                return RelTime.of(a.seconds + b.seconds if symbol == "+" else a.seconds - b.seconds)
            case RelTime(), "*" | "/", int() | float() if not isinstance(b, bool):
                return RelTime.of(a.seconds * b if symbol == "*" else a.seconds / b)
            case (RelTime(), "+", AbsTime()) | (int() | float(), "*", RelTime()):
                return _time_arithmetic(symbol, b, a)
    except ArithmeticError:
        return ERROR
    return _mismatch(a, b)


def _arithmetic(symbol: str, on_integers: Binary, on_reals: Binary) -> Binary:
    def apply(a: Value, b: Value) -> Value:
        kind, other = type(a), type(b)
        if kind not in NUMBERS or other not in NUMBERS:
            if kind is Special or other is Special:
                return _mismatch(a, b)
            return _time_arithmetic(symbol, a, b)
        if kind is float or other is float:
            result = on_reals(a, b)
            # HTCondor lets negative infinity through.
            return ERROR if result == inf else result
        result = on_integers(a, b)
        return ERROR if result is ERROR else wrapped(result)

    return apply


def _bitwise(on_integers: Callable[[int, int], int]) -> Binary:
    def apply(a: Value, b: Value) -> Value:
        return wrapped(on_integers(a, b)) if type(a) is type(b) is int else _mismatch(a, b)

    return apply


# Shift counts outside 0 to 63 give what HTCondor gives on x86-64.
def _shift_right(a: int, count: int) -> int:
    return a >> (count % 64 if a >= 0 else min(max(count, 0), 63))


def _shift_right_unsigned(a: int, count: int) -> int:
    return a >> count % 64 if a >= 0 else a % 2**64 >> 1 >> (count - 1) % 64


BINARY: dict[str, Binary] = {
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "=?=": identical,
    "=!=": _not_identical,
    "+": _arithmetic("+", operator.add, operator.add),
    "-": _arithmetic("-", operator.sub, operator.sub),
    "*": _arithmetic("*", operator.mul, operator.mul),
    "/": _arithmetic("/", _divide_integers, _divide_reals),
    "%": _arithmetic("%", _remainder, lambda a, b: ERROR),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda a, count: a << count % 64),
    ">>": _bitwise(_shift_right),
    ">>>": _bitwise(_shift_right_unsigned),
}


def _not(a: Value) -> Value:
    condition = truth(a)
    return condition if isinstance(condition, Special) else not condition


def _negate(a: Value) -> Value:
    if type(a) is int:
        return wrapped(-a)
    if type(a) is RelTime:
        return RelTime(-a.seconds)
    return -a if type(a) is float else _mismatch(a, a)


UNARY: dict[str, Callable[[Value], Value]] = {
    "!": _not,
    "-": _negate,
    "+": lambda a: a if type(a) in (int, float, RelTime) else _mismatch(a, a),
    "~": lambda a: ~a if type(a) is int else _mismatch(a, a),
}
