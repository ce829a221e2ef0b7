"""The schedd's decisions about startds: which job each claim gets, and when a job is given up."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple, Protocol

from kuntur._errors import KunturError
from kuntur._job.states import JobId, JobStatus
from kuntur._rpc.ads import to_wire
from kuntur._rpc.streams import HEARTBEAT_SECONDS, SILENT_BEATS
from kuntur._rpc.tables import row_from_wire, shared_texts
from kuntur._rpc.tokens import Ticket
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.accounts import record_charge
from kuntur.daemons.schedd.caps import Caps
from kuntur.daemons.schedd.clock import Now
from kuntur.daemons.schedd.leases import grant_lease, longest_life
from kuntur.daemons.schedd.lifecycle import Lifecycle, Place
from kuntur.daemons.schedd.metering import Run
from kuntur.daemons.schedd.queue import Job
from kuntur.daemons.schedd.reuse import NO_JOB_FITS, Reuse
from kuntur.daemons.schedd.shapes import Shape, Shapes
from kuntur.daemons.schedd.steering import AVOIDED, Steering
from kuntur.v1.execution_pb2 import (
    Activate,
    Attempt,
    Ended,
    Offer,
    Order,
    Release,
    Rest,
    StartdHello,
    StartdReport,
    Stop,
)

# No message is later than this, as gRPC drops a silent connection well before.
_LONGEST_DELAY = 60.0
# A stream outlives a longer silence only if the schedd itself was frozen, or its host asleep.
_LONGEST_SILENCE = SILENT_BEATS * HEARTBEAT_SECONDS


class Link(Protocol):
    """One stream to a startd."""

    def order(self, order: Order) -> None:
        """Send this once everything that has happened so far is on disk."""

    def hang_up(self) -> None: ...


class Claim(NamedTuple):
    id: str
    ticket: Ticket
    slot: Ad


@dataclass(eq=False)
class Host:
    id: str
    heard: Now
    name: str = ""
    # If set, it cannot keep users apart, or is not trusted to, and gets only this owner's jobs.
    only_user: str = ""
    # Its own clock, as of the last message heard.
    stamp: float = 0.0
    link: Link | None = None
    # By the wall clock, while there is a link.
    in_touch_since: float = inf
    jobs: dict[JobId, Job] = field(default_factory=dict)
    # The claim under each job that was started on the present link.
    claims: dict[JobId, Claim] = field(default_factory=dict)

    def note_message(self, stamp: float, now: Now) -> None:
        if now.wall > self.heard.wall + _LONGEST_SILENCE:
            self.in_touch_since = now.wall
        self.heard, self.stamp = now, stamp


def startd_of(host_id: str) -> str:
    return host_id.rpartition("/")[0]


class Dispatcher:
    def __init__(
        self,
        lifecycle: Lifecycle,
        shapes: Shapes,
        caps: Caps,
        reuse: Reuse,
        steering: Steering,
        read_ticket: Callable[[str, float], Ticket],
        on_outcome: Callable[[str, str], None],
        now: Now,
    ) -> None:
        """`on_outcome` is told of each offer's claim, and of why it was released if it was."""
        self._lifecycle = lifecycle
        self._queue = lifecycle.queue
        self._shapes = shapes
        self._caps = caps
        self._reuse = reuse
        self._steering = steering
        self._read_ticket = read_ticket
        self._on_outcome = on_outcome
        self._hosts: dict[str, Host] = {}
        # After a restart every lease is counted afresh, since we cannot know when we last renewed.
        for job in self._queue:
            if job.host:
                self._hosts.setdefault(job.host, Host(job.host, now)).jobs[job.id] = job

    def is_overtaken(self, hello: StartdHello, stamp: float) -> bool:
        """Whether a later stream has spoken first, whose attempts this hello would declare dead.

        A much earlier stamp means that the machine has rebooted.
        """
        host = self._hosts.get(hello.id)
        return host is not None and 0 < host.stamp - stamp < _LONGEST_DELAY

    def greet(self, link: Link, hello: StartdHello, now: Now) -> Host:
        host = self._hosts.setdefault(hello.id, Host(hello.id, now))
        if host.link:
            host.link.hang_up()
        host.link, host.heard, host.name = link, now, hello.name
        host.in_touch_since = inf
        host.claims.clear()
        alive = set()
        for attempt in hello.attempts:
            if job := self._job_at(host, attempt):
                alive.add(job.id)
                job.tell(now.wall, "its machine is in touch again")
                self.notice(job)
            else:
                link.order(Order(stop=Stop(attempt=attempt, fast=True)))
        for job in [job for job in host.jobs.values() if job.id not in alive]:
            self._end(host, job, Ended(interruption="its machine no longer has it"), now)
        host.in_touch_since = now.wall
        return host

    def lose(self, host: Host, link: Link) -> None:
        if host.link is link:
            host.link, host.in_touch_since = None, inf
            host.claims.clear()

    def hear(self, host: Host, report: StartdReport, now: Now) -> None:
        match report.WhichOneof("report"):
            case "offer":
                if refusal := self._consider(host, report.offer, now):
                    self._release(host, report.offer.claim, refusal)
                self._on_outcome(report.offer.claim, refusal)
            case "started":
                if job := self._job_at(host, report.started.attempt):
                    self._lifecycle.note_started(job, report.started, now.wall)
            case "suspension":
                if job := self._job_at(host, report.suspension.attempt):
                    self._lifecycle.note_suspension(job, report.suspension, now.wall)
            case "progress":
                if job := self._job_at(host, report.progress.attempt):
                    self._lifecycle.note_progress(job, report.progress.usage, now.wall)
            case "ended":
                self._take_end(host, report.ended, now)

    def notice(self, job: Job) -> None:
        """Stop an attempt that its job no longer wants."""
        if job.host is None or job.status is JobStatus.RUNNING:
            return
        host = self._hosts[job.host]
        if host.link:
            host.link.order(Order(stop=Stop(attempt=self._attempt_of(job), fast=job.kill_fast)))
        if job.gone:
            del host.jobs[job.id]
            host.claims.pop(job.id, None)
            self._steering.forget(job)

    def rest(self, node: str, charge: Rest) -> None:
        for host in self._hosts.values():
            if host.link and host.name == node:
                host.link.order(Order(rest=charge))

    def expire_leases(self, now: Now) -> None:
        for host in list(self._hosts.values()):
            if host.link:
                continue
            for job in list(host.jobs.values()):
                if now.steady > host.heard.steady + longest_life(job.ad):
                    self._end(host, job, Ended(interruption="its lease ran out"), now)
            if not host.jobs:
                del self._hosts[host.id]

    def current(self, attempt: Attempt) -> Job | None:
        """The job, if this is its live attempt."""
        job = self._queue.get(JobId(attempt.cluster, attempt.proc))
        is_live = (
            job and job.host and (attempt.queue, attempt.number) == (self._queue.id, job.attempt)
        )
        return job if is_live else None

    def runs(self, now: Now) -> Iterator[tuple[Job, Run]]:
        """The live attempts: as of now, or as last seen if their machine is out of touch."""
        for host in list(self._hosts.values()):
            for job in list(host.jobs.values()):
                if run := job.run:
                    until = max(now.wall, run.latest.time) if host.link else run.latest.time
                    yield job, run._replace(latest=run.latest._replace(time=until))

    def start(self, host: Host, job: Job, slot: Ad, claim: str, now: Now, match: str = "") -> None:
        assert host.link
        host.jobs[job.id] = job
        lease = grant_lease(job.ad, slot)
        self._lifecycle.start(job, Place(host.id, slot, host.name, match), now.wall)
        activate = Activate(
            claim=claim,
            attempt=self._attempt_of(job),
            job=to_wire(job.ad.texts()),
            lease_seconds=lease,
        )
        host.link.order(Order(activate=activate))

    def _consider(self, host: Host, offer: Offer, now: Now) -> str:
        """Start a job on the claim, or return why not."""
        try:
            ticket = self._read_ticket(offer.ticket, now.wall)
        except KunturError as error:
            return error.cause
        if ticket.startd != f"startd/{host.name}":
            return "the ticket is another startd's"
        if not (shape := self._shapes.by_id.get(ticket.shape)):
            return "no such job is waiting"
        if cap := self._caps.reached(shape.first().cluster.owner):
            return cap
        if not self._steering.accepts(shape, host.name, offer.last_resort, now.steady):
            return AVOIDED
        slot = row_from_wire(offer.slot, shared_texts)
        return self._assign(host, Claim(offer.claim, ticket, slot), shape, now, offer.claim)

    def _take_end(self, host: Host, ended: Ended, now: Now) -> None:
        assert host.link
        claim = None
        if job := self._job_at(host, ended.attempt):
            claim = host.claims.get(job.id)
            self._end(host, job, ended, now)
        host.link.order(Order(acknowledge=ended.attempt))
        if not ended.open_claim:
            return
        if not claim or claim.id != ended.open_claim:
            self._release(host, ended.open_claim, NO_JOB_FITS)
            return
        choice = self._reuse.next_shape(claim.ticket, claim.slot, host.name)
        if (
            refusal := self._assign(host, claim, choice, now)
            if isinstance(choice, Shape)
            else choice
        ):
            self._release(host, claim.id, refusal)

    def _assign(self, host: Host, claim: Claim, shape: Shape, now: Now, match: str = "") -> str:
        job = self._steering.choose(shape, host.name, now.steady)
        if host.only_user not in ("", job.cluster.owner):
            return f"the machine's token admits only the jobs of {host.only_user}"
        host.claims[job.id] = claim
        record_charge(job.ad, claim.ticket)
        self.start(host, job, claim.slot, claim.id, now, match)
        return ""

    def _release(self, host: Host, claim: str, reason: str) -> None:
        assert host.link
        host.link.order(Order(release=Release(claim=claim, reason=reason)))

    def _end(self, host: Host, job: Job, ended: Ended, now: Now) -> None:
        del host.jobs[job.id]
        host.claims.pop(job.id, None)
        self._lifecycle.end_attempt(job, ended, now.wall, host.in_touch_since)
        self._steering.note_end(job, host.name, ended, now.steady)

    def _job_at(self, host: Host, attempt: Attempt) -> Job | None:
        job = self.current(attempt)
        return job if job and job.host == host.id else None

    def _attempt_of(self, job: Job) -> Attempt:
        return Attempt(queue=self._queue.id, **job.id._asdict(), number=job.attempt)
