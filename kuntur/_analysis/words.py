"""Pieces of sentences."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from kuntur._job.states import JobId
from kuntur._text import shortened
from kuntur.classad._values import Value, literal

_MOST_LISTED = 5


def short(text: str, width: int = 120) -> str:
    return shortened(text, width)


def value_text(value: Value) -> str:
    return shortened(literal(value), 60)


def listed(words: Sequence[str]) -> str:
    """As in "a, b and c"."""
    if len(words) > _MOST_LISTED + 1:
        words = [*words[:_MOST_LISTED], f"{len(words) - _MOST_LISTED:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def id_ranges(jobs: Iterable[JobId]) -> str:
    """As in "12.0-9 and 14.3"."""
    ranges = []
    for _, run in groupby(enumerate(jobs), lambda pair: (pair[1].cluster, pair[1].proc - pair[0])):
        first, *rest = (job for _, job in run)
        ranges.append(f"{first}-{rest[-1].proc}" if rest else str(first))
    return listed(ranges)
