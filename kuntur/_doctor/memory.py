"""Whether the memory that is offered exists, and whether jobs can be kept out of swap."""

from collections.abc import Iterator
from pathlib import Path

from kuntur._cgroups.folders import hierarchies, read
from kuntur._cgroups.limits import memory_limit_file
from kuntur._config.knobs import MasterSettings, StartdSettings
from kuntur._doctor import boot
from kuntur._doctor.findings import Finding, advice, ok
from kuntur._doctor.patient import Patient
from kuntur._machine import memory_mb

_SWAP_FILES = {1: "memory.memsw.limit_in_bytes", 2: "memory.swap.max"}


def sizes(patient: Patient) -> Iterator[Finding]:
    if "STARTD" not in patient.configured(MasterSettings)[0].daemon_list:
        return
    settings, config = patient.configured(StartdSettings)
    offered, limit = settings.memory, settings.all_jobs_memory_limit
    machine = memory_mb(Path(patient.root or "/"))
    if slot := patient.slot:
        names = ("TotalMemory", "AllJobsMemoryLimit", "DetectedMemory")
        offered, limit, machine = (slot.integer(name) for name in names)

    def excess(knob: str, size: int, what: str, most: int, effect: str) -> Finding:
        at = f"{place}: " if (place := config.origin(knob)) else ""
        text = f"{at}{knob} is {size} MB, over {what} {most} MB, so {effect}"
        return advice(text, f"lower {knob}, or remove it to have the default")

    requeued = "jobs within their requests may be killed and requeued"
    if offered > min(limit, machine):
        what = "the machine's" if offered > machine else "ALL_JOBS_MEMORY_LIMIT's"
        yield excess("MEMORY", offered, what, machine if offered > machine else limit, requeued)
    if limit > machine:
        effect = "nothing is kept for the daemons"
        yield excess("ALL_JOBS_MEMORY_LIMIT", limit, "the machine's", machine, effect)
    if offered <= limit <= machine:
        yield ok(f"{offered} MB of {machine} are offered, and all jobs are limited to {limit}")


def swap(patient: Patient) -> Iterator[Finding]:
    root = patient.root
    devices = read(f"{root}/proc/swaps").splitlines()[1:]
    megabytes = sum(int(line.split()[-3]) for line in devices) >> 10
    if not devices:
        yield ok("there is no swap")
    elif (is_accounted := _is_swap_accounted(root)) is False:
        without = "swapaccount=0" if "0" in boot.options(root, "swapaccount") else ""
        yield advice(
            f"the kernel does not account for the {megabytes} MB of swap, so a job's use of it "
            "cannot be limited",
            boot.how_to_boot_with(root, "swapaccount=1", without),
        )
    else:
        accounted = ", which the kernel accounts for" if is_accounted else ""
        yield ok(f"there are {megabytes} MB of swap{accounted}")


def _is_swap_accounted(root: str) -> bool | None:
    """None if no cgroup has the memory controller. v2's root has none of its files."""
    for hierarchy in hierarchies(root):
        ancestry = [*hierarchy.ancestry(hierarchy.own)]
        for folder in (*ancestry, *ancestry[-1].children()):
            if folder.has(memory_limit_file(folder)):
                return folder.has(_SWAP_FILES[folder.version])
    return None
