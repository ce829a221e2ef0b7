"""The order in which condor_status lists ads."""

import re
from collections.abc import Iterable, Sequence
from math import isnan

from kuntur._cli.listing.fields import Field
from kuntur.classad._ad import Ad
from kuntur.classad._values import NUMBERS, Value

ATTRIBUTES = ("MyType", "Machine", "Name")

_DIGITS = re.compile("[0-9]+")


def ordered(ads: Iterable[Ad], fields: Sequence[Field] = ()) -> list[Ad]:
    """By the fields' values, and then by type, machine and name."""

    def key(ad: Ad) -> tuple[object, ...]:
        chosen = [_rank(field.value(ad)) for field in fields]
        return *chosen, *[_natural(ad.string(name)) for name in ATTRIBUTES]

    return sorted(ads, key=key)


def _rank(value: Value) -> tuple[int, float | str]:
    if type(value) in NUMBERS and not isnan(value):
        return 0, value
    return (1, _natural(value)) if type(value) is str else (2, 0)


def _natural(text: str) -> str:
    """Sorts slot2 before slot10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), text.lower())
