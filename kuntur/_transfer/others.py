"""Another user's files, as a daemon that is root reaches them: through that user's helper."""

import errno
import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from kuntur._errors import TransferError
from kuntur._processes import python_environment
from kuntur._transfer.files import UserFiles
from kuntur._transfer.helper import REQUEST_BYTES

Answer = TypeVar("Answer")

_ANSWER_SECONDS = 30.0
_REMOVAL_SECONDS = 600.0
_ANSWER_BYTES = 64 << 20
_STAT_FIELDS = 12
_NOTHING = type(None)


class HelperFailed(TransferError):
    """No OSError, so that nobody takes it to mean that a file is missing."""


class OthersFiles(UserFiles):
    """The user can stop or kill the helper, so each wait is bounded and each answer checked."""

    may_hang = True

    def __init__(self, ids: tuple[int, ...], patience: float = _ANSWER_SECONDS) -> None:
        self._ids = ids
        self._patience = patience
        self._lock = threading.Lock()
        self._helper: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def open(self, path: str, flags: int, mode: int = 0o666, folder: int | None = None) -> int:
        return self._ask(int, "open", [path, flags, mode], folder)

    def stat(self, path: str, folder: int | None = None, *, follow: bool = True) -> os.stat_result:
        return self._status(self._ask(list, "stat", [path, follow], folder))

    def scan(self, path: str) -> dict[str, os.stat_result]:
        return {name: self._status(each) for name, each in self._ask(dict, "scan", [path]).items()}

    def can(self, path: str, access: int) -> bool:
        return self._ask(bool, "can", [path, access])

    def real_path(self, path: str) -> str:
        return self._ask(str, "real_path", [path])

    def names_in(self, path: str) -> list[str]:
        names = self._ask(list, "names_in", [path])
        if not all(isinstance(name, str) for name in names):
            raise self._failed("gave a senseless answer", errno.EPROTO)
        return names

    def make_folder(self, path: str, mode: int, folder: int | None = None) -> None:
        self._ask(_NOTHING, "make_folder", [path, mode], folder)

    def make_folders(self, path: str) -> None:
        self._ask(_NOTHING, "make_folders", [path])

    def rename(self, old: str, new: str, folder: int | None = None) -> None:
        self._ask(_NOTHING, "rename", [old, new], folder)

    def unlink(self, path: str, folder: int | None = None) -> None:
        self._ask(_NOTHING, "unlink", [path], folder)

    def set_mode(self, mode: int, descriptor: int) -> None:
        self._ask(_NOTHING, "set_mode", [mode], descriptor)

    def remove_tree(self, path: str) -> None:
        self._ask(_NOTHING, "remove_tree", [path], seconds=_REMOVAL_SECONDS)

    def empty(self, path: str) -> None:
        self._ask(_NOTHING, "empty", [path], seconds=_REMOVAL_SECONDS)

    def grant_folder(self, path: str) -> None:
        os.mkdir(path, 0o700)
        os.chown(path, *self._ids[:2], follow_symlinks=False)

    def remove_granted(self, path: str) -> None:
        if os.path.lexists(path):
            self.empty(path)
            os.rmdir(path)

    def _status(self, fields: object) -> os.stat_result:
        if not isinstance(fields, list) or [*map(type, fields)] != [int] * _STAT_FIELDS:
            raise self._failed("gave a senseless answer", errno.EPROTO)
        *plain, modified, blocks = fields
        return os.stat_result(plain, {"st_mtime_ns": modified, "st_blocks": blocks})

    def _ask(
        self,
        kind: type[Answer],
        operation: str,
        arguments: list[Any],
        descriptor: int | None = None,
        seconds: float = 0,
    ) -> Answer:
        request = json.dumps([operation, arguments]).encode()
        if len(request) > REQUEST_BYTES:
            raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
        seconds = seconds or self._patience
        received: list[int] = []
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                given = [] if descriptor is None else [descriptor]
                self._send(request, [theirs.fileno(), *given])
            number, answer = json.loads(_receive(ours, received, time.monotonic() + seconds))
            if not number and operation == "open":
                answer = received.pop()
            problem = OSError(number, os.strerror(number)) if number else None
        except TimeoutError:
            self._kill()
            raise self._failed(f"did not answer in {seconds:.0f} s", errno.ETIMEDOUT) from None
        except OSError as error:
            raise self._failed(f"cannot be reached: {error.strerror}", errno.EIO) from None
        except (ValueError, TypeError, IndexError, OverflowError, RecursionError):
            raise self._failed("died", errno.EIO) from None
        finally:
            ours.close()
            for unwanted in received:
                os.close(unwanted)
        if problem:
            raise problem
        if not isinstance(answer, kind):
            raise self._failed("gave a senseless answer", errno.EPROTO)
        return answer

    def _send(self, request: bytes, descriptors: list[int]) -> None:
        if not self._lock.acquire(timeout=self._patience):
            raise TimeoutError
        try:
            if self._helper:
                with suppress(ConnectionError):
                    socket.send_fds(self._helper[1], [request], descriptors)
                    return
                self._helper[1].close()
                self._helper = None
            self._helper = self._start()
            socket.send_fds(self._helper[1], [request], descriptors)
        finally:
            self._lock.release()

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        ours.settimeout(self._patience)
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "kuntur._transfer.helper", *map(str, self._ids)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=python_environment(),
                start_new_session=True,
            )
        threading.Thread(target=self._reap, args=(process, ours), daemon=True).start()
        return process, ours

    def _reap(self, process: subprocess.Popen[bytes], requests: socket.socket) -> None:
        process.wait()
        with self._lock:
            requests.close()
            if self._helper == (process, requests):
                self._helper = None

    def _kill(self) -> None:
        if helper := self._helper:
            with suppress(OSError):  # So that the next request goes to a successor.
                helper[1].shutdown(socket.SHUT_WR)
            helper[0].kill()

    def _failed(self, how: str, number: int) -> HelperFailed:
        return HelperFailed(
            f"the process that opens files as uid {self._ids[0]} {how}",
            number,
            remedy="check that the job's file systems respond, and that nothing signals it",
        )


@cache
def files_as(ids: tuple[int, ...]) -> UserFiles:
    """Of a uid and its gids, or with none, of the daemon's own user."""
    return OthersFiles(ids) if ids else UserFiles()


def files_of_folder(path: str) -> UserFiles:
    """Of whoever was granted the folder, perhaps by an earlier daemon."""
    status = os.lstat(path)
    is_others = os.geteuid() == 0 and status.st_uid != 0
    return files_as((status.st_uid, status.st_gid) if is_others else ())


def let_users_through(folder: os.PathLike[str]) -> None:
    """They can then reach what is granted to them inside it, but cannot list it."""
    os.chmod(folder, os.stat(folder).st_mode & 0o7777 | 0o011)


def _receive(helper: socket.socket, descriptors: list[int], deadline: float) -> bytearray:
    answer = bytearray()
    while len(answer) <= _ANSWER_BYTES:
        helper.settimeout(max(0.001, deadline - time.monotonic()))
        data, more, _, _ = socket.recv_fds(helper, 1 << 16, 1)
        descriptors += more
        for descriptor in more:
            os.set_inheritable(descriptor, False)
        if not data:
            return answer
        if time.monotonic() > deadline:
            raise TimeoutError
        answer += data
    raise OSError(errno.EMSGSIZE, "its answer is too long")
