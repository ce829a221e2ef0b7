"""The scheduler: it takes a host's reports, and answers with work."""

import asyncio
import os
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from typing import NamedTuple
from urllib.parse import unquote

from kuntur._boinc.markup import Malformed
from kuntur._boinc.project import scheduler
from kuntur._boinc.project.scheduler import Report, Request
from kuntur._daemon.waiting import off_loop
from kuntur._mw.volunteers.books import Books
from kuntur._mw.volunteers.catalog import Catalog
from kuntur._mw.volunteers.connections import Call
from kuntur._mw.volunteers.store import Account
from kuntur._mw.volunteers.wrapper import FAILED
from kuntur._text import printable

PLATFORM = scheduler.linux_platform(os.uname().machine)
MOST_REQUEST_BYTES = 4 << 20

_USUAL_REQUEST_BYTES, _LARGE_REQUESTS_AT_ONCE = 64 << 10, 4
_REASON_CHARACTERS = 400
# A client calls up to 7 s later than it was asked to. One that is this late has gone.
_PATIENCE_SECONDS = 20


class _Expected(NamedTuple):
    due: float
    held: set[str]


class Reception:
    def __init__(self, books: Books, catalog: Catalog, on_news: Callable[[], None]) -> None:
        self.gives_work = True
        self._books, self._catalog, self._on_news = books, catalog, on_news
        self._schedule = books.schedule
        self._large_request = asyncio.Semaphore(_LARGE_REQUESTS_AT_ONCE)
        self._large_request_of = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._expected: dict[int, _Expected] = {}

    def expects_to_withdraw(self, now: float, until: float) -> bool:
        """Whether a host that holds an unwanted copy is due to call between these times."""
        return now < until and any(
            now - _PATIENCE_SECONDS < due < until and not held <= self._schedule.copies.keys()
            for due, held in self._expected.values()
        )

    async def answer(self, call: Call) -> bytes:
        size, project_name = call.request.content_length or 0, self._books.settings.name
        if size > MOST_REQUEST_BYTES:
            raise Malformed(f"is over {MOST_REQUEST_BYTES >> 20} MB")
        opening = await call.read(min(size, scheduler.OPENING_BYTES))
        caller = scheduler.caller(opening)
        await self._books.reread_accounts()
        if not (account := self._books.account_for(caller.account_key)):
            return scheduler.refusal(project_name, caller.has_host_id)
        call.admit(account.name)
        async with self._turn_of(account) if size > _USUAL_REQUEST_BYTES else nullcontext():
            body = opening + await call.read(size - len(opening))
            request = await off_loop(scheduler.parse_request, body)
        # A caller can make its body last for an hour, and so outlive its key.
        if not (account := self._books.account_for(caller.account_key)):
            return scheduler.refusal(project_name, caller.has_host_id)
        if request.platform != PLATFORM:
            reason = f"This project's programs run only on {PLATFORM}."
            return scheduler.dismissal(project_name, reason)
        return await self._serve(account, request)

    @asynccontextmanager
    async def _turn_of(self, account: Account) -> AsyncIterator[None]:
        """To send a large request. An account that is slow about it takes only one place."""
        async with self._large_request_of[account.name], self._large_request:
            yield

    async def _serve(self, account: Account, request: Request) -> bytes:
        # A name becomes a path only if it is one that we gave out.
        ours = {each.name: each for each in request.reports if each.name in self._schedule.copies}
        digests = await off_loop(lambda: {name: self._books.results.digest(name) for name in ours})
        now = time.time()
        host = self._books.host(account, request.host_id, request.host_name, now)
        for report in ours.values():
            digest = digests[report.name] if report.succeeded else None
            why = "" if digest else _reason(report)
            self._schedule.report(host, report.name, digest, report.elapsed_seconds, now, why)
        answer = self._schedule.contact(
            host,
            now,
            held=request.held,
            cores=request.cores,
            wanted_seconds=request.wanted_seconds * self.gives_work,
            wanted_cores=request.wanted_cores * self.gives_work,
        )
        estimate = self._schedule.estimated_seconds
        tasks = [self._catalog.describe(copy, estimate) for copy in answer.send]
        self._on_news()
        await self._books.commit()
        reply = await off_loop(
            lambda: scheduler.reply(
                self._books.settings.name,
                public_key=None if request.has_public_key else self._catalog.public_key,
                next_request_in=answer.next_request_in,
                user_name=account.name,
                new_host_id=None if host.id == request.host_id else host.id,
                acknowledged=[report.name for report in request.reports],
                aborted=answer.abort,
                tasks=tasks,
            )
        )
        held = {*request.held, *(task.name for task in tasks)}.difference(answer.abort)
        self._expected[host.id] = _Expected(now + answer.next_request_in, held)
        return reply


def _reason(report: Report) -> str:
    """The wrapper's if it gave one, or else the client's."""
    _, wrapper_failed, reason = report.log.rpartition(FAILED)
    if wrapper_failed:
        reason = unquote(reason.partition("\n")[0], errors="surrogateescape")
    else:
        reason = " ".join(re.sub("<[^<>]*>", " ", report.log[: 10 * _REASON_CHARACTERS]).split())
    return printable(reason[:_REASON_CHARACTERS]) or "the host sent no output"
