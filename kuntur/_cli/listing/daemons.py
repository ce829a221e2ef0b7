"""Tables of the ads that are not slots."""

from collections.abc import Iterable, Iterator, Sequence

from kuntur._cli.listing.table import (
    Column,
    age_column,
    date_column,
    number_column,
    shown,
    text_column,
    totals,
)
from kuntur.classad._ad import Ad

SCHEDD_COUNTS = ("TotalRunningJobs", "TotalIdleJobs", "TotalHeldJobs")
SUBMITTER_COUNTS = ("RunningJobs", "IdleJobs", "HeldJobs")

_NAME = text_column("Name", "Name", 16, elastic=True)
_MACHINE = text_column("Machine", "Machine", 12)

ANY_COLUMNS = [
    text_column("MyType", "MyType", 18),
    Column[Ad]("TargetType", lambda ad: ad.string("TargetType") or "None", "TargetType", 18),
    _NAME,
]

LOST_COLUMNS = [
    _NAME,
    date_column("Left", "LostTime"),
    number_column("Jobs", "RunningJobs"),
    text_column("Cause", "LostCause"),
    text_column("Reason", "LostReason"),
]


def job_count_columns(counts: Sequence[str]) -> list[Column[Ad]]:
    headed = zip(SUBMITTER_COUNTS, counts, strict=True)
    return [_NAME, _MACHINE, *(number_column(heading, name, 10) for heading, name in headed)]


def daemon_columns(now: float) -> list[Column[Ad]]:
    version = text_column("Version", "KunturVersion")
    return [_NAME, _MACHINE, version, age_column("Uptime", "DaemonStartTime", now)]


def schedd_totals(ads: Sequence[Ad]) -> Iterator[str]:
    return totals({"": _sums(ads, SCHEDD_COUNTS)}, SCHEDD_COUNTS)


def submitter_totals(ads: Sequence[Ad]) -> Iterator[str]:
    """A user who has jobs at several schedds has an ad from each."""
    users: dict[str, list[Ad]] = {}
    for ad in ads:
        users.setdefault(shown(ad, "Name"), []).append(ad)
    counts = {user: _sums(theirs, SUBMITTER_COUNTS) for user, theirs in users.items()}
    return totals(counts, SUBMITTER_COUNTS)


def type_totals(ads: Iterable[Ad]) -> Iterator[str]:
    counts: dict[str, list[int]] = {}
    for ad in ads:
        counts.setdefault(shown(ad, "MyType"), [0])[0] += 1
    return totals(counts, ["Ads"])


def _sums(ads: Sequence[Ad], names: Sequence[str]) -> list[int]:
    return [sum(ad.integer(name) for ad in ads) for name in names]
