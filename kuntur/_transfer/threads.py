"""Waiting for work on a user's files, so that one who makes it hang holds up nobody else."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from kuntur._daemon.waiting import off_loop, to_the_end
from kuntur._transfer.files import UserFiles

Args = TypeVarTuple("Args")
Result = TypeVar("Result")


async def on_files(files: UserFiles, work: Callable[[*Args], Result], *args: *Args) -> Result:
    return await (on_own_thread if files.may_hang else off_loop)(work, *args)


async def close_files(files: UserFiles, close: Callable[[], None]) -> None:
    """Even closing waits for the file system, but a personal pool saves the thread."""
    if files.may_hang:
        await on_own_thread(close)
    else:
        close()


async def on_own_thread(work: Callable[[*Args], Result], *args: *Args) -> Result:
    """Like `off_loop`, but it takes none of the few threads that all users share."""
    thread = ThreadPoolExecutor(1)
    future = asyncio.wrap_future(thread.submit(work, *args))
    thread.shutdown(wait=False)
    return await to_the_end(future)
