"""What the listings take from the terminal, and send to it."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence

from kuntur._cli.options import Arguments, whole_number
from kuntur._text import printable
from kuntur.classad._ad import Ad


def screen_width(arguments: Arguments) -> int | None:
    """The width that tables should fit. None if nothing is to be cut, as for a pipe."""
    for use in reversed(arguments.given):
        if use.name == "wide":
            return (
                whole_number(use.suffix, "the width after -wide", 1, 10**6) if use.suffix else None
            )
    return os.get_terminal_size(sys.stdout.fileno()).columns if sys.stdout.isatty() else None


def row_limit(arguments: Arguments) -> int:
    """0 if there is none, which scripts also write as -1."""
    return max(arguments.integer("limit", least=-1) or 0, 0)


def stamped(ads: Iterable[Ad], projection: Sequence[str], clock: str, now: float) -> Iterator[Ad]:
    """Scripts work out ages from an attribute with the time, which our daemons do not keep."""
    wanted = not projection or clock.lower() in map(str.lower, projection)
    for ad in ads:
        if wanted:
            ad.set(clock, int(now))
        yield ad


def emit(chunks: Iterable[str]) -> None:
    """A script gets values as they are. A terminal gets no control codes but tabs and newlines."""
    if sys.stdout.isatty():
        chunks = (re.sub(r"[^\t\n]+", lambda text: printable(text[0]), chunk) for chunk in chunks)
    sys.stdout.writelines(chunks)
