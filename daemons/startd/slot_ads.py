"""A slot's ad: what all the machine's slots share, and what is this one's own."""

from typing import NamedTuple

from kuntur._job.resources import available
from kuntur.classad._ad import Ad
from kuntur.daemons.startd.backfill.lending import Lending
from kuntur.daemons.startd.rests import Rests
from kuntur.daemons.startd.slot import Eviction, Kind, Slot, Units


class Conditions(NamedTuple):
    """The machine as it was last probed."""

    common: Ad
    # The one-minute load that is not from our jobs, and the part that is.
    owner_load: float = 0.0
    job_load: float = 0.0


def slot_ad(
    slot: Slot,
    conditions: Conditions,
    claimed_cpus: int,
    drain: Eviction | None,
    rests: Rests,
    lending: Lending | None,
) -> Ad:
    state, activity = slot.state.value
    cpus = slot.resources["Cpus"]
    # Backfill's load is ours too, or it would look like the owner's.
    lent, lent_here = (lending.all_cores_used, lending.cores_used(slot)) if lending else (0, 0)
    ours = conditions.job_load * (cpus if slot.claim else slot.carved.get("Cpus", 0) + lent_here)
    ours /= max(1, claimed_cpus + lent)
    ad = Ad((), conditions.common)
    ad.update(
        Name=slot.name,
        SlotID=(slot.parent or slot).number,
        SlotType=slot.kind.value,
        SlotTypeID=slot.type_id,
        State=state,
        Activity=activity,
        EnteredCurrentState=int(slot.entered_state),
        EnteredCurrentActivity=int(slot.entered_activity),
        CondorLoadAvg=round(ours, 2),
        # The owner's processes may be on any core, so each slot sees as many as it could hold.
        LoadAvg=round(ours + min(conditions.owner_load, cpus), 2),
        **rests.attributes(),
        **slot.free,
        **slot.resources.attributes("TotalSlot{}"),
    )
    if slot.kind is Kind.PARTITIONABLE:
        ad.update(PartitionableSlot=True, NumDynamicSlots=len(slot.children))
    elif slot.parent:
        ad.update(DynamicSlot=True, DSlotId=slot.number)
        ad.update(ParentSlotId=slot.parent.number, ParentSlotName=slot.parent.name)
    if slot.units:
        assign(ad, slot.units)
        for resource, units in slot.free_units.items():
            ad.set_text(f"Available{resource}", available(resource, units))
    if lending and not slot.parent:
        ad.update_texts(lending.attributes(slot))
    if drain:
        ad.update(Draining=True, DrainReason=drain.reason)
    _describe_claim(slot, ad)
    return ad


def assign(ad: Ad, units: Units) -> None:
    for resource, ids in units.items():
        ad.set(f"Assigned{resource}", ",".join(ids))


def _describe_claim(slot: Slot, ad: Ad) -> None:
    if claim := slot.claim:
        ad.update(
            RemoteUser=claim.user,
            RemoteOwner=claim.user,
            RemoteSubmitter=claim.submitter,
            RemoteScheddName=claim.schedd,
            ClientMachine=claim.schedd,
        )
        ad.set_text("TotalClaimRunTime", f"time() - {int(claim.began)}")
        if claim.submitter != claim.user:
            ad.set("AccountingGroup", claim.submitter)
    if job := slot.job:
        ad.update(
            JobId=f"{job.ad.integer('ClusterId')}.{job.ad.integer('ProcId')}",
            GlobalJobId=job.ad.string("GlobalJobId"),
            JobStart=int(job.started),
            CurrentRank=job.rank,
        )
        ad.set_text("TotalJobRunTime", f"time() - JobStart - {int(job.suspended_for)}")
        if wish := job.preemption:
            ad.set("PreemptingDemand", wish.for_demand)
