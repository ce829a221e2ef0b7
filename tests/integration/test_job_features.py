"""Submit keys whose work is done by the daemons."""

import os
import signal

import pytest

from kuntur._processes import is_alive
from tests.integration.pools import running_pool, wait_for, write_script

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    config = "PERIODIC_EXPR_INTERVAL = 0.1\nSTART_LOCAL_UNIVERSE = TotalLocalJobsRunning < 2"
    with running_pool(tmp_path_factory.mktemp("features"), config) as pool:
        yield pool


def text_of(path):
    return path.read_text() if path.exists() else ""


def test_streamed_output_arrives_while_the_job_runs(pool, tmp_path):
    write_script(
        tmp_path / "job.sh",
        f"echo early; echo quiet >&2; while [ ! -e {tmp_path}/go ]; do sleep 0.02; done; echo late",
    )
    description = """
        executable = job.sh
        should_transfer_files = YES
        stream_output = true
        output = out
        error = err
        queue
        """
    cluster = pool.submit(tmp_path, description)
    wait_for(lambda: text_of(tmp_path / "out") == "early\n")
    assert not (tmp_path / "err").exists()
    (tmp_path / "go").touch()
    pool.finished(cluster)
    assert (text_of(tmp_path / "out"), text_of(tmp_path / "err")) == ("early\nlate\n", "quiet\n")


def test_an_evicted_runs_files_reach_the_next_run_and_nobody_else(pool, tmp_path):
    write_script(
        tmp_path / "job.sh",
        f"""
        [ -e state ] && exit 0
        echo saved > state
        touch {tmp_path}/ready
        exec sleep 600
        """,
    )
    description = """
        executable = job.sh
        should_transfer_files = YES
        when_to_transfer_output = ON_EXIT_OR_EVICT
        queue
        """
    cluster = pool.submit(tmp_path, description)
    wait_for((tmp_path / "ready").exists)
    pool.run("hold", cluster)
    pool.job_when(cluster, "RemoteHost is undefined")
    assert not (tmp_path / "state").exists()
    pool.run("release", cluster)
    assert [job.integer("NumJobStarts") for job in pool.finished(cluster)] == [2]
    assert text_of(tmp_path / "state") == "saved\n"
    wait_for(lambda: not os.listdir(pool.path / "spool/kept"))


def test_retries_stop_at_the_first_success(pool, tmp_path):
    write_script(tmp_path / "job.sh", "echo >> tries; [ $(wc -l < tries) = 3 ]")
    [job] = pool.finished(pool.submit(tmp_path, "executable = job.sh\nmax_retries = 5\nqueue"))
    assert (job.integer("NumJobStarts"), job.integer("ExitCode", -1)) == (3, 0)


def test_periodic_expressions_hold_release_and_remove(pool, tmp_path):
    description = """
        executable = /bin/sleep
        arguments = 600
        periodic_hold = NumJobStarts == 1 && NumHolds == 0
        periodic_release = true
        periodic_remove = NumJobStarts == 2
        queue
        """
    cluster = pool.submit(tmp_path, description)
    wait_for(lambda: not pool.queued(cluster))
    [job] = pool.finished(cluster)
    assert (job.integer("JobStatus"), job.integer("LastHoldReasonCode")) == (3, 3)
    assert "PeriodicRemove" in job.string("RemoveReason")


def test_max_materialize_bounds_the_queue_and_every_job_runs(pool, tmp_path):
    write_script(tmp_path / "job.sh", "while [ ! -e go ]; do sleep 0.02; done")
    cluster = pool.submit(tmp_path, "executable = job.sh\nmax_materialize = 2\nqueue 9")
    assert [job.integer("JobMaterializeNextProcId") for job in pool.queued(cluster)] == [2, 2]
    (tmp_path / "go").touch()
    assert len(pool.finished(cluster)) == 9


def test_local_jobs_need_no_slot_and_die_with_their_schedd(pool, tmp_path):
    write_script(tmp_path / "job.sh", "echo $$ >> pids; while [ ! -e go ]; do sleep 0.02; done")
    description = "universe = local\nexecutable = job.sh\nrequest_cpus = 99\nqueue 3"
    cluster = pool.submit(tmp_path, description)
    wait_for(lambda: len(text_of(tmp_path / "pids").split()) == 2)
    assert [job.integer("JobStatus") for job in pool.queued(cluster)] == [2, 2, 1]
    first = list(map(int, text_of(tmp_path / "pids").split()))

    os.kill(pool.pid("schedd"), signal.SIGKILL)
    wait_for(lambda: len(text_of(tmp_path / "pids").split()) == 4)
    assert not any(map(is_alive, first))
    pool.run("rm", f"{cluster}.0")
    (tmp_path / "go").touch()
    assert [job.integer("JobStatus") for job in pool.finished(cluster)] == [3, 4, 4]


def test_a_local_job_gets_its_soft_signal_when_the_pool_stops(new_pool, tmp_path):
    pool = new_pool("DAEMON_LIST = MASTER SCHEDD")
    write_script(
        tmp_path / "job.sh",
        "trap 'touch saved; exit' TERM; touch ready; while :; do sleep 0.02; done",
    )
    pool.submit(tmp_path, "universe = local\nexecutable = job.sh\nlog = log\nqueue")
    wait_for((tmp_path / "ready").exists)
    pool.down()
    assert (tmp_path / "saved").exists()
    assert "Reason: the schedd shut down" in text_of(tmp_path / "log")
