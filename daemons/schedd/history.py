"""Reading the history, and keeping it within its bound."""

import asyncio
import json
from bisect import bisect_left
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

from kuntur._daemon.database import DiskTrouble
from kuntur._daemon.waiting import off_loop
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.store import TRIMMED_AT_ONCE, Store, stored_ad
from kuntur.v1.schedd_pb2 import Selection

_PAGE_ROWS = 100
_USUAL_LENGTH = 5_000_000
_TRIM_SECONDS = 5.0
_TRIM_PAUSE_SECONDS = 0.01

# Lists arrive as JSON, so they may be of any length. Each answer is one JSON array too, since a
# thread waits its turn for the GIL after every row.
_NAMED = """
SELECT json_group_array(position) FROM (
    SELECT position FROM json_each(?) AS ids JOIN history ON cluster = ids.value
    UNION SELECT position FROM json_each(?) AS ids JOIN history
        ON cluster = json_extract(ids.value, '$[0]') AND proc = json_extract(ids.value, '$[1]')
)
"""
_PAGE = f"""
SELECT '[' || group_concat('[' || position || ',' || cluster || ',' || ad || ']') || ']' FROM (
    SELECT position, cluster, ad FROM history WHERE position < ?1 {{}}
    ORDER BY position DESC LIMIT {_PAGE_ROWS}
)
"""
_PAGE_OF_ALL = _PAGE.format("")
_PAGE_OF_CHOSEN = _PAGE.format(f"""
AND position IN (
    SELECT value FROM json_each(?2) UNION ALL SELECT * FROM (
        SELECT position FROM history
        WHERE owner IN (SELECT value FROM json_each(?3)) AND position < ?1
        ORDER BY position DESC LIMIT {_PAGE_ROWS}
    )
)
""")
_CLUSTERS = """
SELECT '[' || group_concat('[' || id || ',' || ad || ']') || ']' FROM clusters
WHERE id IN (SELECT value FROM json_each(?))
"""


async def read_history(store: Store, selection: Selection) -> AsyncIterator[list[Ad]]:
    """The jobs with the selection's ids or owners, newest first, a page at a time."""

    async def read(query: str, *parameters: object) -> list[Any]:
        [(text,)] = await off_loop(store.read, query, parameters)
        with store.explained():
            return list(json.loads(text or "[]"))

    named: list[int] = []
    if selection.ids:
        whole = [ref.cluster for ref in selection.ids if not ref.HasField("proc")]
        single = [(ref.cluster, ref.proc) for ref in selection.ids if ref.HasField("proc")]
        named = sorted(await read(_NAMED, json.dumps(whole), json.dumps(single)))
    clusters: dict[int, Ad] = {}
    before = 2**63 - 1
    while True:
        if selection.ids or selection.owners:
            del named[bisect_left(named, before) :]
            chosen = json.dumps(named[-_PAGE_ROWS:]), json.dumps(selection.owners[:])
            rows = await read(_PAGE_OF_CHOSEN, before, *chosen)
        else:
            rows = await read(_PAGE_OF_ALL, before)
        rows.sort(reverse=True)
        wanted = {cluster for _, cluster, _ in rows}
        clusters = {cluster: ad for cluster, ad in clusters.items() if cluster in wanted}
        if new := list(wanted - clusters.keys()):
            clusters |= {key: Ad(texts) for key, texts in await read(_CLUSTERS, json.dumps(new))}
        # A cluster may have been trimmed since its jobs were read.
        if ads := [stored_ad(texts, clusters[key]) for _, key, texts in rows if key in clusters]:
            yield ads
        if len(rows) < _PAGE_ROWS:
            return
        before = rows[-1][0]


async def keep_trimming(store: Store, configured: Callable[[], int | None]) -> None:
    # Only an admin's word shortens a history, so one from a release with no bound opens whole.
    by_default = max(_USUAL_LENGTH, store.history_length)
    while True:
        most_jobs = configured() or by_default
        # The journal reports a disk that is in trouble.
        with suppress(DiskTrouble):
            # No job is forgotten before its usage has been counted.
            while store.unmetered:
                await off_loop(store.meter_old_jobs)
                await asyncio.sleep(_TRIM_PAUSE_SECONDS)
            # What ends meanwhile waits for the next round, or each step would trim a job or two.
            excess = store.history_length - most_jobs
            for _ in range(0, excess, TRIMMED_AT_ONCE):
                await off_loop(store.trim_history, most_jobs)
                await asyncio.sleep(_TRIM_PAUSE_SECONDS)
        await asyncio.sleep(_TRIM_SECONDS)


async def queued_under(store: Store, owner: str, submit_key: str) -> list[tuple[int, int]]:
    """The id and size of each cluster that was queued under this key."""
    query = "SELECT id, size FROM clusters WHERE submit_key = ? AND owner = ? ORDER BY id"
    return await off_loop(store.read, query, [submit_key, owner])
