"""Today's daemons, on a folder that an earlier release left."""

import re
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path

from kuntur._daemon.life import user_name
from kuntur._processes import tag_for
from tests.integration.pools import running_pool

STORED = Path(__file__).parents[1] / "data/stored/pools"


def unpack(folder):
    """Make it look as if the release had run in this folder, as this user, on this processor."""
    archive = STORED / "personal-0.1.0.tar.gz"
    subprocess.run(["tar", "--no-same-owner", "-xf", archive, "-C", folder], check=True)
    changes = {
        "/tmp/stored": str(folder),
        r"\"root": rf"\"{user_name()}",
        r"TARGET.Arch == \"X86_64\"": "true",
    }
    with closing(sqlite3.connect(folder / "pool/spool/queue.sqlite")) as db, db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        db.executemany("UPDATE clusters SET ad = replace(ad, ?, ?)", changes.items())
        for table in ("clusters", "history"):
            db.execute(f"UPDATE {table} SET owner = ?", [user_name()])
        startd = f"stored.example.org/{tag_for(folder / 'pool', 'startd'):010x}"
        db.execute("UPDATE jobs SET host = ? WHERE host IS NOT NULL", [startd])


def test_a_pool_of_the_first_release_is_all_there_and_runs_its_jobs(tmp_path):
    unpack(tmp_path)
    work, keys = tmp_path / "work", tmp_path / "pool/keys"
    trust = {name: (keys / name).read_bytes() for name in ("ca.pem", "ca.key", "signing.key")}
    with running_pool(tmp_path) as pool:
        assert {name: (keys / name).read_bytes() for name in trust} == trust
        [slot] = pool.collector.query("Machine", "PartitionableSlot")
        assert (slot.string("Machine"), slot.integer("TotalSlotCpus")) == ("stored.example.org", 2)

        [finished] = pool.finished(1)
        assert finished.integer("CompletionDate") == 1798211703
        [held] = pool.queued(4)
        assert held.string("HoldReason") == "submitted on hold at user's request"
        wanted = ["Name", "PriorityFactor", "WeightedAccumulatedUsage"]
        rows = pool.run("userprio", "-allusers", "-af", *wanted).stdout.splitlines()
        accounts = {name: [*map(float, rest)] for name, *rest in map(str.split, rows)}
        assert accounts["ada@stored.example.org"] == [42, 0]
        factor, usage = accounts["root@stored.example.org"]
        assert factor == 500
        assert usage > 10

        (work / "go").touch()
        pool.run("release", 4)
        jobs = [job for cluster in (2, 3, 4, 5) for job in pool.finished(cluster)]
        assert [job.integer("ExitCode", -1) for job in jobs] == [0] * 4
        assert [job.integer("NumJobStarts") for job in jobs] == [2, 2, 1, 1]
        assert pool.submit(tmp_path, "executable = /bin/true\nqueue") == 6

    assert {path.stem: path.read_text() for path in work.glob("*.out")} == {
        "finished": "finished read\n",
        "running": "running read\n",
        "checkpointed": "checkpointed read saved\n",
        "held": "held read\n",
        "idle": "idle read\n",
    }
    ends = re.findall(r"^(000|005) \(00(\d)\.", (work / "log").read_text(), re.MULTILINE)
    assert Counter(ends) == {(code, cluster): 1 for code in ("000", "005") for cluster in "12345"}
