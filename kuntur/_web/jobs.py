"""One job: its row in a list, its timeline, and its use against its request."""

from collections.abc import Iterator
from typing import NamedTuple

from kuntur._analysis.groups import WAIT_ATTRIBUTES
from kuntur._client.ids import ID_ATTRIBUTES, job_id
from kuntur._client.tally import bad_exit
from kuntur._job import dags
from kuntur._job.ending import ending_of
from kuntur._job.states import JobStatus
from kuntur._job.submitters import submitter_of
from kuntur._job.waiting import Wait
from kuntur._job.words import COMMAND_ATTRIBUTES, command_line
from kuntur._web.paging import Json
from kuntur._web.queue import key_of
from kuntur.classad._ad import Ad
from kuntur.classad._values import plain_value

OUTCOME = ("JobStatus", "ExitCode", "ExitBySignal", "ExitSignal", "JobSuccessExitCode")
# Nothing is ever asked for whole, so no job's environment is.
ROW_ATTRIBUTES = (
    *ID_ATTRIBUTES,
    *OUTCOME,
    *WAIT_ATTRIBUTES,
    *COMMAND_ATTRIBUTES,
    *("Owner", "JobBatchName", "HoldReason", "RemoveReason", "RemoteHost", "EnteredCurrentStatus"),
    *(dags.NODE, dags.TOTAL),
)
ATTRIBUTES = (
    *ROW_ATTRIBUTES,
    *("User", "AccountingGroup", "Iwd", "JobPrio", "LastRemoteHost", "NumJobStarts", "NumHolds"),
    *("QDate", "JobStartDate", "JobCurrentStartDate", "JobCurrentStartExecutingDate"),
    *("LastRemoteWallClockTime", "LastSuspensionTime"),
    *("LastVacateTime", "VacateReason", "LastHoldReason", dags.MANAGER),
    *("RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs"),
    *("CpusUsage", "MemoryUsage", "DiskUsage"),
    *("CpusProvisioned", "MemoryProvisioned", "DiskProvisioned"),
)


class Moment(NamedTuple):
    time: int
    what: str
    # The state that it begins, or "" if nothing follows.
    state: str


def state_of(job: Ad) -> str:
    match job.integer("JobStatus"):
        case JobStatus.RUNNING:
            return "running"
        case JobStatus.HELD:
            return "held"
        case JobStatus.REMOVED:
            return "removed"
        case JobStatus.COMPLETED:
            return "failed" if bad_exit(job) else "done"
    return "idle"


def note_on(job: Ad) -> str:
    """Why it is in its state, or where it runs."""
    match state_of(job):
        case "idle":
            return wait.reason if (wait := Wait.from_ad(job)) else ""
        case "running":
            return f"on {job.string('RemoteHost') or 'the submit machine'}"
        case "held":
            return job.string("HoldReason")
        case "removed":
            return job.string("RemoveReason")
    return ending_of(job)


def job_row(job: Ad, schedd: str) -> Json:
    return {
        "schedd": schedd,
        "id": str(job_id(job)),
        "owner": job.string("Owner"),
        "batch": job.string("JobBatchName"),
        "node": job.string(dags.NODE),
        "dag": job.integer("ClusterId") if dags.TOTAL in job else None,
        "command": command_line(job),
        "state": state_of(job),
        "since": job.integer("EnteredCurrentStatus"),
        "note": note_on(job),
    }


def job_details(job: Ad, schedd: str) -> Json:
    return {
        **job_row(job, schedd),
        "batchKey": key_of(job),
        "manager": job.integer(dags.MANAGER),
        "submitter": submitter_of(job),
        "executable": job.string("Cmd"),
        "arguments": job.string("Arguments") or job.string("Args"),
        "folder": job.string("Iwd"),
        "priority": job.integer("JobPrio"),
        "starts": job.integer("NumJobStarts"),
        "lastHold": job.string("LastHoldReason"),
        "timeline": [moment._asdict() for moment in timeline(job)],
        "use": list(_use(job)),
    }


def timeline(job: Ad) -> list[Moment]:
    """From the ad, which keeps the start of the first run and the whole of the latest."""
    moments: list[Moment] = []
    for moment in _moments(job):
        # Times are cut to whole seconds, and some are a machine's own.
        moments.append(moment._replace(time=max(moment.time, moments[-1].time if moments else 0)))
    return moments


def _moments(job: Ad) -> Iterator[Moment]:
    state, since = state_of(job), job.integer("EnteredCurrentStatus")
    yield Moment(job.integer("QDate"), "Submitted", "idle")
    if began := job.integer("JobCurrentStartDate"):
        if (first := job.integer("JobStartDate", began)) < began:
            yield Moment(first, "First given a slot", "earlier")
        host = job.string("RemoteHost") or job.string("LastRemoteHost") or "the submit machine"
        yield Moment(began, f"Sent to {host}", "starting")
        if executing := job.integer("JobCurrentStartExecutingDate"):
            yield Moment(executing, "Started", "running")
        if suspended := job.integer("LastSuspensionTime"):
            yield Moment(suspended, "Suspended", "suspended")
        if state == "running":
            return
        if (vacated := job.integer("LastVacateTime")) >= began and state not in ("done", "failed"):
            if vacated < since or state == "idle":
                yield Moment(vacated, f"Stopped: {job.string('VacateReason')}", "stopped")
        elif (ended := began + job.integer("LastRemoteWallClockTime")) < since:
            yield Moment(ended, "Its run ended", "stopped")
    if state == "idle" and (began or job.integer("NumHolds")):
        yield Moment(since, "Idle again", "idle")
    elif state == "held":
        yield Moment(since, f"Held: {note_on(job)}", "held")
    elif state == "removed":
        yield Moment(since, f"Removed: {note_on(job)}", "")
    elif state in ("done", "failed"):
        yield Moment(since, f"Completed: it {note_on(job)}", "")


def _use(job: Ad) -> Iterator[Json]:
    """Sizes are in megabytes. Until a run has been measured, DiskUsage is only submit's guess."""
    is_measured = "CpusUsage" in job and job.integer("NumJobStarts") > 0
    for name, scale in (("Cpus", 1), ("Memory", 1), ("Disk", 1024), ("GPUs", 1)):
        used = job.real(f"{name}Usage", -1) / scale if is_measured else -1
        asked = job.real(f"Request{name}")
        # A formula, as the default is, follows the use. What the run was given does not.
        if is_measured and plain_value(job.text(f"Request{name}") or "0") is None:
            asked = job.real(f"{name}Provisioned", asked)
        if asked > 0:
            yield {"name": name, "asked": asked / scale, "used": used if used >= 0 else None}
