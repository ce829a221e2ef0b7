"""Limits where there are no cgroups to be had, which needs no root."""

import sys

import pytest

from tests.integration.confined import QuickPool, gated_jobs
from tests.integration.pools import Pool, running_pool

CONFIG = """
    BASE_CGROUP =
    CGROUP_PROCESS_LIMIT_EXPR = 12
    STARTD_ENFORCE_DISK_LIMITS = true
"""
FORKS = """
import os, time
shared = b"x" * (60 << 20)
for _ in range(4):
    if not os.fork():
        time.sleep(600)
open("ready", "w")
time.sleep(600)
"""


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with running_pool(tmp_path_factory.mktemp("shared"), CONFIG, QuickPool) as pool:
        yield pool


@pytest.fixture
def jobs(pool, tmp_path):
    with gated_jobs(pool, tmp_path) as jobs:
        yield jobs
        pool.empty()


def hold(job):
    ad = job.held()
    assert ad.integer("HoldReasonCode") == 34
    return ad.integer("HoldReasonSubCode"), ad.string("HoldReason")


def test_the_slot_says_that_it_polls(pool):
    machine = pool.machine()
    assert machine.string("Enforcement") == "polling"
    assert (
        machine.string("CgroupControllers", "?") == machine.string("EnforcementFaults", "?") == ""
    )


def test_a_job_over_its_memory_is_held(jobs):
    subcode, reason = hold(jobs.start("keep 160", request_memory=128))
    assert subcode == 102
    assert reason.startswith("Job went over its memory limit of 128 MB on slot1_")
    assert reason.endswith("; raise request_memory at job.sub:1")


def test_pages_that_forks_share_count_once(jobs, tmp_path):
    (tmp_path / "forks.py").write_text(FORKS)
    job = jobs.start(f"exec {sys.executable} -S ../forks.py", request_memory=128)
    ad = job.when("NumPids == 5 || JobStatus == 5")
    assert ad.integer("JobStatus") == 2, ad.string("HoldReason")
    assert 60 <= ad.integer("MemoryUsage") < 100


def test_a_job_with_too_many_processes_is_held(jobs):
    _, reason = hold(jobs.start("for _ in $(seq 15); do sleep 600 & done; wait"))
    assert reason.startswith("Job went over its limit of 12 processes on slot1_")


def test_a_job_that_outgrows_its_disk_is_held(jobs):
    script = "head -c 3M /dev/urandom >big; exec sleep 600"
    subcode, reason = hold(jobs.start(script, request_disk="1MB", should_transfer_files="YES"))
    assert subcode == 104
    assert reason.startswith("Job went over its disk limit of 1 MB on slot1_")
    assert reason.endswith("; raise request_disk at job.sub:1")


def test_a_machine_that_requires_cgroups_does_not_start(tmp_path):
    pool = Pool(tmp_path, "BASE_CGROUP =\nREQUIRE_CGROUPS = true")
    refused = pool.run("up", "--dir", pool.path, "--config", pool.config, "--detach", check=False)
    pool.down()
    assert refused.returncode == 1
    assert f"{pool.config}:6: REQUIRE_CGROUPS is true, but there is no memory" in refused.stderr
    assert "BASE_CGROUP is empty" in refused.stderr
