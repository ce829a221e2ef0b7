"""A startd with no machine. It says what a real one does, at the same times, and runs nothing."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import grpc

from benchmarks.slot_ads import Texts, texts_of
from kuntur._errors import KunturError
from kuntur._job.resources import Resources
from kuntur._metrics.catalog import CATALOG
from kuntur._rpc.ads import from_wire, to_wire
from kuntur._rpc.channels import Credentials, async_channel
from kuntur._rpc.streams import Conversation, greeting, redial_delays
from kuntur.classad._ad import Ad
from kuntur.daemons.startd.schedd_link import SETTLED_SECONDS
from kuntur.v1.collector_pb2 import AdChange, Attachment, Mail, MatchOutcome, Notice, Report
from kuntur.v1.collector_pb2_grpc import CollectorStub
from kuntur.v1.execution_pb2 import (
    Activate,
    Attempt,
    Ended,
    Offer,
    Progress,
    ScheddMessage,
    StartdHello,
    StartdMessage,
    StartdReport,
    Started,
    Usage,
)
from kuntur.v1.execution_pb2_grpc import ExecutionStub

# The launcher's, the startd's and UPDATE_INTERVAL's default. A report waits for the next sample.
_FIRST_PROGRESS_SECONDS, _PROGRESS_SECONDS = 1.0, (5.0, 7.0)
_ROUTINE_SECONDS = 0.03
_UPDATE_SECONDS = 300.0
_READING_SECONDS = 5.0
_FIGURES = {
    name: 1.0
    for metric in CATALOG
    if "startd" in metric.daemons
    for name in [f"{metric.figure}:{each}" for each in metric.values] or [metric.figure]
}


class Way(NamedTuple):
    address: str
    credentials: Credentials
    # Taken from a dial until its greeting.
    dials: asyncio.Semaphore


@dataclass
class Tally:
    """What has happened to all of one process's startds."""

    counts: Counter[str] = field(default_factory=Counter)
    # From sending a stamp that came back, until a later one came back. A lease must outlast this.
    longest_unrenewed: float = 0.0


@dataclass(eq=False)
class _Claim:
    slot: str
    resources: Resources
    negotiator: str
    attempt: Attempt | None = None
    began: float = 0.0
    # Until the end is acknowledged, each new stream repeats these.
    reports: list[StartdReport] = field(default_factory=list)
    progress: asyncio.TimerHandle | None = None


