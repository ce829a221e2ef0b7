"""One daemon under the master: starting it, checking its health, and stopping it."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

import structlog

from kuntur._config.knobs import MasterSettings
from kuntur._daemon.life import Daemon
from kuntur._daemon.waiting import is_set_within
from kuntur._pool.door import door_path
from kuntur._text import printable
from kuntur.daemons.master.backoff import Backoff

log = structlog.get_logger()

# Without these, glibc maps and unmaps every chunk of a transfer, at a third of the speed.
_MALLOC = {"MALLOC_TRIM_THRESHOLD_": "16777216", "MALLOC_MMAP_THRESHOLD_": "4194304"}
_CHECKS_PER_TIMEOUT = 5
_READ_BYTES = 1 << 16


class Child:
    def __init__(self, name: str, master: Daemon[MasterSettings]) -> None:
        self.name = name
        self.process: subprocess.Popen[bytes] | None = None
        self._master = master
        self._exited = asyncio.Event()
        self._exited.set()
        self._restarts = 0
        self._last_exit = ""
        self._last_words = ""
        self._unfinished = b""

    def state(self) -> dict[str, Any]:
        pid = self.process.pid if self.process else None
        return {"pid": pid, "restarts": self._restarts, "last_exit": self._last_exit}

    async def keep_running(self) -> None:
        backoff = Backoff()
        while True:
            started = time.monotonic()
            self._start()
            await self._watch_health()
            settings = self._master.settings
            delay = backoff.after_run(
                time.monotonic() - started,
                recovered_after=settings.master_recover_factor,
                ceiling=settings.master_backoff_ceiling,
            )
            log.warning("daemon died", daemon=self.name, how=self._last_exit, restart_in=delay)
            await asyncio.sleep(delay)
            self._restarts += 1

    def send(self, number: signal.Signals) -> None:
        # Not Popen.send_signal, which would reap the process behind the master's back.
        if self.process:
            os.kill(self.process.pid, number)

    async def stop(self, number: signal.Signals, seconds: float) -> bool:
        """Send the signal, and say whether the daemon was gone within the time."""
        self.send(number)
        self.send(signal.SIGCONT)
        return await is_set_within(self._exited, seconds)

    def reaped(self, status: int) -> None:
        assert self.process and self.process.stdin and self.process.stderr
        self.process.returncode = code = os.waitstatus_to_exitcode(status)
        self._read_stderr(self.process.stderr.fileno())
        asyncio.get_running_loop().remove_reader(self.process.stderr)
        self.process.stderr.close()
        self.process.stdin.close()
        self.process = None
        if code < 0:
            self._last_exit = f"killed by signal {-code}"
        else:
            self._last_exit = (code and self._last_words) or f"exited with status {code}"
        self._exited.set()

    def _start(self) -> None:
        self._last_words = ""
        self._exited.clear()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"kuntur.daemons.{self.name}", "--tied"],
            env=_MALLOC | dict(os.environ),
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        assert self.process.stderr
        stderr = self.process.stderr.fileno()
        os.set_blocking(stderr, False)
        asyncio.get_running_loop().add_reader(stderr, self._read_stderr, stderr)
        log.info("daemon started", daemon=self.name, pid=self.process.pid)

    def _read_stderr(self, stderr: int) -> None:
        with suppress(BlockingIOError):
            if not (data := os.read(stderr, _READ_BYTES)):
                asyncio.get_running_loop().remove_reader(stderr)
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
