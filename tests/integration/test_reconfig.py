import os
import signal

import pytest

from tests.integration.pools import wait_for, write_script

pytestmark = pytest.mark.real


def total_cpus(pool):
    return {slot.integer("TotalCpus") for slot in pool.collector.query("Machine")}


def test_new_settings_apply_and_running_jobs_carry_on(new_pool, tmp_path):
    pool = new_pool("NUM_CPUS = 1")
    write_script(tmp_path / "job.sh", "while [ ! -e go ]; do sleep 0.02; done")
    cluster = pool.submit(tmp_path, "executable = job.sh\nqueue 2")
    pool.job_when(cluster, "NumJobStarts == 1")

    pool.config.write_text("NUM_CPUS = 2\nSCHEDD_NAME = other\nLOG_LEVEL = debug\nNUM_CPU = 9\n")
    warnings = pool.run("condor_reconfig").stderr
    assert "SCHEDD_NAME has changed" in warnings
    assert "NUM_CPU " in warnings
    pool.job_when(cluster, "ProcId == 1 && NumJobStarts == 1")
    (tmp_path / "go").touch()
    assert [job.integer("NumJobStarts") for job in pool.finished(cluster)] == [1, 1]
    assert "job changed" in (pool.path / "log/SchedLog").read_text()


def test_bad_settings_are_refused_whole_and_never_reach_a_restarted_daemon(new_pool):
    pool = new_pool('STARTD.NUM_CPUS = 1 + 2\nPrice = "$(DOLLAR)(5)"\nSTARTD_ATTRS = Price')
    pool.config.write_text("NUM_CPUS = 7\nCLASSAD_LIFETIME = -1\n")
    refused = pool.run("reconfig", check=False)
    assert refused.returncode == 1
    assert f"{pool.config}:2: CLASSAD_LIFETIME" in refused.stderr
    assert total_cpus(pool) == {3}

    pool.config.write_text("NUM_CPUS 7\n")
    old = pool.pid("startd")
    os.kill(old, signal.SIGKILL)
    wait_for(lambda: pool.pid("startd") not in (None, old))
    [slot] = wait_for(lambda: list(pool.collector.query("Machine")))
    assert (slot.integer("TotalCpus"), slot.string("Price")) == (3, "$(5)")
