"""Why a job is held, in words that tell its owner what to do."""

import errno
import os
import signal

from kuntur._job.states import HoldCode
from kuntur._launcher.messages import Failed, Start
from kuntur._text import printable
from kuntur.v1.execution_pb2 import Ended

_STEPS = {
    "folder": (HoldCode.IWD_ERROR, "enter the job's folder"),
    "stdin": (HoldCode.UNABLE_TO_OPEN_INPUT, "read the input file"),
    "stdout": (HoldCode.UNABLE_TO_OPEN_OUTPUT, "write the output file"),
    "stderr": (HoldCode.UNABLE_TO_OPEN_OUTPUT, "write the error file"),
    "executable": (HoldCode.FAILED_TO_CREATE_PROCESS, "run"),
}
_EXEC_HINTS = {
    errno.ENOENT: "check that it exists there, and so does the interpreter on its #! line",
    errno.ENOEXEC: "start a script with a line such as #!/bin/sh, or build for this machine",
    errno.EACCES: "check its execute bit, and that of the interpreter on its #! line",
    errno.E2BIG: "shorten its arguments and environment",
}


def hold(code: HoldCode, subcode: int, reason: str) -> Ended.Hold:
    reason = printable(reason)
    return Ended.Hold(code=code, subcode=subcode, reason=reason[0].upper() + reason[1:])


def could_not_start(failed: Failed, start: Start, command: str, slot: str) -> Ended.Hold:
    code, doing = _STEPS[failed.step]
    is_exec = failed.step == "executable"
    path = command if is_exec else getattr(start, failed.step)
    hint = f"; {_EXEC_HINTS[failed.errno]}" if is_exec and failed.errno in _EXEC_HINTS else ""
    reason = f"cannot {doing} {path} on {slot}: {os.strerror(failed.errno)}{hint}"
    return hold(code, failed.errno, reason)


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
