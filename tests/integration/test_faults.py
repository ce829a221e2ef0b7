"""Real daemons, killed and frozen while jobs run."""

import os
import re
import signal
from collections import Counter

import psutil
import pytest

from kuntur._processes import is_alive
from tests.integration.pools import wait_for, write_script


def events(log):
    """How many times each (code, proc) is in a log."""
    heads = re.findall(r"^(\d{3}) \(\d+\.(\d+)\.000\)", log.read_text(), re.MULTILINE)
    return Counter((code, int(proc)) for code, proc in heads)


def kill_and_await_successor(pool, daemon):
    old = pool.pid(daemon)
    os.kill(old, signal.SIGKILL)
    wait_for(lambda: pool.pid(daemon) not in (None, old), f"a new {daemon}")


def start_waiter(pool, folder, extra=""):
    """A job that notes the pid of each run, and ends when `go` exists. Return its first pid."""
    write_script(
        folder / "job.sh",
        f"""
        echo $$ >> {folder}/pids
        while [ ! -e {folder}/go ]; do sleep 0.02; done
        echo done > result
        """,
    )
    description = f"executable = job.sh\nshould_transfer_files = YES\nlog = log\n{extra}\nqueue"
    cluster = pool.submit(folder, description)
    pool.job_when(cluster, "NumJobStarts == 1")
    return cluster, wait_for(lambda: runs(folder))[0]


def runs(folder):
    pids = folder / "pids"
    return list(map(int, pids.read_text().split())) if pids.exists() else []


def test_no_event_of_a_short_job_is_lost_with_the_schedd(pool, tmp_path):
    cluster = pool.submit(tmp_path, "executable = /bin/true\nlog = log\nqueue 400")
    for done in (20, 100):
        wait_for(lambda done=done: len(pool.queued(cluster)) <= 400 - done)
        kill_and_await_successor(pool, "schedd")
    assert [job.integer("NumJobStarts") for job in pool.finished(cluster)] == [1] * 400


def test_every_acknowledged_job_survives_kills_of_the_schedd(pool, tmp_path):
    write_script(tmp_path / "job.sh", f"echo $1 >> {tmp_path}/ran; echo $1")
    description = """
        executable = job.sh
        arguments = $(Process)
        should_transfer_files = YES
        output = out/$(Process)
        log = log
        queue 300
        """
    cluster = pool.submit(tmp_path, description)
    for done in (0, 50, 150):
        wait_for(lambda done=done: len(pool.queued(cluster)) <= 300 - done)
        kill_and_await_successor(pool, "schedd")
    assert [job.integer("ExitCode", -1) for job in pool.finished(cluster)] == [0] * 300
    assert sorted(map(int, (tmp_path / "ran").read_text().split())) == list(range(300))
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {
        str(proc): f"{proc}\n" for proc in range(300)
    }
    seen = {key: count for key, count in events(tmp_path / "log").items() if key[0] != "006"}
    assert seen == {(code, proc): 1 for code in ("000", "001", "005") for proc in range(300)}


@pytest.mark.parametrize("daemon", ["schedd", "collector", "negotiator"])
def test_a_running_job_carries_on_through_a_restart(pool, tmp_path, daemon):
    cluster, pid = start_waiter(pool, tmp_path)
    kill_and_await_successor(pool, daemon)
    (tmp_path / "go").touch()
    pool.finished(cluster)
    assert (runs(tmp_path), (tmp_path / "result").read_text()) == ([pid], "done\n")
    pool.finished(pool.submit(tmp_path, "executable = /bin/true\nqueue"))


@pytest.mark.parametrize("victims", [("startd",), ("launcher",), ("launcher", "startd")])
def test_a_job_dies_with_its_startd_or_launcher_and_runs_again(pool, tmp_path, victims):
    cluster, pid = start_waiter(pool, tmp_path)
    pids = {"startd": pool.pid("startd"), "launcher": psutil.Process(pid).ppid()}
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for victim in victims:
            os.kill(pids[victim], number)
    wait_for(lambda: len(runs(tmp_path)) == 2, "a second run")
    assert not is_alive(pid)
    (tmp_path / "go").touch()
    pool.finished(cluster)
    assert (events(tmp_path / "log")["004", 0], events(tmp_path / "log")["005", 0]) == (1, 1)
    wait_for(lambda: not list((pool.path / "execute").iterdir()), "the sandboxes to go")


@pytest.mark.real
def test_a_frozen_startds_job_is_dead_before_it_is_requeued(pool, tmp_path):
    cluster, pid = start_waiter(pool, tmp_path, "job_lease_duration = 10")
    startd = pool.pid("startd")
    os.kill(startd, signal.SIGSTOP)
    try:
        pool.job_when(cluster, "JobStatus == 1")
        assert not is_alive(pid)
        wait_for(lambda: not list(pool.collector.query("Machine")), "the slots to be unlisted")
    finally:
        os.kill(startd, signal.SIGCONT)
    (tmp_path / "go").touch()
    [job] = pool.finished(cluster)
    assert (job.integer("NumJobStarts"), job.integer("ExitCode", -1)) == (2, 0)


@pytest.mark.real
def test_the_master_replaces_a_daemon_that_stops_answering(new_pool):
    pool = new_pool("DAEMON_LIST = MASTER NEGOTIATOR\nNOT_RESPONDING_TIMEOUT = 8")
    frozen = pool.pid("negotiator")
    os.kill(frozen, signal.SIGSTOP)
    wait_for(lambda: pool.pid("negotiator") not in (None, frozen))
    assert not is_alive(frozen)


def test_a_startd_finds_a_schedd_that_lost_its_port(new_pool, tmp_path):
    pool = new_pool()
    cluster, pid = start_waiter(pool, tmp_path)
    pool.directory.address_file("schedd").unlink()
    kill_and_await_successor(pool, "schedd")
    (tmp_path / "go").touch()
    pool.finished(cluster)
    assert runs(tmp_path) == [pid]
