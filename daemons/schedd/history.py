"""Reading the history."""

import json
from collections.abc import AsyncIterator

from kuntur._daemon.waiting import off_loop
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.store import Store
from kuntur.v1.schedd_pb2 import Selection

_PAGE_ROWS = 500

_EVERY = "SELECT position FROM history WHERE position < ?1 ORDER BY position DESC LIMIT ?2"
# Each arm has an index. The ids and owners arrive as JSON, so there may be any number.
_CHOSEN = """
SELECT position FROM json_each(?3) AS ids JOIN history ON cluster = ids.value
    WHERE position < ?1
UNION SELECT position FROM json_each(?4) AS ids JOIN history
    ON cluster = json_extract(ids.value, '$[0]') AND proc = json_extract(ids.value, '$[1]')
    WHERE position < ?1
UNION SELECT position FROM json_each(?5) AS names JOIN history ON owner = names.value
    WHERE position < ?1
ORDER BY position DESC LIMIT ?2
"""
_ROWS = "SELECT position, cluster, ad FROM history WHERE position IN ({}) ORDER BY position DESC"
_CLUSTERS = "SELECT id, ad FROM clusters WHERE id IN (SELECT value FROM json_each(?))"


async def read_history(store: Store, selection: Selection) -> AsyncIterator[list[Ad]]:
    """The jobs with the selection's ids or owners, newest first, a page at a time."""
    chosen = [
        [ref.cluster for ref in selection.ids if not ref.HasField("proc")],
        [(ref.cluster, ref.proc) for ref in selection.ids if ref.HasField("proc")],
        selection.owners[:],
    ]
    query, filters = (_CHOSEN, [*map(json.dumps, chosen)]) if any(chosen) else (_EVERY, [])
    before = 2**63 - 1
    while rows := await off_loop(store.read, _ROWS.format(query), [before, _PAGE_ROWS, *filters]):
        cluster_ids = json.dumps(list({cluster for _, cluster, _ in rows}))
        clusters = {
            cluster: Ad(json.loads(texts))
            for cluster, texts in await off_loop(store.read, _CLUSTERS, [cluster_ids])
        }
        yield [Ad(json.loads(texts), clusters[cluster]) for _, cluster, texts in rows]
        before = rows[-1][0]


async def earlier_submit(store: Store, owner: str, submit_key: str) -> list[tuple[int, int]]:
    """The id and size of each cluster that was queued under this key."""
    query = "SELECT id, size FROM clusters WHERE submit_key = ? AND owner = ? ORDER BY id"
    return await off_loop(store.read, query, [submit_key, owner])
