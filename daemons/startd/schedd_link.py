"""The startd's side of its control stream to one schedd, redialled for as long as it matters."""

import asyncio
from typing import Protocol

import structlog

from kuntur._daemon.waiting import is_set_within
from kuntur._errors import KunturError
from kuntur._execute.run import Run
from kuntur._launcher.messages import lease_clock
from kuntur._rpc.channels import Credentials, async_channel
from kuntur._rpc.streams import VISITS, Conversation, check_greeting, greeting, redial_delays
from kuntur._transfer.packing import PARCELS
from kuntur.daemons.startd.courier import Courier
from kuntur.daemons.startd.parcels import Parcels
from kuntur.v1.execution_pb2 import (
    Attempt,
    Order,
    ScheddMessage,
    StartdHello,
    StartdMessage,
    StartdReport,
)
from kuntur.v1.execution_pb2_grpc import ExecutionStub

log = structlog.get_logger()

AttemptKey = tuple[str, int, int, int]

_REPORTS_PER_MESSAGE = 200
_ROUTINE_SECONDS = 0.03
# The progress of a job older than this waits for the next heartbeat.
SETTLED_SECONDS = 10.0
_TRIES_PER_LOOKUP = 5
# A link with no claims or jobs is kept this long, so that the next job need not wait for TLS.
_LINGER_SECONDS = 300.0


def key_of(attempt: Attempt) -> AttemptKey:
    return attempt.queue, attempt.cluster, attempt.proc, attempt.number


class Owner(Protocol):
    """The startd, as a link sees it."""

    id: str
    name: str

    def obey(self, link: "ScheddLink", order: Order) -> None: ...

    def renew(self, link: "ScheddLink", stamp: float) -> None: ...

    def lose_claims(self, link: "ScheddLink", reason: str) -> None: ...

    async def locate(self, schedd: str) -> str | None: ...


class ScheddLink:
    def __init__(self, owner: Owner, name: str, address: str, credentials: Credentials) -> None:
        self.owner = owner
        self.name = name
        self.address = address
        self.runs: dict[AttemptKey, Run] = {}
        # What each new stream must say again about an attempt, until its end is acknowledged.
        self.unacknowledged: dict[AttemptKey, list[StartdReport]] = {}
        self.outbox: list[StartdReport] = []
        self.parcels = Parcels(self.report)
        self.courier = Courier(lambda: self.address, credentials, self.parcels)
        self.credentials = credentials
        self._stream: _Stream | None = None
        self._last_used = lease_clock()
        self._wanted = asyncio.Event()

    @property
    def is_connected(self) -> bool:
        return self._stream is not None and self._stream.greeted

    def report(self, report: StartdReport) -> None:
        self._last_used = lease_clock()
        if (kind := report.WhichOneof("report")) in ("started", "suspension", "ended"):
            attempt = getattr(report, kind).attempt
            self.unacknowledged.setdefault(key_of(attempt), []).append(report)
        # With no stream, the rest is told afresh by the next one's hello, or does not matter.
        if report.HasField("offer") or (self._stream and self._stream.said_hello):
            self.outbox.append(report)
            self._wanted.set()
            if kind == "progress" and report.progress.usage.wall_seconds > SETTLED_SECONDS:
                return
            if self._stream and kind in ("started", "progress"):
                # So a short job's start and end share one message, and one commit.
                self._stream.wake_within(_ROUTINE_SECONDS)
            elif self._stream:
                self._stream.wake()

    def is_spent(self) -> bool:
        idle = not (self.runs or self.unacknowledged or self.outbox)
        return idle and lease_clock() > self._last_used + _LINGER_SECONDS

    async def run(self) -> None:
        """Return when the link has had nothing to do for a while."""
        delays, failures = redial_delays(), 0
        while not self.is_spent():
            self._stream = stream = _Stream(self)
            reason = "the stream to the schedd was closed"
            try:
                async with async_channel(self.address, self.credentials) as channel:
                    control = ExecutionStub(channel).Control
                    await stream.dial(control(metadata=self.credentials.metadata))
            except KunturError as error:
                reason = str(error)
            self._stream = None
            self.outbox.clear()
            self.parcels.lose()
            self._wanted.clear()
            self.owner.lose_claims(self, reason)
            if stream.greeted:
                log.info("lost a schedd", schedd=self.name, reason=reason, jobs=len(self.runs))
                delays, failures = redial_delays(), 0
            failures += 1
            if failures % _TRIES_PER_LOOKUP == 0:
                self.address = await self.owner.locate(self.name) or self.address
            await is_set_within(self._wanted, next(delays))
        # Or its connection would stay open until the next full garbage collection.
        self.courier.forget_channel()


class _Stream(Conversation[ScheddMessage, StartdMessage]):
    def __init__(self, link: ScheddLink) -> None:
        super().__init__("schedd")
        self.said_hello = False
        self.greeted = False
        self._link = link
        self._renewed = 0.0

    def compose(self) -> StartdMessage:
        link = self._link
        message = StartdMessage(stamp=lease_clock())
        if not self.said_hello:
            message.hello.CopyFrom(self._hello())
        message.reports.extend(link.outbox[:_REPORTS_PER_MESSAGE])
        del link.outbox[:_REPORTS_PER_MESSAGE]
        if link.outbox:
            self.wake()
        elif link.is_spent():
            self.hang_up()
        return message

    def receive(self, message: ScheddMessage) -> None:
        if not self.greeted:
            check_greeting(message.greeting)
            self.greeted = True
            self._link.courier.forget_channel()
            self._link.parcels.are_welcome = PARCELS in message.greeting.capabilities
        if message.stamp > self._renewed + 1:
            self._renewed = message.stamp
            self._link.owner.renew(self._link, message.stamp)
        for order in message.orders:
            if order.HasField("receipt"):
                self._link.parcels.hear(order.receipt)
            else:
                self._link.owner.obey(self._link, order)

    def _hello(self) -> StartdHello:
        """Name every attempt, and queue again what the schedd may not have heard about them."""
        link = self._link
        self.said_hello = True
        link.outbox += [report for reports in link.unacknowledged.values() for report in reports]
        attempts = [
            Attempt(queue=queue, cluster=cluster, proc=proc, number=number)
            for queue, cluster, proc, number in link.runs.keys() | link.unacknowledged.keys()
        ]
        owner = link.owner
        return StartdHello(
            greeting=greeting(VISITS), id=owner.id, name=owner.name, attempts=attempts
        )
