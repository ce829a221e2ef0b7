"""The launcher's real table of jobs, which enforces leases, over processes that are made up."""

import asyncio
import os
import signal
from itertools import count
from pathlib import Path
from types import SimpleNamespace

from kuntur._launcher.jobs import Jobs
from kuntur._launcher.messages import Exited, Renew, Signal, Use, lease_clock
from kuntur._launcher.spawn import Child
from tests.simulation.loop import current_process


def spawn(*_):
    return Child(len(current_process().world.referee.executions) + 1, None)


class Execution:
    """A job's process. It writes its pid as its output, and reports that as its CPU time."""

    def __init__(self, start, pid, *_):
        self.pid, self.serial, self.lessor, self.lease = (
            pid,
            start.serial,
            start.lessor,
            start.lease,
        )
        self.job, attempt, cores, seconds = start.arguments
        self.attempt, self.cores = int(attempt), int(cores)
        self.is_alive = True
        self.has_finished = self.signalled = self.lapsed = False
        daemon = current_process()
        self.host, self._launcher, self._world = daemon.name, daemon.launcher, daemon.world
        self._stdout = start.stdout
        self._world.note(self.host, f"starts {self}")
        self._world.referee.note_start(self)
        self._world.loop.outside(float(seconds), self.end, 0)

    def __str__(self):
        return f"run {self.attempt} of {self.job} (pid {self.pid} on {self.host})"

    def signal(self, number):
        self.signalled = True
        lingers = 0 if number == signal.SIGKILL else self._world.chance.choice((0, 0.3, 4))
        self._world.loop.outside(lingers, self.end, -number)

    def end(self, status):
        if not self.is_alive:
            return
        self.is_alive, self.has_finished = False, status == 0
        how = "lapses" if self.lapsed else "is killed" if status else "finishes"
        self._world.note(self.host, f"{self} {how}")
        if status == 0 and self._stdout != os.devnull:
            Path(self._stdout).write_text(str(self.pid))
        use = Use(user_seconds=self.pid)
        self._launcher.reap(Exited(self.serial, status, self.signalled, self.lapsed, None, use))


class Launcher:
    """It runs on while its daemon is frozen."""

    pid = None

    def __init__(self, tag):
        self.tag = tag
        self._daemon = current_process()
        self._daemon.launcher, self._loop = self, self._daemon.world.loop
        self._jobs = Jobs(tag, self._report)
        self._jobs._warden = SimpleNamespace(
            due=float("inf"), admit=lambda *_: None, watch=lambda _now: None
        )
        self._serials = count(1)
        self._listeners = {}
        self._timer = None

    async def run(self):
        await asyncio.Future()

    async def sweep(self):
        for earlier in self._daemon.world.lives:
            if earlier.name == self._daemon.name and earlier.launcher:
                earlier.launcher.kill_all()

    def warm_up(self):
        pass

    def new_serial(self):
        return next(self._serials)

    def start(self, start, listener, _guest_of):
        self._listeners[start.serial] = listener
        self._loop.call_soon(self._obey, start)

    def signal(self, serial, number):
        self._loop.call_soon(self._obey, Signal(serial, number))

    def renew(self, lessor, stamp):
        self._jobs.obey(Renew(lessor, stamp), lease_clock())

    def kill_all(self):
        for execution in list(self._jobs._by_pid.values()):
            execution.end(-signal.SIGKILL)

    def reap(self, exited):
        del self._jobs._by_pid[self._jobs._by_serial.pop(exited.serial).pid]
        self._report(exited)

    def _obey(self, order):
        if not self._loop.is_over:
            self._jobs.obey(order, lease_clock())
            self._tend()

    def _tend(self):
        self._jobs.tend(now := lease_clock())
        if self._timer:
            self._timer.cancel()
        if (seconds := self._jobs.timeout(now)) is not None:
            self._timer = self._loop.outside(seconds, self._tend)

    def _report(self, report):
        listener = self._listeners[report.serial]
        self._loop.call_soon(listener, report, context=self._daemon.context())
