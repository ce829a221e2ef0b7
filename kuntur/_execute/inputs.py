"""Fetching a run's inputs from its schedd: the small ones at once, and large ones by the cache."""

import errno
import os
from functools import partial

from kuntur._errors import TransferError
from kuntur._execute.cache import InputCache, Key, Target
from kuntur._execute.returns import Courier
from kuntur._execute.sandbox import Sandbox
from kuntur._transfer.threads import close_files
from kuntur.v1.execution_pb2 import Ended, FileHeader, FileVersion

# A smaller file is not worth a call of its own.
LARGE_BYTES = 1 << 20


async def fetch_inputs(
    courier: Courier, schedd: str, ended: Ended, sandbox: Sandbox, cache: InputCache | None
) -> None:
    async def fetch(*, withhold_from: int = 0, only: bytes = b"") -> dict[str, FileHeader]:
        unpacker = sandbox.unpacker()
        try:
            await courier.fetch(ended.attempt, unpacker, withhold_from=withhold_from, only=only)
        finally:
            ended.usage.bytes_in += unpacker.bytes
            await close_files(unpacker)
        return unpacker.versioned

    async def download(path: str, header: FileHeader, known: str) -> str | None:
        if known == _text(header.version):
            return None
        if not (arrived := (await fetch(only=header.path)).get(path)):
            cause = f"the input {os.fsdecode(header.path)} went away as it was being sent"
            raise TransferError(cause, errno.ENOENT)
        return _text(arrived.version)

    if not cache or cache.most_bytes() < LARGE_BYTES:
        await fetch()
        return
    job = sandbox.plan.job
    for path, header in (await fetch(withhold_from=LARGE_BYTES)).items():
        await cache.make_room(header.version.size)
        if header.version.size > cache.most_bytes():
            await download(path, header, "")
            continue
        key = Key(schedd, job.string("User"), header.version.identity)
        target = Target(sandbox.files, path, header.mode & 0o777, job.string("GlobalJobId"))
        is_lone = header.version.is_for_a_lone_job
        await cache.obtain(key, target, partial(download, path, header), is_lone=is_lone)


def _text(version: FileVersion) -> str:
    return f"{version.identity} {version.stamp}"
