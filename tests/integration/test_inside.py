"""Looking inside running jobs: tails, shells and interactive jobs."""

import os
import signal
import subprocess
import termios

import pytest

from kuntur._processes import is_alive
from tests.integration.pools import KUNTUR, wait_for, write_script
from tests.integration.terminal import on_terminal

SCRIPT = """
    seq 1000; echo oops >&2; mkdir -p deep; echo inner >deep/file; ln -sf /etc/passwd way-out
    mkfifo gate; : >$1/ready; cat gate; echo last
"""


@pytest.fixture
def job(pool, tmp_path):
    """It has written all but its last line, and waits for something to be written to `gate`."""
    write_script(tmp_path / "job.sh", SCRIPT)
    cluster = pool.submit(
        tmp_path,
        f"""
        executable = job.sh
        arguments = {tmp_path}
        environment = COLOUR=teal
        output = out
        error = err
        should_transfer_files = YES
        queue
        """,
    )
    wait_for((tmp_path / "ready").exists)
    yield f"{cluster}.0"
    pool.run("rm", cluster, check=False)


def is_free(pool):
    return [slot.integer("Cpus") for slot in pool.collector.query("Machine", "")] == [4]


def test_tail_shows_the_end_of_any_file_in_the_sandbox_and_no_other(pool, job):
    numbers = "".join(f"{number}\n" for number in range(1, 1001))
    assert pool.run("condor_tail", job).stdout == numbers[-1024:]
    assert pool.run("tail", "-maxbytes", 10**6, job).stdout == numbers
    both = pool.run("tail", "-stderr", job, "deep/file").stdout
    assert both == "==> stderr <==\noops\n\n==> deep/file <==\ninner\n"
    for name, cause in {
        "way-out": "is not inside the job's folder",
        "/etc/passwd": "is not inside the job's folder",
        "gate": "is not an ordinary file",
        ".": "is not an ordinary file",
        "nothing": "No such file",
    }.items():
        done = pool.run("tail", job, name, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        assert cause in done.stderr


def test_a_tail_follows_until_the_job_ends(pool, job):
    words = [*KUNTUR, "tail", "-f", "-maxbytes", "5", job]
    with subprocess.Popen(words, env=pool.environment, stdout=subprocess.PIPE, text=True) as tail:
        assert tail.stdout.readline() == "1000\n"
        pool.run("ssh_to_job", job, "echo more >gate", check=False)
        assert (tail.stdout.read(), tail.wait()) == ("more\nlast\n", 0)
    wait_for(lambda: not pool.queued(int(job[:-2])))
    assert "is not in the queue" in pool.run("tail", job, check=False).stderr


def test_a_command_runs_as_the_job_does_with_its_streams_and_status(pool, job):
    data = (bytes(range(14, 256)) * 12_000).decode(errors="surrogateescape")
    line = "echo $COLOUR; ls -d deep; cat /proc/self/cgroup >&2; cat; exit 7"
    done = pool.run("condor_ssh_to_job", job, *line.split(), input=data, check=False)
    assert (done.returncode, done.stdout) == (7, f"teal\ndeep\n{data}")
    jobs_own = "cat /proc/$(pgrep -nxf 'cat gate')/cgroup -"
    without_stdin = pool.run("ssh_to_job", job, jobs_own, preexec_fn=lambda: os.close(0))
    assert done.stderr == without_stdin.stdout


@pytest.mark.real
def test_the_queue_shows_what_a_running_job_uses(pool, job):
    pool.run("ssh_to_job", job, "head -c 3M /dev/urandom >big")
    pool.job_when(int(job[:-2]), "JobStatus == 2 && DiskUsage >= 3072 && MemoryUsage > 0")


def test_a_removed_or_held_job_ends_its_shells_and_returns_its_streams(pool, job, tmp_path):
    with on_terminal(pool, "ssh_to_job", job) as terminal:
        terminal.type("setsid sleep 1000 & echo pid=$!\n")
        pid = int(terminal.expect(r"pid=(\d+)\s")[1])
        pool.run("hold", job)
        assert terminal.status() == 128 + signal.SIGKILL
    wait_for(lambda: not is_alive(pid))
    wait_for((tmp_path / "err").exists)
    assert (tmp_path / "err").read_text() == "oops\n"
    assert "is held" in pool.run("tail", job, check=False).stderr
    for name in ("ready", "out", "err"):
        (tmp_path / name).unlink()
    pool.run("release", job)
    wait_for((tmp_path / "ready").exists)
    pool.run("rm", job)
    pool.finished(int(job[:-2]))
    assert (tmp_path / "out").read_text().endswith("1000\n")
    assert (tmp_path / "err").read_text() == "oops\n"


def test_a_shell_whose_visitor_vanishes_is_hung_up_on(pool, job):
    with on_terminal(pool, "ssh_to_job", job) as terminal:
        terminal.type("echo pid=$$\n")
        pid = int(terminal.expect(r"pid=(\d+)\s")[1])
    wait_for(lambda: not is_alive(pid))
    assert pool.run("tail", "-stderr", job).stdout == "oops\n"


def test_an_interactive_job_takes_a_command_a_resize_and_ctrl_c(pool, tmp_path):
    (tmp_path / "out").write_text("from the real run")
    write_script(tmp_path / "real.sh", "echo I am $((6 * 7))")
    lines = "executable = real.sh\noutput = out\nshould_transfer_files = YES\nqueue 3\n"
    (tmp_path / "job.sub").write_text(lines)
    with on_terminal(pool, "condor_submit", "-i", "job.sub", cwd=tmp_path) as terminal:
        cluster = int(terminal.expect(r"1 job\(s\) submitted to cluster (\d+)")[1])
        terminal.expect(rf"You are in job {cluster}\.0, on slot1_")
        terminal.type("./real.sh | tee made; echo $TERM; stty size\n")
        terminal.expect(r"I am 42\s+vt100\s+24 80")
        terminal.type(
            "until [ \"$(stty size)\" = '50 132' ]; do sleep .02; done; echo $((5 * 5))th\n"
        )
        terminal.resize(50, 132)
        terminal.expect("25th")
        terminal.type("sh -c 'echo $((2 + 2))ever; exec sleep 1000'\n")
        terminal.expect("4ever")
        terminal.type("\x03")
        terminal.expect(r"\^C")
        terminal.type("echo status=$?; exit 3\n")
        terminal.expect("status=130")
        assert terminal.status() == 3
        assert termios.tcgetattr(terminal.master)[3] & termios.ECHO
    assert (tmp_path / "made").read_text() == "I am 42\n"
    assert (tmp_path / "out").read_text() == "from the real run"
    [ended] = pool.finished(cluster)
    assert (ended.integer("JobStatus"), ended.integer("ExitCode", -1)) == (4, 0)
    wait_for(lambda: is_free(pool))


def test_an_interactive_job_needs_no_file_and_ctrl_c_removes_one_that_waits(pool, tmp_path):
    assert pool.run("submit", "-i", input="pwd", cwd=tmp_path).stdout.endswith(f"{tmp_path}\n")
    with on_terminal(pool, "submit", "-i", "request_cpus=99", cwd=tmp_path) as terminal:
        cluster = int(terminal.expect(r"cluster (\d+)")[1])
        terminal.expect("Waiting for the job to start")
        assert "is not running yet" in pool.run("tail", cluster, check=False).stderr
        terminal.type("\x03")
        assert terminal.status() == 128 + signal.SIGINT
    assert [job.integer("JobStatus") for job in pool.finished(cluster)] == [3]


@pytest.mark.real
def test_shells_can_be_forbidden_and_a_visit_says_when_its_machine_has_gone(new_pool, tmp_path):
    pool = new_pool("ENABLE_SSH_TO_JOB = false")
    cluster = pool.submit(tmp_path, "shell = echo hello; sleep 1000\noutput = out\nqueue")
    words = [*KUNTUR, "tail", "-f", "-auto-retry", str(cluster)]
    pipe = subprocess.PIPE
    with subprocess.Popen(words, env=pool.environment, stdout=pipe, stderr=pipe, text=True) as tail:
        assert tail.stdout.readline() == "hello\n"
        assert "ENABLE_SSH_TO_JOB" in pool.run("ssh_to_job", cluster, "id", check=False).stderr
        assert "is not kept" in pool.run("tail", "-stderr", cluster, check=False).stderr
        os.kill(pool.pid("startd"), signal.SIGKILL)
        assert "lost contact with" in tail.stderr.read()
        assert tail.wait() == 1
