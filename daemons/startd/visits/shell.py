"""A shell inside a running job, on a terminal or on pipes."""

import asyncio
import os
import signal
import termios
from collections.abc import Callable
from contextlib import ExitStack, suppress
from io import FileIO
from typing import NamedTuple

from kuntur._daemon.waiting import until_first
from kuntur._errors import KunturError
from kuntur._execute.inside import Premises
from kuntur._execute.process import Process, path_to
from kuntur._launcher.messages import Exited, Failed
from kuntur.daemons.startd.visits.visitor import PIECE_BYTES, Visitor
from kuntur.v1.visits_pb2 import Errand, HostMessage, WindowSize

_BEST_SHELL = "command -v bash >/dev/null && exec bash; exec sh"
_LARGEST_WINDOW = 0xFFFF


class _Ends(NamedTuple):
    """One side of a shell's three streams. On a terminal they are all the same."""

    stdin: FileIO
    stdout: FileIO
    stderr: FileIO

    def close(self) -> None:
        for end in self:
            end.close()


async def run_shell(errand: Errand.Shell, premises: Premises, visitor: Visitor) -> int:
    """Return its exit status. If this is cancelled, the shell is hung up on."""
    job, enclosure = premises.start, premises.enclosure
    has_terminal = errand.HasField("terminal")
    ours, theirs = _terminal(errand.terminal) if has_terminal else _pipes()
    with ExitStack() as leaving:
        leaving.callback(ours.close)
        with ExitStack() as unless_started:
            unless_started.callback(theirs.close)
            for mine, its in zip(ours, theirs, strict=True):
                os.set_blocking(mine.fileno(), False)
                if job.ids:
                    os.fchown(its.fileno(), job.ids[0], -1)  # So that it can open /dev/stdout.
            stdin, stdout, stderr = (path_to(end.fileno()) for end in theirs)
            term = {"TERM": errand.term} if has_terminal and errand.term else {}
            start = job._replace(
                serial=enclosure.launcher.new_serial(),
                executable="/bin/sh",
                arguments=["-c", os.fsdecode(errand.command) or _BEST_SHELL],
                environment=job.environment | term,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
            )
            shell = Process(enclosure.launcher, enclosure.guest(start), guest_of=job.serial)
            unless_started.pop_all()
        shell.end.add_done_callback(lambda _end: theirs.close())
        leaving.callback(shell.signal, signal.SIGHUP)
        await until_first(_feed(visitor, ours.stdin), _drain(ours, shell, visitor))
    end = shell.end.result()
    if isinstance(end, Exited):
        return end.status
    why = os.strerror(end.errno) if isinstance(end, Failed) else "its launcher died"
    raise KunturError(f"no shell could run in the job: {why}")


def _terminal(size: WindowSize) -> tuple[_Ends, _Ends]:
    master, slave = (FileIO(end, "r+") for end in os.openpty())
    _resize(master, size)
    return _Ends(master, master, master), _Ends(slave, slave, slave)


def _pipes() -> tuple[_Ends, _Ends]:
    stdin, stdout, stderr = ((FileIO(r), FileIO(w, "w")) for r, w in (os.pipe() for _ in range(3)))
    return _Ends(stdin[1], stdout[0], stderr[0]), _Ends(stdin[0], stdout[1], stderr[1])


def _resize(terminal: FileIO, size: WindowSize) -> None:
    rows, columns = (min(each, _LARGEST_WINDOW) for each in (size.rows, size.columns))
    termios.tcsetwinsize(terminal.fileno(), (rows, columns))


async def _feed(visitor: Visitor, stdin: FileIO) -> None:
    loop, is_terminal = asyncio.get_running_loop(), stdin.isatty()
    while True:
        message = await visitor.listen()
        if is_terminal and message.HasField("resize"):
            _resize(stdin, message.resize)
        unsent = message.input + b"\x04" * (is_terminal and message.end_of_input)
        with suppress(OSError):  # It has stopped reading.
            while unsent and not stdin.closed:
                if (written := stdin.write(unsent)) is None:
                    await _until_ready(stdin, loop.add_writer, loop.remove_writer)
                unsent = unsent[written or 0 :]
        if message.end_of_input and not is_terminal:
            stdin.close()


async def _drain(ours: _Ends, shell: Process, visitor: Visitor) -> None:
    """Until the shell has ended, and all that it wrote is sent."""
    loop = asyncio.get_running_loop()
    streams = {ours.stderr: "errors"} | {ours.stdout: "output"}
    while True:
        had_ended, is_quiet = shell.end.done(), True
        for stream, field in streams.items():
            if data := _read(stream):
                is_quiet = False
                message = (
                    HostMessage(errors=data) if field == "errors" else HostMessage(output=data)
                )
                await visitor.tell(message)
        if is_quiet and had_ended:
            return
        if is_quiet:
            waits = (_until_ready(each, loop.add_reader, loop.remove_reader) for each in streams)
            await until_first(asyncio.wait([shell.end]), *waits)


def _read(stream: FileIO) -> bytes:
    with suppress(OSError):  # A terminal fails once its other side is closed.
        return stream.read(PIECE_BYTES) or b""
    return b""


async def _until_ready(
    stream: FileIO,
    watch: Callable[[int, Callable[[], None]], None],
    forget: Callable[[int], object],
) -> None:
    watch(descriptor := stream.fileno(), (ready := asyncio.Event()).set)
    try:
        await ready.wait()
    finally:
        forget(descriptor)
