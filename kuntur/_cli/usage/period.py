"""The period that a command line names."""

import re
import time
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import NamedTuple

from kuntur._cli.options import Arguments
from kuntur._errors import KunturError
from kuntur._text import excerpt

_AGO = re.compile(r"([0-9]{1,4}) *(h|hours?|d|days?|w|weeks?)(?: +ago)?")
_UNITS = {"h": 3600, "d": 86400, "w": 7 * 86400}
_DAYS_BACK = {"today": 0, "yesterday": 1}
_DATE = re.compile(
    r"""([0-9]{4}) (?:[-/]([0-9]{1,2}) (?:[-/]([0-9]{1,2})
        (?:(?:t|[ ]+)([0-9]{1,2}) ((?::[0-5][0-9]){0,2}) [ ]*(z|utc|[-+][0-9]{2}:?[0-9]{2})?)?
    )?)?""",
    re.VERBOSE,
)
_FORMS = "write 2026-03-01, '2026-03-01 14:00', 2026-03, today, or a time ago such as 7d or 12h"


class Period(NamedTuple):
    since: int
    # 0 for now.
    until: int

    @classmethod
    def named(cls, arguments: Arguments, now: float) -> "Period":
        since, until = arguments.value("since"), arguments.value("until")
        if since is None:
            raise KunturError("--since is needed", remedy=_FORMS)
        period = cls(
            _hour(since, "--since", now), 0 if until is None else _hour(until, "--until", now)
        )
        if period.since > now:
            raise KunturError(f"--since {excerpt(since)} is in the future", remedy="check the date")
        if until is not None and period.until <= period.since:
            raise KunturError(
                f"--until {excerpt(until)} is not after --since {excerpt(since)}",
                remedy="a date stands for its first moment, so name the day after the last one",
            )
        return period


def _hour(text: str, flag: str, now: float) -> int:
    """The start of an hour: of local time, unless the text names a zone."""
    plain = text.strip().lower()
    if ago := _AGO.fullmatch(plain):
        then = int(now) - int(ago[1]) * _UNITS[ago[2][0]]
        local = time.localtime(then)
        return then - local.tm_min * 60 - local.tm_sec
    if plain in _DAYS_BACK:
        plain = str(date.fromtimestamp(now) - timedelta(_DAYS_BACK[plain]))
    try:
        if not (parts := _DATE.fullmatch(plain)):
            raise ValueError
        year, month, day, hour, rest, zone = parts.groups()
        start = datetime(int(year), int(month or 1), int(day or 1), int(hour or 0))
        moment = start.replace(tzinfo=_zone(zone)).timestamp()
    except (ValueError, OverflowError):
        raise KunturError(f"{flag} {excerpt(text)} is not a date", remedy=_FORMS) from None
    if rest and rest.strip(":0"):
        raise KunturError(
            f"{flag} {excerpt(text)} is within an hour, and usage is kept by the hour",
            remedy=f"write {int(hour):02}:00, or the next",
        )
    return int(moment)


def _zone(text: str | None) -> tzinfo | None:
    if text is None:
        return None
    return UTC if text.isalpha() else datetime.strptime(text, "%z").tzinfo
