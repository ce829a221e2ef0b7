"""The RPC that adds up what runs have requested, held and used."""

import asyncio
from collections.abc import Sequence
from math import inf

from kuntur._daemon.pacing import in_slices, in_turns
from kuntur._daemon.waiting import off_loop
from kuntur._errors import KunturError
from kuntur._job.usage import FIGURES
from kuntur._rpc.server import Call
from kuntur._text import counted
from kuntur.daemons.schedd.clock import Now, now
from kuntur.daemons.schedd.dispatcher import Dispatcher
from kuntur.daemons.schedd.journal import Journal
from kuntur.daemons.schedd.metering import HOUR, Payer, Run, added
from kuntur.daemons.schedd.store import Store
from kuntur.v1.records_pb2 import UsagePage, UsageQuery, UsageRow

_ROWS_PER_PAGE = 500
_SHARE = f"(min(hour + {HOUR}, ?2) - max(hour, ?1)) / {HOUR}.0"
_SUMS = f"""
SELECT {{0}}, {", ".join(f"sum({name} * {_SHARE})" for name in FIGURES)} FROM usage
WHERE hour > ?1 - {HOUR} AND hour < ?2 GROUP BY {{0}}
"""
_METERS = "SELECT cluster, proc, attempt, run FROM jobs WHERE host IS NOT NULL"

Totals = dict[tuple[str, ...], list[float]]


class UsageService:
    def __init__(self, dispatcher: Dispatcher, store: Store, journal: Journal) -> None:
        self._dispatcher = dispatcher
        self._store = store
        self._journal = journal
        # A year's sums may keep a thread for seconds.
        self._adding = asyncio.Lock()

    async def add_up(self, query: UsageQuery, call: Call[UsageQuery, UsagePage]) -> None:
        by, store = query.by[:], self._store
        if not by or len(set(by) & set(Payer._fields)) != len(by):
            raise KunturError("usage is added up by user, group or machine, each named once")
        if store.unmetered and query.since < store.metered_since:
            left = counted(store.unmetered, "job")
            raise KunturError(
                f"the schedd has yet to add up {left} from before its upgrade",
                remedy="try again in a few minutes",
            )
        async with self._adding:
            live = await live_runs(self._dispatcher, now())
            await self._journal.committed()
            totals = await off_loop(add_up, store, live, by, query.since, query.until or inf)
        await call.write(UsagePage(metered_since=int(store.metered_since)))
        async for some in in_slices(list(totals.items()), _ROWS_PER_PAGE):
            rows = [
                UsageRow(names=names, figures=dict(zip(FIGURES, figures, strict=True)))
                for names, figures in some
            ]
            await call.write(UsagePage(rows=rows))


async def live_runs(dispatcher: Dispatcher, moment: Now) -> dict[tuple[int, ...], Run]:
    return {(*job.id, job.attempt): run async for job, run in in_turns(dispatcher.runs(moment))}


def add_up(
    store: Store, live: dict[tuple[int, ...], Run], by: Sequence[str], since: float, until: float
) -> Totals:
    """The stored sums, and what they lack of the `live` runs. It blocks.

    Commits go on meanwhile, so how far each run is booked is read together with the sums.
    """
    columns = ", ".join(f'"{name}"' for name in by)
    sums, meters = store.read_together((_SUMS.format(columns), [since, until]), (_METERS, []))
    totals: Totals = {row[: len(by)]: list(row[len(by) :]) for row in sums}
    for *attempt, stored in meters:
        if run := live.get(tuple(attempt)):
            if stored:
                run = run._replace(booked=Run.from_json(stored).booked)
            if run.booked.time <= run.latest.time and any(more := run.unbooked(since, until)):
                names = tuple(getattr(run.payer, name) for name in by)
                totals[names] = added(totals[names], more) if names in totals else more
    return totals
