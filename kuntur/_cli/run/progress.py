"""Showing how far a run has come, on stderr."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from kuntur._cli.messages import complain
from kuntur._client.tally import State, Tally
from kuntur._text import printable

_FIRST_LINE_SECONDS = 5.0
_SLOWEST_LINE_SECONDS = 300.0


class Progress(Protocol):
    def show(self, tally: Tally) -> None: ...

    def say(self, text: str) -> None: ...


@contextmanager
def progress(total: int) -> Iterator[Progress]:
    if not sys.stderr.isatty() or os.environ.get("TERM", "dumb") == "dumb":
        yield _Lines()
        return
    bar = _Bar(total)
    with bar.display:
        yield bar


def _unfinished(tally: Tally) -> str:
    states = (State.RUNNING, State.WAITING, State.HELD, State.FAILED)
    counts = [(tally.counts[state], state.name.lower()) for state in states]
    return ", ".join(f"{count:,} {name}" for count, name in counts if count)


class _Lines:
    """For a log file: a line when something has changed, less often as the run goes on."""

    def __init__(self) -> None:
        self._pause = _FIRST_LINE_SECONDS
        self._due = time.monotonic() + self._pause
        self._last = ""

    def show(self, tally: Tally) -> None:
        if time.monotonic() < self._due or tally.ended == tally.total:
            return
        line = f"{tally.ended:,} of {tally.total:,} done; {_unfinished(tally)}"
        if line != self._last:
            self.say(f"{time.strftime('%H:%M:%S')} {line}")
            self._last = line
            self._pause = min(self._pause * 1.5, _SLOWEST_LINE_SECONDS)
            self._due = time.monotonic() + self._pause

    def say(self, text: str) -> None:
        complain(text)


class _Bar:
    def __init__(self, total: int) -> None:
        from rich import progress
        from rich.console import Console

        self.display = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}"),
            console=Console(stderr=True),
            refresh_per_second=5,
            redirect_stdout=False,
        )
        self._task = self.display.add_task("", total=total)

    def show(self, tally: Tally) -> None:
        self.display.update(self._task, completed=tally.ended, description=_unfinished(tally))

    def say(self, text: str) -> None:
        self.display.console.out(printable(text), highlight=False)
