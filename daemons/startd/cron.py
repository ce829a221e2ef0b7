"""The STARTD_CRON scripts: when each runs, and the attributes that they give the slots."""

import asyncio
import time
from collections.abc import Callable

import structlog

from kuntur._config.config import Config
from kuntur._config.cron_jobs import cron_jobs
from kuntur._config.families import CronJob
from kuntur._daemon.waiting import is_set_within
from kuntur._processes import make_mark
from kuntur.classad._ad import Ad
from kuntur.daemons.startd.cron_output import Fault
from kuntur.daemons.startd.cron_script import run_script

log = structlog.get_logger()

_RESTART_SECONDS = 1  # for WaitForExit with no period


class _Script:
    def __init__(self, name: str, job: CronJob, on_change: Callable[[], None]) -> None:
        self.name = name
        self.job = job
        self.attributes: dict[str, str] = {}
        self._on_change = on_change
        self._rerun = asyncio.Event()
        self._logged: set[str] = set()  # the problems since the last good run

    def reconfigured(self) -> None:
        if self.job.mode == "OneShot" and (self.job.reconfig_rerun or self._logged):
            self._rerun.set()

    async def run(self, mark: int) -> None:
        while True:
            self._rerun.clear()
            started = time.monotonic()
            succeeded = await run_script(self.job, mark, self._publish, self._report)
            if succeeded and self._logged:
                self._logged.clear()
                log.info("a cron script works again", script=self.name)
            await is_set_within(self._rerun, self._pause(succeeded, time.monotonic() - started))

    def _pause(self, succeeded: bool, elapsed: float) -> float | None:
        period = self.job.period
        match self.job.mode:
            case "Periodic":
                return period - elapsed % period
            case "WaitForExit":
                return period or _RESTART_SECONDS
            case "OneShot":
                return None if succeeded or not period else period

    def _publish(self, attributes: dict[str, str]) -> None:
        self.attributes = attributes
        self._on_change()

    def _report(self, fault: Fault) -> None:
        if fault.problem not in self._logged:
            self._logged.add(fault.problem)
            log.warning(
                "a cron script failed, so its attributes are withdrawn",
                script=self.name,
                reason=str(fault),
            )
        self._publish(Ad.of(**{f"CronError_{self.name}": str(fault)}).texts())


class Cron:
    def __init__(self, on_change: Callable[[], None], tag: int) -> None:
        self._on_change = on_change
        self._mark = make_mark(tag, 0)
        self._scripts: dict[str, _Script] = {}
        self._attributes: dict[str, str] = {}
        self._configured = asyncio.Event()

    def configure(self, config: Config) -> None:
        """Scripts whose knobs are unchanged go on undisturbed. A bad knob changes nothing."""
        scripts = {}
        for name, job in cron_jobs(config).items():
            script = self._scripts.get(name)
            if script and script.job == job:
                script.reconfigured()
            else:
                script = _Script(name, job, self._merge)
            scripts[name] = script
        self._scripts = scripts
        self._configured.set()
        self._merge()

    def attributes(self) -> dict[str, str]:
        """Expression texts by name. If scripts share a name, the later in the list wins."""
        return dict(self._attributes)

    async def run(self) -> None:
        running: dict[_Script, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._configured.clear()
                if old := [running.pop(each) for each in running.keys() - self._scripts.values()]:
                    for task in old:
                        task.cancel()
                    await asyncio.wait(old)  # a script never runs beside its successor
                for script in self._scripts.values():
                    if script not in running:
                        running[script] = tasks.create_task(script.run(self._mark))
                await self._configured.wait()

    def _merge(self) -> None:
        by_key = {
            name.lower(): (name, text)
            for script in self._scripts.values()
            for name, text in script.attributes.items()
        }
        if (merged := dict(by_key.values())) != self._attributes:
            self._attributes = merged
            self._on_change()
