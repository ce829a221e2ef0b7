"""Asking the daemons about some jobs, and putting their replies together."""

import time
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import NamedTuple

from kuntur._analysis.analysis import Analysis, Obstacle
from kuntur._analysis.fetching import fetch_jobs, fetch_scene, shape
from kuntur._analysis.groups import Group, grouped, is_idle
from kuntur._analysis.machines import Machines
from kuntur._cli.advice import asking_collector, time_limit
from kuntur._client.collector import CollectorClient
from kuntur._client.schedd import ScheddClient
from kuntur._errors import KunturError
from kuntur._job.states import JobStatus, Universe
from kuntur._job.waiting import Cause
from kuntur._pool.directory import PoolDirectory
from kuntur.classad._ad import Ad
from kuntur.v1.schedd_pb2 import Selection

OUTCOME = ("HoldReason", "RemoveReason", "ExitCode", "ExitBySignal", "ExitSignal")

_SHOWN = (*OUTCOME, "RemoteHost")
_MOST_ANALYSES = 20
_VERDICT_SECONDS = 2.0
_PATIENCE_SECONDS = 15.0


class Answer(NamedTuple):
    group: Group
    analysis: Analysis | None = None
    # Why an idle job has none.
    trouble: str = ""
    # Whether the analysis is of only some of the pool's machines.
    is_partial: bool = False

    @property
    def obstacle(self) -> Obstacle | None:
        return self.analysis.obstacle if self.analysis else None

    @property
    def leading_obstacle(self) -> Obstacle | None:
        """The obstacle, if it tells the scheduler's reason in more detail, or would outlast it."""
        if self.obstacle is None or self.is_partial:
            return None
        is_same = self.group.cause in (Cause.UNMATCHABLE, None)
        return self.obstacle if is_same or not self.obstacle.may_pass else None

    @property
    def reason(self) -> str:
        if obstacle := self.leading_obstacle:
            return obstacle.why
        return self.group.wait.reason if self.group.wait else "it has yet to be considered"


class Inquiry:
    def __init__(self, pool: PoolDirectory, schedd: ScheddClient, selection: Selection) -> None:
        self._pool = pool
        self._schedd = schedd
        self._selection = selection
        self._collector = CollectorClient(pool)
        self.jobs = self._fetch()

    def await_verdicts(self) -> None:
        """A job that was just submitted has none."""
        if all("IdleCause" in job for job in self.jobs if is_idle(job)):
            return
        pending = Selection()
        pending.CopyFrom(self._selection)
        unjudged = f"JobStatus == {JobStatus.IDLE} && IdleCause is undefined"
        pending.constraint = f"{unjudged} && ({pending.constraint or 'true'})"
        deadline = time.monotonic() + _VERDICT_SECONDS
        while time.monotonic() < deadline and list(self._schedd.query(pending, ["ProcId"], 1)):
            time.sleep(0.1)
        self.jobs = self._fetch()

    def answers(self, constraint: str = "", seconds: float = _PATIENCE_SECONDS) -> Iterator[Answer]:
        """`constraint` chooses among the machines. Without them, the scheduler's reason stands."""
        deadline = time.monotonic() + seconds
        machines, trouble = Machines(()), ""
        try:
            if any(map(_needs_a_machine, self.jobs)):
                with asking_collector(self._pool, seconds):
                    self.jobs, machines = fetch_scene(
                        self._schedd,
                        self._collector,
                        self._selection,
                        _SHOWN,
                        jobs=self.jobs,
                        constraint=constraint,
                    )
        except KunturError as error:
            trouble = error.cause
        analyses = 0
        for group in grouped(self.jobs, lambda job: _likeness(job, machines)):
            if not _needs_a_machine(job := group.jobs[0]):
                yield Answer(group)
                continue
            analyses += 1
            left = deadline - time.monotonic()
            if trouble or analyses > _MOST_ANALYSES or left <= 0:
                yield Answer(group, trouble=trouble or "name fewer jobs to see more of each")
            else:
                yield _analysed(group, job, machines, left)._replace(is_partial=bool(constraint))

    def accounts(self) -> list[Ad]:
        with suppress(KunturError), asking_collector(self._pool, _PATIENCE_SECONDS):
            return list(self._collector.query("Accounting"))
        return []

    def _fetch(self) -> list[Ad]:
        return fetch_jobs(self._schedd, self._selection, _SHOWN)


def _analysed(group: Group, job: Ad, machines: Machines, seconds: float) -> Answer:
    try:
        with time_limit(round(seconds, 1) or 0.1, "the analysis"):
            return Answer(group, Analysis(machines, job))
    except KunturError as error:
        return Answer(group, trouble=error.cause)


def _needs_a_machine(job: Ad) -> bool:
    return is_idle(job) and job.integer("JobUniverse") != Universe.LOCAL


def _likeness(job: Ad, machines: Machines) -> Hashable:
    if not is_idle(job):
        return job.text("ClusterId"), *map(job.text, OUTCOME)
    texts = shape(job, machines)
    # Else each size of input would get an answer. The scheduler's reason tells them apart.
    texts.pop("diskusage", None)
    return *map(job.text, ("User", "AccountingGroup", "SubmitLines")), *texts.items()
