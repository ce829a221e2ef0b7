"""What a visitor can reach of a run, and for how long."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kuntur._daemon.waiting import any_is_set, is_set_within
from kuntur._errors import KunturError
from kuntur._execute.enclosure import Enclosure
from kuntur._execute.sandbox import Sandbox
from kuntur._launcher.messages import Start

MOST_VISITS = 32
# How long an interactive job waits for its first shell.
UNVISITED_SECONDS = 180.0


class Premises(NamedTuple):
    sandbox: Sandbox
    enclosure: Enclosure
    # Of the job's own process.
    start: Start


class Inside:
    def __init__(self, slot: str) -> None:
        self.slot = slot
        self.is_suspended = False
        # Set when the job's processes are gone, or never will be.
        self.over = asyncio.Event()
        self._premises: Premises | None = None
        self._opened = asyncio.Event()
        self._visits = self._shells = 0
        self._deserted = asyncio.Event()

    def open(self, premises: Premises) -> None:
        self._premises = premises
        self._opened.set()

    async def reach(self) -> Premises:
        """Wait for the job's inputs to arrive, and its process to start."""
        await any_is_set(self._opened, self.over)
        if self.over.is_set() or self._premises is None:
            raise KunturError("the job has stopped running", remedy="see `kuntur q`")
        return self._premises

    @contextmanager
    def visit(self, *, is_shell: bool) -> Iterator[None]:
        if self._visits >= MOST_VISITS:
            raise KunturError(
                f"the job has {MOST_VISITS} shells and tails open already", remedy="close some"
            )
        self._visits += 1
        self._shells += is_shell
        try:
            yield
        finally:
            self._visits -= 1
            self._shells -= is_shell
            if is_shell and not self._shells:
                self._deserted.set()

    async def until_deserted(self) -> None:
        """Return when the last shell has left, or if none comes."""
        await self._opened.wait()
        if not await is_set_within(self._deserted, UNVISITED_SECONDS) and self._shells:
            await self._deserted.wait()
