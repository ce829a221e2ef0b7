"""Sending a run's files back: its streams while it runs, and its outputs when it ends."""

import asyncio
import errno
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

import structlog

from kuntur._errors import KunturError, TransferError
from kuntur._execute import reasons
from kuntur._execute.errands import Interrupted
from kuntur._execute.sandbox import Sandbox
from kuntur._job.states import HoldCode
from kuntur._job.words import file_list
from kuntur._rpc.problems import Unreachable
from kuntur._rpc.streams import redial_delays
from kuntur._transfer.packing import Packer
from kuntur._transfer.plan import STDERR, STDOUT
from kuntur._transfer.threads import on_files
from kuntur._transfer.unpacking import Unpacker
from kuntur._transfer.walking import Source
from kuntur.classad._ad import Ad
from kuntur.v1.execution_pb2 import Attempt, Ended, Usage

if TYPE_CHECKING:
    from kuntur._execute.urls import UrlTransfers

log = structlog.get_logger()

# How long a result waits in its sandbox for a schedd that is out of reach.
_KEEP_SECONDS = 24 * 3600


class Courier(Protocol):
    """Carries files. Each call raises Unreachable if it is worth trying again."""

    async def fetch(
        self, attempt: Attempt, unpacker: Unpacker, *, withhold_from: int = 0, only: bytes = b""
    ) -> None:
        """See InputRequest."""

    async def deliver(self, attempt: Attempt, packer: Packer, *, intermediate: bool) -> None: ...


class Returns:
    def __init__(
        self,
        courier: Courier | None,
        attempt: Attempt,
        job: Ad,
        sandbox: Sandbox,
        usage: Usage,
        urls: "UrlTransfers | None" = None,
    ) -> None:
        self._urls = urls
        self._courier = courier
        self._attempt = attempt
        self._sandbox = sandbox
        self._usage = usage
        self._keeps_on_eviction = job.string("WhenToTransferOutput").upper() == "ON_EXIT_OR_EVICT"
        listed = job.string("TransferCheckpoint")
        self._checkpointed = file_list(listed) if "TransferCheckpoint" in job else None
        wishes = {STDOUT: "StreamOut", STDERR: "StreamErr"}
        # How much of each streamed file the schedd has.
        self._streamed = {name: 0 for name, wish in wishes.items() if job.boolean(wish)}
        self._streaming: asyncio.Task[None] | None = None

    def stream(self) -> None:
        """Send what the job has written since the last call, unless that is still under way."""
        idle = self._streaming is None or self._streaming.done()
        if self._courier and self._streamed and idle:
            self._streaming = asyncio.create_task(self._stream(self._courier))

    async def checkpoint(self) -> TransferError | None:
        """Have the schedd keep the job's state. If it is out of reach, the last one stands."""
        if not self._courier:
            return None
        if self._streaming:
            await self._streaming  # The schedd takes one delivery at a time.
        try:
            packer = self._sandbox.packer(
                await on_files(self._sandbox.files, self._sandbox.state, self._checkpointed),
                strict=True,
            )
            await self._courier.deliver(self._attempt, packer, intermediate=True)
        except TransferError as error:
            return error
        except KunturError as error:
            job = self._sandbox.plan.job.string("GlobalJobId")
            log.warning("a checkpoint did not reach the schedd", job=job, reason=str(error))
            return None
        self._usage.bytes_out += packer.bytes
        return None

    async def finish(
        self, ended: Ended, on_delay: Callable[[], None], *, vacated: bool, held: bool
    ) -> None:
        """Return what the run has earned, and turn any trouble with that into a hold."""
        if self._streaming:
            await self._streaming
        sandbox, exited = self._sandbox, ended.HasField("exit")
        problems: list[KunturError] = []
        try:
            if self._courier or (exited and sandbox.plan.outputs):
                sources = await on_files(sandbox.files, self._gather, exited, problems)
                if self._urls and exited:
                    # First, while the job has its slot: a wait for the schedd gives that up.
                    exited = await self._upload(self._urls, sources, ended, problems)
                elif self._urls and (vacated or held):
                    # Any other run may have a successor already, whose streams it would replace.
                    await self._urls.store_last_words(sources)
                if self._urls and not exited:
                    sources = await on_files(sandbox.files, self._gather, exited, problems)
                problems += await self._send(sources, on_delay)
            if self._courier and vacated and not exited and self._keeps_on_eviction:
                state = await on_files(sandbox.files, sandbox.state, self._checkpointed)
                await self._send(state, on_delay, intermediate=True)
        except Unreachable:
            ended.ClearField("exit")
            ended.interruption = "its schedd stayed out of reach"
            return
        except KunturError as error:
            problems.append(error)
        if exited and problems:
            first = problems[0]
            complaint = await on_files(sandbox.files, sandbox.last_complaint)
            reason = reasons.after_crash(ended.exit, complaint, str(first))
            number = first.number if isinstance(first, TransferError) else 0
            ended.hold.CopyFrom(reasons.hold(HoldCode.TRANSFER_OUTPUT_ERROR, number, reason))

    async def _upload(
        self, urls: "UrlTransfers", sources: list[Source], ended: Ended, problems: list[KunturError]
    ) -> bool:
        """Return whether the job's exit still stands."""
        try:
            problems += await urls.store(sources)
        except Interrupted as error:
            ended.ClearField("exit")
            ended.interruption = f"its outputs were not uploaded: {error}"
        return ended.HasField("exit")

    def _gather(self, exited: bool, problems: list[KunturError]) -> list[Source]:
        sandbox = self._sandbox
        if exited and (missing := sandbox.missing_outputs()):
            problems.append(TransferError(reasons.missing(missing), errno.ENOENT))
        if not self._courier:
            return []
        self._usage.disk_kb = sandbox.disk_kb()
        streams, outputs = sandbox.streams(self._streamed), sandbox.outputs()
        return streams + outputs if exited else streams

    async def _stream(self, courier: Courier) -> None:
        for source in await on_files(
            self._sandbox.files, self._sandbox.grown_streams, self._streamed
        ):
            packer = self._sandbox.packer([source])
            # What fails now is sent, or reported, at the end.
            with suppress(KunturError):
                await courier.deliver(self._attempt, packer, intermediate=False)
                self._streamed[source.root] += packer.bytes
                self._usage.bytes_out += packer.bytes

    async def _send(
        self, sources: list[Source], on_delay: Callable[[], None], *, intermediate: bool = False
    ) -> list[TransferError]:
        deadline = time.monotonic() + _KEEP_SECONDS
        delays = redial_delays()
        while sources and self._courier:
            pack = self._sandbox.packer if intermediate else self._sandbox.packer_for_schedd
            packer = pack(sources)
            try:
                await self._courier.deliver(self._attempt, packer, intermediate=intermediate)
            except Unreachable:
                if time.monotonic() > deadline:
                    raise
                on_delay()
                await asyncio.sleep(next(delays))
            else:
                self._usage.bytes_out += packer.bytes
                return packer.problems
        return []
