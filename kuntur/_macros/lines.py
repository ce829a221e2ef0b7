"""Logical lines: trimmed, with continuations joined and comments dropped."""

from collections.abc import Iterator
from typing import NamedTuple

from kuntur._errors import Place


class Line(NamedTuple):
    text: str
    place: Place


def logical_lines(text: str, start: Place) -> Iterator[Line]:
    """Yield the lines that say something, each with the place where it begins.

    If `start` has a line, the text came from that line (as a template does), and all share it.
    """
    pieces: list[str] = []
    first = 0
    # The empty line at the end closes a continuation that the file leaves open.
    for number, physical in enumerate([*text.split("\n"), ""], 1):
        piece = physical.strip()
        continues = piece.endswith("\\")
        if not piece.startswith("#"):
            if not pieces:
                first = number
            pieces.append(piece.removesuffix("\\"))
        if not continues:
            if joined := "".join(pieces).strip():
                yield Line(joined, Place(start.file, start.line or first))
            pieces.clear()
