"""`wait` on a log, which needs no pool."""

import subprocess
import sys
from pathlib import Path

import pytest

from kuntur._job import events
from kuntur._job.states import JobId
from tests.cli.running import kuntur

SAMPLE = Path(__file__).parents[1] / "data" / "samples" / "job-events.log"


@pytest.fixture
def log(tmp_path):
    """Job 1.0 has ended, 1.1 is held and 2.0 is idle."""
    jobs = JobId(1, 0), JobId(1, 1), JobId(2, 0)
    path = tmp_path / "job.log"
    path.write_text(
        "".join(events.submitted(job, 0, "host") for job in jobs)
        + events.aborted(jobs[0], 0, "why")
        + events.held(jobs[1], 0, "no input", 13, 2)
    )
    return path


def test_status_of_htcondors_own_log():
    status, out, _ = kuntur(f"condor_wait -status {SAMPLE} 2")
    submitted, executing, *rest = out.splitlines()
    assert (status, submitted, rest) == (0, "2.0.0 submitted", ["2.0.0 aborted", "All jobs done."])
    assert executing.startswith("2.0.0 executing on host <127.0.0.1:20862?")


def test_echo():
    assert kuntur(f"wait -echo {SAMPLE}").out == SAMPLE.read_text() + "All jobs done.\n"


@pytest.mark.parametrize(
    ("words", "status", "out"),
    [
        ("1.0", 0, "All jobs done.\n"),
        ("1.0.0", 0, "All jobs done.\n"),
        ("-num 1", 0, "Specified number of jobs (1) done.\n"),
        ("-num 2", 1, "Time expired.\n"),
        ("2", 1, "Time expired.\n"),
        ("1.0 -allevents", 1, "Time expired.\n"),
    ],
)
def test_what_is_waited_for(log, words, status, out):
    assert kuntur(f"wait -wait 0 {log} {words}")[:2] == (status, out)


def test_a_job_that_is_not_in_the_log_is_not_done(log):
    assert kuntur(f"wait {log} 3") == (
        1,
        "",
        f"kuntur wait: {log} has no cluster 3; check its number\n",
    )


def test_it_tells_of_a_hold_and_follows_the_log(log):
    command = [sys.executable, "-m", "kuntur", "wait", "-wait", "60", log, "1"]
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True) as waiter:
        assert waiter.stderr.readline().startswith("Job 1.1 is held")
        with log.open("a") as file:
            file.write(events.aborted(JobId(1, 1), 0, "why"))
        assert (waiter.stdout.read(), waiter.wait()) == ("All jobs done.\n", 0)
