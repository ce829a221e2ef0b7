"""The language's two kinds of time, and their spellings."""

import re
import time
from typing import NamedTuple

_ABSOLUTE = (
    r"(?a)\D*+(\d{4})\D*+(\d\d)\D*+(\d\d)(?:\D*?(\d\d)(?:\D*?(\d\d)(?:\D*?(\d\d))??)??)??"
    r"\s*+(?:([zZ])|([-+])(\d\d):?(\d\d))?\s*+"
)
_RELATIVE = (
    r"(?ai)\s*+(-)?\s*+(?:(\d++)\s*+[d+]\s*+)?(?:(\d++)\s*+(?:h|:(?=.*[:m]))\s*+)?"
    r"(?:(\d++)\s*+[m:]\s*+)?(?:(\d++\.?\d*+|\.\d++)\s*+s?\s*+)?"
)
_LONGEST_SPELLING = 100
# The years 1 to 9999, less a day at each end for the zone.
_EARLIEST, _LATEST = -62135510400, 253402214399


class AbsTime(NamedTuple):
    """A moment, and the zone that it is shown in, as seconds east of UTC."""

    seconds: int
    offset: int

    @classmethod
    def at(cls, seconds: int, offset: int | None = None) -> "AbsTime":
        """In the local zone by default. Raises OverflowError outside the calendar."""
        if not _EARLIEST <= seconds <= _LATEST or abs(offset or 0) >= 86400:
            raise OverflowError("time out of range")
        return cls(seconds, time.localtime(seconds).tm_gmtoff if offset is None else offset)

    @classmethod
    def parse(cls, text: str) -> "AbsTime | None":
        from datetime import UTC, datetime

        if len(text) > _LONGEST_SPELLING or not (match := re.fullmatch(_ABSOLUTE, text)):
            return None
        year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
        utc, sign, hours, minutes = match.groups()[6:]
        try:
            moment = datetime(year, month, day, hour, minute, second)
            if not (utc or sign):
                return cls.at(int(moment.timestamp()))
            offset = int(f"{sign}1") * (int(hours) * 3600 + int(minutes) * 60) if sign else 0
            return cls.at(int(moment.replace(tzinfo=UTC).timestamp()) - offset, offset)
        except (ValueError, OverflowError):
            return None

    def fields(self) -> time.struct_time:
        return time.gmtime(self.seconds + self.offset)

    def __str__(self) -> str:
        hours, minutes = divmod(abs(self.offset) // 60, 60)
        zone = f"{'+' if self.offset > 0 else '-'}{hours:02}:{minutes:02}"
        return "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}".format(*self.fields()) + zone


class RelTime(NamedTuple):
    """A length of time."""

    seconds: float

    @classmethod
    def of(cls, seconds: float) -> "RelTime":
        """Raises OverflowError for what is too long to be a time, or is not a number."""
        if not abs(seconds) < 2.0**63:
            raise OverflowError("time out of range")
        return cls(float(seconds))

    @classmethod
    def parse(cls, text: str) -> "RelTime | None":
        if len(text) > _LONGEST_SPELLING or not (match := re.fullmatch(_RELATIVE, text)):
            return None
        days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
        total = days * 86400 + hours * 3600 + minutes * 60 + seconds
        return cls(-total if match[1] else total) if total < 2.0**63 else None

    def fields(self) -> tuple[int, int, int, float]:
        """Days, hours, minutes and seconds, without the sign."""
        minutes, seconds = divmod(abs(self.seconds), 60)
        hours, minutes = divmod(minutes, 60)
        days, hours = divmod(hours, 24)
        return int(days), int(hours), int(minutes), seconds

    def __str__(self) -> str:
        """In whole seconds."""
        days, hours, minutes, seconds = self.fields()
        text = f"{int(seconds):02}"
        if days or hours or minutes:
            text = f"{minutes:02}:{text}"
        if days or hours:
            text = f"{hours:02}:{text}"
        if days:
            text = f"{days}+{text}"
        return f"-{text}" if self.seconds <= -1 else text
