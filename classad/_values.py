"""Values, and the text of literals.

A value is `UNDEFINED`, `ERROR`, a bool, int, float or str, a list of values, an `Ad`, an `AbsTime`
or a `RelTime`.
"""

from collections.abc import Mapping
from math import isfinite, isnan
from typing import Any, Final, TypeAlias

from kuntur.classad._strings import quote
from kuntur.classad._times import AbsTime, RelTime

Value: TypeAlias = Any

MIN_INTEGER = -(2**63)
MAX_INTEGER = 2**63 - 1
NUMBERS = frozenset({int, float, bool})


class Special:
    """`UNDEFINED` or `ERROR`. Compare with `is`; both are false to Python."""

    __slots__ = ("_word",)

    def __init__(self, word: str) -> None:
        self._word = word

    def __repr__(self) -> str:
        return self._word

    def __bool__(self) -> bool:
        return False

    def __reduce__(self) -> str:
        return self._word.upper()


UNDEFINED: Final = Special("undefined")
ERROR: Final = Special("error")

KEYWORDS: dict[str, Value] = {"true": True, "false": False, "undefined": UNDEFINED, "error": ERROR}
_RESERVED = {*KEYWORDS, "is", "isnt"}


def is_name(text: str) -> bool:
    """Whether `text` can name an attribute without quotes."""
    return text.isascii() and text.isidentifier() and text.lower() not in _RESERVED


def name_text(name: str) -> str:
    return name if is_name(name) else quote(name, "'")


def truth(value: Value) -> bool | Special:
    """A value as a condition: a number is true unless zero, and any other type is an error."""
    if type(value) in NUMBERS:
        return bool(value)
    return UNDEFINED if value is UNDEFINED else ERROR


def real_text(value: float) -> str:
    if isfinite(value):
        text = f"{value:.16G}"
        if float(text) != value:
            text = f"{value:.17G}"
        return text if "." in text or "E" in text else text + ".0"
    return 'real("NaN")' if isnan(value) else 'real("INF")' if value > 0 else 'real("-INF")'


def literal(value: object) -> str:
    """Expression text for a value, a dict (a nested ad) or None (undefined)."""
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return int.__repr__(value)
    if isinstance(value, float):
        return real_text(value)
    if value is None:
        return "undefined"
    if isinstance(value, Special):
        return repr(value)
    if isinstance(value, AbsTime):
        return f'absTime("{value}")'
    if isinstance(value, RelTime):
        return f"relTime({real_text(value.seconds)})"
    if isinstance(value, list | tuple):
        return "{ " + ",".join(map(literal, value)) + " }"
    if isinstance(value, Mapping):
        return record_text({name: literal(item) for name, item in value.items()})
    if spell := getattr(value, "as_expression", None):
        return str(spell())
    raise TypeError(f"a ClassAd cannot hold a value of type {type(value).__name__}")


def record_text(texts: Mapping[str, str]) -> str:
    return "[ " + "; ".join(f"{name_text(name)} = {text}" for name, text in texts.items()) + " ]"


def plain_value(text: str) -> Value | None:
    """The value of a literal in its usual spelling, without the parser. None for anything else."""
    if text.isdigit():
        usual = text.isascii() and len(text) < 19 and (text[0] != "0" or text == "0")
        return int(text) if usual else None
    first = text[:1]
    if first == '"':
        plain = text.find('"', 1) == len(text) - 1 and "\\" not in text
        return text[1:-1] if plain else None
    if first == "-":
        number = plain_value(text[1:]) if text[1:2].isdigit() else None
        return None if number is None else -number
    if not first.isdigit():
        return KEYWORDS.get(text)
    whole, _, fraction = text.partition(".")
    return float(text) if text.isascii() and whole.isdigit() and fraction.isdigit() else None
