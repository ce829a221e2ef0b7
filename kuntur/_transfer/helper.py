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
import time
from contextlib import suppress
from struct import pack
from typing import Any

from kuntur._processes import become
from kuntur._transfer.files import UserFiles

REQUEST_BYTES = 64 << 10
_IDLE_SECONDS = 30
# Of proc, sysfs and both kinds of cgroup, whose files ask who reads or writes, not who opened.
_KERNEL_FILE_SYSTEMS = {0x9FA0, 0x62656572, 0x27E0EB, 0x63677270}
_LIBC = ctypes.CDLL(None)


class Servants:
    """Threads that take turns at the requests. One is always free, since any may hang."""

    def __init__(self, requests: socket.socket) -> None:
        self._requests = requests
        self._lock = threading.Lock()
        self._free = self._all = 1
        self._busy_at = 0.0
        # In the kernel, which then wakes only one thread for each request.
        requests.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, pack("ll", _IDLE_SECONDS, 0))

    def serve(self) -> None:
        while True:
            try:
                request, descriptors, _, _ = socket.recv_fds(self._requests, REQUEST_BYTES, 2)
            except BlockingIOError:
                if self._free == self._all and time.monotonic() > self._busy_at + _IDLE_SECONDS / 2:
                    # What was sent by now is still served, and a later sender starts a successor.
                    self._requests.shutdown(socket.SHUT_RD)
                continue
            if not request:
                return
            self._take_on()
            _answer(request, descriptors)
            with self._lock:
                self._free, self._busy_at = self._free + 1, time.monotonic()

    def _take_on(self) -> None:
        with self._lock, suppress(RuntimeError):  # The user may be at their limit of processes.
            self._free -= 1
            if not self._free:
                threading.Thread(target=self.serve).start()
                self._free, self._all = 1, self._all + 1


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
        sent = socket.send_fds(daemon, [data], [] if answer[0] else opened)
        if sent < len(data):
            daemon.sendall(data[sent:])
    for descriptor in (*given, *opened):
        with suppress(OSError):
            os.close(descriptor)


def _perform(operation: str, arguments: list[Any], given: list[int], opened: list[int]) -> Any:
    """A descriptor that came with the request is its last argument."""
    files = UserFiles()
    if operation == "stat":
        path, follow = arguments
        return _fields(files.stat(path, *given, follow=follow))
    if operation == "scan":
        return {name: _fields(status) for name, status in files.scan(*arguments).items()}
    result = getattr(files, operation)(*arguments, *given)
    if operation != "open":
        return result
    opened.append(result)
    about = (ctypes.c_long * 64)()
    if _LIBC.fstatfs(result, about) == 0 and about[0] in _KERNEL_FILE_SYSTEMS:
        raise OSError(errno.EPERM, "")
    return None


def _fields(status: os.stat_result) -> list[float]:
    return [*status, status.st_mtime_ns, status.st_blocks]


if __name__ == "__main__":
    become([*map(int, sys.argv[1:])])
    Servants(socket.socket(fileno=0)).serve()
