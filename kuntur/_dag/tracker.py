"""What the states of jobs mean for their nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kuntur._client.ids import job_id
from kuntur._dag.graph import Node
from kuntur._dag.standing import REMOVED
from kuntur._job.ending import ending_of, exit_status, is_over
from kuntur._job.states import ENDINGS, JobStatus
from kuntur.classad._ad import Ad

ATTRIBUTES = (
    *("JobStatus", "ExitBySignal", "ExitSignal", "ExitCode", "RemoveReason", "RemoteHost"),
    *("HoldReason", "NumHolds", "CompletionDate"),
)


class Ended(NamedTuple):
    node: Node
    # The first of its jobs to fail, or else the last to end.
    job: Ad
    code: int
    reason: str


class Unwanted(NamedTuple):
    cluster: int
    reason: str


class Held(NamedTuple):
    node: Node
    job: Ad


@dataclass
class _Cluster:
    node: Node
    size: int
    running: set[int] = field(default_factory=set)
    ended: set[int] = field(default_factory=set)
    holds: dict[int, int] = field(default_factory=dict)
    failure: Ended | None = None

    @property
    def idle(self) -> int:
        return self.size - len(self.running) - len(self.ended)


class Tracker:
    def __init__(self) -> None:
        # As in DAGMan, held jobs count.
        self.idle_jobs = 0
        self._clusters: dict[int, _Cluster] = {}

    @property
    def nodes(self) -> dict[int, Node]:
        """By cluster, those that have jobs yet to end."""
        return {number: cluster.node for number, cluster in self._clusters.items()}

    def add(self, node: Node, cluster: int, size: int) -> None:
        self._clusters[cluster] = _Cluster(node, size)
        self.idle_jobs += size

    def drop(self, cluster: int) -> None:
        self.idle_jobs -= self._clusters.pop(cluster).idle

    def hear(self, job: Ad) -> Iterator[Ended | Unwanted | Held]:
        """News may be repeated, or older than what was heard last."""
        (number, proc), status = job_id(job), job.integer("JobStatus")
        if (cluster := self._clusters.get(number)) is None:
            # A manager was killed as it submitted this, and the next has submitted the node again.
            if status not in ENDINGS:
                yield Unwanted(number, "its node has been submitted again")
            return
        if proc in cluster.ended:
            return
        # A retry must not overlap what is left of a job that was removed.
        if is_over(job):
            self._move(cluster, proc, cluster.ended)
            yield from self._conclude(number, proc, _end_of(cluster.node, job))
            return
        self._move(cluster, proc, cluster.running if status == JobStatus.RUNNING else None)
        if status == JobStatus.HELD and cluster.holds.get(proc) != job.integer("NumHolds"):
            cluster.holds[proc] = job.integer("NumHolds")
            yield Held(cluster.node, job)

    def lose(self, number: int, proc: int) -> Iterator[Ended | Unwanted]:
        """The job has left, and the history has dropped it. Nothing shows that it succeeded."""
        if (cluster := self._clusters.get(number)) and proc not in cluster.ended:
            self._move(cluster, proc, cluster.ended)
            reason = f"the history no longer has job {number}.{proc}"
            yield from self._conclude(number, proc, Ended(cluster.node, Ad(), REMOVED, reason))

    def _move(self, cluster: _Cluster, proc: int, among: set[int] | None) -> None:
        """Among those that run or have ended, or else the idle."""
        self.idle_jobs -= cluster.idle
        cluster.running.discard(proc)
        if among is not None:
            among.add(proc)
        self.idle_jobs += cluster.idle

    def _conclude(self, number: int, proc: int, end: Ended) -> Iterator[Ended | Unwanted]:
        cluster = self._clusters[number]
        is_whole = len(cluster.ended) == cluster.size
        if end.code and not cluster.failure:
            cluster.failure = end
            if not is_whole:
                yield Unwanted(number, f"job {number}.{proc} of its node has failed")
        if is_whole:
            self.drop(number)
            yield cluster.failure or end


def _end_of(node: Node, job: Ad) -> Ended:
    # One that was left in the queue may have been removed after it completed.
    if job.integer("JobStatus") == JobStatus.REMOVED and not job.integer("CompletionDate"):
        code, what = REMOVED, f"was removed: {job.string('RemoveReason')}"
    else:
        code, what = exit_status(job), ending_of(job)
    return Ended(node, job, code, f"job {job_id(job)} {what}")
