"""SubmitLines: where a job's submit file said what it asks of a machine.

Its entries look like `request_memory#1a2b3c@job.sub:4`. The digest is that of the attribute which
the key set, so that an edit, whoever makes it, shows the entry to be stale.
"""

from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

from kuntur._text import printable
from kuntur.classad._ad import Ad
from kuntur.classad._expr import stored_expression

ATTRIBUTE = "SubmitLines"

LADDER_KEYS = {
    "retry_request_memory": "RetryRequestMemory",
    "retry_request_memory_increase": "NextRequestMemory",
    "retry_request_memory_max": "MaxRequestMemory",
}
ONLY_ADD_CLAUSES = (
    *("should_transfer_files", "checkpoint_exit_code", "container_image", "docker_image"),
)
# The keys whose attribute is not named as they are, less an underscore or a plus.
IRREGULAR_KEYS = {
    "gpus_minimum_capability": "GPUsMinCapability",
    "gpus_maximum_capability": "GPUsMaxCapability",
    "gpus_minimum_memory": "GPUsMinMemory",
    "gpus_minimum_runtime": "GPUsMinRuntime",
    **dict.fromkeys(ONLY_ADD_CLAUSES, "Requirements"),
    **LADDER_KEYS,
}
_LONGEST_PLACE = 200


class Line(NamedTuple):
    key: str
    # Empty for `requirements`, if the file has none.
    place: str
    is_stale: bool = False

    @property
    def cited(self) -> str:
        return f"{self.key} at {self.place}" if self.place and not self.is_stale else self.key

    @property
    def attribute(self) -> str:
        """In lower case."""
        plain = self.key[1:] if self.key.startswith("+") else self.key.replace("_", "", 1)
        return IRREGULAR_KEYS.get(self.key, plain).lower()


def recorded(lines: Iterable[Line], job: Ad) -> str:
    return ";".join(f"{line.key}#{_digest(job, line)}@{_fitted(line.place)}" for line in lines)


def lines_of(job: Ad) -> list[Line]:
    lines = []
    for entry in filter(None, job.string(ATTRIBUTE).split(";")):
        head, _, place = entry.partition("@")
        key, _, digest = head.partition("#")
        line = Line(key, place)
        lines.append(line._replace(is_stale=digest != _digest(job, line)))
    return lines


def _digest(job: Ad, line: Line) -> str:
    canonical = stored_expression(job.text(line.attribute) or "undefined").text
    return f"{crc32(canonical.encode()) >> 8:06x}"


def _fitted(place: str) -> str:
    return printable(place).replace(";", "?")[-_LONGEST_PLACE:]
