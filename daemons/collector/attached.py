"""The daemons that are attached to the collector, each by its one stream."""

import asyncio
import time
from collections import deque

from kuntur._errors import KunturError
from kuntur._rpc.feed import AdKey, Feed, apply_change
from kuntur._rpc.identity import Identity, Role
from kuntur._rpc.problems import Denied
from kuntur._rpc.streams import Conversation, check_greeting, greeting
from kuntur.classad._ad import Ad
from kuntur.daemons.collector.listing import Listing
from kuntur.v1.collector_pb2 import Answer, Attachment, Instruction, Mail, Notice, Report

_MAX_WAITING_MAIL = 100_000
_MAIL_PER_NOTICE = 500


class Switchboard:
    def __init__(self) -> None:
        self.listing = Listing(self._changed)
        self.mailboxes: dict[str, Attached] = {}
        self.watchers: dict[str, set[Attached]] = {}

    def _changed(self, key: AdKey) -> None:
        for watcher in self.watchers.get(key.type, ()):
            watcher.feed.mark(key)
            watcher.wake()


class Attached(Conversation[Report, Notice]):
    def __init__(self, board: Switchboard, caller: Identity, attachment: Attachment) -> None:
        super().__init__(attachment.mailbox)
        check_greeting(attachment.greeting)
        self._is_daemon = Role.DAEMON in caller.roles
        if not self._is_daemon and (attachment.watch or not self.peer.startswith("startd/")):
            raise Denied("an execute node may attach only as a startd, and may watch nothing")
        self.feed = Feed(board.listing.get)
        self._board = board
        self._watch = list(attachment.watch)
        self._ads: dict[AdKey, Ad] = {}
        self._mail: deque[Mail] = deque(maxlen=_MAX_WAITING_MAIL)
        self._questions: dict[str, asyncio.Future[Answer | None]] = {}
        self._sequence = 0
        self._greeted = False

    def join(self) -> None:
        board = self._board
        if earlier := board.mailboxes.get(self.peer):
            earlier.hang_up()
        board.mailboxes[self.peer] = self
        for ad_type in self._watch:
            board.watchers.setdefault(ad_type, set()).add(self)
            for key in board.listing.keys(ad_type):
                self.feed.mark(key)

    def leave(self) -> None:
        board = self._board
        if board.mailboxes.get(self.peer) is self:
            del board.mailboxes[self.peer]
        for ad_type in self._watch:
            board.watchers[ad_type].discard(self)
        for key in self._ads:
            board.listing.disown(key, self)
        for question in self._questions.values():
            if not question.done():
                question.set_result(None)

    async def ask(self, instruction: Instruction) -> Answer | None:
        """None if the stream ends first."""
        self._questions[instruction.id] = question = asyncio.get_running_loop().create_future()
        self._mail.append(Mail(recipient=self.peer, sender="collector", instruction=instruction))
        self.wake()
        try:
            return await question
        finally:
            del self._questions[instruction.id]

    def receive(self, message: Report) -> None:
        self._sequence += 1
        if message.sequence != self._sequence:
            raise KunturError(f"report {message.sequence} came in place of {self._sequence}")
        if message.farewell:
            for key in self._ads:
                self._board.listing.disown(key, self)
        for change in () if message.farewell else message.changes:
            if not self._is_daemon and change.type != "machine":
                raise Denied("an execute node may advertise only its slots")
            key = apply_change(self._ads, change)
            if ad := self._ads.get(key):
                if key.type != "demand":  # That stands for jobs, and must have only their names.
                    ad.update(Mailbox=self.peer, LastHeardFrom=int(time.time()))
                self._board.listing.put_owned(key, ad, self)
            else:
                self._board.listing.disown(key, self)
        for mail in message.mail:
            if mail.HasField("answer"):
                if (question := self._questions.get(mail.answer.id)) and not question.done():
                    question.set_result(mail.answer)
                continue
            if not self._is_daemon and not mail.HasField("outcome"):
                raise Denied("an execute node may send only the outcomes of matches")
            mail.sender = self.peer
            if recipient := self._board.mailboxes.get(mail.recipient):
                recipient._mail.append(mail)
                recipient.wake()

    def compose(self) -> Notice:
        notice = Notice(changes=self.feed.next_page())
        if not self._greeted:
            notice.greeting.CopyFrom(greeting())
            self._greeted = True
        if not self.feed.behind:
            waiting = min(len(self._mail), _MAIL_PER_NOTICE)
            notice.mail.extend(self._mail.popleft() for _ in range(waiting))
        if self.feed.behind or self._mail:
            self.wake()
        return notice
