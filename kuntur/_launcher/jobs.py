"""The launcher's jobs, from start until their last process is gone."""

import os
import resource
import signal
from collections.abc import Callable
from contextlib import suppress

from kuntur._launcher.messages import Exited, Message, Renew, Running, Signal, Start
from kuntur._launcher.spawn import spawn
from kuntur._processes import children, kill_trees, make_mark, mark_of, with_descendants

# A process stuck in the kernel cannot be killed, and must not hold back its job's result for ever.
_STRAGGLER_SECONDS = 10.0
_PASSES = 10


class _Job:
    def __init__(self, start: Start, pid: int) -> None:
        self.serial = start.serial
        self.lessor = start.lessor
        self.lease = start.lease
        self.pid = pid
        self.signalled = False
        self.lapsed = False


class Jobs:
    def __init__(self, tag: int, report: Callable[[Message], None]) -> None:
        self._tag = tag
        self._report = report
        self._by_pid: dict[int, _Job] = {}
        self._by_serial: dict[int, _Job] = {}
        self._stamps: dict[str, float] = {}
        self._ended: list[tuple[float, Exited]] = []

    def __bool__(self) -> bool:
        return bool(self._by_pid or self._ended)

    def obey(self, order: Message) -> None:
        if isinstance(order, Start):
            answer = spawn(order, make_mark(self._tag, order.serial))
            if isinstance(answer, Running):
                self._by_pid[answer.pid] = self._by_serial[order.serial] = _Job(order, answer.pid)
            self._report(answer)
        elif isinstance(order, Signal) and (job := self._by_serial.get(order.serial)):
            self._signal(job, order.number)
        elif isinstance(order, Renew):
            self._stamps[order.lessor] = order.stamp

    def enforce_leases(self, now: float) -> None:
        for job in self._by_pid.values():
            if job.lease and now > self._stamps[job.lessor] + job.lease:
                job.lapsed = True
                self._signal(job, signal.SIGKILL)

    def reap(self, now: float) -> None:
        with suppress(ChildProcessError):
            while (exited := os.wait4(-1, os.WNOHANG))[0]:
                pid, status, usage = exited
                if job := self._by_pid.pop(pid, None):
                    del self._by_serial[job.serial]
                    self._ended.append((now, _result(job, status, usage)))
        if not self._ended:
            return
        if self._kill_leftovers() and now < self._ended[0][0] + _STRAGGLER_SECONDS:
            return  # Their deaths will bring us back here.
        for _, result in self._ended:
            self._report(result)
        self._ended.clear()

    def _signal(self, job: _Job, number: int) -> None:
        """A soft signal is for the job's first process alone, which may pass it on."""
        if number in (signal.SIGSTOP, signal.SIGCONT):
            self._signal_all(job, number)
            return
        job.signalled = True
        if number == signal.SIGKILL:
            kill_trees([job.pid])
        else:
            with suppress(OSError):
                os.kill(job.pid, number)

    def _signal_all(self, job: _Job, number: int) -> None:
        """Again and again, until no process has been born meanwhile."""
        mark, done = make_mark(self._tag, job.serial), set[int]()
        for _ in range(_PASSES):
            tops = [pid for pid in children(os.getpid()) if pid == job.pid or mark_of(pid) == mark]
            if not (new := [pid for pid in with_descendants(tops) if pid not in done]):
                return
            done.update(new)
            for pid in new:
                with suppress(OSError):
                    os.kill(pid, number)

    def _kill_leftovers(self) -> bool:
        """Orphans become our children. Kill those that belong to no running job."""
        orphans = [pid for pid in children(os.getpid()) if pid not in self._by_pid]
        if not orphans:
            return False
        running = {make_mark(self._tag, serial) for serial in self._by_serial}
        return kill_trees(pid for pid in orphans if mark_of(pid) not in running)


def _result(job: _Job, status: int, usage: resource.struct_rusage) -> Exited:
    # A child's peak starts from ours, so one that is no higher tells nothing about the job.
    ours = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Exited(
        job.serial,
        os.waitstatus_to_exitcode(status),
        job.signalled,
        job.lapsed,
        usage.ru_utime,
        usage.ru_stime,
        usage.ru_maxrss if usage.ru_maxrss > ours else 0,
    )
