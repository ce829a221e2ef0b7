"""What became of a job, in a word or two."""

from enum import Enum

from kuntur._client.tally import bad_exit
from kuntur._job.ending import exit_status
from kuntur._job.states import HoldCode, JobStatus, Outgrown, has_outgrown_memory
from kuntur.classad._ad import Ad

ATTRIBUTES = (
    *("JobStatus", "ExitCode", "ExitBySignal", "ExitSignal", "JobSuccessExitCode"),
    *("HoldReason", "HoldReasonCode", "HoldReasonSubCode", "RemoveReason"),
)


class Outcome(Enum):
    DONE = "done"
    EXITED = "exit"
    KILLED = "signal"
    OUT_OF_MEMORY = "held: memory"
    OUT_OF_DISK = "held: disk"
    OUT_OF_TIME = "held: time"
    HELD = "held"
    REMOVED = "removed"
    RUNNING = "running"
    IDLE = "idle"
    # Submitted with `hold = true`, so it has not been tried.
    ON_HOLD = "on hold"
    # It has been rerun, and max_idle or max_materialize keeps the new job out of sight.
    WAITING = "waiting"

    @property
    def is_pending(self) -> bool:
        return self in (Outcome.RUNNING, Outcome.IDLE, Outcome.ON_HOLD, Outcome.WAITING)

    @property
    def is_failure(self) -> bool:
        return self is not Outcome.DONE and not self.is_pending


def outcome_of(job: Ad) -> Outcome:
    match job.integer("JobStatus"):
        case JobStatus.COMPLETED:
            if not bad_exit(job):
                return Outcome.DONE
            return Outcome.KILLED if exit_status(job) < 0 else Outcome.EXITED
        case JobStatus.HELD:
            return _hold(job.integer("HoldReasonCode"), job.integer("HoldReasonSubCode"))
        case JobStatus.REMOVED:
            return Outcome.REMOVED
        case JobStatus.RUNNING:
            return Outcome.RUNNING
    return Outcome.IDLE


def _hold(code: int, subcode: int) -> Outcome:
    if has_outgrown_memory(code, subcode):
        return Outcome.OUT_OF_MEMORY
    if (code, subcode) == (HoldCode.JOB_OUT_OF_RESOURCES, Outgrown.DISK):
        return Outcome.OUT_OF_DISK
    if code in (HoldCode.JOB_DURATION_EXCEEDED, HoldCode.JOB_EXECUTE_EXCEEDED):
        return Outcome.OUT_OF_TIME
    return Outcome.ON_HOLD if code == HoldCode.SUBMITTED_ON_HOLD else Outcome.HELD
