"""The queue and its history on disk, in SQLite. Each method blocks."""

import json
import sqlite3
import threading
from collections.abc import Collection, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import structlog

from kuntur._daemon.database import ONE_DAEMON, Database, DiskTrouble
from kuntur._errors import KunturError
from kuntur._job.states import JobId, JobStatus
from kuntur._job.usage import FIGURES
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.metering import Run, Sums
from kuntur.daemons.schedd.queue import Changes, Cluster, Job, Queue, Reservation
from kuntur.daemons.schedd.schema import FORMAT, MIGRATIONS, SCHEMA

log = structlog.get_logger()

_BOOK = f"""
INSERT INTO usage VALUES {{}} ON CONFLICT (hour, user, "group", machine) DO UPDATE
SET {", ".join(f"{name} = {name} + excluded.{name}" for name in FIGURES)}
"""
# One JSON array, of a page of ads from a table and of their clusters' ads. Jobs may share those.
_OLD_JOBS = """
WITH page AS (SELECT cluster, ad FROM {0} WHERE {1} > ?1 - ?2 AND {1} <= ?1)
SELECT
    (SELECT '[' || group_concat('[' || cluster || ',' || ad || ']') || ']' FROM page),
    (SELECT '[' || group_concat('[' || id || ',' || ad || ']') || ']' FROM clusters
        WHERE id IN (SELECT cluster FROM page))
"""
_UNMETERED = """
SELECT metered_since, last_unmetered, coalesce((SELECT max(id) FROM unmetered), 0) FROM queue
"""
_TRIM_HISTORY = "DELETE FROM history WHERE position <= ?"
_TRIMMED_CLUSTERS = "SELECT json_group_array(DISTINCT cluster) FROM history WHERE position <= ?"
_TRIM_CLUSTERS = """
DELETE FROM clusters WHERE id IN (SELECT value FROM json_each(?))
    AND NOT EXISTS (SELECT 1 FROM jobs WHERE cluster = clusters.id)
    AND NOT EXISTS (SELECT 1 FROM history WHERE cluster = clusters.id)
"""
_JOBS = """
SELECT * FROM jobs WHERE cluster NOT IN (SELECT cluster FROM reservations) ORDER BY cluster, proc
"""
_UNSTAGE = """
DELETE FROM jobs WHERE cluster = ?1
    AND proc >= coalesce((SELECT size FROM clusters WHERE id = ?1), 0)
"""
_ADMIT = "UPDATE jobs SET dormant = 0 WHERE cluster = ? AND proc BETWEEN ? AND ? AND dormant"
_LEAVE_QUEUE = """
DELETE FROM jobs WHERE (cluster, proc) IN (SELECT cluster, proc FROM history WHERE position > ?)
"""
# Positions in the history have no gaps, so these also give its length.
_HISTORY_SPAN = """
SELECT coalesce((SELECT min(position) FROM history) - 1, last), last
FROM (SELECT coalesce(max(seq), 0) AS last FROM sqlite_sequence WHERE name = 'history')
"""
TRIMMED_AT_ONCE = 1000
_METERED_AT_ONCE = 200
_MOST_ROWS_AT_ONCE = 512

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
            (each.id, each.owner, each.submit_key, each.size, ad)
            for each, ad in zip(changes.clusters, _as_json(changes.clusters), strict=True)
        ]
        self.admitted = [(key, *procs) for key, procs in changes.admitted.items()]
        self.jobs: list[Row] = []
        self.finished: list[Row] = []
        for job, ad in zip(changes.jobs.values(), _as_json(changes.jobs.values()), strict=True):
            if job.gone:
                self.finished.append((*job.id, job.cluster.owner, ad, job.story))
            else:
                state = job.attempt, job.host, int(job.dormant)
                self.jobs.append((*job.id, *state, ad, job.run and json.dumps(job.run), job.story))
        self.usage = _usage_rows(changes.usage)


