"""A long-lived stream between daemons: one reader, one writer, and heartbeats both ways."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from random import uniform
from typing import Any, Generic, TypeVar

import grpc

from kuntur._errors import KunturError
from kuntur._rpc.problems import Unreachable, from_status
from kuntur._version import VERSION
from kuntur.v1.common_pb2 import Greeting

In = TypeVar("In")
Out = TypeVar("Out")

PROTOCOL = 1
# The capability of a startd that answers a Summons.
VISITS = "visits"
HEARTBEAT_SECONDS = 3.0
# Silence is counted in our own beats and not by the clock, so a stall of ours blames nobody.
SILENT_BEATS = 4
# A peer that talks, and reads nothing, is given this long.
STUCK_BEATS = 20


class Conversation(ABC, Generic[In, Out]):
    """One end of a stream. Whatever is waiting when the writer comes free shares a message."""

    def __init__(self, peer: str) -> None:
        self.peer = peer
        self._due = asyncio.Event()
        self._over = asyncio.Event()
        self._alarm: asyncio.TimerHandle | None = None
        self._silent_beats = self._unwritten_beats = 0
        self._is_writing = False
        self.finishing = False

    @abstractmethod
    def receive(self, message: In) -> None:
        """Act on a message. A KunturError ends the stream."""

    @abstractmethod
    def compose(self) -> Out:
        """The next message: an empty one is a heartbeat. Call `wake` if more is left."""

    def beat(self) -> None:
        """It is time for a heartbeat."""
        self.wake()

    def wake(self) -> None:
        self._due.set()

    def wake_within(self, seconds: float) -> None:
        """For news that nobody waits on: it rides with the next message, if one comes in time."""
        if self._alarm is None:
            self._alarm = asyncio.get_running_loop().call_later(seconds, self.wake)

    def hang_up(self) -> None:
        self._over.set()

    def finish(self) -> None:
        """As the calling end, send all that is waiting, and then let the peer hang up."""
        self.finishing = True
        self.wake()

    async def run(
        self, read: Callable[[], Awaitable[In | None]], write: Callable[[Out], Awaitable[None]]
    ) -> None:
        """Return when either end hangs up. Raise Unreachable on a break or a silence."""
        self.wake()
        work = (self._read(read), self._write(write), self._beat(), self._over.wait())
        tasks = [asyncio.create_task(each) for each in work]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                if task.done():
                    task.result()
        except grpc.aio.AioRpcError as failure:
            raise from_status(failure, self.peer) from None
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            # A task's error leads back to this frame. That cycle would hold the call, and so keep
            # its connection open until the next full garbage collection.
            del tasks, task

    async def dial(self, call: grpc.aio.StreamStreamCall[Out, In]) -> None:
        """Run as the calling end."""

        async def read() -> In | None:
            message: Any = await call.read()
            return None if message is grpc.aio.EOF else message

        async def write(message: Out) -> None:
            await call.write(message)
            if self.finishing and not self._due.is_set():
                await call.done_writing()

        try:
            await self.run(read, write)
        finally:
            call.cancel()

    async def _read(self, read: Callable[[], Awaitable[In | None]]) -> None:
        while (message := await read()) is not None and not self._over.is_set():
            self._silent_beats = 0
            self.receive(message)

    async def _write(self, write: Callable[[Out], Awaitable[None]]) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            if self._alarm:
                self._alarm.cancel()
                self._alarm = None
            message = self.compose()
            try:
                self._is_writing = True
                await write(message)
                self._is_writing, self._unwritten_beats = False, 0
            except (asyncio.InvalidStateError, grpc.aio.BaseError, grpc.aio.AioRpcError):
                # The call has ended, and it is the reader that learns why.
                await self._over.wait()

    async def _beat(self) -> None:
        # Or streams that opened together would beat together for ever.
        await asyncio.sleep(uniform(0, HEARTBEAT_SECONDS))
        self.beat()
        while self._silent_beats < SILENT_BEATS:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            self._silent_beats += 1
            self._unwritten_beats += self._is_writing
            if self._unwritten_beats > STUCK_BEATS:
                raise Unreachable(f"the {self.peer} has stopped reading")
            self.beat()
        raise Unreachable(f"the {self.peer} has fallen silent")


def greeting(*capabilities: str) -> Greeting:
    return Greeting(version=VERSION, protocol=PROTOCOL, capabilities=capabilities, time=time.time())


def check_greeting(theirs: Greeting) -> None:
    if theirs.protocol != PROTOCOL:
        ours, other = f"Kuntur {VERSION}", f"Kuntur {theirs.version[:40] or 'of no stated version'}"
        raise KunturError(
            f"{ours} speaks protocol {PROTOCOL}, and its peer, {other}, speaks {theirs.protocol}",
            remedy=f"upgrade the host that has {ours if theirs.protocol > PROTOCOL else other}",
        )


def redial_delays() -> Iterator[float]:
    """Waits between tries, spread so that a pool's startds do not all return at once."""
    delay = 0.05
    while True:
        yield uniform(delay / 2, delay)
        delay = min(delay * 1.5, 2.0)
