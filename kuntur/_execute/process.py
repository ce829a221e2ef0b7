"""A job's process tree, from the launcher's starting it until all of it is gone."""

import asyncio
import errno
import os
from collections.abc import Callable

from kuntur._execute.launcher import Launcher
from kuntur._launcher.messages import Exited, Failed, Measured, Running, Start, Use
from kuntur._processes import with_descendants

# Of errors in starting a process, those that are the machine's and not the program's.
SHORTAGES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)


def path_to(descriptor: int) -> str:
    """By which the launcher opens what we have open. That must stay so until the process ends."""
    return f"/proc/{os.getpid()}/fd/{descriptor}"


class Process:
    def __init__(
        self,
        launcher: Launcher,
        start: Start,
        on_running: Callable[[], None] = lambda: None,
        on_measured: Callable[[Use], None] = lambda _use: None,
        *,
        guest_of: int | None = None,
    ) -> None:
        self._launcher = launcher
        self.serial = start.serial
        self._on_running = on_running
        self._on_measured = on_measured
        self.pid: int | None = None
        # None if the launcher died.
        self.end: asyncio.Future[Failed | Exited | None] = asyncio.Future()
        launcher.start(start, self._hear, guest_of)

    def signal(self, number: int) -> None:
        if not self.end.done():
            self._launcher.signal(self.serial, number)

    def pids(self) -> list[int]:
        return with_descendants([self.pid]) if self.pid and not self.end.done() else []

    def _hear(self, report: Running | Measured | Failed | Exited | None) -> None:
        if isinstance(report, Running):
            self.pid = report.pid
            self._on_running()
        elif isinstance(report, Measured):
            self._on_measured(report.use)
        else:
            self.end.set_result(report)
