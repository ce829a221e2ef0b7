"""Amounts, which may be numbers with units or expressions."""

import re

from kuntur._errors import KunturError
from kuntur._macros.expressions import parse_expression
from kuntur._submit.job import Job
from kuntur._text import excerpt
from kuntur.classad._values import MAX_INTEGER, UNDEFINED, Value

KILOBYTE, MEGABYTE = 1024, 1024**2
PLAUSIBLE_MEGABYTES = 32

_SIZE = re.compile(r"([0-9]{0,30})(?:\.([0-9]{0,30}))?\s*(?:([kmgtp])(?:i?b)?|(b))?", re.IGNORECASE)
_WITH_STRAY_UNIT = re.compile(r"[0-9.,]+\s*[^\W\d]+")
_BARE_NUMBER = re.compile(r"[0-9]+\.?|[0-9]*\.[0-9]+")
_UNITS = "bkmgtp"


def size(job: Job, key: str, unit: int) -> str | None:
    return job.read(key, lambda text: amount(text, unit)) if job.text(key) else None


def lacks_its_unit(written: str, plausible: int) -> bool:
    """Someone who writes less than `plausible`, with no unit, probably meant a larger one."""
    return bool(_BARE_NUMBER.fullmatch(written)) and 0 < float(written) < plausible


def amount(text: str, unit: int | None) -> str:
    """Expression text for a number that is not negative. A size is rounded up to its `unit`."""
    match = _SIZE.fullmatch(text) if unit else None
    if unit and match and (digits := match[1] + (fraction := match[2] or "")):
        written_unit = match[3] or match[4]
        scale = 1024 ** _UNITS.index(written_unit.lower()) if written_unit else unit
        units = -(-int(digits) * scale // (unit * 10 ** len(fraction)))
        if units > MAX_INTEGER:
            raise KunturError(f"{excerpt(text)} is too large", remedy="check its unit")
        return str(units)
    if not _WITH_STRAY_UNIT.fullmatch(text):
        expression = parse_expression(text)
        value: Value = UNDEFINED if expression.references else expression.evaluate()
        if value is UNDEFINED or (type(value) in (int, float) and value >= 0):
            return expression.text
    example = "512MB or 2GB" if unit else "1 or 4"
    raise KunturError(f"{excerpt(text)} is not an amount", remedy=f"write one such as {example}")
