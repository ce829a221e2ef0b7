"""Whose jobs this schedd takes, and with whose permissions it touches their files."""

import pwd

from kuntur._daemon.waiting import off_loop
from kuntur._errors import KunturError
from kuntur._rpc.identity import Identity, Role
from kuntur._transfer.files import UserFiles
from kuntur._transfer.others import files_as
from kuntur._users import job_account, user_name
from kuntur.daemons.schedd.spool_layout import LOG_OWNER


class Owners:
    def __init__(self, *, is_shared: bool, kept_apart: bool) -> None:
        self.is_shared = is_shared
        self.kept_apart = kept_apart
        self._own_user = user_name()

    def files_of(self, owner: str) -> UserFiles:
        """Raise if the owner may have no job here. This may wait for a directory service."""
        if self.kept_apart:
            return files_as(job_account(owner).ids)
        if self.is_shared and owner != self._own_user:
            raise KunturError(
                f"this schedd runs as {self._own_user} and not as root, so it cannot keep the "
                f"jobs of {owner} apart",
                remedy="submit to a schedd that root runs, or to one of your own",
            )
        return files_as(())

    def log_files_of(self, owner: str) -> UserFiles:
        return UserFiles() if owner == LOG_OWNER else self.files_of(owner)

    async def files(self, owner: str) -> UserFiles:
        return await off_loop(self.files_of, owner) if self.kept_apart else self.files_of(owner)

    async def objection(self, owner: str, *, spooled: bool = False) -> KunturError | None:
        if spooled and self.kept_apart and not await off_loop(_has_account, owner):
            return None
        try:
            await self.files(owner)
        except KunturError as error:
            return error
        return None


def may_handle(caller: Identity, owner: str) -> bool:
    """Whether the caller may change the owner's jobs, or have their files or stories."""
    return Role.ADMIN in caller.roles or owner == caller.name


def _has_account(name: str) -> bool:
    try:
        pwd.getpwnam(name)
    except (KeyError, ValueError):
        return False
    return True
