"""Whether jobs that were just submitted can ever run.

Every submit comes this way, so it first asks for one likely machine, and tries the jobs on that.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from kuntur._client.collector import CollectorClient
from kuntur._client.ids import job_id
from kuntur._client.schedd import ScheddClient
from kuntur._errors import KunturError, Place
from kuntur._job.resources import STANDARD, emptied
from kuntur._job.states import JobStatus, Universe
from kuntur._pool.directory import PoolDirectory
from kuntur._submit.jobs import Cluster
from kuntur.classad import _tree as tree
from kuntur.classad._ad import Ad
from kuntur.classad._expr import Expr, stored_expression
from kuntur.classad._matching import reach, symmetric_match
from kuntur.v1.schedd_pb2 import JobRef, Selection

_MOST_SHAPES = 500
_MOST_GUESSES = 4
_MOST_ANALYSES = 20
_MOST_WARNINGS = 3


class Forecast:
    def __init__(self, pool: PoolDirectory, schedd: ScheddClient) -> None:
        self._collector = CollectorClient(pool)
        self._schedd = schedd
        # What to say if `warnings` is cut short, as it may be in a large pool.
        self.unexplained: list[KunturError] = []

    def warnings(self, clusters: Sequence[Cluster]) -> Iterator[KunturError]:
        if doubtful := list(self._doubtful(clusters)):
            for warning in _explained(self._schedd, self._collector, doubtful):
                self.unexplained = []
                yield warning

    def _doubtful(self, clusters: Sequence[Cluster]) -> Iterator[Ad]:
        owner = self._schedd.connection.about("user")
        likely: list[Ad] = []
        guesses = 0
        for job in islice(_unlike_jobs(clusters, owner, likely), _MOST_SHAPES):
            if any(symmetric_match(job, slot) for slot in likely):
                continue
            if (guesses := guesses + 1) <= _MOST_GUESSES:
                found = list(map(emptied, self._collector.query("Machine", _guess(job), limit=1)))
                likely += found
                if not found:
                    self.unexplained = self.unexplained or [_unsuited(job)]
                elif symmetric_match(job, found[0]):
                    continue
            yield job


def _unsuited(job: Ad) -> KunturError:
    return KunturError(
        f"no machine in the pool suits job {job_id(job)} at present",
        remedy=f"`kuntur why {job_id(job)}` says why",
    )


def _unlike_jobs(clusters: Sequence[Cluster], owner: str, slots: list[Ad]) -> Iterator[Ad]:
    """One of each shape, by what the `slots` that have been found by then read of it."""
    for cluster in clusters:
        common = Ad(cluster.common)
        common.update(ClusterId=cluster.id, Owner=owner)
        read = {"requirements", "jobstatus", "jobuniverse"}
        seen = set()
        varying: set[str] = set().union(*cluster.procs)
        telling = _those(varying, read)
        for proc, own in enumerate(cluster.procs):
            if (*telling, *map(own.get, telling)) in seen:
                if not telling:
                    break
                continue
            job = Ad(own, common)
            job.set("ProcId", proc)
            is_idle = job.integer("JobStatus", JobStatus.IDLE) == JobStatus.IDLE
            if is_idle and job.integer("JobUniverse") != Universe.LOCAL:
                yield job
            read = reach(job, read.union(*(reach(slot, ["Requirements"])[1] for slot in slots)))[0]
            telling = _those(varying, read)
            seen.add((*telling, *map(own.get, telling)))


def _those(names: set[str], keys: set[str]) -> list[str]:
    return sorted(name for name in names if name.lower() in keys)


def _guess(job: Ad) -> str:
    """A constraint that a suitable machine is likely to pass. The collector knows of no job."""
    clauses = stored_expression(job.text("Requirements") or "true").conjuncts()
    nodes = filter(None, (_for_collector(clause.node, job) for clause in clauses))
    return " && ".join(["DynamicSlot =!= true", *(f"({Expr(node).text})" for node in nodes)])


def _for_collector(node: tree.Node, job: Ad) -> tree.Node | None:
    """None for what is not simply said without the job."""
    if named := tree.reference(node):
        scope, name = named
        if scope == "my" or (not scope and name in job):
            value = job.evaluate(name)
            return tree.Literal(value) if type(value) in (bool, int, float, str) else None
        if name.title() in STANDARD or f"Request{name}" in job:
            return stored_expression(f"(TotalSlot{name} ?: {name})").node
        return tree.Name(name)
    parts = [_for_collector(child, job) for child in tree.children(node)]
    if len(known := tuple(part for part in parts if part is not None)) < len(parts):
        return None
    match node:
        case tree.Literal():
            return node
        case tree.Parentheses():
            return tree.Parentheses(known[0])
        case tree.Unary(operator):
            return tree.Unary(operator, known[0])
        case tree.Chain(_, operators):
            return tree.Chain(known, operators)
        case tree.Call(name):
            return tree.Call(name, known)
        case tree.List():
            return tree.List(known)
    return None


def _as_queued(schedd: ScheddClient, jobs: Sequence[Ad]) -> Iterator[Ad]:
    """With what the schedd adds, which a machine may read. Those that have started are left out."""
    for job in jobs:
        cluster, proc = job_id(job)
        if queued := list(schedd.query(Selection(ids=[JobRef(cluster=cluster, proc=proc)]))):
            yield from (ad for ad in queued if ad.integer("JobStatus") == JobStatus.IDLE)
            continue
        # A job that max_idle keeps back is not listed, so it borrows from one that is.
        for sibling in schedd.query(Selection(ids=[JobRef(cluster=cluster)]), limit=1):
            if proc >= sibling.integer("JobMaterializeNextProcId", proc + 1):
                yield Ad(job.texts(), sibling)


def _explained(
    schedd: ScheddClient, collector: CollectorClient, doubtful: list[Ad]
) -> Iterator[KunturError]:
    from kuntur._analysis.analysis import NO_MACHINES, Analysis
    from kuntur._analysis.fetching import fetch_machines

    # A sweep's largest jobs are often its last.
    half = _MOST_ANALYSES // 2
    if not (jobs := list(_as_queued(schedd, doubtful[:half] + doubtful[half:][-half:]))):
        return
    machines = fetch_machines(collector, jobs)
    said: set[str] = set()
    for job in jobs:
        obstacle = Analysis(machines, job).obstacle
        if obstacle == NO_MACHINES:
            yield KunturError("the pool has no machines at present, so the jobs will wait for one")
            return
        if obstacle is None or obstacle.may_pass or obstacle.topic in said:
            continue
        said.add(obstacle.topic)
        place = obstacle.source and obstacle.source.place
        yield KunturError(
            f"no machine in the pool can run job {job_id(job)}: {obstacle.why}",
            place=Place(place) if place else None,
            remedy=obstacle.remedy,
        )
        if len(said) == _MOST_WARNINGS:
            return
