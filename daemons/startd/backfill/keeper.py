"""Keeping one client running for as long as the slots want it, and saying why if it will not."""

import asyncio
import time
from collections.abc import Callable

import structlog

from kuntur._config.knobs import StartdSettings
from kuntur._daemon.backoff import Backoff
from kuntur._daemon.life import Daemon
from kuntur._errors import KunturError
from kuntur._execute.launcher import Launcher
from kuntur._text import printable
from kuntur.daemons.startd.backfill.lending import Client, Lending
from kuntur.daemons.startd.backfill.life import Life
from kuntur.daemons.startd.backfill.steering import Loan

log = structlog.get_logger()

_LONGEST_BACKOFF = 300.0
# Until a client has run this long, the end of the one before it is still advertised.
_RECOVERY_SECONDS = 30.0
_LONGEST_FAULT = 600


class Keeper:
    def __init__(
        self,
        daemon: Daemon[StartdSettings],
        launcher: Launcher,
        lending: Lending,
        on_news: Callable[[], object],
    ) -> None:
        self._daemon = daemon
        self._launcher = launcher
        self._lending = lending
        self._on_news = on_news
        self._wish = False, Loan()
        self._has_cores = asyncio.Event()
        self._life: Life | None = None
        self._backoff = Backoff()
        self._last_fault = ""
        self._recovers_at = 0.0
        daemon.on_reconfig.append(self._reconfigure)

    def follow(self) -> None:
        """Act on whatever the slots have just done. It never waits for the client."""
        if (wish := (self._lending.wants_client, self._lending.loan)) == self._wish:
            return
        self._wish = wish
        if wish[1].cores:
            self._has_cores.set()
        else:
            self._has_cores.clear()
        if self._life:
            self._life.follow()

    async def run(self) -> None:
        has_died = False
        while True:
            # The cores may be gone again by the time that the wait returns.
            while not self._has_cores.is_set():
                await self._has_cores.wait()
            began = time.monotonic()
            self._recovers_at = began + has_died * _RECOVERY_SECONDS
            life = self._life = Life(self._daemon, self._launcher, self._lending, self._show)
            try:
                await life.run()
                self._last_fault = ""
            except KunturError as error:
                self._last_fault = life.without_keys(str(error))
            self._life, has_died = None, life.has_started
            self._show(Client())
            if self._last_fault:
                lived = time.monotonic() - began
                delay = self._backoff.after_run(
                    lived,
                    recovered_after=life.patience + _RECOVERY_SECONDS,
                    ceiling=_LONGEST_BACKOFF,
                )
                log.info("BOINC will be tried again", seconds=delay)
                await self._daemon.pause(delay)

    def _reconfigure(self) -> None:
        self._backoff = Backoff()
        if self._life:
            self._life.reconfigure()

    def _show(self, client: Client) -> None:
        if client.answers and time.monotonic() >= self._recovers_at:
            self._last_fault = ""
        before, fault = self._lending.client, client.fault or self._last_fault
        self._lending.client = client = client._replace(fault=printable(fault)[:_LONGEST_FAULT])
        if client.fault and client.fault != before.fault:
            log.warning("backfill has a fault", fault=client.fault)
        if client.gist != before.gist:
            self._on_news()
