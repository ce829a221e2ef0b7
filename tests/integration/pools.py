"""Real pools for tests, driven as a user would drive them."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

from kuntur._client.collector import CollectorClient
from kuntur._client.schedd import ScheddClient
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.locks import running_pid
from kuntur._pool.stop import stop_pool
from kuntur.v1.schedd_pb2 import JobRef, Selection

KUNTUR = [sys.executable, "-P", "-m", "kuntur"]
# How many times longer to wait for anything. It is set in an emulated machine.
PATIENCE = int(os.environ.get("PYTEST_PATIENCE", "1"))
# No test should depend on which container runtimes the machine happens to have.
_USUAL = "NUM_CPUS = 4\nMEMORY = 4096\nDOCKER =\nSINGULARITY =\n"


def wait_for(condition, what="", seconds=60):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds * PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.02 * PATIENCE**2)
    return value


def clean_environment():
    return {
        name: value
        for name, value in os.environ.items()
        if name != "CONDOR_CONFIG" and not name.upper().startswith("_CONDOR_")
    }


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{dedent(body).lstrip()}")
    path.chmod(0o755)
    return path


class Pool:
    def __init__(self, folder, config=""):
        """The pool lives in `folder`/pool, and `config` is added to its defaults."""
        self.path = Path(folder) / "pool"
        self.config = Path(folder) / "pool.conf"
        self.config.write_text(f"{_USUAL}{dedent(config)}\n")
        self.directory = PoolDirectory(self.path)
        self.schedd = ScheddClient(self.directory)
        self.collector = CollectorClient(self.directory)

    @property
    def environment(self):
        """What `kuntur env` gives."""
        environment = clean_environment()
        path = f"{self.directory.bin}:{environment['PATH']}"
        return environment | {"CONDOR_CONFIG": str(self.directory.config_file), "PATH": path}

    def up(self):
        self.run("up", "--dir", self.path, "--config", self.config, "--detach")

    def down(self):
        self.run("down", "--dir", self.path)

    def run(self, *words, check=True, **options):
        """Run `kuntur WORDS...` against this pool. A traceback always fails the test."""
        environment = self.environment if self.directory.exists() else clean_environment()
        done = subprocess.run(
            [*KUNTUR, *map(str, words)],
            env=environment | options.pop("env", {}),
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=100 * PATIENCE,
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def submit(self, folder, description):
        """Write job.sub in `folder`, submit it there, and return its cluster."""
        (folder / "job.sub").write_bytes(os.fsencode(dedent(description)))
        return int(self.run("submit", "-terse", "job.sub", cwd=folder).stdout.split(".")[0])

    def queued(self, cluster):
        return list(self.schedd.query(Selection(ids=[JobRef(cluster=cluster)])))

    def finished(self, cluster):
        """Wait for the cluster to leave the queue, and return its jobs in order."""

        def is_empty():
            jobs = self.queued(cluster)
            held = [job.string("HoldReason") for job in jobs if job.integer("JobStatus") == 5]
            assert not held, held
            return not jobs

        wait_for(is_empty, f"cluster {cluster} to finish")
        jobs = self.schedd.history(Selection(ids=[JobRef(cluster=cluster)]))
        return sorted(jobs, key=lambda job: job.integer("ProcId"))

    def job_when(self, cluster, constraint):
        """Wait for a queued job of the cluster to pass the constraint, and return it."""
        selection = Selection(ids=[JobRef(cluster=cluster)], constraint=constraint)
        return wait_for(lambda: list(self.schedd.query(selection)), constraint)[0]

    def pid(self, daemon):
        return running_pid(self.directory, daemon)


@contextmanager
def running_pool(folder, config="", kind=Pool):
    pool = kind(folder, config)
    try:
        pool.up()
        yield pool
    finally:
        stop_pool(pool.directory)
    for log in (pool.path / "log").iterdir():
        assert "Traceback" not in log.read_text(), log.read_text()
