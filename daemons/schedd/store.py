"""The queue and its history on disk, in SQLite. Each method blocks."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from kuntur._daemon.database import Database
from kuntur._job.states import JobId, JobStatus
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.queue import Changes, Cluster, Job, Queue, Reservation

FORMAT = 2

# Each `ad` is a JSON object of attribute names and expression texts. A job's has only its own.
_SCHEMA = """
CREATE TABLE queue (id TEXT NOT NULL, next_cluster INTEGER NOT NULL);
CREATE TABLE reservations (
    cluster INTEGER PRIMARY KEY, owner TEXT NOT NULL, submit_key TEXT NOT NULL,
    made_at REAL NOT NULL
);
CREATE TABLE clusters (
    id INTEGER PRIMARY KEY, owner TEXT NOT NULL, submit_key TEXT NOT NULL, size INTEGER NOT NULL,
    ad TEXT NOT NULL
);
CREATE INDEX clusters_by_key ON clusters (submit_key);
CREATE TABLE jobs (
    cluster INTEGER NOT NULL, proc INTEGER NOT NULL, attempt INTEGER NOT NULL, host TEXT,
    dormant INTEGER NOT NULL, ad TEXT NOT NULL, PRIMARY KEY (cluster, proc)
);
CREATE TABLE history (
    position INTEGER PRIMARY KEY AUTOINCREMENT, cluster INTEGER NOT NULL, proc INTEGER NOT NULL,
    owner TEXT NOT NULL, ad TEXT NOT NULL
);
CREATE INDEX history_by_job ON history (cluster, proc);
CREATE INDEX history_by_owner ON history (owner);
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY, log BLOB NOT NULL, log_size INTEGER NOT NULL, events BLOB NOT NULL,
    owner TEXT NOT NULL DEFAULT ''
);
INSERT INTO queue VALUES (lower(hex(randomblob(8))), 1);
"""
# Format 1 knew only personal pools, which write every log as their own user.
_MIGRATIONS = {2: "ALTER TABLE outbox ADD COLUMN owner TEXT NOT NULL DEFAULT ''"}

Row = tuple[Any, ...]


class Entry(NamedTuple):
    """Events that are committed, and may not yet be safely in their log."""

    id: int
    log: bytes
    # The log's size before they were appended, which is where a successor looks for them.
    log_size: int
    events: bytes
    # Whose permissions the log is written with.
    owner: str = ""


class Batch:
    """A copy of some changes, which a thread can write while the queue moves on."""

    def __init__(self, changes: Changes, next_cluster: int) -> None:
        self.next_cluster = next_cluster
        self.reserved = [(key, *each) for key, each in changes.reservations.items() if each]
        self.unreserved = [(key,) for key, each in changes.reservations.items() if not each]
        self.clusters = [
            (each.id, each.owner, each.submit_key, each.size, each.ad) for each in changes.clusters
        ]
        self.jobs: list[Row] = []
        self.finished: list[Row] = []
        for job in changes.jobs.values():
            if job.gone:
                self.finished.append((*job.id, job.cluster.owner, job.ad.copy()))
            else:
                self.jobs.append((*job.id, job.attempt, job.host, job.dormant, job.ad.copy()))


class Store:
    def __init__(self, path: Path) -> None:
        self._database = Database(
            path, FORMAT, _SCHEMA, if_moved="an empty queue", migrations=_MIGRATIONS, sole_user=True
        )
        self.explained = self._database.explained

    def close(self) -> None:
        self._database.close()

    def load(self) -> tuple[Queue, list[Entry]]:
        with self._database.loading() as db:
            queue = Queue(*db.execute("SELECT id, next_cluster FROM queue").fetchone())
            for cluster_id, *fields in db.execute("SELECT * FROM reservations"):
                queue.reservations[cluster_id] = Reservation(*fields)
            clusters = {
                cluster_id: Cluster(cluster_id, owner, Ad(json.loads(ad)), key, size)
                for cluster_id, owner, key, size, ad in db.execute(
                    "SELECT * FROM clusters WHERE id IN (SELECT cluster FROM jobs)"
                )
            }
            rows = db.execute("SELECT * FROM jobs ORDER BY cluster, proc")
            for cluster_id, proc, attempt, host, dormant, texts in rows:
                cluster = clusters[cluster_id]
                ad = Ad(json.loads(texts), cluster.ad)
                status = JobStatus(ad.integer("JobStatus"))
                job_id = JobId(cluster_id, proc)
                queue.place(Job(job_id, cluster, ad, status, attempt, host, bool(dormant)))
            return queue, [Entry(*row) for row in db.execute("SELECT * FROM outbox ORDER BY id")]

    def commit(self, batch: Batch, entries: Sequence[Entry], logged: Sequence[int]) -> None:
        """Make the changes durable, with their events. Forget the entries that are `logged`."""
        statements: list[tuple[str, Sequence[Row]]] = [
            (
                "UPDATE queue SET next_cluster = ?",
                [(batch.next_cluster,)] * bool(batch.reserved or batch.unreserved),
            ),
            ("INSERT INTO reservations VALUES (?, ?, ?, ?)", batch.reserved),
            ("DELETE FROM reservations WHERE cluster = ?", batch.unreserved),
            ("INSERT INTO clusters VALUES (?, ?, ?, ?, ?)", batch.clusters),
            ("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?)", batch.jobs),
            (
                "DELETE FROM jobs WHERE cluster = ? AND proc = ?",
                [row[:2] for row in batch.finished],
            ),
            ("INSERT INTO history VALUES (NULL, ?, ?, ?, ?)", batch.finished),
            ("DELETE FROM outbox WHERE id = ?", [(each,) for each in logged]),
            ("INSERT INTO outbox VALUES (?, ?, ?, ?, ?)", entries),
        ]
        with self._database.transaction() as db:
            for statement, rows in statements:
                if rows:
                    db.executemany(statement, rows)

    def read(self, query: str, parameters: Sequence[object]) -> list[Row]:
        """On a connection of its own, so that a reader and a commit never wait for each other."""
        with self._database.explained(), closing(sqlite3.connect(self._database.path)) as db:
            return db.execute(query, parameters).fetchall()


# So ads become JSON in the writing thread, and a large batch does not hold up the event loop.
sqlite3.register_adapter(Ad, lambda ad: json.dumps(ad.own_texts()))
