"""Making each job's cgroup, with its limits in force, and removing it afterwards."""

import resource
from collections.abc import Callable, Iterable
from itertools import count
from typing import NamedTuple

from kuntur._cgroups.cgroup import Cgroup, destroy
from kuntur._cgroups.folders import Folder
from kuntur._cgroups.limits import apply
from kuntur._cgroups.memory import OomCounter, OomWatch
from kuntur._launcher.messages import Confine, Failed, Message, Start, Unenforced
from kuntur._launcher.proc import kilobytes
from kuntur._launcher.shortage import oom_score
from kuntur._processes import make_mark


class Berth(NamedTuple):
    """What a job's first process is born into."""

    mark: int
    oom_score: int
    cgroup: Cgroup
    oom: OomWatch | None
    not_in_force: set[str]


class Berths:
    def __init__(
        self, tag: int, report: Callable[[Message], None], are_ooms_read: Callable[[], bool]
    ) -> None:
        """`are_ooms_read` says whether any job still watches the parent's count of them."""
        self.all_jobs: Folder | None = None
        self.not_removed: list[Cgroup] = []
        self._tag = tag
        self._report = report
        self._are_ooms_read = are_ooms_read
        self._parent = Cgroup({})
        self._parent_ooms: OomCounter | None = None
        self._is_strict = False
        self._memory_and_swap = 1
        self._numbers = count(1)

    def confine(self, order: Confine) -> None:
        self._parent = Cgroup({name: Folder(*each) for name, each in order.parent.items()})
        self._is_strict = order.is_strict
        swap = kilobytes("/proc/meminfo").get("SwapTotal", 0) << 10
        self._memory_and_swap = order.memory_limit + swap
        self.all_jobs = self._parent.folders.get("memory")
        if self.all_jobs and self.all_jobs.version == 1:
            # Each job takes a descriptor.
            _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    def make(self, start: Start) -> Berth | None:
        """With none, the job's failure has been reported."""
        cgroup = self._parent.child(f"{start.name}_{next(self._numbers)}")
        memory = cgroup.folders.get("memory")
        try:
            cgroup.make()
            faults = apply(cgroup.folders, start.limits)
            # Backfill outlives the kernel's killing one of its tasks.
            oom = self._watch_ooms(memory) if memory and not start.limits.is_backfill else None
        except OSError as error:
            self.give_up(Failed(start.serial, "cgroup", error.errno or 0), cgroup, None)
            return None
        if faults:
            self._report(Unenforced([fault.reason for fault in faults]))
        if faults and self._is_strict:
            self.give_up(Failed(start.serial, "limits", 0), cgroup, oom)
            return None
        mark = make_mark(self._tag, start.serial)
        score = oom_score(start.limits, self._memory_and_swap)
        return Berth(mark, score, cgroup, oom, {fault.limit for fault in faults})

    def give_up(self, failure: Failed, cgroup: Cgroup, oom: OomWatch | None) -> None:
        self._report(failure)
        if oom:
            oom.close()
        cgroup.remove()

    def remove(self, cgroup: Cgroup) -> None:
        if not cgroup.remove():
            self.not_removed.append(cgroup)

    def retry_removals(self) -> None:
        self.not_removed = [each for each in self.not_removed if not each.remove()]

    def destroy(self, in_use: Iterable[Cgroup], seconds: float) -> None:
        cgroups = [*in_use, *self.not_removed]
        destroy([folder for cgroup in cgroups for folder in cgroup.distinct], seconds)

    def _watch_ooms(self, memory: Folder) -> OomWatch:
        """The parent's counter is made anew when no job reads it, as the parent may have been."""
        if self.all_jobs and memory.version == 1 and not self._are_ooms_read():
            spent, self._parent_ooms = self._parent_ooms, OomCounter(self.all_jobs)
            if spent:
                spent.close()
        return OomWatch(memory, self._parent_ooms)
