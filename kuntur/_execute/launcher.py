"""A daemon's hold on its launcher."""

import asyncio
import os
import sys
from collections.abc import Callable
from itertools import count

import structlog

from kuntur._cgroups.cgroup import destroy_children
from kuntur._daemon.waiting import off_loop
from kuntur._errors import KunturError
from kuntur._launcher.messages import (
    Adopt,
    Confine,
    Enter,
    Exited,
    Failed,
    Lend,
    Measured,
    Message,
    Renew,
    Running,
    Signal,
    Start,
    Unenforced,
    decode,
    encode,
)
from kuntur._processes import SERIALS, can_mark, sweep

log = structlog.get_logger()

_KILL_SECONDS = 10.0

# None says that the launcher died, and that the job's processes have been killed.
Listener = Callable[[Running | Measured | Failed | Exited | None], None]


class Launcher:
    def __init__(self, tag: int) -> None:
        self.tag = tag
        # Told why some of a job's limits are not in force.
        self.on_unenforced: Callable[[list[str]], None] = lambda _reasons: None
        self._confine: Confine | None = None
        self._process: asyncio.subprocess.Process | None = None
        self._listeners: dict[int, Listener] = {}
        self._stamps: dict[str, float] = {}
        self._serials = count()
        self._unsent: list[bytes] = []
        self._needed = asyncio.Event()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    async def sweep(self) -> None:
        """Kill whatever is left of the jobs of an earlier launcher."""
        if not can_mark() or not os.access(f"/proc/self/task/{os.getpid()}/children", os.R_OK):
            raise KunturError(
                "a job's processes cannot be tracked here",
                remedy="lift the hard limit on file locks (ulimit -Hx), and use a kernel "
                "built with CONFIG_PROC_CHILDREN",
            )
        if self._confine:
            await off_loop(destroy_children, self._confine.parent.values(), _KILL_SECONDS)
        if survivors := await off_loop(sweep, self.tag):
            log.error("processes of earlier jobs will not die", pids=survivors)

    def confine(self, order: Confine) -> None:
        self._confine = order
        if self._process:
            self._send(order)

    def warm_up(self) -> None:
        """Start the process now, and not when the first job needs it."""
        self._needed.set()

    def new_serial(self) -> int:
        while (serial := next(self._serials) % (SERIALS - 1) + 1) in self._listeners:
            pass
        return serial

    def start(self, start: Start, listener: Listener, guest_of: int | None = None) -> None:
        self._listeners[start.serial] = listener
        self._needed.set()
        self._send(Enter(guest_of, start) if guest_of else start)

    def adopt(self, order: Adopt) -> None:
        self._send(order)

    def signal(self, serial: int, number: int) -> None:
        self._send(Signal(serial, number))

    def lend(self, loan: Lend) -> None:
        self._send(loan)

    def renew(self, lessor: str, stamp: float) -> None:
        self._stamps[lessor] = stamp
        if self._process:
            self._send(Renew(lessor, stamp))

    async def run(self) -> None:
        while True:
            await self._needed.wait()
            self._needed.clear()
            await self._serve_one()
            log.error("the launcher died, so its jobs are killed", jobs=len(self._listeners))
            listeners, self._listeners = self._listeners, {}
            await self.sweep()
            for listener in listeners.values():
                listener(None)

    async def _serve_one(self) -> None:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "kuntur._launcher", str(self.tag)),
            stdin=pipe,
            stdout=pipe,
        )
        assert process.stdin and process.stdout
        self._process = process
        standing = [self._confine, *(Renew(*renewal) for renewal in self._stamps.items())]
        process.stdin.write(b"".join([*map(encode, filter(None, standing)), *self._unsent]))
        self._unsent.clear()
        try:
            while (line := await process.stdout.readline()).endswith(b"\n"):
                report = decode(line)
                if isinstance(report, Unenforced):
                    self.on_unenforced(report.reasons)
                    continue
                assert isinstance(report, Running | Measured | Failed | Exited)
                listener = self._listeners[report.serial]
                if isinstance(report, Failed | Exited):
                    del self._listeners[report.serial]
                listener(report)
        finally:
            # At the end of its input the launcher kills its jobs and exits.
            process.stdin.close()
            await process.wait()
            self._process = None

    def _send(self, message: Message) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.write(encode(message))
        else:
            self._unsent.append(encode(message))
