import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from kuntur._errors import KunturError
from kuntur._job.states import JobId, JobStatus
from kuntur._pool.backup import _detach
from kuntur._pool.directory import PoolDirectory
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.actions import Action
from kuntur.daemons.schedd.history import keep_trimming, queued_under, read_history
from kuntur.daemons.schedd.queue import Cluster, Job, Reservation
from kuntur.daemons.schedd.schema import FORMAT
from kuntur.daemons.schedd.store import Batch, Entry, Store
from kuntur.v1.schedd_pb2 import JobRef, Selection
from tests.daemons.schedd.bench import Bench, Startd

RELEASED = Path(__file__).parents[2] / "data/stored"


def commit(store, bench, entries=()):
    store.commit(Batch(bench.queue.take_changes(), bench.queue.next_cluster), entries, [])


def picture(queue):
    jobs = [job for each in queue.clusters.values() for job in (*each.jobs.values(), *each.dormant)]
    return (
        (queue.id, queue.next_cluster, queue.reservations, +queue.sizes),
        [(j.id, j.status, j.attempt, j.host, j.dormant, j.ad.texts()) for j in jobs],
    )


def fill(store):
    """A job in every state, and an event that is still in the outbox."""
    bench = Bench(store.load()[0])
    done, running, held, _ = bench.submit({}, {}, {}, {"Args": r'"caf\351"'})
    bench.submit({}, {}, JobMaterializeLimit=1)
    bench.queue.reserve(Reservation("ada", "unused", 5.0))
    commit(store, bench)
    startd = Startd(bench)
    startd.exit(startd.run(done), code=3)
    startd.run(running)
    bench.act(held, Action.HOLD)
    commit(store, bench, [Entry(1, b"/log", 10, b"an event", "ada")])
    return bench


async def history(store, **selection):
    pages = [page async for page in read_history(store, Selection(**selection))]
    return [(ad.integer("ClusterId"), ad.integer("ProcId")) for page in pages for ad in page]


def test_what_is_committed_is_what_is_loaded(tmp_path):
    bench = fill(Store(tmp_path / "queue"))
    queue, outbox = Store(tmp_path / "queue").load()
    assert picture(queue) == picture(bench.queue)
    assert outbox == [Entry(1, b"/log", 10, b"an event", "ada")]


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
async def test_every_released_format_opens_whole(tmp_path, version):
    with closing(sqlite3.connect(tmp_path / "queue")) as db:
        db.executescript((RELEASED / f"queue-format-{version}.sql").read_text())
    store = Store(tmp_path / "queue")
    queue, outbox = store.load()
    assert [(str(job.id), job.status, job.host) for job in queue] == [
        ("1.1", JobStatus.RUNNING, "node"),
        ("1.2", JobStatus.HELD, None),
        ("1.3", JobStatus.IDLE, None),
        ("2.0", JobStatus.IDLE, None),
    ]
    assert queue.clusters[1].jobs[3].ad.string("Args") == "caf\udce9"
    assert (len(queue.clusters[2].dormant), queue.next_cluster, len(outbox)) == (1, 4, 1)
    [[done]] = [page async for page in read_history(store, Selection())]
    assert (done.string("Cmd"), done.integer("ExitCode")) == ("/bin/true", 3)


def test_a_later_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "queue")) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(KunturError, match="upgrade"):
        Store(tmp_path / "queue")


async def test_the_history_is_newest_first_across_pages_and_filters(tmp_path):
    store = Store(tmp_path / "queue")
    bench = Bench(store.load()[0])
    jobs = bench.submit(*[{}] * 1100) + bench.submit({}, {})
    for job in jobs:
        bench.act(job, Action.REMOVE)
    commit(store, bench)
    newest_first = [job.id for job in reversed(jobs)]
    assert await history(store) == await history(store, owners=["ada"]) == newest_first
    refs = [JobRef(cluster=2), JobRef(cluster=2, proc=0), JobRef(cluster=1, proc=7)]
    assert await history(store, ids=refs) == [(2, 1), (2, 0), (1, 7)]
    assert await history(store, ids=[JobRef(cluster=1)]) == newest_first[2:]
    assert await history(store, ids=refs, owners=["ada", "eve"]) == newest_first
    assert await history(store, owners=["x' OR 1 --"]) == []
    assert await queued_under(store, "ada", "key") == [(1, 1100), (2, 2)]
    assert await queued_under(store, "eve", "key") == []
    assert store.load()[0].next_cluster == 3


