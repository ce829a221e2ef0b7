"""How a job waits in the queue, and when it is held, released, run again or removed."""

from kuntur._errors import KunturError
from kuntur._job.states import HoldCode, JobStatus
from kuntur._submit.job import Attributes, Job
from kuntur._submit.sizes import amount
from kuntur.classad._expr import expression
from kuntur.classad._values import literal

_DEFAULT_RETRIES = 2
_EXPRESSIONS = {
    "on_exit_hold": "OnExitHold",
    "on_exit_hold_reason": "OnExitHoldReason",
    "on_exit_hold_subcode": "OnExitHoldSubCode",
    "periodic_hold": "PeriodicHold",
    "periodic_hold_reason": "PeriodicHoldReason",
    "periodic_hold_subcode": "PeriodicHoldSubCode",
    "periodic_release": "PeriodicRelease",
    "periodic_remove": "PeriodicRemove",
    "periodic_vacate": "PeriodicVacate",
    "leave_in_queue": "LeaveJobInQueue",
}
_DURATIONS = {
    "allowed_execute_duration": "AllowedExecuteDuration",
    "allowed_job_duration": "AllowedJobDuration",
    "job_lease_duration": "JobLeaseDuration",
    "job_max_vacate_time": "JobMaxVacateTime",
    "max_job_retirement_time": "MaxJobRetirementTime",
}
_LIMITS = {"max_idle": "JobMaterializeMaxIdle", "max_materialize": "JobMaterializeLimit"}


def status(job: Job) -> Attributes:
    if not job.boolean("hold", False):
        return {"JobStatus": str(JobStatus.IDLE.value)}
    return {
        "JobStatus": str(JobStatus.HELD.value),
        "HoldReason": literal("submitted on hold at user's request"),
        "HoldReasonCode": str(HoldCode.SUBMITTED_ON_HOLD.value),
    }


def priority(job: Job) -> Attributes:
    return {"JobPrio": str(job.integer("priority") or 0)}


def labels(job: Job) -> Attributes:
    names = {"batch_name": "JobBatchName", "description": "JobDescription"}
    return {name: literal(text) for key, name in names.items() if (text := job.unquoted(key))}


def notification(job: Job) -> Attributes:
    if job.unquoted("notification").lower() not in ("", "never"):
        job.warn("notification", "no mail is sent, so it is ignored", "watch the job's log instead")
    return {"JobNotification": "0"}


def limits(job: Job) -> Attributes:
    return {name: str(limit) for key, name in _LIMITS.items() if (limit := job.integer(key, 1))}


def conditions(job: Job) -> Attributes:
    return {"LeaveJobInQueue": "false"} | job.expressions(_EXPRESSIONS)


def durations(job: Job) -> Attributes:
    return {name: job.read(key, _seconds) for key, name in _DURATIONS.items() if job.text(key)}


def _seconds(text: str) -> str:
    try:
        return amount(text, None)
    except KunturError as error:
        error.remedy = "write seconds, such as 3600 or 2 * 3600"
        raise


def retries(job: Job) -> Attributes:
    most = job.integer("max_retries", 0)
    success = job.integer("success_exit_code")
    until = job.expression("retry_until")
    own = job.expression("on_exit_remove")
    if most is None and success is None and until is None:
        return {"OnExitRemove": own} if own else {}

    attributes = {"JobMaxRetries": str(_DEFAULT_RETRIES if most is None else most)}
    if success is not None:
        attributes["JobSuccessExitCode"] = str(success)
    if until and not expression(until).references:
        code = expression(until).evaluate()
        until = f"ExitCode =?= {code}" if type(code) is int else until
    reasons = [
        "NumJobCompletions > JobMaxRetries",
        f"ExitCode =?= {0 if success is None else 'JobSuccessExitCode'}",
        *(_operand(text) for text in (until, own) if text),
    ]
    longer = "retry_until" if len(until or "") > len(own or "") else "on_exit_remove"
    return attributes | {"OnExitRemove": job.extended(longer, " || ".join(reasons))}


def _operand(text: str) -> str:
    """Only the conditional operators bind more loosely than `||`."""
    return f"({text})" if "?" in text.replace("=?=", "") else text
