"""What a job's own expressions, and the site's, say should become of it."""

from collections.abc import Iterator
from typing import NamedTuple

from kuntur._config.knobs import ScheddSettings
from kuntur._job.states import HoldCode, JobStatus
from kuntur.classad._ad import Ad
from kuntur.classad._expr import stored_expression
from kuntur.daemons.schedd.actions import Action, Verdict

_LIMITS = (
    ("AllowedJobDuration", "JobCurrentStartDate", HoldCode.JOB_DURATION_EXCEEDED, "job"),
    (
        "AllowedExecuteDuration",
        "JobCurrentStartExecutingDate",
        HoldCode.JOB_EXECUTE_EXCEEDED,
        "execute",
    ),
)
_PERIODIC = (
    (Action.HOLD, "Hold", {JobStatus.IDLE, JobStatus.RUNNING}),
    (Action.RELEASE, "Release", {JobStatus.HELD}),
    (Action.REMOVE, "Remove", set(JobStatus) - {JobStatus.REMOVED}),
    (Action.VACATE, "Vacate", {JobStatus.RUNNING}),
)


class _Rule(NamedTuple):
    source: str
    code: HoldCode
    condition: str | None
    reason: str | None
    subcode: str | None

    def verdict(self, action: Action, job: Ad) -> Verdict | None:
        if self.condition is None or not (condition := stored_expression(self.condition)).is_true(
            job
        ):
            return None
        reason = stored_expression(self.reason).evaluate(job) if self.reason else None
        subcode = stored_expression(self.subcode).evaluate(job) if self.subcode else None
        if not (isinstance(reason, str) and reason):
            reason = f"The {self.source} expression '{condition.old_text}' evaluated to TRUE"
        return Verdict(action, reason, self.code, subcode if type(subcode) is int else 0)


def on_exit(job: Ad) -> Verdict | None:
    """A hold, a vacate to run the job again, or None if it is done."""
    if held := _own_rule(job, "OnExitHold").verdict(Action.HOLD, job):
        return held
    # Undefined lets the job go, as it does when there is no expression.
    if job.evaluate("OnExitRemove") in (False, 0):
        text = stored_expression(job.text("OnExitRemove") or "").old_text
        reason = f"The job attribute OnExitRemove expression '{text}' evaluated to FALSE"
        return Verdict(Action.VACATE, reason)
    return None


def periodic(job: Ad, status: JobStatus, site: ScheddSettings, now: float) -> Verdict | None:
    return next(filter(None, _periodic_verdicts(job, status, site, now)), None)


def _periodic_verdicts(
    job: Ad, status: JobStatus, site: ScheddSettings, now: float
) -> Iterator[Verdict | None]:
    if status is JobStatus.RUNNING:
        for limit, since, code, what in _LIMITS:
            allowed = job.integer(limit)
            if 0 < allowed < now - job.real(since, now):
                span = f"{allowed // 86400}+" if allowed >= 86400 else ""
                span += f"{allowed // 3600 % 24:02}:{allowed // 60 % 60:02}:{allowed % 60:02}"
                reason = f"The job exceeded allowed {what} duration of {span}"
                yield Verdict(Action.HOLD, reason, code)
        # The stored figure counts only the runs that have ended.
        so_far = job.real("RemoteWallClockTime") + int(now - job.real("JobCurrentStartDate", now))
        job = Ad((), job)
        job.set("RemoteWallClockTime", so_far)
    for action, word, statuses in _PERIODIC:
        if status not in statuses:
            continue
        if action is Action.RELEASE and job.integer("HoldReasonCode") == HoldCode.USER_REQUEST:
            continue
        if f"Periodic{word}" in job:
            yield _own_rule(job, f"Periodic{word}").verdict(action, job)
        knob = f"system_periodic_{word.lower()}"
        if condition := getattr(site, knob):
            extras = (getattr(site, f"{knob}_{part}", None) for part in ("reason", "subcode"))
            rule = _Rule(f"system macro {knob.upper()}", HoldCode.SYSTEM_POLICY, condition, *extras)
            yield rule.verdict(action, job)


def _own_rule(job: Ad, name: str) -> _Rule:
    texts = (job.text(name + part) for part in ("", "Reason", "SubCode"))
    return _Rule(f"job attribute {name}", HoldCode.JOB_POLICY, *texts)
