"""Where a daemon runs its jobs."""

import glob
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import structlog

from kuntur._daemon.waiting import off_loop
from kuntur._errors import TransferError
from kuntur._execute.launcher import Launcher
from kuntur._execute.users import JobUsers
from kuntur._transfer.files import UserFiles
from kuntur._transfer.others import files_of_folder, let_users_through
from kuntur._transfer.threads import on_files

if TYPE_CHECKING:
    from kuntur._execute.cache import InputCache
    from kuntur._execute.gpu_load import GpuLoad
    from kuntur._execute.schemes import Schemes

log = structlog.get_logger()


class Site(NamedTuple):
    launcher: Launcher
    # Each scratch directory's path starts with this, and no other daemon's does.
    scratch_prefix: str
    # With none, jobs run as the daemon's own user.
    users: JobUsers | None = None
    # A schedd gives its own jobs no files and no GPUs, and so has none of these.
    schemes: "Schemes | None" = None
    cache: "InputCache | None" = None
    gpu_load: "GpuLoad | None" = None

    @classmethod
    async def take_over(cls, tag: int, execute: Path, users: JobUsers | None = None) -> "Site":
        """Clear away the processes and sandboxes that the daemon's last life left."""
        await off_loop(lambda: execute.mkdir(mode=0o700, parents=True, exist_ok=True))
        if users:
            await off_loop(let_users_through, execute)
        prefix = os.path.join(await off_loop(execute.resolve), f"dir_{tag:010x}_")
        site = cls(Launcher(tag), prefix, users)
        await site.clear()
        return site

    async def clear(self) -> None:
        await self.launcher.sweep()
        for leftover in await off_loop(glob.glob, f"{glob.escape(self.scratch_prefix)}*"):
            with suppress(FileNotFoundError):
                files = await off_loop(files_of_folder, leftover) if self.users else UserFiles()
                await remove_sandbox(files, leftover)


async def remove_sandbox(files: UserFiles, path: str) -> None:
    try:
        await on_files(files, files.remove_granted, path)
    except (OSError, RecursionError, TransferError) as error:
        log.error("a sandbox was left behind", path=path, reason=str(error))
