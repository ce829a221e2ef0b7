"""`kuntur backup`, and starting a pool from its copy."""

import os
import resource
import shutil
import sqlite3
import stat
import subprocess
import threading
from contextlib import closing

import pytest

from kuntur._errors import KunturError
from kuntur._pool import backup, tree_copy
from kuntur._pool.backup import CLUSTER_JUMP, back_up
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.setup import prepare_pool
from kuntur.daemons.schedd.store import Store
from tests.integration.pools import KUNTUR, Pool, clean_environment, running_pool, wait_for
from tests.integration.test_faults import events, runs, start_waiter

pytestmark = pytest.mark.real


def rows(path, query):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(query).fetchall()


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def files_in(folder):
    return {
        os.path.relpath(os.path.join(parent, name), folder)
        for parent, _, names in os.walk(folder)
        for name in names
    }


@pytest.fixture
def stopped(tmp_path):
    """A pool's folder with an empty queue, beside an empty folder for backups."""
    pool = Pool(tmp_path)
    prepare_pool(pool.directory, None, {})
    (pool.path / "spool").mkdir()
    Store(pool.path / "spool/queue.sqlite").close()
    (tmp_path / "backups").mkdir()
    return pool


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "backups/copy"


def test_a_running_pool_is_restored_with_its_jobs_and_reuses_no_id(tmp_path):
    home, elsewhere, copy = tmp_path / "home", tmp_path / "elsewhere", tmp_path / "pool"
    put(home / "pool/config.d/site.conf", f"SPOOL = {elsewhere}")
    with running_pool(home) as pool:
        running, _ = start_waiter(pool, tmp_path)
        held = pool.submit(home, "executable = /bin/true\nhold = true\nlog = log\nqueue")
        pool.run("userprio", "-setfactor", "ada@example.org", 42)
        said = pool.run("backup", copy)
        later = pool.submit(home, "executable = /bin/true\nhold = true\nqueue")
    assert "2 jobs in its queue" in said.stdout
    assert f"the settings in {pool.config} are not in the copy" in said.stderr
    assert stat.S_IMODE(copy.stat().st_mode) == 0o700
    assert not {"log", "run", "execute", "bin"} & set(os.listdir(copy))
    ids = "SELECT id FROM queue"
    assert rows(copy / "spool/queue.sqlite", ids) != rows(elsewhere / "queue.sqlite", ids)
    # As when the snapshot falls between an event's commit and the sync of its log.
    with closing(sqlite3.connect(copy / "spool/queue.sqlite")) as db, db:
        logged = (home / "log").read_bytes()
        db.execute("DELETE FROM outbox WHERE log = ?", [bytes(home / "log")])
        db.execute(
            "INSERT INTO outbox (log, log_size, events) VALUES (?, 0, ?)",
            [bytes(home / "log"), logged],
        )

    with running_pool(copy.parent) as pool:
        wait_for(lambda: len(runs(tmp_path)) == 2, "a second run")
        (tmp_path / "go").touch()
        pool.finished(running)
        assert [len(pool.queued(cluster)) for cluster in (held, later)] == [1, 0]
        assert pool.submit(home, "executable = /bin/true\nqueue") == later + CLUSTER_JUMP
        factor = pool.run("userprio", "-allusers", "-af", "Name", "PriorityFactor").stdout
        assert "ada@example.org 42" in factor
    assert (home / "log").read_bytes() == logged
    assert [events(tmp_path / "log")[code, 0] for code in ("000", "001", "005")] == [1, 2, 1]
    assert rows(elsewhere / "queue.sqlite", "SELECT next_cluster FROM queue") == [(later + 1,)]


