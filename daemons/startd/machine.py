"""The startd's decisions: which matches to take, which jobs to start, and what is left over."""

from dataclasses import dataclass
from itertools import count

from kuntur._job.resources import NOTHING, Resources
from kuntur.classad._ad import Ad
from kuntur.daemons.startd.states import TABLE, Effect, Event, State


class Refusal(Exception):
    """Why the machine will not take a match or a job."""


@dataclass(eq=False)
class Slot:
    """A dynamic slot, which lasts as long as its one claim."""

    number: int
    name: str
    claim: str
    schedd: str
    submitter: str
    resources: Resources
    # The partitionable slot as it was matched. The first job is checked against that.
    matched: Ad
    claimed_at: float
    entered_state: float
    entered_activity: float
    state: State = State.MATCHED
    job: Ad | None = None


class Machine:
    """One partitionable slot, and the dynamic slots that are carved from it."""

    def __init__(
        self, name: str, total: Resources, common: Ad, worklife: float, now: float
    ) -> None:
        self.name = f"slot1@{name}"
        self.total = total
        # The attributes that all the slots share.
        self.common = common
        self.worklife = worklife
        self.accepting = True
        self.slots: dict[str, Slot] = {}
        self._taken = NOTHING
        self._started = now

    @property
    def free(self) -> Resources:
        return Resources(*(max(0, amount) for amount in self.total.less(self._taken)))

    def carve(self, claim: str, schedd: str, job: Ad, now: float) -> Slot:
        """Take a match, whatever the negotiator believed, only if it holds now."""
        if not self.accepting:
            raise Refusal("the machine is shutting down")
        if claim in self.slots:
            raise Refusal("the match has been taken already")
        matched = self.partitionable_ad()
        _check_match(matched, job)
        in_use = {slot.number for slot in self.slots.values()}
        number = next(number for number in count(1) if number not in in_use)
        slot = self.slots[claim] = Slot(
            number=number,
            name=self.name.replace("@", f"_{number}@", 1),
            claim=claim,
            schedd=schedd,
            submitter=job.string("User"),
            resources=Resources.taken_by(job, matched),
            matched=matched,
            claimed_at=now,
            entered_state=now,
            entered_activity=now,
        )
        self._taken = self._taken.plus(slot.resources)
        return slot

    def admit(self, slot: Slot, job: Ad) -> None:
        """Give the slot its next job, if each still accepts the other."""
        if (slot.state, Event.ACTIVATE) not in TABLE:
            raise Refusal(f"{slot.name} is not waiting for a job")
        if job.string("User") != slot.submitter:
            raise Refusal(f"{slot.name} is claimed for {slot.submitter}")
        ad = self.dynamic_ad(slot)
        if not ad.is_true("WithinResourceLimits", job):
            raise Refusal(f"{slot.name} is too small for the job")
        _check_match(slot.matched if slot.state is State.MATCHED else ad, job)
        slot.job = job

    def step(self, slot: Slot, event: Event, now: float) -> tuple[Effect, ...]:
        """Finish the transition, and only then let the caller bring about its effects."""
        if event is Event.JOB_ENDED and now - slot.claimed_at >= self.worklife:
            self.step(slot, Event.RELEASE, now)
        if (row := TABLE.get((slot.state, event))) is None:
            return ()
        state, effects = row
        if state.value[0] != slot.state.value[0]:
            slot.entered_state = now
        slot.state, slot.entered_activity = state, now
        if event is Event.JOB_ENDED:
            slot.job = None
        if state is State.GONE:
            del self.slots[slot.claim]
            self._taken = self._taken.less(slot.resources)
        return effects

    def partitionable_ad(self) -> Ad:
        ad = Ad((), self.common)
        ad.update(
            Name=self.name,
            SlotType="Partitionable",
            PartitionableSlot=True,
            State="Unclaimed",
            Activity="Idle",
            EnteredCurrentState=int(self._started),
            EnteredCurrentActivity=int(self._started),
            NumDynamicSlots=len(self.slots),
            **self.free.attributes(),
            **self.total.attributes("TotalSlot{}"),
        )
        return ad

    def dynamic_ad(self, slot: Slot) -> Ad:
        state, activity = slot.state.value
        ad = Ad((), self.common)
        ad.update(
            Name=slot.name,
            SlotType="Dynamic",
            DynamicSlot=True,
            DSlotId=slot.number,
            ParentSlotId=1,
            State=state,
            Activity=activity,
            EnteredCurrentState=int(slot.entered_state),
            EnteredCurrentActivity=int(slot.entered_activity),
            RemoteUser=slot.submitter,
            RemoteOwner=slot.submitter,
            RemoteScheddName=slot.schedd,
            **slot.resources.attributes(),
            **slot.resources.attributes("TotalSlot{}"),
        )
        if job := slot.job:
            ad.update(
                JobId=f"{job.integer('ClusterId')}.{job.integer('ProcId')}",
                GlobalJobId=job.string("GlobalJobId"),
                JobStart=job.integer("JobCurrentStartDate"),
            )
        return ad


def _check_match(slot: Ad, job: Ad) -> None:
    if not slot.is_true("WithinResourceLimits", job):
        raise Refusal("the machine has too little free for the job")
    if not slot.is_true("Requirements", job):
        raise Refusal("the machine's START refuses the job")
    if not job.is_true("Requirements", slot):
        raise Refusal("the job's Requirements refuse the machine")
