"""Everything that happens to a job, from its submit to the history, each with its event."""

from math import ceil
from typing import NamedTuple

from kuntur._job import events
from kuntur._job.resources import STANDARD, Resources
from kuntur._job.states import HoldCode, JobStatus, has_outgrown_memory
from kuntur._job.usage import note_end, note_progress, note_resumed
from kuntur._processes import ending
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd import policy
from kuntur.daemons.schedd.actions import MOVES, Action, Verdict
from kuntur.daemons.schedd.metering import Run
from kuntur.daemons.schedd.queue import Cluster, Job, Queue
from kuntur.v1.execution_pb2 import Ended, Started, Suspension, Usage

# Present from when a run's process starts until its log has been told of the run's end.
_EXECUTING = "JobCurrentStartExecutingDate"
# How many suspensions and resumptions of this run have been logged.
_SUSPENSION_CHANGES = "JobCurrentSuspensionChanges"
_HOLD_ATTRIBUTES = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")
_REQUESTS = [f"Request{name}" for name in STANDARD]
MAX_FALSE_STARTS = 8
_LONGEST_REST = 300
# A run that is lost along with the schedd's memory goes uncounted for at most this long.
_BOOKING_SECONDS = 600
_TOLD = {
    Action.HOLD: "held",
    Action.RELEASE: "released",
    Action.REMOVE: "removed",
    Action.VACATE: "requeued",
    Action.VACATE_FAST: "requeued",
}


class Place(NamedTuple):
    """Where an attempt is sent."""

    host: str
    slot: Ad
    # Empty for the local universe.
    startd: str
    # The match that was made for the job. Empty if it follows another on a claim.
    match: str


