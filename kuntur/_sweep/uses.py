"""What a job used, beside what it asked for."""

from typing import NamedTuple

from kuntur._job.states import JobStatus
from kuntur.classad._ad import Ad
from kuntur.classad._expr import stored_expression

ATTRIBUTES = (
    *("ResidentSetSize", "RequestMemory", "MemoryProvisioned"),
    *("CpusUsage", "RequestCpus", "CpusProvisioned"),
    *("DiskUsage", "RequestDisk", "DiskProvisioned"),
    *("GPUsAverageUsage", "RequestGPUs", "GPUsProvisioned"),
    *("JobCurrentStartDate", "LastRemoteWallClockTime"),
    *("AllowedExecuteDuration", "AllowedJobDuration"),
)
_KILOBYTES_PER_MB = 1024


class Use(NamedTuple):
    # None if the job has not run, or its use has not been measured.
    used: float | None
    # None if it asked for no limit.
    asked: float | None


class Uses(NamedTuple):
    """In MB, cores, seconds and GPUs. The time is that of the job's last run."""

    memory: Use
    cpus: Use
    seconds: Use
    disk: Use
    gpus: Use


def uses_of(job: Ad, now: float) -> Uses:
    limits = job.integer("AllowedExecuteDuration"), job.integer("AllowedJobDuration")
    seconds = seconds_run(job, now)
    # Until it runs, this is only the size of its inputs.
    disk = None if seconds is None else _megabytes(job.integer("DiskUsage"))
    return Uses(
        Use(peak_memory(job), _asked(job, "Memory")),
        Use(_average(job, "CpusUsage"), _asked(job, "Cpus")),
        Use(seconds, min(filter(None, limits), default=None)),
        Use(disk, _megabytes(_asked(job, "Disk") or 0)),
        Use(_average(job, "GPUsAverageUsage"), _asked(job, "GPUs")),
    )


def peak_memory(job: Ad) -> int | None:
    return _megabytes(job.integer("ResidentSetSize"))


def seconds_run(job: Ad, now: float) -> int | None:
    if not (started := job.integer("JobCurrentStartDate")):
        return None
    is_running = job.integer("JobStatus") == JobStatus.RUNNING
    return max(0, int(now) - started) if is_running else job.integer("LastRemoteWallClockTime")


def _average(job: Ad, name: str) -> float | None:
    return job.real(name) if name in job else None


def _asked(job: Ad, resource: str) -> int | None:
    """A formula, such as the default, follows the job's use. What it was given then says more."""
    text = job.text(f"Request{resource}") or "undefined"
    is_formula = not text.isdecimal() and stored_expression(text).references
    given = job.integer(f"{resource}Provisioned") if is_formula else 0
    return given or job.integer(f"Request{resource}") or None


def _megabytes(kilobytes: int) -> int | None:
    return -(-kilobytes // _KILOBYTES_PER_MB) or None
