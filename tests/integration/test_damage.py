"""A real pool's answer to a damaged database, and to a second daemon on one."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from kuntur._pool.stop import stop_pool
from tests.integration.pools import Pool, running_pool

pytestmark = pytest.mark.real

DATABASES = {"schedd": "queue.sqlite", "negotiator": "accounting.sqlite"}
BAD_ROWS = {
    "schedd": "UPDATE jobs SET ad = substr(ad, 2)",
    "negotiator": "INSERT INTO reports VALUES ('ada', 's', 1, '{', 0, 'e', 300)",
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    with running_pool(folder, "DAEMON_LIST = MASTER COLLECTOR SCHEDD NEGOTIATOR") as pool:
        pool.submit(folder, "executable = /bin/true\nqueue 3")
        yield pool


def contents(spool):
    """SQLite keeps nothing that lasts in a -shm file, and a reader may make an empty log."""
    found = {path.name: path.read_bytes() for path in spool.glob("*.sqlite*")}
    return {name: data for name, data in found.items() if data and not name.endswith("-shm")}


@pytest.mark.parametrize("daemon", DATABASES)
def test_up_names_a_damaged_row_and_changes_nothing(original, tmp_path, daemon):
    pool = Pool(tmp_path, f"DAEMON_LIST = MASTER {daemon}")
    shutil.copytree(original.path, pool.path, ignore=shutil.ignore_patterns("run", "bin"))
    path = pool.path / "spool" / DATABASES[daemon]
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(BAD_ROWS[daemon])
    before = contents(path.parent)
    try:
        refusal = pool.run(
            "up", "--dir", pool.path, "--config", pool.config, "--detach", check=False
        )
    finally:
        stop_pool(pool.directory)
    assert refusal.returncode == 1
    assert f"{path} is damaged" in refusal.stderr
    assert "restore it, or move it aside" in refusal.stderr
    assert contents(path.parent) == before
    assert not [log for log in (pool.path / "log").iterdir() if "Traceback" in log.read_text()]


def second(pool, daemon, *options):
    command = [sys.executable, "-P", "-m", f"kuntur.daemons.{daemon}", *options]
    done = subprocess.run(command, env=pool.environment, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize("daemon", DATABASES)
def test_a_second_daemon_in_one_folder_is_refused(original, daemon):
    first = original.pid(daemon)
    assert f"a {daemon} is already running in {original.path}" in second(original, daemon)
    assert original.pid(daemon) == first


@pytest.mark.parametrize("daemon", DATABASES)
def test_a_daemon_of_another_name_is_refused_the_same_database(original, daemon):
    path = original.path / "spool" / DATABASES[daemon]
    assert f"another daemon is using {path}" in second(original, daemon, "--local-name", "other")
