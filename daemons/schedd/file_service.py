"""The schedd's end of file transfer. Only a job's live attempt gets or gives a file."""

import asyncio
import errno
import os
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

from kuntur._config.knobs import ScheddSettings
from kuntur._daemon.waiting import off_loop
from kuntur._errors import KunturError, TransferError
from kuntur._job.states import JobId
from kuntur._rpc.identity import Identity
from kuntur._rpc.problems import Denied, Unreachable
from kuntur._rpc.server import Call
from kuntur._transfer.files import UserFiles, failure
from kuntur._transfer.packing import Packer
from kuntur._transfer.plan import KEPT, Plan
from kuntur._transfer.threads import close_files, on_files, on_own_thread
from kuntur._transfer.unpacking import Destination, Unpacker
from kuntur._transfer.walking import Source
from kuntur.daemons.schedd.dispatcher import Dispatcher, startd_of
from kuntur.daemons.schedd.kept import KeptFiles
from kuntur.daemons.schedd.owners import Owners
from kuntur.daemons.schedd.queue import Job, Queue
from kuntur.daemons.schedd.spool import Spool, cost
from kuntur.v1.execution_pb2 import (
    Attempt,
    Delivered,
    FileBatch,
    InputRequest,
    OutputBatch,
    Parcel,
    Receipt,
)

_EVERYTHING = InputRequest()


class _Delivery(NamedTuple):
    first: OutputBatch
    read_next: Callable[[], Awaitable[OutputBatch | None]]
    caller: Identity


async def _nothing_more() -> None:
    return None


def _turns(at_once: int) -> defaultdict[UserFiles, asyncio.Semaphore]:
    return defaultdict(partial(asyncio.Semaphore, at_once))


def _only(files: UserFiles, inputs: list[Source], below: str) -> list[Source]:
    """The input that lands there. If several do, the last replaces the others."""
    names = below.split("/")
    if not {"", ".", ".."}.isdisjoint(names) or "\0" in below:
        return []
    for source in reversed(inputs):
        above = source.below.split("/") if source.below else []
        path = os.path.join(source.path, *names[len(above) :])
        if names[: len(above)] == above and files.can(path, os.F_OK):
            return [source._replace(path=path, below=below, versioned_from=0)]
    return []


