"""Fetching a run's inputs from its schedd."""

from kuntur._execute.cache import InputCache
from kuntur._execute.returns import Courier
from kuntur._execute.sandbox import Sandbox
from kuntur._transfer.threads import close_files
from kuntur.v1.execution_pb2 import Ended


async def fetch_inputs(
    courier: Courier, schedd: str, ended: Ended, sandbox: Sandbox, cache: InputCache | None
) -> None:
    unpacker = sandbox.unpacker()
    try:
        await courier.fetch(ended.attempt, unpacker)
    finally:
        ended.usage.bytes_in = unpacker.bytes
        await close_files(unpacker)
