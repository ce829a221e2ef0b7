"""Why a job is held, in words that tell its owner what to do."""

import errno
import os
import signal

from kuntur._cgroups.limits import Limits
from kuntur._job import ladder
from kuntur._job.states import HoldCode, Outgrown
from kuntur._job.submit_lines import lines_of
from kuntur._job.urls import without_secrets
from kuntur._launcher.messages import Excess, Failed, Start
from kuntur._text import printable
from kuntur.classad._ad import Ad
from kuntur.v1.execution_pb2 import Ended

_STEPS = {
    "ids": (HoldCode.FAILED_TO_CREATE_PROCESS, "take the user and group ids"),
    "folder": (HoldCode.IWD_ERROR, "enter the job's folder"),
    "stdin": (HoldCode.UNABLE_TO_OPEN_INPUT, "read the input file"),
    "stdout": (HoldCode.UNABLE_TO_OPEN_OUTPUT, "write the output file"),
    "stderr": (HoldCode.UNABLE_TO_OPEN_OUTPUT, "write the error file"),
    "executable": (HoldCode.FAILED_TO_CREATE_PROCESS, "run"),
}
EXEC_HINTS = {
    errno.ENOENT: "check that it exists there, and so does the interpreter on its #! line",
    errno.ENOEXEC: "start a script with a line such as #!/bin/sh, or build for this machine",
    errno.EACCES: "check its execute bit, and that of the interpreter on its #! line",
    errno.E2BIG: "shorten its arguments and environment",
}


def hold(code: HoldCode, subcode: int, reason: str) -> Ended.Hold:
    reason = printable(without_secrets(reason))
    return Ended.Hold(code=code, subcode=subcode, reason=reason[0].upper() + reason[1:])


def could_not_start(failed: Failed, start: Start, command: str, slot: str) -> Ended.Hold:
    code, doing = _STEPS[failed.step]
    is_exec = failed.step == "executable"
    path = command if is_exec else getattr(start, failed.step)
    hint = f"; {EXEC_HINTS[failed.errno]}" if is_exec and failed.errno in EXEC_HINTS else ""
    reason = f"cannot {doing} {path} on {slot}: {os.strerror(failed.errno)}{hint}"
    return hold(code, failed.errno, reason)


def took_too_much(excess: Excess, job: Ad, slot: Ad, limits: Limits, peak_kb: int) -> Ended.Hold:
    code, where, peak = HoldCode.JOB_OUT_OF_RESOURCES, slot.string("Name"), -(-peak_kb // 1024)
    if excess == Excess.PROCESSES:
        reason = f"job went over its limit of {limits.processes} processes on {where}"
        return hold(code, Outgrown.PROCESSES, f"{reason}; start fewer at a time")
    if excess == Excess.OWN_MEMORY:
        # An admin's own file may have set the limit.
        limit = f" of {limits.hard_memory >> 20} MB" if limits.hard_memory else ""
        reason = f"job went over its memory limit{limit} on {where}, with a peak of {peak} MB"
    else:
        reason = (
            f"job was over its soft memory limit of {(limits.soft_memory or 0) >> 20} MB, with a "
            f"peak of {peak} MB, when {where} ran short of memory"
        )
    # The schedd names a ladder's line, if it is the ladder that has run out.
    remedy = "raise it" if ladder.line(job) else _raise(job, "request_memory")
    return hold(code, Outgrown.MEMORY, f"{reason}; {remedy}")


def over_disk(job: Ad, slot: Ad, most_kb: int, used_kb: int) -> Ended.Hold:
    reason = (
        f"job went over its disk limit of {-(-most_kb // 1024)} MB on {slot.string('Name')}, "
        f"with {-(-used_kb // 1024)} MB; {_raise(job, 'request_disk')}"
    )
    return hold(HoldCode.JOB_OUT_OF_RESOURCES, Outgrown.DISK, reason)


def shortage(slot: Ad) -> str:
    return f"{slot.string('Name')} ran short of memory, through no fault of the job's"


def _raise(job: Ad, key: str) -> str:
    for line in lines_of(job):
        if line.attribute == key.replace("_", ""):
            return f"raise {line.cited}"
    return f"add a larger {key} to the submit file"


def missing(names: list[str]) -> str:
    shown = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
    return f"the job did not make {shown}, which transfer_output_files lists"


def after_crash(how: Ended.Exit, complaint: str, problem: str) -> str:
    """A crash is the real cause of what followed it, so it comes first."""
    if how.signal:
        crash = f"killed by signal {how.signal} ({signal.strsignal(how.signal)})"
    elif how.code:
        crash = f"exited with code {how.code}"
    else:
        return problem
    return f"{crash}: {complaint}; then {problem}" if complaint else f"{crash}; then {problem}"
