"""The RPCs that read the queue and the history."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any

from kuntur._errors import KunturError
from kuntur._job.states import JobId
from kuntur._rpc.ads import paged, project
from kuntur._rpc.server import Call
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.history import read_history
from kuntur.daemons.schedd.journal import Journal
from kuntur.daemons.schedd.privacy import view_for
from kuntur.daemons.schedd.queue import Job, Queue
from kuntur.daemons.schedd.selection import Filter, in_turns, select
from kuntur.daemons.schedd.store import Store
from kuntur.daemons.schedd.waits import Waits, mentions_waits
from kuntur.v1.common_pb2 import AdPage
from kuntur.v1.schedd_pb2 import JobQuery, JobRef, Selection, WatchRequest


class _Watcher:
    def __init__(self) -> None:
        self.changed: dict[JobId, Job] = {}
        self.due = asyncio.Event()


class ReadingService:
    def __init__(self, queue: Queue, waits: Waits, store: Store, journal: Journal) -> None:
        self._queue = queue
        self._waits = waits
        self._store = store
        self._journal = journal
        self._watchers: dict[int, set[_Watcher]] = {}

    def notice(self, job: Job) -> None:
        for watcher in self._watchers.get(job.id.cluster, ()):
            if not job.dormant:
                watcher.changed[job.id] = job
                watcher.due.set()

    async def query(self, query: JobQuery, call: Call[JobQuery, AdPage]) -> None:
        view = view_for(call.caller)
        jobs = await select(self._queue, self._waits, query.selection, view)
        names = query.projection[:]
        explains = not names or mentions_waits(*names)
        ads = (
            _listed(job, self._waits.explained(job) if explains else job.ad)
            for job in jobs[: query.limit or None]
            if not job.gone
        )
        await self._send(ads, names, call)
        # A job's absence is news too: it must be in the history by the time that it is missed.
        await self._journal.logged(call.caller.name)

    async def history(self, query: JobQuery, call: Call[Any, AdPage]) -> None:
        passes, view = Filter(query.selection.constraint), view_for(call.caller)
        wanted = query.limit or None
        await self._journal.logged(call.caller.name)
        async for page in read_history(self._store, query.selection):
            ads = [ad async for ad in in_turns(page) if passes(view(ad))][:wanted]
            await self._send(ads, query.projection[:], call)
            if wanted is not None and not (wanted := wanted - len(ads)):
                return

    async def watch(self, request: WatchRequest, call: Call[WatchRequest, AdPage]) -> None:
        clusters, names, watcher = set(request.clusters), request.projection[:], _Watcher()
        if not clusters:
            raise KunturError("no cluster is named to watch")
        selection = Selection(ids=[JobRef(cluster=cluster) for cluster in clusters])
        for cluster in clusters:
            self._watchers.setdefault(cluster, set()).add(watcher)
        try:
            jobs = await select(self._queue, self._waits, selection, view_for(call.caller))
            await self._send((job.ad for job in jobs), names, call)
            await self.history(JobQuery(selection=selection, projection=names), call)
            await call.write(AdPage())
            while await watcher.due.wait():
                watcher.due.clear()
                changed, watcher.changed = watcher.changed, {}
                await self._send((job.ad for job in changed.values()), names, call)
        finally:
            for cluster in clusters:
                self._watchers[cluster].remove(watcher)
                if not self._watchers[cluster]:
                    del self._watchers[cluster]

    async def _send(self, ads: Iterable[Ad], names: Sequence[str], call: Call[Any, AdPage]) -> None:
        view = view_for(call.caller)
        for page in paged(project(view(ad), names) for ad in ads):
            # Nobody is told of a state that a crash could still undo.
            await self._journal.logged(call.caller.name)
            await call.write(AdPage(ads=page))


def _listed(job: Job, ad: Ad) -> Ad:
    """Listings need to know how many of the cluster are not done, but yet to enter the queue."""
    if not (waiting := job.cluster.dormant):
        return ad
    ad = ad.copy()
    ad.set("JobMaterializeNextProcId", waiting[0].id.proc)
    return ad
