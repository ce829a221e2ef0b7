"""Starting one job's process."""

import errno
import os
import resource
from contextlib import suppress
from typing import NamedTuple, NoReturn

from kuntur._cgroups.folders import read, write
from kuntur._launcher.messages import Failed, Start
from kuntur._processes import give_mark

_OOM_FILE = "/proc/self/oom_score_adj"
_OWN_OOM_SCORE = int(read(_OOM_FILE) or 0)
# The launcher raises its own limit, for the sake of its cgroups, and jobs must not see that.
_OPEN_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)


class Child(NamedTuple):
    pid: int
    # If the program has yet to start: a pipe that then closes, or else tells why not.
    outcome: int | None


def spawn(start: Start, mark: int, oom_score: int, cgroup_entrances: list[str]) -> Child | Failed:
    """With one thread, the launcher takes on the folder, mark and score that the job inherits."""
    opened: list[int] = []
    flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if start.appends else os.O_TRUNC)
    step = "folder"
    try:
        os.chdir(start.folder)
        step = "stdin"
        opened.append(_open(start.stdin, os.O_RDONLY))
        step = "stdout"
        opened.append(_open(start.stdout, flags))
        step = "stderr"
        shared = start.stderr == start.stdout
        opened.append(os.dup(opened[1]) if shared else _open(start.stderr, flags))
        step = "cgroup"
        opened += (os.open(path, os.O_WRONLY) for path in cgroup_entrances)
        step = "executable"
        give_mark(mark)
        _set_oom_score(max(oom_score, _OWN_OOM_SCORE))
        return _fork(start, opened[:3], opened[3:]) if cgroup_entrances else _vfork(start, opened)
    except (OSError, ValueError) as error:
        return Failed(start.serial, step, _number(error))
    finally:
        _set_oom_score(_OWN_OOM_SCORE)
        os.chdir("/")
        for descriptor in opened:
            os.close(descriptor)


def read_outcome(serial: int, pipe: int) -> Failed | None:
    step, _, number = os.read(pipe, 100).decode().partition(" ")
    os.close(pipe)
    return Failed(serial, step, int(number)) if step else None


def _vfork(start: Start, streams: list[int]) -> Child:
    """This is a millisecond quicker than a fork, but has no way to join a cgroup."""
    pid = os.posix_spawn(
        start.executable,
        [start.executable, *start.arguments],
        start.environment,
        file_actions=[(os.POSIX_SPAWN_DUP2, old, new) for new, old in enumerate(streams)],
        setsid=True,
    )
    return Child(pid, None)


def _fork(start: Start, streams: list[int], entrances: list[int]) -> Child:
    """We do not wait for the child, since its cgroup may leave it little time to run."""
    outcome, complaint = os.pipe()
    try:
        if pid := os.fork():
            return Child(pid, outcome)
        _become(start, streams, entrances, complaint)
    except OSError:
        os.close(outcome)
        raise
    finally:
        os.close(complaint)


def _become(start: Start, streams: list[int], entrances: list[int], complaint: int) -> NoReturn:
    step = "cgroup"
    try:
        for new, old in enumerate(streams):
            os.dup2(old, new)
        for entrance in entrances:
            os.write(entrance, b"0")
        step = "executable"
        os.setsid()
        resource.setrlimit(resource.RLIMIT_NOFILE, _OPEN_FILES)
        os.execve(start.executable, [start.executable, *start.arguments], start.environment)
    except (OSError, ValueError) as error:
        os.write(complaint, f"{step} {_number(error)}".encode())
    finally:
        os._exit(127)


def _number(error: OSError | ValueError) -> int:
    # A ValueError is for a NUL in some word, or "=" in a variable's name.
    return (error.errno or 0) if isinstance(error, OSError) else errno.EINVAL


def _set_oom_score(score: int) -> None:
    with suppress(OSError):
        write(_OOM_FILE, score)


def _open(path: str, flags: int) -> int:
    # A FIFO must not make the launcher wait for its other end.
    descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    os.set_blocking(descriptor, True)
    return descriptor
