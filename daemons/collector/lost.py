"""The startds that have left the pool, kept as ads for `kuntur status --lost`."""

import time
from collections.abc import Collection
from typing import Literal, NamedTuple

from kuntur._rpc.feed import AdKey
from kuntur.classad._ad import Ad
from kuntur.daemons.collector.listing import Listing

LOST_TYPE = "loststartd"
MAX_LOST = 10_000
KEPT_SECONDS = 24 * 3600.0
_MAX_REASON = 500


class Departure(NamedTuple):
    cause: Literal["farewell", "closed", "silence", "lifetime"]
    reason: str


class Lost:
    def __init__(self) -> None:
        self.listing = Listing(lambda _key: None)

    def record(
        self, name: str, why: Departure, slots: Collection[Ad], silence: float, now: float
    ) -> None:
        ad = Ad.of(
            MyType="LostStartd",
            Name=name,
            Machine=next((slot.string("Machine", name) for slot in slots), name),
            LostTime=int(time.time()),
            LastHeardFrom=int(time.time() - silence),
            LostCause=why.cause,
            LostReason=why.reason[:_MAX_REASON],
            RunningJobs=sum(map(_runs_a_job, slots)),
        )
        self.listing.put_expiring(AdKey(LOST_TYPE, name), ad, now + KEPT_SECONDS)
        self.listing.trim(MAX_LOST)

    def forget(self, name: str) -> None:
        self.listing.remove(AdKey(LOST_TYPE, name))


def _runs_a_job(slot: Ad) -> bool:
    return slot.string("State") in ("Claimed", "Preempting") and slot.string("Activity") != "Idle"
