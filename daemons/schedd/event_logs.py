"""Getting each committed event into its job's log exactly once. Each method blocks."""

import errno
import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count

import structlog

from kuntur._transfer.files import UserFiles, write_all
from kuntur._transfer.others import HelperFailed
from kuntur.daemons.schedd.queue import Log
from kuntur.daemons.schedd.store import Entry

log = structlog.get_logger()

# Trouble that may pass. With any other, the user has taken the log away.
_WORTH_WAITING = {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE}
_SEARCH_BYTES = 1 << 20


class EventLogs:
    """An entry stays in the outbox until it has been appended and its log has been synced."""

    def __init__(self, files: UserFiles, outbox: list[Entry]) -> None:
        self._files = files
        self._ids = count(outbox[-1].id + 1 if outbox else 1)
        # By log, in order. These may be in their logs already, whole or in part.
        self._in_doubt: dict[bytes, list[Entry]] = {}
        self._unsynced: dict[bytes, list[int]] = {}
        for entry in outbox:
            self._in_doubt.setdefault(entry.log, []).append(entry)

    @property
    def unsettled(self) -> bool:
        return bool(self._in_doubt or self._unsynced)

    def entries_for(self, events: Mapping[Log, list[str]]) -> list[Entry]:
        entries = []
        for (owner, path), texts in events.items():
            size = 0
            with suppress(OSError):
                size = self._files.stat(path).st_size
            data = "".join(texts).encode()
            entries.append(Entry(next(self._ids), os.fsencode(path), size, data, owner))
        return entries

    def append(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.log in self._in_doubt:
                self._in_doubt[entry.log].append(entry)
            else:
                self._write(entry.log, [entry], in_doubt=False)

    def settle(self) -> list[int]:
        """Finish what is in doubt, sync the logs, and return the entries that can be forgotten."""
        for path in list(self._in_doubt):
            self._write(path, self._in_doubt.pop(path), in_doubt=True)
        unsynced, self._unsynced = self._unsynced, {}
        for path in unsynced:
            with suppress(OSError, HelperFailed):
                descriptor = self._files.open(os.fsdecode(path), os.O_WRONLY)
                try:
                    os.fdatasync(descriptor)
                finally:
                    os.close(descriptor)
        return [entry_id for ids in unsynced.values() for entry_id in ids]

    def _write(self, path: bytes, entries: list[Entry], *, in_doubt: bool) -> None:
        try:
            descriptor = self._open(os.fsdecode(path), os.O_RDWR if in_doubt else os.O_WRONLY)
            try:
                if stat.S_ISREG(os.fstat(descriptor).st_mode):
                    position = 0
                    for entry in entries:
                        present = 0
                        if in_doubt:
                            start = max(position, entry.log_size)
                            present, position = _look_for(entry.events, descriptor, start)
                        write_all(descriptor, entry.events[present:])
            finally:
                os.close(descriptor)
        except HelperFailed as error:
            log.warning("events wait for their log", log=path, reason=error.cause)
            self._in_doubt[path] = entries
            return
        except OSError as error:
            if error.errno in _WORTH_WAITING:
                if not in_doubt:
                    log.warning("events wait for their log", log=path, reason=error.strerror)
                self._in_doubt[path] = entries
                return
            log.warning("events cannot reach their log", log=path, reason=error.strerror)
        self._unsynced.setdefault(path, []).extend(entry.id for entry in entries)

    def _open(self, path: str, access: int) -> int:
        flags = access | os.O_CREAT | os.O_APPEND
        try:
            return self._files.open(path, flags)
        except FileNotFoundError:
            self._files.make_folders(os.path.dirname(path))
            return self._files.open(path, flags)


def _look_for(events: bytes, descriptor: int, start: int) -> tuple[int, int]:
    """How much of `events` the log has, at or after `start`, and where they end or will end."""
    size = os.fstat(descriptor).st_size
    # Another pool may write to the same log, so they need not begin right at the start.
    for position in range(start, size, _SEARCH_BYTES):
        found = os.pread(descriptor, _SEARCH_BYTES + len(events), position).find(events)
        if found >= 0:
            return len(events), position + found + len(events)
    tail = os.pread(descriptor, len(events), max(start, size - len(events)))
    cuts = [0, *(index + 1 for index, byte in enumerate(tail) if byte == ord("\n"))]
    present = next(
        (len(tail) - cut for cut in cuts if events.startswith(memoryview(tail)[cut:])), 0
    )
    return present, size + len(events) - present
