"""What a launcher and its daemon say to each other, one JSON array a line."""

import json
import time
from enum import StrEnum
from typing import Any, NamedTuple, get_args

from kuntur._cgroups.folders import Folder, Folders
from kuntur._cgroups.limits import Limits


class Excess(StrEnum):
    """Why a job was killed."""

    OWN_MEMORY = "own memory"
    PROCESSES = "processes"
    # Memory ran short, and it had more than it asked for, or it had not.
    OVER_REQUEST = "over request"
    SHORTAGE = "shortage"


class Use(NamedTuple):
    user_seconds: float = 0.0
    system_seconds: float = 0.0
    peak_memory_kb: int = 0
    peak_swap_kb: int = 0
    peak_processes: int = 0


class Confine(NamedTuple):
    """Comes before any job, from a daemon that limits its jobs."""

    # The cgroup that each job's is made in, and how many bytes they may have between them.
    parent: Folders
    memory_limit: int
    limits_above: list[tuple[Folder, int]]
    # Whether a job is refused if one of its limits cannot be put in force.
    is_strict: bool


class Start(NamedTuple):
    serial: int
    executable: str
    arguments: list[str]
    environment: dict[str, str]
    folder: str
    stdin: str
    stdout: str
    stderr: str
    # The job is killed `lease` seconds after the last stamp that this lessor acknowledged.
    lessor: str
    lease: float
    # Whether stdout and stderr go on from where an earlier process left them.
    appends: bool
    # Of the user that it runs as, and then of that user's groups. With none, it runs as we do.
    ids: list[int]
    # For its cgroup.
    name: str
    limits: Limits


class Enter(NamedTuple):
    """Start a guest: one more process of a running job, whose own end does not end the job.

    Its streams are opened with the launcher's permissions. If they are all one terminal, that
    controls it. Of its `Start`, the lease, name and limits are not read.
    """

    job: int
    start: Start


class Adopt(NamedTuple):
    """The job's process only speaks for another tree, which bears its mark: Docker has started it.

    From now on, it is that tree that is measured, held to the limits, suspended and killed.
    """

    serial: int
    pid: int
    limits: Limits


class Signal(NamedTuple):
    serial: int
    number: int


class Lend(NamedTuple):
    """What backfill may have from now on. The memory is in bytes."""

    serial: int
    cores: int
    memory: int
    # The processes to kill first, should it hold too much.
    shed_first: list[int]


class Renew(NamedTuple):
    lessor: str
    stamp: float


class Running(NamedTuple):
    serial: int
    pid: int


class Measured(NamedTuple):
    serial: int
    use: Use


class Unenforced(NamedTuple):
    reasons: list[str]


class Failed(NamedTuple):
    serial: int
    # The field of Start that could not be used, or "cgroup" or "limits".
    step: str
    errno: int


class Exited(NamedTuple):
    """Every process of the job is gone."""

    serial: int
    # Negative for a signal.
    status: int
    # Whether we had signalled the job, and whether for its lease.
    signalled: bool
    lapsed: bool
    excess: Excess | None
    use: Use


Order = Confine | Start | Enter | Adopt | Signal | Lend | Renew
Message = Order | Running | Measured | Unenforced | Failed | Exited
_KINDS = {kind.__name__: kind for kind in get_args(Message)}
# The kinds whose last field is a tuple of its own.
_LAST_FIELDS = {Start: Limits, Enter: Start, Adopt: Limits, Measured: Use, Exited: Use}


def encode(message: Message) -> bytes:
    return json.dumps([type(message).__name__, *message]).encode() + b"\n"


def decode(line: bytes | bytearray) -> Message:
    name, *fields = json.loads(line)
    message: Message = _build(_KINDS[name], fields)
    return message


def _build(kind: Any, fields: list[Any]) -> Any:
    if kind in _LAST_FIELDS:
        fields[-1] = _build(_LAST_FIELDS[kind], fields[-1])
    return kind(*fields)


def lease_clock() -> float:
    """Unlike the monotonic clock, this runs on while the machine sleeps, as the schedd's does."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)
