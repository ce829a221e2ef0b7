"""Where a daemon runs its jobs."""

import glob
import os
from pathlib import Path
from typing import NamedTuple

import structlog

from kuntur._daemon.waiting import off_loop
from kuntur._execute.launcher import Launcher
from kuntur._transfer.files import UserFiles

log = structlog.get_logger()


class Site(NamedTuple):
    launcher: Launcher
    # Each scratch directory's path starts with this, and no other daemon's does.
    scratch_prefix: str

    @classmethod
    async def take_over(cls, tag: int, execute: Path) -> "Site":
        """Clear away the processes and sandboxes that the daemon's last life left."""
        await off_loop(lambda: execute.mkdir(mode=0o700, parents=True, exist_ok=True))
        prefix = os.path.join(await off_loop(execute.resolve), f"dir_{tag:010x}_")
        site = cls(Launcher(tag), prefix)
        await site.clear()
        return site

    async def clear(self) -> None:
        await self.launcher.sweep()
        for leftover in await off_loop(glob.glob, f"{glob.escape(self.scratch_prefix)}*"):
            await remove_sandbox(leftover)


async def remove_sandbox(path: str) -> None:
    try:
        await off_loop(UserFiles().remove_tree, path)
    except (OSError, RecursionError) as error:
        log.error("a sandbox was left behind", path=path, reason=str(error))
