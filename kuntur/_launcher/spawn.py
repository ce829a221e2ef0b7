"""Starting one job's process."""

import errno
import os
import signal

from kuntur._launcher.messages import Failed, Running, Start
from kuntur._processes import give_mark

# Python ignores some of these, and so might whoever started the pool. A job must not inherit that.
_SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}


def spawn(start: Start, mark: int) -> Running | Failed:
    """With one thread, the launcher can take on the job's folder and mark for it to inherit."""
    streams: list[int] = []
    write = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if start.appends else os.O_TRUNC)
    step = "folder"
    try:
        os.chdir(start.folder)
        step = "stdin"
        streams.append(_open(start.stdin, os.O_RDONLY))
        step = "stdout"
        streams.append(_open(start.stdout, write))
        step = "stderr"
        shared = start.stderr == start.stdout
        streams.append(os.dup(streams[1]) if shared else _open(start.stderr, write))
        step = "executable"
        give_mark(mark)
        pid = os.posix_spawn(
            start.executable,
            [start.executable, *start.arguments],
            start.environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, old, new) for new, old in enumerate(streams)],
            setsid=True,
            setsigmask=(),
            setsigdef=_SIGNALS,
        )
        return Running(start.serial, pid)
    except OSError as error:
        return Failed(start.serial, step, error.errno or 0)
    except ValueError:  # A NUL in some word, or "=" in a variable's name.
        return Failed(start.serial, step, errno.EINVAL)
    finally:
        os.chdir("/")
        for descriptor in streams:
            os.close(descriptor)


def _open(path: str, flags: int) -> int:
    # A FIFO must not make the launcher wait for its other end.
    descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    os.set_blocking(descriptor, True)
    return descriptor
