"""Files on this machine: those that a job sends and receives, and those that file URLs name."""

import errno
import os
import shutil
import stat
from contextlib import suppress
from typing import BinaryIO
from urllib.parse import unquote_to_bytes

from kuntur._job.urls import parts_of
from kuntur._urls.messages import Failure, Move, Moved, Setup

CHUNK_BYTES = 1 << 20


def open_to_read(path: str) -> BinaryIO:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise Failure("it is not a file", errno.EINVAL)
    return open(descriptor, "rb")


def create(path: str) -> BinaryIO:
    with suppress(FileNotFoundError):
        os.unlink(path)
    return open(path, "xb")


def check_fits(size: int, most_bytes: int | None) -> None:
    if most_bytes is not None and size > most_bytes:
        cause = f"it is over the job's disk limit of {-(-most_bytes >> 20)} MB"
        raise Failure(f"{cause}, so raise request_disk", errno.EDQUOT)


def fetch(move: Move, setup: Setup) -> Moved:
    with open_to_read(_path(move.url)) as source, create(move.path) as copy:
        check_fits(os.fstat(source.fileno()).st_size, setup.most_bytes)
        return _copy(source, copy)


def store(move: Move, setup: Setup) -> Moved:
    path = _path(move.url)
    os.makedirs(folder := os.path.dirname(path), exist_ok=True)
    if os.path.exists(path) and not os.path.isfile(path):
        raise Failure("something other than a file is there", errno.EEXIST)
    draft = f"{folder}/{setup.draft}"
    try:
        with open_to_read(move.path) as source, create(draft) as copy:
            moved = _copy(source, copy)
            os.fsync(copy.fileno())
        os.rename(draft, path)
    finally:
        with suppress(OSError):
            os.unlink(draft)
    return moved


def _copy(source: BinaryIO, copy: BinaryIO) -> Moved:
    with suppress(PermissionError):  # Some file systems have no modes.
        os.fchmod(copy.fileno(), os.fstat(source.fileno()).st_mode & 0o777)
    shutil.copyfileobj(source, copy, CHUNK_BYTES)
    copy.flush()
    return Moved(copy.tell())


def _path(url: str) -> str:
    parts = parts_of(url)
    if parts.host not in ("", "localhost") or not parts.path:
        raise Failure("a file URL has three slashes, as in file:///data/x", errno.EINVAL)
    return os.fsdecode(unquote_to_bytes(os.fsencode(parts.path)))
