"""Unmodified dask-jobqueue, Parsl and pycondor run the scripts of docs/guide.md on a pool."""

import subprocess
import sys
from pathlib import Path

import pytest

from kuntur.v1.schedd_pb2 import Selection
from tests.integration import guide
from tests.integration.pools import wait_for

pytestmark = pytest.mark.real

SUM_OF_SQUARES = f"{sum(n * n for n in range(100))}\n"


def run_script(pool, folder, name):
    """Return what the script printed and its jobs, once they have all left the queue."""
    guide.write_files(folder)
    strays = folder / "stray-addresses"
    environment = pool.environment | {
        "HOME": str(folder),
        "PYTHONPATH": str(Path(__file__).parent / "loopback"),
        "STRAY_ADDRESSES": str(strays),
    }
    # As in an activated virtual environment: Parsl starts its own scripts by name.
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    done = subprocess.run(
        [sys.executable, name], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    wait_for(lambda: not list(pool.schedd.query(Selection())), "an empty queue")
    wait_for(lambda: not list((pool.path / "execute").iterdir()), "the sandboxes to go")
    assert not strays.exists(), strays.read_text()
    return done.stdout, list(pool.schedd.history(Selection()))


def numbers(jobs, names):
    return [[job.integer(name) for name in names.split()] for job in jobs]


def test_dask(new_pool, tmp_path):
    printed, jobs = run_script(new_pool(), tmp_path, "with_dask.py")
    assert printed == SUM_OF_SQUARES
    assert numbers(jobs, "NumJobStarts RequestCpus RequestMemory") == [[1, 1, 953]] * 2
    for job in jobs:
        log = tmp_path / f"logs/worker-{job.integer('ClusterId')}.0.err"
        assert "Start worker at" in log.read_text()


def test_parsl(new_pool, tmp_path):
    printed, jobs = run_script(new_pool(), tmp_path, "with_parsl.py")
    assert printed == SUM_OF_SQUARES
    assert numbers(jobs, "NumJobStarts RequestCpus RequestMemory") == [[1, 2, 1024]]


def test_pycondor(new_pool, tmp_path):
    printed, jobs = run_script(new_pool(), tmp_path, "with_pycondor.py")
    assert "3 job(s) submitted to cluster 1." in printed
    assert numbers(jobs, "JobStatus ExitCode") == [[4, 0]] * 3
    for side in (3, 4, 5):
        output = tmp_path / f"condor/squares_of_{side}.output"
        assert output.read_text() == f"{side} squared is {side * side}\n"
