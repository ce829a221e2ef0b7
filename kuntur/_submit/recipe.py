"""A queue statement as it stood at submit, kept in its jobs' ads so that rows can be made again.

Conditions, includes and commands have all been run by then. What is kept is only text.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from kuntur._errors import Place
from kuntur._job import sweeps
from kuntur._macros.table import Macro
from kuntur._submit.job import Attributes
from kuntur._submit.queue import Queue
from kuntur.classad._values import literal

_FORMAT = 1
# It travels with each job, and a larger one is no reason to refuse a submit.
_MOST_CHARACTERS = 64 << 10
_ENV_CALL = re.compile(r"\$ENV\(\s*(\w+)")


class Recipe(NamedTuple):
    folder: str
    place: Place
    macros: list[Macro]
    # What `$ENV()` read, or None for what was not set.
    environ: dict[str, str | None]
    # When each file that was read had last changed, in nanoseconds.
    files: dict[str, int]
    first_proc: int = 0
    jobs_per_item: int = 1
    # A slice of the items is evenly spaced.
    first_row: int = 0
    row_stride: int = 1

    @classmethod
    def of(cls, queue: Queue, folder: Path, first_proc: int) -> Self:
        table = queue.macros
        read = filter(None, map(table.get, sorted(table.used)))
        # Those with no place are built in, such as $(DAY), and would be different another time.
        macros = [*table, *(macro for macro in read if macro.place is None)]
        first, *second = queue.items[:2]
        places = (queue.place, first.place, *(macro.place for macro in macros))
        return cls(
            str(folder),
            queue.place,
            list(dict.fromkeys(macros)),
            environ_read_by((macro.raw for macro in macros), table.environ),
            dict(_change_times(folder, sorted({place.file for place in places if place}))),
            first_proc,
            queue.count,
            first.position,
            second[0].position - first.position if second else 1,
        )

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """None for what this release cannot read."""
        with suppress(ValueError, TypeError, AttributeError, RecursionError):
            version, folder, place, macros, environ, files, *numbers = json.loads(text)
            recipe = cls(
                str(folder),
                Place(*place),
                [Macro(str(name), str(raw), at and Place(*at)) for name, raw, at in macros],
                {name: None if value is None else str(value) for name, value in environ.items()},
                dict(files.items()),
                *map(int, numbers),
            )
            if version == _FORMAT and recipe.jobs_per_item > 0:
                return recipe
        return None

    def attributes(self, variables: Sequence[str]) -> Attributes:
        """What all the jobs of the statement have."""
        text = json.dumps([_FORMAT, *self], separators=(",", ":"))
        found = {sweeps.RECIPE: literal(text)}
        if variables:
            found[sweeps.VARIABLES] = sweeps.names_text(variables)
        return {name: text for name, text in found.items() if len(text) <= _MOST_CHARACTERS}

    def row_and_step(self, proc: int) -> tuple[int, int]:
        index, step = divmod(proc - self.first_proc, self.jobs_per_item)
        return self.first_row + index * self.row_stride, step

    def changed_files(self) -> list[str]:
        """One that has been deleted has no news."""
        now = _change_times(Path(self.folder), list(self.files))
        return [name for name, time in now if time != self.files[name]]


def environ_read_by(texts: Iterable[str], environ: Mapping[str, str]) -> dict[str, str | None]:
    return {name: environ.get(name) for text in texts for name in _ENV_CALL.findall(text)}


def _change_times(folder: Path, names: list[str]) -> Iterator[tuple[str, int]]:
    """Names such as "command line" are no files."""
    for name in names:
        with suppress(OSError, ValueError):
            yield name, os.stat(os.path.join(folder, name)).st_mtime_ns
