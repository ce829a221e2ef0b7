import math
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kuntur._cli.messages import complain
from kuntur._cli.options import DIR, NO_DEBUG, SCHEDD, Arguments, Option, Syntax, usage_error
from kuntur._errors import KunturError
from kuntur._job.event_reader import EventReader
from kuntur._job.events import EventCode
from kuntur._job.states import JobId, JobStatus
from kuntur._pool.directory import find_pool
from kuntur._text import excerpt, printable

SYNTAX = Syntax(
    "LOG [JOB ...] | JOB ...",
    "Wait until the jobs in an event log have completed or been removed, whatever their exit "
    "codes. That needs no pool. A JOB is a cluster (12) or one job (12.3); with no LOG, the pool "
    "is asked about them. The exit status is 1 if the time runs out.",
    [
        Option("w|ait", "give up after this long", "SECONDS"),
        Option("n|um", "return once this many jobs have ended", "N"),
        Option("s|tatus", "say when each job is submitted, starts and ends"),
        Option("e|cho", "print the log's events as they come"),
        Option("all|events", "carry on after the jobs have ended, until the time runs out"),
        SCHEDD,
        DIR,
    ],
    ["sweep.log", "-wait 600 sweep.log 12.3", "12"],
    NO_DEBUG,
)

_POLL_SECONDS = 0.05
# HTCondor allows a third number, which is always 0.
_JOB = re.compile(r"([0-9]{1,18})(?:\.([0-9]{1,18})(?:\.0)?)?")
_STATUS_AFTER: dict[int, JobStatus] = {
    EventCode.SUBMIT: JobStatus.IDLE,
    EventCode.EXECUTE: JobStatus.RUNNING,
    EventCode.JOB_TERMINATED: JobStatus.COMPLETED,
    EventCode.JOB_ABORTED: JobStatus.REMOVED,
    EventCode.JOB_HELD: JobStatus.HELD,
    EventCode.JOB_RELEASED: JobStatus.IDLE,
}
# In place of a status, for a job that the history dropped before we heard how it ended.
_DROPPED = -1
_ENDINGS: dict[int, str] = {
    JobStatus.COMPLETED: "completed",
    JobStatus.REMOVED: "aborted",
    _DROPPED: "ended, and is no longer in the history",
}


class _Change(NamedTuple):
    job: JobId
    status: int
    detail: str  # the host of a running job, or why one is held
    is_new: bool


class _Wanted:
    """The jobs that were named, or all if none was."""

    def __init__(self, words: Sequence[str]) -> None:
        self.names: set[tuple[int, int | None]] = set()
        for word in words:
            if (found := _JOB.fullmatch(word)) is None:
                raise KunturError(f"{excerpt(word)} is not a cluster (12) or a job (12.3)")
            self.names.add((int(found[1]), int(found[2]) if found[2] else None))
        self.unseen = set(self.names)

    def admits(self, job: JobId) -> bool:
        names = {job, (job.cluster, None)}
        self.unseen -= names
        return not self.names or not self.names.isdisjoint(names)

    def check_all_seen(self, source: str) -> None:
        for cluster, proc in self.unseen:
            name = f"cluster {cluster}" if proc is None else f"job {cluster}.{proc}"
            raise KunturError(f"{source} has no {name}", remedy="check its number")


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    if not arguments.words:
        raise usage_error("name a job event log, or a job", prog)
    if arguments.has("num") and arguments.has("allevents"):
        raise usage_error("-num and -allevents cannot be combined", prog)
    first, *others = arguments.words
    if not _JOB.fullmatch(first) or os.path.isfile(first):
        if arguments.has("name"):
            raise usage_error("-name is for jobs that are named without a log", prog)
        changes = _from_log(first, _Wanted(others), arguments.has("echo"))
    elif arguments.has("echo"):
        raise usage_error("-echo needs a job event log", prog)
    else:
        changes = _from_pool(arguments, _Wanted(arguments.words))
    return _wait(changes, arguments)


