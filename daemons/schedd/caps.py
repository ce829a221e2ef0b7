"""How many more jobs the schedd will start. Local jobs neither count nor wait."""

from collections.abc import Callable

from kuntur._config.knobs import ScheddSettings
from kuntur._job.states import JobStatus
from kuntur.daemons.schedd.accounts import Account, Accounts


class Caps:
    def __init__(self, accounts: Accounts, settings: Callable[[], ScheddSettings]) -> None:
        self._attempts = accounts.attempts
        self._settings = settings

    @property
    def apply(self) -> bool:
        settings = self._settings()
        return (settings.max_jobs_running, settings.max_jobs_running_per_owner) != (None, None)

    @property
    def room(self) -> int | None:
        """For the jobs of all owners together."""
        most = self._settings().max_jobs_running
        return None if most is None else max(0, most - self._attempts.total())

    def reached(self, owner: str) -> str:
        """Why no more of the owner's jobs may start, or nothing if one may."""
        settings = self._settings()
        most = settings.max_jobs_running_per_owner
        if most is not None and self._attempts[owner] >= most:
            return f"{owner} is at this schedd's MAX_JOBS_RUNNING_PER_OWNER of {most}"
        if self.room == 0:
            return f"this schedd is at its MAX_JOBS_RUNNING of {settings.max_jobs_running}"
        return ""

    def allowed(self, account: Account) -> int | None:
        """The most that any one owner with idle jobs under this submitter may still start."""
        room, most = self.room, self._settings().max_jobs_running_per_owner
        if most is None:
            return room
        waiting = (owner for owner, totals in account.totals.items() if totals[JobStatus.IDLE])
        theirs = max([0, *(most - self._attempts[owner] for owner in waiting)])
        return theirs if room is None else min(theirs, room)
