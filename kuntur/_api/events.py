"""A job event log, and its events."""

import math
import os
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any, Self

from kuntur._api.enums import JobEventType
from kuntur._job.event_reader import Event, EventReader
from kuntur.classad._ad import Ad
from kuntur.classad._public import wrap

_POLL_SECONDS = 0.05
_TYPES = {member.value: member for member in JobEventType}


class JobEvent(Mapping[str, Any]):
    """One event: a mapping from names, in any letter case, to values. `str()` gives its text."""

    def __init__(self, event: Event) -> None:
        self._event = event
        self._values = {name.lower(): value for name, value in event.fields.items()}

    @property
    def type(self) -> JobEventType:
        """NONE for a type that is newer than `JobEventType`; `EventTypeNumber` then tells."""
        return _TYPES.get(self._event.code, JobEventType.NONE)

    @property
    def cluster(self) -> int:
        return self._event.job.cluster

    @property
    def proc(self) -> int:
        return self._event.job.proc

    @property
    def timestamp(self) -> int:
        """In seconds since 1970."""
        return self._event.time

    def __getitem__(self, key: str) -> Any:
        if not isinstance(key, str) or (value := self._values.get(key.lower())) is None:
            raise KeyError(key)
        return wrap(value) if isinstance(value, Ad) else value

    def __iter__(self) -> Iterator[str]:
        return iter(self._event.fields)

    def __len__(self) -> int:
        return len(self._event.fields)

    def __str__(self) -> str:
        return self._event.text

    def __repr__(self) -> str:
        return (
            f"JobEvent(type={self.type.name}, cluster={self.cluster}, proc={self.proc}, "
            f"timestamp={self.timestamp})"
        )


class JobEventLog:
    """Gives each event of a log once, and waits for more. A pickled one resumes where it was."""

    def __init__(self, filename: str | os.PathLike[str]) -> None:
        self.__setstate__((os.path.abspath(filename), 0, False))

    def __getstate__(self) -> tuple[str, int, bool]:
        with self._lock:
            return self._path, self._reader.offset, self._closed

    def __setstate__(self, state: tuple[str, int, bool]) -> None:
        self._path, offset, closed = state
        self._lock = threading.Lock()
        self._deadline = math.inf
        self._reader = EventReader(self._path, offset)
        self._closed = False
        if closed:
            self.close()

    def events(self, stop_after: float | None = None) -> Self:
        """Iterate, but stop waiting for more `stop_after` seconds from now. None waits for ever."""
        self._deadline = math.inf if stop_after is None else time.monotonic() + stop_after
        return self

    def close(self) -> None:
        """End every iteration, even one that another thread is waiting in."""
        with self._lock:
            self._closed = True
            self._reader.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> JobEvent:
        while True:
            with self._lock:
                if self._closed:
                    raise StopIteration
                if event := next(iter(self._reader), None):
                    return JobEvent(event)
            if (left := self._deadline - time.monotonic()) <= 0:
                raise StopIteration
            time.sleep(min(left, _POLL_SECONDS))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        # Scripts seldom close a log, and should get no ResourceWarning for it.
        if hasattr(self, "_reader"):
            self._reader.close()
