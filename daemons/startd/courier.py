"""The channel that carries files between this startd and one schedd."""

import asyncio
from contextlib import suppress

import grpc

from kuntur._rpc.channels import Credentials, async_channel
from kuntur._rpc.problems import Unreachable, from_status
from kuntur._transfer.packing import Packer
from kuntur._transfer.threads import close_files, on_files
from kuntur._transfer.unpacking import Unpacker
from kuntur.v1.execution_pb2 import Attempt, OutputBatch
from kuntur.v1.execution_pb2_grpc import ExecutionStub


class FileChannel:
    def __init__(self, address: str, credentials: Credentials) -> None:
        self.address = address
        self._credentials = credentials
        self._channel = async_channel(address, credentials)
        self._stub = ExecutionStub(self._channel)

    async def fetch(self, attempt: Attempt, unpacker: Unpacker) -> None:
        call = self._stub.FetchInput(attempt, metadata=self._credentials.metadata)
        try:
            async for batch in call:
                await on_files(unpacker.files, unpacker.feed, batch)
            await close_files(unpacker.files, unpacker.finish)
        except grpc.aio.AioRpcError as failure:
            raise from_status(failure, "schedd") from None
        finally:
            call.cancel()

    async def deliver(self, attempt: Attempt, packer: Packer, *, intermediate: bool) -> None:
        call = self._stub.DeliverOutput(metadata=self._credentials.metadata)
        try:
            # If the schedd ends the call early, it is the reply that says why.
            with suppress(asyncio.InvalidStateError, grpc.aio.AioRpcError):
                batch = OutputBatch(attempt=attempt, intermediate=intermediate)
                while files := await on_files(packer.files, packer.next_batch):
                    batch.files.CopyFrom(files)
                    await call.write(batch)
                    batch = OutputBatch()
                batch.last = True
                await call.write(batch)
                await call.done_writing()
            await call
        except grpc.aio.AioRpcError as failure:
            if failure.code() == grpc.StatusCode.UNAUTHENTICATED:
                # The pool's keys may be changing. That must not cost a finished job its output.
                raise Unreachable(failure.details() or "") from None
            raise from_status(failure, "schedd") from None
        finally:
            call.cancel()
            await close_files(packer.files, packer.close)