class Lifecycle:
    def __init__(self, queue: Queue, address: str = "") -> None:
        self.queue = queue
        self.address = address
        self._resting: list[Job] = []

    def admit(self, cluster: Cluster, now: float, at_most: int) -> bool:
        """Let in the dormant jobs that the cluster has room for. Return whether any was."""
        if not cluster.dormant:
            return False
        limit = cluster.ad.real("JobMaterializeLimit", float("inf"))
        most_idle = cluster.ad.real("JobMaterializeMaxIdle", float("inf"))
        limit = max(1, min(limit, most_idle + cluster.statuses[JobStatus.RUNNING]))
        # Jobs that have ended, and stay to be fetched or seen, must not keep the rest from running.
        ended = cluster.statuses[JobStatus.COMPLETED] + cluster.statuses[JobStatus.REMOVED]
        room = ceil(min(limit - len(cluster.jobs) + ended, len(cluster.dormant), at_most))
        for _ in range(room):
            self._log_submit(job := self.queue.admit(cluster), now)
            self.queue.announce(job)
        return room > 0

    def pass_a_second(self) -> None:
        resting, self._resting = self._resting, []
        for job in resting:
            job.rest -= 1
            if job.rest:
                self._resting.append(job)
            elif not job.gone:
                self.queue.touch(job)

    def start(self, job: Job, place: Place, now: float) -> None:
        assert job.is_runnable
        host, slot, startd, match = place
        name, resources = slot.string("Name"), Resources.of_slot(slot)
        job.run = Run.begin(job.ad, slot, startd or name.partition("@")[2], now)
        job.attempt += 1
        job.requests = _requests(job.ad)
        job.host, job.kill_fast = host, False
        self.queue.set_status(job, JobStatus.RUNNING, now)
        job.ad.delete(_EXECUTING)
        job.ad.delete(_SUSPENSION_CHANGES)
        job.ad.update(
            RemoteHost=name,
            NumShadowStarts=job.attempt,
            JobRunCount=job.attempt,
            JobStartDate=job.ad.integer("JobStartDate", int(now)),
            JobCurrentStartDate=int(now),
            **resources.attributes("{}Provisioned"),
        )
        how = ", on an earlier job's claim" if startd and not match else ""
        job.tell(now, f"run {job.attempt} sent to {name}{how}", startd, match)
        self._conclude(job, now)

    def note_started(self, job: Job, started: Started, now: float) -> None:
        if job.status is JobStatus.RUNNING and _EXECUTING not in job.ad:
            now = _plausible(started.time, job, now)
            job.false_starts = 0
            job.ad.set(_EXECUTING, int(now))
            job.ad.set("NumJobStarts", job.ad.integer("NumJobStarts") + 1)
            self.queue.log(job, lambda: events.executing(job.id, now, job.ad, started.scratch))
            job.tell(now, "started")
            self.queue.touch(job)

    def note_suspension(self, job: Job, report: Suspension, now: float) -> None:
        ad, now = job.ad, _plausible(report.time, job, now)
        if job.status is not JobStatus.RUNNING or report.change <= ad.integer(_SUSPENSION_CHANGES):
            return
        ad.set(_SUSPENSION_CHANGES, report.change)
        if report.change % 2:
            ad.update(
                LastSuspensionTime=int(now), TotalSuspensions=ad.integer("TotalSuspensions") + 1
            )
            self.queue.log(job, lambda: events.suspended(job.id, now, report.processes))
            job.tell(now, "suspended")
        else:
            note_resumed(ad, now)
            self.queue.log(job, lambda: events.unsuspended(job.id, now))
            job.tell(now, "resumed")
        self.queue.touch(job)

    def note_progress(self, job: Job, usage: Usage, now: float) -> None:
        """Figures that have not grown wait in memory for the next real change."""
        assert job.run
        job.run = run = job.run.seen(_alive_at(job.ad, job.run, usage, now), usage)
        if run.latest.time >= run.booked.time + _BOOKING_SECONDS:
            self.queue.book(job, run)
            self.queue.touch(job)
        if job.status is JobStatus.RUNNING and note_progress(job.ad, usage):
            self.queue.log(job, lambda: events.image_size(job.id, now, job.ad))
            self.queue.touch(job)

    def end_attempt(self, job: Job, ended: Ended, now: float, in_touch_since: float) -> None:
        """The attempt is dead. Its result counts only if the job has been running ever since.

        If it died before we were last in touch with its machine, it is not charged until now.
        """
        assert job.run
        job.host = None
        alive_at = _alive_at(job.ad, job.run, ended.usage, now)
        self._close(job, job.run.seen(now if alive_at >= in_touch_since else alive_at, ended.usage))
        note_end(job.ad, ended.usage, now)
        _note_host_left(job.ad)
        job.tell(now, f"run {job.attempt} {_outcome(ended)}")
        if job.status is JobStatus.RUNNING:
            self._take_result(job, ended, now)
        elif job.status is JobStatus.REMOVED:
            self._log_abort(job, now)
        self._conclude(job, now)

    def act(self, job: Job, verdict: Verdict, now: float) -> bool:
        """Return whether the job was in a state that allows the action."""
        if job.gone or job.status not in MOVES[verdict.action].sources:
            return False
        if job.dormant:
            if verdict.action is not Action.REMOVE:
                return False
            self.queue.wake(job)
            self._log_submit(job, now)
        if verdict.action is Action.FORCE_REMOVE:
            if job.run:
                self._close(job, job.run)
                job.tell(now, f"run {job.attempt} given up, with no word from its machine")
                job.kill_fast = True
                _note_host_left(job.ad)
                self._log_abort(job, now)
            self.queue.retire(job)
        else:
            job.recall()
            self._move(job, verdict, Usage(), now)
        self._conclude(job, now)
        return True

    def edit(self, job: Job, texts: dict[str, str], editor: str, now: float) -> None:
        job.recall()
        line = f"edited by {editor}: {', '.join(texts)}"
        # A program may keep setting the same attributes, as a DAG's manager does.
        if not (job.has_ended or job.story.endswith(f"\t{line}\n")):
            job.tell(now, line)
        job.ad.update_texts(texts)
        self.queue.touch(job)
        self.review(job, now)

    def review(self, job: Job, now: float) -> None:
        """Let a finished job leave, if what kept it in the queue no longer does."""
        if self._may_leave(job):
            self._conclude(job, now)

    def _close(self, job: Job, run: Run) -> None:
        self.queue.book(job, run)
        job.run = None

    def _take_result(self, job: Job, ended: Ended, now: float) -> None:
        usage, ad = ended.usage, job.ad
        if ended.HasField("exit"):
            by_signal = ended.exit.WhichOneof("how") == "signal"
            ad.delete("ExitCode" if by_signal else "ExitSignal")
            ad.set("ExitSignal" if by_signal else "ExitCode", ended.exit.signal or ended.exit.code)
            ad.update(ExitBySignal=by_signal, NumJobCompletions=ad.integer("NumJobCompletions") + 1)
        if ended.HasField("hold"):
            hold = ended.hold
            self._move(job, Verdict(Action.HOLD, hold.reason, hold.code, hold.subcode), usage, now)
        elif not ended.HasField("exit"):
            self._move(job, self._after_interruption(job, ended), usage, now)
        elif (verdict := policy.on_exit(ad)) is None:
            self.queue.set_status(job, JobStatus.COMPLETED, now)
            ad.update(CompletionDate=int(now), CommittedTime=ad.integer("LastRemoteWallClockTime"))
            _note_completion(job, usage)
            moved = usage.bytes_out, usage.bytes_in
            self.queue.log(job, lambda: events.terminated(job.id, now, _as_run(job), *moved))
        elif verdict.action is Action.HOLD:
            self._move(job, verdict, usage, now)
        else:
            self.queue.set_status(job, JobStatus.IDLE, now)
            moved, reason = (usage.bytes_out, usage.bytes_in), verdict.reason
            self.queue.log(job, lambda: events.requeued(job.id, now, _as_run(job), *moved, reason))
            job.tell(now, f"requeued: {reason}")

    def _after_interruption(self, job: Job, ended: Ended) -> Verdict:
        """A job that keeps failing to start is tried less and less often, and then held.

        One that keeps being killed soon after, as for a shortage of memory, is never held for it.
        """
        reason = ended.interruption
        job.false_starts += _EXECUTING not in job.ad
        if job.false_starts >= MAX_FALSE_STARTS:
            job.false_starts = 0
            reason = f"Could not start in {MAX_FALSE_STARTS} tries: {reason}"
            return Verdict(Action.HOLD, reason, HoldCode.FAILED_TO_CREATE_PROCESS)
        if _EXECUTING in job.ad:
            is_soon = ended.by_accident and ended.usage.wall_seconds < _LONGEST_REST
            job.accidents = job.accidents + 1 if is_soon else 0
        if (failures := job.false_starts or job.accidents) > 1:
            job.rest = min(2 ** (failures - 2), _LONGEST_REST)
            self._resting.append(job)
        return Verdict(Action.VACATE, reason)

    def _move(self, job: Job, verdict: Verdict, usage: Usage, now: float) -> None:
        ad, before = job.ad, job.status
        if before is JobStatus.RUNNING and has_outgrown_memory(verdict.code, verdict.subcode):
            job.requests = job.requests or _requests(ad)
            verdict = policy.out_of_memory(ad, _as_run(job).integer("RequestMemory"), verdict)
        action, reason, code, subcode = verdict
        self.queue.set_status(job, MOVES[action].target, now)
        job.tell(now, f"{_TOLD[action]}: {reason}")
        if before is JobStatus.RUNNING:
            job.kill_fast = action is Action.VACATE_FAST
            ad.update(LastVacateTime=int(now), VacateReason=reason)
            if _EXECUTING in ad:
                moved = usage.bytes_out, usage.bytes_in
                self.queue.log(
                    job, lambda: events.evicted(job.id, now, _as_run(job), *moved, reason)
                )
        if before is JobStatus.HELD:
            for name in _HOLD_ATTRIBUTES:
                ad.set_text(f"Last{name}", ad.text(name) or "undefined")
                ad.delete(name)
        if action is Action.HOLD:
            ad.update(HoldReason=reason, HoldReasonCode=int(code), HoldReasonSubCode=subcode)
            ad.set("NumHolds", ad.integer("NumHolds") + 1)
            self.queue.log(job, lambda: events.held(job.id, now, reason, code, subcode))
        elif action is Action.RELEASE:
            ad.set("ReleaseReason", reason)
            self.queue.log(job, lambda: events.released(job.id, now, reason))
        elif action is Action.REMOVE:
            ad.set("RemoveReason", reason)
            # A running job is aborted when it is gone, and a completed one has had its last event.
            if not job.host and before is not JobStatus.COMPLETED:
                self._log_abort(job, now)

    def _log_abort(self, job: Job, now: float) -> None:
        self.queue.log(job, lambda: events.aborted(job.id, now, job.ad.string("RemoveReason")))

    def _may_leave(self, job: Job) -> bool:
        ended = job.has_ended and not job.host and not job.gone
        return ended and not job.ad.is_true("LeaveJobInQueue")

    def _conclude(self, job: Job, now: float) -> None:
        if self._may_leave(job):
            self.queue.retire(job)
        self.queue.touch(job)
        # One change makes room for one job at most.
        self.admit(job.cluster, now, 1)

    def _log_submit(self, job: Job, now: float) -> None:
        self.queue.log(job, lambda: events.submitted(job.id, now, self.address))


