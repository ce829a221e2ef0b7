"""The launcher's jobs, from start until their last process and their cgroup are gone."""

import os
import resource
import signal
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from kuntur._launcher.berths import Berth, Berths
from kuntur._launcher.guests import Guests
from kuntur._launcher.job import Job
from kuntur._launcher.messages import (
    Adopt,
    Confine,
    Enter,
    Exited,
    Failed,
    Lend,
    Message,
    Renew,
    Running,
    Signal,
    Start,
    Use,
)
from kuntur._launcher.spawn import read_outcome, spawn
from kuntur._launcher.warden import Warden
from kuntur._processes import children, kill_trees, mark_of

# A process stuck in the kernel cannot be killed, and must not hold back its job's result for ever.
_STRAGGLER_SECONDS = 10.0
# Slurm sends SIGTERM to our jobs and then to us. A job that dies of that has not ended by itself,
# so its result waits to see whether we die too, and it is then requeued.
_TERMINATED, _TERMINATED_SECONDS = (-signal.SIGTERM, 128 + signal.SIGTERM), 1.0
_LEASE_CHECK_SECONDS = 0.5
_RETRY_SECONDS = 0.02


class _Ended(NamedTuple):
    """Its first process has exited. Others may have yet to die."""

    job: Job
    at: float
    status: int
    usage: resource.struct_rusage


