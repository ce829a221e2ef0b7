"""Seeing that memory is about to run out, early enough to choose who gives it back."""

from typing import NamedTuple

from kuntur._cgroups.folders import Folder
from kuntur._cgroups.limits import Limits
from kuntur._cgroups.memory import memory_use, stalled_share
from kuntur._launcher.account import Account
from kuntur._launcher.messages import Confine
from kuntur._launcher.proc import kilobytes

# The next look comes before jobs that fill memory this fast, in bytes a second, could use it up.
_FASTEST_GROWTH = 4 << 30
_SOONEST_SECONDS, _LATEST_SECONDS = 0.01, 1.0
_THRASHING = 0.2
# So the kernel kills a job before anything else. Lowering the daemons would take a privilege.
_LOWEST_OOM_SCORE, _USUAL_OOM_SCORE, HIGHEST_OOM_SCORE = 100, 800, 1000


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


def oom_score(limits: Limits, memory_and_swap: int) -> int:
    """A job can fill memory between two looks, and the kernel must then choose as we would have.

    It kills the largest process, adding to each a thousandth of `memory_and_swap` for each point.
    With its job's request taken off, the largest is the one that is furthest over. Backfill has
    requested nothing, so it goes before any job that is within its request.
    """
    request = HIGHEST_OOM_SCORE * (limits.soft_memory or 0) // memory_and_swap
    most = HIGHEST_OOM_SCORE if limits.may_overdraw or limits.is_backfill else _USUAL_OOM_SCORE
    return max(_LOWEST_OOM_SCORE, min(most, HIGHEST_OOM_SCORE - request))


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
