"""Testing a value's type, and converting it to another."""

import re
from math import inf

from kuntur.classad import _tree as tree
from kuntur.classad._ad import Ad
from kuntur.classad._expr import stored_expression
from kuntur.classad._functions.registry import builtin
from kuntur.classad._printer import CONVERTED, unparse
from kuntur.classad._state import State, WrittenList
from kuntur.classad._strings import to_bytes
from kuntur.classad._times import AbsTime, RelTime
from kuntur.classad._values import (
    ERROR,
    MAX_INTEGER,
    MIN_INTEGER,
    NUMBERS,
    UNDEFINED,
    Special,
    Value,
)

_ESCAPES_PER_STEP = 4

# What C's strtod reads from the start of a string.
_LEADING_NUMBER = re.compile(
    r"""\s*+ (?: ( [-+]? 0x (?: [\da-f]+\.?[\da-f]* | \.[\da-f]+ ) (?: p[-+]?\d+ )? )
               | ( [-+]? (?: (?: \d+\.?\d* | \.\d+ ) (?: e[-+]?\d+ )? | inf | nan ) ) )""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)

builtin("isUndefined")(lambda value: value is UNDEFINED)
builtin("isError")(lambda value: value is ERROR)
builtin("isString")(lambda value: type(value) is str)
builtin("isInteger")(lambda value: type(value) is int)
builtin("isReal")(lambda value: type(value) is float)
builtin("isBoolean")(lambda value: type(value) is bool)
builtin("isAbsTime")(lambda value: type(value) is AbsTime)
builtin("isRelTime")(lambda value: type(value) is RelTime)
builtin("isList")(lambda value: isinstance(value, list))
builtin("isClassAd")(lambda value: isinstance(value, Ad))


@builtin("real")
def to_real(value: Value) -> float | Special:
    if type(value) in NUMBERS:
        return float(value)
    if type(value) is str and (match := _LEADING_NUMBER.match(value)):
        try:
            return float.fromhex(match[1]) if match[1] else float(match[2])
        except OverflowError:
            return -inf if match[1][0] == "-" else inf
    if isinstance(value, AbsTime | RelTime):
        return float(int(value.seconds))
    return UNDEFINED if value is UNDEFINED else ERROR


def truncated(real: float) -> int:
    """As C converts on x86-64: what does not fit becomes the lowest integer."""
    return int(real) if MIN_INTEGER <= real <= MAX_INTEGER else MIN_INTEGER


@builtin("int")
def to_integer(value: Value) -> int | Special:
    if type(value) is int:
        return value
    real = to_real(value)
    return real if isinstance(real, Special) else truncated(real)


@builtin("bool")
def to_boolean(value: Value) -> bool | Special:
    if type(value) in NUMBERS:
        return bool(value)
    if type(value) is str:
        return {"true": True, "false": False}.get(value.lower(), UNDEFINED)
    if type(value) is RelTime:
        return bool(int(value.seconds))
    return UNDEFINED if value is UNDEFINED else ERROR


@builtin("string")
def to_string(state: State, value: Value) -> str | Special:
    if isinstance(value, str | Special):
        return value
    if isinstance(value, AbsTime | RelTime):
        return str(value)
    node = as_node(state, value)
    state.spend(_bytes_to_escape(node) // _ESCAPES_PER_STEP)
    return unparse(node, CONVERTED)


def _bytes_to_escape(node: tree.Node) -> int:
    values = (n.value for level in tree.levels(node) for n in level if isinstance(n, tree.Literal))
    return sum(len(to_bytes(text)) for text in values if type(text) is str and not text.isascii())


def as_node(state: State, value: Value) -> tree.Node:
    """An expression that has this value."""
    if isinstance(value, WrittenList):
        return value.node
    if isinstance(value, list):
        return tree.List(tuple([as_node(state, item) for item in value]))
    if isinstance(value, Ad):
        texts = value.texts()
        state.spend(len(texts) + sum(map(len, texts.values())) // 4)
        return tree.Record(tuple((name, stored_expression(texts[name]).node) for name in texts))
    return tree.Literal(value)
