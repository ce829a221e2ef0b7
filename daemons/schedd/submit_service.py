"""The RPCs by which users put jobs in the queue."""

import asyncio
import time
from collections.abc import Iterator
from itertools import islice
from weakref import WeakValueDictionary

import structlog

from kuntur._config.knobs import ScheddSettings
from kuntur._daemon.life import Daemon
from kuntur._daemon.pacing import in_turns
from kuntur._errors import KunturError
from kuntur._rpc.identity import Identity
from kuntur._rpc.problems import Denied, Unreachable
from kuntur._rpc.server import Call
from kuntur.daemons.schedd.advice import Advice
from kuntur.daemons.schedd.history import queued_under
from kuntur.daemons.schedd.intake import Intake
from kuntur.daemons.schedd.journal import JOBS_PER_COMMIT, Journal
from kuntur.daemons.schedd.lifecycle import Lifecycle
from kuntur.daemons.schedd.naming import Naming
from kuntur.daemons.schedd.owners import Owners
from kuntur.daemons.schedd.policy import SitePolicy
from kuntur.daemons.schedd.queue import Cluster, Job, Reservation, not_reserved
from kuntur.daemons.schedd.spool import Spool
from kuntur.daemons.schedd.store import Store
from kuntur.v1.schedd_pb2 import NewClusterReply, NewClusterRequest, SubmitPage, SubmitReply

log = structlog.get_logger()

_MAX_KEY_CHARACTERS = 128
_MAX_WARNINGS = 20
_MOST_RESERVED_AT_ONCE = 100
_ADMITTED_AT_ONCE = 100


class SubmitService:
    def __init__(
        self,
        daemon: Daemon[ScheddSettings],
        lifecycle: Lifecycle,
        advice: Advice,
        store: Store,
        journal: Journal,
        owners: Owners,
        spool: Spool,
    ) -> None:
        self._spool = spool
        self._owners = owners
        self._daemon = daemon
        self._lifecycle = lifecycle
        self._queue = lifecycle.queue
        self._advice = advice
        self._store = store
        self._journal = journal
        # By owner and key, so that a submit's retry waits for the earlier try.
        self._submitting = WeakValueDictionary[tuple[str, str], asyncio.Lock]()

    async def new_cluster(
        self, request: NewClusterRequest, call: Call[NewClusterRequest, NewClusterReply]
    ) -> NewClusterReply:
        if not 0 < len(request.submit_key) <= _MAX_KEY_CHARACTERS:
            raise KunturError(f"a submit needs a key of 1 to {_MAX_KEY_CHARACTERS} characters")
        await self._admit(call.caller, spooled=request.spool)
        reservation = Reservation(call.caller.name, request.submit_key, time.time())
        count = min(1 + request.more, _MOST_RESERVED_AT_ONCE)
        cluster, *more = (self._queue.reserve(reservation) for _ in range(count))
        await self._journal.committed()
        return NewClusterReply(cluster=cluster, tables=True, more=len(more), keeps_secrets=True)

    async def submit(self, call: Call[SubmitPage, SubmitReply]) -> SubmitReply:
        page = await call.read()
        first = page or SubmitPage()
        await self._admit(call.caller, spooled=first.spool)
        owner, settings = call.caller.name, self._daemon.settings
        intake = Intake(owner, first.submit_key, settings, time.time(), spooled=first.spool)
        try:
            return await self._take_in(intake, page, call)
        except KunturError as error:
            if not isinstance(error, Unreachable):
                self._spool.abandon(owner, first.submit_key)
            raise

    async def _take_in(
        self, intake: Intake, page: SubmitPage | None, call: Call[SubmitPage, SubmitReply]
    ) -> SubmitReply:
        warnings: dict[str, None] = {}
        site = SitePolicy(self._daemon.settings, self._daemon.config)
        naming = Naming(call.caller, self._daemon.config, self._advice.guidance.group_names)
        while page:
            async for job in in_turns(intake.add(page)):
                for warning in (*naming.check(job, job.ad), *site.check_submit(job.ad)):
                    warnings[warning] = None
            if page.last:
                # A client that goes away now must not leave half of its jobs queued.
                sizes = await asyncio.shield(self._enqueue(intake))
                clusters = [SubmitReply.Cluster(id=cluster, jobs=size) for cluster, size in sizes]
                return SubmitReply(clusters=clusters, warnings=islice(warnings, _MAX_WARNINGS))
            page = await call.read()
        raise KunturError("the submit ended before its last page, so nothing was queued")

    async def _enqueue(self, intake: Intake) -> list[tuple[int, int]]:
        drafts, ours = intake.finish(), (intake.owner, intake.submit_key)
        async with self._submitting.setdefault(ours, asyncio.Lock()):
            if await self._open(intake, drafts):
                queued = sorted((cluster.id, cluster.size) for cluster, _ in drafts)
                await self._let_in([cluster for cluster, _ in drafts])
                await self._journal.logged(intake.owner)
                return queued
            await self._journal.logged(intake.owner)
        # An earlier try may have queued the jobs.
        if queued := await queued_under(self._store, *ours):
            return queued
        raise not_reserved()

    async def _open(self, intake: Intake, drafts: list[tuple[Cluster, list[Job]]]) -> bool:
        """Store the jobs bit by bit, and then make them all count at once, if they are reserved."""
        new = [job for _, jobs in drafts for job in jobs]
        for start in range(0, len(new), JOBS_PER_COMMIT):
            if start:
                await self._journal.committed()
            for cluster, _ in drafts:
                if not self._queue.is_reserved(cluster.id, intake.owner, intake.submit_key):
                    return False
            self._check_room(intake.owner, len(new))
            if intake.spooled and {each.id for each, _ in drafts} - self._spool.stocked:
                raise KunturError("nothing was queued, as the jobs' files have not been sent")
            self._queue.stage(new[start : start + JOBS_PER_COMMIT])
        for cluster, jobs in drafts:
            self._queue.open_cluster(cluster)
            log.info("submitted", cluster=cluster.id, jobs=len(jobs), owner=cluster.owner)
        return bool(new)

    async def _let_in(self, clusters: list[Cluster]) -> None:
        def steps() -> Iterator[None]:
            for cluster in clusters:
                while self._lifecycle.admit(cluster, time.time(), _ADMITTED_AT_ONCE):
                    yield

        async for _ in in_turns(steps()):
            await self._journal.keep_pace()

    async def _admit(self, caller: Identity, *, spooled: bool) -> None:
        if objection := await self._owners.objection(caller.name, spooled=spooled):
            raise Denied(objection.cause, remedy=objection.remedy)

    def _check_room(self, owner: str, more: int) -> None:
        queued, most = self._queue.sizes[owner], self._daemon.settings.max_jobs_per_owner
        if queued + more > most:
            raise KunturError(
                f"nothing was queued, as one owner may have {most} jobs in the queue, and "
                f"{owner} has {queued} and submits {more}",
                remedy="submit fewer, wait for some to leave, or raise MAX_JOBS_PER_OWNER",
            )
