"""What a job may use, and how each version of cgroups is told so."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kuntur._cgroups.folders import Folder, Folders, read

# v1 shows no limit as a number, and it is above this.
UNLIMITED = 1 << 60
_CPU_PERIOD = 100_000
_WEIGHT_PER_CORE = 100
_MOST_WEIGHT = 10_000
_PAGE = os.sysconf("SC_PAGE_SIZE")
_UNITS = "KMGT"


class Limits(NamedTuple):
    """Memory and swap are in bytes. None is no limit."""

    # The job is killed at the first. Past the second, it is the first to go in a shortage.
    hard_memory: int | None = None
    soft_memory: int | None = None
    # What the kernel reclaims from it last.
    protected_memory: int | None = None
    swap: int | None = None
    swappiness: int | None = None
    # The cores that it is weighted as, and the most that it may keep busy.
    cores: int | None = None
    most_cores: float | None = None
    processes: int | None = None
    # Any other files, with what to write in them.
    files: Mapping[str, str] = {}
    # Backfill runs only on cores that nothing beside it wants, and is the first to be killed.
    is_backfill: bool = False

    @property
    def allowed_swap(self) -> int | None:
        return 0 if self.swappiness == 0 else self.swap

    @property
    def may_overdraw(self) -> bool:
        soft, hard = self.soft_memory, self.hard_memory
        return soft is not None and (hard is None or hard > soft)


class Fault(NamedTuple):
    # The field of Limits that is not in force.
    limit: str
    reason: str


class _Setting(NamedTuple):
    limit: str
    folder: Folder
    file: str
    value: object


def controller_of(file: str) -> str:
    return file.partition(".")[0]


def apply(folders: Folders, limits: Limits) -> list[Fault]:
    """Each value is read back, since some kernels accept what they then ignore."""
    faults = []
    for setting in _settings(folders, limits):
        if isinstance(setting, Fault):
            faults.append(setting)
        elif reason := set_file(*setting[1:]):
            faults.append(Fault(setting.limit, reason))
    return faults


def set_file(folder: Folder, file: str, value: object) -> str:
    """Return what went wrong, if anything."""
    try:
        folder.write(file, value)
    except FileNotFoundError:
        return f"this kernel has no {file}"
    except OSError as error:
        return f"the kernel refuses {file} = {value}: {error.strerror}"
    found = folder.read(file)
    if found and not _shows(found.split(), str(value).split()):
        return f"the kernel ignores {file} = {value}, and shows {' '.join(found.split())[:100]}"
    return ""


def memory_limit_file(folder: Folder) -> str:
    return "memory.max" if folder.version == 2 else "memory.limit_in_bytes"


def _settings(folders: Folders, limits: Limits) -> Iterator[_Setting | Fault]:
    if memory := folders.get("memory"):
        if limits.hard_memory is not None:
            yield _Setting("hard_memory", memory, memory_limit_file(memory), limits.hard_memory)
        yield from (_memory_v2 if memory.version == 2 else _memory_v1)(memory, limits)
    if cpu := folders.get("cpu"):
        yield from _cpu(cpu, limits)
    elif limits.most_cores is not None:
        yield Fault("most_cores", "there is no cpu controller to cap a job's cores")
    if (pids := folders.get("pids")) and limits.processes is not None:
        yield _Setting("processes", pids, "pids.max", limits.processes)
    for file, value in limits.files.items():
        controller = controller_of(file)
        v2 = next((each for each in folders.values() if each.version == 2), None)
        if folder := v2 if controller == "cgroup" else folders.get(controller):
            yield _Setting("files", folder, file, value)
        else:
            yield Fault("files", f"there is no {controller} controller for {file}")


def _memory_v2(memory: Folder, limits: Limits) -> Iterator[_Setting | Fault]:
    if limits.protected_memory is not None:
        yield _Setting("protected_memory", memory, "memory.low", limits.protected_memory)
    swap = limits.allowed_swap
    if swap is not None and (memory.has("memory.swap.max") or has_swap()):
        yield _Setting("swap", memory, "memory.swap.max", swap)
    if limits.swappiness:
        reason = "cgroup v2 has no swappiness; a swap limit and CGROUP_LOW_MEMORY_LIMIT stand in"
        yield Fault("swappiness", reason)


def _memory_v1(memory: Folder, limits: Limits) -> Iterator[_Setting | Fault]:
    """Its soft limit is left alone, as recent kernels ignore it. The launcher has its own."""
    swappiness = 0 if limits.swap == 0 else limits.swappiness
    if swappiness is not None:
        yield _Setting("swappiness", memory, "memory.swappiness", swappiness)
    file = "memory.memsw.limit_in_bytes"
    if limits.swap is not None and limits.hard_memory is not None and memory.has(file):
        yield _Setting("swap", memory, file, limits.hard_memory + limits.swap)
    elif limits.swap and has_swap():
        lacks = "swap accounting" if limits.hard_memory else "a hard memory limit"
        yield Fault("swap", f"cgroup v1 cannot limit a job's swap without {lacks}")


def _cpu(cpu: Folder, limits: Limits) -> Iterator[_Setting]:
    if limits.is_backfill:
        # Before Linux 5.15 there is only the least weight.
        least = ("cpu.weight", 1) if cpu.version == 2 else ("cpu.shares", 2)
        yield _Setting("is_backfill", cpu, *(("cpu.idle", 1) if cpu.has("cpu.idle") else least))
    if limits.cores is not None:
        weight = min(_MOST_WEIGHT, _WEIGHT_PER_CORE * limits.cores)
        yield _Setting("cores", cpu, "cpu.weight" if cpu.version == 2 else "cpu.shares", weight)
    if limits.most_cores is not None:
        quota = max(1000, round(limits.most_cores * _CPU_PERIOD))
        if cpu.version == 2:
            yield _Setting("most_cores", cpu, "cpu.max", f"{quota} {_CPU_PERIOD}")
        else:
            yield _Setting("most_cores", cpu, "cpu.cfs_quota_us", quota)


def has_swap() -> bool:
    return read("/proc/swaps").count("\n") > 1


def _shows(found: list[str], written: list[str]) -> bool:
    """The kernel may add words of its own, and gives a size in bytes, rounded down to a page."""
    if set(written) <= set(found):
        return True
    size = re.fullmatch(rf"([0-9]{{1,30}})([{_UNITS}]?)", " ".join(written).upper())
    if not size:
        # It has its own way to write a list of cores or a device's limits.
        return bool(found)
    amount = int(size[1]) << 10 * (_UNITS.index(size[2]) + 1 if size[2] else 0)
    return found[:1] in ([str(amount)], [str(amount - amount % _PAGE)])
