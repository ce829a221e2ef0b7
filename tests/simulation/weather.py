"""Each seed has one kind of weather. Coincidences are likelier when faults are of few kinds."""

from typing import NamedTuple

STORM_SECONDS = 10.0
OF_STREAMS = ("break", "stall", "replaced stream")
_OF_DAEMONS = ("crash", "crash", "power cut", "freeze", "partition")


class Weather(NamedTuple):
    faults: tuple[str, ...] = (*_OF_DAEMONS, *OF_STREAMS, "break")
    most_faults: int = 6
    # The chance of a fault at each message between a startd and a schedd, and at any other.
    rate: float = 0.05
    rate_elsewhere: float = 0.03
    mail_rate: float = 0.1
    # How many more faults may come at a moment when nothing is being said.
    surprises: tuple[int, ...] = (0, 1, 2)
    # A stream's patience is 12 s, and leases are 10 s and 20 s.
    outages: tuple[float, ...] = (0.02, 0.02, 0.3, 0.3, 2, 2, 6, 14, 26)
    job_seconds: tuple[float, ...] = (0.01, 0.01, 0.01, 0.5, 0.5, 3, 3, 24)
    # How often a job may have to run to its end.
    runs: tuple[int, ...] = (1, 2)


MIXED = Weather()
BAD_MAIL = Weather(rate=0.02, mail_rate=0.4, job_seconds=(0.01, 0.5, 3))
BAD_STREAMS = Weather(
    faults=(*OF_STREAMS, "break"),
    most_faults=10,
    rate=0.2,
    rate_elsewhere=0.01,
    mail_rate=0,
    job_seconds=(0.01, 0.01, 0.5, 3),
)
CRASHES = Weather(
    faults=("crash",),
    rate=0.12,
    mail_rate=0,
    outages=(0.02, 0.3, 2),
    job_seconds=(0.01, 0.01, 0.5, 3),
)
LONG_OUTAGES = Weather(
    faults=("partition", "freeze"),
    most_faults=2,
    rate=0.07,
    surprises=(1, 2),
    rate_elsewhere=0,
    mail_rate=0,
    outages=(6, 14, 26, 26),
    job_seconds=(0.5, 24, 24),
    runs=(1,),
)
REDIALS = Weather(
    faults=("replaced stream",),
    most_faults=3,
    rate=0.25,
    rate_elsewhere=0,
    mail_rate=0,
    surprises=(0,),
    job_seconds=(3, 9),
    runs=(1,),
)
WEATHERS = (MIXED, BAD_MAIL, BAD_STREAMS, CRASHES, LONG_OUTAGES, REDIALS)
