"""Waiting on the event loop, for a thread or for an event."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar, TypeVarTuple

Args = TypeVarTuple("Args")
Result = TypeVar("Result")


async def off_loop(work: Callable[[*Args], Result], *args: *Args) -> Result:
    """Like asyncio.to_thread, but when cancelled it waits for the work, so nothing races it."""
    return await to_the_end(asyncio.get_running_loop().run_in_executor(None, work, *args))


async def to_the_end(work: Awaitable[Result]) -> Result:
    """A cancellation is passed on only once the work is done."""
    future = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.gather(future, return_exceptions=True)
        raise


async def is_set_within(event: asyncio.Event, seconds: float | None) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def any_is_set(*events: asyncio.Event) -> None:
    await until_first(*(event.wait() for event in events))


async def until_first(*work: Coroutine[Any, Any, object]) -> None:
    """Run each until one returns or raises, and cancel the others."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
