"""The schedd's end of file transfer. Only a job's live attempt gets or gives a file."""

import asyncio
from collections.abc import Callable
from functools import partial

from kuntur._config.knobs import ScheddSettings
from kuntur._daemon.waiting import off_loop
from kuntur._job.states import JobId
from kuntur._rpc.identity import Identity
from kuntur._rpc.problems import Denied, Unreachable
from kuntur._rpc.server import Call
from kuntur._transfer.files import UserFiles, failure
from kuntur._transfer.packing import Packer, Source
from kuntur._transfer.plan import KEPT, Plan
from kuntur._transfer.unpacking import Destination, Unpacker
from kuntur.daemons.schedd.dispatcher import Dispatcher, startd_of
from kuntur.daemons.schedd.kept import KeptFiles
from kuntur.daemons.schedd.queue import Job, Queue
from kuntur.v1.execution_pb2 import Attempt, Delivered, FileBatch, OutputBatch


class FileService:
    def __init__(self, dispatcher: Dispatcher, settings: ScheddSettings) -> None:
        self._dispatcher = dispatcher
        self._kept = KeptFiles(settings.spool / "kept")
        self._keeping: set[str] = set()
        self._uploads = asyncio.Semaphore(settings.max_concurrent_uploads)
        self._downloads = asyncio.Semaphore(settings.max_concurrent_downloads)
        self._delivering: set[JobId] = set()

    async def take_stock(self, queue: Queue) -> None:
        self._keeping = await off_loop(self._kept.take_stock, {str(job.id) for job in queue})

    def notice(self, job: Job) -> None:
        if job.gone and str(job.id) in self._keeping:
            self._keeping.remove(str(job.id))
            asyncio.get_running_loop().run_in_executor(None, self._kept.drop, job.id)

    async def fetch_input(self, attempt: Attempt, call: Call[Attempt, FileBatch]) -> None:
        job = self._job(attempt, call.caller)
        sources = Plan(job.ad).inputs()
        if str(job.id) in self._keeping and (kept := await off_loop(self._kept.latest, job.id)):
            sources.append(Source(kept, root=KEPT))
        packer = Packer(UserFiles(), sources, strict=True)
        try:
            async with self._uploads:
                while batch := await off_loop(packer.next_batch):
                    await call.write(batch)
        finally:
            packer.close()

    async def deliver_output(self, call: Call[OutputBatch, Delivered]) -> Delivered:
        first = await call.read()
        if first is None:
            return Delivered()
        job = self._job(first.attempt, call.caller)
        if job.id in self._delivering:
            raise Unreachable("an earlier delivery for this job is still under way")
        self._delivering.add(job.id)
        try:
            async with self._downloads:
                if first.intermediate:
                    await self._keep(job, first, call)
                else:
                    await self._receive(job, first, call, Plan(job.ad).place_output)
        finally:
            self._delivering.remove(job.id)
        return Delivered()

    async def _keep(self, job: Job, first: OutputBatch, call: Call[OutputBatch, Delivered]) -> None:
        try:
            await off_loop(self._kept.begin, job.id)
            self._keeping.add(str(job.id))
            await self._receive(job, first, call, partial(self._kept.place, job.id))
            await off_loop(self._kept.complete, job.id)
        except OSError as error:
            raise failure("keep", "the job's files in SPOOL", error) from None

    async def _receive(
        self,
        job: Job,
        first: OutputBatch,
        call: Call[OutputBatch, Delivered],
        place: Callable[[str, tuple[str, ...]], Destination],
    ) -> None:
        # The draft has one name for each try, so that one left by a crash is soon replaced.
        draft = f".kuntur-{first.attempt.queue}-{job.id}"
        check = partial(self._job, first.attempt, call.caller)
        unpacker = Unpacker(UserFiles(), place, draft=draft, check=check)
        try:
            batch: OutputBatch | None = first
            while batch and not batch.last:
                await off_loop(unpacker.feed, batch.files)
                batch = await call.read()
            if batch is None:
                raise Unreachable("the delivery was cut off")
            await off_loop(unpacker.finish)
        finally:
            unpacker.close()

    def _job(self, attempt: Attempt, caller: Identity) -> Job:
        if job := self._dispatcher.current(attempt):
            caller.check_may_be(startd_of(job.host or ""))
            return job
        raise Denied(f"run {attempt.number} of job {attempt.cluster}.{attempt.proc} is over")
