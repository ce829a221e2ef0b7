"""Tables of jobs, and the lines that count them."""

from collections.abc import Iterable

from kuntur._analysis.batches import by_status
from kuntur._cli.listing.table import (
    Column,
    date_column,
    duration,
    number_column,
    text_column,
)
from kuntur._cli.listing.views import ID_COLUMN, job_id
from kuntur._job.states import JobStatus
from kuntur._job.words import COMMAND_ATTRIBUTES, command_line
from kuntur.classad._ad import Ad

_LETTERS = {
    JobStatus.IDLE.value: "I",
    JobStatus.RUNNING.value: "R",
    JobStatus.REMOVED.value: "X",
    JobStatus.COMPLETED.value: "C",
    JobStatus.HELD.value: "H",
}
_UNIVERSES = {5: "Vanilla", 7: "Scheduler", 12: "Local"}
_COUNTED = ("completed", "removed", "idle", "running", "held")


def _megabytes(job: Ad) -> str:
    return f"{job.real('MemoryUsage', job.real('ImageSize') / 1024):.1f}"


def _hold_code(job: Ad) -> str:
    code, subcode = job.integer("HoldReasonCode"), job.integer("HoldReasonSubCode")
    return f"{code:4}/{subcode}" if subcode else f"{code:4}"


_OWNER = text_column("OWNER", "Owner", 14)
_SUBMITTED = date_column("SUBMITTED", "QDate")
_STATE = Column[Ad]("ST", lambda job: _LETTERS.get(job.integer("JobStatus"), "?"), "JobStatus")
_COMMAND = Column("CMD", command_line, " ".join(COMMAND_ATTRIBUTES), elastic=True)


def _latest_run(now: float) -> Column[Ad]:
    def cell(job: Ad) -> str:
        if job.integer("JobStatus") == JobStatus.RUNNING:
            return duration(int(now) - job.integer("JobCurrentStartDate", int(now)))
        return duration(job.integer("LastRemoteWallClockTime", job.integer("RemoteWallClockTime")))

    reads = "JobStatus JobCurrentStartDate LastRemoteWallClockTime RemoteWallClockTime"
    return Column("RUN_TIME", cell, reads, 12, right=True)


def queue_columns(now: float) -> list[Column[Ad]]:
    return [
        ID_COLUMN,
        _OWNER,
        _SUBMITTED,
        _latest_run(now),
        _STATE,
        Column("PRI", lambda job: str(job.integer("JobPrio")), "JobPrio"),
        Column("SIZE", _megabytes, "MemoryUsage ImageSize", right=True),
        _COMMAND,
    ]


def running_columns(now: float) -> list[Column[Ad]]:
    host = text_column("HOST(S)", "RemoteHost", elastic=True)
    return [ID_COLUMN, _OWNER, _SUBMITTED, _latest_run(now), host]


HELD_COLUMNS: list[Column[Ad]] = [
    ID_COLUMN,
    _OWNER,
    date_column("HELD_SINCE ", "EnteredCurrentStatus"),
    Column("CODE/SUB", _hold_code, "HoldReasonCode HoldReasonSubCode"),
    text_column("HOLD_REASON", "HoldReason", elastic=True),
]

IDLE_COLUMNS: list[Column[Ad]] = [
    ID_COLUMN,
    _OWNER,
    Column("UNIVERSE", lambda job: _UNIVERSES.get(job.integer("JobUniverse"), "?"), "JobUniverse"),
    number_column("CPUS", "RequestCpus", 5),
    number_column("MEMORY", "RequestMemory"),
    Column("STARTS", lambda job: str(job.integer("NumJobStarts")), "NumJobStarts", right=True),
    text_column("LAST_HOST", "LastRemoteHost", elastic=True),
]

HISTORY_COLUMNS: list[Column[Ad]] = [
    Column(" ID", job_id, ID_COLUMN.reads, 12),
    _OWNER,
    _SUBMITTED,
    Column(
        "RUN_TIME",
        lambda job: duration(job.integer("RemoteWallClockTime")),
        "RemoteWallClockTime",
        12,
        right=True,
    ),
    _STATE,
    date_column("COMPLETED", "CompletionDate", "EnteredCurrentStatus"),
    _COMMAND,
]


def total_line(whose: str, jobs: Iterable[Ad]) -> str:
    counts = by_status(jobs)
    parts = ", ".join(f"{counts[JobStatus[word.upper()]]} {word}" for word in _COUNTED)
    # No job has the status "suspended", but scripts expect the field.
    return f"Total for {whose}: {counts.total()} jobs; {parts}, 0 suspended\n"
