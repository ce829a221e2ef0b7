from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from kuntur._client.connection import Connection
from kuntur._pool.directory import PoolDirectory
from kuntur._rpc.ads import paged
from kuntur._rpc.identity import Service
from kuntur._rpc.tables import rows_in, table_pages
from kuntur.classad._ad import Ad
from kuntur.classad._rows import as_row
from kuntur.v1.collector_pb2 import (
    AdQuery,
    Answer,
    Instruction,
    MeasureRequest,
    Reading,
    RosterRequest,
)
from kuntur.v1.collector_pb2_grpc import CollectorStub
from kuntur.v1.common_pb2 import AdPage


class CollectorClient:
    """Constraints are text in new ClassAd syntax. proto/ describes each call."""

    def __init__(self, pool: PoolDirectory, patience: float | None = None) -> None:
        self.connection = Connection(pool, Service.COLLECTOR, CollectorStub, patience=patience)

    def query(
        self, ad_type: str, constraint: str = "", projection: Sequence[str] = (), limit: int = 0
    ) -> Iterator[Ad]:
        query = AdQuery(
            type=ad_type, constraint=constraint, projection=projection, limit=limit, tables=True
        )
        pages = self.connection.stream(lambda stub, auth: stub.Query(query, metadata=auth))
        return chain.from_iterable(map(rows_in, pages))

    def advertise(self, ads: Sequence[Ad]) -> int:
        """Each ad needs a MyType and a Name."""
        rows = list(map(as_row, ads))
        # A collector from before tables finds no ads in them.
        return self._send(lambda: table_pages(rows)) or self._send(
            lambda: (AdPage(ads=page) for page in paged(ad.texts() for ad in ads))
        )

    def _send(self, pages: Callable[[], Iterator[AdPage]]) -> int:
        def to_the_end() -> Iterator[AdPage]:
            for page in pages():
                page.more = True
                yield page
            yield AdPage()

        return self.connection.call(
            lambda stub, auth: stub.Advertise(to_the_end(), metadata=auth)
        ).count

    def invalidate(self, ad_type: str, constraint: str) -> int:
        query = AdQuery(type=ad_type, constraint=constraint)
        return self.connection.call(lambda stub, auth: stub.Invalidate(query, metadata=auth)).count

    def measure(self, seconds: float) -> list[Reading]:
        pages = self.connection.call(
            lambda stub, auth: list(stub.Measure(MeasureRequest(), metadata=auth, timeout=seconds))
        )
        return [reading for page in pages for reading in page.readings]

    def roster(self) -> list[str]:
        request = RosterRequest()
        return self.connection.call(lambda stub, auth: stub.Roster(request, metadata=auth)).names[:]

    def instruct(self, instruction: Instruction) -> Answer:
        return self.connection.call(lambda stub, auth: stub.Instruct(instruction, metadata=auth))
