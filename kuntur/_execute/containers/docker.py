"""Docker. Its own daemon starts the container, so the launcher is told to adopt that.

The process that is launched is `docker start`, which carries the job's streams. Like every docker
command here it runs as the daemon's user, and with nothing of the job's environment.
"""

import asyncio
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import structlog

from kuntur._cgroups.limits import Limits
from kuntur._daemon.waiting import to_the_end
from kuntur._execute.containers.commands import Done, run
from kuntur._execute.containers.order import MachinesFault, Mount, NotStarted, Order
from kuntur._execute.enclosure import Enclosure, End
from kuntur._execute.launcher import Launcher
from kuntur._execute.process import Process, path_to
from kuntur._job.containers import NETWORKS
from kuntur._job.states import INTERACTIVE, HoldCode
from kuntur._launcher.adopted import GUEST_VARIABLE
from kuntur._launcher.messages import Adopt, Excess, Exited, Start, Use
from kuntur._processes import make_mark
from kuntur._transfer.files import failure
from kuntur._transfer.threads import on_files

log = structlog.get_logger()

_PULL_SECONDS = 3600.0
_FIRST_LOOK_SECONDS, _SLOWEST_LOOK_SECONDS = 0.05, 1.0
_LEAST_MEMORY = 6 << 20
_SHARES_PER_CORE = 100
# An env-file has no quoting, and its lines have a limit.
_FITS_A_FILE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=[^\r\n\ud800-\udfff]{0,16000}")
# Ctrl-P, which Docker would otherwise hold back, is a key that shells use.
_DETACH = "--detach-keys=ctrl-^,ctrl-],ctrl-^,ctrl-_"


def label(tag: int) -> str:
    return f"org.kuntur.startd={tag:010x}"


