"""A job's process tree, from the launcher's starting it until all of it is gone."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import psutil

from kuntur._execute.launcher import Launcher
from kuntur._launcher.messages import Exited, Failed, Running, Start
from kuntur._processes import with_descendants
from kuntur.v1.execution_pb2 import Usage


class Process:
    def __init__(self, launcher: Launcher, start: Start, on_running: Callable[[], None]) -> None:
        self._launcher = launcher
        self._serial = start.serial
        self._on_running = on_running
        self._pid: int | None = None
        # None if the launcher died.
        self.end: asyncio.Future[Failed | Exited | None] = asyncio.Future()
        launcher.start(start, self._hear)

    def signal(self, number: int) -> None:
        if not self.end.done():
            self._launcher.signal(self._serial, number)

    def pids(self) -> list[int]:
        return with_descendants([self._pid]) if self._pid and not self.end.done() else []

    def sample(self) -> Usage:
        usage = Usage()
        for pid in self.pids():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                times = process.cpu_times()
                usage.peak_memory_kb += process.memory_info().rss // 1024
                usage.user_seconds += times.user + times.children_user
                usage.system_seconds += times.system + times.children_system
        return usage

    def _hear(self, report: Running | Failed | Exited | None) -> None:
        if isinstance(report, Running):
            self._pid = report.pid
            self._on_running()
        else:
            self.end.set_result(report)
