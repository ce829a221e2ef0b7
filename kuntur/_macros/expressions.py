"""ClassAd expressions in files that people write. The library is imported on first need."""

import re
from typing import TYPE_CHECKING

from kuntur._errors import KunturError, Place
from kuntur._text import excerpt, printable

if TYPE_CHECKING:
    from kuntur.classad._expr import Expr

_INTEGER = re.compile(r"-?[0-9]{1,18}")
_REAL = re.compile(r"-?[0-9]{1,18}\.[0-9]+")
_BOOLEANS = {"true": True, "false": False}


def parse_expression(text: str, place: Place | None = None, name: str = "") -> "Expr":
    """Parse old-syntax text, or raise a KunturError. `name` is the key or knob that holds it."""
    from kuntur.classad._errors import ClassAdException
    from kuntur.classad._expr import old_expression

    try:
        return old_expression(text)
    except ClassAdException as error:
        # The column counts in the expanded value, so it would mislead as part of the place.
        subject = f"{name} = {excerpt(text)}" if name else excerpt(text)
        where = f" (at character {error.column})" if error.column else ""
        raise KunturError(
            f"{subject} is not a valid expression: {printable(error.cause)}{where}",
            place=place,
            remedy=printable(error.remedy),
        ) from None


def evaluate(text: str, place: Place | None = None, name: str = "") -> object:
    """The value of an expression outside any ad."""
    text = text.strip()
    if _INTEGER.fullmatch(text):
        return int(text)
    if _REAL.fullmatch(text):
        return float(text)
    if text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    return parse_expression(text, place, name).evaluate()


def truth(text: str) -> bool | None:
    """Read yes, no, or an expression that gives a boolean or a number. Otherwise give None."""
    word = text.strip().lower()
    if word in ("yes", "t", "no", "f"):
        return word in ("yes", "t")
    value = evaluate(text)
    return bool(value) if isinstance(value, int | float) else None