def test_what_lasts_is_copied_and_scratch_is_not(stopped, copy, tmp_path):
    lasting = ["public/ca.pem", "membership.json", "spool/kept/1.0/10/state", "spool/a/x.sqlite"]
    scratch = ["log/SchedLog", "execute/a", "spool/local/a", "spool/kept/1.0/incoming/a"]
    for name in [*lasting, *scratch, "spool/kept/1.0/9/state", "spool/sandboxes/a"]:
        put(stopped.path / name, name)
    settings = f"EXECUTE = $(SPOOL)/sandboxes\nACCOUNTANT_DATABASE_FILE = {tmp_path}/accounts"
    put(tmp_path / "site.conf", settings)
    (stopped.path / "config.d/site.conf").symlink_to("../../site.conf")
    os.mkfifo(stopped.path / "spool/a/pipe")
    rows(tmp_path / "accounts", "PRAGMA user_version = 7")
    keys = {f"keys/{name}" for name in os.listdir(stopped.directory.keys)}
    with closing(sqlite3.connect(stopped.path / "keys/grants.sqlite")) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA user_version = 1; CREATE TABLE only_in_log (a)"
        )
        stopped.run("backup", copy)
    assert files_in(copy) == keys | {
        *lasting,
        *("kuntur-pool", "condor_config", "config.d/site.conf", "config.d/zz-backup.conf"),
        *("spool/queue.sqlite", "spool/accounting.sqlite", "keys/grants.sqlite"),
    }
    assert [(copy / name).read_text() for name in lasting] == lasting
    assert (copy / "config.d/site.conf").read_text() == settings
    assert rows(copy / "keys/grants.sqlite", "SELECT * FROM only_in_log") == []
    assert rows(copy / "spool/accounting.sqlite", "PRAGMA user_version") == [(7,)]
    config = PoolDirectory(copy).read_config({}, "NEGOTIATOR")
    assert config.setting("ACCOUNTANT_DATABASE_FILE") == f"{copy}/spool/accounting.sqlite"


def test_a_copy_of_a_copy_jumps_again_and_drops_reserved_ids(stopped, copy):
    reserve = "INSERT INTO reservations (cluster, owner, submit_key, made_at) VALUES (1, '', '', 0)"
    rows(stopped.path / "spool/queue.sqlite", reserve)
    back_up(stopped.directory, copy, {})
    back_up(PoolDirectory(copy), copy.with_name("again"), {})
    queue, _ = Store(copy.with_name("again") / "spool/queue.sqlite").load()
    assert (queue.next_cluster, queue.reservations) == (1 + 2 * CLUSTER_JUMP, {})


def test_modes_links_and_holes_are_kept(stopped, copy, tmp_path):
    job = put(stopped.path / "spool/job/run.sh", "true").parent
    (job / "run.sh").chmod(0o751)
    (job / "link").symlink_to(put(tmp_path / "private/secret").parent)
    os.truncate(put(job / "sparse", "start"), 1 << 24)
    job.chmod(0o500)
    back_up(stopped.directory, copy, {})
    for name in ("", "run.sh", "link", "sparse"):
        assert (copy / "spool/job" / name).lstat().st_mode == (job / name).lstat().st_mode
    assert (copy / "spool/job/link").readlink() == tmp_path / "private"
    assert (copy / "spool/job/sparse").read_bytes() == (job / "sparse").read_bytes()
    assert (copy / "spool/job/sparse").stat().st_blocks * 512 < 1 << 23


def test_files_may_come_and_go_meanwhile(stopped, copy):
    spool, done = stopped.path / "spool", threading.Event()

    def churn():
        while not done.is_set():
            for number in range(20):
                put(spool / f"busy/{number}/file")
            shutil.rmtree(spool / "busy")

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        for number in range(5):
            assert back_up(stopped.directory, copy.with_name(str(number)), {}) == (0, [])
    finally:
        done.set()
        thread.join()


def test_files_that_arrive_just_before_the_snapshot_are_copied(stopped, copy, monkeypatch):
    copy_database = backup._copy_database

    def submit_first(*paths):
        put(stopped.path / "spool/job/input", "new")
        copy_database(*paths)

    monkeypatch.setattr(backup, "_copy_database", submit_first)
    back_up(stopped.directory, copy, {})
    assert (copy / "spool/job/input").read_text() == "new"


