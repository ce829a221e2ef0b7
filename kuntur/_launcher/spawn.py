"""Starting one job's process."""

import errno
import fcntl
import os
import resource
import termios
from contextlib import suppress
from typing import NamedTuple, NoReturn

from kuntur._cgroups.folders import read, write
from kuntur._launcher.messages import Failed, Start
from kuntur._processes import become, give_mark

_OOM_FILE = "/proc/self/oom_score_adj"
_OWN_OOM_SCORE = int(read(_OOM_FILE) or 0)
# The launcher raises its own limit, for the sake of its cgroups, and jobs must not see that.
_OPEN_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)


class Child(NamedTuple):
    pid: int
    # If the program has yet to start: a pipe that then closes, or else tells why not.
    outcome: int | None


def spawn(
    start: Start, mark: int, oom_score: int, cgroup_entrances: list[str], *, is_guest: bool = False
) -> Child | Failed:
    """With one thread, the launcher takes on the mark and score that the job inherits."""
    steps = _Steps(start)
    try:
        give_mark(mark)
        _set_oom_score(max(oom_score, _OWN_OOM_SCORE))
        if is_guest:
            steps.open_for_guest()
        if is_guest or cgroup_entrances or start.ids or start.limits.is_backfill:
            return steps.fork(cgroup_entrances)
        return steps.vfork()
    except (OSError, ValueError) as error:
        return Failed(start.serial, steps.current, _number(error))
    finally:
        _set_oom_score(_OWN_OOM_SCORE)
        for descriptor in steps.opened:
            os.close(descriptor)


def read_outcome(serial: int, pipe: int) -> Failed | None:
    step, _, number = os.read(pipe, 100).decode().partition(" ")
    os.close(pipe)
    return Failed(serial, step, int(number)) if step else None


class _Steps:
    def __init__(self, start: Start) -> None:
        self.current = "executable"
        self.opened: list[int] = []
        self._start = start
        self._command = start.executable, [start.executable, *start.arguments], start.environment
        self._guests_streams: list[int] = []

    def open_for_guest(self) -> None:
        """They are the daemon's own pipes or terminal, which the job's user cannot open."""
        start = self._start
        if start.stdin == start.stdout:
            self._guests_streams = [self._open(start.stdin, os.O_RDWR)] * 3
        else:
            self._guests_streams = self._open_streams()

    def vfork(self) -> Child:
        """This is a millisecond quicker than a fork, but cannot join a cgroup or change user."""
        try:
            streams = enumerate(self._enter())
            actions = [(os.POSIX_SPAWN_DUP2, old, new) for new, old in streams]
            return Child(os.posix_spawn(*self._command, file_actions=actions, setsid=True), None)
        finally:
            os.chdir("/")

    def fork(self, cgroup_entrances: list[str]) -> Child:
        """We do not wait for the child, since its cgroup may leave it little time to run."""
        self.current = "cgroup"
        entrances = [self._open(path, os.O_WRONLY) for path in cgroup_entrances]
        self.current = "executable"
        outcome, complaint = os.pipe()
        try:
            if pid := os.fork():
                return Child(pid, outcome)
            self._become(entrances, complaint)
        except OSError:
            os.close(outcome)
            raise
        finally:
            os.close(complaint)

    def _become(self, entrances: list[int], complaint: int) -> NoReturn:
        try:
            self.current = "cgroup"
            for entrance in entrances:
                os.write(entrance, b"0")
            # Before any of its paths is used, so that a link leads nowhere that its user cannot go.
            self.current = "ids"
            if self._start.ids:
                # Backfill is the admin's choice, and VirtualBox's programs are setuid.
                become(self._start.ids, allow_setuid=self._start.limits.is_backfill)
            if self._start.limits.is_backfill:
                os.umask(0o077)  # It rewrites the files that hold its keys.
            for new, old in enumerate(self._enter()):
                os.dup2(old, new)
            os.setsid()
            if self._guests_streams and os.isatty(0):
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            resource.setrlimit(resource.RLIMIT_NOFILE, _OPEN_FILES)
            os.execve(*self._command)
        except (OSError, ValueError) as error:
            os.write(complaint, f"{self.current} {_number(error)}".encode())
        finally:
            os._exit(127)

    def _enter(self) -> list[int]:
        """Go to the job's folder, and open its three streams."""
        self.current = "folder"
        os.chdir(self._start.folder)
        streams = self._guests_streams or self._open_streams()
        self.current = "executable"
        return streams

    def _open_streams(self) -> list[int]:
        start = self._start
        flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if start.appends else os.O_TRUNC)
        self.current = "stdin"
        stdin = self._open(start.stdin, os.O_RDONLY)
        self.current = "stdout"
        stdout = self._open(start.stdout, flags)
        self.current = "stderr"
        stderr = stdout if start.stderr == start.stdout else self._open(start.stderr, flags)
        return [stdin, stdout, stderr]

    def _open(self, path: str, flags: int) -> int:
        # A FIFO must not make us wait for its other end.
        self.opened.append(os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666))
        os.set_blocking(self.opened[-1], True)
        return self.opened[-1]


def _number(error: OSError | ValueError) -> int:
    # A ValueError is for a NUL in some word, or "=" in a variable's name.
    return (error.errno or 0) if isinstance(error, OSError) else errno.EINVAL


def _set_oom_score(score: int) -> None:
    with suppress(OSError):
        write(_OOM_FILE, score)