class Docker(Enclosure):
    def __init__(self, launcher: Launcher, program: str, order: Order, in_use: set[str]) -> None:
        """The container's name is in `in_use` for as long as it is wanted."""
        super().__init__(launcher)
        self._program = program
        self._order = order
        self._in_use = in_use
        self._name = f"kuntur-{launcher.tag:010x}-{os.urandom(6).hex()}"
        self._opened = ExitStack()
        self._streams: list[str] = []
        self._limits = Limits()
        self._adoption: asyncio.Task[None] | None = None
        self._is_adopted = False

    async def open(self, start: Start) -> None:
        self._limits = start.limits
        await on_files(self._order.files, self._open_streams, start)
        image = self._order.image.reference
        if not (await run(self._program, "image", "inspect", "--", image)).succeeded:
            self._check(await run(self._program, "pull", "-q", "--", image, seconds=_PULL_SECONDS))
        # What can be is kept off the command line, which everyone on the machine can read.
        variables = [f"{name}={text}" for name, text in start.environment.items()]
        listed = "\n".join(filter(_FITS_A_FILE.fullmatch, variables)).encode()
        words = [f"--env={each}" for each in variables if not _FITS_A_FILE.fullmatch(each)]
        words += [*self._options(start), "--", image]
        words += [*filter(None, [start.executable]), *start.arguments]
        self._in_use.add(self._name)
        # Docker would go on without us, and make a container after we had removed it.
        self._check(await to_the_end(run(self._program, "create", *words, feed=listed)))

    def launch(
        self, start: Start, on_running: Callable[[], None], on_measured: Callable[[Use], None]
    ) -> Process:
        stdin, stdout, stderr = self._streams
        start = start._replace(stdin=stdin, stdout=stdout, stderr=stderr, limits=Limits())
        start = self._command(start, "start", "--attach", "--interactive", self._name)
        self._is_adopted = False
        client = super().launch(
            start, lambda: None, lambda use: on_measured(use) if self._is_adopted else None
        )
        self._adoption = asyncio.create_task(self._adopt(client, on_running))
        return client

    async def outcome(self, end: End) -> End:
        if self._adoption:
            await self._adoption
        if not isinstance(end, Exited):
            return end
        if not self._is_adopted:
            end = end._replace(use=Use())  # That was only the client's.
        if end.signalled or end.excess:
            return end
        state = await self._state()
        if state.get("Status") == "created":
            raise self._failure(str(state.get("Error", "")).encode())
        if state.get("OOMKilled"):
            peak = max(end.use.peak_memory_kb, (self._limits.hard_memory or 0) >> 10)
            excess = Excess.OWN_MEMORY if self._limits.hard_memory else Excess.SHORTAGE
            return end._replace(excess=excess, use=end.use._replace(peak_memory_kb=peak))
        if (state.get("Status"), state.get("ExitCode")) != ("exited", end.status):
            raise MachinesFault("Docker lost hold of its container")
        return end

    def guest(self, start: Start) -> Start:
        # Docker leaves a command running when its client goes, so the launcher must find it.
        options = ["--interactive", f"--env={GUEST_VARIABLE}={start.serial}"]
        if start.stdin == start.stdout:
            options += ["--tty", _DETACH, f"--env=TERM={start.environment.get('TERM', 'dumb')}"]
        return self._command(
            start, "exec", *options, self._name, start.executable, *start.arguments
        )

    async def close(self) -> None:
        if self._adoption:
            self._adoption.cancel()
        if self._name in self._in_use:
            removed = await run(self._program, "rm", "--force", "--volumes", self._name)
            self._in_use.remove(self._name)
            if not removed.succeeded and b"No such container" not in removed.errors:
                log.error("a container was left behind", name=self._name, reason=removed.errors)
        await on_files(self._order.files, self._opened.close)

    def _open_streams(self, start: Start) -> None:
        """As the job's user, since the client could open anything that a link led to."""
        writing = os.O_WRONLY | os.O_CREAT
        for path, flags in (
            (start.stdin, os.O_RDONLY),
            (start.stdout, writing),
            (start.stderr, writing),
        ):
            try:
                descriptor = self._order.files.open(path, flags)
            except OSError as error:
                raise failure("open", path, error) from None
            self._opened.callback(os.close, descriptor)
            self._streams.append(path_to(descriptor))

    def _options(self, start: Start) -> Iterator[str]:
        order = self._order
        user, group, *groups = start.ids or (os.geteuid(), os.getegid(), *os.getgroups())
        yield from (f"--name={self._name}", f"--label={label(self.launcher.tag)}", "--pull=never")
        yield from (f"--user={user}:{group}", *(f"--group-add={each}" for each in set(groups)))
        yield from ("--cap-drop=ALL", "--security-opt=no-new-privileges", "--oom-score-adj=800")
        yield from ("--init", "--interactive", "--log-driver=none", "--no-healthcheck")
        yield from (f"--workdir={start.folder}", "--env-file=/dev/stdin")
        yield f"--ulimit=locks={make_mark(self.launcher.tag, start.serial)}:-1"
        yield from (each.option for each in (*order.mounts, Mount(order.sandbox, is_writable=True)))
        if (network := order.job.string("DockerNetworkType").lower()) in NETWORKS:
            yield f"--network={network}"
        overrides = order.job.boolean("DockerOverrideEntrypoint") or order.job.boolean(INTERACTIVE)
        if start.executable and overrides:
            yield "--entrypoint="
        if order.gpus:
            # The container has only these, which it numbers from 0.
            yield f'--gpus="device={",".join(order.gpus)}"'
            yield f"--env=CUDA_VISIBLE_DEVICES={','.join(map(str, range(len(order.gpus))))}"
        yield from _limiting(start.limits)

    def _command(self, start: Start, *words: str) -> Start:
        return start._replace(
            executable=self._program,
            arguments=list(words),
            environment=dict(os.environ),
            folder="/",
            appends=True,
            ids=[],
        )

    async def _adopt(self, client: Process, on_running: Callable[[], None]) -> None:
        seconds = _FIRST_LOOK_SECONDS
        while not (self._is_adopted or client.end.done()):
            await asyncio.wait([client.end], timeout=seconds)
            # A client that is suspended may not start it for hours.
            seconds = min(seconds * 1.2, _SLOWEST_LOOK_SECONDS)
            if (pid := (await self._state()).get("Pid")) and not client.end.done():
                self.launcher.adopt(Adopt(client.serial, pid, self._limits))
                self._is_adopted = True
        if client.pid:
            on_running()

    async def _state(self) -> dict[str, Any]:
        done = await run(self._program, "container", "inspect", "-f", "{{json .State}}", self._name)
        state: dict[str, Any] = json.loads(done.output) if done.succeeded else {}
        return state

    def _check(self, done: Done) -> None:
        if not done.succeeded:
            raise self._failure(done.errors)

    def _failure(self, complaint: bytes) -> NotStarted:
        return NotStarted(HoldCode.INVALID_DOCKER_IMAGE, "Docker", self._order.image, complaint)


def _limiting(limits: Limits) -> Iterator[str]:
    if limits.hard_memory is not None:
        memory, swap = max(_LEAST_MEMORY, limits.hard_memory), limits.allowed_swap
        # Otherwise /dev/shm has only 64 MB. What is in it counts as memory.
        yield from (f"--memory={memory}", f"--shm-size={memory}")
        yield f"--memory-swap={-1 if swap is None else memory + swap}"
    if limits.cores is not None:
        yield f"--cpu-shares={_SHARES_PER_CORE * limits.cores}"
    if limits.most_cores is not None:
        yield f"--cpus={min(max(0.01, limits.most_cores), os.cpu_count() or 1):.2f}"
    if limits.processes is not None:
        yield f"--pids-limit={limits.processes}"
