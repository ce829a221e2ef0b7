"""Adding up the usage of every schedd that belongs to the pool."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from kuntur._cli.messages import warn
from kuntur._client.collector import CollectorClient
from kuntur._client.connection import Connection
from kuntur._client.ways import NoSchedd, by_token, is_local, listed_schedds
from kuntur._errors import KunturError
from kuntur._job.usage import FIGURES
from kuntur._pool.directory import PoolDirectory
from kuntur._rpc.identity import Service
from kuntur.v1.records_pb2 import UsagePage, UsageQuery
from kuntur.v1.records_pb2_grpc import RecordsStub

_AT_ONCE = 64
_ANSWER_SECONDS = 300
_IF_UNLISTED = "start it, or revoke its token if it has left for good"

Figures = dict[str, float]


@dataclass
class Gathered:
    rows: defaultdict[tuple[str, ...], Figures] = field(
        default_factory=lambda: defaultdict(lambda: dict.fromkeys(FIGURES, 0.0))
    )
    metered_since: int = 0
    # Why the figures are not the whole pool's.
    omissions: list[KunturError] = field(default_factory=list)

    def add(self, page: UsagePage) -> None:
        self.metered_since = max(self.metered_since, page.metered_since)
        for row in page.rows:
            figures = self.rows[tuple(row.names)]
            for name in FIGURES:
                figures[name] += row.figures[name]


def gather(pool: PoolDirectory, query: UsageQuery, names: list[str]) -> Gathered:
    """From the named schedds, or else from all."""
    gathered = Gathered()
    names = names or _schedds(pool, gathered.omissions)
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        calls = [threads.submit(_ask, pool, name, query) for name in names]
    answers = {}
    for name, call in zip(names, calls, strict=True):
        try:
            # By its own name, since one schedd may have been named in two ways.
            own_name, answers[own_name] = call.result()
        except KunturError as error:
            if len(names) == 1 and not gathered.omissions:
                raise
            if isinstance(error, NoSchedd):
                error = KunturError("the pool does not list it", remedy=_IF_UNLISTED)
            cause = f"the schedd {name or 'of this host'} is not counted: {error.cause}"
            gathered.omissions.append(KunturError(cause, remedy=error.remedy))
    if not answers:
        warn(gathered.omissions)
        raise KunturError("no schedd answers", remedy=f"see `{pool.command('doctor')}`")
    for pages in answers.values():
        for page in pages:
            gathered.add(page)
    return gathered


def _schedds(pool: PoolDirectory, omissions: list[KunturError]) -> list[str]:
    """This host's is "". One that is down is listed nowhere, but is still on the roster."""
    names = {""} if is_local(pool, Service.SCHEDD) else set()
    if not (membership := pool.membership()):
        return [""]
    by_token(pool, membership, Service.SCHEDD)
    known: set[str] = set()
    try:
        known.update(listed_schedds(pool))
        known.update(CollectorClient(pool).roster())
    except KunturError as error:
        if not (names or known):
            raise
        cause = f"the pool may have more schedds than are counted: {error.cause}"
        omissions.append(KunturError(cause, remedy=error.remedy))
    names |= {name for name in known if not is_local(pool, Service.SCHEDD, name)}
    if not names:
        raise KunturError("the pool has no schedd", remedy="join one with `kuntur invite --submit`")
    return sorted(names)


def _ask(pool: PoolDirectory, name: str, query: UsageQuery) -> tuple[str, list[UsagePage]]:
    schedd = Connection(pool, Service.SCHEDD, RecordsStub, name)
    pages = schedd.call(
        lambda stub, auth: list(stub.AddUp(query, metadata=auth, timeout=_ANSWER_SECONDS))
    )
    return schedd.about("name"), pages
