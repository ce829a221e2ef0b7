"""Sending a cluster's inputs to its schedd."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from kuntur._client.connection import Connection
from kuntur._errors import KunturError
from kuntur._job.spooling import check_spoolable
from kuntur._job.states import JobId
from kuntur._transfer.files import UserFiles
from kuntur._transfer.packing import Packer
from kuntur._transfer.plan import Plan
from kuntur._transfer.walking import Source
from kuntur.classad._ad import Ad
from kuntur.v1.schedd_pb2 import SpoolPage
from kuntur.v1.schedd_pb2_grpc import ScheddStub

if TYPE_CHECKING:
    from kuntur._submit.jobs import Cluster

_ALIASES_PER_PAGE = 500


class Upload:
    def __init__(self, cluster: "Cluster", submit_key: str) -> None:
        self._first = SpoolPage(submit_key=submit_key, cluster=cluster.id)
        self._problem: KunturError | None = None
        common = Ad(cluster.common)
        paths: dict[str, None] = {}
        for proc, own in enumerate(cluster.procs):
            check_spoolable(job := Ad(own, common), JobId(cluster.id, proc))
            paths |= dict.fromkeys(source.path for source in Plan(job).inputs())
        firsts: dict[str, str] = {}
        # The path under which each is sent. Jobs in many folders may all name ../data.
        self._sent_as = {path: firsts.setdefault(os.path.realpath(path), path) for path in paths}

    def send(self, connection: Connection[ScheddStub]) -> None:
        try:
            connection.call(lambda stub, auth: stub.Spool(self._pages(), metadata=auth))
        except KunturError as refusal:
            error = self._problem or refusal
            raise KunturError(f"nothing was queued: {error.cause}", remedy=error.remedy) from None

    def _pages(self) -> Iterator[SpoolPage]:
        yield self._first
        sources = [Source(path, root=path) for path in dict.fromkeys(self._sent_as.values())]
        packer = Packer(UserFiles(), sources, strict=True)
        try:
            while batch := packer.next_batch():
                yield SpoolPage(files=batch)
        except KunturError as error:
            self._problem = error  # gRPC's thread is reading this, and would print a traceback.
            return
        finally:
            packer.close()
        aliases = (
            SpoolPage.Alias(path=os.fsencode(path), same_as=os.fsencode(first))
            for path, first in self._sent_as.items()
            if path != first
        )
        while some := list(islice(aliases, _ALIASES_PER_PAGE)):
            yield SpoolPage(aliases=some)
        yield SpoolPage(last=True)
