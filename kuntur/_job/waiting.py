"""Why idle jobs wait, and what else the negotiator tells the schedds."""

from enum import StrEnum
from typing import NamedTuple

from kuntur.classad._ad import Ad

# The negotiator lists one for each Demand ad that it has not met, under that ad's name.
WAIT_TYPE = "wait"
# In the reason of a job that is larger than a whole quota, ceiling or limit, and waits in vain.
NEVER_FITS = "the job alone needs"


class Cause(StrEnum):
    """An idle job shows one as IdleCause. Programs read these, so they never change."""

    NO_MACHINES = "no-machines"
    # No machine would run it, even with nothing else to do.
    UNMATCHABLE = "unmatchable"
    # Those that would are with their owners, drained or rested.
    UNAVAILABLE = "unavailable"
    # Those that would are in use, and its submitter is next in line.
    BUSY = "busy"
    # Likewise, but another submitter is ahead.
    FAIR_SHARE = "fair-share"
    # Likewise, but its submitter has waiting jobs of a higher priority.
    JOB_PRIORITY = "job-priority"
    # A machine is being emptied for it.
    MAKING_ROOM = "making-room"
    REFUSED = "refused"
    QUOTA = "quota"
    CEILING = "ceiling"
    LIMIT = "limit"
    TOO_COSTLY = "too-costly"
    # The schedd finds these itself.
    SCHEDD_CAP = "schedd-cap"
    NO_NEGOTIATOR = "no-negotiator"
    PAUSED = "paused"
    LOCAL = "local"

    @property
    def awaits_a_slot(self) -> bool:
        """Whether the job would start if a slot that suits it came free."""
        return self in (Cause.BUSY, Cause.FAIR_SHARE, Cause.JOB_PRIORITY, Cause.MAKING_ROOM)


class Wait(NamedTuple):
    cause: Cause
    # One line that completes "the job is idle: ...".
    reason: str
    # The Unix time at which this became the reason.
    since: int = 0

    @classmethod
    def from_ad(cls, ad: Ad) -> "Wait | None":
        """From a Wait ad or a listed job. None if it has no cause that this release knows."""
        try:
            cause = Cause(ad.string("IdleCause"))
        except ValueError:
            return None
        return cls(cause, ad.string("LastRejMatchReason"), ad.integer("LastRejMatchTime"))

    def attributes(self) -> dict[str, object]:
        return {
            "IdleCause": self.cause.value,
            "LastRejMatchReason": self.reason,
            "LastRejMatchTime": self.since,
        }


class Guidance(NamedTuple):
    """Part of the negotiator's ad. Each set is a string of names with commas between them."""

    # The job attributes to group shapes by, in lower case.
    significant_attributes: frozenset[str] = frozenset()
    # No claim of these submitters, and none on these slots, may start another job.
    yielding_submitters: frozenset[str] = frozenset()
    reserved_slots: frozenset[str] = frozenset()
    # In lower case.
    group_names: frozenset[str] = frozenset()

    @classmethod
    def from_ad(cls, ad: Ad) -> "Guidance":
        lists = (ad.string(_attribute(field)).split(",") for field in cls._fields)
        return cls(*(frozenset(filter(None, names)) for names in lists))

    def attributes(self) -> dict[str, object]:
        return {
            _attribute(field): ",".join(sorted(names)) for field, names in self._asdict().items()
        }


def _attribute(field: str) -> str:
    return field.title().replace("_", "")
