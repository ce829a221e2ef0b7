"""A sweep's rows, from the queue and the history together.

A row is one job of the sweep's first cluster, and every rerun of that job.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kuntur._client.ids import ID_ATTRIBUTES, job_id, of_clusters
from kuntur._client.schedd import ScheddClient
from kuntur._errors import KunturError
from kuntur._job.states import JobId
from kuntur._job.sweeps import RERUN_OF, RERUN_PROC
from kuntur._sweep import outcomes
from kuntur._sweep.outcomes import Outcome, outcome_of
from kuntur.classad._ad import Ad
from kuntur.v1.schedd_pb2 import JobRef, Selection

_SIZE, _NEXT_IN_LINE = "TotalSubmitProcs", "JobMaterializeNextProcId"
_ATTRIBUTES = (*ID_ATTRIBUTES, _SIZE, _NEXT_IN_LINE, RERUN_PROC, *outcomes.ATTRIBUTES)


class Row(NamedTuple):
    # Its first job's.
    id: JobId
    # Its latest.
    job: Ad
    outcome: Outcome
    is_queued: bool


@dataclass
class Sweep:
    cluster: int
    owner: str
    # 0 if the history has dropped the whole of the first cluster.
    size: int = 0
    # By proc.
    rows: dict[int, Row] = field(default_factory=dict)
    # By cluster: the procs that max_idle or max_materialize keeps out of the queue, and of sight.
    unlisted: dict[int, range] = field(default_factory=dict)

    @property
    def waiting(self) -> int:
        """How many rows have yet to enter the queue for the first time."""
        return sum(proc not in self.rows for proc in self.unlisted.get(self.cluster, ()))

    @property
    def dropped(self) -> int:
        """How many rows the history no longer has."""
        return max(0, self.size - len(self.rows) - self.waiting)

    @property
    def unlisted_reruns(self) -> list[int]:
        return sorted(self.unlisted.keys() - {self.cluster})

    def in_order(self) -> list[Row]:
        return [self.rows[proc] for proc in sorted(self.rows)]

    def add(self, job: Ad, *, is_queued: bool) -> None:
        """A job that is given again replaces itself."""
        this = job_id(job)
        proc = this.proc if this.cluster == self.cluster else job.integer(RERUN_PROC)
        if this.cluster == self.cluster:
            self.size = job.integer(_SIZE)
        # The line moves on while the queue is read, and those that enter meanwhile are not listed.
        if _NEXT_IN_LINE in job and this.cluster not in self.unlisted:
            self.unlisted[this.cluster] = range(job.integer(_NEXT_IN_LINE), job.integer(_SIZE))
        if proc not in self.rows or job_id(self.rows[proc].job) <= this:
            self.rows[proc] = Row(JobId(self.cluster, proc), job, outcome_of(job), is_queued)


def fetch_sweep(schedd: ScheddClient, cluster: int, attributes: Sequence[str]) -> Sweep:
    """The cluster may be the sweep's first, or any of its reruns."""
    sweep = _identified(schedd, cluster)
    names = [*_ATTRIBUTES, *attributes]
    belongs = f"ClusterId == {sweep.cluster} || {RERUN_OF} =?= {sweep.cluster}"
    # Anyone can write RerunOf, so only the owner's jobs count.
    ours = Selection(owners=[sweep.owner], constraint=belongs)
    found: set[int] = set()  # Of the first cluster.

    def add(job: Ad, *, is_queued: bool) -> None:
        sweep.add(job, is_queued=is_queued)
        if job.integer("ClusterId") == sweep.cluster:
            found.add(job.integer("ProcId"))

    # A job may leave at any moment, so the queue is read before the history.
    for job in schedd.query(ours, names):
        add(job, is_queued=True)
    found.update(sweep.unlisted.get(sweep.cluster, ()))
    # A rerun is queued after the job that it replaces has left, so none is further back than those.
    history = schedd.history(ours, names)
    while not 0 < sweep.size == len(found) and (left := next(history, None)) is not None:
        add(left, is_queued=False)
    return sweep


def selection_of(jobs: Iterable[JobId], constraint: str = "") -> Selection:
    """With no jobs, this selects from the whole queue."""
    ids = [JobRef(cluster=job.cluster, proc=job.proc) for job in jobs]
    return Selection(ids=ids, constraint=constraint)


def _identified(schedd: ScheddClient, cluster: int) -> Sweep:
    job = _any_job(schedd, cluster)
    if job is None:
        raise KunturError(
            f"neither the queue nor the history has cluster {cluster}",
            remedy="check its number; the history keeps the latest MAX_HISTORY_JOBS jobs",
        )
    owner, first = job.string("Owner"), job.integer(RERUN_OF, cluster)
    if first != cluster and (other := _any_job(schedd, first)) and other.string("Owner") != owner:
        first = cluster
    return Sweep(first, owner)


def _any_job(schedd: ScheddClient, cluster: int) -> Ad | None:
    for listing in (schedd.query, schedd.history):
        if jobs := list(listing(of_clusters([cluster]), ["Owner", RERUN_OF], 1)):
            return jobs[0]
    return None
