"""What Nextflow's condor executor writes, runs and parses, played against a pool."""

import subprocess
from itertools import dropwhile, takewhile

import pytest

from tests.integration.pools import running_pool, wait_for

SUBMIT_FILE = """\
universe = vanilla
executable = .command.run
log = .command.log
getenv = true
request_cpus = {cpus}
machine_count = 1
request_memory = 1 GB
request_disk = 10 MB
periodic_remove = (RemoteWallClockTime - CumulativeSuspensionTime) > {seconds}
queue
"""


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with running_pool(tmp_path_factory.mktemp("nextflow"), "PERIODIC_EXPR_INTERVAL = 0.2") as pool:
        yield pool


def merged_output(pool, *words, folder=None):
    return subprocess.run(
        words,
        cwd=folder,
        env=pool.environment | {"SAMPLE": "liver"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=True,
    ).stdout


def submit(pool, folder, script, cpus=2, seconds=3600):
    folder.mkdir(exist_ok=True)
    (folder / ".command.run").write_text(f"#!/bin/bash\n{script}\nprintf $? > .exitcode\n")
    (folder / ".command.run").chmod(0o755)
    (folder / ".command.condor").write_text(SUBMIT_FILE.format(cpus=cpus, seconds=seconds))
    text = merged_output(pool, "condor_submit", "--terse", ".command.condor", folder=folder)
    job = text.split(" ")[0]
    assert text.startswith(f"{job} - {job}\n")
    return job


def cluster_of(job):
    return int(job.removesuffix(".0"))


def states(pool):
    lines = merged_output(pool, "condor_q", "-nobatch").splitlines()
    _headings, *rest = dropwhile(lambda line: not line.startswith(" ID "), lines)
    return {row.split()[0]: row.split()[5] for row in takewhile(str.strip, rest)}


def test_a_task_runs_in_its_folder_with_the_environment_and_cores(pool, tmp_path):
    job = submit(pool, tmp_path, 'echo "$SAMPLE $OMP_NUM_THREADS $PWD" > result; (exit 3)')
    pool.finished(cluster_of(job))
    assert (tmp_path / "result").read_text() == f"liver 2 {tmp_path}\n"
    assert (tmp_path / ".exitcode").read_text() == "3"
    assert job not in states(pool)


def test_tasks_are_listed_and_then_cancelled_together(pool, tmp_path):
    running = submit(pool, tmp_path / "a", "sleep 600")
    idle, held = (submit(pool, tmp_path / name, "true", cpus=64) for name in "bc")
    pool.run("hold", held)
    pool.job_when(cluster_of(running), "JobStatus == 2")
    assert states(pool) == {running: "R", idle: "I", held: "H"}
    merged_output(pool, "condor_rm", running, idle, held)
    wait_for(lambda: not states(pool), "an empty queue")


def test_the_time_limit_ends_a_task_during_its_first_run(pool, tmp_path):
    job = submit(pool, tmp_path, "sleep 600", seconds=1)
    [ad] = pool.finished(cluster_of(job))
    assert ad.integer("JobStatus") == 3
    assert ad.real("RemoteWallClockTime") > 1
    assert "PeriodicRemove" in (tmp_path / ".command.log").read_text()
