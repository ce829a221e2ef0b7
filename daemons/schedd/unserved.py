"""Holding the jobs whose URLs have a scheme that no machine serves, and so would wait for ever."""

import asyncio
import errno
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sized
from math import inf

from kuntur._daemon.pacing import in_turns
from kuntur._job.states import HoldCode, JobId
from kuntur._job.urls import SERVED, WANTED
from kuntur._job.words import file_list
from kuntur.classad._values import literal
from kuntur.daemons.schedd.actions import Action, Verdict
from kuntur.daemons.schedd.lifecycle import Lifecycle
from kuntur.daemons.schedd.queue import Job

# The machines that serve a scheme may be restarting.
_GRACE_SECONDS = 900
_CHECK_SECONDS, _RECHECK_SECONDS = 3, 60
# So many schemes are asked about in one check, since users may make up any number.
_MOST_AT_ONCE = 20


class Unserved:
    def __init__(self, lifecycle: Lifecycle, machines: Callable[[str], Awaitable[Sized]]) -> None:
        """`machines` gives some that pass a constraint, or none if it cannot ask."""
        self._lifecycle = lifecycle
        self._machines = machines
        self._wanted: dict[JobId, list[str]] = {}
        # By scheme, with the one that was checked longest ago first.
        self._waiting: defaultdict[str, dict[JobId, Job]] = defaultdict(dict)
        self._due = asyncio.Event()
        for job in lifecycle.queue:
            self.notice(job)
        self._served_at = dict.fromkeys(self._waiting, time.time())

    def notice(self, job: Job) -> None:
        for scheme in self._wanted.pop(job.id, ()):
            del self._waiting[scheme][job.id]
            if not self._waiting[scheme]:
                del self._waiting[scheme]
        if WANTED in job.ad and job.is_runnable:
            self._wanted[job.id] = sorted({*file_list(job.ad.string(WANTED).lower())})
            for scheme in self._wanted[job.id]:
                self._waiting[scheme][job.id] = job
            self._due.set()

    async def run(self) -> None:
        while await self._due.wait():
            await asyncio.sleep(_CHECK_SECONDS)
            await self.check(time.time())
            if not self._waiting:
                self._due.clear()

    async def check(self, now: float) -> None:
        for scheme in list(self._waiting)[:_MOST_AT_ONCE]:
            if await self._is_lacking(scheme, now):
                await self._hold(scheme, now)
            elif scheme in self._waiting:
                self._waiting[scheme] = self._waiting.pop(scheme)

    async def _is_lacking(self, scheme: str, now: float) -> bool:
        serves = f"stringListIMember({literal(scheme)}, {SERVED})"
        unseen_for = now - self._served_at.get(scheme, -inf)
        if unseen_for < _RECHECK_SECONDS:
            return False
        if await self._machines(serves):
            self._served_at[scheme] = now
            return False
        if unseen_for < _GRACE_SECONDS:
            return False
        # An empty pool tells nothing, and the collector may not have heard the first question.
        return bool(await self._machines("true")) and not await self._machines(serves)

    async def _hold(self, scheme: str, now: float) -> None:
        reason = (
            f"No machine in the pool serves URLs of the scheme {scheme[:64]!r}; submit it again "
            "with another URL or with transfer_plugins, or release it once an admin has listed a "
            "plugin in FILETRANSFER_PLUGINS"
        )
        verdict = Verdict(Action.HOLD, reason, HoldCode.TRANSFER_INPUT_ERROR, errno.EPROTONOSUPPORT)
        async for job in in_turns(list(self._waiting.get(scheme, {}).values())):
            if job.is_runnable:
                self._lifecycle.act(job, verdict, now)
