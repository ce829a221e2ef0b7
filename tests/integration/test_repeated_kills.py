"""Every daemon, killed again and again under a long queue."""

import os
import random
import signal
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.integration.pools import wait_for, write_script
from tests.integration.test_faults import events

pytestmark = pytest.mark.real

JOBS = 2000
VICTIMS = ("collector", "negotiator", "schedd", "startd", "launcher")
KILLS_OF_EACH = 6
# Short claims keep the collector and the negotiator at work, so that their deaths matter.
CONFIG = """
    NUM_CPUS = 8
    CLAIM_WORKLIFE = 3
    MASTER_BACKOFF_CEILING = 1
    """


def pid_of(pool, victim):
    if victim != "launcher":
        return pool.pid(victim)
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(startd).children() if (startd := pool.pid("startd")) else []:
            if "kuntur._launcher" in " ".join(child.cmdline()):
                return child.pid
    return None


def kill(pool, victim, dead):
    pid = wait_for(lambda: {pid_of(pool, victim)} - {None} - dead, f"a new {victim}").pop()
    os.kill(pid, signal.SIGKILL)
    dead.add(pid)


@pytest.mark.timeout(600)
def test_every_job_ends_once_with_its_own_output(new_pool, tmp_path):
    pool, chance = new_pool(CONFIG), random.Random(8)
    inputs = [chance.randbytes(chance.randrange(1, 4000)).hex() for _ in range(JOBS)]
    for folder in ("in", "out", "results"):
        (tmp_path / folder).mkdir()
    for job, text in enumerate(inputs):
        (tmp_path / f"in/{job}").write_text(f"{text}\n")
    # Each run names its sandbox in both outputs, so a mixture of two runs would show.
    script = f"""
        echo "$1 $PWD" >>{tmp_path}/runs
        read -r text <$1
        echo "$PWD $text" >result
        echo "$PWD"
        """
    write_script(tmp_path / "job.sh", script)
    description = f"""
        executable = job.sh
        arguments = $(Process)
        should_transfer_files = YES
        transfer_input_files = in/$(Process)
        transfer_output_files = result
        transfer_output_remaps = "result = results/$(Process)"
        output = out/$(Process)
        log = log
        queue {JOBS}
        """
    cluster = pool.submit(tmp_path, description)

    def done():
        return len(os.listdir(tmp_path / "out"))

    victims, dead = chance.sample(VICTIMS * KILLS_OF_EACH, len(VICTIMS) * KILLS_OF_EACH), set()
    marks = sorted(chance.sample(range(1, JOBS * 9 // 10), len(victims)))
    for victim, mark in zip(victims, marks, strict=True):
        wait_for(lambda mark=mark: done() >= mark, f"{mark} jobs to end")
        assert done() < JOBS, "the jobs ended before the kills did"
        kill(pool, victim, dead)
    jobs = pool.finished(cluster)

    assert [(job.integer("ProcId"), job.integer("ExitCode", -1)) for job in jobs] == [
        (job, 0) for job in range(JOBS)
    ]
    ends = {key: n for key, n in events(tmp_path / "log").items() if key[0] in ("000", "005")}
    assert ends == {(code, job): 1 for code in ("000", "005") for job in range(JOBS)}
    runs = [line.split(" ", 1) for line in (tmp_path / "runs").read_text().splitlines()]
    last_sandbox = dict(runs)
    for folder, tails in (("out", [""] * JOBS), ("results", [f" {text}" for text in inputs])):
        assert {path.name: path.read_text() for path in (tmp_path / folder).iterdir()} == {
            str(job): f"{last_sandbox[str(job)]}{tail}\n" for job, tail in enumerate(tails)
        }
    wait_for(lambda: not os.listdir(pool.path / "execute"), "the sandboxes to go")
    print(f"{len(runs) - JOBS} runs were repeated, after {Counter(victims)}")
