"""Following jobs while also minding a clock and signals."""

import queue
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from kuntur._client.ids import ID_ATTRIBUTES
from kuntur._client.schedd import ScheddClient
from kuntur._pool.directory import PoolDirectory
from kuntur.classad._ad import Ad
from kuntur.v1.schedd_pb2 import WatchRequest

_PAGES_AHEAD = 64


class _Closed(Exception):
    """Ends the thread of a watch that nobody reads any more."""


class Watch:
    """`ScheddClient.watch`, which blocks, read by a thread that lasts until `close`."""

    def __init__(
        self,
        pool: PoolDirectory,
        clusters: Iterable[int],
        projection: Sequence[str] = (),
        schedd: str = "",
        *,
        owners: Iterable[str] = (),
        dags: Iterable[int] = (),
        every_job: bool = False,
    ) -> None:
        """Of the jobs that the keywords add, those that left while it was cut off go unseen."""
        names = [*ID_ATTRIBUTES, *projection] if projection else []
        request = WatchRequest(
            clusters=clusters, projection=names, owners=owners, dags=dags, every_job=every_job
        )
        self._pages = ScheddClient(pool, schedd).watch(request, self._opened)
        self._inbox: queue.Queue[list[Ad] | Exception] = queue.Queue(_PAGES_AHEAD)
        self._call: Any = None
        self._closed = False
        # Until then, each job that it has told of is sure to be followed to its end.
        self.was_cut_off = False
        threading.Thread(target=self._read, name="kuntur-watch", daemon=True).start()

    def next_page(self, seconds: float) -> list[Ad] | None:
        """None if nothing comes in time. An empty page marks the end of a full listing."""
        try:
            page = self._inbox.get(timeout=seconds)
        except queue.Empty:
            return None
        if isinstance(page, Exception):
            raise page
        return page

    def close(self) -> None:
        self._closed = True
        if self._call is not None:
            self._call.cancel()
        # The thread may be waiting for room.
        with suppress(queue.Empty):
            while True:
                self._inbox.get_nowait()

    def _opened(self, call: Any) -> None:
        self.was_cut_off = self._call is not None
        self._call = call
        if self._closed:
            call.cancel()
            raise _Closed

    def _read(self) -> None:
        try:
            for page in self._pages:
                if self._closed:
                    return
                self._inbox.put(page)
        except Exception as error:
            self._inbox.put(error)