class Jobs:
    def __init__(self, tag: int, report: Callable[[Message], None]) -> None:
        self._report = report
        self._by_pid: dict[int, Job] = {}
        self._by_serial: dict[int, Job] = {}
        # Their cgroups are ready, and they have yet to be spawned.
        self._prepared: list[tuple[Start, Berth]] = []
        # Those whose programs have yet to start, by the pipe that will tell.
        self.starting: dict[int, Job] = {}
        self._failures: dict[Job, Failed] = {}
        self._ended: list[_Ended] = []
        self._stamps: dict[str, float] = {}
        self._leases_due = 0.0
        self._warden = Warden(self._by_serial.values(), report)
        self._guests = Guests(report)
        self._berths = Berths(tag, report, self._are_ooms_read)

    def timeout(self, now: float) -> float | None:
        """How long `tend` can wait."""
        if self._ended:
            return _RETRY_SECONDS
        if not (self._by_pid or self._berths.not_removed):
            return None
        return max(0.0, min(self._leases_due, self._warden.due) - now)

    def obey(self, order: Message, now: float) -> None:
        """`tend` must follow."""
        if isinstance(order, Start):
            self._prepare(order, now)
            return
        self._spawn_prepared(now)
        if isinstance(order, Signal) and (job := self._by_serial.get(order.serial)):
            job.signal(order.number)
        elif isinstance(order, Signal):
            self._guests.signal(order)
        elif isinstance(order, Enter):
            self._guests.admit(order.start, self._by_serial.get(order.job))
        elif isinstance(order, Adopt) and (job := self._by_serial.get(order.serial)):
            job.adopt(order.pid, order.limits)
            self._warden.admit(job, now)
        elif isinstance(order, Lend):
            self._warden.lend(order, now)
        elif isinstance(order, Renew):
            self._stamps[order.lessor] = order.stamp
        elif isinstance(order, Confine):
            self._berths.confine(order)
            self._warden.confine, self._warden.all_jobs = order, self._berths.all_jobs

    def hear_outcome(self, pipe: int) -> None:
        job = self.starting.pop(pipe)
        if failure := read_outcome(job.serial, pipe):
            self._failures[job] = failure
        else:
            self._report(Running(job.serial, job.pid))

    def reap(self, now: float) -> None:
        with suppress(ChildProcessError):
            while (exited := os.wait4(-1, os.WNOHANG))[0]:
                pid, status, usage = exited
                if job := self._by_pid.pop(pid, None):
                    del self._by_serial[job.serial]
                    job.is_reaped = True
                    self._warden.expect_death(job, now)
                    self._ended.append(_Ended(job, now, status, usage))
                    for pipe in [pipe for pipe, each in self.starting.items() if each is job]:
                        self.hear_outcome(pipe)
                else:
                    self._guests.note_exit(pid, status)
        if self._ended:
            has_leftovers = self._kill_leftovers()
            self._ended = [each for each in self._ended if not self._end(each, has_leftovers, now)]

    def tend(self, now: float) -> None:
        self._spawn_prepared(now)
        self._warden.watch(now)
        if now < self._leases_due:
            return
        self._leases_due = now + _LEASE_CHECK_SECONDS
        for job in self._by_pid.values():
            if self._has_lapsed(job, now):
                job.lapsed = True
                job.signal(signal.SIGKILL)
        self._berths.retry_removals()

    def destroy(self, seconds: float) -> None:
        jobs = [*self._by_pid.values(), *(each.job for each in self._ended)]
        for job in jobs:
            job.kill()
        self._berths.destroy((job.cgroup for job in jobs), seconds)

    def _are_ooms_read(self) -> bool:
        jobs = chain(self._by_pid.values(), (each.job for each in self._ended))
        is_read = any(not job.account.limits.is_backfill for job in jobs)
        return is_read or any(berth.oom for _, berth in self._prepared)

    def _has_lapsed(self, job: Job | Start, now: float) -> bool:
        return bool(job.lease) and now > self._stamps[job.lessor] + job.lease

    def _prepare(self, start: Start, now: float) -> None:
        if self._has_lapsed(start, now):
            # Its startd was stalled, and the schedd may be running the job elsewhere by now.
            self._report(Exited(start.serial, -signal.SIGKILL, True, True, None, Use()))
        elif berth := self._berths.make(start):
            self._prepared.append((start, berth))

    def _spawn_prepared(self, now: float) -> None:
        """All in a row, since after each fork every page that we write to costs a fault."""
        prepared, self._prepared = self._prepared, []
        spawned = [
            spawn(start, berth.mark, berth.oom_score, berth.cgroup.entrances)
            for start, berth in prepared
        ]
        for (start, berth), child in zip(prepared, spawned, strict=True):
            if isinstance(child, Failed):
                self._berths.give_up(child, berth.cgroup, berth.oom)
                continue
            job = Job(start, child.pid, berth, now)
            self._by_pid[job.pid] = self._by_serial[job.serial] = job
            self._warden.admit(job, now)
            if child.outcome is None:
                self._report(Running(job.serial, job.pid))
            else:
                self.starting[child.outcome] = job

    def _end(self, ended: _Ended, has_leftovers: bool, now: float) -> bool:
        """Report the job, and return True, once all its processes are gone."""
        job, at, status, usage = ended
        if has_members := bool(job.pids()):
            job.kill()
        if (has_leftovers or has_members) and now < at + _STRAGGLER_SECONDS:
            return False
        code = os.waitstatus_to_exitcode(status)
        if code in _TERMINATED and not job.signalled and now < at + _TERMINATED_SECONDS:
            return False
        # A child's peak starts from ours, so one that is no higher tells nothing about the job.
        ours = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        is_telling = usage.ru_maxrss > ours or "memory" in job.cgroup.folders
        largest, cpu = is_telling * usage.ru_maxrss << 10, (usage.ru_utime, usage.ru_stime)
        excess = job.account.close(*((0, (0.0, 0.0)) if job.adopted else (largest, cpu)))
        excess = job.excess or excess
        result = Exited(job.serial, code, job.signalled, job.lapsed, excess, job.account.use())
        self._berths.remove(job.cgroup)
        self._warden.dismiss(job)
        self._report(self._failures.pop(job, result))
        return True

    def _kill_leftovers(self) -> bool:
        """Orphans become our children. Kill those that belong to no running job."""
        orphans = [pid for pid in children(os.getpid()) if pid not in self._by_pid]
        if not orphans:
            return False
        running = self._by_pid.values()
        marks = {job.mark for job in running}
        strays = {pid for pid in orphans if mark_of(pid) not in marks}
        if strays:
            # A process can change its mark, or its user, and still be in its cgroup.
            strays.difference_update(*(job.cgroup.pids() for job in running))
        return kill_trees(strays)
