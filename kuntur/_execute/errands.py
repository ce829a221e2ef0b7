"""Processes that move a job's files. The launcher gives them the job's lease and limits."""

import asyncio
import errno
import os
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from kuntur._cgroups.limits import Limits
from kuntur._errors import TransferError
from kuntur._execute.launcher import Launcher
from kuntur._execute.process import SHORTAGES, Process
from kuntur._launcher.messages import Excess, Failed, Start
from kuntur._rpc.problems import Unreachable

# A job may ask for less than it takes to fetch its files.
_LEAST_MEMORY = 128 << 20
# One that is stuck in the kernel must not hold up its startd's exit.
_KILL_SECONDS = 5


class Interrupted(Unreachable):
    """Through no fault of the job's, which should run again."""


class Terms(NamedTuple):
    """See Start."""

    lessor: str
    lease: float
    name: str
    limits: Limits


class Errands:
    def __init__(self, launcher: Launcher, terms: Terms) -> None:
        self._launcher = launcher
        hard, soft = terms.limits.hard_memory, terms.limits.soft_memory
        limits = terms.limits._replace(
            hard_memory=hard and max(hard, _LEAST_MEMORY),
            soft_memory=soft and max(soft, _LEAST_MEMORY),
        )
        self._terms = terms._replace(limits=limits)
        self._running: set[Process] = set()
        self._stopped_for = ""

    def stop(self, reason: str) -> None:
        self._stopped_for = self._stopped_for or reason or "it was stopped"
        for process in self._running:
            process.signal(signal.SIGKILL)

    def go_on(self) -> None:
        self._stopped_for = ""

    @asynccontextmanager
    async def run(
        self,
        command: Sequence[str],
        environment: dict[str, str],
        streams: tuple[str, str, str],
        folder: str = "/",
        ids: Sequence[int] = (),
    ) -> AsyncIterator[Process]:
        """The process is killed when the block ends."""
        if self._stopped_for:
            raise Interrupted(self._stopped_for)
        start = Start(
            self._launcher.new_serial(),
            command[0],
            list(command[1:]),
            environment,
            folder,
            *streams,
            appends=False,
            ids=list(ids),
            **self._terms._asdict(),
        )
        process = Process(self._launcher, start)
        self._running.add(process)
        try:
            yield process
        finally:
            self._running.remove(process)
            process.signal(signal.SIGKILL)
            await asyncio.wait([process.end], timeout=_KILL_SECONDS)

    def status(self, process: Process, who: str) -> int:
        """Its exit code, or minus its signal. This raises unless it ran and ended by itself."""
        end = process.end.result()
        if self._stopped_for or end is None:
            raise Interrupted(self._stopped_for or "its launcher died")
        if isinstance(end, Failed):
            cause = f"{who} could not start: {os.strerror(end.errno)}"
            if end.step in ("limits", "cgroup") or end.errno in SHORTAGES:
                raise Interrupted(cause)
            raise TransferError(cause, end.errno)
        if end.lapsed:
            raise Interrupted("its lease ran out while the schedd was out of reach")
        if end.excess == Excess.SHORTAGE:
            raise Interrupted("the machine ran short of memory")
        if end.excess:
            what = "processes" if end.excess == Excess.PROCESSES else "memory"
            raise TransferError(f"{who} went over the job's limit of {what}", errno.ENOMEM)
        return end.status
