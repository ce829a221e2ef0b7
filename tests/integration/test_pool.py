"""Starting and stopping pools."""

import json
import os
import signal
import socket
import stat

import psutil
import pytest

from kuntur._processes import is_alive
from tests.integration.pools import Pool, running_pool, wait_for, write_script

DAEMONS = ("collector", "negotiator", "schedd", "startd")


def everything_in(pool):
    master = psutil.Process(int((pool.path / "master.pid").read_text()))
    return [master, *master.children(recursive=True)]


def start_stubborn_job(pool, folder):
    write_script(
        folder / "job.sh",
        """
        [ -e pid ] && exit 0
        trap '' TERM
        setsid sleep 600 &
        echo $! > pid
        wait
        """,
    )
    cluster = pool.submit(folder, "executable = job.sh\nqueue")
    wait_for(lambda: (folder / "pid").exists() and (folder / "pid").read_text())
    return cluster


def test_each_daemon_is_a_child_of_the_master_under_its_own_name(pool):
    lines = [" ".join(process.cmdline()[1:]) for process in everything_in(pool)]
    for name in ("master", *DAEMONS):
        assert sum(name in line for line in lines) == 1, lines


def test_only_the_collector_and_the_schedd_listen_and_only_on_loopback(pool):
    listening = {
        process.pid: connection.laddr.ip.removeprefix("::ffff:")
        for process in everything_in(pool)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening == {pool.pid("collector"): "127.0.0.1", pool.pid("schedd"): "127.0.0.1"}


def test_a_second_master_on_one_folder_is_refused(pool):
    master = pool.pid("master")
    assert "already running" in pool.run("up", "--dir", pool.path, "--detach", check=False).stderr
    assert pool.pid("master") == master


def test_down_leaves_nothing_and_the_queue_survives(pool, new_pool, tmp_path):
    own = new_pool("SHUTDOWN_GRACEFUL_TIMEOUT = 1")
    cluster = start_stubborn_job(own, tmp_path)
    processes = everything_in(own)
    own.down()
    assert not [process for process in processes if is_alive(process.pid)]
    assert not (own.path / "master.pid").exists()
    assert not list((own.path / "execute").iterdir())
    pool.run("health")

    own.up()
    assert [job.integer("NumJobStarts") for job in own.finished(cluster)] == [2]
    assert own.submit(tmp_path, "executable = /bin/true\nqueue") == cluster + 1


def test_daemons_and_jobs_follow_a_killed_master(new_pool, tmp_path):
    pool = new_pool()
    start_stubborn_job(pool, tmp_path)
    processes = everything_in(pool)
    processes[0].kill()
    wait_for(lambda: not [process for process in processes if is_alive(process.pid)])


def test_down_finds_jobs_that_outlived_every_daemon(new_pool, tmp_path):
    pool = new_pool()
    start_stubborn_job(pool, tmp_path)
    processes = everything_in(pool)
    ours = [process for process in processes if "-m" in process.cmdline()]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in ours:
            process.send_signal(number)
    assert is_alive(int((tmp_path / "pid").read_text()))
    pool.down()
    assert not [process for process in processes if is_alive(process.pid)]


def test_a_pool_in_a_deep_and_oddly_named_folder_with_rotated_json_logs(tmp_path):
    folder = tmp_path / ("deep " * 30 + "$(X) 'é'")
    folder.mkdir()
    config = "LOG_FORMAT = JSON\nLOG_LEVEL = debug\nMAX_DEFAULT_LOG = 2 KB"
    with running_pool(folder, config) as pool:
        pool.finished(pool.submit(tmp_path, "executable = /bin/true\nqueue 30"))
    logs = sorted((pool.path / "log").glob("SchedLog*"))
    assert [log.name for log in logs] == ["SchedLog", "SchedLog.1"]
    for log in logs:
        assert log.stat().st_size <= 2048
        for line in log.read_text().splitlines():
            assert {"event", "level", "timestamp"} <= json.loads(line).keys()


def test_a_pool_is_private_even_in_a_folder_that_is_not(tmp_path):
    (tmp_path / "pool").mkdir(mode=0o755)
    with running_pool(tmp_path) as pool:
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in pool.path.iterdir()}
    assert {name for name, mode in modes.items() if mode & 0o077} <= {
        "bin",
        "kuntur-pool",
        "master.pid",
    }


def refusal_of_up(pool):
    done = pool.run("up", "--dir", pool.path, "--config", pool.config, "--detach", check=False)
    assert done.returncode == 1
    assert not [name for name in ("master", *DAEMONS) if pool.pid(name)]
    return done.stderr


def test_a_bad_knob_stops_up_with_its_file_and_line(tmp_path):
    pool = Pool(tmp_path, "CLAIM_WORKLIFE = soon")
    assert f"{pool.config}:5: CLAIM_WORKLIFE" in refusal_of_up(pool)


def test_a_daemon_that_cannot_start_stops_up_with_its_reason(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        pool = Pool(tmp_path, f"SCHEDD_PORT = {squatter.getsockname()[1]}")
        assert "set SCHEDD_PORT to another" in refusal_of_up(pool)


def test_a_damaged_queue_is_reported_and_left_alone(new_pool):
    pool = new_pool("DAEMON_LIST = MASTER SCHEDD")
    pool.down()
    queue = pool.path / "spool/queue.sqlite"
    queue.write_bytes(garbage := b"not a database" * 500)
    assert f"{queue} is damaged" in refusal_of_up(pool)
    assert queue.read_bytes() == garbage


@pytest.mark.parametrize("name", ["log", "condor_config"])
def test_someone_elses_folder_is_not_taken_over(tmp_path, name):
    pool = Pool(tmp_path)
    pool.path.mkdir()
    (pool.path / name).write_text("mine")
    assert "is not a Kuntur pool" in refusal_of_up(pool)
    assert os.listdir(pool.path) == [name]
