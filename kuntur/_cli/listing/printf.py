"""The format of `-format`: text around at most one printf conversion."""

import re
from math import isfinite

from kuntur._cli.listing.fields import Field
from kuntur._cli.listing.table import date, duration
from kuntur._errors import KunturError
from kuntur._text import excerpt
from kuntur.classad._ad import Ad
from kuntur.classad._values import NUMBERS, Special, Value

MAX_WIDTH = 10_000

_CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0]*)(?P<width>[0-9]*)(?:\.(?P<precision>[0-9]*))?[hlLqjzt]*(?P<kind>.?)",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\([0-3][0-7]{0,2}|x[0-9a-fA-F]{1,2}|[abfnrtv\\'\"?])")
_ESCAPES = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_TEXTS, _INTEGERS, _UNSIGNED, _REALS, _TIMES = "svVr", "di", "uoxX", "eEfFgG", "TY"
_KINDS = {*_TEXTS, *_INTEGERS, *_UNSIGNED, *_REALS, *_TIMES, "c"}


class Printf:
    def __init__(self, form: str, field: Field) -> None:
        self.field = field
        conversions = [found for found in _CONVERSION.finditer(form) if found[0] != "%%"]
        if len(conversions) > 1:
            raise KunturError(
                f"the format {excerpt(form)} has more than one conversion",
                remedy="give each value a -format of its own, and write a percent sign as %%",
            )
        self._before, self._kind, self._conversion, self._after = _plain(form), "", "", ""
        if conversions:
            [found] = conversions
            _check(found, form)
            self._before, self._after = _plain(form[: found.start()]), _plain(form[found.end() :])
            self._kind = found["kind"]
            precision = "" if found["precision"] is None else f".{found['precision']}"
            kind = "s" if self._kind in f"{_TEXTS}{_TIMES}c" else self._kind
            self._conversion = f"%{found['flags']}{found['width']}{precision}{kind}"
        self._blank = " " * int(conversions[0]["width"] or 0) if conversions else ""

    def __call__(self, ad: Ad) -> str:
        """For a value that is missing or of the wrong type, only the conversion's width."""
        if not self._kind:
            return self._before
        argument = self._argument(ad)
        if argument is None:
            return self._blank
        return self._before + self._conversion % argument + self._after

    def _argument(self, ad: Ad) -> str | float | None:
        match self._kind:
            case "v":
                return self.field.plain(ad)
            case "V":
                return self.field.quoted(ad)
            case "r":
                return self.field.raw(ad)
        value = self.field.value(ad)
        if self._kind == "s":
            return self._string(ad, value)
        if type(value) not in NUMBERS:
            return None
        if self._kind in _REALS:
            return float(value)
        return self._whole(int(value)) if isfinite(value) else None

    def _string(self, ad: Ad, value: Value) -> str | None:
        if type(value) is str:
            return value
        if self.field.typed in ad:
            return self.field.raw(ad)  # Scripts read expressions, such as Requirements, this way.
        return None if isinstance(value, Special) else self.field.plain(ad)

    def _whole(self, number: int) -> str | int:
        match self._kind:
            case "T":
                return duration(number).rjust(12)
            case "Y":
                return date(number)
            case "c":
                return _byte(number % 256)
        return number % 2**64 if self._kind in _UNSIGNED else number


def _check(found: re.Match[str], form: str) -> None:
    if found["kind"] not in _KINDS:
        raise KunturError(
            f"{excerpt(found[0])} in the format {excerpt(form)} is not a conversion",
            remedy="use %s, %d, %f or %v, and write a percent sign as %%",
        )
    if max(float(found[part] or 0) for part in ("width", "precision")) > MAX_WIDTH:
        raise KunturError(f"the format {excerpt(form)} is wider than {MAX_WIDTH} characters")


def _plain(text: str) -> str:
    return _ESCAPE.sub(_unescaped, text.replace("%%", "%"))


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if code[0] == "x":
        return _byte(int(code[1:], 16))
    return _byte(int(code, 8)) if code.isdigit() else _ESCAPES.get(code, code)


def _byte(number: int) -> str:
    return bytes([number]).decode("ascii", "surrogateescape")
