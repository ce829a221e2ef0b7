"""Where the watched jobs stand. Each change costs the same, however many there are."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from weakref import WeakValueDictionary

from kuntur._cli.watch_q.rows import ACTIVE, ENDED, Row, Stage, among, stage_of
from kuntur._client.ids import ID_ATTRIBUTES, job_id
from kuntur._client.roll_call import Roll
from kuntur._job import dags
from kuntur._job.states import JobId
from kuntur.classad._ad import Ad

# For each way to group jobs, the attribute that names a row. Without one, the cluster does.
GROUPINGS = {"batch": "JobBatchName", "cluster": "", "log": "UserLog"}

ATTRIBUTES = (
    *ID_ATTRIBUTES,
    *("Owner", "JobStatus", "TotalSubmitProcs", "HoldReason", *filter(None, GROUPINGS.values())),
    *("ExitCode", "ExitBySignal", "JobSuccessExitCode"),
    *(dags.TOP, dags.MANAGER, dags.TOTAL, dags.DONE, dags.FAILED),
)

# More than any screen has lines. Those before them count only in the total.
_FINISHED_ROWS_KEPT = 1000


@dataclass(eq=False, slots=True)
class _Cluster:
    row: Row
    size: int = 0
    # By proc.
    stages: dict[int, Stage] = field(default_factory=dict)
    # A job below `entered` that has no stage has gone without trace, and counts as done.
    entered: int = 0
    untraced: int = 0
    # Jobs that have yet to enter the queue are idle.
    counts: Counter[Stage] = field(default_factory=Counter)
    dag: "_Dag | None" = None
    # If it is of a DAG within that one: the node of the outer DAG that it counts towards.
    node: "_Cluster | None" = None

    @property
    def is_manager(self) -> bool:
        return self.dag is not None and self.dag.manager is self


@dataclass(eq=False)
class _Dag:
    manager: _Cluster
    ad: Ad
    unfinished: set[_Cluster] = field(default_factory=set)

    def nodes(self) -> Counter[Stage]:
        done, failed = self.ad.integer(dags.DONE), self.ad.integer(dags.FAILED)
        counts = Counter({Stage.DONE: done, Stage.FAILED: failed})
        rest, manager = max(0, self.ad.integer(dags.TOTAL) - done - failed), self.manager.counts
        if not among(manager, ACTIVE):
            return counts + Counter({Stage.REMOVED: rest})
        queued = self.unfinished - {self.manager}
        held = {each.node or each for each in queued if each.counts[Stage.HELD]}
        running = {each.node or each for each in queued if each.counts[Stage.RUNNING]} - held
        for stage, nodes in ((Stage.HELD, held), (Stage.RUNNING, running)):
            counts[stage] = min(len(nodes), rest)
            rest -= counts[stage]
        counts[Stage.HELD if manager[Stage.HELD] else Stage.IDLE] += rest
        return counts


class Board:
    def __init__(self, is_wanted: Callable[[Ad], bool], grouping: str) -> None:
        """The nodes of a DAG that `is_wanted` come with it."""
        # Whether it has heard of all that happened before the watch began.
        self.is_whole = False
        # Of every job, with managers and their nodes' jobs.
        self.jobs: Counter[Stage] = Counter()
        # These three are as of the last `settle`. The rows are in the order that they became so.
        self.total = Row("", "Total")
        self.unfinished: dict[Row, None] = {}
        self.finished: dict[Row, None] = {}
        self.forgotten_rows = 0
        self._is_wanted = is_wanted
        self._naming = GROUPINGS[grouping]
        self._clusters: dict[int, _Cluster] = {}
        # All that is kept of the clusters whose jobs have all ended.
        self._over: set[int] = set()
        self._rows: WeakValueDictionary[tuple[str, str | int], Row] = WeakValueDictionary()
        self._changed: dict[Row, _Dag | None] = {}

    def hear(self, jobs: Iterable[Ad]) -> None:
        for job in jobs:
            number, proc = its_id = job_id(job)
            if number in self._over:
                continue
            if (cluster := self._clusters.get(number) or self._open(number, job)) is None:
                continue
            stage, has_ended = stage_of(job), cluster.stages.get(proc) in ENDED
            # The history may have told of its end before the watch tells of its start.
            if has_ended and stage not in ENDED:
                continue
            # A manager that has been removed still gives its last figures.
            if cluster.dag and cluster.is_manager:
                cluster.dag.ad, self._changed[cluster.row] = job, cluster.dag
            if has_ended:
                continue
            self._move(cluster, proc, stage)
            if stage is Stage.HELD:
                cluster.row.holds[its_id] = job.string("HoldReason")
            else:
                cluster.row.holds.pop(its_id, None)
            if not (among(cluster.counts, ACTIVE) or cluster.untraced or cluster.is_manager):
                self._forget(number)

    def unfinished_clusters(self) -> list[int]:
        return [number for number, each in self._clusters.items() if among(each.counts, ACTIVE)]

    def incomplete_clusters(self) -> list[int]:
        """Those with a job that has not been heard of."""
        clusters = self._clusters.items()
        return [number for number, each in clusters if len(each.stages) + each.untraced < each.size]

    def presume_gone(self, roll: Roll) -> None:
        """Jobs that have gone without trace count as done."""
        if (cluster := self._clusters.get(roll.cluster)) is None:
            return
        for proc in cluster.stages.keys() - roll.procs():
            if cluster.stages[proc] in ACTIVE:
                self._move(cluster, proc, Stage.DONE)
                cluster.row.holds.pop(JobId(roll.cluster, proc), None)
        cluster.entered = cluster.size if roll.entered is None else min(roll.entered, cluster.size)
        untraced = cluster.entered - sum(proc < cluster.entered for proc in cluster.stages)
        self._recount(cluster, Stage.IDLE, Stage.DONE, untraced - cluster.untraced)
        cluster.untraced = untraced

    def settle(self, now: float) -> list[Row]:
        """Bring the rows up to date, and return those that may have changed."""
        changed, self._changed = self._changed, {}
        for row, dag in changed.items():
            if dag:
                self.total.counts.subtract(row.counts)
                row.counts = dag.nodes()
                self.total.counts.update(row.counts)
            if among(dag.manager.counts if dag else row.counts, ACTIVE):
                self.finished.pop(row, None)
                self.unfinished[row] = None
            else:
                self.unfinished.pop(row, None)
                self.finished[row] = None
        for row in (*changed, self.total) if self.is_whole else ():
            row.mark(now)
        for row in list(islice(self.finished, max(0, len(self.finished) - _FINISHED_ROWS_KEPT))):
            del self.finished[row]
            self.forgotten_rows += 1
            if row.place in self._clusters:
                self._forget(row.place)
        return list(changed)

    def _forget(self, number: int) -> None:
        del self._clusters[number]
        self._over.add(number)

    def _open(self, number: int, job: Ad) -> _Cluster | None:
        owner = job.string("Owner")
        # The DAG that is watched may itself be within another.
        managers = (self._clusters.get(job.integer(name)) for name in (dags.MANAGER, dags.TOP))
        manager = next(filter(None, managers), None)
        if manager and manager.dag and manager.row.owner == owner:
            cluster = _Cluster(manager.row, dag=manager.dag)
            if not manager.is_manager:
                cluster.node = manager.node or manager
        elif not self._is_wanted(job):
            return None
        else:
            name = job.string(self._naming) if self._naming else ""
            row = Row(owner, name or f"ID: {number}", number)
            if dags.TOTAL in job:
                cluster = _Cluster(row)
                cluster.dag = _Dag(cluster, job)
            else:
                cluster = _Cluster(self._rows.setdefault((owner, name or number), row))
        self._clusters[number] = cluster
        self._grow(cluster, job.integer("TotalSubmitProcs"))
        return cluster

    def _grow(self, cluster: _Cluster, size: int) -> None:
        if size > cluster.size:
            for counts in self._tallies(cluster):
                counts[Stage.IDLE] += size - cluster.size
            cluster.size = size

    def _move(self, cluster: _Cluster, proc: int, stage: Stage) -> None:
        self._grow(cluster, proc + 1)
        before = cluster.stages.get(proc, Stage.IDLE)
        if proc < cluster.entered and proc not in cluster.stages:
            before, cluster.untraced = Stage.DONE, cluster.untraced - 1
        cluster.stages[proc] = stage
        self._recount(cluster, before, stage, 1)

    def _recount(self, cluster: _Cluster, before: Stage, after: Stage, jobs: int) -> None:
        if before is not after:
            for counts in self._tallies(cluster):
                counts[before] -= jobs
                counts[after] += jobs
        self._changed[cluster.row] = dag = cluster.dag
        if dag and among(cluster.counts, ACTIVE):
            dag.unfinished.add(cluster)
        elif dag:
            dag.unfinished.discard(cluster)

    def _tallies(self, cluster: _Cluster) -> list[Counter[Stage]]:
        """A DAG's row counts nodes, which `settle` sees to."""
        shown = [] if cluster.dag else [cluster.row.counts, self.total.counts]
        return [cluster.counts, self.jobs, *shown]
