"""Ctrl-C, SIGTERM and SIGHUP, for commands that must tidy up before they end."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Self


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.status = 128 + number


class Interrupts:
    """Holds the signals back, except inside `allowed`, where the first raises `Interrupted`.

    Code that tidies up after one signal therefore cannot be cut short by the next.
    """

    def __init__(self) -> None:
        self._allowed = False
        self._held_back: int | None = None

    def __enter__(self) -> Self:
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
            numbers.append(signal.SIGHUP)
        self._previous = {number: signal.signal(number, self._arrive) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    @contextmanager
    def allowed(self) -> Iterator[None]:
        self._allowed = True
        try:
            if self._held_back is not None:
                self._arrive(self._held_back, None)
            yield
        finally:
            self._allowed = False

    def _arrive(self, number: int, _frame: FrameType | None) -> None:
        if not self._allowed:
            self._held_back = number
            return
        self._allowed, self._held_back = False, None
        raise Interrupted(number)
