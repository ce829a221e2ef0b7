"""Each submitter's priority: what they have used lately, times a factor. Lower is better."""

from dataclasses import dataclass
from math import expm1, log

from kuntur._errors import KunturError
from kuntur._job.submitters import NICE_GROUP, group_of
from kuntur._text import excerpt
from kuntur.daemons.negotiator.rules import Rules
from kuntur.v1.collector_pb2 import Instruction

BEST_PRIORITY = 0.5
_LARGEST = 1e15
_LONGEST_NAME = 512
_LEAST = {"set_priority": BEST_PRIORITY, "set_factor": 1.0, "set_accumulated_usage": 0.0}


@dataclass
class Account:
    # The real priority as it was at the time `updated`. It has decayed since.
    priority: float
    updated: float
    # Weight times seconds, since `first_used`.
    usage: float = 0.0
    first_used: float = 0.0
    last_used: float = 0.0
    factor: float | None = None
    ceiling: float | None = None


class Accountant:
    def __init__(self, rules: Rules, accounts: dict[str, Account]) -> None:
        self.rules = rules
        self.accounts = accounts
        # Those that have changed or gone. Whoever stores them empties this.
        self.unsaved: set[str] = set()

    def open(self, submitter: str, now: float) -> Account:
        if submitter not in self.accounts:
            self.accounts[submitter] = Account(BEST_PRIORITY, now)
            self.unsaved.add(submitter)
        return self.accounts[submitter]

    def charge(self, submitter: str, usage: float, since: float, now: float) -> None:
        """The real priority is the weight held, averaged over a past that fades by half-lives."""
        account, seconds = self.open(submitter, now), now - since
        faded = -expm1(-log(2) * seconds / self.rules.settings.priority_halflife)
        priority = self._real(account, since) * (1 - faded) + usage / seconds * faded
        account.priority, account.updated = max(BEST_PRIORITY, priority), now
        account.usage += usage
        account.first_used, account.last_used = account.first_used or since, now
        self.unsaved.add(submitter)

    def effective_priority(self, submitter: str, now: float) -> float:
        account = self.accounts.get(submitter)
        return (self._real(account, now) if account else BEST_PRIORITY) * self.factor(submitter)

    def factor(self, submitter: str) -> float:
        settings, groups = self.rules.settings, self.rules.groups
        if (account := self.accounts.get(submitter)) and account.factor:
            return account.factor
        if (group := groups.get(group_of(submitter, groups))) and group.factor:
            return group.factor
        is_nice = submitter.lower().startswith(f"{NICE_GROUP}.")
        return settings.nice_user_prio_factor if is_nice else settings.default_prio_factor

    def ceiling(self, submitter: str) -> float | None:
        account = self.accounts.get(submitter)
        return account.ceiling if account else None

    def obey(self, order: Instruction.Account, now: float) -> None:
        """A setting may be made for a submitter who has yet to submit."""
        name, change = order.submitter, order.WhichOneof("change")
        if change == "reset_usage":
            for each in [self._known(name)] if name else self.accounts:
                self.accounts[each].usage, self.accounts[each].first_used = 0.0, now
                self.unsaved.add(each)
        elif change == "delete":
            del self.accounts[self._known(name)]
            self.unsaved.add(name)
        elif change:
            self._set(name, change, getattr(order, change), now)
        else:
            raise KunturError("this negotiator knows no such change", remedy="upgrade it")

    def _set(self, submitter: str, change: str, value: float, now: float) -> None:
        if not (0 < len(submitter) <= _LONGEST_NAME and "@" in submitter[1:]):
            raise KunturError(
                f"{excerpt(submitter)} names no submitter", remedy="write one such as ada@domain"
            )
        least = _LEAST.get(change, -_LARGEST)
        if not least <= value <= _LARGEST:
            what = change.removeprefix("set_").replace("_", " ")
            raise KunturError(
                f"{value:g} cannot be a submitter's {what}",
                remedy=f"give a number from {least:g} to {_LARGEST:g}",
            )
        account = self.open(submitter, now)
        self.unsaved.add(submitter)
        match change:
            case "set_priority":
                account.priority, account.updated = value, now
            case "set_factor":
                account.factor = value
            case "set_ceiling":
                account.ceiling = value if value >= 0 else None
            case "set_accumulated_usage":
                account.usage = value

    def _known(self, submitter: str) -> str:
        if submitter not in self.accounts:
            raise KunturError(
                f"there is no account for {excerpt(submitter)}",
                remedy="see the names in `kuntur userprio -allusers`",
            )
        return submitter

    def _real(self, account: Account, when: float) -> float:
        halvings = max(0.0, when - account.updated) / self.rules.settings.priority_halflife
        return max(BEST_PRIORITY, account.priority * float(0.5**halvings))
