"""Reading the history."""

import json
from collections.abc import AsyncIterator, Sequence

from kuntur._daemon.waiting import off_loop
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.store import Store
from kuntur.v1.schedd_pb2 import Selection

_PAGE_ROWS = 500

# Each arm has an index. Lists arrive as JSON, so they may be of any length.
_CHOSEN = """
SELECT position FROM json_each(?) AS ids JOIN history ON cluster = ids.value
UNION SELECT position FROM json_each(?) AS ids JOIN history
    ON cluster = json_extract(ids.value, '$[0]') AND proc = json_extract(ids.value, '$[1]')
UNION SELECT position FROM json_each(?) AS names JOIN history ON owner = names.value
ORDER BY position DESC
"""
_ROWS = """
SELECT cluster, ad FROM history WHERE position IN (SELECT value FROM json_each(?))
ORDER BY position DESC
"""
_CLUSTERS = "SELECT id, ad FROM clusters WHERE id IN (SELECT value FROM json_each(?))"


async def read_history(store: Store, selection: Selection) -> AsyncIterator[list[Ad]]:
    """The jobs with the selection's ids or owners, newest first, a page at a time."""
    chosen = [
        [ref.cluster for ref in selection.ids if not ref.HasField("proc")],
        [(ref.cluster, ref.proc) for ref in selection.ids if ref.HasField("proc")],
        selection.owners[:],
    ]
    positions: Sequence[int]
    if any(chosen):
        positions = [
            row[0] for row in await off_loop(store.read, _CHOSEN, [*map(json.dumps, chosen)])
        ]
    else:
        [(last,)] = await off_loop(store.read, "SELECT coalesce(max(position), 0) FROM history", [])
        positions = range(last, 0, -1)
    for start in range(0, len(positions), _PAGE_ROWS):
        page = json.dumps([*positions[start : start + _PAGE_ROWS]])
        rows = await off_loop(store.read, _ROWS, [page])
        cluster_ids = json.dumps(list({cluster for cluster, _ in rows}))
        shared = await off_loop(store.read, _CLUSTERS, [cluster_ids])
        with store.explained():
            clusters = {cluster: Ad(json.loads(texts)) for cluster, texts in shared}
            ads = [Ad(json.loads(texts), clusters[cluster]) for cluster, texts in rows]
        yield ads


async def queued_under(store: Store, owner: str, submit_key: str) -> list[tuple[int, int]]:
    """The id and size of each cluster that was queued under this key."""
    query = "SELECT id, size FROM clusters WHERE submit_key = ? AND owner = ? ORDER BY id"
    return await off_loop(store.read, query, [submit_key, owner])
