"""Joining this process's streams, or its terminal, to a shell inside a job."""

import os
import select
import shutil
import signal
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from kuntur._cli.inside.errands import show
from kuntur._cli.interrupts import Interrupts
from kuntur._cli.messages import complain
from kuntur._client.visits import visit
from kuntur._pool.directory import PoolDirectory
from kuntur._text import printable
from kuntur.v1.visits_pb2 import Errand, VisitorMessage, WindowSize

_STDIN = 0


class Session:
    def __init__(self, errand: Errand, has_terminal: bool) -> None:
        self.has_begun = False
        self._errand = errand
        self._has_terminal = has_terminal
        errand.shell.SetInParent()
        if has_terminal:
            errand.shell.terminal.CopyFrom(_window())
            errand.shell.term = printable(os.environ.get("TERM", ""))

    def run(self, pool: PoolDirectory, schedd: str) -> int:
        """Return the shell's exit status, as a shell would give it."""
        resized, on_resize = os.pipe()
        signal.signal(signal.SIGWINCH, lambda *_: os.write(on_resize, b"."))
        os.write(on_resize, b".")  # In case it changes while the job waits.
        status = 0
        with Interrupts() as interrupts, ExitStack() as restoring, interrupts.allowed():
            for reply in visit(pool, schedd, self._errand, _typed(resized)):
                if reply.slot:
                    self._begin(reply.slot, restoring)
                show(reply)
                status = reply.exit_status
        return status if status >= 0 else 128 - status

    def _begin(self, slot: str, restoring: ExitStack) -> None:
        errand, self.has_begun = self._errand, True
        if self._has_terminal and not errand.shell.command:
            complain(f"You are in job {errand.cluster}.{errand.proc}, on {slot}.")
        if self._has_terminal and os.isatty(_STDIN):
            # From now on Ctrl-C is only a key, which the job's terminal acts on.
            restoring.callback(_restore, termios.tcgetattr(_STDIN))
            tty.setraw(_STDIN, termios.TCSANOW)


def _window() -> WindowSize:
    columns, rows = shutil.get_terminal_size()
    with suppress(OSError):
        columns, rows = os.get_terminal_size(_STDIN)
    return WindowSize(rows=rows, columns=columns)


def _restore(modes: list[int | list[bytes | int]]) -> None:
    with suppress(termios.error):  # The terminal may be gone.
        termios.tcsetattr(_STDIN, termios.TCSADRAIN, modes)


def _typed(resized: int) -> Iterator[VisitorMessage]:
    with suppress(OSError):
        while sys.stdin:  # If the caller closed it, its number is some other file's by now.
            if resized in select.select([resized, _STDIN], [], [])[0]:
                os.read(resized, 1 << 10)
                yield VisitorMessage(resize=_window())
            elif data := os.read(_STDIN, 1 << 16):
                yield VisitorMessage(input=data)
            else:
                break
    yield VisitorMessage(end_of_input=True)
