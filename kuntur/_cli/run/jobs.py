"""The jobs of one run, in their pool."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from kuntur._analysis.analysis import Analysis, Obstacle
from kuntur._analysis.fetching import fetch_scene, shape
from kuntur._analysis.groups import grouped
from kuntur._analysis.machines import TooCostly
from kuntur._cli.run import summary
from kuntur._cli.run.progress import Progress
from kuntur._cli.run.sizing import Sizing
from kuntur._client.collector import CollectorClient
from kuntur._client.ids import job_id, of_clusters
from kuntur._client.roll_call import roll_call
from kuntur._client.schedd import ScheddClient
from kuntur._client.tally import RELEASE_SECONDS, Failure, State, Tally
from kuntur._client.watching import Watch
from kuntur._errors import KunturError
from kuntur._job.states import JobId, JobStatus, Universe
from kuntur._pool.directory import PoolDirectory
from kuntur.classad._ad import Ad
from kuntur.v1.schedd_pb2 import ActRequest, ActResult, Selection

TICK_SECONDS = 0.2
# Idle jobs are compared with the machines soon after the start, and then whenever none runs.
_FIRST_LOOK_SECONDS = 1.0
_SLOWEST_LOOK_SECONDS = 10.0
_MOST_ANALYSES = 20


class Jobs:
    def __init__(
        self,
        pool: PoolDirectory,
        schedd: ScheddClient,
        clusters: Sequence[int],
        *,
        is_private: bool,
    ) -> None:
        self.pool = pool
        self.clusters = clusters
        self.is_private = is_private
        self.schedd = schedd
        self._said: set[str] = set()

    def follow(self, tally: Tally, sizing: Sizing, progress: Progress) -> None:
        """Return when every job has succeeded or failed, or none can move."""
        names = [*tally.attributes, *sizing.attributes, *summary.ATTRIBUTES, "TotalSubmitProcs"]
        sizes: dict[int, int] = {}
        watch = Watch(self.pool, self.clusters, names, self.schedd.name)
        pause = _FIRST_LOOK_SECONDS
        next_look = time.monotonic() + pause
        while tally.ended < tally.total:
            page = watch.next_page(TICK_SECONDS)
            now = time.monotonic()
            for job in page or ():
                tally.update(job_id(job), job, now)
                sizing.note(job_id(job), job)
                sizes[job_id(job).cluster] = job.integer("TotalSubmitProcs")
            if page == [] and watch.was_cut_off:
                self._fail_the_dropped(tally, sizes)
            tally.give_up_on_holds(now)
            if tally.counts[State.HELD]:
                waiting = f"waiting up to {RELEASE_SECONDS // 60} minutes"
                self._say_once(progress, f"A job is held; {waiting} for its policy to release it.")
            is_stalled = not tally.counts[State.RUNNING] and page is None
            if is_stalled and tally.is_jammed:
                return
            if now >= next_look and (is_stalled or pause == _FIRST_LOOK_SECONDS):
                if tally.counts[State.WAITING]:
                    # Advice is not worth a run: a collector that is down stops no job.
                    with suppress(KunturError):
                        self._look_for_obstacles(tally, progress)
                pause = min(2 * pause, _SLOWEST_LOOK_SECONDS)
                next_look = time.monotonic() + pause
            progress.show(tally.ended, _unfinished(tally))

    def fetch(self) -> dict[JobId, KunturError]:
        """Bring back what was spooled, and say which jobs' files could not be written."""
        from kuntur._client.retrieval import retrieve

        return retrieve(self.schedd, self._those("")).failed

    def remove(self, reason: str) -> int:
        """Remove those that have not completed, and say how many that was."""
        unfinished = self._those(f"JobStatus != {JobStatus.COMPLETED}")
        request = ActRequest(action=ActRequest.REMOVE, selection=unfinished, reason=reason)
        return sum(result.outcome == ActResult.DONE for result in self.schedd.act(request))

    def wait_until_gone(self, seconds: float = math.inf) -> bool:
        """A removed job that asked to stay in the queue has gone once no machine has it."""
        leaving = self._those(
            f"JobStatus == {JobStatus.REMOVED}"
            " && (RemoteHost =!= undefined || !(LeaveJobInQueue ?: false))"
        )
        deadline = time.monotonic() + seconds
        while list(self.schedd.query(leaving, ["JobStatus"], limit=1)):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
        return True

    def _fail_the_dropped(self, tally: Tally, sizes: dict[int, int]) -> None:
        what = "has ended, but the history no longer says how"
        for roll in roll_call(self.schedd, sizes):
            for proc in roll.dropped(sizes[roll.cluster]):
                if not tally.outcome(job := JobId(roll.cluster, proc)):
                    tally.fail(job, Failure(Ad(), what, is_queued=False))

    def _look_for_obstacles(self, tally: Tally, progress: Progress) -> None:
        for jobs, obstacle in self._blocked():
            # Nobody is going to add a machine to a private pool.
            if self.is_private and not obstacle.may_pass:
                what = f"cannot run on this machine: {_cited(obstacle)}"
                for job in jobs:
                    tally.fail(job_id(job), Failure(job, what, is_queued=True))
            else:
                self._say_once(
                    progress,
                    f"No machine can run job {job_id(jobs[0])} at present: {_cited(obstacle)}. "
                    "Still waiting; Ctrl-C removes the jobs.",
                    topic=obstacle.topic,
                )

    def _blocked(self) -> Iterator[tuple[list[Ad], Obstacle]]:
        idle = self._those(f"JobStatus == {JobStatus.IDLE} && JobUniverse == {Universe.VANILLA}")
        collector = CollectorClient(self.pool)
        jobs, machines = fetch_scene(self.schedd, collector, idle, summary.ATTRIBUTES)
        groups = grouped(jobs, lambda job: tuple(shape(job, machines).items()))
        for group in groups[: None if self.is_private else _MOST_ANALYSES]:
            with suppress(TooCostly):
                if obstacle := Analysis(machines, group.jobs[0]).obstacle:
                    yield group.jobs, obstacle

    def _those(self, constraint: str) -> Selection:
        return of_clusters(self.clusters, constraint)

    def _say_once(self, progress: Progress, text: str, topic: str = "") -> None:
        if (topic or text) not in self._said:
            self._said.add(topic or text)
            progress.say(text)


def _unfinished(tally: Tally) -> str:
    states = (State.RUNNING, State.WAITING, State.HELD, State.FAILED)
    counts = [(tally.counts[state], state.name.lower()) for state in states]
    return ", ".join(f"{count:,} {name}" for count, name in counts if count)


def _cited(obstacle: Obstacle) -> str:
    place = obstacle.source and obstacle.source.place
    return f"{obstacle.why} (see {place})" if place else obstacle.why
