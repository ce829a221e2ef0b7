"""Jobs that one answer serves."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from kuntur._job.states import JobStatus
from kuntur._job.waiting import Cause, Wait
from kuntur.classad._ad import Ad

WAIT_ATTRIBUTES = tuple(Wait(Cause.BUSY, "").attributes())


class Group(NamedTuple):
    jobs: list[Ad]
    wait: Wait | None

    @property
    def cause(self) -> Cause | None:
        return self.wait.cause if self.wait else None


def is_idle(job: Ad) -> bool:
    return job.integer("JobStatus") == JobStatus.IDLE


def grouped(jobs: Iterable[Ad], likeness: Callable[[Ad], Hashable] = lambda _: None) -> list[Group]:
    """By status, by the scheduler's reason, and by `likeness`."""
    groups: dict[Hashable, Group] = {}
    for job in jobs:
        key = *map(job.text, ("JobStatus", "IdleCause", "LastRejMatchReason")), likeness(job)
        if key not in groups:
            groups[key] = Group([], Wait.from_ad(job) if is_idle(job) else None)
        groups[key].jobs.append(job)
    return list(groups.values())
