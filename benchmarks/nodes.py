"""Startds that join a running pool, and are lost as a whole machine is."""

import subprocess
import time
from contextlib import suppress

import psutil

from benchmarks.pools import Pool

# A frozen node's kernel still accepts connections, which no lost machine does for ever.
_SILENCE_SECONDS = 30


def freeze(pid: int) -> list[psutil.Process]:
    """Stop a process and all beneath it, parents first, so that none sees another go."""
    root = psutil.Process(pid)
    frozen: list[psutil.Process] = []
    while found := [each for each in (root, *root.children(recursive=True)) if each not in frozen]:
        for process in found:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        frozen += found
    return frozen


def kill(pid: int) -> None:
    """Kill a process and all beneath it, leaving none a moment to report or clean up."""
    for process in reversed(freeze(pid)):
        with suppress(psutil.NoSuchProcess):
            process.kill()


class Nodes:
    def __init__(self, pool: Pool, cores: int) -> None:
        self.lost_at: dict[str, float] = {}  # Unix time, which the jobs can read too
        self._pool = pool
        self._cores = cores
        self._startds: dict[str, subprocess.Popen[bytes]] = {}

    def join(self, name: str) -> None:
        self._startds[name] = self._pool.start_node(name, self._cores)

    def lose(self, name: str, *, silently: bool) -> None:
        """A killed node's connections close. A frozen one's stay open, as after a power cut."""
        self.lost_at[name] = time.time()
        (freeze if silently else kill)(self._startds[name].pid)

    def exited(self) -> list[str]:
        """Those that ended by themselves."""
        kept = self._startds.keys() - self.lost_at.keys()
        return sorted(name for name in kept if self._startds[name].poll() is not None)

    def end_long_silences(self) -> None:
        for name, lost in self.lost_at.items():
            if time.time() > lost + _SILENCE_SECONDS:
                self._end(name)

    def close(self) -> None:
        for name in self._startds:
            self._end(name)

    def _end(self, name: str) -> None:
        if (startd := self._startds[name]).poll() is None:
            kill(startd.pid)
            startd.wait()
