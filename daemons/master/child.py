"""One daemon under the master: starting it, checking its health, and stopping it."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal

import structlog

from kuntur._config.knobs import MasterSettings
from kuntur._daemon.backoff import Backoff
from kuntur._daemon.life import FOR_GOOD, MALLOC_TUNING, Daemon
from kuntur._daemon.waiting import is_set_within
from kuntur._pool.door import door_path
from kuntur._processes import ending
from kuntur._text import printable

log = structlog.get_logger()

_CHECKS_PER_TIMEOUT = 5
_READ_BYTES = 1 << 16
PROMPT_SECONDS = 3.0

Manner = Literal["peaceful", "graceful", "fast"]
_SIGNALS = {"peaceful": signal.SIGUSR1, "graceful": signal.SIGTERM, "fast": signal.SIGQUIT}


class Child:
    def __init__(
        self,
        name: str,
        master: Daemon[MasterSettings],
        on_exit: Callable[[bool], None],
        *,
        off: bool,
    ) -> None:
        """`on_exit` is told whether the daemon has left for good."""
        self.name = name
        # It is not started while it is off, or held by a master that is ending.
        self.off = off
        self.held = False
        self.start_time = 0
        self.process: subprocess.Popen[bytes] | None = None
        self._master = master
        self._on_exit = on_exit
        self._wanted_now = asyncio.Event()
        self._stopping: asyncio.Task[None] | None = None
        self._signalled = False
        self._exited = asyncio.Event()
        self._exited.set()
        self._restarts = 0
        self._last_exit = ""
        self._last_words = ""
        self._unfinished = b""

    def state(self) -> dict[str, Any]:
        return {
            "pid": self.process.pid if self.process else None,
            "off": self.off,
            "restarts": self._restarts,
            "last_exit": self._last_exit,
        }

    async def keep_running(self) -> None:
        backoff = Backoff()
        while True:
            while self.off or self.held:
                self._wanted_now.clear()
                await self._wanted_now.wait()
            started = time.monotonic()
            try:
                self._start()
            except OSError as error:
                # A shortage that may pass must not end the other daemons, and their jobs.
                self._last_exit = f"its process could not be made: {error}"
            await self._watch_health()
            if self.off or self.held or self._signalled:
                log.info("daemon stopped", daemon=self.name, how=self._last_exit)
                continue
            settings = self._master.settings
            delay = backoff.after_run(
                time.monotonic() - started,
                recovered_after=settings.master_recover_factor,
                ceiling=settings.master_backoff_ceiling,
            )
            log.warning("daemon died", daemon=self.name, how=self._last_exit, restart_in=delay)
            self._wanted_now.clear()
            await is_set_within(self._wanted_now, delay)
            self._restarts += 1

    def turn_on(self) -> None:
        """One that has already been told to stop is started again when it has."""
        if self.off and self._stopping and not self._signalled:
            self._stopping.cancel()
        self.off = False
        self._wanted_now.set()

    def ask_to_stop(self, manner: Manner, after: Sequence["Child"]) -> None:
        """Stop it once those others have stopped. Unless it is off or held, it starts again."""
        if self._stopping:
            self._stopping.cancel()
        if self.process:
            exits = [other._exited for other in after]
            self._stopping = asyncio.create_task(self._stop_after(exits, manner))
        self._wanted_now.set()

    async def _stop_after(self, exits: list[asyncio.Event], manner: Manner) -> None:
        own_exit = self._exited
        for exited in exits:
            await exited.wait()
        if self._exited is not own_exit:
            return  # It died meanwhile, and has been restarted already.
        self._signalled = True
        # A startd takes as long as its policy gives its jobs.
        seconds = None if self.name == "startd" else self._master.settings.shutdown_graceful_timeout
        if not await self.stop(_SIGNALS[manner], seconds):
            await self.stop_now()

    async def stop_now(self) -> None:
        if not await self.stop(signal.SIGQUIT, PROMPT_SECONDS):
            await self.stop(signal.SIGKILL, PROMPT_SECONDS)

    def send(self, number: signal.Signals) -> None:
        # Not Popen.send_signal, which would reap the process behind the master's back.
        if self.process:
            os.kill(self.process.pid, number)

    async def stop(self, number: signal.Signals, seconds: float | None) -> bool:
        """Send the signal, and say whether the daemon was gone within the time."""
        self.send(number)
        self.send(signal.SIGCONT)
        return await is_set_within(self._exited, seconds)

    def reaped(self, status: int) -> None:
        assert self.process and self.process.stdin and self.process.stderr
        self.process.returncode = code = os.waitstatus_to_exitcode(status)
        self._read_stderr(self.process.stderr.fileno())
        self._hear(b"\n")  # It may have died in the middle of a line.
        asyncio.get_running_loop().remove_reader(self.process.stderr)
        self.process.stderr.close()
        self.process.stdin.close()
        self.process, self.start_time = None, 0
        for_good = code == FOR_GOOD and not self._signalled
        if for_good:
            self.off, self._last_exit = True, "it shut itself down for good"
        elif code > 0 and self._last_words:
            self._last_exit = self._last_words
        else:
            self._last_exit = f"it {ending(code)}"
        self._exited.set()
        self._on_exit(for_good)

    def _start(self) -> None:
        self._last_words = ""
        self._signalled = False
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"kuntur.daemons.{self.name}", "--tied"],
            env=MALLOC_TUNING | dict(os.environ),
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self.start_time = int(time.time())
        # A new event, since others may be about to wait for the last process's exit.
        self._exited = asyncio.Event()
        assert self.process.stderr
        stderr = self.process.stderr.fileno()
        os.set_blocking(stderr, False)
        asyncio.get_running_loop().add_reader(stderr, self._read_stderr, stderr)
        log.info("daemon started", daemon=self.name, pid=self.process.pid)

    def _read_stderr(self, stderr: int) -> None:
        with suppress(BlockingIOError):
            if not (data := os.read(stderr, _READ_BYTES)):
                asyncio.get_running_loop().remove_reader(stderr)
            self._hear(data)

    def _hear(self, data: bytes) -> None:
        *lines, rest = (self._unfinished + data).split(b"\n")
        self._unfinished = rest[-_READ_BYTES:]
        for line in filter(None, lines):
            self._last_words = printable(os.fsdecode(line))
            log.warning("daemon wrote to stderr", daemon=self.name, line=self._last_words)

    async def _watch_health(self) -> None:
        """Return when the daemon has exited, killing it first if it stops answering."""
        # Failures are counted, and not timed, so a machine that slept blames nobody.
        failures = 0
        while not await is_set_within(self._exited, self._check_seconds()):
            failures = 0 if await self._answers() else failures + 1
            if failures >= _CHECKS_PER_TIMEOUT:
                log.error("daemon is not responding, so it is killed", daemon=self.name)
                self.send(signal.SIGKILL)

    def _check_seconds(self) -> float:
        """Half of each round is the wait between checks, and half the wait for an answer."""
        return self._master.settings.not_responding_timeout / _CHECKS_PER_TIMEOUT / 2

    async def _answers(self) -> bool:
        try:
            async with asyncio.timeout(self._check_seconds()):
                with door_path(self._master.pool, self.name) as path:
                    reader, writer = await asyncio.open_unix_connection(path)
                try:
                    return bool(await reader.readline())
                finally:
                    writer.close()
        except TimeoutError:
            return False
        except OSError:
            await is_set_within(self._exited, self._check_seconds())
            return False
