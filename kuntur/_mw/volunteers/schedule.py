"""Who gets which task and when. It does no I/O, and is told the time.

docs/volunteer-scheduling.md gives the rules.
"""

from collections import defaultdict
from collections.abc import Iterable, Set
from itertools import islice
from math import inf

from kuntur._mw.volunteers import records
from kuntur._mw.volunteers.backlog import Backlog
from kuntur._mw.volunteers.hand_over import Chooser
from kuntur._mw.volunteers.records import (
    Accepted,
    Answer,
    Changes,
    Copy,
    Event,
    Failed,
    HandOver,
    Host,
    Policy,
    Rules,
)
from kuntur._mw.volunteers.roster import MAX_CORES, Roster, bounded
from kuntur._mw.volunteers.tally import Tally

MAX_REASON_LENGTH = 1000
# After an outage much falls due at once, and the rest can wait for the next tick.
MAX_SILENCES_IN_A_TICK = 200
MAX_ALARMS_IN_A_TICK = 2000
# After a restart, stored copies wait for their tasks for this long after the first task, or the
# last that had copies. Meanwhile their hosts cannot fetch their inputs, and have no room for more.
UNCLAIMED_SECONDS = 600.0


class Schedule:
    def __init__(
        self, rules: Rules, hosts: Iterable[Host], copies: Iterable[Copy], now: float
    ) -> None:
        self._rules = rules
        self._roster = Roster(rules, hosts)
        self._backlog = Backlog(rules, self._roster)
        self._chooser = Chooser(rules, self._backlog, now)
        self._tallies = self._backlog.tallies
        self.hosts = self._roster.hosts
        self.copies: dict[str, Copy] = {}
        self._held: defaultdict[int, dict[str, Copy]] = defaultdict(dict)
        self._in_pool = 0
        self._events: list[Event] = []
        self._changed: dict[str, Copy] = {}
        self._dropped: list[str] = []
        for copy in copies:
            self._enter(self._tallies.setdefault(copy.task, Tally(copy.task)), copy)
        # Nobody could call while the project was down, so silence is counted from now.
        for number in self._held:
            host = self.hosts[number]
            self._roster.hear(host, 1, now, crowd=0 if host.is_trusted else len(self._held))
        for tally in self._tallies.values():
            self._backlog.file(tally, now)
        self._unclaimed = list(self._tallies.values())
        self._unclaimed_until = inf

    @property
    def estimated_seconds(self) -> float:
        return self._roster.elapsed.value

    def new_host(self, account: str, is_trusted: bool, now: float) -> Host:
        """An account that has its fill of hosts is given the one that has been silent longest."""
        return self._roster.new_host(account, is_trusted, now)

    def add(self, task: str, now: float) -> None:
        if not self._tallies and self._roster.is_anyone_present():
            self._chooser.note_work(now)  # they were idle only for want of tasks
        tally = self._tallies.setdefault(task, Tally(task))
        if tally.is_added:
            return
        tally.is_added = tally.is_open = True
        self._backlog.note_added(now)
        if tally.copies or self._unclaimed_until == inf:
            self._unclaimed_until = now + UNCLAIMED_SECONDS
        if tally.copies:
            self._review(tally, now)
        else:
            self._backlog.file_fresh(tally)

    def withdraw(self, task: str, now: float) -> None:
        if (tally := self._tallies.pop(task, None)) is None:
            return
        tally.is_open = False
        self._in_pool -= tally.handed_over is not None
        tally.handed_over = None
        for copy in tally.copies:
            self._drop(copy, tally)
        self._backlog.file(tally, now)

    def report(
        self, host: Host, name: str, digest: str | None, elapsed: float, now: float, why: str = ""
    ) -> None:
        """With no digest, the copy failed. A name that this host does not hold is ignored."""
        if (copy := self._held[host.id].get(name)) is None:
            return
        if digest is not None:
            copy.digest = digest
            self._move(copy, records.RETURNED)
            self._roster.note_return(host, copy, elapsed, now)
        elif copy.state == records.LATE:
            # A client gives up what it has not started by the deadline: no fault of the task's.
            self._move(copy, records.EXPIRED)
        else:
            copy.why = why[:MAX_REASON_LENGTH]
            self._move(copy, records.FAILED)
            host.failed += 1
            self._roster.note_setback(host, now)
        self._review(self._tallies[copy.task], now)

    def contact(
        self,
        host: Host,
        now: float,
        *,
        held: Set[str],
        cores: int,
        wanted_seconds: float,
        wanted_cores: float,
    ) -> Answer:
        """Answer a request, once its reports are in."""
        cores = max(1, int(bounded(cores, MAX_CORES)))
        was_silent = not self._roster.is_present(host)
        interval = self._roster.hear(host, cores, now)
        in_hand = self._held[host.id]
        for copy in list(in_hand.values()):
            if copy.name not in held:
                self._lose(copy, host, now)
            elif was_silent:
                self._backlog.file(self._tallies[copy.task], now)
        abort = sorted(name for name in held if name not in in_hand)
        portion = self._roster.portion(host, len(in_hand), cores, wanted_seconds, wanted_cores, now)
        offers = self._backlog.offers(host, now)
        send = [self._issue(tally, host, now) for tally in islice(offers, portion)]
        room = min(portion - len(send), self._roster.at_once(host, cores) - len(in_hand))
        spares = self._backlog.spares(host, now)
        send += [self._issue(tally, host, now) for tally in islice(spares, max(0, room))]
        return Answer(send, abort, interval)

    def tick(self, now: float) -> None:
        for host in islice(self._roster.take_silent(now), MAX_SILENCES_IN_A_TICK):
            for copy in self._held[host.id].values():
                self._backlog.file(self._tallies[copy.task], now)
        for task in islice(self._backlog.alarms.take_up_to(now), MAX_ALARMS_IN_A_TICK):
            self._expire(self._tallies[task], now)
        while self._unclaimed and now >= self._unclaimed_until:
            if not (tally := self._unclaimed.pop()).is_added and tally.copies:
                self.withdraw(tally.task, now)
        if self._backlog.under_way:
            self._chooser.note_work(now)
        if self._rules.policy is Policy.HAND_OVER:
            room = max(0, self._rules.pool_workers - self._in_pool)
            for tally in islice(self._chooser.most_at_risk(now), room):
                self._hand_over(tally, now)
                self._backlog.file(tally, now)

    def take_events(self) -> list[Event]:
        events, self._events = self._events, []
        return events

    def take_changes(self) -> Changes:
        """What must be committed before a reply is sent."""
        hosts = list(self._roster.changed.values())
        changes = Changes(hosts, list(self._changed.values()), self._dropped)
        self._roster.changed, self._changed, self._dropped = {}, {}, []
        return changes

    def _review(self, tally: Tally, now: float) -> None:
        quorum = self._rules.quorum
        if tally.is_open:
            if winner := tally.winner(quorum, self.hosts):
                self._accept(tally, winner, now)
            elif reason := tally.why_hopeless(quorum):
                if self._rules.pool_workers:
                    self._hand_over(tally, now)
                elif not tally.having(records.OUT):
                    tally.is_open = False
                    self._events.append(Failed(tally.task, reason))
        self._backlog.file(tally, now)

    def _accept(self, tally: Tally, winner: Copy, now: float) -> None:
        for copy in tally.copies:
            host = self.hosts[copy.host]
            if copy.state == records.RETURNED and copy.digest == winner.digest:
                self._roster.note_good(host)
            elif copy.state == records.RETURNED:
                host.wrong += 1
                self._roster.note_setback(host, now)
            if copy is not winner:
                self._drop(copy, tally)
        self._move(winner, records.ACCEPTED)
        tally.is_open = False
        self._events.append(Accepted(tally.task, winner))

    def _hand_over(self, tally: Tally, now: float) -> None:
        if tally.handed_over is None:
            tally.handed_over = now
            self._in_pool += 1
            self._events.append(HandOver(tally.task))

    def _expire(self, tally: Tally, now: float) -> None:
        for copy in tally.having(records.OUT):
            if now >= copy.deadline:
                self._move(copy, records.LATE)
                self.hosts[copy.host].lost += 1
                self._roster.note_setback(self.hosts[copy.host], now)
        self._review(tally, now)

    def _lose(self, copy: Copy, host: Host, now: float) -> None:
        tally = self._tallies[copy.task]
        if copy.state == records.LATE:
            self._move(copy, records.EXPIRED)
        else:
            self._drop(copy, tally)
            host.lost += 1
            self._roster.note_setback(host, now)
        self._review(tally, now)

    def _issue(self, tally: Tally, host: Host, now: float) -> Copy:
        host.sent += 1
        # The time keeps names apart even if the project's records are lost.
        name = f"c{host.id}_{host.sent}_{abs(int(now)):x}"
        copy = Copy(name, tally.task, host.id, now, now + self._rules.deadline_seconds)
        self._enter(tally, copy)
        self._changed[name] = copy
        self._roster.changed[host.id] = host
        self._backlog.file(tally, now)
        return copy

    def _enter(self, tally: Tally, copy: Copy) -> None:
        tally.copies += (copy,)
        self.copies[copy.name] = copy
        self._count(copy, 1)

    def _move(self, copy: Copy, state: str) -> None:
        self._count(copy, -1)
        copy.state = state
        self._count(copy, 1)
        self._changed[copy.name] = copy

    def _drop(self, copy: Copy, tally: Tally) -> None:
        self._count(copy, -1)
        tally.copies = tuple(other for other in tally.copies if other is not copy)
        del self.copies[copy.name]
        self._changed.pop(copy.name, None)
        self._dropped.append(copy.name)

    def _count(self, copy: Copy, step: int) -> None:
        if copy.state == records.OUT:
            self._roster.accounts[self.hosts[copy.host].account].out += step
        if copy.is_held and step > 0:
            self._held[copy.host][copy.name] = copy
        elif copy.is_held:
            del self._held[copy.host][copy.name]
