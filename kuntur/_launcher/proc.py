"""What /proc says of processes. Of one that has gone, it says nothing."""

import os

from kuntur._cgroups.folders import read
from kuntur._processes import with_descendants

_TICKS = os.sysconf("SC_CLK_TCK")


def kilobytes(path: str) -> dict[str, int]:
    lines = (line.split() for line in read(path).split("\n") if line.endswith(" kB"))
    return {words[0].rstrip(":"): int(words[1]) for words in lines if words[1].isdecimal()}


def stat_fields(pid: int) -> list[str]:
    """Those after its name: its state, parent, group, session and so on."""
    return read(f"/proc/{pid}/stat").rpartition(")")[2].split()


def cpu_seconds(pids: list[int]) -> tuple[float, float]:
    """Theirs, and that of the children whom they have waited for."""
    user = system = 0
    for pid in pids:
        if ticks := [*map(int, stat_fields(pid)[11:15])]:
            user, system = user + ticks[0] + ticks[2], system + ticks[1] + ticks[3]
    return user / _TICKS, system / _TICKS


def has_variable(pid: int, assignment: str) -> bool:
    return assignment in read(f"/proc/{pid}/environ").split("\0")


def groups_of_session(leader: int) -> set[int]:
    """Its own group, and those of its descendants that have not left its session."""
    found = (stat_fields(pid)[2:4] for pid in with_descendants([leader]))
    return {leader, *(int(ids[0]) for ids in found if ids[1:] == [str(leader)])}
