"""Spans of time on a command line, and moments in a listing."""

import re
import time

from kuntur._cli.options import Arguments
from kuntur._errors import KunturError
from kuntur._text import excerpt

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds(arguments: Arguments, option: str, default: str) -> int:
    text = default if (given := arguments.value(option)) is None else given
    if not (found := re.fullmatch(r"([0-9]{1,9}) *([smhd]?)", text.strip().lower())):
        raise KunturError(
            f"--{option} {excerpt(text)} is not a span of time",
            remedy="write a whole number and a unit, such as 90s, 15m, 2h or 7d",
        )
    return int(found[1]) * _UNITS[found[2]]


def moment(unix_time: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(unix_time))
