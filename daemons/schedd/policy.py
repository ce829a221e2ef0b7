"""What a job's own expressions, and the site's, say should become of it."""

from collections.abc import Iterator
from typing import NamedTuple

from kuntur._config.knobs import ScheddSettings
from kuntur._config.reader import Config
from kuntur._errors import KunturError
from kuntur._job import ladder
from kuntur._job.demand import MAX_JOB_STEPS
from kuntur._job.states import HoldCode, JobStatus
from kuntur._text import printable
from kuntur.classad._ad import Ad
from kuntur.classad._expr import stored_expression
from kuntur.classad._limits import Meter
from kuntur.daemons.schedd.actions import MOVES, Action, Verdict

_LIMITS = (
    ("AllowedJobDuration", "JobCurrentStartDate", HoldCode.JOB_DURATION_EXCEEDED, "job"),
    (
        "AllowedExecuteDuration",
        "JobCurrentStartExecutingDate",
        HoldCode.JOB_EXECUTE_EXCEEDED,
        "execute",
    ),
)
_PERIODIC = [
    (action, action.name.title(), MOVES[action].sources)
    for action in (Action.HOLD, Action.RELEASE, Action.REMOVE, Action.VACATE)
]
_DEMANDED = ("", "_REASON", "_IS_WARNING")
_TOO_COSTLY = Verdict(
    Action.HOLD,
    f"The job's periodic expressions take over {MAX_JOB_STEPS} steps to evaluate; simplify them",
    HoldCode.JOB_POLICY_UNDEFINED,
)


class _Rule(NamedTuple):
    source: str
    code: HoldCode
    condition: str | None
    reason: str | None = None
    subcode: str | None = None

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


def out_of_memory(job: Ad, request: int, hold: Verdict) -> Verdict:
    """Raise the request of a job that has outgrown it, if its ladder goes higher."""
    if (line := ladder.line(job)) is None:
        return hold
    if (rung := ladder.next_rung(job, request)) is None:
        return hold._replace(reason=f"{line.cited} is used up: {hold.reason}")
    job.update(RequestMemory=rung, **{ladder.RAISED: rung})
    reason = (
        f"The job outgrew its request for {request} MB of memory, at a peak of "
        f"{job.integer('MemoryUsage')} MB, and will run again with {rung} MB ({line.cited})"
    )
    return Verdict(Action.VACATE_FAST, reason)


class SitePolicy:
    """The expressions that the admin applies to every job."""

    def __init__(self, settings: ScheddSettings, config: Config) -> None:
        self._schedd = Ad.of(MyType="Scheduler", Name=settings.schedd_name)
        self._requirements = [
            (name, *(config.expression(f"SUBMIT_REQUIREMENT_{name}{part}") for part in _DEMANDED))
            for name in settings.submit_requirement_names
        ]
        self._rules: dict[Action, list[_Rule]] = {}
        for action, word, _ in _PERIODIC:
            stem = f"SYSTEM_PERIODIC_{word.upper()}"
            names = getattr(settings, f"{stem.lower()}_names")
            self._rules[action] = [
                _Rule(f"system macro {knob}", HoldCode.SYSTEM_POLICY, condition, *extras)
                for knob in (stem, *(f"{stem}_{name}" for name in names))
                if (condition := config.expression(knob))
                for extras in [_hold_details(knob, config) if action is Action.HOLD else ()]
            ]

    def check_submit(self, job: Ad) -> Iterator[str]:
        """Raise for a requirement that the job fails, and yield those that only warn."""
        if not self._requirements:
            return
        yield from self._check(job)
        if top := ladder.top(job):
            try:
                yield from self._check(Ad({"RequestMemory": str(top)}, job))
            except KunturError as error:
                cause = f"when a retry raises the request to {top} MB, {error.cause}"
                raise KunturError(cause, remedy=error.remedy) from None

    def _check(self, job: Ad) -> Iterator[str]:
        def value(text: str | None) -> object:
            return stored_expression(text or "undefined").evaluate(self._schedd, job)

        for name, condition, reason, is_warning in self._requirements:
            if condition and not stored_expression(condition).is_true(self._schedd, job):
                said = value(reason)
                message = said if isinstance(said, str) else f"submit requirement {name} is not met"
                if value(is_warning) is not True:
                    needed = stored_expression(condition).old_text
                    raise KunturError(message, remedy=f"this pool requires {needed}")
                yield printable(message)

    def periodic(self, job: Ad, status: JobStatus, now: float) -> Verdict | None:
        if status is JobStatus.HELD and job.integer("HoldReasonCode") == _TOO_COSTLY.code:
            return None
        meter = Meter()
        for verdict in self._verdicts(job, status, int(now)):
            if verdict:
                return verdict
            if meter.steps > MAX_JOB_STEPS:
                return _TOO_COSTLY
        return None

    def _verdicts(self, job: Ad, status: JobStatus, now: int) -> Iterator[Verdict | None]:
        if status is JobStatus.RUNNING:
            yield _overtime(job, now)
            # The stored figure counts only the runs that have ended.
            this_run = now - job.integer("JobCurrentStartDate", now)
            job = Ad((), job)
            job.set("RemoteWallClockTime", job.real("RemoteWallClockTime") + this_run)
        for action, word, statuses in _PERIODIC:
            if status not in statuses:
                continue
            if action is Action.RELEASE and job.integer("HoldReasonCode") == HoldCode.USER_REQUEST:
                continue
            if f"Periodic{word}" in job:
                yield _own_rule(job, f"Periodic{word}").verdict(action, job)
            for rule in self._rules[action]:
                yield rule.verdict(action, job)


def _overtime(job: Ad, now: int) -> Verdict | None:
    for limit, since, code, what in _LIMITS:
        allowed = job.integer(limit)
        if 0 < allowed < now - job.integer(since, now):
            span = f"{allowed // 86400}+" if allowed >= 86400 else ""
            span += f"{allowed // 3600 % 24:02}:{allowed // 60 % 60:02}:{allowed % 60:02}"
            return Verdict(Action.HOLD, f"The job exceeded allowed {what} duration of {span}", code)
    return None


def _hold_details(knob: str, config: Config) -> tuple[str | None, ...]:
    return config.expression(f"{knob}_REASON"), config.expression(f"{knob}_SUBCODE")


def _own_rule(job: Ad, name: str) -> _Rule:
    texts = (job.text(name + part) for part in ("", "Reason", "SubCode"))
    return _Rule(f"job attribute {name}", HoldCode.JOB_POLICY, *texts)
