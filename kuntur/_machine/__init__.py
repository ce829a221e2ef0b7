"""What this machine has to offer, within the limits of the cgroup that we are in.

`root` stands for `/`, so that tests can supply their own /proc and /sys.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from kuntur._cgroups.folders import hierarchies, read

ROOT = Path("/")
_ARCHES = {"x86_64": "X86_64", "amd64": "X86_64", "i386": "INTEL", "i686": "INTEL"}


def cpus(root: Path = ROOT) -> int:
    """Whole cores that we may keep busy, and at least one."""
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    for folder in _cgroups("cpu", root):
        match _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:  # with no quota, the period is the only number
                limits.append(quota // period)
    return max(1, min(limits))


def memory_mb(root: Path = ROOT) -> int:
    total = re.search(r"^MemTotal:\s*(\d+) kB", read(root / "proc/meminfo"), re.MULTILINE)
    if total:
        limits = [int(total[1]) * 1024]
    else:
        limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder in _cgroups("memory", root):
        limits += _numbers(folder, "memory.max", "memory.high", "memory.limit_in_bytes")
        # On v1, this covers the ancestors that a container cannot see.
        inherited = re.findall(r"hierarchical_memory_limit (\d+)", read(folder / "memory.stat"))
        limits += map(int, inherited)
    return min(limits) >> 20


def free_disk_kb(path: Path) -> int:
    """The space open to an ordinary user where `path` is, or would be if it were made."""
    path = path.absolute()
    status = os.statvfs(next(folder for folder in (path, *path.parents) if os.path.exists(folder)))
    return status.f_bavail * status.f_frsize // 1024


def hostname() -> str:
    """The kernel's name for this machine, made safe for file names and ads. DNS is not asked."""
    return re.sub(r"[^A-Za-z0-9_.-]", "-", os.uname().nodename).strip(".-") or "localhost"


def arch() -> str:
    machine = os.uname().machine
    return _ARCHES.get(machine, machine)


def opsys() -> str:
    return os.uname().sysname.upper()


def _cgroups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of our cgroup and of its visible ancestors, under v1 and under v2."""
    for hierarchy in hierarchies(str(root).rstrip("/")):
        if controller in hierarchy.controllers or hierarchy.own.version == 2:
            yield from (Path(folder.path) for folder in hierarchy.ancestry(hierarchy.own))


def _numbers(folder: Path, *names: str) -> list[int]:
    """The numbers in these files. "max" and "-1", which mean no limit, are left out."""
    words = [word for name in names for word in read(folder / name).split()]
    return [int(word) for word in words if word.isdecimal()]
