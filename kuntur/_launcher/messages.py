"""What a launcher and its daemon say to each other, one JSON array a line."""

import json
import time
from typing import NamedTuple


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


class Signal(NamedTuple):
    serial: int
    number: int


class Renew(NamedTuple):
    lessor: str
    stamp: float


class Running(NamedTuple):
    serial: int
    pid: int


class Failed(NamedTuple):
    serial: int
    # The field of Start that could not be used.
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
    user_seconds: float
    system_seconds: float
    peak_memory_kb: int


Message = Start | Signal | Renew | Running | Failed | Exited
_KINDS = {kind.__name__: kind for kind in (Start, Signal, Renew, Running, Failed, Exited)}


def encode(message: Message) -> bytes:
    return json.dumps([type(message).__name__, *message]).encode() + b"\n"


def decode(line: bytes | bytearray) -> Message:
    kind, *fields = json.loads(line)
    return _KINDS[kind](*fields)


def lease_clock() -> float:
    """Unlike the monotonic clock, this runs on while the machine sleeps, as the schedd's does."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)
