"""One attempt at a job, from an empty sandbox to its result."""

import asyncio
import errno
import glob
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple, Protocol

import psutil
import structlog

from kuntur._daemon.waiting import off_loop
from kuntur._errors import KunturError, TransferError
from kuntur._execute import reasons
from kuntur._execute.environment import environment_for
from kuntur._execute.launcher import Launcher
from kuntur._execute.returns import Courier, Returns
from kuntur._execute.sandbox import Sandbox
from kuntur._job.states import HoldCode
from kuntur._job.words import job_arguments
from kuntur._launcher.messages import Exited, Failed, Running, Start
from kuntur._processes import with_descendants
from kuntur._rpc.problems import Denied, Unreachable
from kuntur._transfer.files import UserFiles
from kuntur._transfer.plan import Plan
from kuntur.classad._ad import Ad
from kuntur.v1.execution_pb2 import Attempt, Ended, Progress, StartdReport, Started

log = structlog.get_logger()

_TICKS_PER_SAMPLE = 5


class Site(NamedTuple):
    """Where a daemon runs its jobs."""

    launcher: Launcher
    # Each scratch directory's path starts with this, and no other daemon's does.
    scratch_prefix: str

    @classmethod
    async def take_over(cls, tag: int, execute: Path) -> "Site":
        """Clear away the processes and sandboxes that the daemon's last life left."""
        await off_loop(lambda: execute.mkdir(mode=0o700, parents=True, exist_ok=True))
        prefix = os.path.join(await off_loop(execute.resolve), f"dir_{tag:010x}_")
        site = cls(Launcher(tag), prefix)
        await site.clear()
        return site

    async def clear(self) -> None:
        await self.launcher.sweep()
        for leftover in await off_loop(glob.glob, f"{glob.escape(self.scratch_prefix)}*"):
            await _remove(leftover)


class Schedd(Protocol):
    """A job's schedd, as a run sees it."""

    name: str

    def report(self, report: StartdReport) -> None: ...


