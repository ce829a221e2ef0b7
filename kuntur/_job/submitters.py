"""Who a job is charged to, and what a schedd tells the negotiator about each of them."""

from collections.abc import Container
from typing import NamedTuple

from kuntur._job.concurrency import Limits, format_limits, parse_limits
from kuntur.classad._ad import Ad

# The group of submitters who are in no other, as HTCondor names it.
NO_GROUP = "<none>"
# Jobs that set nice_user. Anyone may use it, and it need not be configured.
NICE_GROUP = "nice-user"


def submitter_of(job: Ad) -> str:
    """The job's accounting group and user if it has them, and else its owner, with a domain."""
    user = job.string("User")
    if account := job.string("AccountingGroup"):
        return f"{account}@{user.rpartition('@')[2]}"
    return user


def group_of(submitter: str, groups: Container[str]) -> str:
    """The longest dotted beginning of the name that is one of `groups`, which are in lower case."""
    name = submitter.rpartition("@")[0].lower()
    while name := name.rpartition(".")[0]:
        if name in groups:
            return name
    return NO_GROUP


class Holdings(NamedTuple):
    """What one submitter has through one schedd. It is part of their Submitter ad."""

    # Of the slots of all their attempts that may be alive, and the limits that those take.
    weight: float
    limits: Limits
    # Weight times seconds, until the ad was made. It counts from 0 in each epoch.
    usage: float
    epoch: str
    # How long those attempts could outlive the schedd.
    lease: float
    # How many more of their jobs the schedd would start, if it has a cap.
    allowed: int | None = None

    @classmethod
    def from_ad(cls, ad: Ad) -> "Holdings":
        return cls(
            weight=ad.real("WeightedRunningJobs"),
            limits=parse_limits(ad.string("ConcurrencyLimitsHeld")),
            usage=ad.real("WeightedUsage"),
            epoch=ad.string("UsageEpoch"),
            lease=ad.real("LongestLease"),
            allowed=ad.integer("JobsAllowed") if "JobsAllowed" in ad else None,
        )

    def attributes(self) -> dict[str, object]:
        return {
            "WeightedRunningJobs": self.weight,
            "ConcurrencyLimitsHeld": format_limits(self.limits),
            "WeightedUsage": self.usage,
            "UsageEpoch": self.epoch,
            "LongestLease": self.lease,
            **({} if self.allowed is None else {"JobsAllowed": self.allowed}),
        }
