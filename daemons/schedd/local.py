"""The local universe: jobs that run at once beside the schedd, with no match and no transfer."""

import asyncio
from functools import partial

from kuntur._config.knobs import ScheddSettings
from kuntur._daemon.life import Daemon
from kuntur._daemon.waiting import is_set_within
from kuntur._execute.run import Run
from kuntur._execute.site import Site
from kuntur._rpc.ads import from_wire
from kuntur._rpc.problems import Denied
from kuntur.classad._ad import Ad
from kuntur.classad._expr import expression
from kuntur.daemons.schedd.clock import now
from kuntur.daemons.schedd.dispatcher import Dispatcher
from kuntur.daemons.schedd.journal import Journal
from kuntur.daemons.schedd.shapes import Shape, Shapes
from kuntur.v1.execution_pb2 import Activate, Order, StartdHello, StartdReport

_HOST = "local"
# START_LOCAL_UNIVERSE may depend on the time.
_RETRY_SECONDS = 5.0
_VACATE_SECONDS = 30


class LocalUniverse:
    """To the dispatcher this is one more startd, and to its runs it is their schedd."""

    name = _HOST

    def __init__(
        self,
        daemon: Daemon[ScheddSettings],
        site: Site,
        dispatcher: Dispatcher,
        shapes: Shapes,
        journal: Journal,
    ) -> None:
        self._daemon = daemon
        self._site = site
        self._dispatcher = dispatcher
        self._shapes = shapes
        self._journal = journal
        self._runs: dict[tuple[int, int, int], Run] = {}
        self._tasks = asyncio.TaskGroup()
        self._due = asyncio.Event()
        self._slot = Ad.of(Name=f"local@{daemon.settings.full_hostname}")
        # Any that an earlier schedd was running died with it.
        self._host = dispatcher.greet(self, StartdHello(id=_HOST), now())

    def wake(self) -> None:
        self._due.set()

    async def run(self) -> None:
        async with self._tasks:
            self._tasks.create_task(self._site.launcher.run())
            while True:
                self._due.clear()
                waiting = not self._daemon.stopping.is_set() and self._start_what_may()
                await is_set_within(self._due, _RETRY_SECONDS if waiting else None)

    async def wind_down(self) -> None:
        """Evict the jobs, softly until the schedd is hurried."""
        for run in self._runs.values():
            run.stop("the schedd shut down", fast=False)
        while self._runs and not await is_set_within(self._daemon.hurrying, 0.02):
            pass

    def order(self, order: Order) -> None:
        self._journal.after_commit(partial(self._obey, order))

    def hang_up(self) -> None:
        raise Denied("no startd may take the id of the local universe")

    def report(self, report: StartdReport) -> None:
        self._dispatcher.hear(self._host, report, now())

    def _start_what_may(self) -> bool:
        """Return whether any job is left waiting."""
        may_start = expression(self._daemon.settings.start_local_universe)
        local = sorted(self._shapes.line(""), key=Shape.urgency)
        for shape in local:
            while shape.jobs:
                job, here = shape.first(), Ad.of(TotalLocalJobsRunning=len(self._host.jobs))
                if not may_start.is_true(here, job.ad):
                    break
                self._dispatcher.start(self._host, job, self._slot, "", now())
        return any(shape.jobs for shape in local)

    def _obey(self, order: Order) -> None:
        if order.HasField("activate") and not self._daemon.stopping.is_set():
            self._begin(order.activate)
        elif order.HasField("stop"):
            attempt = order.stop.attempt
            if run := self._runs.get((attempt.cluster, attempt.proc, attempt.number)):
                run.stop("the schedd stopped it", fast=order.stop.fast)
                seconds = run.job.integer("JobMaxVacateTime", _VACATE_SECONDS)
                asyncio.get_running_loop().call_later(seconds, partial(run.stop, "", fast=True))

    def _begin(self, order: Activate) -> None:
        attempt, job = order.attempt, Ad(from_wire(order.job))
        key = attempt.cluster, attempt.proc, attempt.number
        run = self._runs[key] = Run(self._site, self, None, attempt, job, self._slot, lease=0)

        async def see_through() -> None:
            self.report(StartdReport(ended=await run.result()))
            del self._runs[key]
            self.wake()
            await run.clean()

        self._tasks.create_task(see_through())
