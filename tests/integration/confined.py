"""A pool for tests of limits. It starts no Python that it can spare, so it suits a guest too."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

from kuntur._cgroups.folders import hierarchies
from kuntur._pool.door import knock
from kuntur._pool.setup import prepare_pool
from kuntur._submit.description import read_description
from kuntur._submit.jobs import build
from kuntur.v1.schedd_pb2 import ActRequest, JobRef, Selection
from tests.integration.pools import Pool, clean_environment, wait_for

# For a job's script. `pause` waits for the gate, and `keep MB` holds that much memory until then:
# dd fills its block at the kernel's own speed, and is then stuck writing it.
_FUNCTIONS = """\
#!/bin/sh
pause() { : >ready; flock --shared ../gate true; }
keep() { dd if=/dev/zero bs=$1M count=1 | { head -c1 >/dev/null; pause; }; }
only_once() { [ -e ran ] && exit 0; : >ran; }
echo $$ >pid
"""


class QuickPool(Pool):
    def __init__(self, folder, config=""):
        super().__init__(folder, config)
        self._first_config = self.config.read_text()
        self._extra = ""

    def up(self):
        prepare_pool(self.directory, str(self.config), clean_environment())
        self.master = subprocess.Popen(
            [sys.executable, "-P", "-m", "kuntur.daemons.master"],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
        for daemon in ("master", "collector", "negotiator", "schedd", "startd"):
            wait_for((self.directory.run / f"{daemon}.sock").exists, f"the {daemon}", seconds=100)
        self.machine()

    def configure(self, extra):
        """Put these settings in force, in place of those of the last call."""
        if extra != self._extra:
            self._extra, asked_at = extra, time.monotonic()
            self.config.write_text(self._first_config + dedent(extra))
            self.master.send_signal(signal.SIGHUP)
            wait_for(lambda: knock(self.directory, "startd", 100)["config_read_at"] >= asked_at)
            assert not knock(self.directory, "startd", 100)["config_fault"]

    def submit(self, folder, description):
        config = self.directory.read_config({}, "SUBMIT")
        jobs = read_description(
            description, source="job.sub", cwd=folder, environ={}, config=config
        )
        transaction = self.schedd.begin_submit()
        clusters = build(jobs, transaction.new_cluster).clusters
        transaction.commit(clusters)
        return clusters[0].id

    def machine(self, constraint="true"):
        """Wait for the partitionable slot to pass the constraint, and return it."""
        constraint = f"PartitionableSlot && ({constraint})"
        return wait_for(lambda: list(self.collector.query("Machine", constraint)), constraint)[0]

    def empty(self):
        everything = Selection(constraint="true")
        self.schedd.act(ActRequest(action=ActRequest.REMOVE, selection=everything))
        wait_for(lambda: not list(self.schedd.query(everything)), "the queue to empty")


class Job:
    def __init__(self, pool, folder, script, keys):
        """The keys begin at line 1. One with a capital is an attribute."""
        self._pool = pool
        self.folder = folder
        folder.mkdir()
        (folder / "job.sh").write_text(_FUNCTIONS + dedent(script))
        (folder / "job.sh").chmod(0o755)
        keys |= {"executable": "job.sh", "output": "out", "error": "err"}
        keys.setdefault("should_transfer_files", "NO")
        lines = [f"{'+' * key[0].isupper()}{key} = {value}" for key, value in keys.items()]
        self.cluster = pool.submit(folder, "\n".join([*lines, "queue"]))

    def ready(self):
        """Wait until it has reached `pause`."""
        wait_for((self.folder / "ready").exists, f"job {self.cluster} to be ready")
        return self

    def read(self, name):
        return (self.folder / name).read_text()

    @property
    def pid(self):
        return int(self.read("pid"))

    def when(self, constraint):
        return self._pool.job_when(self.cluster, constraint)

    def held(self):
        selection = Selection(ids=[JobRef(cluster=self.cluster)])

        def find():
            queued = list(self._pool.schedd.query(selection))
            assert queued, f"job {self.cluster} finished: {self.read('err')}"
            return queued if queued[0].integer("JobStatus") == 5 else None

        return wait_for(find, f"job {self.cluster} to be held")[0]

    def finished(self, starts=1):
        [ad] = self._pool.finished(self.cluster)
        assert ad.integer("ExitCode", -1) == 0, self.read("err")
        assert ad.integer("NumJobStarts") == starts
        return ad


class Jobs:
    """One test's jobs, and the gate that they pause at."""

    def __init__(self, pool, folder, gate):
        self._pool = pool
        self.folder = folder
        self._gate = gate
        self._count = 0

    def start(self, script, **keys):
        self._count += 1
        return Job(self._pool, self.folder / str(self._count), script, keys)

    def open_gate(self):
        fcntl.flock(self._gate, fcntl.LOCK_UN)


@contextmanager
def gated_jobs(pool, folder):
    with open(folder / "gate", "w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        yield Jobs(pool, folder, gate)


def cgroups_of(pid):
    """Its folders in a pool's tree, by v1's controllers. v2's is under the empty name."""
    mounts = {",".join(each.controllers): each for each in hierarchies()}
    folders = {}
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        if os.path.basename(path) == "daemons" or "/jobs/" in path:
            folder = Path(mounts[names].mount_point + path.removeprefix(mounts[names].top))
            folders |= dict.fromkeys(names.split(","), folder)
    return folders


def cgroup_of(pid, controller):
    folders = cgroups_of(pid)
    return folders.get(controller) or folders[""]
