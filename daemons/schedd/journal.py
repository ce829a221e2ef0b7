"""Grouped commits: whatever changes while one commit is under way shares the next."""

import asyncio
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial

from kuntur._daemon.database import DiskTrouble, until_written
from kuntur._daemon.figures import count_time
from kuntur._daemon.waiting import is_set_within
from kuntur._errors import KunturError
from kuntur.daemons.schedd.event_logs import EventLogs
from kuntur.daemons.schedd.owners_logs import OwnersLogs
from kuntur.daemons.schedd.queue import Log, Queue
from kuntur.daemons.schedd.store import Batch, Entry, Store

# Logs are synced this often. Until then their events are safe in the outbox.
_SETTLE_SECONDS = 1.0
# A large change is made in commits of so many jobs, and other people's changes come in between.
JOBS_PER_COMMIT = 400


class Journal:
    def __init__(self, queue: Queue, store: Store, logs: EventLogs | OwnersLogs) -> None:
        self._queue = queue
        self._store = store
        self._logs = logs
        self._waiting: list[Callable[[], object]] = []
        self._due = asyncio.Event()
        self._closing = False
        self._callers: set[asyncio.Event] = set()
        self._trouble: DiskTrouble | None = None
        # Its own thread, so that no file transfer can delay a commit.
        self._thread = ThreadPoolExecutor(1, "journal")

    def wake(self) -> None:
        self._due.set()

    def after_commit(self, callback: Callable[[], object]) -> None:
        """Call back once every change so far is on disk."""
        self._waiting.append(callback)
        self._due.set()

    async def committed(self, *, patiently: bool = False) -> None:
        """If the disk will not take the commit, raise or else wait. It is made when it can be."""
        done = asyncio.Event()
        if patiently:
            self.after_commit(done.set)
            await done.wait()
            return
        if self._trouble is None:
            self._callers.add(done)
            self.after_commit(done.set)
            try:
                await done.wait()
            finally:
                self._callers.remove(done)
        if self._trouble:
            raise KunturError(
                f"the schedd has paused, as it {self._trouble.cause}",
                remedy="have its admin make room: jobs run on, and any change that you have just "
                "asked for may still take effect then",
            )

    async def logged(self, owner: str | None, *, patiently: bool = False) -> None:
        """Wait for the commit, and for the owner's events, or everyone's, to be in their logs."""
        await self.committed(patiently=patiently)
        if isinstance(self._logs, OwnersLogs):
            await self._logs.written(owner)

    async def keep_pace(self) -> None:
        """Stay close to the disk. If that is in trouble, the change is finished in memory."""
        if self._queue.uncommitted >= JOBS_PER_COMMIT:
            with suppress(KunturError):
                await self.committed()

    async def close(self) -> None:
        self._closing = True
        await self.logged(None)

    async def run(self) -> None:
        settled_at = float("-inf")
        while True:
            if self._logs.unsettled:
                await is_set_within(self._due, settled_at + _SETTLE_SECONDS - time.monotonic())
            else:
                await self._due.wait()
            self._due.clear()
            changes, waiting, self._waiting = self._queue.take_changes(), self._waiting, []
            now = time.monotonic()
            settles = self._closing or now >= settled_at + _SETTLE_SECONDS
            if settles:
                settled_at = now
            if changes or (settles and self._logs.unsettled):
                await self._commit(
                    Batch(changes, self._queue.next_cluster), changes.events, settles
                )
            for callback in waiting:
                callback()

    async def _commit(self, batch: Batch, events: Mapping[Log, list[str]], settles: bool) -> None:
        # Worked out once, however often the commit is tried.
        @cache
        def outbox() -> tuple[list[int], list[Entry]]:
            return self._logs.settle() if settles else [], self._logs.entries_for(events)

        def write() -> None:
            logged, entries = outbox()
            self._store.commit(batch, entries, logged)
            self._logs.append(entries)

        in_its_thread = partial(asyncio.get_running_loop().run_in_executor, self._thread, write)
        began = time.monotonic()
        await until_written(in_its_thread, self._pause)
        count_time("commit_seconds", time.monotonic() - began)
        self._trouble = None

    def _pause(self, trouble: DiskTrouble) -> None:
        self._trouble = trouble
        for caller in self._callers:
            caller.set()
