"""One attempt at a job, from an empty sandbox to its result."""

import asyncio
import os
import signal
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol

import structlog

from kuntur._config.allowance import UNLIMITED, Allowance
from kuntur._errors import KunturError, TransferError
from kuntur._execute import reasons
from kuntur._execute.containers.order import MachinesFault, NotStarted, Order
from kuntur._execute.enclosure import Enclosure, End
from kuntur._execute.environment import account_in_container, account_of, environment_for, gpus_of
from kuntur._execute.inputs import fetch_inputs
from kuntur._execute.inside import Inside, Premises
from kuntur._execute.process import SHORTAGES, Process
from kuntur._execute.returns import Courier, Returns
from kuntur._execute.sandbox import Sandbox
from kuntur._execute.site import Site, remove_sandbox
from kuntur._job.containers import image_of
from kuntur._job.states import INTERACTIVE, HoldCode
from kuntur._job.usage import note_progress
from kuntur._job.words import job_arguments
from kuntur._launcher.messages import Excess, Exited, Failed, Start, Use
from kuntur._rpc.problems import Denied, Unreachable
from kuntur._transfer.others import files_as
from kuntur._transfer.plan import Plan
from kuntur._transfer.threads import on_files, on_own_thread
from kuntur._users import UnixUser
from kuntur.classad._ad import Ad
from kuntur.v1.execution_pb2 import (
    Attempt,
    Ended,
    Progress,
    StartdReport,
    Started,
    Suspension,
)

if TYPE_CHECKING:
    from kuntur._execute.containers.runtimes import Runtimes
    from kuntur._execute.urls import UrlTransfers

log = structlog.get_logger()

