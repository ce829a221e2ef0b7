"""The machine's load, and how much of it is our jobs'.

Every five seconds the kernel counts the threads that are runnable or waiting for a disk, and folds
that count into its average. We do the same for our own threads. We cannot count at the same
instant, so when jobs start or end we know only a range that the kernel's count of them lay in. From
that range we take what changes the owner's load least, so that our own comings and goings do not
look like theirs.
"""

import math
import os
import time
from contextlib import suppress
from typing import NamedTuple

from kuntur import _processes

_TICK_SECONDS = 5
_DECAY = 1884 / 2048  # for each tick: the kernel's EXP_1


class _Usage(NamedTuple):
    launcher: int | None
    time: float
    cpu_seconds: float  # of all its descendants, living or reaped
    active_threads: int


class Load:
    def __init__(self) -> None:
        self._total = 0.0
        self._ours = 0.0
        self._ticks_due = 0.0
        self._usage: _Usage | None = None

    def sample(self, launcher_pid: int | None) -> tuple[float, float]:
        """The one-minute load, and the part of it due to the launcher's descendants."""
        total, before = self._total, self._usage
        with suppress(OSError):
            total = os.getloadavg()[0]
        # Between the kernel's ticks its average stands still, and so must ours.
        if not before or total != self._total or time.monotonic() - before.time >= _TICK_SECONDS:
            self._usage = _measure(launcher_pid)
            if before:
                self._ours = self._share(total, before, self._usage)
            self._total = total
        return total, self._ours

    def _share(self, total: float, before: _Usage, after: _Usage) -> float:
        seconds = after.time - before.time
        counts: list[float] = sorted((before.active_threads, after.active_threads))
        if after.launcher == before.launcher and seconds > 0:
            busy_cores = min(
                (after.cpu_seconds - before.cpu_seconds) / seconds, os.cpu_count() or 1
            )
            if busy_cores > counts[1]:  # jobs ran unseen, between the two counts
                counts = [busy_cores, busy_cores]
        if_owner_is_steady = self._ours + total - self._total
        # An interval may hold a tick more than its length implies, but not time after time.
        elapsed = seconds / _TICK_SECONDS
        due = self._ticks_due + elapsed
        shares = {}
        for ticks in (max(math.floor(elapsed), 1), max(math.ceil(due), 1)):
            kept = _DECAY**ticks
            least, most = (self._ours * kept + count * (1 - kept) for count in counts)
            shares[ticks] = min(max(if_owner_is_steady, least), most)
        ticks = min(shares, key=lambda ticks: abs(shares[ticks] - if_owner_is_steady))
        self._ticks_due = min(max(due - ticks, -1), 0)
        return min(shares[ticks], total)


def _measure(launcher: int | None) -> _Usage:
    clock_ticks = active = 0
    for pid in _processes.with_descendants([launcher] if launcher else []):
        with suppress(OSError, IndexError):  # it has gone
            fields = _stat(f"/proc/{pid}")
            clock_ticks += int(fields[13]) + int(fields[14])  # the children that it has reaped
            if pid != launcher:
                clock_ticks += int(fields[11]) + int(fields[12])
                active += _active_threads(pid)
    return _Usage(launcher, time.monotonic(), clock_ticks / os.sysconf("SC_CLK_TCK"), active)


def _active_threads(pid: int) -> int:
    active = 0
    for thread in os.listdir(f"/proc/{pid}/task"):
        with suppress(OSError, IndexError):
            active += _stat(f"/proc/{pid}/task/{thread}")[0] in (b"R", b"D")
    return active


def _stat(folder: str) -> list[bytes]:
    """The fields after the command's name, of which the first is the state."""
    with open(f"{folder}/stat", "rb", buffering=0) as stat:
        return stat.readall().rpartition(b")")[2].split()
