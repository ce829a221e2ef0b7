"""A master's command tasks, served as a BOINC project."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from math import inf
from pathlib import Path

from kuntur._daemon.waiting import is_set_within, off_loop
from kuntur._errors import KunturError
from kuntur._mw.command import Command, Desk, Input
from kuntur._mw.volunteers.books import Books
from kuntur._mw.volunteers.catalog import Catalog, parts
from kuntur._mw.volunteers.connections import listening
from kuntur._mw.volunteers.reception import Reception
from kuntur._mw.volunteers.records import Accepted, Copy, Failed, HandOver, Policy
from kuntur._mw.volunteers.site import Site
from kuntur._mw.volunteers.store import Store
from kuntur._text import counted, printable

LINGER_SECONDS = 15.0
TICK_SECONDS = 1.0
# Accounts may be invited while it serves. After this long with too few, the user is told.
QUIET_SECONDS = 10.0
_SECONDS_BETWEEN_WARNINGS = 60


@asynccontextmanager
async def serving(
    folder: Path,
    desk: Desk,
    pool_workers: int,
    say: Callable[[str], None],
    policy: Policy = Policy.HAND_OVER,
) -> AsyncIterator["Project"]:
    """`pool_workers` is how many tasks the pool may run at once, and `say` gives the user news."""
    async with AsyncExitStack() as stack:
        store = await off_loop(Store, folder)
        stack.push_async_callback(off_loop, store.close)
        stack.enter_context(store.claimed())
        project = await off_loop(Project, store, desk, pool_workers, say, policy)
        await stack.enter_async_context(
            listening(store.settings, project._site.answer, project._warn)
        )
        keeper = asyncio.create_task(project._keep())
        try:
            yield project
            await project._linger()
            await keeper
        finally:
            keeper.cancel()
            await asyncio.gather(keeper, return_exceptions=True)


class Project:
    def __init__(
        self,
        store: Store,
        desk: Desk,
        pool_workers: int,
        say: Callable[[str], None],
        policy: Policy,
    ) -> None:
        """This blocks."""
        self.url = store.settings.url
        self._desk, self._say = desk, say
        self._warned = -inf
        self._has_workers = pool_workers > 0
        self._last_able = time.monotonic()
        self._news = asyncio.Event()
        self._is_closing = False
        self._fault = ""
        self._books = Books(store, pool_workers, policy, self._warn)
        self._schedule = self._books.schedule
        self._catalog = Catalog(store.settings, store.signing_key)
        self._reception = Reception(self._books, self._catalog, self._news.set)
        self._site = Site(self._books, self._catalog, self._reception, self._lose_input, self._warn)

    def add(self, command: Command) -> None:
        if self._fault:
            asyncio.get_running_loop().call_soon(self._desk.fail, command, self._fault)
            return
        self._catalog.add(command)
        self._schedule.add(command.key, time.time())

    def withdraw(self, command: Command) -> None:
        self._catalog.remove(command)
        self._schedule.withdraw(command.key, time.time())

    def _warn(self, line: str) -> None:
        if (now := time.monotonic()) > self._warned + _SECONDS_BETWEEN_WARNINGS:
            self._warned = now
            self._say(printable(line))

    def _lose_input(self, file: Input, trouble: str) -> None:
        for command in self._catalog.readers(file):
            self._desk.fail(command, f"its input {printable(str(file.path))} {trouble}")

    async def _keep(self) -> None:
        """If it stops, tasks fail rather than wait for ever, and `serving` raises at its end."""
        try:
            while not self._is_closing:
                await is_set_within(self._news, TICK_SECONDS)
                self._news.clear()
                await self._books.reread_accounts()
                self._mind_the_quorum(time.monotonic())
                self._schedule.tick(time.time())
                await self._settle()
            await self._settle()
        except Exception as error:
            self._fault = printable(f"the project has stopped: {error}")
            for command in list(self._catalog.commands.values()):
                self._desk.fail(command, self._fault)
            raise

    def _mind_the_quorum(self, now: float) -> None:
        missing = self._books.missing_accounts()
        if self._has_workers or not (missing and self._catalog.commands):
            self._last_able = now
        elif now >= self._last_able + QUIET_SECONDS:
            self._last_able = inf  # Once, for as long as it lasts.
            self._say(
                f"No task can finish, as there are no workers and the project's quorum of "
                f"{self._books.settings.quorum} needs {counted(missing, 'more account')}. "
                "Still waiting; use `kuntur project invite`."
            )

    async def _settle(self) -> None:
        """Only this removes uploads, and so never while the desk is reading them."""
        await self._books.commit()
        dropped = self._books.take_dropped()
        for event in self._schedule.take_events():
            if command := self._catalog.commands.get(event.task):
                match event:
                    case Accepted(_, copy) if copy.name in self._schedule.copies:
                        await self._deliver(command, copy)
                    case HandOver():
                        self._desk.hand_over(command)
                    case Failed(_, reason):
                        self._desk.fail(command, reason)
        if dropped:
            await off_loop(self._books.results.remove, dropped)

    async def _deliver(self, command: Command, copy: Copy) -> None:
        files = {
            name: self._books.results.path(copy.name, part)
            for part, name in enumerate(parts(command))
            if name in command.outputs
        }
        host = self._schedule.hosts[copy.host]
        try:
            await self._desk.accept(command, files, f"{host.account}'s host {host.id}")
        except (OSError, KunturError) as error:
            self._desk.fail(command, printable(f"its result could not be saved: {error}"))

    async def _linger(self) -> None:
        """A project cannot call its hosts, which would work on in vain once it is gone."""
        self._reception.gives_work = False
        until = time.time() + LINGER_SECONDS
        is_waiting = partial(self._reception.expects_to_withdraw, until=until)
        if is_waiting(time.time()):
            self._say(f"Waiting up to {LINGER_SECONDS:.0f} s to tell volunteers to stop.")
        while is_waiting(time.time()):  # noqa: ASYNC110
            await asyncio.sleep(TICK_SECONDS / 4)
        self._is_closing = True
        self._news.set()
