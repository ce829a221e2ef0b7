"""The daemons that are attached to the collector, each by its one stream."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Iterator

import structlog

from kuntur._daemon.figures import counts
from kuntur._errors import KunturError
from kuntur._job.submitters import submitter_of
from kuntur._job.waiting import WAIT_TYPE
from kuntur._rpc import tables
from kuntur._rpc.feed import AdKey, Feed, apply_change
from kuntur._rpc.identity import Identity
from kuntur._rpc.streams import (
    HEARTBEAT_SECONDS,
    SILENT_BEATS,
    Conversation,
    check_greeting,
    greeting,
)
from kuntur.classad._ad import Ad
from kuntur.classad._rows import Row
from kuntur.daemons.collector.clock import AwakeClock
from kuntur.daemons.collector.listing import Listing, own_lifetime
from kuntur.daemons.collector.lost import Departure, Lost
from kuntur.daemons.collector.readings import vouched
from kuntur.daemons.collector.rights import Rights
from kuntur.v1.collector_pb2 import (
    AdChange,
    Answer,
    Attachment,
    Instruction,
    Mail,
    MatchOutcome,
    Notice,
    Reading,
    Report,
)
from kuntur.v1.common_pb2 import Trust

log = structlog.get_logger()

# A daemon's ads are given at least this, as a busy machine may delay a heartbeat by a second.
SHORTEST_LIFETIME = 2.0
_BEATS_PER_LIFETIME = 3
# No lifetime keeps a daemon's ads through a longer silence.
LONGEST_SILENCE = 11.0
# A stream that ends after this much silence has ended because of it.
_SUSPECT_SILENCE = HEARTBEAT_SECONDS * (SILENT_BEATS - 1.5)
_MAX_WAITING_MAIL = 100_000
_MAIL_PER_NOTICE = 500
_TYPES_IN_LANES = ("demand", WAIT_TYPE)


class Switchboard:
    def __init__(self, clock: AwakeClock, lifetime: float) -> None:
        self.clock = clock
        self.lifetime = lifetime
        self.listing = Listing(self._changed)
        self.lost = Lost()
        self.trust: Trust | None = None
        self.mailboxes: dict[str, Attached] = {}
        # Streams that ended while we were recovering from a stall. Their ads are still listed.
        self.awaited: dict[str, Attached] = {}
        self.watchers: dict[str, set[Attached]] = {}

    def set_lifetime(self, seconds: float) -> None:
        """Change the lifetime of ads that have none of their own."""
        self.lifetime = seconds
        for stream in self.mailboxes.values():
            stream.heard_at = self.clock.now()
            stream.wake()

    def expire(self) -> Iterator[None]:
        """Unlist the ads that have had their time, a step for each."""
        now = self.clock.now()
        yield from self.listing.expire(now)
        yield from self.lost.listing.expire(now)

    def tick(self) -> None:
        """Unlist the daemons that have had their time."""
        now = self.clock.now()
        if self.clock.is_recovering():
            return
        while self.awaited:
            _, stream = self.awaited.popitem()
            stream.depart(Departure("closed", "it did not return after the collector stalled"))
        for stream in [each for each in self.mailboxes.values() if each.has_expired(now)]:
            if (lifetime := stream.lifetime) <= LONGEST_SILENCE:
                stream.depart(Departure("lifetime", f"its lifetime of {lifetime:g} s ran out"))
            stream.leave()

    def negotiators(self) -> list[str]:
        """Their mailboxes."""
        return [mailbox for mailbox in self.mailboxes if mailbox.startswith("negotiator/")]

    def lane(self, key: AdKey) -> str:
        """One submitter's thousands of shapes must not hold up the news of anyone else's."""
        if key.type == "demand" and (ad := self.listing.get(key)):
            return submitter_of(ad)
        return key.type if key.type in _TYPES_IN_LANES else ""

    def _changed(self, key: AdKey) -> None:
        for watcher in self.watchers.get(key.type, ()):
            watcher.feed.mark(key, self.lane(key))
            watcher.wake()


class Attached(Conversation[Report, Notice]):
    def __init__(self, board: Switchboard, caller: Identity, attachment: Attachment) -> None:
        super().__init__(attachment.mailbox)
        check_greeting(attachment.greeting)
        self._rights = Rights(caller, attachment)
        kind, _, name = self.peer.partition("/")
        self._startd = name if kind == "startd" else ""
        self.feed = Feed(board.listing.get)
        self.incarnation = attachment.incarnation
        self.capabilities = frozenset(attachment.greeting.capabilities)
        self.heard_at = board.clock.now()
        self.has_departed = False
        self.readings = [Reading(daemon=kind, name=name, version=attachment.greeting.version[:100])]
        self._board = board
        self._watch = list(attachment.watch)
        self._reads_tables = tables.CAPABILITY in self.capabilities
        self._ads: dict[AdKey, Ad] = {}
        self._lifetimes: dict[AdKey, float] = {}
        self._shortest_lifetime = 0.0
        self._granted = 0.0
        self._mail: deque[Mail] = deque(maxlen=_MAX_WAITING_MAIL)
        self._questions: dict[str, asyncio.Future[Answer | None]] = {}
        self._sequence = 0
        self._greeted = False
        self._has_listed = False
        self._trust: Trust | None = None

    @property
    def lifetime(self) -> float:
        """A daemon's ads go together, when the shortest of their lifetimes ends."""
        return max(self._shortest_lifetime or self._board.lifetime, SHORTEST_LIFETIME)

    def has_expired(self, now: float) -> bool:
        return now - self.heard_at >= min(self.lifetime, LONGEST_SILENCE) and bool(self._ads)

    def join(self) -> None:
        """Take the mailbox from any earlier stream, whose ads go and whose reports mean nothing."""
        board = self._board
        if earlier := board.mailboxes.get(self.peer) or board.awaited.pop(self.peer, None):
            earlier._unlist()
            earlier.leave()
        board.mailboxes[self.peer] = self
        self.heard_at = board.clock.now()
        for ad_type in self._watch:
            board.watchers.setdefault(ad_type, set()).add(self)
            if ad_type in _TYPES_IN_LANES:
                for key in board.listing.keys(ad_type):
                    self.feed.mark(key, board.lane(key))
            else:
                self.feed.mark_all(board.listing.keys(ad_type))

    def leave(self) -> None:
        """End the stream, if that has not been done."""
        board = self._board
        if board.mailboxes.get(self.peer) is not self:
            return
        del board.mailboxes[self.peer]
        self.hang_up()
        for ad_type in self._watch:
            board.watchers[ad_type].discard(self)
        for question in self._questions.values():
            if not question.done():
                question.set_result(None)
        while self._mail:
            self._bounce(self._mail.popleft())
        if board.clock.is_recovering() and not self.has_departed:
            board.awaited[self.peer] = self
        elif (silence := board.clock.now() - self.heard_at) >= _SUSPECT_SILENCE:
            self.depart(Departure("silence", f"it was silent for {silence:.0f} s"))
        else:
            self.depart(Departure("closed", "its connection closed"))

    def depart(self, why: Departure) -> None:
        """Unlist the daemon's ads, and keep the first reason that is given."""
        if self._startd and self._has_listed and not self.has_departed:
            now = self._board.clock.now()
            self._board.lost.record(self._startd, why, self._ads.values(), now - self.heard_at, now)
            counts[f"departures:{why.cause}"] += 1
            log.info("a startd has left", startd=self._startd, cause=why.cause, reason=why.reason)
        self._unlist()

    def prompt(self) -> None:
        """Have the daemon report now, as it does on any grant."""
        self._granted = 0.0
        self.wake()

    async def ask(self, instruction: Instruction, seconds: float) -> Answer | None:
        """None if the stream or the time ends first. The instruction is given its id here."""
        instruction.id = os.urandom(8).hex()
        question = self._questions[instruction.id] = asyncio.Future[Answer | None]()
        self._deliver(Mail(recipient=self.peer, sender="collector", instruction=instruction))
        try:
            return await asyncio.wait_for(question, seconds)
        except TimeoutError:
            return None
        finally:
            del self._questions[instruction.id]

    def receive(self, message: Report) -> None:
        if self._board.mailboxes.get(self.peer) is not self:
            return
        self._sequence += 1
        if message.sequence != self._sequence:
            raise KunturError(f"report {message.sequence} came in place of {self._sequence}")
        self.heard_at = self._board.clock.now()
        if message.changes and not self.has_departed:
            for change in message.changes:
                self._apply(change)
            self._shortest_lifetime = min(self._lifetimes.values(), default=0.0)
            if self._heartbeat_seconds() != self._granted:
                self.wake()
        if message.HasField("readings"):
            self.readings = vouched(self.peer, message.readings) or self.readings
        if message.farewell:
            self.depart(Departure("farewell", message.farewell))
        for mail in message.mail:
            self._route(mail)

    def compose(self) -> Notice:
        wholes: list[Row] | None = [] if self._reads_tables else None
        notice = Notice(changes=self.feed.next_page(wholes))
        if wholes:
            notice.wholes.CopyFrom(tables.table_page(wholes))
        if not self._greeted:
            notice.greeting.CopyFrom(greeting())
            self._greeted = True
        elif self._board.trust:
            # Either clock may be set meanwhile, and a ticket lasts only seconds.
            notice.greeting.time = time.time()
        if (trust := self._board.trust) and trust is not self._trust:
            self._trust = trust
            notice.trust.signing_keys.extend(trust.signing_keys)
            notice.trust.revoked.extend(trust.revoked if self._rights.sees_revocations else ())
        if (seconds := self._heartbeat_seconds()) != self._granted:
            notice.heartbeat_seconds = self._granted = seconds
        if not self.feed.behind:
            waiting = min(len(self._mail), _MAIL_PER_NOTICE)
            notice.mail.extend(self._mail.popleft() for _ in range(waiting))
        if self.feed.behind or self._mail:
            self.wake()
        return notice

    def _heartbeat_seconds(self) -> float:
        return min(HEARTBEAT_SECONDS, self.lifetime / _BEATS_PER_LIFETIME)

    def _apply(self, change: AdChange) -> None:
        self._rights.check_change(change)
        key = apply_change(self._ads, change)
        self._lifetimes.pop(key, None)
        if (ad := self._ads.get(key)) is None:
            self._board.listing.disown(key, self)
            return
        self._rights.check_ad(change, ad)
        if key.type != "demand":  # That stands for jobs, and must have only their names.
            ad.update(Mailbox=self.peer, LastHeardFrom=int(time.time()))
            if lifetime := own_lifetime(ad):
                self._lifetimes[key] = lifetime
        self._board.listing.put_owned(key, ad, self)
        if self._startd and not self._has_listed:
            self._board.lost.forget(self._startd)
        self._has_listed = True

    def _unlist(self) -> None:
        self.has_departed = True
        for key in self._ads:
            self._board.listing.disown(key, self)
        self._ads.clear()

    def _route(self, mail: Mail) -> None:
        if mail.HasField("answer"):
            if (question := self._questions.get(mail.answer.id)) and not question.done():
                question.set_result(mail.answer)
            return
        self._rights.check_mail(mail)
        mail.sender = self.peer
        if recipient := self._board.mailboxes.get(mail.recipient):
            recipient._deliver(mail)
        else:
            self._bounce(mail)

    def _deliver(self, mail: Mail) -> None:
        self._mail.append(mail)
        self.wake()

    def _bounce(self, mail: Mail) -> None:
        """Refuse a match that cannot be delivered, so that its jobs need not wait for it."""
        if mail.HasField("match") and (sender := self._board.mailboxes.get(mail.sender)):
            outcome = MatchOutcome(id=mail.match.id, refusal="the startd is not attached")
            sender._deliver(Mail(recipient=mail.sender, sender=mail.recipient, outcome=outcome))
