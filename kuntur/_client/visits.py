"""Visiting a running job, through its schedd."""

import threading
from collections.abc import Iterable, Iterator

from kuntur._client.connection import Connection, Metadata
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory
from kuntur._rpc.identity import Service
from kuntur.v1.visits_pb2 import Errand, HostMessage, VisitorMessage
from kuntur.v1.visits_pb2_grpc import VisitsStub


def visit(
    pool: PoolDirectory, schedd: str, errand: Errand, words: Iterable[VisitorMessage] = ()
) -> Iterator[HostMessage]:
    """The first reply names the slot, and the last has the exit status.

    `words` is read on another thread, once the first reply has been dealt with.
    """
    begun = threading.Event()

    def requests(go_on: threading.Event) -> Iterator[VisitorMessage]:
        yield VisitorMessage(errand=errand)
        go_on.wait()
        yield VisitorMessage()
        yield from words

    def invoke(stub: VisitsStub, auth: Metadata) -> Iterable[HostMessage]:
        nonlocal begun
        begun = threading.Event()  # An earlier try must never read the words.
        return stub.Visit(requests(begun), metadata=auth)

    for reply in Connection(pool, Service.SCHEDD, VisitsStub, schedd).stream(invoke):
        yield reply
        begun.set()
        if reply.HasField("exit_status"):
            return
    raise KunturError("the schedd ended the visit", remedy="try again")
