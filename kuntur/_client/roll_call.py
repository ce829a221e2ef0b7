"""Where each job of some clusters is, for a client that has been away.

A watch never tells of a job that left meanwhile if the history has dropped it too.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from kuntur._client.ids import ID_ATTRIBUTES, job_id, of_clusters
from kuntur._client.schedd import ScheddClient
from kuntur.classad._ad import Ad
from kuntur.v1.schedd_pb2 import JobQuery, Selection

_CLUSTERS_AT_ONCE = 500
_NEXT_TO_ENTER = "JobMaterializeNextProcId"


class Roll(NamedTuple):
    cluster: int
    # Those in the history, in the order in which they left, and then those in the queue.
    jobs: list[Ad]
    # How many have entered the queue, or None if all have.
    entered: int | None

    def procs(self) -> Set[int]:
        return {job.integer("ProcId") for job in self.jobs}

    def dropped(self, size: int) -> list[int]:
        """Of a cluster of so many jobs, the procs that have gone without trace."""
        entered = size if self.entered is None else min(self.entered, size)
        return sorted(set(range(entered)) - self.procs())


def roll_call(
    schedd: ScheddClient, clusters: Iterable[int], projection: Sequence[str] = ()
) -> Iterator[Roll]:
    """Jobs move meanwhile, so each place is searched after the one that they come from."""
    names = [*ID_ATTRIBUTES, *projection]
    for those in selections(clusters):
        entered: dict[int, int] = {}
        for run in schedd.query(those, ["ClusterId", _NEXT_TO_ENTER], brevity=JobQuery.RUNS):
            if _NEXT_TO_ENTER in run:
                entered.setdefault(run.integer("ClusterId"), run.integer(_NEXT_TO_ENTER))
        queued = list(schedd.query(those, names))
        left = list(schedd.history(those, names))
        found = defaultdict(list)
        for job in (*reversed(left), *queued):
            found[job_id(job).cluster].append(job)
        for ref in those.ids:
            yield Roll(ref.cluster, found[ref.cluster], entered.get(ref.cluster))


def selections(clusters: Iterable[int]) -> Iterator[Selection]:
    """Any number of clusters, even none, in as many as one query can take."""
    numbers = list(clusters)
    for start in range(0, len(numbers), _CLUSTERS_AT_ONCE):
        yield of_clusters(numbers[start : start + _CLUSTERS_AT_ONCE])
