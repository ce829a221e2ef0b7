"""The periodic look at every job: its policy expressions, and whether its owner may run jobs."""

import time

from kuntur._config.knobs import ScheddSettings
from kuntur._daemon.life import Daemon
from kuntur._daemon.pacing import in_turns
from kuntur._job.states import HoldCode
from kuntur.daemons.schedd.actions import Action, Verdict
from kuntur.daemons.schedd.lifecycle import Lifecycle
from kuntur.daemons.schedd.owners import Owners
from kuntur.daemons.schedd.policy import SitePolicy

# Periodic expressions get at most one part in this many of the schedd's time.
_REVIEW_SHARE = 20


class Review:
    def __init__(
        self, daemon: Daemon[ScheddSettings], lifecycle: Lifecycle, owners: Owners
    ) -> None:
        self._daemon = daemon
        self._lifecycle = lifecycle
        self._owners = owners

    async def hold_the_unwelcome(self) -> None:
        """The pool may have been personal when they were submitted, or an account may have gone."""
        queue = self._lifecycle.queue
        for owner in list(+queue.sizes) if self._owners.is_shared else ():
            if objection := await self._owners.objection(owner):
                reason = f"The job cannot run: {objection}"
                verdict = Verdict(Action.HOLD, reason, HoldCode.FAILED_TO_CREATE_PROCESS)
                may_spool = not await self._owners.objection(owner, spooled=True)
                theirs = [each for each in queue.clusters.values() if each.owner == owner]
                barred = [each for each in theirs if not (may_spool and each.is_spooled)]
                async for job in in_turns([job for each in barred for job in each.jobs.values()]):
                    self._lifecycle.act(job, verdict, time.time())

    async def run(self) -> None:
        daemon, took = self._daemon, 0.0
        while True:
            await daemon.pause(max(daemon.settings.periodic_expr_interval, took * _REVIEW_SHARE))
            await self.hold_the_unwelcome()
            site, began = SitePolicy(daemon.settings, daemon.config), time.monotonic()
            async for job in in_turns(list(self._lifecycle.queue)):
                if job.gone:
                    continue
                if verdict := site.periodic(job.ad, job.status, time.time()):
                    self._lifecycle.act(job, verdict, time.time())
                else:
                    self._lifecycle.review(job, time.time())
            took = time.monotonic() - began