async def test_trimming_drops_the_oldest_jobs_and_the_clusters_that_have_none(tmp_path):
    store = Store(tmp_path / "queue")
    bench = Bench(store.load()[0])
    [alone], [early, late], [left, _queued] = (bench.submit(*[{}] * size) for size in (1, 2, 2))
    for job in (alone, early, left, late):
        bench.act(job, Action.REMOVE)
        commit(store, bench)
    store.trim_history(4)
    assert store.history_length == 4
    store.trim_history(1)
    assert await history(store) == [late.id]
    assert await queued_under(store, "ada", "key") == [(2, 2), (3, 2)]
    reopened = Store(tmp_path / "queue")
    assert reopened.history_length == store.history_length == 1
    assert picture(reopened.load()[0]) == picture(bench.queue)


async def test_a_history_over_the_usual_bound_keeps_its_length_until_told(tmp_path, monkeypatch):
    monkeypatch.setattr("kuntur.daemons.schedd.history._USUAL_LENGTH", 2)
    monkeypatch.setattr("kuntur.daemons.schedd.history._TRIM_SECONDS", 0)
    store = Store(tmp_path / "queue")
    bench, lengths = Bench(store.load()[0]), []

    def finish(count):
        for job in bench.submit(*[{}] * count):
            bench.act(job, Action.REMOVE)
        commit(store, bench)

    def configured():
        lengths.append(store.history_length)
        if len(lengths) == 2:
            finish(3)
        return [None, None, 4][len(lengths) - 1]

    finish(5)
    with pytest.raises(IndexError):
        await keep_trimming(store, configured)
    assert lengths == [5, 5, 5, 4]


def test_staged_jobs_count_only_once_their_cluster_opens(tmp_path):
    store = Store(tmp_path / "queue")
    bench = Bench(queue := store.load()[0])

    def staged(size):
        number = queue.reserve(Reservation("ada", "key", 0))
        cluster = Cluster(number, "ada", Ad.of(JobStatus=1), "key", 3)
        jobs = [
            Job(JobId(number, proc), cluster, Ad((), cluster.ad), JobStatus.IDLE, dormant=True)
            for proc in range(size)
        ]
        queue.stage(jobs)
        commit(store, bench)
        return cluster, jobs

    (cluster, jobs), (lapsing, _) = staged(4), staged(2)
    assert store.load()[0].clusters == {}
    del cluster.dormant[jobs[3]]  # As if an earlier try had staged more.
    queue.open_cluster(cluster)
    queue.unreserve(lapsing.id)
    for entered in range(4):
        commit(store, bench)
        loaded = store.load()[0]
        assert (len(list(loaded)), picture(loaded)) == (entered, picture(queue))
        bench.lifecycle.admit(cluster, 0, 1)
    assert store.read("SELECT count(*) FROM jobs", []) == [(3,)]


def test_a_backup_leaves_out_staged_jobs(tmp_path):
    with closing(Store(path := tmp_path / "queue")) as store:
        bench = Bench(queue := store.load()[0])
        [queued] = bench.submit()
        number = queue.reserve(Reservation("ada", "other", 0))
        cluster = Cluster(number, "ada", Ad.of(JobStatus=1), "other", 2)
        queue.stage([Job(JobId(number, 0), cluster, Ad(), JobStatus.IDLE, dormant=True)])
        commit(store, bench)
    assert _detach(path, PoolDirectory(tmp_path)) == 1
    with closing(Store(path)) as store:
        assert [job.id for job in store.load()[0]] == [queued.id]
