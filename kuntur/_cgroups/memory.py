"""What a memory cgroup holds, and whose limit it was that killed a process in it."""

import os
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

from kuntur._cgroups.folders import Folder, read


class MemoryUse(NamedTuple):
    """In bytes."""

    # What cannot be dropped: anonymous and shared memory.
    own: int = 0
    cache: int = 0
    swap: int = 0


class Oom(Enum):
    AT_OWN_LIMIT = auto()
    # Of all jobs together, of a cgroup above, or of the machine.
    AT_OUTER_LIMIT = auto()


def memory_use(folder: Folder) -> MemoryUse:
    stat = folder.table("memory.stat")
    if folder.version == 2:
        anonymous, files, shared = (stat.get(name, 0) for name in ("anon", "file", "shmem"))
        swap = folder.number("memory.swap.current") or 0
    else:
        names = ("total_rss", "total_cache", "total_shmem", "total_swap")
        anonymous, files, shared, swap = (stat.get(name, 0) for name in names)
    return MemoryUse(anonymous + shared, files - shared, swap)


def peak_with_cache(folder: Folder) -> int | None:
    """v2 has it from Linux 5.19."""
    return folder.number("memory.peak" if folder.version == 2 else "memory.max_usage_in_bytes")


def stalled_share(folder: Folder | None) -> float:
    """How much of the last 10 s all its processes waited for memory. v1 has only the machine's."""
    text = folder.read("memory.pressure") if folder else ""
    percent = (text or read("/proc/pressure/memory")).partition("full avg10=")[2].partition(" ")[0]
    return float(percent or 0) / 100


class OomCounter:
    """On v1, how often a cgroup or one above it has run out. Nothing else tells which it was."""

    def __init__(self, folder: Folder) -> None:
        self._count = 0
        self._event = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        try:
            control = os.open(f"{folder.path}/memory.oom_control", os.O_RDONLY)
            try:
                folder.write("cgroup.event_control", f"{self._event} {control}")
            finally:
                os.close(control)
        except OSError:
            self.close()
            raise

    def read(self) -> int:
        with suppress(BlockingIOError):
            self._count += os.eventfd_read(self._event)
        return self._count

    def close(self) -> None:
        os.close(self._event)


class OomWatch:
    def __init__(self, folder: Folder, outer: OomCounter | None) -> None:
        """`outer` is the parent's, on v1."""
        self._folder = folder
        self._outer = outer
        self._outer_before = outer.read() if outer else 0
        self._counter = OomCounter(folder) if outer else None
        if folder.version == 2:
            with suppress(OSError):  # Without it, the launcher kills the rest.
                folder.write("memory.oom.group", 1)

    def check(self) -> Oom | None:
        """Whether the kernel has killed a process. An exit status would not tell."""
        if self._folder.version == 2:
            events = self._folder.table("memory.events")
            if not events.get("oom_kill"):
                return None
            if (self._folder.table("memory.events.local") or events).get("oom"):
                return Oom.AT_OWN_LIMIT
            # Otherwise it was a limit that the job itself set, in a cgroup of its own.
            return None if events.get("oom") else Oom.AT_OUTER_LIMIT
        # A kill counts only in the victim's own cgroup, which may be one that the job made.
        folders = self._folder.with_descendants()
        killed_in = [each for each in folders if each.table("memory.oom_control").get("oom_kill")]
        if not (killed_in and self._counter and self._outer):
            return None
        if self._counter.read() > self._outer.read() - self._outer_before:
            return Oom.AT_OWN_LIMIT
        return Oom.AT_OUTER_LIMIT if self._folder in killed_in else None

    def close(self) -> None:
        if self._counter:
            self._counter.close()
