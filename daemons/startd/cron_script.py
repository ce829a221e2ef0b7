"""One run of a cron script, which leaves no process behind."""

import asyncio
import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import cast

from kuntur._config.families import CronJob
from kuntur._daemon.life import MALLOC_TUNING
from kuntur._daemon.waiting import is_set_within, off_loop
from kuntur._processes import ending, give_mark, is_alive, kill_until_gone, mark_of
from kuntur._rpc import user_environment
from kuntur._text import printable
from kuntur.daemons.startd.cron_output import Fault, Output

# The script waits here until it is marked, so that no child of it goes without the mark.
_GATE = ("/bin/sh", "-c", 'read -r _ && exec "$@" </dev/null', "sh")
# All scripts have the same mark. This tells whose a process is once it has left the session.
_RUN_VARIABLE = "KUNTUR_CRON_RUN"
_SECONDS_TO_DIE = 5


class _Watcher(asyncio.SubprocessProtocol):
    def __init__(self, output: Output) -> None:
        self.fault: Fault | None = None
        self.over = asyncio.Event()  # it has exited, or has a fault
        self.closed = asyncio.Event()  # it has exited, and all its output has been read
        self.output: Output | None = output

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if self.output:
            try:
                (self.output.stdout if fd == 1 else self.output.stderr)(data, time.monotonic())
            except Fault as fault:
                self.fault, self.output = fault, None
                self.over.set()

    def process_exited(self) -> None:
        self.over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def run_script(
    job: CronJob,
    mark: int,
    publish: Callable[[dict[str, str]], None],
    report: Callable[[Fault], None],
) -> bool:
    """Return whether it succeeded. A fault is reported before the wait for its processes to die."""
    limit = _time_limit(job)
    deadline = time.monotonic() + limit

    def on_publication(attributes: dict[str, str]) -> None:
        nonlocal deadline
        if job.mode == "WaitForExit":
            deadline = time.monotonic() + limit
        publish(attributes)

    output = Output(job.prefix or "", on_publication)
    watcher = _Watcher(output)
    token = secrets.token_hex(8)
    try:
        process, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: watcher,
            *(*_GATE, job.executable, *job.args),
            cwd=job.cwd,
            env=_environment(job, token),
            start_new_session=True,
        )
    except OSError as error:
        report(Fault("could not be started", printable(str(error))))
        return False

    async def end_processes() -> None:
        await off_loop(
            kill_until_gone, lambda: _processes(process.get_pid(), mark, token), _SECONDS_TO_DIE
        )

    try:
        _release(process, mark)
        while not await is_set_within(watcher.over, deadline - time.monotonic() if limit else None):
            if time.monotonic() >= deadline:
                raise Fault(f"hung for {limit:g} s", output.last_complaint())
        if not watcher.fault and not watcher.closed.is_set():
            await end_processes()  # those that it left may hold its pipes open
            await is_set_within(watcher.closed, _SECONDS_TO_DIE)
        if watcher.fault:
            raise watcher.fault
        if status := process.get_returncode():
            raise Fault(ending(status), output.last_complaint())
        output.finish(time.monotonic())
        return True
    except Fault as fault:
        report(fault)
        return False
    finally:
        watcher.output = None
        try:
            await end_processes()
            await is_set_within(watcher.closed, 1)
        finally:
            process.close()


def _time_limit(job: CronJob) -> float:
    """In seconds. 0 means none."""
    limit = job.timeout
    if limit is None:
        limit = 600 if job.mode == "WaitForExit" else 60
    if job.kill and job.mode == "Periodic":
        return min(limit or job.period, job.period)
    return limit


def _environment(job: CronJob, token: str) -> dict[str, str]:
    ours = {name: value for name, value in user_environment().items() if name not in MALLOC_TUNING}
    return ours | job.env | {_RUN_VARIABLE: token}


def _release(process: asyncio.SubprocessTransport, mark: int) -> None:
    try:
        give_mark(mark, process.get_pid())
    except (OSError, ValueError) as error:
        raise Fault("could not be tracked", str(error)) from None
    gate = cast(asyncio.WriteTransport, process.get_pipe_transport(0))
    gate.write(b"\n")
    gate.close()


def _processes(leader: int, mark: int, token: str) -> list[int]:
    def belongs(pid: int) -> bool:
        with suppress(OSError):
            return os.getsid(pid) == leader or (
                mark_of(pid) == mark and token.encode() in Path(f"/proc/{pid}/environ").read_bytes()
            )
        return False

    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [pid for pid in pids if belongs(pid) and is_alive(pid)]
