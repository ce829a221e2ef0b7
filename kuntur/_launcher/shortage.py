"""Seeing that memory is about to run out, early enough to choose who gives it back."""

from typing import NamedTuple

from kuntur._cgroups.folders import Folder
from kuntur._cgroups.memory import memory_use, stalled_share
from kuntur._launcher.account import Account, kilobytes
from kuntur._launcher.messages import Confine

# The next look comes before jobs that fill memory this fast, in bytes a second, could use it up.
_FASTEST_GROWTH = 4 << 30
_SOONEST_SECONDS, _LATEST_SECONDS = 0.01, 1.0
_THRASHING = 0.2


class Headroom(NamedTuple):
    """In bytes."""

    # Under the tightest limit: that of all jobs, of a cgroup above them, or of the machine.
    memory: int
    # What the jobs may still put in swap.
    swap: int
    # With less than this, a job that is over its request goes.
    margin: int
    stalled: float

    @property
    def is_short(self) -> bool:
        is_thrashing = self.memory < self.margin and self.stalled > _THRASHING
        return self.memory + self.swap < self.margin or is_thrashing

    @property
    def seconds_to_next_look(self) -> float:
        seconds = (self.memory + self.swap - self.margin) / _FASTEST_GROWTH
        return min(_LATEST_SECONDS, max(_SOONEST_SECONDS, seconds))


def headroom(confine: Confine, all_jobs: Folder | None, accounts: list[Account]) -> Headroom:
    machine, limit = kilobytes("/proc/meminfo"), confine.memory_limit
    used = memory_use(all_jobs).own if all_jobs else sum(each.now.own for each in accounts)
    rooms = [limit - used, machine.get("MemAvailable", limit >> 10) << 10]
    rooms += [most - memory_use(Folder(*folder)).own for folder, most in confine.limits_above]
    swap = free_swap = machine.get("SwapFree", 0) << 10 if all_jobs else 0
    if free_swap:
        allowed = (each.swap_left for each in accounts)
        swap = min(free_swap, sum(free_swap if left is None else left for left in allowed))
    margin = min(limit // 8, max(48 << 20, limit // 50))
    return Headroom(min(rooms), swap, margin, stalled_share(all_jobs) if min(rooms) < margin else 0)