def _wait(changes: Iterator[_Change | None], arguments: Arguments) -> int:
    """Among the changes, None says that everything up to now has been told."""
    seconds, enough = arguments.integer("wait"), arguments.integer("num", least=1)
    deadline = math.inf if seconds is None else time.monotonic() + seconds
    unfinished: set[JobId] = set()
    newly_held: dict[JobId, str] = {}
    ended = 0
    while True:
        while change := next(changes):
            newly_held.pop(change.job, None)
            if arguments.has("status") and (words := _status_words(change)):
                print(printable(f"{change.job}.0 {words}"))
            if change.status == JobStatus.HELD:
                newly_held[change.job] = change.detail
            if change.status not in _ENDINGS:
                unfinished.add(change.job)
                continue
            unfinished.discard(change.job)
            ended += 1
            if ended == enough:
                print(f"Specified number of jobs ({enough}) done.")
                return 0
        if not unfinished and not enough and not arguments.has("allevents"):
            print("All jobs done.")
            return 0
        if newly_held:
            job, reason = min(newly_held.items())
            others = f" and {len(newly_held) - 1:,} more are" if len(newly_held) > 1 else " is"
            complain(f"Job {job}{others} held, and will not end until released: {reason}")
            newly_held.clear()
        if time.monotonic() >= deadline:
            print("Time expired.")
            return 1
        sys.stdout.flush()


def _status_words(change: _Change) -> str | None:
    if change.status == JobStatus.RUNNING:
        return f"executing on host {change.detail}"
    return _ENDINGS.get(change.status, "submitted" if change.is_new else None)


def _from_log(path: str, wanted: _Wanted, echo: bool) -> Iterator[_Change | None]:
    with EventReader(path) as events:
        while True:
            for event in events:
                if not wanted.admits(event.job):
                    continue
                if echo:
                    print(re.sub(r"[^\t\n]+", lambda run: printable(run[0]), event.text), end="")
                if status := _STATUS_AFTER.get(event.code):
                    detail = event.fields.get("ExecuteHost") or event.fields.get("HoldReason", "")
                    yield _Change(event.job, status, str(detail), event.code == EventCode.SUBMIT)
            wanted.check_all_seen(path)
            yield None
            time.sleep(_POLL_SECONDS)


def _from_pool(arguments: Arguments, wanted: _Wanted) -> Iterator[_Change | None]:
    from kuntur._cli.schedds import schedd_name
    from kuntur._client.ids import job_id
    from kuntur._client.roll_call import roll_call
    from kuntur._client.schedd import ScheddClient
    from kuntur._client.watching import Watch

    clusters = {cluster for cluster, _ in wanted.names}
    pool, schedd = find_pool(arguments.value("dir"), os.environ), schedd_name(arguments)
    names = ["JobStatus", "RemoteHost", "HoldReason", "TotalSubmitProcs"]
    watch = Watch(pool, clusters, names, schedd)
    statuses: dict[JobId, int] = {}
    sizes: dict[int, int] = {}

    def note(job: JobId, status: int, detail: str = "") -> Iterator[_Change]:
        before = statuses.get(job)
        if wanted.admits(job) and status != before and before not in _ENDINGS:
            statuses[job] = status
            yield _Change(job, status, detail, before is None)

    def unheard() -> list[JobId]:
        jobs = (JobId(cluster, proc) for cluster, size in sizes.items() for proc in range(size))
        return [job for job in jobs if job not in statuses and wanted.admits(job)]

    is_listed = False
    while True:
        page = watch.next_page(_POLL_SECONDS)
        for ad in page or ():
            job, status = job_id(ad), ad.integer("JobStatus")
            sizes[job.cluster] = ad.integer("TotalSubmitProcs")
            detail = ad.string("HoldReason" if status == JobStatus.HELD else "RemoteHost")
            yield from note(job, status, detail)
        if page == []:
            # A listing lacks those that have yet to enter the queue, and those that were dropped.
            unsure = sizes if watch.was_cut_off else {job.cluster for job in unheard()}
            for roll in roll_call(ScheddClient(pool, schedd), unsure):
                for proc in roll.dropped(sizes[roll.cluster]):
                    yield from note(JobId(roll.cluster, proc), _DROPPED)
            yield from (_Change(job, JobStatus.IDLE, "", is_new=False) for job in unheard())
        is_listed = is_listed or page == []
        if is_listed:
            wanted.check_all_seen("the pool")
            yield None
