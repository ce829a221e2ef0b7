"""`condor_watch_q` on a real pool, at a real terminal and into a pipe, and `condor_wait`."""

import os
import pty
import re
import select
import signal
import subprocess
import termios
from contextlib import closing, contextmanager, suppress

from kuntur._cli.watch_q.board import Board
from kuntur._cli.watch_q.following import Follower, Wanted
from kuntur._cli.watch_q.lines import standing
from tests.integration.pools import wait_for

ENTER, LEAVE = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
HELD = "executable = /bin/true\nhold = true\n"


class Terminal:
    def __init__(self, far_end):
        self.far_end, self._seen = far_end, b""

    @property
    def seen(self):
        with suppress(OSError):  # The command has ended.
            while select.select([self.far_end], [], [], 0)[0]:
                self._seen += os.read(self.far_end, 1 << 16)
        return self._seen.decode(errors="replace")

    def lines(self):
        """Of the latest whole picture."""
        pictures = re.findall(r"\x1b\[H(.*?)\x1b\[J", self.seen, re.S) or [""]
        return re.sub(r"\x1b\[[0-9;]*[mK]", "", pictures[-1]).splitlines()

    def shows(self, text):
        return wait_for(lambda: any(text in line for line in self.lines()), text)


@contextmanager
def at_a_terminal(pool, *words):
    far_end, near_end = pty.openpty()
    termios.tcsetwinsize(far_end, (24, 100))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), near_end)
    # Its own terminal, so that Ctrl-C is a key.
    command = ["setsid", "--ctty", "condor_watch_q", "-interval", "0.1", *words]
    with subprocess.Popen(command, env=pool.environment | {"TERM": "xterm"}, **streams) as process:
        os.close(near_end)
        try:
            yield process, Terminal(far_end)
        finally:
            process.kill()
            os.close(far_end)


def test_a_terminal_shows_later_jobs_as_text_fits_and_is_given_back(pool, tmp_path):
    with at_a_terminal(pool) as (process, terminal):
        terminal.shows("No jobs yet")
        cluster = pool.submit(tmp_path, f"{HELD}batch_name = [/b]\x1b[5n\nqueue 3")
        terminal.shows(r"[/b]\x1b[5n")
        terminal.shows(f"{cluster}.2 is held")
        pool.run("release", cluster)
        terminal.shows("3 of 3 done")
        assert max(map(len, terminal.lines())) == 99
        termios.tcsetwinsize(terminal.far_end, (4, 30))
        wait_for(lambda: (len(lines := terminal.lines()), max(map(len, lines))) == (3, 29))
        os.write(terminal.far_end, b"\x03")
        wait_for(lambda: terminal.seen and process.poll() is not None)
        assert process.returncode == 128 + signal.SIGINT
        assert terminal.seen.startswith(ENTER) and "\x1b[5n" not in terminal.seen
        assert "3 of 3 done" in terminal.seen.partition(LEAVE)[2]


def test_a_pipe_gets_lines_and_a_dag_counts_nodes(pool, tmp_path):
    (tmp_path / "a.dag").write_text(
        "JOB a {\nexecutable = /bin/true\nqueue 3\n}\nJOB b {\nexecutable = /bin/false\n}\n"
        "JOB c {\nexecutable = /bin/true\n}\nPARENT a CHILD b\nPARENT b CHILD c\n"
    )
    [cluster] = re.findall(r"cluster (\d+)", pool.run("submit_dag", "a.dag", cwd=tmp_path).stdout)
    done = pool.run("watch_q", "-clusters", cluster, "-exit", "none,active,7", check=False)
    assert done.returncode == 7
    assert done.stdout.endswith(f" a.dag+{cluster}: 1 of 3 done, 1 failed, 1 removed\n")
    assert pool.run("watch_q", "-batches", "none").stderr == "There are no such jobs to watch.\n"


def test_jobs_that_left_unseen_are_caught_up_with(pool, tmp_path):
    cluster = pool.submit(tmp_path, f"{HELD}max_materialize = 3\nqueue 6")
    pool.run("rm", f"{cluster}.1")
    wanted = Wanted(first_cluster=cluster)
    board = Board(wanted.includes, "batch")

    def watch_until(expected):
        with closing(Follower(pool.directory, pool.schedd, wanted, board)) as follower:
            wait_for(lambda: follower.listen(1) or standing(board.total) == expected, expected)

    watch_until("0 of 6 done, 1 removed, 2 idle, 3 held")
    pool.run("rm", cluster)
    watch_until("0 of 6 done, 6 removed")


def test_wait_takes_a_job_that_has_yet_to_enter_the_queue(pool, tmp_path):
    cluster = pool.submit(tmp_path, f"{HELD}max_materialize = 1\nqueue 3")
    assert "has no job" in pool.run("wait", f"{cluster}.3", check=False).stderr
    words = ["condor_wait", "-wait", "60", f"{cluster}.0", f"{cluster}.2"]
    with subprocess.Popen(words, env=pool.environment, stdout=-1, stderr=-1, text=True) as waiter:
        assert waiter.stderr.readline().startswith(f"Job {cluster}.0 is held")
        pool.run("rm", cluster)
        assert waiter.stdout.read() == "All jobs done.\n"
