"""Keeping a board up to date, from the schedd's events."""

from typing import NamedTuple

from kuntur._cli.watch_q.board import ATTRIBUTES, Board
from kuntur._client.roll_call import roll_call, selections
from kuntur._client.schedd import ScheddClient
from kuntur._client.watching import Watch
from kuntur._pool.directory import PoolDirectory
from kuntur.classad._ad import Ad


class Wanted(NamedTuple):
    """The jobs that any of these names."""

    users: frozenset[str] = frozenset()
    clusters: frozenset[int] = frozenset()
    batches: frozenset[str] = frozenset()
    first_cluster: int | None = None

    def includes(self, job: Ad) -> bool:
        cluster = job.integer("ClusterId")
        return (
            job.string("Owner") in self.users
            or cluster in self.clusters
            or job.string("JobBatchName") in self.batches
            or (self.first_cluster is not None and cluster >= self.first_cluster)
        )


class Follower:
    def __init__(
        self, pool: PoolDirectory, schedd: ScheddClient, wanted: Wanted, board: Board
    ) -> None:
        self._schedd = schedd
        self._board = board
        self._watch = Watch(
            pool,
            wanted.clusters,
            ATTRIBUTES,
            schedd.name,
            owners=wanted.users,
            dags=wanted.clusters,
            every_job=bool(wanted.batches) or wanted.first_cluster is not None,
        )

    def listen(self, seconds: float) -> None:
        """Take the next news, if it comes in time."""
        if page := self._watch.next_page(seconds):
            self._board.hear(page)
        elif page is not None:
            self._catch_up()
            self._board.is_whole = True

    def close(self) -> None:
        self._watch.close()

    def _catch_up(self) -> None:
        """A listing lacks the jobs that left before it: at first, or while we were cut off."""
        board, schedd = self._board, self._schedd
        is_stale = board.is_whole or self._watch.was_cut_off
        lacking = board.unfinished_clusters if is_stale else board.incomplete_clusters
        # The history most often has them all, which spares listing the queue again.
        for some in selections(lacking()):
            board.hear(schedd.history(some, ATTRIBUTES))
        for roll in roll_call(schedd, lacking(), ATTRIBUTES):
            board.hear(roll.jobs)
            board.presume_gone(roll)
