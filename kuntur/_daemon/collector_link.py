"""A daemon's stream to the collector: its own ads go up, and watched ads and mail come down."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import grpc
import structlog

from kuntur._daemon import log_errands
from kuntur._daemon.life import Daemon
from kuntur._daemon.own_master import read_master
from kuntur._daemon.renewal import Renewal
from kuntur._daemon.settings import Settings
from kuntur._errors import KunturError
from kuntur._rpc import tables
from kuntur._rpc.channels import Credentials, async_channel
from kuntur._rpc.feed import AdKey, Feed, apply_change
from kuntur._rpc.identity import Service
from kuntur._rpc.problems import from_status
from kuntur._rpc.streams import (
    HEARTBEAT_SECONDS,
    Conversation,
    check_greeting,
    greeting,
    redial_delays,
)
from kuntur._version import VERSION
from kuntur.classad._ad import Ad
from kuntur.v1.collector_pb2 import (
    AdQuery,
    Attachment,
    Findings,
    LogSearch,
    Mail,
    Notice,
    Reading,
    Readings,
    Report,
)
from kuntur.v1.collector_pb2_grpc import CollectorStub
from kuntur.v1.common_pb2 import Trust

log = structlog.get_logger()

# How long a change that cannot lead to a match may wait for others to share its message.
_ROUTINE_SECONDS = 0.2
_MAIL_PER_REPORT = 500
_FLUSH_SECONDS = 2.0
# More than the collector gives each daemon.
_SEARCH_SECONDS = 8.0
# Figures ride on a report that is going anyway, at least this far apart.
_READING_SECONDS = 5.0
_MASTER_READING_SECONDS = 15.0
_OWN_TYPES = ("machine", "scheduler", "negotiator")


def credentials_for(daemon: Daemon[Settings], service: Service) -> Credentials:
    token = daemon.pool.token_file(daemon.kind, service)
    token.stat()  # A daemon that lacks it should fail now.
    return Credentials(service, (daemon.pool.keys / "ca.pem").read_bytes(), token)


class _Published(NamedTuple):
    describe: Callable[[], Ad]
    lane: str


class CollectorLink:
    def __init__(self, daemon: Daemon[Settings], name: str, watch: Sequence[str] = ()) -> None:
        self.mailbox = f"{daemon.kind}/{name}"
        self.on_mail: Callable[[Mail], None] = lambda _mail: None
        # Told of each watched ad, and of None when it is gone or the collector is.
        self.on_ad: Callable[[AdKey, Ad | None], None] = lambda _key, _ad: None
        self.on_trust: Callable[[Trust], None] = lambda _trust: None
        # How far the collector's clock is ahead of ours.
        self.clock_offset = 0.0
        self.attachment = Attachment(
            greeting=greeting(), mailbox=self.mailbox, incarnation=daemon.incarnation, watch=watch
        )
        self.attachment.greeting.capabilities.extend([tables.CAPABILITY, log_errands.CAPABILITY])
        self.logs = log_errands.LogErrands(daemon, self._search_logs, lambda: self.clock_offset)
        self.published: dict[AdKey, _Published] = {}
        self.farewell = ""
        self._daemon = daemon
        self._credentials = credentials_for(daemon, Service.COLLECTOR)
        self._stream: _Stream | None = None
        self._master: Reading | None = None
        self._joined = daemon.membership.collector if daemon.membership else ""
        self.renewal = Renewal(daemon.pool, self._credentials, listens=daemon.kind == "schedd")
        daemon.name, daemon.own_ads = name, self._own_ads

    @property
    def is_remote(self) -> bool:
        return bool(self._joined)

    def publish(
        self, key: AdKey, describe: Callable[[], Ad], *, urgent: bool = True, lane: str = ""
    ) -> None:
        """Say that an ad has changed. `describe` builds a new one when it is about to be sent.

        An ad keeps to one `lane` of the feed.
        """
        self.published[key] = _Published(describe, lane)
        if self._stream:
            self._stream.mark(key, lane, urgent)

    def withdraw(self, key: AdKey) -> None:
        if (published := self.published.pop(key, None)) and self._stream:
            self._stream.mark(key, published.lane, urgent=True)

    def say_farewell(self, reason: str) -> None:
        """Leave the pool: every ad goes at once, and none is published again. Mail still flows."""
        self.farewell = self.farewell or self._daemon.stop_reason or reason
        if self._stream:
            self._stream.wake()

    def send(self, mail: Mail) -> None:
        if self._stream:
            self._stream.mail.append(mail)
            self._stream.wake()

    async def query(self, ad_type: str, constraint: str, limit: int = 0) -> list[Ad]:
        """The ads that pass, or none if the collector cannot be reached just now."""
        query = AdQuery(type=ad_type, constraint=constraint, limit=limit, tables=True)
        try:
            async with self._channel() as channel:
                pages = CollectorStub(channel).Query(
                    query, metadata=self._credentials.metadata, timeout=2
                )
                return [ad async for page in pages for ad in tables.rows_in(page)]
        except grpc.aio.AioRpcError:
            return []

    async def run(self) -> None:
        """Stay attached until cancelled. A farewell, and the mail with it, is delivered first."""
        dialing = asyncio.create_task(self._keep_dialing())
        try:
            chores = [self.renewal.run(self._joined), self._follow_master()] if self._joined else []
            await self._daemon.run_until(asyncio.shield(dialing), *chores)
        finally:
            if self.farewell and self._stream and self._stream.greeted:
                self._stream.finish()
                await asyncio.wait([dialing], timeout=_FLUSH_SECONDS)
            dialing.cancel()

    def readings(self) -> Readings:
        own = Reading(version=VERSION, figures=self._daemon.figures())
        return Readings(own=own, master=self._master)

    async def _search_logs(self, search: LogSearch) -> Findings:
        try:
            async with self._channel() as channel:
                return await CollectorStub(channel).SearchLogs(
                    search, metadata=self._credentials.metadata, timeout=_SEARCH_SECONDS
                )
        except grpc.aio.AioRpcError as failure:
            raise from_status(failure, Service.COLLECTOR) from None

    async def _follow_master(self) -> None:
        while True:
            self._master = await read_master(self._daemon.pool)
            await asyncio.sleep(_MASTER_READING_SECONDS)

    async def _keep_dialing(self) -> None:
        delays = redial_delays()
        complaint = ""
        while True:
            self._stream = stream = _Stream(self)
            try:
                async with self._channel() as channel:
                    attach = CollectorStub(channel).Attach
                    await stream.dial(attach(metadata=self._credentials.metadata))
            except KunturError as error:
                if stream.greeted or complaint != type(error).__name__:
                    complaint = type(error).__name__
                    log.warning("no stream to the collector", reason=str(error))
            self._stream = None
            if stream.finishing:
                return
            for key in stream.mirror:
                self.on_ad(key, None)
            if stream.greeted:
                delays = redial_delays()
            await asyncio.sleep(next(delays))

    def _own_ads(self) -> Iterator[Ad]:
        ads = (each.describe() for key, each in self.published.items() if key.type in _OWN_TYPES)
        return (ad for ad in ads if not ad.boolean("DynamicSlot"))

    def _channel(self) -> grpc.aio.Channel:
        # Port 0 refuses at once, which is right for a collector that has never run.
        address = self._joined or self._daemon.pool.last_address(Service.COLLECTOR)
        return async_channel(address or "127.0.0.1:0", self._credentials)


class _Stream(Conversation[Notice, Report]):
    def __init__(self, link: CollectorLink) -> None:
        super().__init__("collector")
        self.greeted = False
        self.mail: list[Mail] = []
        self.mirror: dict[AdKey, Ad] = {}
        self._link = link
        self._has_left = bool(link.farewell)
        self._sequence = 0
        self._reading_due = 0.0
        self._heartbeat: asyncio.TimerHandle | None = None
        self._heartbeat_seconds = HEARTBEAT_SECONDS
        self._feed = Feed(self._describe)
        for key, published in link.published.items():
            self._feed.mark(key, published.lane)

    def mark(self, key: AdKey, lane: str, urgent: bool) -> None:
        self._feed.mark(key, lane)
        if urgent:
            self.wake()
        else:
            self.wake_within(_ROUTINE_SECONDS)

    def compose(self) -> Report:
        if self._heartbeat:
            self._heartbeat.cancel()
            self._heartbeat = None
        if self._heartbeat_seconds < HEARTBEAT_SECONDS:
            loop = asyncio.get_running_loop()
            self._heartbeat = loop.call_later(self._heartbeat_seconds, self.wake)
        self._sequence += 1
        report = Report(sequence=self._sequence, changes=self._feed.next_page())
        # It follows the last changes, so that the collector knows what was running.
        if self._link.farewell and not self._feed.behind:
            report.farewell, self._has_left = self._link.farewell, True
        if self._sequence == 1:
            report.attachment.CopyFrom(self._link.attachment)
        if (now := time.monotonic()) >= self._reading_due:
            self._reading_due = now + _READING_SECONDS
            report.readings.CopyFrom(self._link.readings())
        if not self._feed.behind:
            report.mail.extend(self.mail[:_MAIL_PER_REPORT])
            del self.mail[:_MAIL_PER_REPORT]
        if self._feed.behind or self.mail:
            self.wake()
        return report

    def receive(self, message: Notice) -> None:
        if not self.greeted:
            check_greeting(message.greeting)
            self.greeted = True
            log.info("attached to the collector")
        if self._link.is_remote and message.greeting.time:
            self._link.clock_offset = message.greeting.time - time.time()
        if message.HasField("trust"):
            self._link.on_trust(message.trust)
            self._link.renewal.hear(message.trust)
        if message.heartbeat_seconds:
            self._heartbeat_seconds = message.heartbeat_seconds
            self.wake()
        wholes = iter(tables.rows_in(message.wholes, tables.shared_texts))
        for change in message.changes:
            key = apply_change(self.mirror, change, wholes)
            self._link.on_ad(key, self.mirror.get(key))
        for mail in message.mail:
            if mail.instruction.HasField("search_log"):
                self._link.logs.answer(mail, self._link.send)
            else:
                self._link.on_mail(mail)

    def _describe(self, key: AdKey) -> Ad | None:
        published = self._link.published.get(key)
        return published.describe() if published and not self._has_left else None
