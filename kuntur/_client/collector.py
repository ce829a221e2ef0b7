from collections.abc import Iterator, Mapping, Sequence

from kuntur._client.connection import Connection
from kuntur._pool.directory import PoolDirectory
from kuntur._rpc.ads import from_wire, paged
from kuntur._rpc.identity import Service
from kuntur.classad._ad import Ad
from kuntur.v1.collector_pb2 import AdQuery, Answer, Instruction
from kuntur.v1.collector_pb2_grpc import CollectorStub
from kuntur.v1.common_pb2 import AdPage


class CollectorClient:
    """Constraints are text in new ClassAd syntax. proto/ describes each call."""

    def __init__(self, pool: PoolDirectory) -> None:
        self.connection = Connection(pool, Service.COLLECTOR, CollectorStub)

    def query(
        self, ad_type: str, constraint: str = "", projection: Sequence[str] = (), limit: int = 0
    ) -> Iterator[Ad]:
        query = AdQuery(type=ad_type, constraint=constraint, projection=projection, limit=limit)
        for page in self.connection.stream(lambda stub, auth: stub.Query(query, metadata=auth)):
            yield from (Ad(from_wire(wire)) for wire in page.ads)

    def advertise(self, ads: Sequence[Mapping[str, str]]) -> int:
        """Each ad needs a MyType and a Name."""
        pages = [AdPage(ads=page) for page in paged(ads)]
        return self.connection.call(
            lambda stub, auth: stub.Advertise(iter(pages), metadata=auth)
        ).count

    def invalidate(self, ad_type: str, constraint: str) -> int:
        query = AdQuery(type=ad_type, constraint=constraint)
        return self.connection.call(lambda stub, auth: stub.Invalidate(query, metadata=auth)).count

    def instruct(self, instruction: Instruction) -> Answer:
        return self.connection.call(lambda stub, auth: stub.Instruct(instruction, metadata=auth))
