"""Concurrency limits, as a job names them: "matlab, database:2"."""

import re
from math import inf
from typing import TypeAlias

from kuntur._errors import KunturError
from kuntur._text import excerpt
from kuntur.classad._ad import Ad
from kuntur.classad._values import UNDEFINED

# Amounts, by names in lower case.
Limits: TypeAlias = dict[str, float]

MAX_LIMITS_PER_JOB = 32

_LARGEST_AMOUNT = 1e15
_NAME = re.compile(r"[a-z_][a-z0-9_]{0,99}(\.[a-z0-9_]{1,100})?")
_REMEDY = "write names, each with an optional amount above 0, as in: matlab, database:2"


def parse_limits(text: str) -> Limits:
    """A name that is given twice takes the sum."""
    limits: Limits = {}
    for word in ":".join(map(str.strip, text.split(":"))).replace(",", " ").split():
        name, colon, written = word.lower().partition(":")
        try:
            amount = float(written) if colon else 1.0
        except ValueError:
            amount = 0.0
        if not _NAME.fullmatch(name) or not 0 < amount < inf:
            raise KunturError(f"{excerpt(word)} is not a concurrency limit", remedy=_REMEDY)
        limits[name] = limits.get(name, 0.0) + amount
    return limits


def format_limits(limits: Limits) -> str:
    return ",".join(
        name if amount == 1 else f"{name}:{amount:.12g}" for name, amount in sorted(limits.items())
    )


def limits_of(job: Ad, slot: Ad | None = None) -> Limits:
    """What the job takes while it runs there. A formula without a value takes nothing."""
    text = job.evaluate("ConcurrencyLimits", slot)
    if text is UNDEFINED:
        return {}
    if not isinstance(text, str):
        raise KunturError("ConcurrencyLimits is not a string", remedy=_REMEDY)
    if len(limits := parse_limits(text)) > MAX_LIMITS_PER_JOB:
        raise KunturError(f"a job may name {MAX_LIMITS_PER_JOB} concurrency limits at most")
    if max(limits.values(), default=0) > _LARGEST_AMOUNT:
        raise KunturError(f"a job may take {_LARGEST_AMOUNT:g} of a concurrency limit at most")
    return limits
