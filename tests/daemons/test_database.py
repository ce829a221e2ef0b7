"""A daemon's SQLite file: its formats, and what becomes of a damaged one."""

import sqlite3
from contextlib import closing

import pytest

from kuntur._daemon.database import Database
from kuntur._errors import KunturError

FIRST = "CREATE TABLE t (a); INSERT INTO t VALUES (1);"
THIRD = "CREATE TABLE t (a, b, c); INSERT INTO t VALUES (0, 0, 0);"
STEPS = {2: "ALTER TABLE t ADD b DEFAULT 2", 3: "ALTER TABLE t ADD c; UPDATE t SET c = a + b;"}


def opened(path, version, schema, **options):
    Database(path, version, schema, if_moved="nothing", **options).close()


def contents(path):
    with closing(sqlite3.connect(path)) as db:
        [(version,)] = db.execute("PRAGMA user_version")
        return version, db.execute("SELECT * FROM t").fetchall()


def test_an_old_file_takes_each_migration_once_and_a_new_file_none(tmp_path):
    opened(tmp_path / "old", 1, FIRST)
    for name in ("old", "old", "new"):
        opened(tmp_path / name, 3, THIRD, migrations=STEPS)
    assert contents(tmp_path / "old") == (3, [(1, 2, 3)])
    assert contents(tmp_path / "new") == (3, [(0, 0, 0)])


def test_a_migration_that_fails_midway_leaves_the_format_before_it(tmp_path):
    opened(tmp_path / "db", 1, FIRST)
    with pytest.raises(KunturError):
        opened(tmp_path / "db", 3, THIRD, migrations=STEPS | {3: STEPS[3] + "DROP TABLE absent;"})
    assert contents(tmp_path / "db") == (2, [(1, 2)])
    opened(tmp_path / "db", 3, THIRD, migrations=STEPS)
    assert contents(tmp_path / "db") == (3, [(1, 2, 3)])
