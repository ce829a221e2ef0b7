"""Reading and changing the accounts that the negotiator keeps."""

import re
import time
from collections.abc import Callable, Sequence
from math import fsum
from typing import NamedTuple

from kuntur._client.collector import CollectorClient
from kuntur._config.config import Config
from kuntur._errors import KunturError
from kuntur._job.submitters import NO_GROUP
from kuntur._pool.directory import PoolDirectory
from kuntur._text import excerpt
from kuntur.classad._ad import Ad
from kuntur.classad._values import literal
from kuntur.v1.collector_pb2 import Instruction

_TYPE = "Accounting"
_SUBMITTER = re.compile(r"\w[\w.$@-]{0,511}")
_LARGEST = 1e15
# A collector that has just started is refilled within this time.
_REFILL_SECONDS = 5.0


class Setting(NamedTuple):
    # Of Instruction.Account.
    field: str
    label: str
    least: float
    remedy: str

    def checked(self, value: object) -> float:
        try:
            number = float(str(value))
        except ValueError:
            problem = "is not a number"
        else:
            if self.least <= number <= _LARGEST or (self is CEILING and number == -1):
                return number
            problem = "is out of range"
        raise KunturError(f"the {self.label} {excerpt(str(value))} {problem}", remedy=self.remedy)


PRIORITY = Setting("set_priority", "priority", 0.5, "give one from 0.5, the best, to 1e15")
FACTOR = Setting("set_factor", "priority factor", 1, "give one from 1, the best, to 1e15")
CEILING = Setting("set_ceiling", "ceiling", 0, "give a slot weight from 0 to 1e15, or -1 for none")
USAGE = Setting("set_accumulated_usage", "usage", 0, "give weighted seconds, from 0 to 1e15")


class AccountsClient:
    def __init__(self, pool: PoolDirectory, config: Callable[[], Config]) -> None:
        self._pool = pool
        self._config = config
        self._collector = CollectorClient(pool)

    def ads(self) -> list[Ad]:
        """Of every group and submitter. There is always one, for those who are in no group."""
        deadline = time.monotonic() + _REFILL_SECONDS
        while not (ads := list(self._collector.query(_TYPE))):
            if time.monotonic() > deadline:
                raise KunturError(
                    "the negotiator has listed no accounts",
                    remedy=f"see `{self._pool.command('health')}`",
                )
            time.sleep(0.05)
        return ads

    def names(self, constraint: str) -> set[str]:
        return {ad.string("Name") for ad in self._collector.query(_TYPE, constraint, ["Name"])}

    def submitter(self, name: str) -> str:
        """The full name of an account that is to be changed."""
        if not _SUBMITTER.fullmatch(name) or not all(name.split("@")):
            raise KunturError(
                f"{excerpt(name)} is not a submitter's name",
                remedy="write it as in ada, ada@example.org or physics.ada@example.org",
            )
        if "@" not in name and self.names(f"IsAccountingGroup && Name == {literal(name)}"):
            raise KunturError(
                f"{name} is a group",
                remedy=f"name a submitter, as in {name}.ada, or set GROUP_QUOTA_{name} or "
                f"GROUP_PRIO_FACTOR_{name}",
            )
        return self._completed(name)

    def _completed(self, name: str) -> str:
        """This host's domain need not be the pool's, so the accounts that exist decide."""
        known = self.names("!IsAccountingGroup")
        here = name if "@" in name else f"{name}@{self._config().setting('UID_DOMAIN').strip()}"
        # An accounting_group_user may be a mail address, which only looks like a full name.
        longer = sorted(each for each in known if each.rpartition("@")[0] == name)
        if here in known or not longer:
            return here
        if len(longer) > 1:
            raise KunturError(
                f"{name} could be {longer[0]} or {longer[1]}", remedy="give the whole name"
            )
        return longer[0]

    def put(self, submitter: str, setting: Setting, value: float) -> None:
        account = Instruction.Account(submitter=submitter)
        setattr(account, setting.field, value)
        self._change(account)

    def reset_usage(self, submitter: str) -> None:
        self._change(Instruction.Account(submitter=submitter, reset_usage=True))

    def reset_all_usage(self) -> None:
        self._change(Instruction.Account(reset_usage=True))

    def delete(self, submitter: str) -> None:
        self._change(Instruction.Account(submitter=submitter, delete=True))

    def _change(self, account: Instruction.Account) -> None:
        if refusal := self._collector.instruct(Instruction(account=account)).refusal:
            raise KunturError(refusal)


def is_group(ad: Ad) -> bool:
    return ad.boolean("IsAccountingGroup")


def roll_up(ads: Sequence[Ad]) -> None:
    """Make each group's use include that of its subgroups, and that of no group the pool's."""
    groups = {ad.string("Name").lower(): ad for ad in ads if is_group(ad)}
    for attribute in ("ResourcesUsed", "WeightedResourcesUsed", "WeightedAccumulatedUsage"):
        parts: dict[str, list[float]] = {name: [] for name in groups}
        for name, ad in groups.items():
            words = name.split(".")
            lineage = {NO_GROUP, *(".".join(words[: depth + 1]) for depth in range(len(words)))}
            for ancestor in lineage & groups.keys():
                parts[ancestor].append(ad.real(attribute))
        for name, ad in groups.items():
            ad.set(attribute, fsum(parts[name]))
