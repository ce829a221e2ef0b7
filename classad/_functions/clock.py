"""Dates and times."""

import time

from kuntur.classad._ad import Ad
from kuntur.classad._functions.conversions import to_integer, truncated
from kuntur.classad._functions.registry import builtin
from kuntur.classad._state import State
from kuntur.classad._times import AbsTime, RelTime
from kuntur.classad._values import ERROR, UNDEFINED, Special, Value

_CALENDAR_FIELDS = ("Year", "Month", "Day", "Hours", "Minutes", "Seconds")
_LONGEST_FORMAT = 1024

builtin("time")(lambda state: state.now())
builtin("currentTime")(lambda state: AbsTime.at(state.now()))
builtin("timeZoneOffset")(lambda state: RelTime.of(AbsTime.at(state.now()).offset))
builtin("dayTime")(lambda state: RelTime.of(sum(AbsTime.at(state.now())) % 86400))


def _seconds(value: Value) -> float | None:
    if isinstance(value, AbsTime | RelTime):
        return value.seconds
    return value if type(value) in (int, float) else None


@builtin("absTime")
def _absolute(state: State, value: Value = None, zone: Value = None) -> Value:
    offset = _seconds(zone)
    if zone is not None and (offset is None or type(zone) is AbsTime):
        return ERROR
    if value is None:
        value = state.now()
    if type(value) is str:
        value = AbsTime.parse(value)
    if value is UNDEFINED or type(value) is AbsTime:
        return value
    if (seconds := _seconds(value)) is None:
        return ERROR
    return AbsTime.at(truncated(seconds), None if offset is None else truncated(offset))


@builtin("relTime")
def _relative(value: Value) -> Value:
    if value is UNDEFINED:
        return value
    if type(value) is str:
        # HTCondor gives a plain real here, and policies compare it with numbers.
        length = RelTime.parse(value)
        return ERROR if length is None else length.seconds
    seconds = _seconds(value)
    return ERROR if seconds is None else RelTime.of(seconds)


def _field(name: str, of_date: str | None, of_length: int | None, shift: int = 0) -> None:
    @builtin(name)
    def field(value: Value) -> Value:
        if type(value) is AbsTime and of_date is not None:
            return getattr(time.localtime(value.seconds), of_date) + shift
        if type(value) is RelTime and of_length is not None:
            return int(value.fields()[of_length]) * (-1 if value.seconds < 0 else 1)
        return ERROR


_field("getYear", "tm_year", None)
_field("getMonth", "tm_mon", None)
_field("getDayOfYear", "tm_yday", None, shift=-1)
_field("getDayOfMonth", "tm_mday", None)
_field("getDays", None, 0)
_field("getHours", "tm_hour", 1)
_field("getMinutes", "tm_min", 2)
_field("getSeconds", "tm_sec", 3)


@builtin("getDayOfWeek")
def _day_of_week(value: Value) -> Value:
    """Sunday is 0."""
    return (time.localtime(value.seconds).tm_wday + 1) % 7 if type(value) is AbsTime else ERROR


@builtin("splitTime")
def _split_time(value: Value) -> Value:
    if type(value) in (int, float):
        value = AbsTime.at(truncated(value))
    if type(value) is AbsTime:
        fields = dict(zip(_CALENDAR_FIELDS, value.fields(), strict=False))
        return Ad.of(Type="AbsoluteTime", **fields, Offset=value.offset)
    if type(value) is not RelTime:
        return UNDEFINED if value is UNDEFINED else ERROR
    parts = dict(zip(("Days", "Hours", "Minutes", "Seconds"), value.fields(), strict=True))
    if value.seconds < 0:
        largest = next(name for name, part in parts.items() if part)
        parts[largest] *= -1
    return Ad.of(Type="RelativeTime", **parts)


@builtin("formatTime")
def _format_time(state: State, value: Value = None, pattern: Value = "%c") -> Value:
    """`value` is a time, seconds since the epoch, or an ad like those of splitTime()."""
    from datetime import datetime, timedelta, timezone

    if value is None:
        value = state.now()
    if type(pattern) is not str or len(pattern) > _LONGEST_FORMAT:
        return ERROR
    state.spend(len(pattern))
    try:
        if type(value) in (int, float):
            return time.strftime(pattern, time.localtime(AbsTime.at(truncated(value)).seconds))
        if type(value) is AbsTime:
            zone = timezone(timedelta(seconds=value.offset))
            return datetime.fromtimestamp(value.seconds, zone).strftime(pattern)
        if isinstance(value, Ad):
            parts = [state.lookup(value, name.lower()) for name in _CALENDAR_FIELDS]
            year, month, day, hour, minute, second = (n if type(n) is int else 0 for n in parts)
            return datetime(year, month, day, hour, minute, second).strftime(pattern)
    except ValueError:
        pass
    return ERROR


@builtin("interval")
def _interval(value: Value) -> Value:
    """Seconds as `days+hh:mm:ss`, without leading parts that are zero."""
    seconds = to_integer(value)
    if isinstance(seconds, Special):
        return ERROR
    return "-" * (seconds < 0) + (str(RelTime(abs(seconds))).removeprefix("0") or "0")
