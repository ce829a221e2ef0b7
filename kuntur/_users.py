"""The names of this machine's users."""

import os
import pwd
from typing import NamedTuple

from kuntur._errors import KunturError


class UnixUser(NamedTuple):
    name: str
    # Its uid, its gid, and then its other groups.
    ids: tuple[int, ...]
    # A slot user has no account, and so none.
    home: str

    @property
    def is_slot_user(self) -> bool:
        return not self.home


def job_account(name: str) -> UnixUser:
    """Raise unless a shared pool may act as this user. It may wait for a directory service."""
    try:
        entry = pwd.getpwnam(name)
    except (KeyError, ValueError):
        raise KunturError(
            f"{name} has no account on {os.uname().nodename}",
            remedy="ask its admin for one, or submit on a host where you have one",
        ) from None
    ids = (entry.pw_uid, entry.pw_gid, *os.getgrouplist(name, entry.pw_gid))
    if 0 in ids:
        who = "root" if entry.pw_uid == 0 else f"{name}, who is in root's group"
        raise KunturError(
            f"a shared pool runs no job of {who}",
            remedy="submit as an ordinary user, as with `runuser -u USER -- kuntur submit FILE`",
        )
    return UnixUser(name, ids, entry.pw_dir or "/")


def name_of(uid: int) -> str | None:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return None


def name_or_number(uid: int) -> str:
    """A user as the system's own tools take one."""
    return name_of(uid) or str(uid)


def user_name() -> str:
    """What the pool calls us. Containers often run under a uid that has no name."""
    return name_of(os.geteuid()) or f"uid{os.geteuid()}"
