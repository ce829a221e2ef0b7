"""What runs use: in their jobs' ads, and in sums."""

from kuntur.classad._ad import Ad
from kuntur.v1.execution_pb2 import Usage

# What schedds add up of runs. Each is cores, GPUs or MB, times seconds.
FIGURES = (
    *("cpus_requested", "gpus_requested", "memory_requested"),
    *("cpus_held", "gpus_held", "memory_held"),
    *("cpus_used", "memory_peak", "gpus_used"),
    # Of what was held, the part whose use is known.
    "gpus_measured",
)
_GROWTH_WORTH_AN_EVENT = 1.1


def note_progress(job: Ad, usage: Usage) -> bool:
    """Return whether the job's memory has grown enough to tell its log."""
    cpu = usage.user_seconds + usage.system_seconds
    job.update(
        RemoteUserCpu=round(usage.user_seconds, 3),
        RemoteSysCpu=round(usage.system_seconds, 3),
        # A run of a few milliseconds is timed too roughly, and would seem to use dozens of cores.
        CpusUsage=round(cpu / max(usage.wall_seconds, 0.1), 3),
    )
    if usage.HasField("gpu_seconds"):
        job.set("GPUsAverageUsage", round(usage.gpu_seconds / max(usage.wall_seconds, 1), 3))
    if usage.disk_kb:
        job.set("DiskUsage", max(usage.disk_kb, job.integer("DiskUsage")))
    if usage.peak_swap_kb:
        job.set("SwapUsage", max(-(-usage.peak_swap_kb // 1024), job.integer("SwapUsage")))
    if usage.peak_processes:
        job.set("NumPids", usage.peak_processes)
    peak = usage.peak_memory_kb
    if peak <= job.integer("ResidentSetSize"):
        return False
    job.set("ResidentSetSize", peak)
    job.set_text("MemoryUsage", "((ResidentSetSize + 1023) / 1024)")
    grown = peak > job.integer("ImageSize") * _GROWTH_WORTH_AN_EVENT
    if grown:
        job.set("ImageSize", peak)
    return grown


def note_resumed(job: Ad, now: float) -> None:
    if since := job.integer("LastSuspensionTime"):
        total = job.integer("CumulativeSuspensionTime") + max(0, int(now) - since)
        job.update(LastSuspensionTime=0, CumulativeSuspensionTime=total)


def note_end(job: Ad, usage: Usage, now: float) -> None:
    note_resumed(job, now)
    wall = float(max(0, int(now) - job.integer("JobCurrentStartDate")))
    note_progress(job, usage)
    job.set("LastRemoteWallClockTime", wall)
    additions = {
        "RemoteWallClockTime": wall,
        "CumulativeSlotTime": wall * job.integer("CpusProvisioned"),
        "CumulativeRemoteUserCpu": usage.user_seconds,
        "CumulativeRemoteSysCpu": usage.system_seconds,
        "BytesSent": usage.bytes_out,
        "BytesRecvd": usage.bytes_in,
    }
    job.update(
        **{name: round(job.real(name) + more, 3) for name, more in additions.items() if more}
    )
