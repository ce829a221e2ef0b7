"""Where each job of a run stands, and when to stop waiting for one. Time is passed in."""

import signal
from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

from kuntur._job.states import HoldCode, JobId, JobStatus
from kuntur.classad._ad import Ad

# A held job whose policy is going to release it is waited for this long, and this many times.
RELEASE_SECONDS = 600
MOST_HOLDS = 10

ATTRIBUTES = (
    "JobStatus",
    "ExitCode",
    "ExitBySignal",
    "ExitSignal",
    "JobSuccessExitCode",
    "HoldReason",
    "HoldReasonCode",
    "LastHoldReason",
    "NumHolds",
    "PeriodicRelease",
    "RemoveReason",
)


class State(Enum):
    WAITING = auto()
    RUNNING = auto()
    HELD = auto()  # and expected back
    SUCCEEDED = auto()
    FAILED = auto()


class Failure(NamedTuple):
    job: Ad
    what: str
    is_queued: bool


class Tally:
    def __init__(self, total: int) -> None:
        self.total = total
        self.counts = Counter({State.WAITING: total})
        self.failures: dict[JobId, Failure] = {}
        self._states: dict[JobId, State] = {}
        self._held_since: dict[JobId, tuple[float, Ad]] = {}

    @property
    def ended(self) -> int:
        return self.counts[State.SUCCEEDED] + self.counts[State.FAILED]

    def update(self, job_id: JobId, job: Ad, now: float) -> None:
        status, holds = job.integer("JobStatus"), job.integer("NumHolds")
        since, before = self._held_since.pop(job_id, (now, job))
        if status == JobStatus.COMPLETED:
            if what := _bad_exit(job):
                self.fail(job_id, Failure(job, what, is_queued=False))
            else:
                self._move(job_id, State.SUCCEEDED)
        elif status == JobStatus.REMOVED:
            what = f"was removed: {job.string('RemoveReason', 'no reason was given')}"
            self.fail(job_id, Failure(job, what, is_queued=False))
        elif holds >= MOST_HOLDS and "PeriodicRelease" in job and status != JobStatus.RUNNING:
            reason = job.string("HoldReason") or job.string("LastHoldReason")
            self.fail(job_id, Failure(job, f"was held {holds} times: {reason}", is_queued=True))
        elif status != JobStatus.HELD:
            self._move(job_id, State.WAITING if status == JobStatus.IDLE else State.RUNNING)
        elif _will_be_released(job):
            self._held_since[job_id] = (since if before.integer("NumHolds") == holds else now), job
            self._move(job_id, State.HELD)
        else:
            self.fail(job_id, _held(job))

    def give_up_on_holds(self, now: float) -> None:
        for job_id, (since, job) in list(self._held_since.items()):
            if now - since >= RELEASE_SECONDS:
                del self._held_since[job_id]
                self.fail(job_id, _held(job))

    def fail(self, job_id: JobId, failure: Failure) -> None:
        """A failure is undone if the job comes back, as when someone releases it."""
        self._move(job_id, State.FAILED)
        self.failures[job_id] = failure

    def _move(self, job_id: JobId, state: State) -> None:
        self.counts[self._states.get(job_id, State.WAITING)] -= 1
        self.counts[state] += 1
        self._states[job_id] = state
        self.failures.pop(job_id, None)


def _held(job: Ad) -> Failure:
    return Failure(job, f"was held: {job.string('HoldReason')}", is_queued=True)


def _bad_exit(job: Ad) -> str | None:
    if job.boolean("ExitBySignal"):
        number = job.integer("ExitSignal")
        names = {each.value: f" ({each.name})" for each in signal.Signals}
        return f"was killed by signal {number}{names.get(number, '')}"
    code = job.integer("ExitCode")
    return None if code == job.integer("JobSuccessExitCode") else f"exited with code {code}"


def _will_be_released(job: Ad) -> bool:
    """Whether PeriodicRelease is true now, or would be if all the job's dates were further back."""
    if job.integer("HoldReasonCode") == HoldCode.USER_REQUEST:
        return False
    later = job.copy()
    for name in job.texts():
        if name.lower().endswith(("date", "enteredcurrentstatus")):
            later.set(name, job.integer(name) - RELEASE_SECONDS)
    return job.is_true("PeriodicRelease") or later.is_true("PeriodicRelease")
