"""`kuntur usage` and `kuntur logs`, in real pools."""

import csv
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kuntur._files import rotate
from tests.cli.running import kuntur
from tests.integration.pools import wait_for
from tests.integration.shared import NO_JOBS, shared_pool
from tests.integration.two_users import open_folder, unix_user
from tests.machine import fake_nvml


def usage(host, by, status=0):
    outcome = kuntur(f"usage --since 1d --by {by} --csv --dir {host.path}")
    assert outcome.status == status, outcome
    return {row[by]: row for row in csv.DictReader(outcome.out.splitlines())}, outcome.err


def story(text):
    """Without the times."""
    return [" ".join(line.split()[2:]) for line in text.splitlines()]


def assert_in_order(lines, *beginnings):
    rest = iter(lines)
    for beginning in beginnings:
        assert any(line.startswith(beginning) for line in rest), (beginning, lines)


def test_an_evicted_job_is_counted_and_told_of_after_a_crash(new_pool, tmp_path):
    pool = new_pool("FULL_HOSTNAME = here\nMACHINE_RESOURCE_GPUs = 0, 1\nLOG_FORMAT = json")
    began = time.time()
    pool.submit(tmp_path, "executable = /bin/sleep\narguments = 600\nrequest_gpus = 2\nqueue")
    pool.job_when(1, "NumJobStarts == 1")
    running = usage(pool, "machine")[0]["here"]
    assert 0 < float(running["cpu_hours_held"]) < float(running["gpu_hours_requested"])
    kuntur(f"vacate -fast --dir {pool.path}")
    pool.job_when(1, "NumJobStarts == 2")
    kuntur(f"rm 1 --dir {pool.path}")
    pool.finished(1)
    rows, _ = usage(pool, "machine")
    seconds = float(rows["here"]["cpu_hours_held"]) * 3600
    assert float(running["cpu_hours_held"]) * 3600 < seconds < time.time() - began

    os.kill(pool.pid("schedd"), signal.SIGKILL)
    assert usage(pool, "machine") == (rows, "")
    status, out, err = kuntur(f"logs 1 --dir {pool.path}")
    assert (status, err) == (0, "")
    assert_in_order(
        story(out),
        "schedd submitted by ",
        "negotiator matched with slot1@here",
        "startd here slot1_1@here went from Unclaimed/Idle to Matched/Idle",
        "schedd run 1 sent to slot1_1@here",
        "schedd started",
        "startd here slot1_1@here went from Claimed/Busy to Preempting/Killing",
        "schedd run 1 ended early after ",
        "schedd requeued: ",
        "negotiator matched with slot1@here",
        "schedd run 2 sent to ",
        "schedd removed: ",
        "schedd run 2 ended early",
    )
    assert "neither the queue nor the history" in kuntur(f"logs 1.1 --dir {pool.path}").err


@pytest.mark.real
def test_a_busy_gpu_shows_in_the_report_and_the_usage(new_pool, tmp_path, monkeypatch):
    shutil.copy(fake_nvml.__file__, tmp_path / "pynvml.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    pool = new_pool("MACHINE_RESOURCE_GPUs = 0,")
    pool.submit(tmp_path, "executable = /bin/sleep\narguments = 600\nrequest_gpus = 1\nqueue")
    pool.job_when(1, "GPUsAverageUsage > 0.3 && GPUsAverageUsage <= 0.75")
    assert "GPUS" in pool.run("report", 1).stdout
    [row] = usage(pool, "user")[0].values()
    assert 0 < float(row["gpu_hours_used"]) < float(row["gpu_hours_held"])


@pytest.mark.real
def test_a_shared_pool_is_counted_and_told_of_from_its_submit_nodes():
    with (
        open_folder() as folder,
        unix_user(folder) as ada,
        unix_user(folder) as bob,
        shared_pool(folder, NO_JOBS) as manager,
    ):
        kinds = {"east": "--submit", "west": "--submit", "worker": "--execute"}
        east, west, worker = hosts = [manager.host(name) for name in kinds]
        lines = [manager.invite(kind) for kind in kinds.values()]
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda host, line: host.join(line), hosts, lines))
        ada.submit(east, "executable = /bin/true\nqueue 2")
        bob.submit(west, "executable = /bin/true\nqueue")
        job, _ = east.finished(1)
        west.finished(1)
        for host in (manager, east):
            assert usage(host, "user")[0].keys() == {ada.name, bob.name}
        assert usage(west, "machine")[0].keys() == {"worker"}

        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 1))
        with (log := worker.path / "log/StartLog").open("a") as file:
            file.write(f"{now} info    swept up job={job.string('GlobalJobId')}\n")
        rotate(log, 1)
        told = ada.run(east, "logs", "1.0")
        assert told.stderr == ""
        assert_in_order(
            story(told.stdout),
            f"schedd submitted by {ada.name}",
            "negotiator matched with slot1@worker",
            "schedd run 1 exited with code 0",
            "startd worker swept up",
        )
        assert east.run("logs", "1.0").stdout == told.stdout
        assert "swept up" not in ada.run(east, "logs", "1.1").stdout
        assert "has 2 jobs; name one" in ada.run(east, "logs", "1", check=False).stderr
        refused = bob.run(east, "logs", "1.0", check=False)
        assert (refused.returncode, refused.stdout) == (1, "")
        assert f"job 1.0 is {ada.name}'s" in refused.stderr

        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda host: host.down(), (west, worker)))
        wait_for(lambda: not manager.lists("west", "Scheduler"), "west to leave")
        rows, complaint = usage(east, "user", status=1)
        assert rows.keys() == {ada.name}
        assert "the schedd west is not counted" in complaint
        assert "startd worker: it is not in the pool now" in east.run("logs", "1.0").stderr
        manager.run("token", "revoke", "west")
        assert usage(east, "user") == (rows, "")

        manager.down()
        assert "the negotiator and startds were not asked" in east.run("logs", "1.0").stderr
