"""Grouped commits: whatever changes while one commit is under way shares the next."""

import asyncio
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from kuntur._daemon.waiting import is_set_within
from kuntur.daemons.schedd.event_logs import EventLogs
from kuntur.daemons.schedd.owners_logs import OwnersLogs
from kuntur.daemons.schedd.queue import Log, Queue
from kuntur.daemons.schedd.store import Batch, Store

# Logs are synced this often. Until then their events are safe in the outbox.
_SETTLE_SECONDS = 1.0


class Journal:
    def __init__(self, queue: Queue, store: Store, logs: EventLogs | OwnersLogs) -> None:
        self._queue = queue
        self._store = store
        self._logs = logs
        self._waiting: list[Callable[[], object]] = []
        self._due = asyncio.Event()
        self._closing = False
        # Hold this to make changes over several turns of the loop, and commit them together.
        self.all_or_nothing = asyncio.Lock()
        # Its own thread, so that no file transfer can delay a commit.
        self._thread = ThreadPoolExecutor(1, "journal")

    def wake(self) -> None:
        self._due.set()

    def after_commit(self, callback: Callable[[], object]) -> None:
        """Call back once every change so far is on disk."""
        self._waiting.append(callback)
        self._due.set()

    async def committed(self) -> None:
        done = asyncio.Event()
        self.after_commit(done.set)
        await done.wait()

    async def logged(self, owner: str | None) -> None:
        """Wait for the commit, and for the owner's events, or everyone's, to be in their logs."""
        await self.committed()
        if isinstance(self._logs, OwnersLogs):
            await self._logs.written(owner)

    async def close(self) -> None:
        self._closing = True
        await self.logged(None)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        settled_at = float("-inf")
        while True:
            if self._logs.unsettled:
                await is_set_within(self._due, settled_at + _SETTLE_SECONDS - time.monotonic())
            else:
                await self._due.wait()
            async with self.all_or_nothing:
                self._due.clear()
                changes, waiting, self._waiting = self._queue.take_changes(), self._waiting, []
            now = time.monotonic()
            settles = self._closing or now >= settled_at + _SETTLE_SECONDS
            if settles:
                settled_at = now
            if changes or (settles and self._logs.unsettled):
                batch = Batch(changes, self._queue.next_cluster)
                await loop.run_in_executor(
                    self._thread, self._write, batch, changes.events, settles
                )
            for callback in waiting:
                callback()

    def _write(self, batch: Batch, events: Mapping[Log, list[str]], settles: bool) -> None:
        logged = self._logs.settle() if settles else []
        entries = self._logs.entries_for(events)
        self._store.commit(batch, entries, logged)
        self._logs.append(entries)
