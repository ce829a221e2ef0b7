"""One stream to a Kuntur collector that stands in for many daemons, and notes what comes back."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count

import grpc

from benchmarks.errors import BenchmarkError
from kuntur._job.waiting import WAIT_TYPE
from kuntur._pool.directory import PoolDirectory
from kuntur._rpc.ads import to_wire
from kuntur._rpc.channels import Credentials, blocking_channel
from kuntur._rpc.feed import AdKey, apply_change
from kuntur._rpc.identity import Service
from kuntur._rpc.streams import greeting
from kuntur.classad._ad import Ad
from kuntur.v1.collector_pb2 import AdChange, Attachment, Match, Notice, Report
from kuntur.v1.collector_pb2_grpc import CollectorStub

_ADS_PER_REPORT = 40
_REPORTS_AHEAD = 10
_HEARTBEAT_SECONDS = 1.0
_PATIENCE_SECONDS = 300


class StandIn:
    """Slots that are advertised by hand get no matches, so these come from a daemon's stream."""

    def __init__(self) -> None:
        self.matches: list[Match] = []
        # The Demand and Wait ads that are listed.
        self.watched: dict[AdKey, Ad] = {}
        self._reports = queue.Queue[Report | None](_REPORTS_AHEAD)
        self._news = threading.Condition()
        self._is_over = False

    def advertise(self, ad_type: str, ads: Iterable[tuple[str, Ad | None]]) -> None:
        """By name. None withdraws one."""
        report = Report()
        for name, ad in ads:
            change = report.changes.add(kind=AdChange.GONE, type=ad_type, name=name)
            if ad is not None:
                change.kind = AdChange.WHOLE
                change.set.CopyFrom(to_wire(ad.texts()))
            if len(report.changes) == _ADS_PER_REPORT:
                self._send(report)
                report = Report()
        self._send(report)

    def listed(self, ad_type: str) -> list[Ad]:
        with self._news:
            return [ad for key, ad in self.watched.items() if key.type == ad_type]

    def wait_until(self, what: str, has_happened: Callable[[], object]) -> None:
        with self._news:
            self._news.wait_for(lambda: self._is_over or has_happened(), _PATIENCE_SECONDS)
            if not has_happened():
                raise BenchmarkError(f"gave up waiting for {what}")

    def _send(self, report: Report) -> None:
        try:
            self._reports.put(report, timeout=_PATIENCE_SECONDS)
        except queue.Full:
            raise BenchmarkError("the collector has stopped reading") from None

    def _write(self) -> Iterator[Report]:
        watch = ["demand", WAIT_TYPE]
        attachment = Attachment(greeting=greeting(), mailbox="startd/stand-in", watch=watch)
        report: Report | None = Report(attachment=attachment)
        for sequence in count(1):
            if report is None or self._is_over:
                return
            report.sequence = sequence
            yield report
            report = Report()
            with suppress(queue.Empty):
                report = self._reports.get(timeout=_HEARTBEAT_SECONDS)

    def _read(self, notices: Iterator[Notice]) -> None:
        with suppress(grpc.RpcError):
            for notice in notices:
                with self._news:
                    for change in notice.changes:
                        apply_change(self.watched, change)
                    self.matches += (mail.match for mail in notice.mail if mail.HasField("match"))
                    self._news.notify_all()
        with self._news:
            self._is_over = True
            self._news.notify_all()


def collector_credentials(pool: PoolDirectory, daemon: str) -> Credentials:
    token = pool.token_file(daemon, Service.COLLECTOR)
    return Credentials(Service.COLLECTOR, (pool.keys / "ca.pem").read_bytes(), token)


@contextmanager
def standing_in(pool: PoolDirectory) -> Iterator[StandIn]:
    """Its ads go when the block ends."""
    stand_in, credentials = StandIn(), collector_credentials(pool, "schedd")
    with blocking_channel(pool.last_address(Service.COLLECTOR), credentials) as channel:
        call = CollectorStub(channel).Attach(stand_in._write(), metadata=credentials.metadata)
        reader = threading.Thread(target=stand_in._read, args=[call])
        reader.start()
        try:
            yield stand_in
        finally:
            call.cancel()
            reader.join()
