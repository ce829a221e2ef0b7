"""Whose turn it is, and who may have no more.

Groups and submitters form a tree. Each free slot goes down it, at each fork to the branch that
holds least for what it is entitled to. That meets quotas first, and then divides any surplus in
proportion, nearest relatives first.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from kuntur._config.sharing import Group
from kuntur._job.concurrency import Limits
from kuntur._job.submitters import NO_GROUP, group_of
from kuntur._job.waiting import NEVER_FITS, Cause
from kuntur.daemons.negotiator.accountant import Accountant
from kuntur.daemons.negotiator.ledger import Ledger

_SLACK = 1e-6
# Closer than this, two submitters count as level, so that they never evict each other in turn.
_MARGIN = 1.1


@dataclass(eq=False)
class Branch:
    name: str
    # A group's quota, or the inverse of a submitter's effective priority.
    entitled: float
    is_group: bool = True
    most: float = inf
    held: float = 0.0
    # The part of that which is being evicted.
    leaving: float = 0.0

    def fullness(self, more: float = 0.5) -> float:
        """By default at the middle of one more core, which favours neither large nor small."""
        return (self.held - self.leaving + more) / (self.entitled or _SLACK)


class Obstacle(NamedTuple):
    cause: Cause
    reason: str
    # The submitters who hold what is lacking.
    holders: list[str]
    # How much of it the job needs.
    wanted: float
    # Its name, if it is a concurrency limit.
    limit: str = ""


class Shares:
    """The pool at one moment. Tell it of any change to the ledger that is made meanwhile."""

    def __init__(
        self,
        accountant: Accountant,
        ledger: Ledger,
        capacity: float,
        leaving: Mapping[str, float],
        now: float,
    ) -> None:
        self._accountant = accountant
        self._ledger = ledger
        self._rules = accountant.rules
        self._now = now
        # For each group: the way down to the branch that has its own submitters.
        self.groups = _tree(self._rules.groups, capacity)
        self._paths: dict[str, list[Branch]] = {}
        for submitter, weight in ledger.held.items():
            self.add(submitter, weight)
        for submitter, weight in leaving.items():
            self.add(submitter, leaving=weight)

    def add(self, submitter: str, held: float = 0.0, leaving: float = 0.0) -> None:
        for branch in self.path(submitter):
            branch.held += held
            branch.leaving += leaving

    def path(self, submitter: str) -> list[Branch]:
        if submitter not in self._paths:
            ceiling = self._accountant.ceiling(submitter)
            entitled = 1 / self.priority(submitter)
            leaf = Branch(submitter, entitled, False, inf if ceiling is None else ceiling)
            self._paths[submitter] = [*self.groups[self.group(submitter)], leaf]
        return self._paths[submitter]

    def group(self, submitter: str) -> str:
        return group_of(submitter, self._rules.groups)

    def priority(self, submitter: str) -> float:
        return self._accountant.effective_priority(submitter, self._now)

    def obstacle(self, submitter: str, weight: float, limits: Limits) -> Obstacle | None:
        """What forbids the submitter this much more."""
        for name, amount in limits.items():
            most, holders = self._rules.limits.most(name), self._ledger.limits.get(name, {})
            if (held := sum(holders.values())) + amount > most + _SLACK:
                reason = f"the concurrency limit {name} is {most:g}, {_use(held, amount, most)}"
                return Obstacle(Cause.LIMIT, reason, [*holders], amount, name)
        for branch in reversed(self.path(submitter)):
            if branch.held + weight > branch.most + _SLACK:
                return self._full(branch, weight)
        return None

    def is_possible(self, submitter: str, weight: float, limits: Limits) -> bool:
        """Whether the submitter could have this much if nobody held anything."""
        bounds = [(weight, branch.most) for branch in self.path(submitter)]
        bounds += [(amount, self._rules.limits.most(name)) for name, amount in limits.items()]
        return all(wanted <= most + _SLACK for wanted, most in bounds)

    def over_their_bounds(self) -> set[str]:
        """Those who hold more than they may, as when a quota or a limit has been lowered."""
        found = {
            submitter
            for submitter in self._ledger.held
            if any(branch.held > branch.most + _SLACK for branch in self.path(submitter))
        }
        for name, holders in self._ledger.limits.items():
            if sum(holders.values()) > self._rules.limits.most(name) + _SLACK:
                found.update(holders)
        return found

    def fork(self, one: str, other: str) -> tuple[Branch, Branch]:
        """The branches at which two different submitters part."""
        pairs = zip(self.path(one), self.path(other), strict=False)
        return next((ours, theirs) for ours, theirs in pairs if ours is not theirs)

    def is_ahead(self, one: str, other: str, returned: float = 0.0) -> bool:
        """Whether the next slot would go to `one`, if the other had given so much back."""
        ours, theirs = self.fork(one, other)
        return ours.fullness() < theirs.fullness(0.5 - returned)

    def may_evict(self, one: str, wanted: float, other: str, lost: float) -> bool:
        """Whether the exchange brings both clearly closer to their shares."""
        ours, theirs = self.fork(one, other)
        return ours.fullness(wanted / 2) * _MARGIN < theirs.fullness(-lost / 2)

    def may_reserve(self, one: str, wanted: float, other: str, *, is_first: bool) -> bool:
        """A job that is larger than a submitter's share still runs, as often as that allows."""
        ours, theirs = self.fork(one, other)
        if ours.fullness(wanted / 2) <= theirs.fullness(-min(wanted, theirs.held) / 2):
            return True
        if ours.is_group:
            return ours.entitled > 0 and (is_first or ours.fullness(wanted) <= 1)
        return is_first and ours.entitled * _MARGIN >= theirs.entitled

    def _full(self, branch: Branch, weight: float) -> Obstacle:
        holders = [each for each in self._ledger.held if branch in self.path(each)]
        use = _use(branch.held, weight, branch.most)
        if branch.is_group:
            cause, reason = Cause.QUOTA, f"group {branch.name} has a quota of"
        else:
            cause, reason = Cause.CEILING, f"{branch.name} has a ceiling of"
        return Obstacle(cause, f"{reason} {branch.most:g}, {use}", holders, weight)


