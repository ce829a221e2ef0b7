import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, takewhile
from typing import TYPE_CHECKING, Any

from kuntur._client.connection import Connection, Metadata
from kuntur._client.ids import ID_ATTRIBUTES, job_id
from kuntur._errors import KunturError
from kuntur._job import sweeps, urls
from kuntur._job.states import JobId
from kuntur._pool.directory import PoolDirectory
from kuntur._rpc.ads import paged, to_wire
from kuntur._rpc.identity import Service
from kuntur._rpc.tables import rows_in, table_pages
from kuntur.classad._ad import Ad
from kuntur.classad._rows import row_of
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

    def __init__(self, pool: PoolDirectory, name: str = "", patience: float | None = None) -> None:
        # As it was asked for: "" is the folder's own, or else the pool's only one.
        self.name = name
        self.connection = Connection(pool, Service.SCHEDD, ScheddStub, name, patience)

    def begin_submit(self, *, spool: bool = False) -> "SubmitTransaction":
        """Another host's schedd cannot see the jobs' files, so for it they are always spooled."""
        is_remote = not self.connection.is_local and bool(self.connection.way.token_file)
        return SubmitTransaction(self.connection, spools=spool or is_remote)

    def query(
        self,
        selection: Selection,
        projection: Sequence[str] = (),
        limit: int = 0,
        brevity: "JobQuery.Brevity.ValueType" = JobQuery.EACH_JOB,
    ) -> Iterator[Ad]:
        query = JobQuery(
            selection=selection, projection=projection, limit=limit, tables=True, brevity=brevity
        )
        return _ads(self.connection.stream(lambda stub, auth: stub.Query(query, metadata=auth)))

    def history(
        self, selection: Selection, projection: Sequence[str] = (), limit: int = 0
    ) -> Iterator[Ad]:
        query = JobQuery(selection=selection, projection=projection, limit=limit, tables=True)
        return _ads(self.connection.stream(lambda stub, auth: stub.History(query, metadata=auth)))

    def history_since(
        self, since: Selection, selection: Selection, projection: Sequence[str] = (), limit: int = 0
    ) -> Iterator[Ad]:
        """Only the jobs that left after the latest one that `since` selects, if there is one."""
        stop = next(map(job_id, self.history(since, ID_ATTRIBUTES, 1)), None)
        if stop is None:
            return self.history(selection, projection, limit)
        names = [*projection, *ID_ATTRIBUTES] if projection else []
        jobs = self.history(_including(selection, stop), names, limit)
        return takewhile(lambda job: job_id(job) != stop, jobs)

    def watch(
        self, request: WatchRequest, on_call: Callable[[Any], None] = lambda _call: None
    ) -> Iterator[list[Ad]]:
        """Pages of jobs for ever. An empty one follows each full listing, as after a restart.

        `on_call` is given each gRPC call as it opens, so that another thread can cancel it.
        """
        request.tables = True

        def invoke(stub: ScheddStub, auth: Metadata) -> Iterable[AdPage]:
            call = stub.Watch(request, metadata=auth)
            on_call(call)
            return call

        pages = self.connection.stream(invoke, resumable=True)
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

    def __init__(self, connection: Connection[ScheddStub], *, spools: bool = False) -> None:
        self.spools = spools
        self._connection = connection
        self._key = os.urandom(16).hex()
        self._takes_tables = self._keeps_secrets = False

    def new_cluster(self) -> int:
        return self.new_clusters(1)[0]

    def new_clusters(self, count: int) -> list[int]:
        request = NewClusterRequest(submit_key=self._key, spool=self.spools, more=count - 1)
        reply = self._connection.call(lambda stub, auth: stub.NewCluster(request, metadata=auth))
        self._takes_tables, self._keeps_secrets = reply.tables, reply.keeps_secrets
        ids = list(range(reply.cluster, reply.cluster + 1 + reply.more))
        return ids + self.new_clusters(count - len(ids)) if len(ids) < count else ids

    def send_files(self, clusters: Sequence["Cluster"]) -> None:
        """If they are to be spooled. This comes before `commit`, and may safely be interrupted."""
        if self.spools:
            from kuntur._client.spooling import Upload

            for upload in [Upload(cluster, self._key) for cluster in clusters if cluster.procs]:
                upload.send(self._connection)

    def commit(self, clusters: Sequence["Cluster"]) -> list[KunturError]:
        """Queue the jobs, and return the site's warnings about them."""
        pages = []
        for cluster in clusters:
            if not self._keeps_secrets:
                _withhold_secrets(cluster)
            if self._takes_tables:
                rows = [row_of(own, own.values()) for own in cluster.procs]
                parts = [SubmitPage(cluster=cluster.id, jobs=page) for page in table_pages(rows)]
            else:
                parts = [SubmitPage(cluster=cluster.id, procs=own) for own in paged(cluster.procs)]
            if parts:
                parts[0].common.CopyFrom(to_wire(cluster.common))
            pages += parts
        if not pages:
            return []
        pages[0].submit_key = self._key
        pages[0].spool = self.spools
        pages[-1].last = True
        reply = self._connection.call(lambda stub, auth: stub.Submit(iter(pages), metadata=auth))
        return [KunturError(warning) for warning in reply.warnings]


def _withhold_secrets(cluster: "Cluster") -> None:
    """An earlier release would show them to everyone."""
    for texts in (cluster.common, *cluster.procs):
        if urls.WANTED in texts or "TransferPlugins" in texts:
            raise KunturError(
                "the schedd is of a release that knows no URLs", remedy="ask its admin to upgrade"
            )
        for name in sweeps.PRIVATE:
            texts.pop(name, None)


def _including(selection: Selection, job: JobId) -> Selection:
    """The job to stop at must be listed, even if it is not one of those asked for."""
    wider = Selection(ids=selection.ids, owners=selection.owners)
    if selection.ids or selection.owners:
        wider.ids.add(cluster=job.cluster, proc=job.proc)
    if selection.constraint:
        itself = f"ClusterId == {job.cluster} && ProcId == {job.proc}"
        wider.constraint = f"{itself} || ({selection.constraint})"
    return wider


def _ads(pages: Iterable[AdPage]) -> Iterator[Ad]:
    return chain.from_iterable(map(rows_in, pages))
