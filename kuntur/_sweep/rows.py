"""A sweep's rows, from the queue and the history together.

A row is one job of the sweep's first cluster, and every rerun of that job.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from kuntur._client.ids import ID_ATTRIBUTES, job_id, of_clusters
from kuntur._client.schedd import ScheddClient
from kuntur._errors import KunturError
from kuntur._job.states import JobId
from kuntur._job.sweeps import RERUN_OF, RERUN_PROC, RERUN_PROCS, procs_in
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
    # When it was first submitted, or 0 if that is no longer known.
    date: int = 0
    # 0 if the history has dropped the whole of the first cluster.
    size: int = 0
    # By proc.
    rows: dict[int, Row] = field(default_factory=dict)
    # One of the first cluster, even if its row has been rerun.
    first_job: Ad | None = None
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
        """Those that do not say which rows they have."""
        return sorted(self.unlisted.keys() - {self.cluster})

    def in_order(self) -> list[Row]:
        return [self.rows[proc] for proc in sorted(self.rows)]

    def add(self, job: Ad, *, is_queued: bool) -> JobId:
        """A job that is given again replaces itself."""
        this = job_id(job)
        proc = this.proc if this.cluster == self.cluster else job.integer(RERUN_PROC)
        if this.cluster == self.cluster and (self.first_job is None or proc == 0):
            self.first_job, self.size = job, job.integer(_SIZE)
        # The line moves on while the queue is read, and those that enter meanwhile are not listed.
        if is_queued and this.cluster not in self.unlisted and _NEXT_IN_LINE in job:
            self.unlisted[this.cluster] = range(job.integer(_NEXT_IN_LINE), job.integer(_SIZE))
        if proc not in self.rows or job_id(self.rows[proc].job) <= this:
            self.rows[proc] = Row(JobId(self.cluster, proc), job, outcome_of(job), is_queued)
        return this

    def mark_waiting(self, rerun: int, procs: Iterable[int]) -> None:
        """`procs` has the row of each of the rerun's jobs."""
        line = self.unlisted[rerun]
        if not (waiting := list(islice(procs, line.start, line.stop))):
            return
        del self.unlisted[rerun]
        for row in filter(None, map(self.rows.get, waiting)):
            if job_id(row.job).cluster < rerun:
                self.rows[row.id.proc] = row._replace(outcome=Outcome.WAITING)


def find_sweep(schedd: ScheddClient, cluster: int) -> Sweep:
    """It has no rows yet. The cluster may be the sweep's first, or any of its reruns."""
    names = ["Owner", "QDate", RERUN_OF]
    job = _any_job(schedd, cluster, names)
    if job is None:
        raise KunturError(
            f"neither the queue nor the history has cluster {cluster}",
            remedy="check its number; the history keeps the latest MAX_HISTORY_JOBS jobs",
        )
    owner, first = job.string("Owner"), job.integer(RERUN_OF, cluster)
    if first != cluster:
        if (original := _any_job(schedd, first, names)) is None:
            return Sweep(first, owner)
        if original.string("Owner") == owner:
            return Sweep(first, owner, original.integer("QDate"))
    return Sweep(cluster, owner, job.integer("QDate"))


def read_rows(schedd: ScheddClient, sweep: Sweep, attributes: Sequence[str]) -> None:
    names = [*_ATTRIBUTES, *attributes]
    belongs = f"ClusterId == {sweep.cluster} || {RERUN_OF} =?= {sweep.cluster}"
    found: set[int] = set()  # Of the first cluster.

    def add(job: Ad, *, is_queued: bool) -> None:
        if (added := sweep.add(job, is_queued=is_queued)).cluster == sweep.cluster:
            found.add(added.proc)

    # Anyone can write RerunOf, so only the owner's jobs count.
    # A job may leave at any moment, so the queue is read before the history.
    for job in schedd.query(Selection(owners=[sweep.owner], constraint=belongs), names):
        add(job, is_queued=True)
    found.update(sweep.unlisted.get(sweep.cluster, ()))
    # A rerun may leave before the job that it replaces, so reading goes on to an older job.
    older = f"ClusterId < {sweep.cluster} && EnteredCurrentStatus < {sweep.date}"
    since = Selection(owners=[sweep.owner], constraint=f"{belongs} || {older}")
    for job in schedd.history(since, names):
        if job.integer("ClusterId") >= sweep.cluster:
            add(job, is_queued=False)
        elif 0 < sweep.size == len(found):
            break
    for rerun in sweep.unlisted_reruns:
        if (one := _any_job(schedd, rerun, [RERUN_PROCS])) is not None:
            sweep.mark_waiting(rerun, procs_in(one.string(RERUN_PROCS)))


def selection_of(jobs: Iterable[JobId], constraint: str = "") -> Selection:
    """With no jobs, this selects from the whole queue."""
    ids = [JobRef(cluster=job.cluster, proc=job.proc) for job in jobs]
    return Selection(ids=ids, constraint=constraint)


def _any_job(schedd: ScheddClient, cluster: int, names: Sequence[str]) -> Ad | None:
    for listing in (schedd.query, schedd.history):
        if jobs := list(listing(of_clusters([cluster]), [*ID_ATTRIBUTES, *names], 1)):
            return jobs[0]
    return None
