"""The queue in memory, and a record of what has changed in it since the last commit."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kuntur._errors import KunturError
from kuntur._job import dags
from kuntur._job.spooling import SPOOLED
from kuntur._job.states import ENDINGS, JobId, JobStatus
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.metering import Run, Sums
from kuntur.daemons.schedd.spool_layout import LOG_OWNER, ClusterFolder
from kuntur.daemons.schedd.story import continued, from_ad

_RUNS_TO_JUDGE_BY = 3


@dataclass(eq=False, slots=True)
class Cluster:
    id: int
    owner: str
    # What its jobs share. This never changes, so it is stored once, for the history too.
    ad: Ad
    submit_key: str
    size: int
    jobs: dict[int, "Job"] = field(default_factory=dict)
    # Jobs that have yet to enter the queue, in order: they are new, or max_idle or
    # max_materialize keeps them back.
    dormant: OrderedDict["Job", None] = field(default_factory=OrderedDict)
    # How many of `jobs` have each status, by its number.
    statuses: list[int] = field(default_factory=lambda: [0] * (max(JobStatus) + 1))
    # Of its jobs that have completed since the schedd started.
    completions: int = 0
    longest_run: int = 0
    # For a node of a DAG: the cluster of its manager, and that of the top DAG's.
    dags: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if dags.TOP in self.ad:
            self.dags = self.ad.integer(dags.MANAGER), self.ad.integer(dags.TOP)

    @property
    def is_spooled(self) -> bool:
        return self.ad.text(SPOOLED) == "true"

    @property
    def expected_seconds(self) -> int:
        """The longest that one of its jobs is likely to run, or 0 if too few have shown that."""
        return max(1, self.longest_run) if self.completions >= _RUNS_TO_JUDGE_BY else 0


@dataclass(eq=False, slots=True)
class Job:
    id: JobId
    cluster: Cluster
    ad: Ad
    status: JobStatus
    # Counts the job's runs. Only the latest may deliver anything.
    attempt: int = 0
    # The startd where that attempt may still be alive, even if the job was held or removed since.
    host: str | None = None
    dormant: bool = False
    gone: bool = False
    kill_fast: bool = False
    # Attempts in a row that never began to run, and the seconds until the next may be made.
    false_starts: int = 0
    rest: int = 0
    # Short runs in a row that its machine cut off without meaning to.
    accidents: int = 0
    # What its requests came to when it last started, unless the schedd has restarted since.
    requests: dict[str, str] | None = None
    # The meter of the attempt on `host`.
    run: Run | None = None
    story: str = ""

    def tell(self, now: float, *fields: str) -> None:
        """Add a line to its story. This alone records no change."""
        self.story = continued(self.story, now, *fields)

    def recall(self) -> None:
        """Begin its story with what only its ad tells, before that changes."""
        if not self.story and (self.attempt or self.status is JobStatus.HELD):
            self.story = from_ad(self.ad)

    @property
    def has_ended(self) -> bool:
        return self.status in ENDINGS

    @property
    def is_runnable(self) -> bool:
        waits = self.host or self.dormant or self.rest
        return self.status is JobStatus.IDLE and not (waits or self.gone)


class Reservation(NamedTuple):
    owner: str
    submit_key: str
    made_at: float


def not_reserved() -> KunturError:
    cause = "the cluster was not reserved for this submit, or was reserved over a day ago"
    return KunturError(cause, remedy="submit again")


# A job's owner, and the path of its event log.
Log = tuple[str, str]


@dataclass
class Changes:
    # None for one that was used or has lapsed.
    reservations: dict[int, Reservation | None] = field(default_factory=dict)
    clusters: list[Cluster] = field(default_factory=list)
    jobs: dict[JobId, Job] = field(default_factory=dict)
    # By cluster: the first and last proc of those that have entered the queue in their order.
    admitted: dict[int, tuple[int, int]] = field(default_factory=dict)
    admissions: int = 0
    events: defaultdict[Log, list[str]] = field(default_factory=lambda: defaultdict(list))
    usage: Sums = field(default_factory=Sums)

    def __bool__(self) -> bool:
        return bool(self.reservations or self.jobs or self.admitted)


class Queue:
    def __init__(self, queue_id: str, next_cluster: int) -> None:
        self.id = queue_id
        self.next_cluster = next_cluster
        # The folder of the spooled clusters.
        self.spool = ""
        self.clusters: dict[int, Cluster] = {}
        self.reservations: dict[int, Reservation] = {}
        # How many jobs each owner has, dormant ones too.
        self.sizes: Counter[str] = Counter()
        # Since the schedd started: the jobs submitted, and how often one has taken each status.
        self.submitted = 0
        self.moves: Counter[JobStatus] = Counter()
        # Each is told of every change to a job, as it is made.
        self.observers: list[Callable[[Job], None]] = []
        self._changes = Changes()

    def __iter__(self) -> Iterator[Job]:
        for cluster_id in sorted(self.clusters):
            yield from self.clusters[cluster_id].jobs.values()

    @property
    def uncommitted(self) -> int:
        """How many jobs have changed since the journal last took the changes."""
        return len(self._changes.jobs) + self._changes.admissions

    def get(self, job_id: JobId) -> Job | None:
        cluster = self.clusters.get(job_id.cluster)
        return cluster.jobs.get(job_id.proc) if cluster else None

    def reserve(self, reservation: Reservation) -> int:
        cluster_id, self.next_cluster = self.next_cluster, self.next_cluster + 1
        self.reservations[cluster_id] = self._changes.reservations[cluster_id] = reservation
        return cluster_id

    def is_reserved(self, cluster_id: int, owner: str, submit_key: str) -> bool:
        held = self.reservations.get(cluster_id)
        return held is not None and (held.owner, held.submit_key) == (owner, submit_key)

    def unreserve(self, cluster_id: int) -> None:
        del self.reservations[cluster_id]
        self._changes.reservations[cluster_id] = None

    def stage(self, jobs: Iterable[Job]) -> None:
        """Store dormant jobs of a reserved cluster. They count for nothing until it is opened."""
        for job in jobs:
            job.cluster.dormant[job] = None
            self._changes.jobs[job.id] = job

    def open_cluster(self, cluster: Cluster) -> None:
        self.unreserve(cluster.id)
        self._changes.clusters.append(cluster)
        self.clusters[cluster.id] = cluster
        self.sizes[cluster.owner] += len(cluster.dormant)
        self.submitted += len(cluster.dormant)

    def place(self, job: Job) -> None:
        """Put a job in the queue, or in line for it. This alone records no change."""
        cluster = self.clusters.setdefault(job.cluster.id, job.cluster)
        self.sizes[cluster.owner] += 1
        if job.dormant:
            cluster.dormant[job] = None
        else:
            cluster.jobs[job.id.proc] = job
            self._count(job, 1)

    def wake(self, job: Job) -> None:
        """Let in a job from anywhere in its cluster's line. This alone records no change."""
        line = job.cluster.dormant
        del line[job]
        if not line:
            line.clear()  # This gives back its memory.
        job.dormant = False
        job.cluster.jobs[job.id.proc] = job
        self._count(job, 1)

    def admit(self, cluster: Cluster) -> Job:
        """Let in the first in line, which is recorded without storing its ad again."""
        self.wake(job := next(iter(cluster.dormant)))
        first, _ = self._changes.admitted.get(cluster.id, (job.id.proc, 0))
        self._changes.admitted[cluster.id] = first, job.id.proc
        self._changes.admissions += 1
        return job

    def set_status(self, job: Job, status: JobStatus, now: float) -> None:
        self._count(job, -1)
        job.ad.update(
            LastJobStatus=job.status.value, JobStatus=status.value, EnteredCurrentStatus=int(now)
        )
        job.status = status
        self.moves[status] += 1
        self._count(job, 1)

    def log(self, job: Job, event: Callable[[], str]) -> None:
        if path := job.ad.string("UserLog"):
            owner = job.cluster.owner
            if job.cluster.is_spooled:
                owner, path = LOG_OWNER, ClusterFolder(self.spool, job.cluster.id).log(path)
            self._changes.events[owner, path].append(event())

    def book(self, job: Job, run: Run) -> None:
        """The sums and the run's meter move in one commit, so a crash counts nothing twice."""
        job.run = self._changes.usage.book(run)
        self._changes.jobs[job.id] = job

    def retire(self, job: Job) -> None:
        """Move a job to the history."""
        cluster = job.cluster
        self._count(job, -1)
        self.sizes[cluster.owner] -= 1
        job.gone = True
        del cluster.jobs[job.id.proc]
        if not cluster.jobs and not cluster.dormant:
            del self.clusters[cluster.id]

    def touch(self, job: Job) -> None:
        self._changes.jobs[job.id] = job
        self.announce(job)

    def announce(self, job: Job) -> None:
        for observer in self.observers:
            observer(job)

    def take_changes(self) -> Changes:
        changes, self._changes = self._changes, Changes()
        return changes

    def _count(self, job: Job, change: int) -> None:
        job.cluster.statuses[job.status] += change
