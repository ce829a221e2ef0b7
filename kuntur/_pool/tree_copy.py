"""Copying folders that other users may own, and may change meanwhile."""

import errno
import os
import stat
from collections.abc import Iterator, Set
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kuntur._errors import KunturError

# Deeper than any transferred folder, and within the usual limit on descriptors, at two a level.
MAX_DEPTH = 250
_CHUNK_BYTES = 1 << 20
# What was listed has since gone, or become something else.
_CHANGED = {errno.ENOENT, errno.ELOOP, errno.ENXIO, errno.EINVAL, errno.ESTALE}


@contextmanager
def opened_folder(path: Path | str, flags: int = 0, inside: int | None = None) -> Iterator[int]:
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | flags, dir_fd=inside)
    try:
        yield folder
    finally:
        os.close(folder)


class TreeCopier:
    """Copies files, folders and links with their owners and modes, and syncs what it writes.

    A second copy to the same place adds what is new or has changed, and removes nothing.
    Trouble with reading is a KunturError, and with writing an OSError.
    """

    def __init__(self, skipped: Set[Path]) -> None:
        self._skipped = skipped
        self.warnings: dict[Path, KunturError] = {}

    def copy(
        self, source: Path, target: Path, *, follow_links: bool = False, shallow: bool = False
    ) -> None:
        """Nothing happens if there is no source. A `shallow` copy of a folder is empty."""
        with opened_folder(target.parent) as into:
            self._copy(source, None, target.name, into, follow_links, None if shallow else 0)
            os.fsync(into)

    def leave_out(self, path: Path, reason: str) -> None:
        self.warnings[path] = KunturError(f"{path} is not in the copy, since {reason}")

    def _copy(
        self, path: Path, folder: int | None, name: str, into: int, follow: bool, depth: int | None
    ) -> None:
        """Entries are reached from their open folders, so that no link can be slipped in."""
        entry = path if folder is None else path.name
        with ExitStack() as stack:
            # A link's target, or a descriptor.
            found: str | int | None = None
            with _reading(path):
                status = os.stat(entry, dir_fd=folder, follow_symlinks=follow)
                if stat.S_ISLNK(status.st_mode):
                    found = os.readlink(entry, dir_fd=folder)
                elif stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
                    flags = os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW)
                    found = os.open(entry, flags, dir_fd=folder)
                    stack.callback(os.close, found)
                    status = os.fstat(found)
            if found is None or not _make_way(name, into, status):
                return
            if isinstance(found, str):
                os.symlink(found, name, dir_fd=into)
                if os.geteuid() == 0:
                    os.chown(name, status.st_uid, status.st_gid, dir_fd=into, follow_symlinks=False)
            elif stat.S_ISREG(status.st_mode):
                _copy_file(path, found, status, name, into)
            elif stat.S_ISDIR(status.st_mode):
                with suppress(FileExistsError):
                    os.mkdir(name, 0o700, dir_fd=into)
                copy = stack.enter_context(opened_folder(name, os.O_NOFOLLOW, into))
                os.fchmod(copy, 0o700)
                if depth is not None:
                    self._fill(path, found, copy, follow, depth)
                _finish(copy, status)

    def _fill(self, path: Path, folder: int, copy: int, follow: bool, depth: int) -> None:
        if depth > MAX_DEPTH:
            top = path.parents[MAX_DEPTH - 2]
            self.leave_out(top / "...", f"it is over {MAX_DEPTH} folders deep")
            return
        names = []
        with _reading(path):
            names = os.listdir(folder)
        for name in names:
            if path / name not in self._skipped:
                self._copy(path / name, folder, name, copy, follow, depth + 1)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _CHANGED:
            raise KunturError(
                f"cannot read {path}, so no backup was made: {error.strerror}",
                remedy="check its permissions, and the disk that it is on",
            ) from None


def _make_way(name: str, into: int, status: os.stat_result) -> bool:
    """Remove an earlier copy that is out of date, and say whether there is anything to do."""
    try:
        earlier = os.stat(name, dir_fd=into, follow_symlinks=False)
    except FileNotFoundError:
        return True
    if stat.S_ISDIR(earlier.st_mode):
        return stat.S_ISDIR(status.st_mode)
    if _signature(earlier) == _signature(status):
        return False
    os.unlink(name, dir_fd=into)
    return True


def _signature(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mode, status.st_uid, status.st_size, status.st_mtime_ns


def _copy_file(path: Path, source: int, status: os.stat_result, name: str, into: int) -> None:
    copy = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=into)
    with open(copy, "wb") as file:
        # Only as far as it reached when it was opened, since it may grow for ever.
        for start in range(0, status.st_size, _CHUNK_BYTES):
            chunk = b""
            with _reading(path):
                chunk = os.pread(source, min(_CHUNK_BYTES, status.st_size - start), start)
            if not chunk:
                break
            if chunk == bytes(len(chunk)):  # So that a sparse file cannot fill the disk.
                file.seek(len(chunk), os.SEEK_CUR)
            else:
                file.write(chunk)
        file.truncate()
        file.flush()
        _finish(copy, status)


def _finish(copy: int, status: os.stat_result) -> None:
    if os.geteuid() == 0:
        os.fchown(copy, status.st_uid, status.st_gid)
    os.fchmod(copy, stat.S_IMODE(status.st_mode))
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    os.fsync(copy)
