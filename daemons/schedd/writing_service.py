"""The RPCs by which users change the queue."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import structlog

from kuntur._config.knobs import ScheddSettings
from kuntur._daemon.life import Daemon
from kuntur._daemon.pacing import in_turns
from kuntur._errors import KunturError
from kuntur._job.states import JobStatus
from kuntur._rpc.audit import audit
from kuntur._rpc.identity import Identity
from kuntur._rpc.problems import Denied, Unreachable
from kuntur._rpc.server import Call
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.actions import Action, Verdict
from kuntur.daemons.schedd.advice import Advice
from kuntur.daemons.schedd.history import queued_under
from kuntur.daemons.schedd.intake import (
    Intake,
    check_edit_of_spooled,
    check_job,
    checked_edit,
    may_edit,
)
from kuntur.daemons.schedd.journal import Journal
from kuntur.daemons.schedd.lifecycle import Lifecycle
from kuntur.daemons.schedd.naming import ACCOUNT_ATTRIBUTES, Naming
from kuntur.daemons.schedd.owners import Owners, may_handle
from kuntur.daemons.schedd.policy import SitePolicy
from kuntur.daemons.schedd.privacy import view_for
from kuntur.daemons.schedd.queue import Cluster, Job, Reservation, not_reserved
from kuntur.daemons.schedd.selection import select
from kuntur.daemons.schedd.spool import Spool
from kuntur.daemons.schedd.store import Store
from kuntur.daemons.schedd.waits import Waits
from kuntur.v1.schedd_pb2 import (
    ActPage,
    ActRequest,
    ActResult,
    EditRequest,
    NewClusterReply,
    NewClusterRequest,
    Selection,
    SubmitPage,
    SubmitReply,
)

log = structlog.get_logger()

Outcome: TypeAlias = ActResult.Outcome.ValueType

_MAX_KEY_CHARACTERS = 128
_MAX_REASON_CHARACTERS = 2000
_MAX_WARNINGS = 20
_MOST_RESERVED_AT_ONCE = 100
# A large change is made in commits of so many jobs, and other people's changes come in between.
_JOBS_PER_COMMIT = 400
_ADMITTED_AT_ONCE = 100
_RESULTS_PER_PAGE = 10_000
_COMMANDS = {
    Action.HOLD: "condor_hold",
    Action.RELEASE: "condor_release",
    Action.REMOVE: "condor_rm",
}
_ALREADY = {(Action.HOLD, JobStatus.HELD), (Action.REMOVE, JobStatus.REMOVED)}


class WritingService:
    def __init__(
        self,
        daemon: Daemon[ScheddSettings],
        lifecycle: Lifecycle,
        advice: Advice,
        waits: Waits,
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
        self._waits = waits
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
        return NewClusterReply(cluster=cluster, tables=True, more=len(more), hides_rows=True)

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
        naming = self._naming(call.caller)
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

    async def act(self, request: ActRequest, call: Call[ActRequest, ActPage]) -> None:
        if request.action not in {action.value for action in Action}:
            raise KunturError(f"there is no action {request.action}", remedy="upgrade the schedd")
        action = Action(request.action)
        command = _COMMANDS.get(action, "condor_vacate_job")
        reason = request.reason[:_MAX_REASON_CHARACTERS] or f"via {command}"
        reason = f"{reason} (by user {call.caller.name})"
        verdict = Verdict(action, reason, subcode=request.hold_subcode)

        def act_on(job: Job) -> Outcome:
            if self._lifecycle.act(job, verdict, time.time()):
                return ActResult.DONE
            already = (action, job.status) in _ALREADY
            return ActResult.ALREADY_DONE if already else ActResult.WRONG_STATUS

        jobs = await self._chosen(request.selection, call.caller, dormant=action is Action.REMOVE)
        await self._apply("Act", jobs, act_on, call)

    async def edit(self, request: EditRequest, call: Call[EditRequest, ActPage]) -> None:
        texts = checked_edit(request.set)
        jobs = await self._chosen(request.selection, call.caller, dormant=True)
        site = SitePolicy(self._daemon.settings, self._daemon.config)
        naming, renames = self._naming(call.caller), any(map(Ad(texts).text, ACCOUNT_ATTRIBUTES))
        async for job in in_turns(jobs):
            if not may_handle(call.caller, job.cluster.owner):
                continue  # What a check says could give away the job's private attributes.
            if job.cluster.is_spooled:
                check_edit_of_spooled(job, texts)
            check_job(edited := Ad(texts, job.ad), job.id, texts)
            if renames:
                naming.check(job, edited)
            for warning in site.check_submit(edited):
                log.debug("edited against advice", job=job.id, advice=warning)

        def edit(job: Job) -> Outcome:
            if not may_edit(job, texts):
                return ActResult.WRONG_STATUS
            self._lifecycle.edit(job, texts, call.caller.name, time.time())
            return ActResult.DONE

        await self._apply("Edit", jobs, edit, call)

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
        for start in range(0, len(new), _JOBS_PER_COMMIT):
            if start:
                await self._journal.committed()
            for cluster, _ in drafts:
                if not self._queue.is_reserved(cluster.id, intake.owner, intake.submit_key):
                    return False
            self._check_room(intake.owner, len(new))
            if intake.spooled and {each.id for each, _ in drafts} - self._spool.stocked:
                raise KunturError("nothing was queued, as the jobs' files have not been sent")
            self._queue.stage(new[start : start + _JOBS_PER_COMMIT])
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
            await self._keep_pace()

    async def _keep_pace(self) -> None:
        """Stay close to the disk. If that is in trouble, the change is finished in memory."""
        if self._queue.uncommitted >= _JOBS_PER_COMMIT:
            with suppress(KunturError):
                await self._journal.committed()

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

    def _naming(self, caller: Identity) -> Naming:
        return Naming(caller, self._daemon.config, self._advice.guidance.group_names)

    async def _chosen(self, selection: Selection, caller: Identity, *, dormant: bool) -> list[Job]:
        if not (selection.ids or selection.owners or selection.constraint):
            raise KunturError("no jobs are named", remedy='to mean all, give the constraint "true"')
        return await select(self._queue, self._waits, selection, view_for(caller), dormant=dormant)

    async def _apply(
        self, what: str, jobs: list[Job], change: Callable[[Job], Outcome], call: Call[Any, ActPage]
    ) -> None:
        pages: list[ActPage] = []
        refused: list[Job] = []
        jobs.reverse()
        # Each is let go of in its turn: to free a great many at once would hold everything up.
        async for job in in_turns(jobs.pop() for _ in range(len(jobs))):
            if job.gone:
                continue
            if may_handle(call.caller, job.cluster.owner):
                outcome = change(job)
            else:
                outcome = ActResult.NOT_YOURS
                refused.append(job)
            if not pages or len(pages[-1].results) == _RESULTS_PER_PAGE:
                pages.append(ActPage())
            pages[-1].results.add(cluster=job.id.cluster, proc=job.id.proc, outcome=outcome)
            await self._keep_pace()
        if refused:
            reason = f"job {refused[0].id} is another user's"
            audit.refusal(what, call.caller.name, reason, jobs=len(refused), peer=call.peer)
        await self._journal.logged(call.caller.name)
        for page in pages:
            await call.write(page)
