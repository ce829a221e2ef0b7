"""The text of a SLOT_TYPE_<n>: what each slot of the type gets of each resource."""

import re
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from kuntur._errors import KunturError, Place
from kuntur._text import excerpt

_NUMBER = r"([0-9]{1,18}(?:\.[0-9]{0,18})?|\.[0-9]{1,18})"
_UNIT = r"([KMGTP])(?:i?B)?"
_INNER_SPACE = re.compile(rf" ?([=/]) ?|(?<=[0-9]) (?=%|{_UNIT}(?!\w| ?=))", re.IGNORECASE)
# Any start of one of these words will do, and the first that fits wins.
_STANDARD = {
    "cpus": "Cpus",
    "ram": "Memory",
    "memory": "Memory",
    "swap": "Swap",
    "virtualmemory": "Swap",
    "disk": "Disk",
}
_PLAIN_UNITS = {"Memory": "M", "Disk": "K", "Swap": "K"}


class Share(NamedTuple):
    number: Fraction
    is_relative: bool

    def of(self, total: int) -> int:
        return int(self.number * total if self.is_relative else self.number)


class Shares(NamedTuple):
    """None stands for `auto`."""

    named: dict[str, Share | None]
    others: Share | None
    warnings: list[KunturError]

    def of(self, resource: str) -> Share | None:
        return self.named.get(resource, self.others)


def parse_shares(text: str, custom: Iterable[str], knob: str, place: Place | None) -> Shares:
    def fault(item: str, problem: str, remedy: str) -> KunturError:
        return KunturError(f"{excerpt(item)} in {knob} {problem}", place=place, remedy=remedy)

    if ":" in text:
        raise fault(text, "has a constraint, which Kuntur lacks", "let jobs use require_gpus")
    if "#" in text:
        raise fault(text, "has a comment", "put the comment on a line of its own")
    spellings = {name.lower(): name for name in custom}
    named: dict[str, Share | None] = {}
    others, warnings = None, []
    tight = _INNER_SPACE.sub(lambda match: match[1] or "", " ".join(text.split()))
    for item in tight.replace(",", " ").split():
        word, equals, value = item.lower().rpartition("=")
        standard = (name for full, name in _STANDARD.items() if word and full.startswith(word))
        resource = spellings.get(word) or next(standard, "")
        try:
            share = _share(value, _PLAIN_UNITS.get(resource))
        except ValueError as error:
            remedy = "write it like cpus=2, memory=4GB, disk=25%, gpus=1/2, or auto"
            raise fault(item, str(error), remedy) from None
        is_amount = share is not None and not share.is_relative
        if not equals:
            if share and is_amount and share.number:
                raise fault(item, "names no resource", "write cpus=2, or a share such as 25%")
            others = share
        elif resource == "Swap":
            warnings.append(fault(item, "has no effect, as slots get no swap", "remove it"))
        elif resource:
            named[resource] = share
        else:
            known = ", ".join(["cpus", "memory", "disk", *spellings.values()])
            unknown = fault(item, "is no resource of this machine", f"use one of {known}")
            # One file may serve machines with and without it, if it insists on none.
            if share and is_amount and share.number:
                raise unknown
            warnings.append(unknown)
    return Shares(named, others, warnings)


def _share(text: str, plain_unit: str | None) -> Share | None:
    if text in ("auto", "automatic"):
        return None
    if match := re.fullmatch(f"{_NUMBER}(?:%|/{_NUMBER})", text):
        part, whole = Fraction(match[1]), Fraction(match[2] or 100)
        if not whole or part > whole:
            raise ValueError("is more than the whole machine")
        return Share(part / whole, is_relative=True)
    match = re.fullmatch(f"{_NUMBER}(?:{_UNIT})?", text, re.IGNORECASE)
    if not match:
        raise ValueError("is not an amount or a share")
    number = Fraction(match[1])
    if plain_unit:
        power = "KMGTP".index((match[2] or plain_unit).upper()) - "KMGTP".index(plain_unit)
        number *= Fraction(1024) ** power
    elif match[2] or number.denominator != 1:
        raise ValueError("is not a whole number")
    return Share(number, is_relative=False)
