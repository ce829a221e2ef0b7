"""The control stream that each startd opens to the schedd."""

import asyncio
from collections import deque
from functools import partial

import structlog

from kuntur._errors import KunturError
from kuntur._rpc.ads import PAGE_BYTES
from kuntur._rpc.identity import Identity
from kuntur._rpc.problems import Unreachable
from kuntur._rpc.server import Call
from kuntur._rpc.streams import VISITS, Conversation, check_greeting, greeting
from kuntur._transfer.packing import PARCEL_BYTES, PARCELS, PARCELS_AT_ONCE
from kuntur.daemons.schedd.clock import now
from kuntur.daemons.schedd.dispatcher import Dispatcher, startd_of
from kuntur.daemons.schedd.file_service import FileService
from kuntur.daemons.schedd.journal import Journal
from kuntur.v1.execution_pb2 import (
    Order,
    Parcel,
    Receipt,
    ScheddMessage,
    StartdHello,
    StartdMessage,
    Summons,
)

log = structlog.get_logger()

_MOST_UNREAD_ORDERS = 100_000
_ECHO_SECONDS = 1.0


class StartdService:
    def __init__(self, dispatcher: Dispatcher, journal: Journal, files: FileService) -> None:
        self.dispatcher = dispatcher
        self.journal = journal
        self.files = files
        self._streams: dict[str, _Stream] = {}

    def summon(self, host_id: str, summons: Summons) -> None:
        startd = startd_of(host_id)
        if (stream := self._streams.get(host_id)) is None:
            raise KunturError(f"the schedd has lost contact with {startd}", remedy="try again")
        if VISITS not in stream.capabilities:
            raise KunturError(f"{startd} is too old to let anyone in", remedy="have it upgraded")
        stream.order(Order(summons=summons))

    async def control(self, call: Call[StartdMessage, ScheddMessage]) -> None:
        first = await call.read()
        if first is None:
            return
        check_greeting(first.hello.greeting)
        for name in (first.hello.name, startd_of(first.hello.id)):
            call.caller.check_may_be(name)
        if self.dispatcher.is_overtaken(first.hello, first.stamp):
            raise Unreachable("a later stream from this startd has been heard already")
        log.info("startd connected", startd=first.hello.name, jobs=len(first.hello.attempts))
        stream = self._streams[first.hello.id] = _Stream(self, first.hello, call.caller)
        try:
            stream.receive(first)
            await call.converse(stream)
        finally:
            self.dispatcher.lose(stream.host, stream)
            if self._streams.get(first.hello.id) is stream:
                del self._streams[first.hello.id]
            for errand in stream.errands:
                errand.cancel()
            log.info("startd disconnected", startd=stream.peer, jobs=len(stream.host.jobs))


class _Stream(Conversation[StartdMessage, ScheddMessage]):
    def __init__(self, service: StartdService, hello: StartdHello, caller: Identity) -> None:
        super().__init__(hello.name)
        self._service = service
        self._caller = caller
        self.capabilities = tuple(hello.greeting.capabilities)
        self._ready: deque[Order] = deque()
        self._stamp = self._echoed = 0.0
        # Parcels whose receipts, which may hold files, have yet to leave.
        self._unanswered = 0
        self._greeted = self._has_spoken = False
        self.host = service.dispatcher.greet(self, hello, now())
        self.host.only_user = caller.only_user
        self.errands: list[asyncio.Task[None]] = []

    def order(self, order: Order) -> None:
        self._service.journal.after_commit(partial(self._send, order))

    def receive(self, message: StartdMessage) -> None:
        if len(self._ready) > _MOST_UNREAD_ORDERS:
            raise Unreachable("the startd sends reports, and reads no orders")
        self._stamp = message.stamp
        self.host.note_message(message.stamp, moment := now())
        for report in message.reports:
            if report.HasField("parcel"):
                self._accept(report.parcel)
            else:
                self._service.dispatcher.hear(self.host, report, moment)
        if not message.reports or message.stamp > self._echoed + _ECHO_SECONDS:
            self.wake()  # The echo renews its leases.

    def beat(self) -> None:
        """Mostly the answer to the startd's own heartbeat has served as ours."""
        if not self._has_spoken:
            self.wake()
        self._has_spoken = False

    def compose(self) -> ScheddMessage:
        self._has_spoken, self._echoed = True, self._stamp
        message = ScheddMessage(stamp=self._stamp)
        if not self._greeted:
            message.greeting.CopyFrom(greeting(PARCELS))
            self._greeted = True
        size = 0
        while self._ready and size < PAGE_BYTES:
            message.orders.append(order := self._ready.popleft())
            size += order.ByteSize()
            self._unanswered -= order.HasField("receipt")
        if self._ready:
            self.wake()
        return message

    def _accept(self, parcel: Parcel) -> None:
        self.errands = [errand for errand in self.errands if not errand.done()]
        self._unanswered += 1
        if self._unanswered <= PARCELS_AT_ONCE and parcel.deliver.files.ByteSize() <= PARCEL_BYTES:
            self.errands.append(asyncio.create_task(self._answer(parcel)))
        else:
            self._send(Order(receipt=Receipt(id=parcel.id)))

    async def _answer(self, parcel: Parcel) -> None:
        """A receipt speaks only of files, so it need not wait for a commit."""
        receipt = Receipt()
        try:
            receipt = await self._service.files.answer(parcel, self._caller)
        finally:
            receipt.id = parcel.id
            self._send(Order(receipt=receipt))

    def _send(self, order: Order) -> None:
        self._ready.append(order)
        self.wake()
