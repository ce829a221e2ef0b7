"""A handle on the jobs of one submit."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

from kuntur._api.enums import JobStatus
from kuntur._api.problems import warn
from kuntur._client.ids import job_id
from kuntur._client.roll_call import roll_call
from kuntur._client.schedd import ScheddClient
from kuntur._client.tally import State, Tally, site_release
from kuntur._client.watching import Watch
from kuntur._errors import KunturError
from kuntur._job.states import JobId
from kuntur._pool.directory import PoolDirectory
from kuntur._submit.jobs import Cluster
from kuntur._text import printable
from kuntur.classad._ad import Ad
from kuntur.classad._public import ClassAd, wrap
from kuntur.v1.schedd_pb2 import ActRequest, ActResult, JobRef, Selection

DEFAULT_REASON = "Python-initiated action"

_TICK_SECONDS = 0.2
# However short the timeout, the schedd has this long to say how the jobs stand.
_LISTING_SECONDS = 5.0


@dataclass(frozen=True)
class JobResult:
    """How a job ended: it completed, was removed, or is held."""

    cluster: int
    proc: int
    status: JobStatus
    succeeded: bool
    """Whether it completed with exit code 0, or with its `success_exit_code`."""
    exit_code: int | None
    """None unless it completed by exiting."""
    signal: int | None
    """None unless it completed by being killed."""
    hold_reason: str | None
    """None unless it is held."""
    ad: ClassAd = field(repr=False, compare=False)

    @property
    def id(self) -> str:
        """As in "12.3", which `Schedd.act` and the commands take."""
        return f"{self.cluster}.{self.proc}"


class SubmitResult:
    """The jobs that `Schedd.submit` queued. Iterating over it is `as_completed()`."""

    def __init__(
        self,
        pool: PoolDirectory,
        cluster: Cluster,
        owner: str,
        schedd: str = "",
        spooled: bool = False,
    ) -> None:
        self._schedd = schedd
        self._spooled = spooled
        self._pool = pool
        self._cluster = cluster.id
        self._size = len(cluster.procs)
        self._ad = Ad(cluster.common | cluster.procs[0])
        self._ad.update(ClusterId=cluster.id, Owner=owner, TotalSubmitProcs=self._size)

    def __int__(self) -> int:
        return self._cluster

    def __repr__(self) -> str:
        return f"SubmitResult(cluster={self._cluster}, first_proc=0, num_procs={self._size})"

    def __iter__(self) -> Iterator[JobResult]:
        return self.as_completed()

    def cluster(self) -> int:
        return self._cluster

    def clusterad(self) -> ClassAd:
        """The attributes that the first job was submitted with."""
        return wrap(self._ad)

    def first_proc(self) -> int:
        """Always 0, since each submit makes a cluster of its own."""
        return 0

    def num_procs(self) -> int:
        return self._size

    def wait(self, timeout: float | None = None) -> list[JobResult]:
        """All that `as_completed` gives, in order of id."""
        return sorted(self.as_completed(timeout), key=lambda job: job.proc)

    def as_completed(self, timeout: float | None = None) -> Iterator[JobResult]:
        """Each job once, as it completes, is removed, or is held with no policy to release it.

        Raises TimeoutError, and leaves the jobs alone, if some have not ended `timeout` seconds
        from now. Each call starts afresh, with the jobs that have ended already. If the history
        has dropped some of those, it raises HTCondorException after giving the others.
        """
        return self._follow(math.inf if timeout is None else time.monotonic() + timeout)

    def remove(self, reason: str | None = None) -> int:
        """Remove the jobs that are still in the queue, and say how many that was."""
        request = ActRequest(
            action=ActRequest.REMOVE,
            selection=Selection(ids=[JobRef(cluster=self._cluster)]),
            reason=printable(reason or DEFAULT_REASON),
        )
        results = ScheddClient(self._pool, self._schedd).act(request)
        return sum(each.outcome == ActResult.DONE for each in results)

    def _follow(self, deadline: float) -> Iterator[JobResult]:
        tally = Tally(self._size, site_release(self._pool))
        given: set[JobId] = set()
        dropped: set[JobId] = set()
        give_up = max(deadline, time.monotonic() + _LISTING_SECONDS)
        with closing(Watch(self._pool, [self._cluster], schedd=self._schedd)) as watch:
            while len(given) + len(dropped) < self._size:
                page = watch.next_page(min(max(give_up - time.monotonic(), 0), _TICK_SECONDS))
                now = time.monotonic()
                for job in page or ():
                    tally.update(job_id(job), job, now)
                for job in [*(page or ()), *tally.give_up_on_holds(now)]:
                    if (outcome := tally.outcome(job_id(job))) and job_id(job) not in given:
                        given.add(job_id(job))
                        dropped.discard(job_id(job))
                        yield _result(job, outcome is State.SUCCEEDED)
                if page == []:
                    give_up = deadline
                    if watch.was_cut_off or tally.known < self._size:
                        dropped = self._dropped() - given
                if page is not None or len(given) + len(dropped) == self._size:
                    continue
                left = f"{self._size - len(given):,} of the jobs of cluster {self._cluster}"
                if now >= give_up:
                    raise TimeoutError(f"{left} had not ended in time")
                if tally.is_jammed:
                    limits = "max_idle or max_materialize keeps them behind held jobs"
                    warn([KunturError(f"{left} cannot start, as {limits}")])
                    return
        if dropped:
            raise KunturError(
                f"{len(dropped):,} of the jobs of cluster {self._cluster} are in neither the queue "
                "nor the history, which keeps only the latest",
                remedy="read their event log, or raise MAX_HISTORY_JOBS for later jobs",
            )

    def _dropped(self) -> set[JobId]:
        [roll] = roll_call(ScheddClient(self._pool, self._schedd), [self._cluster])
        return {JobId(self._cluster, proc) for proc in roll.dropped(self._size)}


def _result(job: Ad, succeeded: bool) -> JobResult:
    status = JobStatus(job.integer("JobStatus"))
    completed, killed = status is JobStatus.COMPLETED, job.boolean("ExitBySignal")
    # One that was given up on for being held too often may have just been released again.
    held = status not in (JobStatus.COMPLETED, JobStatus.REMOVED)
    return JobResult(
        *job_id(job),
        status=JobStatus.HELD if held else status,
        succeeded=succeeded,
        exit_code=job.integer("ExitCode") if completed and not killed else None,
        signal=job.integer("ExitSignal") if completed and killed else None,
        hold_reason=(job.string("HoldReason") or job.string("LastHoldReason")) if held else None,
        ad=wrap(job),
    )
