"""Watching the running jobs: sampling each, and taking memory back before the kernel has to."""

from collections.abc import Callable, Collection
from math import inf

from kuntur._cgroups.folders import Folder
from kuntur._launcher.borrower import Borrower
from kuntur._launcher.job import Job
from kuntur._launcher.messages import Confine, Excess, Lend, Measured, Message
from kuntur._launcher.shortage import headroom

# A job is sampled at a tenth of its age, within these. One that only polling limits has the third.
_SOONEST_SECONDS, _LATEST_SECONDS, _POLLING_SECONDS = 0.05, 2.0, 0.5
_FIRST_REPORT_SECONDS, _REPORT_SECONDS = 1.0, 3.5
# A job that is being killed is about to give its memory back, unless it is stuck.
_DYING_SECONDS = 2.0


class Warden:
    def __init__(self, jobs: Collection[Job], report: Callable[[Message], None]) -> None:
        self.confine: Confine | None = None
        self.all_jobs: Folder | None = None
        self._jobs = jobs
        self._report = report
        self._samples_due = self._look_due = inf
        self._dying: dict[Job, float] = {}
        self._borrower: Borrower | None = None

    @property
    def due(self) -> float:
        enforcement_due = self._borrower.due if self._borrower else inf
        return min(self._samples_due, self._look_due, enforcement_due)

    def admit(self, job: Job, now: float) -> None:
        self._samples_due = min(self._samples_due, now + _SOONEST_SECONDS)
        if job.account.limits.may_overdraw:
            self._look_due = min(self._look_due, now + _SOONEST_SECONDS)
        if job.account.limits.is_backfill:
            self._borrower = Borrower(job)

    def lend(self, loan: Lend, now: float) -> None:
        if self._borrower and self._borrower.job.serial == loan.serial:
            self._borrower.lend(loan, now)
            self._look_due = min(self._look_due, now + _SOONEST_SECONDS)

    def expect_death(self, job: Job, now: float) -> None:
        """Until it is dismissed. Its first process may be gone long before its largest is."""
        self._dying.setdefault(job, now)
        if self._borrower and self._borrower.job is job:
            self._borrower = None

    def dismiss(self, job: Job) -> None:
        self._dying.pop(job, None)

    def watch(self, now: float) -> None:
        if now >= self._samples_due:
            due = min((self._sample_if_due(job, now) for job in self._jobs), default=inf)
            self._samples_due = max(due, now + _SOONEST_SECONDS)
        if self._borrower and now >= self._borrower.due:
            self._borrower.enforce(now, self._spare_memory())
        if now >= self._look_due:
            self._look_due = now + self._look_for_shortage(now)

    def _sample_if_due(self, job: Job, now: float) -> float:
        """Return when it is next due."""
        latest = _POLLING_SECONDS if job.account.is_polled else _LATEST_SECONDS
        interval = min(latest, max(_SOONEST_SECONDS, (now - job.began) / 10))
        if now >= job.sampled + interval * 0.9:
            self._sample(job, now)
            wait = _FIRST_REPORT_SECONDS if job.reported == job.began else _REPORT_SECONDS
            if now >= job.reported + wait:
                job.reported = now
                self._report(Measured(job.serial, job.account.use()))
        return job.sampled + interval

    def _sample(self, job: Job, now: float) -> None:
        job.sampled = now
        if excess := job.account.sample() or job.excess:
            self._kill(job, excess, now)
        else:
            job.mark_out(job.account.overdraft > 0)

    def _kill(self, job: Job, excess: Excess, now: float) -> None:
        self.expect_death(job, now)
        job.kill_for(excess)

    def _awaits_a_death(self, now: float) -> bool:
        return any(now < since + _DYING_SECONDS for since in self._dying.values())

    def _spare_memory(self) -> int | None:
        if not (self.confine and any(job.account.limits.may_overdraw for job in self._jobs)):
            return None
        room = headroom(self.confine, self.all_jobs, [job.account for job in self._jobs])
        # Backfill that fills all that it may must still leave no shortage.
        return room.memory - 2 * room.margin

    def _look_for_shortage(self, now: float) -> float:
        """Return the time to the next look. Jobs within their requests are left to the kernel."""
        suspects = [job for job in self._jobs if job.account.limits.may_overdraw]
        borrower = self._borrower
        if not (self.confine and (suspects or (borrower and borrower.may_overdraw))):
            return inf
        room = headroom(self.confine, self.all_jobs, [job.account for job in self._jobs])
        is_met = not room.is_short or self._awaits_a_death(now) or (borrower and borrower.shed(now))
        if suspects and not is_met:
            for job in suspects:
                self._sample(job, now)
            worst = max(suspects, key=lambda job: (not job.excess, job.account.overdraft))
            # The samples may show that the kernel has just chosen.
            if worst.account.overdraft and not self._awaits_a_death(now):
                self._kill(worst, Excess.OVER_REQUEST, now)
        # Looking is not free, and with many jobs must not become all that the launcher does.
        return room.seconds_to_next_look + room.is_short * len(suspects) / 2000
