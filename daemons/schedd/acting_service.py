"""The RPCs by which users change jobs that are in the queue."""

import time
from collections.abc import Callable
from typing import Any, TypeAlias

import structlog

from kuntur._config.knobs import ScheddSettings
from kuntur._daemon.life import Daemon
from kuntur._daemon.pacing import in_turns
from kuntur._errors import KunturError
from kuntur._job.states import JobStatus
from kuntur._rpc.audit import audit
from kuntur._rpc.identity import Identity
from kuntur._rpc.server import Call
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.actions import Action, Verdict
from kuntur.daemons.schedd.advice import Advice
from kuntur.daemons.schedd.checks import check_job
from kuntur.daemons.schedd.edits import check_edit_of_spooled, checked_edit, may_edit
from kuntur.daemons.schedd.journal import Journal
from kuntur.daemons.schedd.lifecycle import Lifecycle
from kuntur.daemons.schedd.naming import ACCOUNT_ATTRIBUTES, Naming
from kuntur.daemons.schedd.owners import may_handle
from kuntur.daemons.schedd.policy import SitePolicy
from kuntur.daemons.schedd.privacy import view_for
from kuntur.daemons.schedd.queue import Job
from kuntur.daemons.schedd.selection import select
from kuntur.daemons.schedd.waits import Waits
from kuntur.v1.schedd_pb2 import ActPage, ActRequest, ActResult, EditRequest, Selection

log = structlog.get_logger()

Outcome: TypeAlias = ActResult.Outcome.ValueType

_MAX_REASON_CHARACTERS = 2000
_RESULTS_PER_PAGE = 10_000
_COMMANDS = {
    Action.HOLD: "condor_hold",
    Action.RELEASE: "condor_release",
    Action.REMOVE: "condor_rm",
}
_ALREADY = {(Action.HOLD, JobStatus.HELD), (Action.REMOVE, JobStatus.REMOVED)}


class ActingService:
    def __init__(
        self,
        daemon: Daemon[ScheddSettings],
        lifecycle: Lifecycle,
        advice: Advice,
        waits: Waits,
        journal: Journal,
    ) -> None:
        self._daemon = daemon
        self._lifecycle = lifecycle
        self._queue = lifecycle.queue
        self._advice = advice
        self._waits = waits
        self._journal = journal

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
        naming = Naming(call.caller, self._daemon.config, self._advice.guidance.group_names)
        renames = any(map(Ad(texts).text, ACCOUNT_ATTRIBUTES))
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
            await self._journal.keep_pace()
        if refused:
            reason = f"job {refused[0].id} is another user's"
            audit.refusal(what, call.caller.name, reason, jobs=len(refused), peer=call.peer)
        await self._journal.logged(call.caller.name)
        for page in pages:
            await call.write(page)
