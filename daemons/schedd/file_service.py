"""The schedd's end of file transfer. Only a job's live attempt gets or gives a file."""

import asyncio
import os

from kuntur._config.knobs import ScheddSettings
from kuntur._daemon.waiting import off_loop
from kuntur._job.states import JobId
from kuntur._rpc.problems import Denied, Unreachable
from kuntur._rpc.server import Call
from kuntur._transfer.files import UserFiles
from kuntur._transfer.packing import Packer, Source
from kuntur._transfer.plan import KEPT, Plan
from kuntur._transfer.unpacking import Destination, Unpacker
from kuntur.daemons.schedd.dispatcher import Dispatcher
from kuntur.daemons.schedd.queue import Job, Queue
from kuntur.v1.execution_pb2 import Attempt, Delivered, FileBatch, OutputBatch


class FileService:
    def __init__(self, dispatcher: Dispatcher, settings: ScheddSettings) -> None:
        self._dispatcher = dispatcher
        # A folder for each job whose evicted run left files for the next one.
        self._kept = settings.spool / "evicted"
        self._keeping: set[JobId] = set()
        self._uploads = asyncio.Semaphore(settings.max_concurrent_uploads)
        self._downloads = asyncio.Semaphore(settings.max_concurrent_downloads)
        self._delivering: set[JobId] = set()

    async def take_stock(self, queue: Queue) -> None:
        """Find the kept files, and drop those of jobs that have left the queue."""
        await off_loop(lambda: self._kept.mkdir(mode=0o700, exist_ok=True))
        names = set(await off_loop(os.listdir, self._kept))
        self._keeping = {job.id for job in queue if str(job.id) in names} if names else set()
        for name in names - set(map(str, self._keeping)):
            await off_loop(UserFiles().remove_tree, str(self._kept / name))

    def notice(self, job: Job) -> None:
        if job.gone and job.id in self._keeping:
            self._keeping.remove(job.id)
            folder = str(self._kept / str(job.id))
            asyncio.get_running_loop().run_in_executor(None, UserFiles().remove_tree, folder)

    async def fetch_input(self, attempt: Attempt, call: Call[Attempt, FileBatch]) -> None:
        job = self._job(attempt)
        sources = Plan(job.ad).inputs()
        if job.id in self._keeping:
            sources.append(Source(f"{self._kept}/{job.id}", root=KEPT))
        packer = Packer(UserFiles(), sources)
        try:
            async with self._uploads:
                while (batch := await off_loop(packer.next_batch)) and not packer.problems:
                    await call.write(batch)
        finally:
            packer.close()
        if packer.problems:
            raise packer.problems[0]

    async def deliver_output(self, call: Call[OutputBatch, Delivered]) -> Delivered:
        batch = await call.read()
        if batch is None:
            return Delivered()
        job = self._job(batch.attempt)
        if job.id in self._delivering:
            raise Unreachable("an earlier delivery for this job is still under way")
        unpacker = self._unpacker(job, batch)
        self._delivering.add(job.id)
        try:
            async with self._downloads:
                while batch:
                    await off_loop(unpacker.feed, batch.files)
                    batch = await call.read()
                await off_loop(unpacker.finish)
        finally:
            unpacker.close()
            self._delivering.remove(job.id)
        return Delivered()

    def _unpacker(self, job: Job, first: OutputBatch) -> Unpacker:
        attempt, plan = first.attempt, Plan(job.ad)

        def keep(root: str, below: tuple[str, ...]) -> Destination:
            plan.place_output(root, below)  # It refuses what the job did not ask for.
            # Made absolute first, so that no ".." in it can climb.
            inside = os.path.normpath(os.path.join("/", root)).lstrip("/")
            self._keeping.add(job.id)
            os.makedirs(folder := f"{self._kept}/{job.id}", exist_ok=True)
            return Destination(os.path.normpath(f"{folder}/{inside}"), below)

        return Unpacker(
            UserFiles(),
            keep if first.intermediate else plan.place_output,
            # The same for each try, so that one left by a crash is soon replaced.
            draft=f".kuntur-{attempt.queue}-{job.id}",
            check=lambda: self._job(attempt),
        )

    def _job(self, attempt: Attempt) -> Job:
        if job := self._dispatcher.current(attempt):
            return job
        raise Denied(f"run {attempt.number} of job {attempt.cluster}.{attempt.proc} is over")
