"""`kuntur run`, on a lasting pool and on a private one."""

import os
import pty
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest

from kuntur._job.event_reader import EventReader
from kuntur._job.events import EventCode
from kuntur._processes import is_alive
from tests.integration.pools import KUNTUR, clean_environment, wait_for, write_script


@contextmanager
def run(folder, description, environment, **options):
    (folder / "job.sub").write_text(description)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with subprocess.Popen(
        [*KUNTUR, "run", "job.sub"], cwd=folder, env=environment, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def cluster_of(process):
    return int(process.stderr.readline().split()[-1].rstrip("."))


def test_a_private_pool_names_each_failure_and_leaves_nothing(tmp_path):
    write_script(
        tmp_path / "job.sh",
        """
        case $1 in
            fail) echo first >&2; printf 'bad \\033input\\n' >&2; exit 3;;
            crash) kill -KILL $$;;
        esac
        """,
    )
    description = """
        executable = job.sh
        arguments = $(what)
        error = $(what).err
        log = job.log
        queue what in fine, fail, crash
        transfer_output_files = missing
        queue what in lazy
        request_memory = 900TB
        queue what in greedy
    """
    (temporary := tmp_path / "temporary").mkdir()
    with run(tmp_path, description, clean_environment() | {"TMPDIR": str(temporary)}) as process:
        out, err = process.communicate()
    assert process.returncode == 1, err
    for expected in [
        "Job 1.1 (fail) exited with code 3\n    fail.err: bad \\x1binput\n",
        "Job 1.2 (crash) was killed by signal 9 (SIGKILL)\n",
        "Job 1.3 (lazy) was held: ",
        "Job 1.4 (greedy) cannot run on this machine: it asks for 943718400 MB of Memory; "
        "the largest machine has ",
        "4 of 5 jobs failed, and 1 succeeded",
        "Removed 2 unfinished jobs with the private pool.\n",
    ]:
        assert expected in out
    assert list(temporary.iterdir()) == []
    with EventReader(tmp_path / "job.log") as log:
        assert [event.job.proc for event in log if event.code == EventCode.JOB_ABORTED] == [3, 4]


def test_a_terminal_gets_a_bar(pool, tmp_path):
    ours, theirs = pty.openpty()
    description = "executable = /bin/true\nmax_idle = 2\nqueue 12"
    with run(tmp_path, description, pool.environment | {"TERM": "xterm"}, stderr=theirs) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(4096):
                screen += piece
        assert process.stdout.read().startswith("12 jobs succeeded in ")
        assert process.wait() == 0
    assert b"12/12" in screen


def test_held_jobs_are_left_with_the_commands_to_deal_with_them(pool, tmp_path):
    description = "executable = /bin/true\nhold = true\nmax_materialize = 1\nqueue 3"
    with run(tmp_path, description, pool.environment) as process:
        cluster = cluster_of(process)
        out, _ = process.communicate()
    assert process.returncode == 1
    assert "2 jobs did not start" in out
    assert f"Left 1 job held in the queue:\n  kuntur release {cluster} --dir {pool.path}" in out
    assert pool.queued(cluster)[0].integer("JobStatus") == 5


def test_a_job_that_its_policy_releases_is_waited_for(new_pool, tmp_path):
    pool = new_pool("PERIODIC_EXPR_INTERVAL = 0.1\nSYSTEM_PERIODIC_RELEASE = HoldReasonCode == 3")
    description = "executable = /bin/true\non_exit_hold = NumJobStarts < 3\nqueue"
    with run(tmp_path, description, pool.environment) as process:
        out, err = process.communicate()
    assert process.returncode == 0, out + err
    assert pool.finished(1)[0].integer("NumJobStarts") == 3


def test_a_lasting_pool_says_once_that_no_machine_fits_and_keeps_waiting(pool, tmp_path):
    description = "executable = /bin/true\nrequest_cpus = 5\nqueue 2"
    with run(tmp_path, description, pool.environment) as process:
        cluster = cluster_of(process)
        assert "5 Cpus; the largest machine has 4 (see job.sub:2)" in process.stderr.readline()
        pool.run("qedit", cluster, "request_cpus", 1)
        assert process.wait() == 0
        assert "No machine" not in process.stderr.read()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_removes_the_jobs_and_waits_for_them(pool, tmp_path, number):
    pid_file = tmp_path / "pid"
    write_script(tmp_path / "job.sh", f"echo $$ > {pid_file}\nexec sleep 600\n")
    description = "executable = job.sh\nrequest_cpus = 4\nleave_in_queue = $(Process) == 0\nqueue 3"
    with run(tmp_path, description, pool.environment) as process:
        cluster = cluster_of(process)
        pid = int(wait_for(lambda: pid_file.exists() and pid_file.read_text()))
        process.send_signal(number)
        _, err = process.communicate()
    assert (process.returncode, err.splitlines()[-1]) == (
        128 + number,
        "Removed 3 unfinished jobs.",
    )
    assert not is_alive(pid)
    assert [job.integer("JobStatus") for job in pool.queued(cluster)] == [3]
