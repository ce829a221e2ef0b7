"""Aligned columns, and the way that times and counts are written in them."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Generic, TypeVar

from kuntur._text import padded, printable, shortened, width_of
from kuntur.classad._ad import Ad
from kuntur.classad._values import UNDEFINED, literal

Row = TypeVar("Row")

# One word, so that a row always splits into the same fields.
MISSING = "-"

_NARROWEST = 16


@dataclass(frozen=True)
class Column(Generic[Row]):
    heading: str
    cell: Callable[[Row], str]
    # The attributes that `cell` reads, separated by spaces.
    reads: str = ""
    # The least width.
    width: int = 0
    right: bool = False
    # Whether its cells are cut when the table is wider than the screen. One column may be.
    elastic: bool = False


def attributes_read(columns: Iterable[Column[Row]]) -> list[str]:
    return [name for column in columns for name in column.reads.split()]


def table(
    columns: Sequence[Column[Row]],
    rows: Iterable[Row],
    screen: int | None = None,
    *,
    gap: str = " ",
    measured: int | None = None,
) -> Iterator[str]:
    """A line of headings, and one for each row.

    Given `measured`, only so many rows set the widths, and the rest are written as they come.
    """
    cells = ([printable(column.cell(row)) for column in columns] for row in rows)
    first = [[printable(column.heading) for column in columns], *islice(cells, measured)]
    widths = [
        max(column.width, *map(len if "".join(texts).isascii() else width_of, texts))
        for column, texts in zip(columns, zip(*first, strict=True), strict=True)
    ]
    cut, room = None, 0
    for place, column in enumerate(columns):
        if screen and column.elastic:
            others = sum(widths) - widths[place] + len(gap) * (len(columns) - 1)
            cut, room = place, max(screen - others, _NARROWEST)
            widths[place] = min(widths[place], room)
    layout = gap.join(
        f"{{:{'>' if column.right else '<'}{width}}}"
        for column, width in zip(columns, widths, strict=True)
    )
    for texts in chain(first, cells):
        if cut is not None:
            texts[cut] = shortened(texts[cut], room)
        # The layout is quick, but takes each character for one column.
        if not (line := layout.format(*texts)).isascii():
            places = zip(texts, widths, columns, strict=True)
            line = gap.join(padded(text, width, right=each.right) for text, width, each in places)
        yield line.rstrip(" ") + "\n"


def spaced(lines: Iterator[str]) -> Iterator[str]:
    """A table with a blank line under its headings, as condor_status writes one."""
    yield next(lines) + "\n"
    yield from lines


def totals(
    counts: dict[str, list[int]], headings: Sequence[str], label_width: int = 14
) -> Iterator[str]:
    """A row of numbers for each label, if it is not empty, and a last row that adds them up."""

    def number(place: int, heading: str) -> Column[tuple[str, list[int]]]:
        return Column(heading, lambda row: str(row[1][place]), right=True)

    label: Column[tuple[str, list[int]]] = Column("", lambda row: row[0], "", label_width, True)
    rows = sorted(row for row in counts.items() if row[0])
    rows.append(("Total", [sum(each) for each in zip(*counts.values(), strict=True)]))
    top, *body, bottom = table([label, *map(number, range(len(headings)), headings)], rows)
    yield from ("\n", top, "\n", *body, "\n" if body else "", bottom)


def shown(ad: Ad, name: str) -> str:
    value = ad.evaluate(name)
    if value is UNDEFINED or value == "":
        return MISSING
    return value if type(value) is str else literal(value)


def text_column(heading: str, name: str, width: int = 0, *, elastic: bool = False) -> Column[Ad]:
    return Column(heading, lambda ad: shown(ad, name), name, width, elastic=elastic)


def number_column(heading: str, name: str, width: int = 0, decimals: int = 0) -> Column[Ad]:
    def cell(ad: Ad) -> str:
        value = ad.evaluate(name)
        return f"{value:.{decimals}f}" if type(value) in (int, float) else MISSING

    return Column(heading, cell, name, width, right=True)


def date_column(heading: str, *names: str) -> Column[Ad]:
    """The first of the named times that is set."""

    def cell(ad: Ad) -> str:
        return date(next(filter(None, map(ad.integer, names)), 0))

    return Column(heading, cell, " ".join(names), right=True, width=11)


def age_column(heading: str, name: str, now: float) -> Column[Ad]:
    def cell(ad: Ad) -> str:
        since = ad.integer(name)
        return duration(int(now) - since) if since else MISSING

    return Column(heading, cell, name, right=True, width=11)


def date(when: int) -> str:
    """Local time, always as two words."""
    try:
        local = time.localtime(when) if when > 0 else None
    except (OverflowError, OSError):
        local = None
    if local is None:
        return "??/?? ??:??"
    return f"{local.tm_mon:2}/{local.tm_mday:<2} {local.tm_hour:02}:{local.tm_min:02}"


def duration(seconds: int) -> str:
    minutes, seconds = divmod(max(seconds, 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    return f"{days}+{hours:02}:{minutes:02}:{seconds:02}"
