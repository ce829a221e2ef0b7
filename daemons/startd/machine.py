"""The startd's decisions: which matches to take, which jobs to start, and what each slot does."""

from collections.abc import Iterator
from itertools import count
from math import inf
from typing import NamedTuple

from kuntur._job.resources import Resources
from kuntur.classad._ad import Ad
from kuntur.classad._expr import expression
from kuntur.daemons.startd.policy import Policy
from kuntur.daemons.startd.slot import Claim, Eviction, Kind, Promise, Slot, Tenant, Units
from kuntur.daemons.startd.slot_ads import Conditions, slot_ad
from kuntur.daemons.startd.states import TABLE, Effect, Event, State
from kuntur.v1.collector_pb2 import Manner, Match

# Time enough for the negotiator to send the job that room was made for.
_PROMISE_SECONDS = 10.0


class Refusal(Exception):
    """Why the machine will not take a match or a job."""


class Transition(NamedTuple):
    slot: Slot
    before: State
    after: State
    reason: str
    effects: tuple[Effect, ...]
    # As they were before, since the transition may have ended them.
    claim: Claim | None
    job: Tenant | None


class Machine:
    """Each method finishes its transitions. The caller takes them, and brings about the effects."""

    def __init__(
        self, slots: list[Slot], policy: Policy, conditions: Conditions, now: float
    ) -> None:
        self.roots = slots
        self.policy = policy
        self.conditions = conditions
        self.drain: Eviction | None = None
        self.shutdown: Eviction | None = None
        self.claimed: dict[str, Slot] = {}
        # Runs whose results no schedd has acknowledged. One can outlast its slot's claim.
        self.unsettled_runs = 0
        self.empty_since = now
        self._claimed_cpus = 0
        self._transitions: list[Transition] = []

    def __iter__(self) -> Iterator[Slot]:
        for root in self.roots:
            yield from list(root.children.values())
            yield root

    @property
    def closures(self) -> list[Eviction]:
        return [wish for wish in (self.shutdown, self.drain) if wish]

    @property
    def is_empty(self) -> bool:
        return not self.claimed and not self.unsettled_runs

    def ad(self, slot: Slot) -> Ad:
        return slot_ad(slot, self.conditions, self._claimed_cpus, self.drain)

    def take_transitions(self) -> list[Transition]:
        transitions, self._transitions = self._transitions, []
        return transitions

    def consider(self, match: Match, job: Ad, now: float) -> Slot:
        """Take a match, whatever the negotiator believed, only if it holds now."""
        target = next((slot for slot in self if slot.name == match.slot), None)
        if target is None or match.id in self.claimed:
            raise Refusal(f"there is no {match.slot}" if target is None else "it was taken already")
        matched = self.ad(target)
        if (target.state, Event.MATCH) not in TABLE:
            self._make_room(target, matched, match.demand, job, now)
            raise Refusal(f"{target.name} is {target.state}")
        self._check(matched, job)
        slot = (
            self._carve(target, matched, job, now) if target.kind is Kind.PARTITIONABLE else target
        )
        del target.promises[:1]
        slot.claim = Claim(match.id, match.schedd, job.string("User"), now, matched)
        self.claimed[match.id] = slot
        self._claimed_cpus += slot.resources["Cpus"]
        self.step(slot, Event.MATCH, f"matched for {slot.claim.submitter}", now)
        return slot

    def activate(self, slot: Slot, job: Ad, now: float) -> None:
        """Give the slot its next job, if each still accepts the other."""
        if not slot.claim or (slot.state, Event.ACTIVATE) not in TABLE:
            raise Refusal(f"{slot.name} is not waiting for a job")
        if job.string("User") != slot.claim.submitter:
            raise Refusal(f"{slot.name} is claimed for {slot.claim.submitter}")
        ad = self.ad(slot)
        if not ad.is_true("WithinResourceLimits", job):
            raise Refusal(f"{slot.name} is too small for the job")
        self._check(slot.claim.matched if slot.state is State.MATCHED else ad, job)
        units = _units_for(job, ad, slot.units)
        slot.claim.job = Tenant(job, now, self.policy.number("Rank", ad, job), units)
        self.step(slot, Event.ACTIVATE, "its schedd sent a job", now)

    def close_claim(self, slot: Slot, reason: str, now: float) -> None:
        """Let the claim's job finish, and start no more."""
        if slot.claim:
            slot.claim.closing = slot.claim.closing or reason
            self.review(slot, now)

    def evict(self, slot: Slot, wish: Eviction, now: float) -> None:
        if slot.job:
            slot.job.evictions.append(wish)
        self.close_claim(slot, wish.reason, now)

    def resize(self, sizes: list[Resources]) -> bool:
        """Resize every slot, or none if one could then give out what another's job still has."""
        changes = list(zip(self.roots, sizes, strict=True))
        for root, size in changes:
            overdrawn = min(size.less(root.carved).values()) < 0 and len(self.roots) > 1
            if overdrawn or (root.claim and size != root.resources):
                return False
        for root, size in changes:
            root.resources = size
        return True

    def step(self, slot: Slot, event: Event, reason: str, now: float) -> None:
        self._move(slot, event, reason, now)
        self.review(slot, now)

    def review(self, slot: Slot, now: float) -> None:
        """Follow the policy until it is content, or would go round in a circle."""
        visited = {slot.state}
        while not _is_dissolved(slot):
            decision = self.policy.decide(slot, self.ad(slot), self.closures, self.is_empty, now)
            if decision is None or TABLE[slot.state, decision[0]][0] in visited:
                break
            self._move(slot, *decision, now)
            visited.add(slot.state)
        if self.is_empty:
            for root in self.roots:
                if root.state is State.DRAINING and self.closures:
                    self._move(root, Event.LAST_JOB_GOES, "no slot is claimed", now)

    def review_all(self, now: float) -> None:
        for slot in self:
            slot.promises = [promise for promise in slot.promises if promise.until > now]
            self.review(slot, now)

    def next_deadline(self, now: float) -> float:
        times = [promise.until for root in self.roots for promise in root.promises]
        for slot in self.claimed.values():
            if slot.state in (State.RETIRING, State.SUSPENDED, State.VACATING):
                times.append(self.policy.deadline(slot, self.ad(slot), self.closures, now))
        return min(times, default=inf)

    def _move(self, slot: Slot, event: Event, reason: str, now: float) -> None:
        if (row := TABLE.get((slot.state, event))) is None:
            return
        (after, effects), before, claim, job = row, slot.state, slot.claim, slot.job
        if job and before is State.SUSPENDED:
            job.suspended_for += now - slot.entered_activity
        if after.value[0] != before.value[0]:
            slot.entered_state = now
        slot.state, slot.entered_activity = after, now
        if claim and event is Event.JOB_ENDS:
            claim.job = None
        if claim and after is State.OWNER:
            self._end_claim(slot, claim, job, now)
        self._transitions.append(Transition(slot, before, after, reason, effects, claim, job))

    def _end_claim(self, slot: Slot, claim: Claim, job: Tenant | None, now: float) -> None:
        del self.claimed[claim.id]
        self._claimed_cpus -= slot.resources["Cpus"]
        self.empty_since = now
        slot.claim = None
        root = slot.parent or slot
        ranks = [wish.for_rank for wish in (job.evictions if job else ()) if wish.for_demand]
        root.promises += [Promise(rank, now + _PROMISE_SECONDS) for rank in ranks]
        if slot.parent:
            del root.children[slot.number]
            root.carved = root.carved.less(slot.resources)

    def _carve(self, parent: Slot, ad: Ad, job: Ad, now: float) -> Slot:
        number = next(number for number in count(1) if number not in parent.children)
        slot = Slot(
            name=parent.name.replace("@", f"_{number}@", 1),
            kind=Kind.DYNAMIC,
            number=number,
            type_id=parent.type_id,
            resources=Resources.taken_by(job, ad),
            units=_units_for(job, ad, parent.free_units),
            entered_state=now,
            entered_activity=now,
            state=State.UNCLAIMED,
            parent=parent,
        )
        parent.children[number] = slot
        parent.carved = parent.carved.plus(slot.resources)
        return slot

    def _make_room(self, slot: Slot, ad: Ad, demand: str, job: Ad, now: float) -> None:
        """Evict the slot's job for one that it ranks higher, which is matched again later."""
        if slot.job and not slot.job.evictions and not self.closures:
            rank = self.policy.number("Rank", ad, job)
            if rank > slot.job.rank:
                self._check(ad, job)
                reason = (
                    f"RANK is {rank:g} for a job of {job.string('User')}, over {slot.job.rank:g}"
                )
                self.evict(slot, Eviction(Manner.GRACEFUL, reason, None, demand, rank, now), now)

    def _check(self, slot: Ad, job: Ad) -> None:
        if not slot.is_true("WithinResourceLimits", job):
            raise Refusal("the machine has too little free for the job")
        if not self.policy.holds("Start", slot, job):
            raise Refusal("the machine's START refuses the job")
        if not slot.is_true("Requirements", job):
            raise Refusal("the machine is kept for a better job, or goes before this one would end")
        if not job.is_true("Requirements", slot):
            raise Refusal("the job's Requirements refuse the machine")


def _is_dissolved(slot: Slot) -> bool:
    return slot.kind is Kind.DYNAMIC and slot.claim is None


def _units_for(job: Ad, slot: Ad, available: Units) -> Units:
    """As many of each as the job asks for, from those that pass its Require<resource>."""
    chosen, wanted = {}, Resources.wanted_by(job, slot) if available else {}
    for resource, units in available.items():
        if f"Require{resource}" in job:
            each = f"evalInEachContext(MY.Require{resource}, TARGET.Available{resource})"
            verdicts = expression(each).evaluate(job, slot)
            passes = verdicts if isinstance(verdicts, list) else []
            units = tuple(unit for unit, ok in zip(units, passes, strict=False) if ok is True)
        if len(units) < wanted[resource]:
            raise Refusal(f"the machine has too few free {resource} of the kind that the job needs")
        chosen[resource] = units[: wanted[resource]]
    return chosen
