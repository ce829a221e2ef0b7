"""Nodes that come and go without warning."""

import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from benchmarks import nodes
from tests.integration.pools import wait_for, write_script
from tests.integration.startds import joined, lost, slots

pytestmark = pytest.mark.real

CLOUD = (Path(__file__).parents[2] / "config" / "cloud.conf").read_text()
CONFIG = f"{CLOUD}\nDAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD"
LEASE_SECONDS = 20
NODES = 8


@contextmanager
def started(pool, name):
    """A startd that may be killed before it has joined."""
    knobs = {"_CONDOR_STARTD_NAME": name, "_CONDOR_EXECUTE": str(pool.path / f"execute.{name}")}
    command = [sys.executable, "-P", "-m", "kuntur.daemons.startd", "--local-name", name]
    with subprocess.Popen(command, env=pool.environment | knobs) as startd:
        try:
            yield startd
        finally:
            startd.kill()


def submit(pool, folder, work, count):
    """Each run holds its job's lock for as long as any of its processes lives."""
    script = f"""
        exec 9>>{folder}/lock.$1
        flock --nonblock 9 || echo $1 >>{folder}/overlaps
        echo "$PWD" >>{folder}/runs.$1
        {work}
        echo "$1 $PWD"
    """
    write_script(folder / "job.sh", script)
    description = f"""
        executable = job.sh
        arguments = $(Process)
        should_transfer_files = YES
        output = out.$(Process)
        log = jobs.log
        request_memory = 64
        queue {count}
    """
    return pool.submit(folder, description)


def runs(folder, job):
    """The sandbox of each run so far."""
    path = folder / f"runs.{job}"
    return path.read_text().splitlines() if path.exists() else []


def assert_each_finished_once(jobs, folder, count):
    def terminations():
        log = (folder / "jobs.log").read_text()
        return Counter(map(int, re.findall(r"^005 \(\d+\.(\d+)\.", log, re.MULTILINE)))

    assert [(job.integer("ProcId"), job.integer("ExitCode")) for job in jobs] == [
        (job, 0) for job in range(count)
    ]
    wait_for(lambda: len(terminations()) == count, "the terminate events")
    assert terminations() == Counter(range(count))
    assert not (folder / "overlaps").exists(), (folder / "overlaps").read_text()
    for job in range(count):
        assert (folder / f"out.{job}").read_text() == f"{job} {runs(folder, job)[-1]}\n"


@pytest.mark.timeout(400)
def test_every_job_finishes_once_though_a_startd_dies_each_second(new_pool, tmp_path):
    pool, chance, count = new_pool(CONFIG), random.Random(4), 2000
    with ExitStack() as stack:

        def start(name):
            return stack.enter_context(started(pool, name))

        living = {f"first{number}": start(f"first{number}") for number in range(NODES)}
        wait_for(lambda: all(slots(pool, name) for name in living), "the first nodes")
        cluster = submit(pool, tmp_path, "sleep $(($1 % 4)).5", count)
        began = time.monotonic()
        for second in range(1, 121):
            time.sleep(max(0, began + second - time.monotonic()))
            startd = living.pop(name := chance.choice(list(living)))
            assert startd.poll() is None, f"{name} exited by itself"
            if chance.random() < 0.5:
                nodes.kill(startd.pid)
            else:
                startd.kill()
            startd.wait()
            # Some come back under their old names, as a rebooted machine does.
            name = name if chance.random() < 0.25 else f"node{second}"
            living[name] = start(name)
        left = len(pool.queued(cluster))
        assert 0 < left < count, "the jobs did not run all through the churn"
        wait_for(lambda: all(runs(tmp_path, job) for job in reversed(range(count))), seconds=180)
        jobs = pool.finished(cluster)

    assert_each_finished_once(jobs, tmp_path, count)
    reruns = sum(len(runs(tmp_path, job)) - 1 for job in range(count))
    print(f"{reruns} runs were cut short, and {left} jobs were left when the churn ended")
    assert reruns >= 30


def test_a_frozen_nodes_job_moves_when_its_lease_ends_and_the_node_returns(new_pool, tmp_path):
    pool = new_pool(CONFIG)
    with joined(pool, "frozen") as frozen:
        cluster = submit(pool, tmp_path, f"until [ -e {tmp_path}/go ]; do sleep 0.1; done", 1)
        wait_for(lambda: runs(tmp_path, 0), "the first run")
        with joined(pool, "spare") as spare:
            frozen.send_signal(signal.SIGSTOP)
            since = time.monotonic()
            wait_for(lambda: len(runs(tmp_path, 0)) == 2, "the second run")
            print(f"ran again after {(seconds := time.monotonic() - since):.1f} s")
            # The lease began at the last heartbeat, a little before the freeze.
            assert LEASE_SECONDS - 5 < seconds < 2 * LEASE_SECONDS
            assert "execute.spare" in runs(tmp_path, 0)[1]
            assert list(lost(pool).values()) == ["silence"]

            # What it has to say of the first run must not disturb the second.
            frozen.send_signal(signal.SIGCONT)
            wait_for(
                lambda: [slot.string("State") for slot in slots(pool, "frozen")] == ["Unclaimed"],
                "the thawed node to be listed as free",
            )
            assert not lost(pool)
            (tmp_path / "go").touch()
            assert_each_finished_once(pool.finished(cluster), tmp_path, 1)
            assert len(runs(tmp_path, 0)) == 2
            spare.terminate()
            spare.wait(30)

        (later := tmp_path / "later").mkdir()
        assert_each_finished_once(pool.finished(submit(pool, later, "", 1)), later, 1)
        assert "execute.frozen" in runs(later, 0)[0]
