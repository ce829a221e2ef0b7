"""What a run's jobs used, beside what their submit file asked for, and what to ask for instead."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import ceil, inf

from kuntur._job import ladder
from kuntur._job.resources import STANDARD
from kuntur._job.states import HoldCode, JobId, JobStatus, Outgrown, has_outgrown_memory
from kuntur._job.submit_lines import ATTRIBUTE, Line, lines_of
from kuntur._submit.jobs import Cluster
from kuntur._text import counted
from kuntur.classad._ad import Ad

_HEADROOM = 1.25
# Over a shorter run, the use of cores is mostly that of starting up.
_SECONDS_TO_JUDGE_CORES = 5
_LEAST_MEMORY = STANDARD["Memory"]
_NOTABLE_DISK = 100


@dataclass
class _Use:
    """Of one resource by all the jobs, in cores or MB."""

    key: str
    most: float = 0
    # The largest part of its own request that any job used.
    share: float = 0
    least_asked: float = inf
    most_asked: float = 0
    places: set[str] = field(default_factory=set)

    def add(self, used: float, asked: float, lines: list[Line]) -> None:
        if used > 0 and asked > 0:
            self.most, self.share = max(self.most, used), max(self.share, used / asked)
            self.least_asked = min(self.least_asked, asked)
            self.most_asked = max(self.most_asked, asked)
            name = self.key.replace("_", "")
            self.places.update(line.place for line in lines if line.attribute == name)

    @property
    def is_uniform(self) -> bool:
        return self.least_asked == self.most_asked

    def compared(self) -> str:
        used = f"{self.most:.1f}" if self.key == "request_cpus" else _size(self.most)
        asked = dict.fromkeys(map(self._amount, (self.least_asked, self.most_asked)))
        return f"{used} (asked for {' to '.join(asked)})"

    def line(self, amount: float) -> str:
        place = f" at {min(self.places)}" if len(self.places) == 1 else ""
        return f"`{self.key} = {self._amount(amount)}`{place}"

    def _amount(self, amount: float) -> str:
        return f"{amount:g}" if self.key == "request_cpus" else _size(amount)


class Sizing:
    attributes = (
        *("MemoryUsage", "CpusUsage", "DiskUsage", "LastRemoteWallClockTime"),
        *("HoldReasonCode", "HoldReasonSubCode", ladder.RAISED),
    )

    def __init__(self, clusters: Iterable[Cluster]) -> None:
        """Requests are read as they were submitted, since a formula changes as its job runs."""
        self._clusters = {cluster.id: (Ad(cluster.common), cluster.procs) for cluster in clusters}
        self._memory = _Use("request_memory")
        self._cores = _Use("request_cpus")
        self._disk = _Use("request_disk")
        self._lines: dict[str | None, list[Line]] = {}
        self._climbed: set[JobId] = set()
        self._highest_rung = 0
        self._outgrown: dict[JobId, Outgrown] = {}

    def note(self, job_id: JobId, job: Ad) -> None:
        """A job may be noted many times, in any state."""
        status = job.integer("JobStatus")
        self._outgrown.pop(job_id, None)
        if rung := job.integer(ladder.RAISED):
            self._climbed.add(job_id)
            self._highest_rung = max(self._highest_rung, rung)
        if status == JobStatus.HELD:
            hold = job.integer("HoldReasonCode"), job.integer("HoldReasonSubCode")
            if has_outgrown_memory(*hold):
                self._outgrown[job_id] = Outgrown.MEMORY
            elif hold == (HoldCode.JOB_OUT_OF_RESOURCES, Outgrown.DISK):
                self._outgrown[job_id] = Outgrown.DISK
        if status == JobStatus.COMPLETED or job_id in self._outgrown or rung:
            self._measure(job_id, job)

    def report(self, *, all_succeeded: bool) -> Iterator[str]:
        """Nothing, if the jobs asked for nothing and needed little."""
        memory, cores, disk = self._memory, self._cores, self._disk
        held = Counter(self._outgrown.values())
        notable = {
            "memory": memory.places or memory.most > _LEAST_MEMORY / 2,
            "cores": cores.places or cores.share > 1.5,
            "disk": disk.places or disk.most > _NOTABLE_DISK,
        }
        if any(notable.values()):
            uses = {"memory": memory, "cores": cores} | ({"disk": disk} if notable["disk"] else {})
            parts = [f"{name} {use.compared()}" for name, use in uses.items() if use.most]
            yield f"Most used by a job: {', '.join(parts)}."
        if count := held[Outgrown.MEMORY]:
            guess = twice(max(memory.most, self._highest_rung, _LEAST_MEMORY))
            yield f"{counted(count, 'job')} ran out of memory: {self._more_memory(guess)}."
        elif self._climbed:
            again = f"{counted(len(self._climbed), 'job')} had to retry with more memory"
            enough = memory.line(min(_with_room(memory.most), self._highest_rung))
            yield f"{again}; {enough} would save that." if all_succeeded else f"{again}."
        if count := held[Outgrown.DISK]:
            guess = twice(disk.most)
            yield f"{counted(count, 'job')} ran out of disk: try {disk.line(guess)}."
        # A job that fails may have stopped short of its peak.
        if all_succeeded and (lines := [*self._better_lines()]):
            yield f"To fit these jobs better, write {' and '.join(lines)}."

    def _more_memory(self, guess: int) -> str:
        first = min(job for job, what in self._outgrown.items() if what is Outgrown.MEMORY)
        if line := ladder.line(self._submitted(first)):
            return f"let {line.cited} go up to {_size(guess)}"
        rungs = f"{_size(guess)}, {_size(4 * guess)}"
        return f"try {self._memory.line(guess)}, or add `retry_request_memory = {rungs}`"

    def _better_lines(self) -> Iterator[str]:
        """One line cannot replace requests that differ from job to job."""
        memory, cores, disk = self._memory, self._cores, self._disk
        fitting = _with_room(memory.most)
        is_wasteful = memory.places and 2 * fitting <= memory.most_asked
        is_short = memory.most > max(memory.most_asked, _LEAST_MEMORY)
        if memory.is_uniform and not self._climbed and (is_wasteful or is_short):
            yield memory.line(fitting)
        fitting = max(1, ceil(cores.most - 0.2))
        if cores.is_uniform and (2 * fitting <= cores.most_asked or cores.share > 1.5):
            yield cores.line(fitting)
        # Files that come and go between measurements are missed, so less is never advised.
        if disk.most > max(disk.most_asked * _HEADROOM, _NOTABLE_DISK):
            yield disk.line(_with_room(disk.most))

    def _submitted(self, job_id: JobId) -> Ad:
        common, procs = self._clusters[job_id.cluster]
        return Ad(procs[job_id.proc], common)

    def _measure(self, job_id: JobId, job: Ad) -> None:
        asked = self._submitted(job_id)
        if (text := asked.text(ATTRIBUTE)) not in self._lines:
            self._lines[text] = lines_of(asked)
        lines = self._lines[text]
        self._memory.add(job.real("MemoryUsage"), asked.real("RequestMemory"), lines)
        self._disk.add(job.real("DiskUsage") / 1024, asked.real("RequestDisk") / 1024, lines)
        if job.real("LastRemoteWallClockTime") >= _SECONDS_TO_JUDGE_CORES:
            self._cores.add(job.real("CpusUsage"), asked.real("RequestCpus"), lines)


def twice(megabytes: float) -> int:
    """What a job would have used, had it not been stopped, is anyone's guess."""
    return _rounded(2 * megabytes)


def _with_room(megabytes: float) -> int:
    return _rounded(megabytes * _HEADROOM)


def _rounded(megabytes: float) -> int:
    step = 1024 if megabytes > 2048 else _LEAST_MEMORY
    return max(1, ceil(megabytes / step)) * step


def _size(megabytes: float) -> str:
    whole = ceil(megabytes)
    return f"{whole} MB" if whole % 1024 else f"{whole // 1024} GB"