_TICKS_PER_DISK_CHECK = 5
# With no limit to enforce, a sandbox of very many files is measured only this share of the time.
_DISK_CHECK_SHARE = 0.05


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
        allowance: Allowance = UNLIMITED,
        runtimes: "Runtimes | None" = None,
    ) -> None:
        """With no courier the job runs in its own folder, and with a lease of 0 it has none."""
        self.job = job
        self.inside = Inside(slot.string("Name"))
        self._site = site
        self._schedd = schedd
        self._courier = courier
        self._slot = slot
        self._lease = lease
        self._allowance = allowance
        self._runtimes = runtimes
        self._serial = site.launcher.new_serial()
        self._ended = Ended(attempt=attempt)
        # With none, the job runs as the daemon does.
        self._user: UnixUser | None = None
        self._sandbox: Sandbox | None = None
        self._returns: Returns | None = None
        self._urls: UrlTransfers | None = None
        self._preparing: asyncio.Task[None] | None = None
        self._process: Process | None = None
        self._began: float | None = None
        self._stopped_for = ""
        self._was_killed = False
        self._hold: Ended.Hold | None = None
        self._should_pause = False
        # An interactive job's last shell has left.
        self._is_deserted = False
        # Counts suspensions and resumptions, so it is odd while the job is suspended.
        self._pauses = 0
        # The job's age at which its sandbox is next worth measuring.
        self._disk_due: float = _TICKS_PER_DISK_CHECK

    def stop(self, reason: str, *, fast: bool, hold: Ended.Hold | None = None) -> None:
        self._stopped_for = self._stopped_for or reason
        self._was_killed |= fast
        self._hold = self._hold or hold
        if self._preparing:
            self._preparing.cancel()
        if self._urls:
            self._urls.stop(reason)
        if self._process:
            self._process.signal(signal.SIGKILL if fast else self._soft_signal())

    def suspend(self, suspended: bool) -> None:
        """If the job has no process just now, this applies to the next one, as it starts."""
        self._should_pause = self.inside.is_suspended = suspended
        pids = self._process.pids() if self._process else []
        if self._process and pids:
            self._process.signal(signal.SIGSTOP if suspended else signal.SIGCONT)
        if suspended != self._pauses % 2 and (pids or not suspended):
            self._pauses += 1
            attempt = self._ended.attempt
            change = Suspension(
                attempt=attempt, change=self._pauses, time=time.time(), processes=len(pids)
            )
            self._schedd.report(StartdReport(suspension=change))

    async def result(self, on_delay: Callable[[], None] = lambda: None) -> Ended:
        """Run the job and return its files. `on_delay` is told if they must wait for the schedd."""
        ended = self._ended
        try:
            await self._attempt()
            if self._began and self._returns:
                vacated = bool(self._stopped_for) and not self._was_killed
                held = bool(self._hold) or ended.HasField("hold")
                await self._returns.finish(ended, on_delay, vacated=vacated, held=held)
        except Exception as error:
            # Whatever one job's ad or files provoke, the daemon and its other jobs must go on.
            log.exception("a job could not be handled", job=self.job.string("GlobalJobId"))
            reason = f"{self._slot.string('Name')} could not handle the job: {error!r}"
            ended.hold.CopyFrom(reasons.hold(HoldCode.FAILED_TO_CREATE_PROCESS, 0, reason))
        if not ended.HasField("exit") and not ended.HasField("hold"):
            ended.interruption = ended.interruption or self._stopped_for
            if self._hold:
                ended.hold.CopyFrom(self._hold)
        return ended

    async def clean(self) -> None:
        if self._sandbox:
            await remove_sandbox(self._sandbox.files, self._sandbox.path)
        if self._site.users and self._user:
            await on_own_thread(self._site.users.give_back, self._user)

    async def _attempt(self) -> None:
        ended = self._ended
        path = f"{self._site.scratch_prefix}{self._serial}"
        try:
            plan = Plan(self.job)
            if self._site.users:
                self._user = await on_own_thread(self._site.users.take, self.job, path)
            as_owner = not (self._user and self._user.is_slot_user)
            courier = self._courier if plan.transfers_to(self._slot, as_owner=as_owner) else None
            files = files_as(self._user.ids if self._user else ())
            sandbox = Sandbox(path, plan, self._slot, files, transfers=courier is not None)
            self._sandbox = sandbox
            self._urls = urls = self._url_transfers(sandbox) if courier and plan.urls else None
            self._returns = Returns(courier, ended.attempt, self.job, sandbox, ended.usage, urls)
            await on_files(sandbox.files, sandbox.create)
            if courier:
                await self._unless_stopped(partial(self._fetch, courier, sandbox))
            await self._execute(sandbox, self._returns)
        except (Unreachable, Denied) as error:
            ended.interruption = f"its inputs did not arrive: {error}"
        except MachinesFault as error:
            ended.interruption = str(error)
        except NotStarted as error:
            ended.hold.CopyFrom(reasons.hold(error.code, 0, str(error)))
        except TransferError as error:
            code = HoldCode.TRANSFER_INPUT_ERROR
            ended.hold.CopyFrom(reasons.hold(code, error.number, str(error)))
        except KunturError as error:
            ended.hold.CopyFrom(reasons.hold(HoldCode.FAILED_TO_CREATE_PROCESS, 0, str(error)))
        except OSError as error:
            ended.interruption = f"cannot make a sandbox at {path!r}: {error.strerror}"
        finally:
            self.inside.over.set()

    async def _unless_stopped(self, step: Callable[[], Coroutine[Any, Any, None]]) -> None:
        if not self._stopped_for:
            self._preparing = asyncio.create_task(step())
            await asyncio.wait([self._preparing])
            if not self._preparing.cancelled():
                self._preparing.result()

    def _url_transfers(self, sandbox: Sandbox) -> "UrlTransfers":
        from kuntur._execute.urls import UrlTransfers

        terms = self._schedd.name, self._lease, self._allowance
        return UrlTransfers(self._site, sandbox, self._slot, self._user, self._ended, *terms)

    async def _fetch(self, courier: Courier, sandbox: Sandbox) -> None:
        await fetch_inputs(courier, self._schedd.name, self._ended, sandbox, self._site.cache)
        if self._urls:
            await self._urls.fetch()
        if sandbox.plan.outputs is None:
            await on_files(sandbox.files, sandbox.note_inputs)

    async def _execute(self, sandbox: Sandbox, returns: Returns) -> None:
        user, image = self._user, image_of(self.job)
        start = await self._start(sandbox, in_container=bool(image))
        if not image:
            await self._repeat(Premises(sandbox, Enclosure(self._site.launcher), start), returns)
            return
        if not self._runtimes:
            raise KunturError("the local universe runs no containers", remedy="use vanilla")
        is_slot_user = bool(user and user.is_slot_user)
        gpus = gpus_of(self._slot)
        order = Order(image, self.job, sandbox.path, sandbox.files, is_slot_user, gpus=gpus)
        async with self._runtimes.container(order) as container:
            await self._unless_stopped(partial(container.open, start))
            await self._repeat(Premises(sandbox, container, start), returns)

    async def _start(self, sandbox: Sandbox, *, in_container: bool) -> Start:
        user = self._user
        if in_container:
            account: dict[str, str] | None = account_in_container(user)
        else:
            account = await on_own_thread(account_of, user, sandbox.files) if user else None
        executable, arguments = sandbox.executable, job_arguments(self.job)
        if self.job.boolean(INTERACTIVE):
            executable, arguments = "/bin/sh", ["-c", "while :; do sleep 3600; done"]
        elif in_container and not sandbox.plan.sends_executable:
            executable = self.job.string("Cmd")
        return Start(
            self._serial,
            executable,
            arguments,
            environment_for(self.job, self._slot, sandbox.path, sandbox.folder, account),
            sandbox.folder,
            sandbox.stdin,
            sandbox.stdout,
            sandbox.stderr,
            self._schedd.name,
            self._lease,
            sandbox.appends,
            list(user.ids) if user else [],
            f"job_{self._ended.attempt.cluster}.{self._ended.attempt.proc}",
            self._allowance.limits,
        )

    async def _repeat(self, premises: Premises, returns: Returns) -> None:
        while not self._stopped_for:
            end = await self._watch(premises, returns)
            checkpoint = self.job.integer("SuccessCheckpointExitCode", -1000)
            if not isinstance(end, Exited) or end.status != checkpoint or end.excess:
                self._note_end(end, premises.start, premises.sandbox)
                return
            # The job has saved its state and asks to be started again, here or else elsewhere.
            if problem := await returns.checkpoint():
                reason = f"the checkpoint was not kept: {problem}"
                hold = reasons.hold(HoldCode.TRANSFER_OUTPUT_ERROR, problem.number, reason)
                self._ended.hold.CopyFrom(hold)
                return
            premises = premises._replace(start=premises.start._replace(appends=True))

    async def _watch(self, premises: Premises, returns: Returns) -> End:
        sandbox, enclosure, start = premises
        usage = self._ended.usage
        earlier = usage.user_seconds, usage.system_seconds

        def account(latest: Use) -> None:
            usage.user_seconds = earlier[0] + latest.user_seconds
            usage.system_seconds = earlier[1] + latest.system_seconds
            usage.peak_memory_kb = max(usage.peak_memory_kb, latest.peak_memory_kb)
            usage.peak_swap_kb = max(usage.peak_swap_kb, latest.peak_swap_kb)
            usage.peak_processes = max(usage.peak_processes, latest.peak_processes)

        def report(latest: Use) -> None:
            account(latest)
            usage.wall_seconds = self._age()
            self._report_progress()

        self._process = process = enclosure.launch(
            start, partial(self._note_start, premises), report
        )
        if self._site.gpu_load and (gpus := gpus_of(self._slot)):
            self._site.gpu_load.measure(gpus, usage, until=process.end)
        if self.job.boolean(INTERACTIVE):
            process.end.add_done_callback(asyncio.create_task(self._end_when_deserted()).cancel)
        for tick in count():
            await asyncio.wait([process.end], timeout=1)
            if process.end.done():
                break
            returns.stream()
            if tick % _TICKS_PER_DISK_CHECK == 0:
                with suppress(TransferError):  # The job must be watched to its end.
                    await self._check_disk(sandbox)
        usage.wall_seconds = self._age()
        if isinstance(end := await enclosure.outcome(process.end.result()), Exited):
            account(end.use)
        return end

    async def _end_when_deserted(self) -> None:
        await self.inside.until_deserted()
        if self._process and not self._stopped_for:
            self._is_deserted = True
            self._process.signal(signal.SIGKILL)

    async def _check_disk(self, sandbox: Sandbox) -> None:
        if sandbox.overhears:
            await on_files(sandbox.files, sandbox.forget_overheard)
        most, began = self._allowance.disk_kb, self._age()
        if most is None and not (sandbox.transfers and began >= self._disk_due):
            return
        usage, used = self._ended.usage, await on_files(sandbox.files, sandbox.disk_kb)
        self._disk_due = began + (self._age() - began) / _DISK_CHECK_SHARE
        if used > usage.disk_kb:
            usage.disk_kb = used
            if usage.wall_seconds:
                self._report_progress()
        if most is not None and used > most:
            hold = reasons.over_disk(self.job, self._slot, most, used)
            self.stop(hold.reason, fast=True, hold=hold)

    def _report_progress(self) -> None:
        attempt, usage = self._ended.attempt, self._ended.usage
        note_progress(self.job, usage)  # For the owner's policy to read.
        self._schedd.report(StartdReport(progress=Progress(attempt=attempt, usage=usage)))

    def _age(self) -> float:
        return time.monotonic() - self._began if self._began else 0

    def _note_start(self, premises: Premises) -> None:
        self.inside.open(premises)
        if self._began is None:
            self._began = time.monotonic()
            scratch = os.fsencode(premises.sandbox.path)
            started = Started(attempt=self._ended.attempt, time=time.time(), scratch=scratch)
            self._schedd.report(StartdReport(started=started))
        if self._should_pause:
            self.suspend(True)

    def _note_end(self, end: End, start: Start, sandbox: Sandbox) -> None:
        ended = self._ended
        if end is None:
            ended.interruption = "its launcher died"
        elif isinstance(end, Failed):
            slot = self._slot.string("Name")
            if end.step == "limits":
                ended.interruption = f"{slot} could not put its limits in force"
            elif end.step == "cgroup":
                ended.interruption = f"{slot} could not give it a cgroup: {os.strerror(end.errno)}"
            elif end.errno in SHORTAGES:
                ended.interruption = f"{slot} could not start it: {os.strerror(end.errno)}"
            else:
                ended.hold.CopyFrom(
                    reasons.could_not_start(end, start, sandbox.plan.executable, slot)
                )
        elif end.lapsed:
            ended.interruption = "its lease ran out while the schedd was out of reach"
        elif end.excess == Excess.SHORTAGE:
            self._stopped_for = self._stopped_for or reasons.shortage(self._slot)
            self._was_killed, ended.interruption = True, self._stopped_for
        elif end.excess:
            peak = ended.usage.peak_memory_kb
            ended.hold.CopyFrom(
                reasons.took_too_much(end.excess, self.job, self._slot, start.limits, peak)
            )
        elif self._is_deserted:
            ended.exit.code = 0
        elif end.signalled:
            ended.interruption = self._stopped_for
        elif end.status < 0:
            ended.exit.signal = -end.status
        else:
            ended.exit.code = end.status

    def _soft_signal(self) -> int:
        wish = self.job.evaluate("KillSig")
        if isinstance(wish, str):
            wish = signal.Signals.__members__.get(f"SIG{wish.upper().removeprefix('SIG')}", 0)
        return wish if isinstance(wish, int) and 0 < wish < signal.NSIG else signal.SIGTERM
