"""Searches of logs, as they travel between daemons by way of the collector."""

import asyncio
from collections.abc import Awaitable, Callable

from kuntur._daemon.life import Daemon
from kuntur._daemon.settings import Settings
from kuntur._daemon.waiting import off_loop
from kuntur._errors import KunturError
from kuntur.v1.collector_pb2 import Answer, Findings, LogSearch, Mail

CAPABILITY = "log-searches"

_MOST_WAITING = 8
# A smaller difference between clocks may be only the delay of the message that showed it.
_REAL_OFFSET_SECONDS = 0.5


class LogErrands:
    """Between daemons, times are by the collector's clock."""

    def __init__(
        self,
        daemon: Daemon[Settings],
        ask_collector: Callable[[LogSearch], Awaitable[Findings]],
        clock_offset: Callable[[], float],
    ) -> None:
        self._daemon = daemon
        self._ask_collector = ask_collector
        self._clock_offset = clock_offset
        self._searching = asyncio.Lock()
        self._waiting = 0
        self._answering: set[asyncio.Task[None]] = set()

    async def search_own(self, search: LogSearch) -> Findings:
        """One at a time, so that no crowd of searches keeps a daemon from its work."""
        from kuntur._daemon.log_search import search_log

        if self._waiting >= _MOST_WAITING:
            return Findings(gaps=["it is busy with other searches"])
        self._waiting += 1
        try:
            async with self._searching:
                return await off_loop(search_log, self._daemon.log_path, search)
        finally:
            self._waiting -= 1

    async def search_others(self, search: LogSearch) -> Findings:
        try:
            return await _shifted(self._ask_collector, search, self._offset)
        except KunturError as error:
            return Findings(gaps=[f"the negotiator and startds were not asked: {error.cause}"])

    def answer(self, mail: Mail, send: Callable[[Mail], None]) -> None:
        async def search_and_send() -> None:
            found = await _shifted(self.search_own, mail.instruction.search_log, -self._offset)
            send(Mail(recipient=mail.sender, answer=Answer(id=mail.instruction.id, findings=found)))

        self._answering.add(task := asyncio.create_task(search_and_send()))
        task.add_done_callback(self._answering.discard)

    @property
    def _offset(self) -> float:
        return offset if abs(offset := self._clock_offset()) > _REAL_OFFSET_SECONDS else 0


async def _shifted(
    ask: Callable[[LogSearch], Awaitable[Findings]], search: LogSearch, ahead: float
) -> Findings:
    """Ask one whose clock is so far ahead of the asker's."""
    theirs = LogSearch()
    theirs.CopyFrom(search)
    theirs.since += ahead
    found = await ask(theirs)
    for line in found.lines:
        line.time -= ahead
    return found