def _use(held: float, wanted: float, most: float) -> str:
    if wanted > most + _SLACK:
        return f"and {NEVER_FITS} {wanted:g}"
    if held + _SLACK >= most:
        return "all in use"
    return f"with {held:g} in use, and the job needs {wanted:g}"


def _tree(groups: Mapping[str, Group], capacity: float) -> dict[str, list[Branch]]:
    """A group's own submitters are one more branch of it, entitled to what its subgroups leave."""
    children = defaultdict(list)
    for key, group in groups.items():
        children[key.rpartition(".")[0] or NO_GROUP].append((key, group))
    paths = {}
    pending: list[tuple[str, float, list[Branch]]] = [(NO_GROUP, capacity, [])]
    while pending:
        parent, quota, above = pending.pop()
        fixed = sum(group.quota for _, group in children[parent] if not group.is_dynamic)
        left = divided = max(0.0, quota - fixed)
        for key, group in children[parent]:
            own = round(group.quota * divided if group.is_dynamic else group.quota, 6)
            left -= own * group.is_dynamic
            branch = Branch(group.name, own, most=inf if group.accepts_surplus else own)
            pending.append((key, own, [*above, branch]))
        name = above[-1].name if above else NO_GROUP
        paths[parent] = [*above, Branch(name, max(0.0, round(left, 6)))]
    return paths


@dataclass
class _Fork:
    submitter: str | None = None
    line: list[tuple[float, str, Branch, "_Fork"]] = field(default_factory=list)


def take_turns(shares: Shares, submitters: Iterable[str], serve: Callable[[str], bool]) -> None:
    """Serve whoever is next, again and again. If `serve` gives False, they have no more turns."""
    root, forks = _Fork(), dict[Branch, _Fork]()
    for submitter in submitters:
        fork = root
        for branch in shares.path(submitter):
            if branch not in forks:
                forks[branch] = _Fork(None if branch.is_group else submitter)
                heapq.heappush(fork.line, (branch.fullness(), branch.name, branch, forks[branch]))
            fork = forks[branch]

    def serve_next(fork: _Fork) -> bool:
        if fork.submitter is not None:
            return serve(fork.submitter)
        _, name, branch, first = fork.line[0]
        if serve_next(first):
            heapq.heapreplace(fork.line, (branch.fullness(), name, branch, first))
        else:
            heapq.heappop(fork.line)
        return bool(fork.line)

    while root.line:
        serve_next(root)
