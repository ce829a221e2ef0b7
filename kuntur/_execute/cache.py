"""The inputs that a machine keeps, so that each crosses the network once.

Its folder is the daemon's alone, and jobs get copies. What it holds is known only in memory, so a
new startd begins with none, and clears the folder away with the sandboxes.
"""

import asyncio
import errno
import os
import stat
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import structlog

from kuntur import _machine
from kuntur._daemon.waiting import off_loop
from kuntur._errors import TransferError
from kuntur._transfer.files import UserFiles, copy_contents, failure
from kuntur._transfer.threads import on_files

log = structlog.get_logger()

# What an entry counts as at least, so that their number is bounded too.
_LEAST_BYTES = 256 << 10
_MOST_REMEMBERED = 1000

# Given the version that is kept, or "", it returns None if that is current. Otherwise it writes the
# file, and returns its version, or "" if it has none.
Download = Callable[[str], Awaitable[str | None]]


class Key(NamedTuple):
    # A user's name is only its schedd's word.
    schedd: str
    user: str
    source: str


class Target(NamedTuple):
    """A file in a sandbox."""

    files: UserFiles
    path: str
    mode: int
    # Its GlobalJobId.
    job: str

    def about(self) -> dict[str, str]:
        """For a log entry."""
        return {"job": self.job, "file": os.path.basename(self.path)}


class _NotKept(Exception):
    pass


class _Entry(NamedTuple):
    path: str
    version: str
    size: int


class _Turn(asyncio.Event):
    """One job's turn at a source. It is set when it is over."""

    has_failed = False


class InputCache:
    def __init__(self, folder: str, most_bytes: Callable[[], int]) -> None:
        self.most_bytes = most_bytes
        # With those that are being written.
        self.bytes = 0
        self._folder = folder
        self._names = count()
        # The one that was used longest ago is first.
        self._entries: dict[Key, _Entry] = {}
        self._turns: dict[Key, _Turn] = {}
        # Their last download left nothing to share, so nobody waits for the next.
        self._passed_over: dict[Key, None] = {}
        self._wanted_before: dict[Key, None] = {}

    async def obtain(
        self, key: Key, target: Target, download: Download, *, is_lone: bool = False
    ) -> None:
        """Write the target, from the cache if `download` finds that to be current.

        Keeping costs a copy. If the job `is_lone`, that waits until the file is wanted again.
        """
        with ExitStack() as opened:
            async with self._turn(key):
                # Once it is open, it may be dropped without harm.
                known, descriptor = await self._open(key, opened)
                if (version := await download(known)) is not None:
                    if known or not is_lone or key in self._wanted_before:
                        await self._keep(key, version, target)
                    _remember(self._wanted_before, key)
                    return
            self._passed_over.pop(key, None)
            try:
                await on_files(target.files, _copy_out, descriptor, target)
            except OSError as error:
                await self._drop(key)
                raise failure("write", target.path, error) from None
            log.info("an input came from the cache", **target.about())

    async def make_room(self, size: int) -> None:
        """Give way to a file of this size that a sandbox is about to get."""
        if self._entries:
            await self._shrink_to(await self._allowed(size))

    async def trim(self) -> None:
        """Give way to what jobs have written, or to a new limit."""
        await self.make_room(0)

    @asynccontextmanager
    async def _turn(self, key: Key) -> AsyncIterator[None]:
        while (other := self._turns.get(key)) and key not in self._passed_over:
            await other.wait()
            if other.has_failed:
                break  # Or each would sit through the retries of all before it.
        self._turns.setdefault(key, turn := _Turn())
        try:
            yield
        except TransferError:
            turn.has_failed = True
            raise
        finally:
            if self._turns.get(key) is turn:
                self._turns.pop(key).set()

    async def _open(self, key: Key, opened: ExitStack) -> tuple[str, int]:
        def open_whole(entry: _Entry) -> int:
            descriptor = os.open(entry.path, os.O_RDONLY)
            opened.callback(os.close, descriptor)
            return descriptor if os.fstat(descriptor).st_size == entry.size else -1

        if entry := self._entries.pop(key, None):
            self._entries[key] = entry
            with suppress(OSError):
                if (descriptor := await off_loop(open_whole, entry)) >= 0:
                    return entry.version, descriptor
        return "", -1

    async def _keep(self, key: Key, version: str, target: Target) -> None:
        """Before its job starts, which may change it. No job fails for the cache's sake."""
        await self._drop(key)
        try:
            entry = await self._store(version, target)
        except (_NotKept, OSError, TransferError) as error:
            tell = log.info if isinstance(error, _NotKept) else log.warning
            tell("an input was not cached", **target.about(), reason=str(error))
            _remember(self._passed_over, key)
            return
        self._passed_over.pop(key, None)
        rival, self._entries[key] = self._entries.get(key), entry
        if rival:
            await self._remove(rival)

    async def _store(self, version: str, target: Target) -> _Entry:
        if not version:
            raise _NotKept("its server gives no ETag or time to check it by, or says no-store")
        size = (await on_files(target.files, target.files.stat, target.path)).st_size
        entry = _Entry(f"{self._folder}/{next(self._names)}", version, size)
        allowed = await self._allowed(0)
        if _cost(entry) > allowed:
            raise _NotKept("it is larger than INPUT_CACHE_SIZE, or than the disk can spare")
        self.bytes += _cost(entry)
        try:
            await self._shrink_to(allowed)
            if self.bytes > allowed:
                raise _NotKept("others that are being written fill the cache")
            await on_files(target.files, _copy_in, target, entry.path)
        except BaseException:
            await self._remove(entry)
            raise
        return entry

    async def _allowed(self, coming: int) -> int:
        """Never more than it leaves free, so it shrinks to nothing as the disk fills."""
        try:
            free = await off_loop(_machine.free_disk_kb, Path(self._folder)) << 10
        except OSError:
            return 0
        return min(self.most_bytes(), (free + self.bytes - coming) // 2)

    async def _shrink_to(self, size: int) -> None:
        while self._entries and self.bytes > size:
            await self._drop(next(iter(self._entries)))

    async def _drop(self, key: Key) -> None:
        if entry := self._entries.pop(key, None):
            await self._remove(entry)

    async def _remove(self, entry: _Entry) -> None:
        self.bytes -= _cost(entry)
        with suppress(OSError):
            await off_loop(os.unlink, entry.path)


def _remember(keys: dict[Key, None], key: Key) -> None:
    keys[key] = None
    if len(keys) > _MOST_REMEMBERED:
        del keys[next(iter(keys))]


def _cost(entry: _Entry) -> int:
    return max(entry.size, _LEAST_BYTES)


def _copy_in(target: Target, path: str) -> None:
    folder = os.path.dirname(path)
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    # If EXECUTE is open to all, as /tmp is, someone else may have made it first.
    status = os.lstat(folder)
    if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode):
        raise TransferError(f"{folder} is not the startd's own", errno.EPERM, remedy="remove it")
    source = target.files.open(target.path, os.O_RDONLY | os.O_NOFOLLOW)
    with open(source, "rb"), open(path, "xb") as kept:
        copy_contents(source, kept.fileno())


def _copy_out(source: int, target: Target) -> None:
    files, path, mode, _ = target
    files.unlink(path)
    with open(files.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as copy:
        copy_contents(source, copy.fileno())
        files.set_mode(mode, copy.fileno())
