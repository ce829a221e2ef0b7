"""Joining a job's owner to the job's startd, both of whom have dialled the schedd."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from kuntur._daemon.waiting import until_first
from kuntur._errors import KunturError
from kuntur._job.states import JobId, JobStatus
from kuntur._rpc.identity import Identity
from kuntur._rpc.problems import Denied
from kuntur._rpc.server import Call
from kuntur.daemons.schedd.dispatcher import startd_of
from kuntur.daemons.schedd.queue import Job, Queue
from kuntur.v1.execution_pb2 import Attempt, Summons
from kuntur.v1.visits_pb2 import Errand, HostMessage, VisitorMessage

_ANSWER_SECONDS = 20

VisitorCall = Call[VisitorMessage, HostMessage]
HostCall = Call[HostMessage, VisitorMessage]


class _Meeting(NamedTuple):
    startd: str
    host: asyncio.Future[HostCall]
    over: asyncio.Event


class VisitService:
    def __init__(self, queue: Queue, summon: Callable[[str, Summons], None]) -> None:
        """`summon` takes a host's id, and raises if that host cannot be asked."""
        self._queue = queue
        self._summon = summon
        self._meetings: dict[str, _Meeting] = {}
        self._awaited: defaultdict[Job, set[asyncio.Event]] = defaultdict(set)

    def notice(self, job: Job) -> None:
        for changed in self._awaited.get(job, ()):
            changed.set()

    async def visit(self, visitor: VisitorCall) -> None:
        if (first := await visitor.read()) is None:
            return
        job = self._own_job(first.errand, visitor.caller)
        if first.errand.await_start:
            await self._await_start(job)
        _check_running(job)
        assert job.host
        visit = secrets.token_urlsafe()
        meeting = _Meeting(startd_of(job.host), asyncio.Future(), asyncio.Event())
        self._meetings[visit] = meeting
        try:
            attempt = Attempt(queue=self._queue.id, **job.id._asdict(), number=job.attempt)
            self._summon(job.host, Summons(attempt=attempt, visit=visit))
            await asyncio.wait([meeting.host], timeout=_ANSWER_SECONDS)
            if not meeting.host.done():
                raise KunturError(f"{meeting.startd} does not answer", remedy="try again")
            host = meeting.host.result()
            await until_first(
                _pass_in(first, visitor, host), _pass_out(host, visitor, meeting.startd)
            )
        finally:
            del self._meetings[visit]
            meeting.over.set()

    async def host(self, call: HostCall) -> None:
        first = await call.read()
        meeting = self._meetings.get(first.visit) if first else None
        if meeting is None or meeting.host.done():
            return  # The visitor has left.
        call.caller.check_may_be(meeting.startd)
        meeting.host.set_result(call)
        await meeting.over.wait()

    def _own_job(self, errand: Errand, caller: Identity) -> Job:
        job_id = JobId(errand.cluster, errand.proc)
        if (job := self._queue.get(job_id)) is None:
            raise KunturError(
                f"job {job_id} is not in the queue",
                remedy=f"if it has ended, see its output files and `kuntur history {job_id}`",
            )
        if job.cluster.owner != caller.name:
            raise Denied(f"job {job_id} is {job.cluster.owner}'s, and nobody else may look inside")
        return job

    async def _await_start(self, job: Job) -> None:
        self._awaited[job].add(changed := asyncio.Event())
        try:
            while job.status is JobStatus.IDLE and not job.gone:
                await changed.wait()
                changed.clear()
        finally:
            self._awaited[job].remove(changed)
            if not self._awaited[job]:
                del self._awaited[job]


def _check_running(job: Job) -> None:
    if job.status is JobStatus.HELD:
        raise KunturError(f"job {job.id} is held: {job.ad.string('HoldReason')}")
    if job.status is JobStatus.IDLE:
        raise KunturError(f"job {job.id} is not running yet", remedy=f"see `kuntur why {job.id}`")
    if job.has_ended or not job.host:
        raise KunturError(f"job {job.id} has ended", remedy="see its output files")
    if not startd_of(job.host):
        raise KunturError(
            f"job {job.id} is in the local universe, so it has no sandbox",
            remedy=f"its files are in {job.ad.string('Iwd')}, on the schedd's host",
        )


async def _pass_in(first: VisitorMessage, visitor: VisitorCall, host: HostCall) -> None:
    message: VisitorMessage | None = first
    with suppress(*Call.ENDED):
        while message is not None:
            await host.tell(message)
            message = await visitor.listen()
    await asyncio.Future()  # It is the other direction that ends a visit.


async def _pass_out(host: HostCall, visitor: VisitorCall, startd: str) -> None:
    with suppress(*Call.ENDED):
        while (message := await host.listen()) is not None:
            if message.HasField("problem"):
                raise KunturError(message.problem.cause, remedy=message.problem.remedy)
            await visitor.tell(message)
            if message.HasField("exit_status"):
                return
    raise KunturError(f"lost contact with {startd}", remedy="try again")
