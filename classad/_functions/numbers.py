"""Rounding, powers and chance."""

import math
from collections.abc import Callable

from kuntur.classad._functions.conversions import to_real, truncated
from kuntur.classad._functions.registry import builtin
from kuntur.classad._operators import quotient, wrapped
from kuntur.classad._state import State
from kuntur.classad._values import ERROR, MIN_INTEGER, Special, Value

_NEGLIGIBLE_STEP = 1e-8


def _rounded(value: Value, rule: Callable[[float], int]) -> Value:
    if type(value) is int:
        return value
    real = to_real(value)
    if isinstance(real, Special):
        return ERROR
    return truncated(rule(real)) if math.isfinite(real) else MIN_INTEGER


builtin("floor")(lambda value: _rounded(value, math.floor))
builtin("ceiling", "ceil")(lambda value: _rounded(value, math.ceil))
builtin("round")(lambda value: _rounded(value, round))


def _real_power(base: float, exponent: float) -> float:
    """C's pow, which gives an infinity or NaN where Python's raises."""
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and exponent % 1:
            return math.nan
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


@builtin("pow")
def _power(base: Value, exponent: Value) -> Value:
    real_base, real_exponent = to_real(base), to_real(exponent)
    if isinstance(real_base, Special) or isinstance(real_exponent, Special):
        return ERROR
    result = _real_power(real_base, real_exponent)
    if type(base) is type(exponent) is int and exponent >= 0:
        # HTCondor rounds by adding a half, so a negative result comes out one too high.
        return truncated(result + 0.5)
    return result


@builtin("quantize")
def _quantize(value: Value, step: Value) -> Value:
    """The next multiple of `step`. Of a list, the first big enough, or a multiple of the last."""
    real = to_real(value)
    if isinstance(real, Special):
        return ERROR
    if isinstance(step, list):
        choices, step = step, 0.0
        for step in choices:
            size = to_real(step)
            if isinstance(size, Special):
                return ERROR
            if size >= real:
                return step
    size = to_real(step)
    if isinstance(size, Special):
        return ERROR
    if abs(size) <= _NEGLIGIBLE_STEP:
        return value
    if type(value) is type(step) is int:
        return wrapped(quotient(wrapped(value + step - 1), step) * step)
    multiple = real / size
    if math.isfinite(multiple):
        multiple = math.copysign(math.ceil(multiple), multiple)
    return multiple * size


@builtin("random")
def _random(state: State, bound: Value = 1.0) -> Value:
    import random

    if type(bound) not in (int, float) or bound <= 0:
        return ERROR
    state.unrepeatable()
    return random.randrange(bound) if type(bound) is int else random.random() * bound
