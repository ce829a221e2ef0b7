"""Commands whose output is read as text, as in `include command :`."""

import os
import shlex
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from kuntur._errors import KunturError
from kuntur._text import MAX_FILE_BYTES, decode, excerpt

TIMEOUT_SECONDS = 300


def command_output(command: str, folder: Path, environ: Mapping[str, str]) -> str:
    """Run a command in `folder`, with no shell, and return what it prints."""
    with tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                shlex.split(command) or [""],
                cwd=folder,
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                process_group=0,
            )
        except (OSError, ValueError) as error:
            raise KunturError(
                f"the command {excerpt(command)} cannot be run "
                f"({getattr(error, 'strerror', error)})",
                remedy="check its path, its quotes and its execute permission",
            ) from None
        output, problem = _collect(process)
        if problem:
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - 4096))
            last_line = os.fsdecode(errors.read()).strip().rpartition("\n")[2]
            said = f" and said {excerpt(last_line, 200)}" if last_line else ""
            raise KunturError(
                f"the command {excerpt(command)} {problem}{said}", remedy="try it in a shell"
            )
    return decode(output)


def _collect(process: "subprocess.Popen[bytes]") -> tuple[bytes, str]:
    """The output, and what went wrong, if anything did."""

    def kill() -> None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    def expire() -> None:
        expired.set()
        kill()

    expired = threading.Event()
    timer = threading.Timer(TIMEOUT_SECONDS, expire)
    with process:
        assert process.stdout
        timer.start()
        try:
            output = process.stdout.read(MAX_FILE_BYTES + 1)
            if len(output) > MAX_FILE_BYTES:
                return b"", f"printed more than {MAX_FILE_BYTES >> 20} MB"
            status = process.wait()
        finally:
            timer.cancel()
            if process.returncode is None:
                kill()
    if expired.is_set():
        return b"", f"did not finish in {TIMEOUT_SECONDS} s"
    return output, f"failed with status {status}" if status else ""
