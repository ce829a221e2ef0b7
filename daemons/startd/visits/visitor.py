"""A job's owner, as its startd hears them through the schedd."""

import asyncio
from typing import Any

import grpc

from kuntur.v1.visits_pb2 import HostMessage, VisitorMessage

PIECE_BYTES = 1 << 16


class Visitor:
    def __init__(self, call: grpc.aio.StreamStreamCall[HostMessage, VisitorMessage]) -> None:
        self._call = call
        self._writing = asyncio.Lock()

    async def tell(self, message: HostMessage) -> None:
        async with self._writing:
            await self._call.write(message)

    async def listen(self) -> VisitorMessage:
        # Cancelling a read would cancel the whole call.
        reading = asyncio.ensure_future(self._call.read())
        reading.add_done_callback(lambda done: done.cancelled() or done.exception())
        message: Any = await asyncio.shield(reading)
        if not isinstance(message, VisitorMessage):
            raise EOFError
        return message
