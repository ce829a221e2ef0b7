"""The shell around a course: it takes each step, and hears how it ends."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue

from kuntur._client.ids import ID_ATTRIBUTES, job_id, of_clusters
from kuntur._client.roll_call import roll_call
from kuntur._client.schedd import ScheddClient
from kuntur._dag import options, tracker
from kuntur._dag.course import Course
from kuntur._dag.graph import Node, Stage
from kuntur._dag.journal import Journal, read_record
from kuntur._dag.log import Log
from kuntur._dag.node_jobs import NodeJobs
from kuntur._dag.queueing import Queueing
from kuntur._dag.scripts import Scripts, arguments_of
from kuntur._dag.standing import NOT_SUBMITTED, REMOVED, Halt, Status
from kuntur._dag.submitter import Submitter
from kuntur._dag.throttle import Throttle
from kuntur._dag.tracker import Ended, Held, Tracker, Unwanted
from kuntur._errors import KunturError
from kuntur._files import last_line
from kuntur._job import dags
from kuntur._job.states import JobStatus
from kuntur.classad._ad import Ad
from kuntur.v1.schedd_pb2 import ActRequest, WatchRequest

_ATTRIBUTES = (
    *(*ID_ATTRIBUTES, *tracker.ATTRIBUTES, *options.ATTRIBUTES.values()),
    *("Owner", "Iwd", "Err", dags.MANAGER),
)
_COUNTED = ("Done", "Prerun", "Queued", "Postrun", "Ready", "Unready", "Failed")
_PUBLISHING_SECONDS = 0.5
_LOGGING_SECONDS = 5.0
# So many nodes share their calls to the schedd, and then news is heard.
_STARTS_AT_ONCE = 32


class Evicted(Exception):
    """The manager must go, and will be started again. Its nodes carry on."""


class Manager:
    def __init__(
        self,
        own: Ad,
        schedd: ScheddClient,
        submitter: Submitter,
        course: Course,
        journal: Journal,
        log: Log,
    ) -> None:
        self._id = own.integer("ClusterId")
        # What its own nodes have. Anyone may claim its id.
        self._mark = self._id, own.text("Owner")
        self._schedd = schedd
        self._course = course
        self._journal = journal
        self._log = log
        self._tracker = Tracker()
        jobs = NodeJobs(submitter, own, course)
        self._queueing = Queueing(schedd, jobs, course, self._tracker, log, self._save)
        # Everything happens on one thread. Others, and signal handlers, only post here.
        self._inbox = SimpleQueue[Callable[[], None]]()
        self._scripts = Scripts(submitter.environ, partial(self._post, self._end_step))
        self._has_stopped_steps = False
        self._publishing = Throttle(_PUBLISHING_SECONDS, self._publish)
        self._counting = Throttle(_LOGGING_SECONDS, log.count)

    def on_signal(self, *_: object) -> None:
        self._post(self._stop_or_go)

    def run(self) -> None:
        """Until the course is over. A fault on the way to the schedd raises KunturError."""
        course = self._course
        for each in course.active[Stage.JOBS]:
            self._tracker.add(each, course.standings[each].cluster, course.standings[each].jobs)
        threading.Thread(target=self._watch, daemon=True).start()
        while not course.is_over:
            if course.halt and not self._has_stopped_steps:
                self._stop_steps(course.halt)
            is_busy = self._start_some()
            with suppress(Empty):
                self._inbox.get(timeout=0 if is_busy else self._idle_seconds())()
                for _ in range(self._inbox.qsize()):
                    self._inbox.get()()
            self._record()
            self._report()
        self._report()

    def _post(self, action: Callable[..., None], *arguments: object) -> None:
        self._inbox.put(partial(action, *arguments))

    def _idle_seconds(self) -> float | None:
        wakes = self._course.next_wake, self._publishing.due, self._counting.due
        wake = min((each for each in wakes if each is not None), default=None)
        return None if wake is None else max(0, wake - time.monotonic())

    def _start_some(self) -> bool:
        """Returns whether it started any."""
        course, started = self._course, 0
        nodes: list[Node] = []
        noops: list[Node] = []
        while started < _STARTS_AT_ONCE:
            idle_jobs = self._tracker.idle_jobs + len(nodes) * self._queueing.likely_size
            if not (node := course.start_next(time.monotonic(), idle_jobs)):
                break
            started += 1
            if (stage := course.standings[node].stage) is Stage.JOBS:
                (noops if node.is_noop else nodes).append(node)
            else:
                self._scripts.start(node, stage, arguments_of(node, course, self._id))
        # None ends until the others are queued, as that may abort the DAG.
        for node, error in self._queueing.submit(nodes).items() if nodes else ():
            self._end_step(node, NOT_SUBMITTED, f"it cannot be submitted: {error}")
        for node in noops:
            self._end_step(node, 0, "it did nothing")
        return bool(started)

    def _end_step(self, node: Node, code: int, reason: str) -> None:
        before = self._course.standings[node].retry
        self._course.end_step(node, code, reason, time.monotonic())
        if (retry := self._course.standings[node].retry) > before:
            self._log.say(f"Node {node.name} has retry {retry} of {node.retries}, as {reason}")
        self._record()

    def _watch(self) -> None:
        request = WatchRequest(clusters=[self._id], dags=[self._id], projection=_ATTRIBUTES)
        try:
            for page in self._schedd.watch(request):
                self._inbox.put(partial(self._hear, page) if page else self._catch_up)
        except Exception as error:
            self._post(_raise, error)

    def _hear(self, jobs: Iterable[Ad]) -> None:
        for job in jobs:
            if job.integer("ClusterId") == self._id:
                self._course.options = options.Options.of(job)
                # After `rm -all`, news of its nodes may come before its signal.
                self._stop_if_removed(job)
            elif (job.integer(dags.MANAGER), job.text("Owner")) == self._mark:
                for news in self._tracker.hear(job):
                    self._act_on(news)

    def _act_on(self, news: Ended | Unwanted | Held) -> None:
        match news:
            case Ended(node, job, code, reason):
                self._end_step(node, code, reason + _last_words(node, job, code))
            case Unwanted(cluster, reason):
                self._remove([cluster], reason)
            case Held(node, job):
                self._log.say(
                    f"Node {node.name}: job {job_id(job)} is held: {job.string('HoldReason')}"
                )

    def _catch_up(self) -> None:
        """With the jobs that ended while nobody watched."""
        nodes = self._tracker.nodes
        for roll in roll_call(self._schedd, nodes, _ATTRIBUTES):
            standing = self._course.standings[node := nodes[roll.cluster]]
            if not (roll.jobs or standing.is_queued):
                # The last manager died as it submitted this.
                self._tracker.drop(roll.cluster)
                self._course.defer(node, 0)
                continue
            self._hear(roll.jobs)
            for proc in roll.dropped(standing.jobs):
                for news in self._tracker.lose(roll.cluster, proc):
                    self._act_on(news)

    def _stop_or_go(self) -> None:
        for own in self._schedd.query(of_clusters([self._id]), ["JobStatus", "RemoveReason"]):
            if self._stop_if_removed(own):
                return
        raise Evicted

    def _stop_if_removed(self, own: Ad) -> bool:
        if is_removed := own.integer("JobStatus") == JobStatus.REMOVED:
            reason = f"it was removed: {own.string('RemoveReason')}"
            self._course.stop(Halt(Status.REMOVED, 2, reason))
        return is_removed

    def _stop_steps(self, halt: Halt) -> None:
        self._has_stopped_steps = True
        self._log.say(f"The DAG is stopping: {halt.reason}")
        final, active = self._course.dag.final, self._course.active
        for node in (*active[Stage.PRE], *active[Stage.POST]):
            if node is not final:
                self._scripts.kill(node)
        clusters = [cluster for cluster, node in self._tracker.nodes.items() if node is not final]
        self._remove(clusters, f"its DAG is stopping: {halt.reason}")

    def _remove(self, clusters: list[int], reason: str) -> None:
        if clusters:
            unfinished = of_clusters(clusters, f"JobStatus != {JobStatus.COMPLETED}")
            self._schedd.act(
                ActRequest(action=ActRequest.REMOVE, selection=unfinished, reason=reason)
            )

    def _save(self) -> None:
        self._record()
        self._journal.sync()

    def _record(self) -> None:
        changes = self._course.take_changes()
        self._journal.write(changes, self._course.halt)
        self._log.tell(changes)

    def _report(self) -> None:
        course, now = self._course, time.monotonic()
        figures = {f"DAG_Nodes{name}": n for name, n in zip(_COUNTED, course.counts, strict=True)}
        figures |= {
            "DAG_NodesFutile": len(course.futile),
            dags.TOTAL: len(course.standings),
            dags.STATUS: course.status.value,
        }
        self._publishing.offer(figures, now, is_last=course.is_over)
        self._counting.offer(course.counts, now, is_last=course.is_over)

    def _publish(self, figures: dict[str, int]) -> None:
        with suppress(KunturError):  # A full disk at the schedd is no reason to stop.
            self._schedd.edit(
                of_clusters([self._id]), {name: str(n) for name, n in figures.items()}
            )


def _last_words(node: Node, job: Ad, code: int) -> str:
    if code in (0, REMOVED):
        return ""
    if node.is_subdag:
        with suppress(KunturError):
            record = read_record(node.folder / str(node.source))
            for name, standing in record.failures().items() if record else ():
                return f", as its node {name} failed: {standing.reason}"
    line = last_line(Path(os.path.join(job.string("Iwd"), job.string("Err"))))
    return f", saying: {line}" if line else ""


def _raise(error: Exception) -> None:
    raise error
