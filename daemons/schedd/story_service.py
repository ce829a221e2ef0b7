"""The RPC that tells a job's story, from the queue and from the logs of every daemon."""

import json
from math import inf, isfinite
from typing import NamedTuple

from kuntur._daemon.collector_link import CollectorLink
from kuntur._daemon.log_search import MOST_MATCHES
from kuntur._daemon.waiting import off_loop
from kuntur._errors import KunturError
from kuntur._job.states import JobId, JobStatus
from kuntur._rpc.problems import Denied
from kuntur._rpc.server import Call
from kuntur._text import printable
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.journal import Journal
from kuntur.daemons.schedd.owners import may_handle
from kuntur.daemons.schedd.store import Store, stored_ad
from kuntur.daemons.schedd.story import Line, from_ad, lines_of
from kuntur.v1.collector_pb2 import Findings, LogLine, LogSearch
from kuntur.v1.records_pb2 import Story, StoryRequest

_JOB = """
SELECT owner, size, clusters.ad, job.ad, story FROM clusters, (
    SELECT ad, story FROM jobs WHERE cluster = ?1 AND proc = ?2
    UNION ALL SELECT ad, story FROM history WHERE cluster = ?1 AND proc = ?2
) AS job WHERE id = ?1
"""


class _Stored(NamedTuple):
    owner: str
    cluster_size: int
    ad: Ad
    story: str


class StoryService:
    def __init__(self, store: Store, journal: Journal, collector: CollectorLink) -> None:
        self._store = store
        self._journal = journal
        self._collector = collector

    async def tell(self, request: StoryRequest, call: Call[StoryRequest, Story]) -> Story:
        job_id, caller = JobId(request.cluster, request.proc), call.caller
        await self._journal.committed()
        job = await off_loop(self._read, job_id)
        if not may_handle(caller, job.owner):
            raise Denied(
                f"job {job_id} is {job.owner}'s, and you are {caller.name}",
                remedy="ask its owner, or an admin",
            )
        if job.cluster_size > 1 and not request.HasField("proc"):
            raise KunturError(
                f"cluster {job_id.cluster} has {job.cluster_size:,} jobs",
                remedy=f"name one, as in {job_id}",
            )
        lines = own_lines(job.ad, job.story)
        found = await self._search(job.ad, lines)
        if job.ad.integer("QDate") < self._store.metered_since:
            found.gaps.append("schedd: the job is from before its upgrade, and may have done more")
        return Story(lines=in_order(lines, list(found.lines)), gaps=found.gaps)

    def _read(self, job_id: JobId) -> _Stored:
        for owner, size, common, own, story in self._store.read(_JOB, job_id):
            with self._store.explained():
                ad = stored_ad(json.loads(own), Ad(json.loads(common)))
            return _Stored(owner, size, ad, story)
        raise KunturError(
            f"job {job_id} is in neither the queue nor the history",
            remedy="check its id, and name its schedd with --name if the pool has several",
        )

    async def _search(self, job: Ad, lines: list[Line]) -> Findings:
        runs = [line for line in lines if line.startd]
        latest = runs[-MOST_MATCHES:]
        search = LogSearch(
            job=job.string("GlobalJobId"),
            matches=[run.match for run in latest if run.match],
            startds=[run.startd for run in latest],
            since=latest[0].time if latest else inf,
        )
        found, ours = Findings(), await self._collector.logs.search_own(search)
        if runs:
            found = await self._collector.logs.search_others(search)
        for line in ours.lines:
            found.lines.add(time=line.time, daemon="schedd", text=line.text)
        found.gaps.extend(f"schedd: {gap}" for gap in ours.gaps)
        if len(runs) > len(latest):
            found.gaps.append(f"other daemons were asked only about its latest {len(latest)} runs")
        return found


def own_lines(job: Ad, story: str) -> list[Line]:
    """The story, with what the job's ad can tell, and so is not stored twice."""
    submitted = f"submitted by {job.string('Owner')}: {printable(job.string('Cmd'))}"
    lines = [Line(job.integer("QDate"), submitted), *lines_of(story or from_ad(job))]
    if job.integer("JobStatus") == JobStatus.COMPLETED:
        lines.append(Line(lines[-1].time, "completed"))
    return lines


def in_order(own: list[Line], others: list[LogLine]) -> list[LogLine]:
    """By time, except where clocks that differ a little would put an effect before its cause.

    `others` has the negotiator's lines before the startds'.
    """
    ours, clock = [], -inf
    # A match is made, then taken by the startd, and only then is the run sent.
    deadlines: dict[str, float] = {}
    for line in own:
        clock = max(clock, line.time)
        ours.append(LogLine(time=clock, daemon="schedd", text=line.text))
        if line.match:
            deadlines[line.match] = clock
    others = [line for line in others if isfinite(line.time)]
    for other in reversed(others):
        if other.match in deadlines:
            other.time = deadlines[other.match] = min(other.time, deadlines[other.match])
    submitted, *rest = ours
    return [submitted, *sorted([*others, *rest], key=lambda line: line.time)]