def _requests(ad: Ad) -> dict[str, str]:
    return {name: str(ad.integer(name)) for name in _REQUESTS}


def _alive_at(ad: Ad, run: Run, usage: Usage, now: float) -> float:
    """The last moment that a report vouches for. It may have waited out a long silence."""
    measured = ad.integer(_EXECUTING) + usage.wall_seconds if _EXECUTING in ad else 0
    return min(now, max(run.latest.time, measured))


def _outcome(ended: Ended) -> str:
    usage = ended.usage
    how = ending(-ended.exit.signal or ended.exit.code) if ended.HasField("exit") else "ended early"
    if not usage.wall_seconds:
        return how
    cpu = usage.user_seconds + usage.system_seconds
    memory = f" and {ceil(usage.peak_memory_kb / 1024)} MB" if usage.peak_memory_kb else ""
    return f"{how} after {usage.wall_seconds:.1f} s, using {cpu:.1f} s of CPU{memory}"


def _note_host_left(ad: Ad) -> None:
    """Watchers take this to mean that nothing more will be heard of the run."""
    if "RemoteHost" in ad:
        ad.set("LastRemoteHost", ad.string("RemoteHost"))
        ad.delete("RemoteHost")


def _as_run(job: Job) -> Ad:
    """With the requests that the run was matched for. A formula may have changed since."""
    return Ad(job.requests or (), job.ad)


def _note_completion(job: Job, usage: Usage) -> None:
    """The machine's figure is finer, and ours has the transfers in it."""
    cluster, whole = job.cluster, job.ad.integer("LastRemoteWallClockTime")
    cluster.completions += 1
    cluster.longest_run = max(cluster.longest_run, whole, ceil(min(whole + 1, usage.wall_seconds)))


def _plausible(reported: float, job: Job, now: float) -> float:
    """A report may be late, and its machine's clock may be wrong."""
    return min(now, max(job.ad.integer("JobCurrentStartDate"), reported))
