"""The submitters' priorities and usage."""

from functools import partial

from kuntur._api.config import current_pool, submit_config
from kuntur._api.problems import ONE_POOL, unsupported, wrong_type
from kuntur._client.accounts import (
    CEILING,
    FACTOR,
    PRIORITY,
    USAGE,
    AccountsClient,
    Setting,
    roll_up,
)
from kuntur.classad._public import ClassAd, wrap


class Negotiator:
    """The negotiator of the pool that the environment selects. Threads may share one.

    `location`, if given, must be that negotiator's ad. A `user` with no domain is the submitter
    of that name, or if there is none yet gets UID_DOMAIN.
    """

    def __init__(self, location: ClassAd | None = None) -> None:
        if location is not None and not isinstance(location, ClassAd):
            raise wrong_type("location", "a ClassAd", location)
        # Ours does not listen, so its ad has no address.
        if location is not None and "MyAddress" in location:
            raise unsupported("a negotiator in another pool", ONE_POOL)
        self._pool = current_pool()
        self._accounts = AccountsClient(self._pool, partial(submit_config, self._pool))

    def __repr__(self) -> str:
        return f"<Negotiator of the pool in {self._pool.path}>"

    def getPriorities(self, rollup: bool = False) -> list[ClassAd]:
        """An ad for each submitter and group. With `rollup`, a group's use has its subgroups'."""
        ads = self._accounts.ads()
        if rollup:
            roll_up(ads)
        return [wrap(ad) for ad in ads]

    def setPriority(self, user: str, priority: float) -> None:
        """Set the real priority, which is at least 0.5."""
        self._put(user, PRIORITY, priority)

    def setFactor(self, user: str, factor: float) -> None:
        """Set the priority factor, from 1 to 1e15. A higher one gives a smaller share."""
        self._put(user, FACTOR, factor)

    def setCeiling(self, user: str, ceiling: float) -> None:
        """Set the most slot weight that the submitter may hold. -1 is no ceiling."""
        self._put(user, CEILING, ceiling)

    def setUsage(self, user: str, usage: float) -> None:
        """Set the total usage, in weighted seconds."""
        self._put(user, USAGE, usage)

    def resetUsage(self, user: str) -> None:
        """Set the total usage to 0. The priority stays."""
        self._accounts.reset_usage(self._submitter(user))

    def resetAllUsage(self) -> None:
        """Set everyone's total usage to 0."""
        self._accounts.reset_all_usage()

    def deleteUser(self, user: str) -> None:
        """Forget the account, with its factor and ceiling."""
        self._accounts.delete(self._submitter(user))

    def _put(self, user: str, setting: Setting, value: float) -> None:
        number = setting.checked(value)
        self._accounts.put(self._submitter(user), setting, number)

    def _submitter(self, user: str) -> str:
        if not isinstance(user, str):
            raise wrong_type("user", "a str", user)
        return self._accounts.submitter(user)
