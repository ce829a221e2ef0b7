import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from kuntur._client.connection import Connection
from kuntur._pool.directory import PoolDirectory
from kuntur._rpc.ads import from_wire, paged, to_wire
from kuntur._rpc.identity import Service
from kuntur.classad._ad import Ad
from kuntur.v1.common_pb2 import AdPage
from kuntur.v1.schedd_pb2 import (
    ActRequest,
    ActResult,
    EditRequest,
    JobQuery,
    NewClusterRequest,
    Selection,
    SubmitPage,
    WatchRequest,
)
from kuntur.v1.schedd_pb2_grpc import ScheddStub

if TYPE_CHECKING:
    from kuntur._submit.jobs import Cluster


class ScheddClient:
    """Constraints are text in new ClassAd syntax. proto/ describes each call."""

    def __init__(self, pool: PoolDirectory) -> None:
        self.connection = Connection(pool, Service.SCHEDD, ScheddStub)

    def begin_submit(self) -> "SubmitTransaction":
        return SubmitTransaction(self.connection)

    def query(
        self, selection: Selection, projection: Sequence[str] = (), limit: int = 0
    ) -> Iterator[Ad]:
        query = JobQuery(selection=selection, projection=projection, limit=limit)
        return _ads(self.connection.stream(lambda stub, auth: stub.Query(query, metadata=auth)))

    def history(
        self, selection: Selection, projection: Sequence[str] = (), limit: int = 0
    ) -> Iterator[Ad]:
        query = JobQuery(selection=selection, projection=projection, limit=limit)
        return _ads(self.connection.stream(lambda stub, auth: stub.History(query, metadata=auth)))

    def watch(self, clusters: Iterable[int], projection: Sequence[str] = ()) -> Iterator[list[Ad]]:
        """Pages of jobs for ever. An empty one follows each full listing, as after a restart."""
        request = WatchRequest(clusters=clusters, projection=projection)
        pages = self.connection.stream(
            lambda stub, auth: stub.Watch(request, metadata=auth), resumable=True
        )
        return (list(_ads([page])) for page in pages)

    def act(self, request: ActRequest) -> list[ActResult]:
        pages = self.connection.call(lambda stub, auth: list(stub.Act(request, metadata=auth)))
        return [result for page in pages for result in page.results]

    def edit(self, selection: Selection, texts: Mapping[str, str]) -> list[ActResult]:
        request = EditRequest(selection=selection, set=to_wire(texts))
        pages = self.connection.call(lambda stub, auth: list(stub.Edit(request, metadata=auth)))
        return [result for page in pages for result in page.results]


class SubmitTransaction:
    """Reserve cluster ids, build the jobs, then commit. Nothing is queued until then."""

    def __init__(self, connection: Connection[ScheddStub]) -> None:
        self._connection = connection
        self._key = os.urandom(16).hex()

    def new_cluster(self) -> int:
        request = NewClusterRequest(submit_key=self._key)
        return self._connection.call(
            lambda stub, auth: stub.NewCluster(request, metadata=auth)
        ).cluster

    def commit(self, clusters: Sequence["Cluster"]) -> None:
        pages = []
        for cluster in clusters:
            parts = [SubmitPage(cluster=cluster.id, procs=procs) for procs in paged(cluster.procs)]
            if parts:
                parts[0].common.CopyFrom(to_wire(cluster.common))
            pages += parts
        if pages:
            pages[0].submit_key = self._key
            pages[-1].last = True
            self._connection.call(lambda stub, auth: stub.Submit(iter(pages), metadata=auth))


def _ads(pages: Iterable[AdPage]) -> Iterator[Ad]:
    return (Ad(from_wire(wire)) for page in pages for wire in page.ads)
