"""The process that touches files as one user, for a daemon that is root.

It starts as root, since the user may be unable to read Python. Its standard input is a socket, on
which each request brings a socket for its answer. It ends when idle, or when the daemon does.
"""

import ctypes
import errno
import json
import os
import socket
import sys
import threading
from contextlib import suppress
from typing import Any

from kuntur._processes import become
from kuntur._transfer.files import UserFiles

REQUEST_BYTES = 64 << 10
_IDLE_SECONDS = 30
# Of proc, sysfs and both kinds of cgroup, whose files ask who reads or writes, not who opened.
_KERNEL_FILE_SYSTEMS = {0x9FA0, 0x62656572, 0x27E0EB, 0x63677270}
_LIBC = ctypes.CDLL(None)


def serve(requests: socket.socket) -> None:
    requests.settimeout(_IDLE_SECONDS)
    while True:
        try:
            request, descriptors, _, _ = socket.recv_fds(requests, REQUEST_BYTES, 2)
        except TimeoutError:
            if threading.active_count() == 1:
                # What was sent by now is still served, and any later sender starts a successor.
                requests.shutdown(socket.SHUT_RD)
            continue
        if not request:
            return
        try:
            threading.Thread(target=_answer, args=(request, descriptors)).start()
        except RuntimeError:  # The user is at their limit of processes.
            _answer(request, descriptors)


def _answer(request: bytes, descriptors: list[int]) -> None:
    reply, *given = descriptors
    opened: list[int] = []
    try:
        operation, arguments = json.loads(request)
        answer = [0, _perform(operation, arguments, given, opened)]
    except OSError as error:
        answer = [error.errno or errno.EIO, None]
    except ValueError:  # A NUL in a path.
        answer = [errno.EINVAL, None]
    except RecursionError:
        answer = [errno.ELOOP, None]
    data = json.dumps(answer).encode()
    with suppress(OSError), socket.socket(fileno=reply) as daemon:
        socket.send_fds(daemon, [data[:1]], [] if answer[0] else opened)
        daemon.sendall(data[1:])
    for descriptor in (*given, *opened):
        os.close(descriptor)


def _perform(operation: str, arguments: list[Any], given: list[int], opened: list[int]) -> Any:
    """A descriptor that came with the request is its last argument."""
    files = UserFiles()
    if operation == "stat":
        path, follow = arguments
        status = files.stat(path, *given, follow=follow)
        return [*status, status.st_mtime_ns, status.st_blocks]
    result = getattr(files, operation)(*arguments, *given)
    if operation != "open":
        return result
    opened.append(result)
    about = (ctypes.c_long * 64)()
    if _LIBC.fstatfs(result, about) == 0 and about[0] in _KERNEL_FILE_SYSTEMS:
        raise OSError(errno.EPERM, "")
    return None


if __name__ == "__main__":
    become([*map(int, sys.argv[1:])])
    serve(socket.socket(fileno=0))
    os._exit(0)
