"""What befalls a pool's cgroups from outside, and jobs that do not keep still in theirs."""

import shutil

import pytest

from tests.integration.confined import QuickPool, cgroup_of, cgroups_of, gated_jobs
from tests.integration.pools import running_pool

pytestmark = pytest.mark.real

CONFIG = "ALL_JOBS_MEMORY_LIMIT = 448\nPOLLING_INTERVAL = 0.2\n"


@pytest.fixture
def pool(tmp_path_factory):
    with running_pool(tmp_path_factory.mktemp("own"), CONFIG, QuickPool) as pool:
        yield pool


@pytest.fixture
def jobs(pool, tmp_path):
    with gated_jobs(pool, tmp_path) as jobs:
        yield jobs


def test_stopping_a_copy_of_the_pools_folder_spares_its_jobs(pool, jobs, tmp_path):
    job = jobs.start("pause").ready()
    shutil.copytree(pool.path, tmp_path / "copy", ignore=shutil.ignore_patterns("*.sock"))
    pool.run("down", "--dir", tmp_path / "copy")
    jobs.open_gate()
    job.finished()


def test_two_pools_may_share_a_base_of_any_name(new_pool, tmp_path):
    first, second = (new_pool("BASE_CGROUP = kuntur-shared") for _ in range(2))
    leaves = cgroups_of(second.pid("master")).values()
    first.down()
    assert all((leaf.parent / "jobs").is_dir() for leaf in leaves)
    second.down()
    for base in {leaf.parents[1] for leaf in leaves}:
        base.rmdir()


def test_a_tree_that_is_removed_is_made_again(pool, jobs):
    jobs.start("true").finished()
    for leaf in set(cgroups_of(pool.master.pid).values()):
        (leaf.parent / "jobs").rmdir()
    assert jobs.start("keep 300", request_memory=128).held().integer("HoldReasonCode") == 34


def test_a_lower_limit_on_all_jobs_waits_for_room(pool, jobs):
    job = jobs.start("keep 300", request_memory=384).ready()
    all_jobs = cgroup_of(job.pid, "memory").parent
    pool.configure("ALL_JOBS_MEMORY_LIMIT = 200")
    pool.machine('regexp("waits", EnforcementFaults)')
    jobs.open_gate()
    job.finished()
    pool.machine('EnforcementFaults == ""')
    [limit] = (
        all_jobs / name
        for name in ("memory.max", "memory.limit_in_bytes")
        if (all_jobs / name).exists()
    )
    assert int(limit.read_text()) == 200 << 20


def test_a_job_that_has_given_back_what_it_borrowed_is_innocent(pool, jobs):
    pool.configure("CGROUP_MEMORY_LIMIT_POLICY = soft")
    script = """
        only_once
        until_score() { while [ $(cat /proc/$$/oom_score_adj) $1 1000 ]; do sleep 0.05; done; }
        dd if=/dev/zero bs=290M count=1 | { head -c1 >/dev/null; until_score -ne; }
        until_score -eq
        keep 200
    """
    first = jobs.start(script, request_memory=256).ready()
    # This one is further under its request, so the kernel spares it.
    second = jobs.start("keep 250", request_memory=384)
    first.finished(starts=2)
    jobs.open_gate()
    second.finished()


def test_a_kill_in_a_cgroup_that_the_job_made_is_seen(pool, jobs):
    job = jobs.start("pause; dd if=/dev/zero of=/dev/null bs=300M count=1; true").ready()
    (inner := cgroup_of(job.pid, "memory") / "inner").mkdir()
    (inner / "cgroup.procs").write_text(str(job.pid))
    jobs.open_gate()
    assert job.held().integer("HoldReasonCode") == 34
