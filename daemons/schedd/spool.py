"""The room that spooled files take: whose it is, how much they may have, and clearing it."""

import asyncio
import errno
import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress

import structlog

from kuntur._config.knobs import ScheddSettings
from kuntur._daemon.waiting import is_set_within, off_loop
from kuntur._errors import TransferError
from kuntur._job.states import JobId
from kuntur._transfer.files import UserFiles
from kuntur.daemons.schedd.journal import Journal
from kuntur.daemons.schedd.queue import Job, Queue
from kuntur.daemons.schedd.spool_layout import LOG_OWNER, ClusterFolder
from kuntur.v1.execution_pb2 import FileBatch

log = structlog.get_logger()

# What a file, folder or link counts for besides its data.
ENTRY_BYTES = 4096
# The queue is on the same disk, and the schedd cannot go on without room for it.
_SPARE_BYTES = 100 << 20
_SWEEP_SECONDS = 60.0


def cost(batch: FileBatch) -> int:
    return sum(len(each.data) + ENTRY_BYTES * each.HasField("header") for each in batch.pieces)


class Spool:
    """A `part` is a job's outputs, by its proc, or with None the cluster's inputs."""

    def __init__(
        self, queue: Queue, journal: Journal, settings: Callable[[], ScheddSettings]
    ) -> None:
        self._queue = queue
        self._journal = journal
        self._settings = settings
        # The reserved clusters whose inputs have all arrived.
        self.stocked: set[int] = set()
        self._owners: dict[int, str] = {}
        self._parts: defaultdict[int, Counter[int | None]] = defaultdict(Counter)
        self._totals: Counter[str] = Counter()
        self._left: list[JobId] = []
        self._due = asyncio.Event()

    def folder(self, cluster: int) -> ClusterFolder:
        return ClusterFolder(self._queue.spool, cluster)

    async def take_stock(self) -> None:
        for cluster in await self._sweep():
            folder = self.folder(cluster)
            holder = self._queue.clusters.get(cluster) or self._queue.reservations.get(cluster)
            if holder is None:
                continue
            await off_loop(_remove, folder.incoming)
            await self.measure(holder.owner, cluster, None)
            if cluster in self._queue.reservations and await off_loop(os.path.isdir, folder.inputs):
                self.stocked.add(cluster)
            for proc in await off_loop(_numbers_in, folder.all_outputs):
                if self._queue.get(JobId(cluster, proc)):
                    await self.measure(holder.owner, cluster, proc)
                else:
                    await off_loop(_remove, folder.outputs(proc))

    def charge(self, owner: str, cluster: int, part: int | None, size: int) -> None:
        """Raise unless there is room for so much more."""
        most = self._settings().max_spool_mb_per_owner
        if self._totals[owner] + size > most << 20:
            raise TransferError(
                f"one owner may have {most} MB of spooled files, and {owner} would have more",
                errno.EDQUOT,
                remedy="fetch or remove earlier jobs, send less, or raise MAX_SPOOL_MB_PER_OWNER",
            )
        if shutil.disk_usage(self._queue.spool).free < size + _SPARE_BYTES:
            raise TransferError(
                "the disk of the schedd's SPOOL is full",
                errno.ENOSPC,
                remedy="fetch or remove earlier jobs, or ask the pool's admin for room",
            )
        self._add(owner, cluster, part, size)

    async def measure(self, owner: str, cluster: int, part: int | None) -> None:
        """Replace what was charged by what is there."""
        folder = self.folder(cluster)
        size = await off_loop(_size, folder.inputs if part is None else folder.outputs(part))
        self._add(owner, cluster, part, size - self._parts[cluster][part])

    async def clear_inputs(self, owner: str, cluster: int) -> None:
        self.stocked.discard(cluster)
        await off_loop(_remove, self.folder(cluster).path)
        await self.measure(owner, cluster, None)

    def abandon(self, owner: str, submit_key: str) -> None:
        """A submit was refused, so what it has sent need not wait for its reservations to lapse."""
        for cluster in list(self.stocked):
            if self._queue.is_reserved(cluster, owner, submit_key):
                self._queue.unreserve(cluster)
                self._forget(cluster)
                self._due.set()

    def notice(self, job: Job) -> None:
        if job.gone and job.cluster.is_spooled:
            self._left.append(job.id)
            self._due.set()

    async def run(self) -> None:
        while True:
            await is_set_within(self._due, _SWEEP_SECONDS)
            self._due.clear()
            await self._sweep()

    async def _sweep(self) -> set[int]:
        """Return the clusters that keep their folders."""
        queue = self._queue
        found = await off_loop(_numbers_in, queue.spool) | self._parts.keys()
        stale = found - queue.clusters.keys() - queue.reservations.keys()
        left, self._left = self._left, []
        if stale or left:
            # A crash must not bring back a job without its files, nor a last event its folder.
            await self._journal.logged(LOG_OWNER, patiently=True)
        for cluster in stale:
            self._forget(cluster)
            await off_loop(_remove, self.folder(cluster).path)
        for cluster, proc in left:
            if size := self._parts.get(cluster, Counter())[proc]:
                self._add(self._owners[cluster], cluster, proc, -size)
                await off_loop(_remove, self.folder(cluster).outputs(proc))
        return found - stale

    def _add(self, owner: str, cluster: int, part: int | None, size: int) -> None:
        self._owners[cluster] = owner
        self._parts[cluster][part] += size
        self._totals[owner] += size

    def _forget(self, cluster: int) -> None:
        self.stocked.discard(cluster)
        self._totals[self._owners.pop(cluster, "")] -= self._parts.pop(cluster, Counter()).total()


def _numbers_in(folder: str) -> set[int]:
    try:
        return {int(name) for name in os.listdir(folder) if name.isdecimal()}
    except OSError:
        return set()


def _size(folder: str) -> int:
    total = 0
    for parent, folders, files in os.walk(folder):
        total += ENTRY_BYTES * (len(folders) + len(files))
        for name in files:
            with suppress(OSError):
                total += os.lstat(f"{parent}/{name}").st_size
    return total


def _remove(folder: str) -> None:
    try:
        UserFiles().remove_tree(folder)
    except (OSError, RecursionError) as error:
        log.error("spooled files were left behind", path=folder, reason=str(error))
