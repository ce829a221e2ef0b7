"""Fetching spooled jobs' outputs and events, to where a local submit would have left them."""

import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from kuntur._client.ids import job_id
from kuntur._client.schedd import ScheddClient
from kuntur._errors import KunturError, TransferError
from kuntur._job.spooling import FETCHED
from kuntur._job.states import JobId, JobStatus
from kuntur._rpc.ads import from_wire
from kuntur._transfer.files import UserFiles, failure, write_all
from kuntur._transfer.plan import Plan
from kuntur._transfer.unpacking import Destination, Unpacker
from kuntur.classad._ad import Ad
from kuntur.v1.execution_pb2 import FileBatch
from kuntur.v1.schedd_pb2 import JobRef, RetrievePage, RetrieveRequest, Selection

_EVENT_END = re.compile(rb"(?<=\n\.\.\.\n)")
_IDS_PER_CALL = 100_000


@dataclass
class Retrieved:
    completed: list[JobId] = field(default_factory=list)
    # These stay in the queue. What they have left so far was fetched.
    unfinished: list[JobId] = field(default_factory=list)
    # So do these, with all their files.
    failed: dict[JobId, KunturError] = field(default_factory=dict)
    # Other users' jobs, each of which went to a folder named after it.
    others: list[JobId] = field(default_factory=list)


def retrieve(schedd: ScheddClient, selection: Selection) -> Retrieved:
    """A job may leave the queue only once its files are safe here."""
    request = RetrieveRequest(selection=selection)
    receiver = Receiver(schedd.connection.about("user"))
    retrieved = receiver.receive(
        schedd.connection.stream(lambda stub, auth: stub.Retrieve(request, metadata=auth))
    )
    for start in range(0, len(retrieved.completed), _IDS_PER_CALL):
        ids = [JobRef(**each._asdict()) for each in retrieved.completed[start:][:_IDS_PER_CALL]]
        schedd.edit(Selection(ids=ids), {FETCHED: str(int(time.time()))})
    return retrieved


class Receiver:
    def __init__(self, user: str) -> None:
        self._user = user
        self._result = Retrieved()
        self._is_complete: dict[JobId, bool] = {}
        self._open: tuple[JobId, Unpacker] | None = None
        # By cluster and path in the ad: where that log goes for which jobs, and its text.
        self._logs: defaultdict[tuple[int, str], dict[JobId, str]] = defaultdict(dict)
        self._events: defaultdict[tuple[int, str], bytearray] = defaultdict(bytearray)
        self._log_path = ""

    def receive(self, pages: Iterable[RetrievePage]) -> Retrieved:
        try:
            for page in pages:
                if page.HasField("job"):
                    self._feed(None)
                    self._begin(Ad(from_wire(page.job)))
                elif page.log_of:
                    self._note_events(page)
                else:
                    self._feed(page.files)
            self._feed(None)
        finally:
            if self._open:
                self._open[1].close()
        self._write_logs()
        for job, is_complete in self._is_complete.items():
            if job not in self._result.failed:
                (self._result.completed if is_complete else self._result.unfinished).append(job)
        return self._result

    def _begin(self, ad: Ad) -> None:
        job, place, log = job_id(ad), Plan(ad).place_output, ad.string("UserLog")
        self._is_complete[job] = ad.integer("JobStatus") == JobStatus.COMPLETED
        log_here = log
        if ad.string("Owner") != self._user:
            # Its owner must not choose where an admin writes.
            self._result.others.append(job)
            place = partial(_place_within, os.path.abspath(str(job)), Plan(ad))
            log_here = os.path.abspath(f"{job.cluster}.log")
        if log:
            self._logs[job.cluster, os.path.normpath(log)][job] = os.path.realpath(log_here)
        self._open = job, Unpacker(UserFiles(), place, draft=f".kuntur-{os.getpid()}-{job}")

    def _feed(self, batch: FileBatch | None) -> None:
        """None ends the job's files."""
        if self._open is None:
            return
        job, unpacker = self._open
        try:
            if batch is not None:
                unpacker.feed(batch)
                return
            unpacker.finish()
        except TransferError as error:
            self._result.failed[job] = error
        unpacker.close()
        self._open = None

    def _note_events(self, page: RetrievePage) -> None:
        for piece in page.files.pieces:
            if piece.HasField("header"):
                self._log_path = os.path.normpath(os.fsdecode(piece.header.root))
            self._events[page.log_of, self._log_path] += piece.data

    def _write_logs(self) -> None:
        for key, jobs in self._logs.items():
            for path in set(jobs.values()):
                try:
                    _append_missing(path, bytes(self._events[key]))
                except OSError as error:
                    self._result.failed |= dict.fromkeys(jobs, failure("write", path, error))


def _place_within(folder: str, plan: Plan, root: str, below: tuple[str, ...]) -> Destination:
    base, below = plan.place_output(root, below)
    names = os.path.relpath(base, plan.iwd or "/").split("/")
    return Destination(folder, (*(name for name in names if name not in (".", "..")), *below))


def _append_missing(path: str, events: bytes) -> None:
    """An earlier fetch may have brought some, and other submits may share the log."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    descriptor = UserFiles().open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
    with open(descriptor, "rb") as log:
        if not os.path.isfile(path):
            return
        present = Counter(_EVENT_END.split(log.read()))
        missing = []
        # What follows the last whole event is still being written.
        for event in _EVENT_END.split(events)[:-1]:
            present[event] -= 1
            if present[event] < 0:
                missing.append(event)
        write_all(descriptor, b"".join(missing))
        os.fsync(descriptor)
