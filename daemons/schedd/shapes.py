"""Runnable jobs, grouped by the attributes that matter to matching."""

import heapq
from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from operator import attrgetter
from typing import NamedTuple

from kuntur._job.black_holes import AVOID
from kuntur._job.demand import ALWAYS_SIGNIFICANT
from kuntur._job.states import JobId, Universe
from kuntur._job.submitters import submitter_of
from kuntur.classad._ad import Ad
from kuntur.classad._matching import reach
from kuntur.daemons.schedd.queue import Job

_SENIORITY = attrgetter("seniority")
# Each second, so many jobs that are unlike their clusters are grouped as they come. Any more are
# put off, or one submitter's thousands of shapes would hold up everyone's commits.
_WORKED_OUT_AT_ONCE = 200
# Every machine has this much disk, so smaller inputs are always rounded up.
_AMPLE_DISK_KB = 64 * 1024
_MOST_UNROUNDED = 10_000


class Shape:
    def __init__(self, shape_id: str, texts: dict[str, str], founder: JobId) -> None:
        self.id = shape_id
        self.ad = Ad(texts)
        self.priority = self.ad.integer("JobPrio")
        self.is_local = self.ad.integer("JobUniverse") == Universe.LOCAL
        self.submitter = "" if self.is_local else submitter_of(self.ad)
        # Unlike its urgency, this never changes.
        self.seniority = -self.priority, founder, shape_id
        self.jobs: dict[JobId, Job] = {}
        # Once checking it against a slot has taken too long, that is left to the negotiator.
        self.is_costly = False
        # Jobs that have left stay in this heap until they reach its top.
        self._line: list[JobId] = []

    def add(self, job: Job) -> None:
        self.jobs[job.id] = job
        heapq.heappush(self._line, job.id)

    def first(self) -> Job:
        while self._line[0] not in self.jobs:
            heapq.heappop(self._line)
        return self.jobs[self._line[0]]

    def urgency(self) -> tuple[int, JobId]:
        return -self.priority, self.first().id


class _Basis(NamedTuple):
    id: str
    texts: dict[str, str]
    # A job that sets none of these itself has its cluster's basis.
    depends_on: set[str]


