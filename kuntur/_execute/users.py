"""Whom a job runs as, where users are kept apart. Each method blocks."""

import errno
import fcntl
import grp
import os
import random
from contextlib import suppress
from itertools import count
from pathlib import Path

from kuntur._errors import KunturError
from kuntur._processes import kill_user
from kuntur._users import UnixUser, job_account, name_of
from kuntur.classad._ad import Ad

# Every startd of the host locks a uid's file here, whatever its pool.
_LOCKS = Path("/run/kuntur-slot-users")


class SlotUsers:
    """Uids with no account, each lent to one job at a time."""

    def __init__(self, uids: range, locks: Path = _LOCKS) -> None:
        self._uids = uids
        self._locks = locks
        # In rotation, since a job may leave files of its uid's in places such as /tmp.
        self._turns = count(random.randrange(len(uids)))
        self._held: dict[int, tuple[int, str]] = {}

    def take(self, sandbox: str) -> UnixUser:
        self._locks.mkdir(mode=0o700, exist_ok=True)
        first = next(self._turns)
        for turn in range(first, first + len(self._uids)):
            uid = self._uids[turn % len(self._uids)]
            if _is_nameless(uid) and self._lock(uid, sandbox):
                return UnixUser(f"uid{uid}", (uid, uid), "")
        raise OSError(errno.EUSERS, "every uid of SLOT_UID_RANGE is in use")

    def give_back(self, uid: int) -> None:
        """What is left of the job keeps its uid from others, as the lock's file names it."""
        if held := self._held.pop(uid, None):
            lock, sandbox = held
            try:
                if _is_cleared(uid, sandbox):
                    os.ftruncate(lock, 0)
            finally:
                os.close(lock)

    def _lock(self, uid: int, sandbox: str) -> bool:
        lock = os.open(self._locks / str(uid), os.O_RDWR | os.O_CREAT, 0o600)
        try:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                earlier = os.fsdecode(os.read(lock, 1 << 16))
                if not earlier or _is_cleared(uid, earlier):
                    os.ftruncate(lock, os.pwrite(lock, os.fsencode(sandbox), 0))
                    self._held[uid] = os.dup(lock), sandbox
                    return True
            return False
        finally:
            os.close(lock)


class JobUsers:
    def __init__(self, domain: str = "", slots: SlotUsers | None = None) -> None:
        """With no `slots`, as beside a schedd, a job runs as its owner or not at all."""
        self._domain = domain.lower()
        self._slots = slots

    def take(self, job: Ad, sandbox: str) -> UnixUser:
        owner, _, domain = job.string("User").rpartition("@")
        if self._slots is None:
            return job_account(owner)
        if domain.lower() == self._domain:
            with suppress(KunturError):
                return job_account(owner)
        return self._slots.take(sandbox)

    def give_back(self, user: UnixUser) -> None:
        if self._slots and user.is_slot_user:
            self._slots.give_back(user.ids[0])


def _is_nameless(number: int) -> bool:
    try:
        grp.getgrgid(number)
    except KeyError:
        return name_of(number) is None
    return False


def _is_cleared(uid: int, sandbox: str) -> bool:
    if kill_user(uid):
        return False
    try:
        return os.lstat(sandbox).st_uid != uid
    except FileNotFoundError:
        return True