class Startd:
    def __init__(self, name: str, parent: Texts, child: Texts, tally: Tally) -> None:
        self.name = name
        self.tally = tally
        self.claims: dict[str, _Claim] = {}
        self.renewed = 0.0
        self._parent = f"slot1@{name}"
        self._child = child
        self._free = Resources.of_slot(Ad(parent))
        self.ads = {self._parent: parent}
        self.collector = _ToCollector(self)
        self.schedd = _ToSchedd(self)

    async def run(self, collector: Way, schedd: Way) -> None:
        await asyncio.gather(
            self._keep_dialing(collector, self._new_collector_stream),
            self._keep_dialing(schedd, self._new_schedd_stream),
            self._keep_updating(),
        )

    def drop_connections(self) -> None:
        for stream in (self.collector, self.schedd):
            stream.is_dropped = True
            stream.hang_up()

    def end_jobs(self) -> None:
        for claim in self.claims.values():
            if claim.progress:
                claim.progress.cancel()
                claim.progress = None
                ended = Ended(attempt=claim.attempt, exit=Ended.Exit(code=0), usage=_usage(claim))
                claim.reports.append(report := StartdReport(ended=ended))
                self.schedd.report(report)

    def consider(self, mail: Mail) -> None:
        match, parent = mail.match, Ad(self.ads[self._parent])
        job = Ad(from_wire(match.job))
        if not self._free.fits_a_job:
            self._tell_outcome(mail.sender, match.id, "the machine has too little free for the job")
            return
        number = next(n for n in range(1, len(self.ads) + 1) if self._slot(n) not in self.ads)
        claim = _Claim(self._slot(number), Resources.taken_by(job, parent), mail.sender)
        self.claims[match.id] = claim
        user = job.text("User") or "undefined"
        own = {"Name": f'"{claim.slot}"', "DSlotId": number, **claim.resources}
        own |= {"RemoteUser": user, "RemoteOwner": user, "RemoteSubmitter": user}
        own |= {"State": '"Matched"', "Activity": '"Idle"', "RemoteScheddName": f'"{match.schedd}"'}
        self.ads[claim.slot] = ad = self._child | texts_of(own)
        self.collector.changes.append(_whole(claim.slot, ad))
        self._set_free(self._free.less(claim.resources))
        offer = Offer(claim=match.id, ticket=match.ticket, slot=to_wire(ad))
        self.schedd.report(StartdReport(offer=offer))

    def activate(self, order: Activate) -> None:
        claim, attempt, now = self.claims[order.claim], order.attempt, time.time()
        self.tally.counts["starts"] += 1
        claim.attempt, claim.began = Attempt.FromString(attempt.SerializeToString()), now
        job = f"{attempt.cluster}.{attempt.proc}"
        busy = {"State": '"Claimed"', "Activity": '"Busy"', "JobStart": int(now)}
        self._patch(claim.slot, busy | {"JobId": f'"{job}"', "GlobalJobId": f'"fleet#{job}"'})
        self._tell_outcome(claim.negotiator, order.claim, "")
        started = Started(attempt=attempt, time=now, scratch=f"/execute/dir_{job}".encode())
        claim.reports.append(report := StartdReport(started=started))
        self.schedd.report(report, _ROUTINE_SECONDS)
        self._report_progress_in(_FIRST_PROGRESS_SECONDS, claim)

    def release(self, claim_id: str, refusal: str = "") -> None:
        if claim := self.claims.pop(claim_id, None):
            del self.ads[claim.slot]
            gone = AdChange(kind=AdChange.GONE, type="machine", name=claim.slot)
            self.collector.changes.append(gone)
            self._set_free(self._free.plus(claim.resources))
            if refusal:
                self._tell_outcome(claim.negotiator, claim_id, refusal)

    def _report_progress_in(self, seconds: float, claim: _Claim) -> None:
        def report() -> None:
            progress = Progress(attempt=claim.attempt, usage=_usage(claim))
            is_settled = progress.usage.wall_seconds > SETTLED_SECONDS
            self.schedd.report(
                StartdReport(progress=progress), inf if is_settled else _ROUTINE_SECONDS
            )
            self._report_progress_in(random.uniform(*_PROGRESS_SECONDS), claim)

        claim.progress = asyncio.get_running_loop().call_later(seconds, report)

    def _new_collector_stream(self) -> "_Stream":
        self.collector = _ToCollector(self)
        return self.collector

    def _new_schedd_stream(self) -> "_Stream":
        self.schedd = _ToSchedd(self)
        for claim in [key for key, each in self.claims.items() if not each.attempt]:
            self.release(claim, "the stream to the schedd was closed")
        return self.schedd

    async def _keep_dialing(self, way: Way, new_stream: Callable[[], "_Stream"]) -> None:
        delays = redial_delays()
        while True:
            stream = new_stream()
            await way.dials.acquire()
            stream.on_greeting = way.dials.release
            with suppress(KunturError):
                async with async_channel(way.address, way.credentials) as channel:
                    await stream.dial(stream.method(channel)(metadata=way.credentials.metadata))
            if stream.greeted:
                self.tally.counts["streams"] -= 1
                delays = redial_delays()
            else:
                way.dials.release()
            if not stream.is_dropped:
                self.tally.counts["breaks" if stream.greeted else "failed dials"] += 1
            await asyncio.sleep(next(delays))

    async def _keep_updating(self) -> None:
        """These machines were not all started at once."""
        await asyncio.sleep(random.uniform(0, _UPDATE_SECONDS))
        while True:
            news = {
                "TotalLoadAvg": round(random.uniform(0, 8), 2),
                "KeyboardIdle": int(time.time()),
            }
            for slot in self.ads:
                self._patch(slot, news)
            await asyncio.sleep(_UPDATE_SECONDS)

    def _slot(self, number: int) -> str:
        return f"slot1_{number}@{self.name}"

    def _set_free(self, free: Resources) -> None:
        self._free = free
        self._patch(self._parent, {**free, "NumDynamicSlots": len(self.claims)})

    def _patch(self, slot: str, values: dict[str, object]) -> None:
        self.ads[slot].update(texts := texts_of(values))
        patch = AdChange(kind=AdChange.PATCH, type="machine", name=slot, set=to_wire(texts))
        self.collector.changes.append(patch)
        self.collector.wake()

    def _tell_outcome(self, negotiator: str, match_id: str, refusal: str) -> None:
        self.tally.counts["refusals"] += bool(refusal)
        outcome = MatchOutcome(id=match_id, refusal=refusal)
        self.collector.mail.append(Mail(recipient=negotiator, outcome=outcome))
        self.collector.wake()