def test_a_checkpoint_that_is_replaced_midway_is_copied_whole(stopped, copy, monkeypatch):
    job, copy_file = stopped.path / "spool/kept/1.0", tree_copy._copy_file
    for name in ("1/a", "1/b", "incoming/a", "incoming/b"):
        put(job / name)

    def then_replace(path, *rest):
        copy_file(path, *rest)
        if path.parent == job / "1":
            (job / "incoming").rename(job / "2")
            shutil.rmtree(job / "1")

    monkeypatch.setattr(tree_copy, "_copy_file", then_replace)
    back_up(stopped.directory, copy, {})
    assert files_in(copy / "spool/kept") == {"1.0/2/a", "1.0/2/b"}


def test_a_folder_that_is_too_deep_is_named_and_left_out(stopped, copy):
    put(stopped.path / "spool/job" / ("d/" * tree_copy.MAX_DEPTH) / "file")
    [warning] = back_up(stopped.directory, copy, {}).warnings
    assert str(warning).startswith(f"{stopped.path}/spool/job/")
    assert "folders deep" in str(warning)


@pytest.mark.parametrize(
    ("where", "said"),
    [
        ("backups", "already exists"),
        ("dangling", "already exists"),
        ("pool/spool/copy", "is inside"),
        ("absent/copy", "No such file or directory"),
    ],
)
def test_a_bad_destination_is_refused(stopped, tmp_path, where, said):
    (tmp_path / "dangling").symlink_to("nowhere")
    before = files_in(tmp_path)
    with pytest.raises(KunturError, match=said):
        back_up(stopped.directory, tmp_path / where, {})
    assert files_in(tmp_path) == before


def test_a_folder_that_is_no_pool_is_refused(stopped, copy):
    done = stopped.run("backup", "--dir", copy.parent, copy, check=False)
    assert (done.returncode, os.listdir(copy.parent)) == (1, [])
    assert "there is no pool in" in done.stderr


def test_a_damaged_queue_is_not_passed_off_as_a_backup(stopped, copy):
    os.truncate(stopped.path / "spool/queue.sqlite", 8192)
    with pytest.raises(KunturError, match=r"queue\.sqlite is damaged, so no backup was made"):
        back_up(stopped.directory, copy, {})
    assert os.listdir(copy.parent) == []


def test_a_write_that_fails_leaves_nothing(stopped, copy):
    put(stopped.path / "spool/job/input", "x" * 200_000)
    done = subprocess.run(
        [*KUNTUR, "backup", "--dir", stopped.path, copy],
        env=clean_environment(),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert f"cannot write {copy}, so no backup was made: File too large" in done.stderr
    assert (done.returncode, os.listdir(copy.parent)) == (1, [])


def test_a_disk_that_fills_at_any_point_is_left_empty(stopped, copy):
    outcomes = set()
    for kilobytes in range(4, 260, 4):
        mount = ["mount", "-t", "tmpfs", "-o", f"size={kilobytes}k", "tmpfs", copy.parent]
        subprocess.run(mount, check=True)
        try:
            back_up(stopped.directory, copy, {})
            outcomes.add("whole")
            found = shutil.copytree(copy, stopped.path.with_name(str(kilobytes)))
            assert Store(found / "spool/queue.sqlite").load()[0].next_cluster > CLUSTER_JUMP
        except KunturError as error:
            outcomes.add(error.cause.rpartition(": ")[2])
            assert os.listdir(copy.parent) == []
        finally:
            subprocess.run(["umount", copy.parent], check=True)
    assert outcomes >= {"whole", "No space left on device", "database or disk is full"}


def test_other_users_files_keep_their_owners(stopped, copy):
    job = put(stopped.path / "spool/job/input").parent
    (job / "link").symlink_to(stopped.directory.keys / "signing.key")
    for name in ("", "input", "link"):
        os.lchown(job / name, 4242, 4343)
    back_up(stopped.directory, copy, {})
    for name in ("", "input", "link"):
        status = (copy / "spool/job" / name).lstat()
        assert (status.st_uid, status.st_gid) == (4242, 4343)
    assert (stopped.directory.keys / "signing.key").stat().st_uid == 0
    os.chown(stopped.directory.marker, 4242, 4343)
    with pytest.raises(KunturError, match="back it up as that user"):
        back_up(stopped.directory, copy.with_name("other"), {})
