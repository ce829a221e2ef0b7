"""Running a runtime's own command, as the daemon's user."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

_PATIENCE_SECONDS = 120.0


class Done(NamedTuple):
    succeeded: bool
    output: bytes
    errors: bytes


async def run(*words: str, feed: bytes = b"", seconds: float = _PATIENCE_SECONDS) -> Done:
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(*words, stdin=pipe, stdout=pipe, stderr=pipe)
    except (OSError, ValueError) as error:
        return Done(False, b"", str(error).encode())
    try:
        async with asyncio.timeout(seconds):
            output, errors = await process.communicate(feed)
    except TimeoutError:
        return Done(False, b"", f"no answer came in {seconds:.0f} s".encode())
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    return Done(process.returncode == 0, output, errors)
