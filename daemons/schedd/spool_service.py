"""The RPCs by which users send their jobs' inputs to the spool, and fetch the outputs."""

import asyncio
import errno
import os
import stat
from functools import partial

from kuntur._daemon.pacing import in_turns
from kuntur._daemon.waiting import off_loop
from kuntur._errors import KunturError, TransferError
from kuntur._files import sync_folder
from kuntur._rpc.ads import project, to_wire
from kuntur._rpc.problems import Denied, Unreachable
from kuntur._rpc.server import Call
from kuntur._transfer.files import UserFiles, failure
from kuntur._transfer.packing import Packer
from kuntur._transfer.plan import ATTRIBUTES, STDERR, STDOUT, Plan
from kuntur._transfer.unpacking import Destination, Unpacker
from kuntur._transfer.walking import MAX_DEPTH, Source
from kuntur.daemons.schedd.journal import Journal
from kuntur.daemons.schedd.owners import may_handle
from kuntur.daemons.schedd.privacy import view_for
from kuntur.daemons.schedd.queue import Job, Queue, not_reserved
from kuntur.daemons.schedd.selection import select
from kuntur.daemons.schedd.spool import ENTRY_BYTES, Spool, cost
from kuntur.daemons.schedd.spool_layout import LOG_OWNER, ClusterFolder, stored_name
from kuntur.daemons.schedd.waits import Waits
from kuntur.v1.execution_pb2 import FileBatch
from kuntur.v1.schedd_pb2 import RetrievePage, RetrieveRequest, SpoolPage, SpoolReply

_DESCRIBED = ("ClusterId", "ProcId", "Owner", "JobStatus", *ATTRIBUTES)


class SpoolService:
    def __init__(self, queue: Queue, spool: Spool, waits: Waits, journal: Journal) -> None:
        self._queue = queue
        self._spool = spool
        self._waits = waits
        self._journal = journal
        self._arriving: set[int] = set()

    async def spool(self, call: Call[SpoolPage, SpoolReply]) -> SpoolReply:
        if (first := await call.read()) is None:
            raise KunturError("the upload names no cluster")
        owner, cluster = call.caller.name, first.cluster
        self._check_reserved(owner, first)
        if cluster in self._arriving:
            raise Unreachable("an earlier upload for this cluster is still under way")
        self._arriving.add(cluster)
        try:
            await self._spool.clear_inputs(owner, cluster)
            await self._receive(first, call)
        except BaseException as error:
            if isinstance(error, KunturError) and not isinstance(error, Unreachable):
                self._spool.abandon(owner, first.submit_key)
            await asyncio.shield(self._spool.clear_inputs(owner, cluster))
            raise
        finally:
            self._arriving.remove(cluster)
        self._spool.stocked.add(cluster)
        return SpoolReply()

    async def retrieve(
        self, request: RetrieveRequest, call: Call[RetrieveRequest, RetrievePage]
    ) -> None:
        caller = call.caller
        chosen = await select(self._queue, self._waits, request.selection, view_for(caller))
        spooled = [job for job in chosen if job.cluster.is_spooled]
        jobs = [job for job in spooled if may_handle(caller, job.cluster.owner)]
        if spooled and not jobs:
            raise Denied(f"job {spooled[0].id} is another user's", remedy="ask them, or an admin")
        logs = {}
        async for job in in_turns(jobs):
            if not job.gone:
                await self._send_outputs(job, call)
                if path := job.ad.string("UserLog"):
                    logs[self._spool.folder(job.cluster.id).log(path)] = job.cluster.id, path
        # Last, so that the logs tell of all that the ads did.
        await self._journal.logged(LOG_OWNER)
        for stored, (cluster, path) in logs.items():
            if await off_loop(os.path.exists, stored):
                packer = Packer(UserFiles(), [Source(stored, root=path)], strict=True)
                await _send(packer, call, log_of=cluster)

    def _check_reserved(self, owner: str, first: SpoolPage) -> None:
        if not self._queue.is_reserved(first.cluster, owner, first.submit_key):
            raise not_reserved()

    async def _receive(self, first: SpoolPage, call: Call[SpoolPage, SpoolReply]) -> None:
        owner, folder = call.caller.name, self._spool.folder(first.cluster)
        unpacker = Unpacker(UserFiles(), partial(_place_input, folder), draft=".draft")
        try:
            await off_loop(os.makedirs, folder.incoming)
            page: SpoolPage | None = first
            while page and not page.last:
                self._check_reserved(owner, first)
                size = cost(page.files) + ENTRY_BYTES * len(page.aliases)
                self._spool.charge(owner, folder.cluster, None, size)
                await off_loop(_store, page, folder, unpacker)
                page = await call.read()
            if page is None:
                raise KunturError("the upload ended before its last page")
            await off_loop(unpacker.finish)
            await off_loop(_complete, folder)
        except OSError as error:
            raise failure("keep", "the jobs' files in SPOOL", error) from None
        finally:
            unpacker.close()

    async def _send_outputs(self, job: Job, call: Call[RetrieveRequest, RetrievePage]) -> None:
        await call.write(RetrievePage(job=to_wire(project(job.ad, _DESCRIBED))))
        # A run that may be alive may be writing them.
        if not job.host:
            folder, plan = self._spool.folder(job.cluster.id), Plan(job.ad)
            sources = await off_loop(_outputs, folder, job.id.proc, plan.outputs)
            # A folder that was uploaded is here too, if a remap brought back a file from it.
            await _send(Packer(UserFiles(), sources, strict=True, skips=plan.url_for), call)


async def _send(packer: Packer, call: Call[RetrieveRequest, RetrievePage], log_of: int = 0) -> None:
    try:
        while batch := await off_loop(packer.next_batch):
            await call.write(RetrievePage(files=batch, log_of=log_of))
    finally:
        packer.close()


def _outputs(folder: ClusterFolder, proc: int, listed: list[str] | None) -> list[Source]:
    """Under the names that the startd gave them."""
    roots = dict.fromkeys([STDOUT, STDERR, *(listed or ())])
    sources = [Source(folder.output(proc, root), root) for root in roots]
    if os.path.isdir(top := folder.output(proc, "")):
        sources += [Source(f"{top}/{name}", below=name) for name in sorted(os.listdir(top))]
    return [source for source in sources if os.path.exists(source.path)]


def _place_input(folder: ClusterFolder, root: str, below: tuple[str, ...]) -> Destination:
    base = f"{folder.incoming}/{stored_name(root)}"
    # Each folder must come by itself, so that it is counted.
    if below and (len(below) > MAX_DEPTH or not os.path.isdir(os.path.join(base, *below[:-1]))):
        raise TransferError(f"a file in {root!r} is too deep, or has no folder", errno.EPROTO)
    return Destination(base, below)


def _store(page: SpoolPage, folder: ClusterFolder, unpacker: Unpacker) -> None:
    unpacker.feed(_plain(page.files))
    for alias in page.aliases:
        os.symlink(stored_name(alias.same_as), f"{folder.incoming}/{stored_name(alias.path)}")


def _plain(batch: FileBatch) -> FileBatch:
    """With no file that has a hole, or that the schedd could not read back."""
    for piece in batch.pieces:
        if piece.HasField("header"):
            piece.header.ClearField("offset")
            piece.header.mode |= stat.S_IRUSR
    return batch


def _complete(folder: ClusterFolder) -> None:
    os.rename(folder.incoming, folder.inputs)
    for path in (folder.inputs, folder.path, folder.spool):
        sync_folder(path)
