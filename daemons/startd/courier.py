"""Carrying files between this startd and one schedd: as a parcel if they fit, or else by a call."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import grpc

from kuntur._rpc.channels import Credentials, async_channel
from kuntur._rpc.problems import Unreachable, from_status
from kuntur._transfer.packing import Packer
from kuntur._transfer.threads import close_files, on_files
from kuntur._transfer.unpacking import Unpacker
from kuntur.daemons.startd.parcels import Parcels
from kuntur.v1.execution_pb2 import Attempt, FileBatch, InputRequest, OutputBatch, Parcel
from kuntur.v1.execution_pb2_grpc import ExecutionStub

if TYPE_CHECKING:
    from kuntur.v1.execution_pb2_grpc import ExecutionAsyncStub


class Courier:
    def __init__(
        self, address: Callable[[], str], credentials: Credentials, parcels: Parcels
    ) -> None:
        self._address = address
        self._credentials = credentials
        self._parcels = parcels
        self._dialled: tuple[str, grpc.aio.Channel, ExecutionAsyncStub] | None = None

    def forget_channel(self) -> None:
        """The schedd's name may have a new address, which gRPC would not look up for 30 s."""
        self._dialled = None

    async def fetch(
        self, attempt: Attempt, unpacker: Unpacker, *, withhold_from: int = 0, only: bytes = b""
    ) -> None:
        if not only and (receipt := await self._parcels.send(Parcel(fetch=attempt))).done:
            await on_files(unpacker.files, unpacker.feed_last, receipt.inputs)
            return
        request = InputRequest(withhold_from=withhold_from, only=only)
        request.MergeFromString(attempt.SerializeToString())
        call = self._stub().FetchInput(request, metadata=self._credentials.metadata)
        try:
            async for batch in call:
                await on_files(unpacker.files, unpacker.feed, batch)
            await on_files(unpacker.files, unpacker.finish)
        except grpc.aio.AioRpcError as failure:
            raise from_status(failure, "schedd") from None
        finally:
            call.cancel()

    async def deliver(self, attempt: Attempt, packer: Packer, *, intermediate: bool) -> None:
        try:
            files = await on_files(packer.files, packer.next_batch) or FileBatch()
            first = OutputBatch(attempt=attempt, intermediate=intermediate, files=files)
            if packer.is_parcel(files):
                parcel = Parcel(deliver=first)
                parcel.deliver.last = True
                if (await self._parcels.send(parcel)).done:
                    return
            await self._deliver_by_call(first, packer)
        finally:
            await close_files(packer)

    async def _deliver_by_call(self, first: OutputBatch, packer: Packer) -> None:
        call = self._stub().DeliverOutput(metadata=self._credentials.metadata)
        try:
            # If the schedd ends the call early, it is the reply that says why.
            with suppress(asyncio.InvalidStateError, grpc.aio.AioRpcError):
                await call.write(first)
                while files := await on_files(packer.files, packer.next_batch):
                    await call.write(OutputBatch(files=files))
                await call.write(OutputBatch(last=True))
                await call.done_writing()
            await call
        except grpc.aio.AioRpcError as failure:
            if failure.code() == grpc.StatusCode.UNAUTHENTICATED:
                # The pool's keys may be changing. That must not cost a finished job its output.
                raise Unreachable(failure.details() or "") from None
            raise from_status(failure, "schedd") from None
        finally:
            call.cancel()

    def _stub(self) -> "ExecutionAsyncStub":
        address = self._address()
        if self._dialled is None or self._dialled[0] != address:
            channel = async_channel(address, self._credentials)
            self._dialled = address, channel, ExecutionStub(channel)
        return self._dialled[2]
