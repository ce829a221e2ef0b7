"""What stands in for the launcher and its jobs. It keeps leases as kuntur/_launcher/jobs.py."""

import asyncio
import os
import signal
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from kuntur._launcher.jobs import _LEASE_CHECK_SECONDS
from kuntur._launcher.messages import Exited, Running, Start, Use, lease_clock
from tests.simulation.loop import current_process


@dataclass(eq=False)
class Execution:
    """A job's process. It writes its pid as its output, and reports that as its CPU time."""

    pid: int
    job: str
    attempt: int
    host: str
    cores: int
    start: Start
    is_alive: bool = True
    has_finished: bool = False
    signalled: bool = False
    lapsed: bool = False

    def __str__(self):
        return f"run {self.attempt} of {self.job} (pid {self.pid} on {self.host})"


class Launcher:
    """It runs on while its daemon is frozen."""

    pid = None

    def __init__(self, world, tag):
        self.tag = tag
        self._world, self._loop, self._daemon = world, world.loop, current_process()
        self._daemon.launcher = self
        self._serials = count(1)
        self._listeners, self._running, self._stamps = {}, {}, {}
        self._leases_due = 0.0
        self._timer = None

    async def run(self):
        await asyncio.Future()

    async def sweep(self):
        for earlier in self._world.lives:
            if earlier.name == self._daemon.name and earlier.launcher:
                earlier.launcher.kill_all()

    def warm_up(self):
        pass

    def new_serial(self):
        return next(self._serials)

    def start(self, start, listener):
        self._listeners[start.serial] = listener
        self._loop.call_soon(self._start, start)

    def signal(self, serial, number):
        self._loop.call_soon(self._signal, serial, number)

    def renew(self, lessor, stamp):
        self._stamps[lessor] = stamp

    def kill_all(self):
        for execution in list(self._running.values()):
            self._end(execution, -signal.SIGKILL)

    def _start(self, start):
        if self._loop.is_over:
            return
        job, attempt, cores, seconds = start.arguments
        pid = len(self._world.referee.executions) + 1
        execution = Execution(pid, job, int(attempt), self._daemon.name, int(cores), start)
        self._running[start.serial] = execution
        self._world.note(self._daemon.name, f"starts {execution}")
        self._world.referee.note_start(execution)
        self._report(Running(start.serial, pid))
        self._loop.outside(float(seconds), self._end, execution, 0)
        self._tend()

    def _signal(self, serial, number):
        if execution := self._running.get(serial):
            execution.signalled = True
            lingers = 0 if number == signal.SIGKILL else self._world.chance.choice((0, 0.3, 4))
            self._loop.outside(lingers, self._end, execution, -number)

    def _tend(self):
        now = lease_clock()
        if now >= self._leases_due:
            self._leases_due = now + _LEASE_CHECK_SECONDS
            for execution in list(self._running.values()):
                if now > self._stamps[execution.start.lessor] + execution.start.lease:
                    execution.lapsed = execution.signalled = True
                    self._end(execution, -signal.SIGKILL)
        if self._timer:
            self._timer.cancel()
        if self._running:
            self._timer = self._loop.outside(self._leases_due - now, self._tend)

    def _end(self, execution, status):
        start = execution.start
        if not self._running.pop(start.serial, None):
            return
        execution.is_alive, execution.has_finished = False, status == 0
        how = "lapses" if execution.lapsed else "is killed" if status else "finishes"
        self._world.note(self._daemon.name, f"{execution} {how}")
        if status == 0 and start.stdout != os.devnull:
            Path(start.stdout).write_text(str(execution.pid))
        use = Use(user_seconds=execution.pid)
        self._report(Exited(start.serial, status, execution.signalled, execution.lapsed, None, use))

    def _report(self, report):
        listener = self._listeners[report.serial]
        self._loop.call_soon(listener, report, context=self._daemon.context())