class Run:
    def __init__(
        self,
        site: Site,
        schedd: Schedd,
        courier: Courier | None,
        attempt: Attempt,
        job: Ad,
        slot: Ad,
        lease: float,
    ) -> None:
        """With no courier the job runs in its own folder, and with a lease of 0 it has none."""
        self.job = job
        self._site = site
        self._schedd = schedd
        self._courier = courier
        self._slot = slot
        self._lease = lease
        self._serial = site.launcher.new_serial()
        self._ended = Ended(attempt=attempt)
        self._sandbox: Sandbox | None = None
        self._returns: Returns | None = None
        self._fetching: asyncio.Task[None] | None = None
        self._pid: int | None = None
        self._launched = False
        self._stopped_for = ""

    def stop(self, reason: str, *, fast: bool) -> None:
        self._stopped_for = self._stopped_for or reason
        if self._fetching:
            self._fetching.cancel()
        if self._launched:
            self._site.launcher.signal(
                self._serial, signal.SIGKILL if fast else self._soft_signal()
            )

    async def result(self, on_delay: Callable[[], None] = lambda: None) -> Ended:
        """Run the job and return its files. `on_delay` is told if they must wait for the schedd."""
        ended = self._ended
        try:
            await self._attempt()
            if self._pid and self._returns:
                await self._returns.finish(ended, on_delay)
        except Exception as error:
            # Whatever one job's ad or files provoke, the daemon and its other jobs must go on.
            log.exception("a job could not be handled", job=self.job.string("GlobalJobId"))
            reason = f"{self._slot.string('Name')} could not handle the job: {error!r}"
            ended.hold.CopyFrom(reasons.hold(HoldCode.FAILED_TO_CREATE_PROCESS, 0, reason))
        if not ended.HasField("exit") and not ended.HasField("hold"):
            ended.interruption = ended.interruption or self._stopped_for
        return ended

    async def clean(self) -> None:
        if self._sandbox:
            await _remove(self._sandbox.path)

    async def _attempt(self) -> None:
        ended = self._ended
        path = f"{self._site.scratch_prefix}{self._serial}"
        try:
            plan = Plan(self.job)
            courier = self._courier if plan.transfers_to(self._slot) else None
            self._sandbox = sandbox = Sandbox(path, plan, self._slot, transfers=courier is not None)
            self._returns = Returns(courier, ended.attempt, self.job, sandbox, ended.usage)
            await off_loop(sandbox.create)
            if courier and not self._stopped_for:
                self._fetching = asyncio.create_task(self._fetch(courier, sandbox))
                await asyncio.wait([self._fetching])
                if not self._fetching.cancelled():
                    self._fetching.result()
            if not self._stopped_for:
                await self._execute(sandbox, self._returns)
        except (Unreachable, Denied) as error:
            ended.interruption = f"its inputs did not arrive: {error}"
        except TransferError as error:
            code = HoldCode.TRANSFER_INPUT_ERROR
            ended.hold.CopyFrom(reasons.hold(code, error.number, str(error)))
        except KunturError as error:
            ended.hold.CopyFrom(reasons.hold(HoldCode.FAILED_TO_CREATE_PROCESS, 0, str(error)))
        except OSError as error:
            ended.interruption = f"cannot make a sandbox at {path!r}: {error.strerror}"

    async def _fetch(self, courier: Courier, sandbox: Sandbox) -> None:
        unpacker = sandbox.unpacker()
        try:
            await courier.fetch(self._ended.attempt, unpacker)
        finally:
            self._ended.usage.bytes_in = unpacker.bytes
            unpacker.close()
        await off_loop(sandbox.note_inputs)

    async def _execute(self, sandbox: Sandbox, returns: Returns) -> None:
        start = Start(
            self._serial,
            sandbox.executable,
            job_arguments(self.job),
            environment_for(self.job, self._slot, sandbox.path, sandbox.folder),
            sandbox.folder,
            sandbox.stdin,
            sandbox.stdout,
            sandbox.stderr,
            self._schedd.name,
            self._lease,
        )
        over: asyncio.Future[Failed | Exited | None] = asyncio.get_running_loop().create_future()

        def hear(report: Running | Failed | Exited | None) -> None:
            if isinstance(report, Running):
                self._note_start(report.pid, sandbox)
            else:
                over.set_result(report)

        began = time.monotonic()
        self._site.launcher.start(start, hear)
        self._launched = True
        for tick in count():
            await asyncio.wait([over], timeout=1)
            self._ended.usage.wall_seconds = time.monotonic() - began
            if over.done():
                break
            returns.stream()
            if tick % _TICKS_PER_SAMPLE == 0:
                self._sample()
                if sandbox.overhears:
                    await off_loop(sandbox.forget_overheard)
        self._launched = False
        self._note_end(over.result(), start, sandbox)

    def _note_start(self, pid: int, sandbox: Sandbox) -> None:
        self._pid = pid
        scratch = os.fsencode(sandbox.path)
        started = Started(attempt=self._ended.attempt, time=time.time(), scratch=scratch)
        self._schedd.report(StartdReport(started=started))

    def _note_end(self, end: Failed | Exited | None, start: Start, sandbox: Sandbox) -> None:
        ended, usage = self._ended, self._ended.usage
        if end is None:
            ended.interruption = "its launcher died"
        elif isinstance(end, Failed):
            slot = self._slot.string("Name")
            if end.errno in (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE):
                ended.interruption = f"{slot} could not start it: {os.strerror(end.errno)}"
            else:
                ended.hold.CopyFrom(
                    reasons.could_not_start(end, start, sandbox.plan.executable, slot)
                )
        else:
            usage.user_seconds, usage.system_seconds = end.user_seconds, end.system_seconds
            usage.peak_memory_kb = max(usage.peak_memory_kb, end.peak_memory_kb)
            if end.lapsed:
                ended.interruption = "its lease ran out while the schedd was out of reach"
            elif end.signalled:
                ended.interruption = self._stopped_for
            elif end.status < 0:
                ended.exit.signal = -end.status
            else:
                ended.exit.code = end.status

    def _sample(self) -> None:
        if self._pid is None:
            return
        memory, user, system = 0, 0.0, 0.0
        for pid in with_descendants([self._pid]):
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                times = process.cpu_times()
                memory += process.memory_info().rss // 1024
                user += times.user + times.children_user
                system += times.system + times.children_system
        usage = self._ended.usage
        usage.peak_memory_kb = max(usage.peak_memory_kb, memory)
        usage.user_seconds, usage.system_seconds = user, system
        self._schedd.report(
            StartdReport(progress=Progress(attempt=self._ended.attempt, usage=usage))
        )

    def _soft_signal(self) -> int:
        wish = self.job.evaluate("KillSig")
        if isinstance(wish, str):
            wish = signal.Signals.__members__.get(f"SIG{wish.upper().removeprefix('SIG')}", 0)
        return wish if isinstance(wish, int) and 0 < wish < signal.NSIG else signal.SIGTERM


async def _remove(sandbox: str) -> None:
    try:
        await off_loop(UserFiles().remove_tree, sandbox)
    except (OSError, RecursionError) as error:
        log.error("a sandbox was left behind", path=sandbox, reason=str(error))
