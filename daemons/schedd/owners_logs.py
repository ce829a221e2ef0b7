"""Event logs where users are kept apart. Each owner's are written by a thread that only that owner
ever waits for, so a log on a hung file system delays no commit."""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count

import structlog

from kuntur._errors import KunturError
from kuntur._transfer.files import UserFiles
from kuntur.daemons.schedd.event_logs import EventLogs
from kuntur.daemons.schedd.queue import Log
from kuntur.daemons.schedd.store import Entry

log = structlog.get_logger()

_PATIENCE_SECONDS = 5.0


class _Lane:
    def __init__(self, owner: str, files_of: Callable[[str], UserFiles], old: list[Entry]) -> None:
        self.outstanding = {entry.id for entry in old}
        self._thread = ThreadPoolExecutor(1, "logs")
        self._logs: EventLogs | None = None
        self._finished = [*self.outstanding]
        self._settling: Future[list[int]] | None = None
        self.latest = self._thread.submit(self._open, owner, files_of, old)

    def append(self, entry: Entry) -> None:
        self.outstanding.add(entry.id)
        self.latest = self._thread.submit(self._append, entry)

    def settle(self) -> list[int]:
        """Return what an earlier call has settled by now."""
        settled = []
        if self._settling and self._settling.done():
            settled, self._settling = self._settling.result(), None
            self.outstanding.difference_update(settled)
        if not self.outstanding:
            self._thread.shutdown(wait=False)
        elif not self._settling:
            self._settling = self._thread.submit(self._settle)
        return settled

    def _open(self, owner: str, files_of: Callable[[str], UserFiles], old: list[Entry]) -> None:
        try:
            self._logs = EventLogs(files_of(owner), old)
        except KunturError as error:
            log.warning("events cannot reach their logs", owner=owner, reason=error.cause)
        else:
            self._finished = self._logs.settle()

    def _append(self, entry: Entry) -> None:
        if self._logs:
            self._logs.append([entry])
        else:
            self._finished.append(entry.id)

    def _settle(self) -> list[int]:
        finished, self._finished = self._finished, []
        return finished + (self._logs.settle() if self._logs else [])


class OwnersLogs:
    """It stands in for EventLogs, but no method blocks."""

    def __init__(self, files_of: Callable[[str], UserFiles], outbox: list[Entry]) -> None:
        self._files_of = files_of
        self._ids = count(outbox[-1].id + 1 if outbox else 1)
        self._lanes = {
            owner: _Lane(owner, files_of, [entry for entry in outbox if entry.owner == owner])
            for owner in {entry.owner for entry in outbox}
        }

    @property
    def unsettled(self) -> bool:
        return bool(self._lanes)

    def entries_for(self, events: Mapping[Log, list[str]]) -> list[Entry]:
        """A commit cannot wait to learn a log's size, so a successor searches all of it."""
        return [
            Entry(next(self._ids), os.fsencode(path), 0, "".join(texts).encode(), owner)
            for (owner, path), texts in events.items()
        ]

    def append(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.owner not in self._lanes:
                self._lanes[entry.owner] = _Lane(entry.owner, self._files_of, [])
            self._lanes[entry.owner].append(entry)

    def settle(self) -> list[int]:
        settled = [entry_id for lane in self._lanes.values() for entry_id in lane.settle()]
        self._lanes = {owner: lane for owner, lane in self._lanes.items() if lane.outstanding}
        return settled

    async def written(self, owner: str | None) -> None:
        """Wait, though not for long, until the owner's events, or everyone's, are in their logs."""
        lanes = [lane for name, lane in [*self._lanes.items()] if owner in (name, None)]
        if writes := [asyncio.wrap_future(each.latest) for each in lanes if not each.latest.done()]:
            await asyncio.wait(writes, timeout=_PATIENCE_SECONDS)
