"""Keeping jobs away from machines that have just failed them, or jobs like them."""

import random
from collections.abc import Callable
from itertools import islice

from kuntur._config.knobs import ScheddSettings
from kuntur._job.black_holes import AVOID, avoided_by, has_succeeded
from kuntur._job.states import HoldCode, JobStatus
from kuntur.daemons.schedd.black_holes import BlackHoles, Outcome
from kuntur.daemons.schedd.queue import Job, Queue
from kuntur.daemons.schedd.retries import Retries
from kuntur.daemons.schedd.shapes import Shape, Shapes
from kuntur.v1.execution_pb2 import Ended, Rest

AVOIDED = "it has just failed jobs like the next"
# The machine may be blameless, and the only one that will have room for hours.
_DETOUR_SECONDS = 300.0
_MOST_AVOIDED = 4
_LONGEST_QUOTE = 200


class Steering:
    """Machines go by their startds' names, and all times are steady."""

    def __init__(
        self,
        queue: Queue,
        shapes: Shapes,
        settings: Callable[[], ScheddSettings],
        on_steer: Callable[[Shape], None],
        on_conviction: Callable[[str, Rest], None],
        now: float,
    ) -> None:
        """`on_steer` is told of each shape whose `avoided` has changed."""

        def steer(shape_id: str) -> None:
            if shape := shapes.by_id.get(shape_id):
                on_steer(shape)

        self._queue = queue
        self._settings = settings
        quick = settings().black_hole_seconds
        self._holes = BlackHoles(quick, random.randrange, steer, on_conviction)
        self._retries = Retries()
        # The jobs that avoid machines on their own account, and until when. The soonest is first.
        self._detours = {job: now + _DETOUR_SECONDS for job in queue if AVOID in job.ad}

    def avoided(self, shape: Shape) -> list[str]:
        on_trial = self._holes.avoided(shape.id)
        return sorted({*avoided_by(shape.ad), *on_trial}) if on_trial or AVOID in shape.ad else []

    def accepts(self, shape: Shape, node: str, last_resort: bool, now: float) -> bool:
        """Whether to take an offer. One may have been made before the negotiator heard."""
        if last_resort:
            self._holes.dismiss(shape.id, node, now)
        return last_resort or node not in self.avoided(shape)

    def choose(self, shape: Shape, node: str, now: float) -> Job:
        """The job that is to start there now."""
        job = shape.first()
        if self._holes.is_experiment(shape.id, node):
            job = next(islice(shape.jobs.values(), random.randrange(len(shape.jobs)), None))
        if job in self._detours and node in avoided_by(job.ad):
            # It has been everywhere that it can go, so it begins the round again.
            job.ad.delete(AVOID)
        self._holes.note_start(job.id, shape.id, node, now)
        return job

    def note_end(self, job: Job, node: str, ended: Ended, now: float) -> None:
        """After the job has been dealt with."""
        if has_succeeded(job.ad, ended):
            self._holes.note_end(job.id, Outcome.SUCCESS, now)
            self._retries.note_success(job.id, node)
        elif not (how := _failure(ended)):
            self._holes.note_end(job.id, Outcome.NONE, now)
        else:
            user = job.ad.string("User")
            reason = f"jobs of {user} fail here at once, and do well elsewhere; {job.id} {how}"
            charge = Rest(reason=reason, user=user)
            redeemed = self._retries.redeemed(job.cluster.id, node)
            if self._holes.note_end(job.id, Outcome.FAILURE, now, charge, redeemed):
                self._retries.note_quick_failure(job.id, node)
                self._make_detour(job, node, now)

    def forget(self, job: Job) -> None:
        """No end will be heard of this attempt."""
        self._holes.forget(job.id)

    def pass_time(self, now: float) -> None:
        self._holes.quick = self._settings().black_hole_seconds
        self._holes.pass_time(now)
        while self._detours and self._detours[job := next(iter(self._detours))] <= now:
            del self._detours[job]
            if AVOID in job.ad and not job.gone:
                job.ad.delete(AVOID)
                self._queue.touch(job)

    def _make_detour(self, job: Job, node: str, now: float) -> None:
        if job.gone or job.status not in (JobStatus.IDLE, JobStatus.HELD):
            return
        job.ad.set(AVOID, ",".join([*avoided_by(job.ad), node][-_MOST_AVOIDED:]))
        self._detours.pop(job, None)
        self._detours[job] = now + _DETOUR_SECONDS
        self._queue.touch(job)


def _failure(ended: Ended) -> str:
    """What went wrong, unless it was the machine's policy or the schedd that ended the job."""
    if ended.HasField("hold"):
        by_policy = ended.hold.code in (HoldCode.STARTD_HELD_JOB, HoldCode.JOB_OUT_OF_RESOURCES)
        return "" if by_policy else f"was held: {ended.hold.reason[:_LONGEST_QUOTE]}"
    if ended.exit.HasField("signal"):
        return f"died of signal {ended.exit.signal}"
    if ended.HasField("exit"):
        return f"exited with code {ended.exit.code}"
    return f"could not run: {ended.interruption[:_LONGEST_QUOTE]}" if ended.by_accident else ""