class Shapes:
    def __init__(
        self,
        on_change: Callable[[Shape, bool], None],
        on_backlog: Callable[[], None],
        private: frozenset[str] = frozenset(),
    ) -> None:
        """`on_change` is told of each shape that a job joins (True), leaves or changes in.

        `on_backlog` asks for `catch_up` to be run. No shape has a `private` attribute.
        """
        self.by_id: dict[str, Shape] = {}
        # Each in order of seniority. Local jobs have no submitter to match for, and are under "".
        self._lines: dict[str, list[Shape]] = {}
        self._on_change = on_change
        self._on_backlog = on_backlog
        self._private = private
        self._backlog: defaultdict[str, deque[Job]] = defaultdict(deque)
        self._allowance = _WORKED_OUT_AT_ONCE
        self._significant = ALWAYS_SIGNIFICANT | {"jobuniverse", AVOID.lower()}
        self._shape_of: dict[JobId, Shape] = {}
        self._of_clusters: dict[int, _Basis] = {}
        # The ids of shapes whose jobs go by their exact DiskUsage instead.
        self._unrounded: set[str] = set()

    def line(self, submitter: str) -> Sequence[Shape]:
        return self._lines.get(submitter, ())

    def of(self, job: Job) -> Shape | None:
        return self._shape_of.get(job.id)

    def has_others_than(self, submitter: str) -> bool:
        return any(other not in ("", submitter) for other in self._lines)

    def notice(self, job: Job) -> None:
        basis = None
        if job.is_runnable and (basis := self._shared_basis(job)) is None:
            if self._allowance:
                self._allowance -= 1
                basis = self._basis(job)
            else:
                self._postpone(job)
        self._place(job, basis)
        if job.gone and not job.cluster.jobs:
            self._of_clusters.pop(job.cluster.id, None)

    def add_significant(self, names: Iterable[str]) -> None:
        if not self._significant.issuperset(names := set(names)):
            self._significant |= names
            self._regroup(self.by_id.values())

    def stop_rounding(self, shape: Shape) -> None:
        """No machine suits the shape, but one may have just enough disk for some of its jobs."""
        disk_kb = shape.ad.integer("DiskUsage")
        is_rounded = disk_kb > _AMPLE_DISK_KB and disk_kb == _rounded_up(disk_kb)
        if is_rounded and shape.id not in self._unrounded:
            if len(self._unrounded) == _MOST_UNROUNDED:
                self._unrounded.clear()
            self._unrounded.add(shape.id)
            self._regroup([shape])

    def catch_up(self) -> Iterator[Job]:
        """Group the jobs that were put off, one for each submitter in turn."""
        while self._backlog:
            submitter = next(iter(self._backlog))
            jobs = self._backlog.pop(submitter)
            job = jobs.popleft()
            if jobs:
                self._backlog[submitter] = jobs
            if job.is_runnable:
                self._place(job, self._basis(job))
            yield job

    def pass_a_second(self) -> None:
        if not self._backlog:
            self._allowance = _WORKED_OUT_AT_ONCE

    def _regroup(self, shapes: Iterable[Shape]) -> None:
        self._of_clusters.clear()
        for shape in shapes:
            self._backlog[shape.submitter] += shape.jobs.values()
        self._on_backlog()

    def _postpone(self, job: Job) -> None:
        self._backlog[submitter_of(job.ad)].append(job)
        self._on_backlog()

    def _place(self, job: Job, basis: _Basis | None) -> None:
        old = self._shape_of.get(job.id)
        if old and (basis is None or basis.id != old.id):
            self._leave(job, old)
        elif old:
            self._on_change(old, False)
        if basis and job.id not in self._shape_of:
            self._join(job, basis)

    def _join(self, job: Job, basis: _Basis) -> None:
        shape = self.by_id.get(basis.id)
        if shape is None:
            shape = self.by_id[basis.id] = Shape(basis.id, basis.texts, job.id)
            insort(self._lines.setdefault(shape.submitter, []), shape, key=_SENIORITY)
        self._shape_of[job.id] = shape
        shape.add(job)
        self._on_change(shape, True)

    def _leave(self, job: Job, shape: Shape) -> None:
        del self._shape_of[job.id], shape.jobs[job.id]
        if not shape.jobs:
            line = self._lines[shape.submitter]
            del self.by_id[shape.id], line[bisect_left(line, shape.seniority, key=_SENIORITY)]
            if not line:
                del self._lines[shape.submitter]
        self._on_change(shape, False)

    def _basis(self, job: Job) -> _Basis:
        cluster = job.cluster
        if cluster.id not in self._of_clusters:
            self._of_clusters[cluster.id] = self._work_out(cluster.ad)
        return self._shared_basis(job) or self._work_out(job.ad)

    def _shared_basis(self, job: Job) -> _Basis | None:
        shared = self._of_clusters.get(job.cluster.id)
        if shared and shared.depends_on.isdisjoint(job.ad.own_keys()):
            return shared
        return None

    def _work_out(self, ad: Ad) -> _Basis:
        own, others = reach(ad, self._significant)
        public = sorted(own - self._private)
        texts = {name: text for name in public if (text := ad.text(name)) is not None}
        if texts.get("diskusage", "").isdecimal():
            rounded = texts | {"diskusage": str(_rounded_up(int(texts["diskusage"])))}
            if (shape_id := _id_of(rounded)) not in self._unrounded:
                return _Basis(shape_id, rounded, own | others)
        return _Basis(_id_of(texts), texts, own | others)


def _id_of(texts: dict[str, str]) -> str:
    """A hash, so that a ticket still names the shape after a restart."""
    return blake2b(repr(texts).encode(), digest_size=10).hexdigest()


def _rounded_up(disk_kb: int) -> int:
    """By a quarter at most, or to a megabyte. Else each size of input would make a shape."""
    step = 1 << max(10, disk_kb.bit_length() - 3)
    return min(-(-disk_kb // step) * step, 2**63 - 1)
