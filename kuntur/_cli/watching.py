"""Following jobs while also minding a clock and signals."""

import queue
import threading
from collections.abc import Iterable, Sequence

from kuntur._client.schedd import ScheddClient
from kuntur._job.states import JobId
from kuntur._pool.directory import PoolDirectory
from kuntur.classad._ad import Ad

_PAGES_AHEAD = 64


class Watch:
    """`ScheddClient.watch`, which blocks, read by a thread that lasts as long as the command."""

    def __init__(
        self, pool: PoolDirectory, clusters: Iterable[int], projection: Sequence[str]
    ) -> None:
        self._pages = ScheddClient(pool).watch(clusters, ["ClusterId", "ProcId", *projection])
        self._inbox: queue.Queue[list[Ad] | Exception] = queue.Queue(_PAGES_AHEAD)
        threading.Thread(target=self._read, daemon=True).start()

    def next_page(self, seconds: float) -> list[Ad] | None:
        """None if nothing comes in time. An empty page marks the end of a full listing."""
        try:
            page = self._inbox.get(timeout=seconds)
        except queue.Empty:
            return None
        if isinstance(page, Exception):
            raise page
        return page

    def _read(self) -> None:
        try:
            for page in self._pages:
                self._inbox.put(page)
        except Exception as error:
            self._inbox.put(error)


def job_id(job: Ad) -> JobId:
    return JobId(job.integer("ClusterId"), job.integer("ProcId"))