class FileService:
    def __init__(
        self, dispatcher: Dispatcher, settings: ScheddSettings, owners: Owners, spool: Spool
    ) -> None:
        self._spool = spool
        self._spool_files = UserFiles()
        self._owners = owners
        self._dispatcher = dispatcher
        self._kept = KeptFiles(settings.spool / "kept", kept_apart=owners.kept_apart)
        self._keeping: set[str] = set()
        self._jobs_by_owner: Counter[str] = Counter()
        # Each user has their own turns, which they could otherwise keep from the others for ever.
        self._uploads = _turns(settings.max_concurrent_uploads)
        self._downloads = _turns(settings.max_concurrent_downloads)
        self._dropping: set[asyncio.Task[None]] = set()
        self._delivering: set[JobId] = set()

    async def take_stock(self, queue: Queue) -> None:
        self._jobs_by_owner = queue.sizes
        self._keeping = await off_loop(self._kept.take_stock, {str(job.id) for job in queue})

    def notice(self, job: Job) -> None:
        if job.gone and str(job.id) in self._keeping:
            self._keeping.remove(str(job.id))
            on_thread = on_own_thread if self._owners.kept_apart else off_loop
            self._dropping.add(task := asyncio.create_task(on_thread(self._kept.drop, job.id)))
            task.add_done_callback(self._dropping.discard)

    async def fetch_input(self, request: InputRequest, call: Call[InputRequest, FileBatch]) -> None:
        attempt = Attempt(
            queue=request.queue, cluster=request.cluster, proc=request.proc, number=request.number
        )
        is_lone = self._jobs_by_owner[self._job(attempt, call.caller).cluster.owner] == 1
        async with self._inputs(attempt, call.caller, request) as packer:
            while batch := await on_files(packer.files, packer.next_batch):
                for piece in batch.pieces if is_lone else ():
                    if piece.header.HasField("version"):
                        piece.header.version.is_for_a_lone_job = True
                await call.write(batch)

    async def deliver_output(self, call: Call[OutputBatch, Delivered]) -> Delivered:
        if first := await call.read():
            await self._take(_Delivery(first, call.read, call.caller))
        return Delivered()

    async def answer(self, parcel: Parcel, caller: Identity) -> Receipt:
        """Any trouble is left for the call that the startd makes next to meet, and to explain."""
        with suppress(KunturError):
            if parcel.HasField("deliver"):
                await self._take(_Delivery(parcel.deliver, _nothing_more, caller))
                return Receipt(done=True)
            async with self._inputs(parcel.fetch, caller, _EVERYTHING) as packer:
                batch = await on_files(packer.files, packer.next_batch) or FileBatch()
                if packer.is_parcel(batch):
                    return Receipt(done=True, inputs=batch)
        return Receipt()

    @asynccontextmanager
    async def _inputs(
        self, attempt: Attempt, caller: Identity, request: InputRequest
    ) -> AsyncIterator[Packer]:
        job = self._job(attempt, caller)
        sources = Plan(job.ad).inputs()
        if job.cluster.is_spooled:
            folder = self._spool.folder(job.cluster.id)
            sources = [source._replace(path=folder.input(source.path)) for source in sources]
        files = await self._files_for(job)
        if request.only:
            sources = await on_files(files, _only, files, sources, os.fsdecode(request.only))
        elif large := request.withhold_from:
            sources = [each._replace(versioned_from=large, withholds=True) for each in sources]
        if str(job.id) in self._keeping and not request.only:
            try:
                if kept := await on_files(files, self._kept.latest, files, job.id):
                    sources.append(Source(kept, root=KEPT))
            except OSError as error:
                raise failure("read", "the job's files in SPOOL", error) from None
        packer = Packer(files, sources, strict=True)
        try:
            async with self._uploads[files]:
                yield packer
        finally:
            await close_files(packer)

    async def _take(self, delivery: _Delivery) -> None:
        job = self._job(delivery.first.attempt, delivery.caller)
        if job.id in self._delivering:
            raise Unreachable("an earlier delivery for this job is still under way")
        self._delivering.add(job.id)
        try:
            files = await self._files_for(job)
            async with self._downloads[files]:
                if delivery.first.intermediate:
                    await self._keep(files, job, delivery)
                elif job.cluster.is_spooled:
                    await self._keep_in_spool(files, job, delivery)
                else:
                    await self._receive(files, job, delivery, Plan(job.ad).place_output)
        finally:
            self._delivering.remove(job.id)

    async def _keep(self, files: UserFiles, job: Job, delivery: _Delivery) -> None:
        try:
            await on_files(files, self._kept.begin, files, job.id)
            self._keeping.add(str(job.id))
            await self._receive(files, job, delivery, partial(self._kept.place, job.id))
            await on_files(files, self._kept.complete, files, job.id)
        except OSError as error:
            raise failure("keep", "the job's files in SPOOL", error) from None

    async def _keep_in_spool(self, files: UserFiles, job: Job, delivery: _Delivery) -> None:
        folder, plan = self._spool.folder(job.cluster.id), Plan(job.ad)
        whose = job.cluster.owner, job.id.cluster, job.id.proc

        def place(root: str, below: tuple[str, ...]) -> Destination:
            plan.place_output(root, below)  # It refuses what the job did not ask for.
            return Destination(folder.output(job.id.proc, root), below)

        def charge(batch: FileBatch) -> None:
            self._spool.charge(*whose, cost(batch))

        try:
            await self._receive(files, job, delivery, place, charge)
        finally:
            await self._spool.measure(*whose)
            self._spool.notice(job)

    async def _receive(
        self,
        files: UserFiles,
        job: Job,
        delivery: _Delivery,
        place: Callable[[str, tuple[str, ...]], Destination],
        charge: Callable[[FileBatch], None] = lambda _batch: None,
    ) -> None:
        # The draft has one name for each try, so that one left by a crash is soon replaced.
        draft = f".kuntur-{delivery.first.attempt.queue}-{job.id}"
        check = partial(self._job, delivery.first.attempt, delivery.caller)
        unpacker = Unpacker(files, place, draft=draft, check=check)
        try:
            batch: OutputBatch | None = delivery.first
            while batch and not batch.last:
                charge(batch.files)
                await on_files(files, unpacker.feed, batch.files)
                batch = await delivery.read_next()
            if batch is None:
                raise Unreachable("the delivery was cut off")
            charge(batch.files)
            await on_files(files, unpacker.feed_last, batch.files)
        finally:
            await close_files(unpacker)

    async def _files_for(self, job: Job) -> UserFiles:
        if job.cluster.is_spooled:
            return self._spool_files
        try:
            return await self._owners.files(job.cluster.owner)
        except KunturError as error:
            raise TransferError(error.cause, errno.EPERM, remedy=error.remedy) from None

    def _job(self, attempt: Attempt, caller: Identity) -> Job:
        if job := self._dispatcher.current(attempt):
            caller.check_may_be(startd_of(job.host or ""))
            return job
        raise Denied(f"run {attempt.number} of job {attempt.cluster}.{attempt.proc} is over")
