"""A daemon's hold on the process that moves a job's http, https and file URLs."""

import asyncio
import errno
import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from io import FileIO
from typing import Any

from kuntur._errors import TransferError
from kuntur._execute.errands import Errands
from kuntur._execute.process import Process, path_to
from kuntur._processes import ending, python_environment
from kuntur._urls.messages import Move, Moved, Setup

_WHO = "the process that moves it"
_COMMAND = (sys.executable, "-P", "-m", "kuntur._urls")
# An answer may have a URL and a header in it.
_LONGEST_ANSWER = 8 << 20


class Mover:
    def __init__(
        self,
        errands: Errands,
        process: Process,
        orders: asyncio.WriteTransport,
        answers: asyncio.StreamReader,
    ) -> None:
        self._errands = errands
        self._process = process
        self._orders = orders
        self._answers = answers

    def send(self, message: Setup | Move) -> None:
        self._orders.write(json.dumps(message).encode() + b"\n")

    async def move(self, move: Move) -> Moved:
        self.send(move)
        answer = asyncio.create_task(self._answers.readline())
        either: list[asyncio.Future[Any]] = [answer, self._process.end]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not answer.done():
                status = self._errands.status(self._process, _WHO)
                raise TransferError(f"{_WHO} {ending(status)}", errno.EIO)
        finally:
            answer.cancel()
        moved = Moved(*json.loads(answer.result()))
        if moved.problem:
            raise TransferError(moved.problem, moved.number)
        return moved


@asynccontextmanager
async def mover_for(errands: Errands, setup: Setup) -> AsyncIterator[Mover]:
    """URLs go to it down a pipe, since anyone can read a command line."""
    loop, answers = asyncio.get_running_loop(), asyncio.StreamReader(_LONGEST_ANSWER)
    async with AsyncExitStack() as stack:
        (its_input, our_output), (our_input, its_output) = _pipe(stack), _pipe(stack)
        orders, _ = await loop.connect_write_pipe(asyncio.Protocol, our_output)
        stack.callback(orders.abort)
        protocol = asyncio.StreamReaderProtocol(answers)
        reading, _ = await loop.connect_read_pipe(lambda: protocol, our_input)
        stack.callback(reading.close)
        streams = path_to(its_input.fileno()), path_to(its_output.fileno()), os.devnull
        running = errands.run(_COMMAND, python_environment(), streams)
        mover = Mover(errands, await stack.enter_async_context(running), orders, answers)
        mover.send(setup)
        yield mover


def _pipe(stack: AsyncExitStack) -> tuple[FileIO, FileIO]:
    read, write = os.pipe()
    return stack.enter_context(FileIO(read)), stack.enter_context(FileIO(write, "w"))
