"""Asking a daemon for something only while it is wanted, and once for all who want it."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from kuntur._errors import KunturError

T = TypeVar("T")

_LEAST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0
# A pause is so many times as long as the reading took, which bounds the cost to the daemon.
_PAUSE_RATIO = 20
_LEAST_PATIENCE = 5.0
# How long a page waits for a fresh answer, before it is given the last.
_WAIT_SECONDS = 1.0
_MOST_KEPT = 32
_FORGOTTEN_AFTER = 120.0


@dataclass
class Reading(Generic[T]):
    """The last answer to one question, and when to ask it again."""

    value: T | None = None
    read_at: float = 0.0
    failure: str = ""
    due: float = 0.0
    # Set while it is being asked.
    asked_at: float | None = None
    took: float = 0.0

    def is_due(self, now: float) -> bool:
        return self.asked_at is None and now >= self.due

    def succeed(self, value: T, now: float) -> None:
        took = now - (self.asked_at or now)
        # One slow answer is far more often a restart than a cost.
        pause = _PAUSE_RATIO * min(took, self.took)
        self.due = now + min(max(pause, _LEAST_PAUSE), _LONGEST_PAUSE)
        self.value, self.read_at, self.took = value, now, took
        self.failure, self.asked_at = "", None

    def fail(self, why: str, now: float) -> None:
        self.due, self.failure, self.asked_at = now + _LEAST_PAUSE, why, None

    def trouble(self, now: float) -> str:
        patience = _LEAST_PATIENCE + min(2 * self.took, _LONGEST_PAUSE)
        is_overdue = self.asked_at is not None and now - self.asked_at > patience
        return self.failure or ("it has yet to answer" if is_overdue else "")


class Readings:
    """Those of one source, with threads of its own, so that a frozen one holds up no other."""

    def __init__(self, source: str, threads: int = 4) -> None:
        self.source = source
        self._threads = ThreadPoolExecutor(threads)
        self._kept: OrderedDict[Hashable, Reading[Any]] = OrderedDict()
        self._calls: dict[Hashable, Future[None]] = {}

    async def get(self, key: Hashable, ask: Callable[[], T]) -> Reading[T]:
        reading = self._kept.setdefault(key, Reading())
        self._kept.move_to_end(key)
        if reading.is_due(now := time.monotonic()):
            reading.asked_at = now
            self._calls[key] = self._threads.submit(_read, reading, ask)
        call = self._calls[key]
        while len(self._kept) > _MOST_KEPT:
            self._forget(next(iter(self._kept)))
        if (seconds := (reading.asked_at or 0) + _WAIT_SECONDS - now) > 0:
            await asyncio.wait([asyncio.wrap_future(call)], timeout=seconds)
        return reading

    def forget_unwanted(self) -> None:
        long_ago = time.monotonic() - _FORGOTTEN_AFTER
        for key, reading in list(self._kept.items()):
            if reading.asked_at is None and reading.due < long_ago:
                self._forget(key)

    def _forget(self, key: Hashable) -> None:
        del self._kept[key]
        self._calls.pop(key).cancel()


def _read(reading: Reading[T], ask: Callable[[], T]) -> None:
    try:
        reading.succeed(ask(), time.monotonic())
    except KunturError as error:
        reading.fail(str(error), time.monotonic())
    except Exception as error:
        reading.fail(f"reading it failed with {error!r}", time.monotonic())
