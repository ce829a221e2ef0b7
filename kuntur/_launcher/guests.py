"""Processes that are started inside a running job, as when its owner asks for a shell.

A guest has the job's cgroup and mark, so it counts against the job's limits and dies with it.
"""

import errno
import os
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from kuntur._launcher.job import Job
from kuntur._launcher.messages import Exited, Failed, Message, Running, Signal, Start, Use
from kuntur._launcher.proc import groups_of_session
from kuntur._launcher.spawn import read_outcome, spawn


class _Guest(NamedTuple):
    serial: int
    job: Job
    # The pipe that tells why its program did not start.
    outcome: int


class Guests:
    def __init__(self, report: Callable[[Message], None]) -> None:
        self._report = report
        self._living: dict[int, _Guest] = {}

    def admit(self, start: Start, job: Job | None) -> None:
        if job is None:
            self._report(Failed(start.serial, "cgroup", errno.ESRCH))
            return
        child = spawn(start, job.mark, job.oom_score, job.cgroup.entrances, is_guest=True)
        if isinstance(child, Failed):
            self._report(child)
            return
        assert child.outcome is not None
        self._living[child.pid] = _Guest(start.serial, job, child.outcome)
        self._report(Running(start.serial, child.pid))

    def signal(self, order: Signal) -> None:
        """Its whole session gets it, since no runtime passes a hangup on to its shell."""
        for pid, (serial, job, _) in self._living.items():
            if serial == order.serial:
                leaders = pid, *(job.adopted.guests(serial) if job.adopted else ())
                for group in set[int]().union(*map(groups_of_session, leaders)):
                    with suppress(OSError):
                        os.killpg(group, order.number)

    def note_exit(self, pid: int, status: int) -> None:
        if pid in self._living:
            serial, _, outcome = self._living.pop(pid)
            code = os.waitstatus_to_exitcode(status)
            exited = Exited(serial, code, False, False, None, Use())
            self._report(read_outcome(serial, outcome) or exited)