class _Stream(Conversation):
    def __init__(self, startd: Startd, peer: str) -> None:
        super().__init__(peer)
        self.startd = startd
        self.greeted = self.is_dropped = False
        self.on_greeting: Callable[[], None] = lambda: None

    def greet(self) -> None:
        if not self.greeted:
            self.greeted = True
            self.on_greeting()
            self.startd.tally.counts.update(["streams", "greetings"])


class _ToCollector(_Stream):
    def __init__(self, startd: Startd) -> None:
        super().__init__(startd, "collector")
        self.changes: list[AdChange] = []
        self.mail: list[Mail] = []
        self._sequence = 0
        self._reading_due = 0.0

    def method(self, channel: grpc.aio.Channel) -> grpc.aio.StreamStreamMultiCallable:
        return CollectorStub(channel).Attach

    def compose(self) -> Report:
        self._sequence += 1
        report, name = Report(sequence=self._sequence), self.startd.name
        if self._sequence == 1:
            attachment = Attachment(greeting=greeting(), mailbox=f"startd/{name}", incarnation="1")
            report.attachment.CopyFrom(attachment)
            self.changes = [_whole(slot, ad) for slot, ad in self.startd.ads.items()]
        if (now := time.monotonic()) >= self._reading_due:
            self._reading_due = now + _READING_SECONDS
            report.readings.own.figures.update(_FIGURES)
        report.changes.extend(self.changes)
        report.mail.extend(self.mail)
        self.changes, self.mail = [], []
        return report

    def receive(self, message: Notice) -> None:
        self.greet()
        if message.heartbeat_seconds:
            self.wake()
        for mail in message.mail:
            self.startd.consider(mail)


class _ToSchedd(_Stream):
    def __init__(self, startd: Startd) -> None:
        super().__init__(startd, "schedd")
        self._outbox: list[StartdReport] = []
        self._said_hello = False

    def method(self, channel: grpc.aio.Channel) -> grpc.aio.StreamStreamMultiCallable:
        return ExecutionStub(channel).Control

    def report(self, report: StartdReport, within: float = 0.0) -> None:
        if self._said_hello or report.HasField("offer"):
            self._outbox.append(report)
            if not within:
                self.wake()
            elif within < inf:
                self.wake_within(within)

    def compose(self) -> StartdMessage:
        message, name = StartdMessage(stamp=time.monotonic()), self.startd.name
        if not self._said_hello:
            self._said_hello = True
            running = [claim for claim in self.startd.claims.values() if claim.attempt]
            attempts = [claim.attempt for claim in running]
            hello = StartdHello(greeting=greeting(), id=f"{name}/1", name=name, attempts=attempts)
            message.hello.CopyFrom(hello)
            self._outbox += [report for claim in running for report in claim.reports]
        message.reports.extend(self._outbox)
        self._outbox = []
        return message

    def receive(self, message: ScheddMessage) -> None:
        self.greet()
        startd, tally = self.startd, self.startd.tally
        if message.stamp > startd.renewed:
            unrenewed = time.monotonic() - (startd.renewed or message.stamp)
            tally.longest_unrenewed = max(tally.longest_unrenewed, unrenewed)
            startd.renewed = message.stamp
        for order in message.orders:
            match order.WhichOneof("order"):
                case "activate":
                    startd.activate(order.activate)
                case "release":
                    startd.release(order.release.claim, order.release.reason)
                case "acknowledge":
                    for key, claim in list(startd.claims.items()):
                        if claim.attempt == order.acknowledge:
                            startd.release(key)
                            tally.counts["ends"] += 1
                case _:
                    tally.counts["stops"] += 1


def _usage(claim: _Claim) -> Usage:
    age = time.time() - claim.began
    return Usage(wall_seconds=age, user_seconds=age * 0.9, peak_memory_kb=500_000, peak_processes=1)


def _whole(slot: str, ad: Texts) -> AdChange:
    return AdChange(kind=AdChange.WHOLE, type="machine", name=slot, set=to_wire(ad))
