"""`kuntur tasks`, as a user runs it."""

import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from kuntur.v1.schedd_pb2 import Selection
from tests.integration.pools import KUNTUR, running_pool, wait_for, write_script

SWEEP = """
executable = square.sh
arguments = $(Process) {folder}
transfer_output_files = square
transfer_output_remaps = "square = out/$(Process)"
error = err/$(Process)
batch_name = squares
queue 12
"""
# A task notes that it began, waits while it is told to, and fails if it is told to.
SQUARE = """
echo $1 >> $2/begun
while [ -e $2/wait.$1 ]; do sleep 0.02; done
if [ -e $2/fail.$1 ]; then printf 'no \\033[31mgood\\n' >&2; exit 3; fi
echo $(($1 * $1)) > square
if [ $1 = 2 ]; then chmod +x square; fi
"""


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with running_pool(tmp_path_factory.mktemp("tasks")) as pool:
        yield pool


@pytest.fixture
def sweep(tmp_path):
    write_script(tmp_path / "square.sh", SQUARE)
    (tmp_path / "sweep.sub").write_text(SWEEP.format(folder=tmp_path))
    (tmp_path / "begun").touch()
    return tmp_path


def begun(sweep):
    return [int(word) for word in (sweep / "begun").read_text().split()]


def squares(sweep):
    return {int(path.name): int(path.read_text()) for path in (sweep / "out").iterdir()}


def test_a_failure_is_named_and_only_it_runs_again(pool, sweep):
    (sweep / "fail.7").touch()
    done = pool.run("tasks", "sweep.sub", "--workers", 2, cwd=sweep, check=False)
    failure, arguments, count, advice = done.stdout.splitlines()
    assert done.returncode == 1
    assert failure == "Task 7 failed: it exited with code 3, saying: no \\x1b[31mgood"
    assert arguments.startswith("  arguments: '7 ") and "same command" in advice
    assert count.startswith("11 of 12 tasks finished") and count.endswith("11 by the pool.")
    assert "good" in (sweep / "err/7").read_text()
    assert [path.name for path in sweep.glob("*/*") if path.stat().st_mode & 0o100] == ["2"]

    (sweep / "fail.7").unlink()
    done = pool.run("tasks", "sweep.sub", cwd=sweep)
    assert done.stdout.endswith("11 by an earlier run, 1 by the pool.\n")
    assert sorted(begun(sweep)) == sorted([*range(12), 7])
    assert squares(sweep) == {number: number**2 for number in range(12)}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_master_that_is_stopped_redoes_nothing_finished(pool, sweep, number):
    (sweep / "wait.5").touch()
    words = [*KUNTUR, "tasks", "sweep.sub", "--workers", "1"]
    environment = pool.environment | {"TMPDIR": str(sweep)}
    with subprocess.Popen(words, cwd=sweep, env=environment, stderr=subprocess.PIPE) as master:
        wait_for(lambda: 5 in begun(sweep) and len(recorded(sweep)) == 5)
        assert pool.run("q", "-af", "JobBatchName").stdout == "squares\n"
        second = pool.run("tasks", "sweep.sub", cwd=sweep, check=False)
        master.send_signal(number)
        last_words = master.communicate()[1].decode()
    assert "another master is using" in second.stderr
    assert ("Stopped with 5 of 12 tasks finished" in last_words) == (number == signal.SIGINT)
    wait_for(lambda: not list(pool.schedd.query(Selection(constraint="true"))))

    (sweep / "wait.5").unlink()
    pool.run("tasks", "sweep.sub", "--workers", 1, cwd=sweep)
    assert begun(sweep) == [*range(6), *range(5, 12)]
    assert squares(sweep) == {number: number**2 for number in range(12)}


def recorded(sweep):
    address = f"{(sweep / 'sweep.sub.progress/finished.sqlite').as_uri()}?mode=ro"
    with closing(sqlite3.connect(address, uri=True)) as db:
        return db.execute("SELECT task FROM finished").fetchall()


def test_tasks_that_are_all_alike_each_run_once(pool, sweep):
    (sweep / "same.sub").write_text(f'shell = echo 1 >> {sweep}/begun\ntransfer_output_files = ""')
    for count in (3, 5):
        pool.run("tasks", "same.sub", "--workers", 1, "--queue", count, cwd=sweep)
        assert len(begun(sweep)) == count


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["sweep.sub", "--workers", "0"], "workers must be from 1"),
        (["sweep.sub", "--progress", "begun"], "cannot keep the tasks' progress in"),
        (["sweep.sub", "--dir", "nowhere"], "no pool is running"),
    ],
)
def test_a_mistake_runs_nothing(pool, sweep, words, complaint):
    assert complaint in pool.run("tasks", *words, cwd=sweep, check=False).stderr
    assert begun(sweep) == []
