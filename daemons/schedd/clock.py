"""The two times that the schedd's decisions are given."""

import time
from typing import NamedTuple


class Now(NamedTuple):
    wall: float
    # For leases, which no change of the date may disturb.
    steady: float


def now() -> Now:
    return Now(time.time(), time.monotonic())