class Store:
    def __init__(self, path: Path) -> None:
        self._database = Database(
            path,
            FORMAT,
            SCHEMA,
            if_moved="an empty queue",
            migrations=MIGRATIONS,
            sole_user=ONE_DAEMON,
            archives=("history", "clusters", "usage"),
        )
        self.explained = self._database.explained
        self._writing = threading.Lock()
        with self._database.loading() as db:
            self._last_trimmed: int
            self._last_finished: int
            [(self._last_trimmed, self._last_finished)] = db.execute(_HISTORY_SPAN)
            # When this file took a format that meters runs, or 0 if it always had one.
            self.metered_since: float
            self._last_unmetered: int
            self._unmetered_queued: int
            [(self.metered_since, self._last_unmetered, self._unmetered_queued)] = db.execute(
                _UNMETERED
            )

    @property
    def history_length(self) -> int:
        return self._last_finished - self._last_trimmed

    @property
    def unmetered(self) -> int:
        """How many jobs of an earlier format have yet to be added to the usage."""
        return self._unmetered_queued + max(0, self._last_unmetered - self._last_trimmed)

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
            for cluster_id, proc, attempt, host, dormant, texts, run, story in db.execute(_JOBS):
                cluster = clusters[cluster_id]
                ad = stored_ad(json.loads(texts), cluster.ad)
                status = JobStatus(ad.integer("JobStatus"))
                job_id = JobId(cluster_id, proc)
                job = Job(job_id, cluster, ad, status, attempt, host, bool(dormant), story=story)
                if attempt:
                    job.recall()
                if host:
                    job.run = Run.from_json(run) if run else Run.latest_of(ad)
                queue.place(job)
            return queue, [Entry(*row) for row in db.execute("SELECT * FROM outbox ORDER BY id")]

    def commit(self, batch: Batch, entries: Sequence[Entry], logged: Sequence[int]) -> None:
        """Make the changes durable, with their events. Forget the entries that are `logged`."""
        with self._writing:
            with self._database.transaction() as db:
                if batch.reserved or batch.unreserved:
                    db.execute("UPDATE queue SET next_cluster = ?", [batch.next_cluster])
                _run(db, "INSERT INTO reservations VALUES {}", batch.reserved)
                _run(db, "DELETE FROM reservations WHERE cluster IN (VALUES {})", batch.unreserved)
                _run(db, "INSERT INTO clusters VALUES {}", batch.clusters)
                _run(db, "INSERT OR REPLACE INTO jobs VALUES {}", batch.jobs)
                db.executemany(_UNSTAGE, batch.unreserved)
                db.executemany(_ADMIT, batch.admitted)
                if batch.finished:
                    statement = "INSERT INTO history (cluster, proc, owner, ad, story) VALUES {}"
                    _run(db, statement, batch.finished)
                    db.execute(_LEAVE_QUEUE, [self._last_finished])
                _run(db, _BOOK, batch.usage)
                _run(db, "DELETE FROM outbox WHERE id IN (VALUES {})", [(each,) for each in logged])
                _run(db, "INSERT INTO outbox VALUES {}", entries)
            self._last_finished += len(batch.finished)

    def meter_old_jobs(self) -> None:
        """One short step through the `unmetered`. Each is crossed off in its sums' commit."""
        queued, finished = self._unmetered_queued, self._last_unmetered
        try:
            sums = self._old_sums(queued, finished)
        except DiskTrouble:
            raise
        except KunturError as damage:
            # Before the upgrade, such a history did not keep the schedd from running.
            log.error("some old jobs are left out of the usage", reason=damage.cause)
            sums = Sums()
        if queued:
            queued = max(0, queued - _METERED_AT_ONCE)
        else:
            finished -= _METERED_AT_ONCE
        with self._writing:
            with self._database.transaction() as db:
                _run(db, _BOOK, _usage_rows(sums))
                db.execute("DELETE FROM unmetered WHERE id > ?", [queued])
                db.execute("UPDATE queue SET last_unmetered = ?", [finished])
            self._unmetered_queued, self._last_unmetered = queued, finished

    def _old_sums(self, queued: int, finished: int) -> Sums:
        query = _OLD_JOBS.format(*("unmetered", "id") if queued else ("history", "position"))
        [texts] = self.read(query, [queued or finished, _METERED_AT_ONCE])
        sums = Sums()
        with self.explained():
            jobs, clusters = (json.loads(text or "[]") for text in texts)
        common = {key: Ad(ad) for key, ad in clusters}
        for key, ad in jobs:
            if "JobCurrentStartDate" in ad and key in common:
                sums.book_from_ad(stored_ad(ad, common[key]), self.metered_since)
        return sums

    def trim_history(self, kept: int) -> None:
        """One short step towards keeping only so many jobs, and the clusters that have any."""
        with self._writing:
            last = min(self._last_finished - kept, self._last_trimmed + TRIMMED_AT_ONCE)
            with self._database.transaction() as db:
                [clusters] = db.execute(_TRIMMED_CLUSTERS, [last])
                db.execute(_TRIM_HISTORY, [last])
                db.execute(_TRIM_CLUSTERS, clusters)
            self._last_trimmed = max(last, self._last_trimmed)

    def read(self, query: str, parameters: Sequence[object]) -> list[Row]:
        return self.read_together((query, parameters))[0]

    def read_together(self, *queries: tuple[str, Sequence[object]]) -> list[list[Row]]:
        """As of one commit, on a connection of its own: a reader and a commit never wait."""
        with self._database.explained(), closing(sqlite3.connect(self._database.path)) as db:
            if queries[1:]:
                db.execute("BEGIN")
            return [db.execute(*query).fetchall() for query in queries]


def stored_ad(texts: dict[str, str], parent: Ad) -> Ad:
    ad = _blank(tuple(texts)).with_texts(texts.values())
    ad.parent = parent
    return ad


@lru_cache(256)
def _blank(names: tuple[str, ...]) -> Ad:
    """Stored jobs have few different lists of names, so each is worked through once."""
    return Ad(dict.fromkeys(names, ""))


def _usage_rows(sums: Sums) -> list[Row]:
    return [(hour, *payer, *figures) for (hour, payer), figures in sums.items()]


def _as_json(holders: Collection[Job | Cluster]) -> list[str]:
    """The own attributes of each. One call of the encoder for all takes half the time."""
    if not holders:
        return []
    # JSON's strings have no raw newline. Within an ad each follows a quote, and between ads none.
    text = json.dumps([each.ad.own_texts() for each in holders], separators=("\n", ":"))
    return text[1:-1].replace('"\n', '",').split("\n")


def _run(db: sqlite3.Connection, statement: str, rows: Sequence[Row]) -> None:
    """Put many rows in one statement: after each, the thread must wait its turn for the GIL."""
    done = 0
    while left := len(rows) - done:
        # A power of two, so that the statements are few, and stay compiled.
        count = min(1 << left.bit_length() - 1, _MOST_ROWS_AT_ONCE)
        marks = ",".join([f"({','.join('?' * len(rows[0]))})"] * count)
        db.execute(statement.format(marks), [*chain.from_iterable(rows[done : done + count])])
        done += count
