"""The startd's decisions: which matches to take, which jobs to start, and what each slot does."""

from collections import deque
from collections.abc import Iterator
from itertools import count
from math import inf
from typing import NamedTuple

from kuntur._job.resources import Resources
from kuntur._job.submitters import submitter_of
from kuntur._text import printable
from kuntur.classad._ad import Ad
from kuntur.classad._expr import expression
from kuntur.daemons.startd.backfill.lending import Lending
from kuntur.daemons.startd.policy import Decision, Policy
from kuntur.daemons.startd.rests import Rests
from kuntur.daemons.startd.slot import Claim, Eviction, Kind, Slot, Tenant, Units
from kuntur.daemons.startd.slot_ads import Conditions, slot_ad
from kuntur.daemons.startd.states import LENDING, TABLE, Effect, Event, State
from kuntur.v1.collector_pb2 import Manner, Match

# For this long after it asked for room, a job is taken to be still waiting.
_FRESH_SECONDS = 2.0
_REPRIEVES_REMEMBERED = 1000
_EVICTABLE = (State.BUSY, State.SUSPENDED, State.RETIRING)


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
        self.rests = Rests()
        self.lending = Lending(slots)
        self.claimed: dict[str, Slot] = {}
        # Runs whose results no schedd has acknowledged. One can outlast its slot's claim.
        self.unsettled_runs = 0
        self.empty_since = now
        self._claimed_cpus = 0
        self._transitions: list[Transition] = []
        self._restated: list[Slot] = []
        # The partitionable slots that have more or less to lend than when they were reviewed.
        self._recarved: set[Slot] = set()
        # The demands that a job was spared from, and that have not asked again.
        self._reprieved_from: deque[str] = deque(maxlen=_REPRIEVES_REMEMBERED)

    def __iter__(self) -> Iterator[Slot]:
        for root in self.roots:
            yield from list(root.children.values())
            yield root

    @property
    def closures(self) -> list[Eviction]:
        return [wish for wish in (self.shutdown, self.drain, self.rests.current) if wish]

    @property
    def is_empty(self) -> bool:
        return not self.claimed and not self.unsettled_runs

    def ad(self, slot: Slot) -> Ad:
        lending = self.lending if self.policy.backfills else None
        return slot_ad(slot, self.conditions, self._claimed_cpus, self.drain, self.rests, lending)

    def take_transitions(self) -> list[Transition]:
        transitions, self._transitions = self._transitions, []
        return transitions

    def take_restated(self) -> list[Slot]:
        """The slots whose ads have changed, perhaps with no transition to show for it."""
        restated, self._restated = self._restated, []
        return [slot for slot in restated if not _is_dissolved(slot)]

    def consider(self, match: Match, job: Ad, now: float) -> Slot:
        """Take a match, whatever the negotiator believed, only if it holds now."""
        target = next((slot for slot in self if slot.name == match.slot), None)
        if target is None or match.id in self.claimed:
            raise Refusal(f"there is no {match.slot}" if target is None else "it was taken already")
        if (target.state, Event.MATCH) not in TABLE:
            raise Refusal(f"{target.name} is {target.state}")
        matched = self.ad(target)
        if target.state is State.BACKFILL_KILLING:
            self._check_open(matched)
        self._check(matched, job)
        slot = (
            self._carve(target, matched, job, now) if target.kind is Kind.PARTITIONABLE else target
        )
        slot.claim = Claim(
            match.id, match.schedd, submitter_of(job), job.string("User"), now, matched
        )
        self.claimed[match.id] = slot
        self._claimed_cpus += slot.resources["Cpus"]
        if slot.state in LENDING and self.lending.client.exists:
            self.lending.on_hold.add(slot)
        self.step(slot, Event.MATCH, f"matched for {slot.claim.submitter}", now)
        return slot

    def make_room(self, match: Match, job: Ad, now: float) -> None:
        """Evict all of the match's victims or none. Its job is matched again when they are gone."""
        root = next((root for root in self.roots if root.name == match.slot), None)
        if root is None:
            raise Refusal(f"there is no {match.slot} to make room on")
        tenants = {slot.name: slot for slot in (root, *root.children.values()) if slot.job}
        victims = {}
        for name, job_id in sorted(match.preemption.victims.items()):
            slot = tenants.get(name)
            if not slot or not slot.job or slot.job.ad.string("GlobalJobId") != job_id:
                raise Refusal(f"{name} no longer runs that job")
            if slot.job.evictions or slot.state not in _EVICTABLE:
                raise Refusal(f"the job on {name} is leaving already")
            victims[slot] = self._why_preferred(job, slot, match.preemption.by_priority)
        if not victims or not match.demand:
            raise Refusal("the preemption names no job to evict, or none to make room for")
        leaving = [slot for slot in tenants.values() if slot.job and slot.job.preemption]
        room = root.without([*victims, *leaving])
        self._check_open(ad := self.ad(room))
        self._check(ad, job)
        _units_for(job, ad, room.free_units)

        fresh_until = now + _FRESH_SECONDS
        if match.demand in self._reprieved_from:
            # Or it could be sent from one retirement to the next, and never get its room.
            self._reprieved_from.remove(match.demand)
            fresh_until = inf
        for slot, reason in victims.items():
            wish = Eviction(Manner.GRACEFUL, reason, None, match.demand, fresh_until)
            self.evict(slot, wish, now)
        self._restated += victims

    def activate(self, slot: Slot, job: Ad, now: float) -> None:
        """Give the slot its next job, if each still accepts the other."""
        if not slot.claim or (slot.state, Event.ACTIVATE) not in TABLE:
            raise Refusal(f"{slot.name} is not waiting for a job")
        if submitter_of(job) != slot.claim.submitter:
            raise Refusal(f"{slot.name} is claimed for {slot.claim.submitter}")
        ad = self.ad(slot)
        if not ad.is_true("WithinResourceLimits", job):
            raise Refusal(f"{slot.name} is too small for the job")
        self._check(slot.claim.matched if slot.state is State.MATCHED else ad, job)
        units = _units_for(job, ad, slot.units)
        slot.claim.user = job.string("User")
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
            self.review(slot, now)
        elif slot.claim:
            self.close_claim(slot, wish.reason, now)
        else:
            self.step(slot, Event.EVICT_BACKFILL, wish.reason, now)

    def rest(self, reason: str, user: str, now: float) -> None:
        """Take no job for a while, unless it is only this user's jobs that fail here."""
        if self.rests.current:
            raise Refusal("it is resting already")
        running = {slot.job.ad.string("User") for slot in self.claimed.values() if slot.job}
        if others := (running | self.rests.satisfied_users(now)) - {user}:
            raise Refusal(f"the jobs of {min(others)} do well here")
        self.rests.begin(reason, self.policy.rest_seconds, now)
        self._restated += self
        self.review_all(now)

    def resize(self, sizes: list[Resources]) -> bool:
        """Resize every slot, or none if one could then give out what another's job still has."""
        changes = list(zip(self.roots, sizes, strict=True))
        for root, size in changes:
            overdrawn = min(size.less(root.carved).values()) < 0 and len(self.roots) > 1
            if overdrawn or (root.claim and size != root.resources):
                return False
        for root, size in changes:
            root.resources = size
        self.lending.note_change()
        return True

    def step(self, slot: Slot, event: Event, reason: str, now: float) -> None:
        self._move(slot, event, reason, now)
        self.review(slot, now)

    def review(self, slot: Slot, now: float) -> None:
        """Follow the policy until it is content, or would go round in a circle."""
        self._drop_stale_preemption(slot, now)
        visited = {slot.state}
        while not _is_dissolved(slot):
            decision = self._decide(slot, now)
            if decision is None or TABLE[slot.state, decision[0]][0] in visited:
                break
            self._move(slot, *decision, now)
            visited.add(slot.state)
        if self.policy.backfills and slot.parent in self._recarved:
            self._recarved.remove(slot.parent)
            self.review(slot.parent, now)
        if self.is_empty:
            for root in self.roots:
                if root.state is State.DRAINING and self.closures:
                    self._move(root, Event.LAST_JOB_GOES, "no slot is claimed", now)

    def review_all(self, now: float) -> None:
        self.rests.expire(now)
        for slot in self:
            self.review(slot, now)

    def next_deadline(self, now: float) -> float:
        times = [self.rests.until] if self.rests.current else []
        for slot in self.claimed.values():
            if slot.state in (State.RETIRING, State.SUSPENDED, State.VACATING):
                times.append(self.policy.deadline(slot, self.ad(slot), self.closures, now))
        return min(times, default=inf)

    def _decide(self, slot: Slot, now: float) -> Decision | None:
        ad, closures, policy = self.ad(slot), self.closures, self.policy
        if slot in self.lending.on_hold and policy.ends_backfill(ad, closures):
            self.lending.on_hold.remove(slot)
        decision = policy.decide(slot, ad, closures, self.is_empty, now)
        return decision or policy.decide_backfill(slot, ad, closures, self.lending)

    def _move(self, slot: Slot, event: Event, reason: str, now: float) -> None:
        if (row := TABLE.get((slot.state, event))) is None:
            return
        (after, effects), before, claim, job = row, slot.state, slot.claim, slot.job
        if job and before is State.SUSPENDED:
            job.suspended_for += now - slot.entered_activity
        if after.value[0] != before.value[0]:
            slot.entered_state = now
        slot.state, slot.entered_activity = after, now
        if event not in (Event.ACTIVATE, Event.JOB_ENDS) or after is State.OWNER:
            self.lending.note_change()
        if claim and event is Event.JOB_ENDS:
            claim.job = None
            if job and job.evictions:
                claim.closing = claim.closing or job.evictions[0].reason
        if claim and after is State.OWNER:
            self._end_claim(slot, claim, now)
        self._transitions.append(Transition(slot, before, after, reason, effects, claim, job))

    def _end_claim(self, slot: Slot, claim: Claim, now: float) -> None:
        del self.claimed[claim.id]
        self._claimed_cpus -= slot.resources["Cpus"]
        self.empty_since = now
        slot.claim = None
        self.lending.on_hold.discard(slot)
        if root := slot.parent:
            self._recarved.add(root)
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
        self._recarved.add(parent)
        parent.carved = parent.carved.plus(slot.resources)
        return slot

    def _why_preferred(self, job: Ad, victim: Slot, by_priority: str) -> str:
        """Both ranks are the victim's slot's, so that a RANK that reads the slot is even-handed."""
        assert victim.job
        new, old = self.policy.number("Rank", self.ad(victim), job), victim.job.rank
        if new > old:
            return f"RANK is {new:g} for a job of {job.string('User')}, over {old:g}"
        if new == old and by_priority:
            return printable(by_priority)
        raise Refusal(f"RANK is {new:g} for the job, and {old:g} for the one on {victim.name}")

    def _drop_stale_preemption(self, slot: Slot, now: float) -> None:
        """The other job may be gone by a retirement's end. If not, it asks again at once."""
        job = slot.job
        if not job or not job.evictions or slot.state not in _EVICTABLE:
            return
        if (wish := job.preemption) and now > wish.fresh_until:
            due = self.policy.next_eviction(slot, self.ad(slot), [wish], now)
            if due and due[0] <= now:
                job.evictions.remove(wish)
                self._restated.append(slot)
                if wish.for_demand not in self._reprieved_from:
                    self._reprieved_from.append(wish.for_demand)

    def _check_open(self, root: Ad) -> None:
        if self.closures:
            raise Refusal(f"the machine takes no jobs: {self.closures[0].reason}")
        if self.policy.holds("IS_OWNER", root):
            raise Refusal("the machine is its owner's")

    def _check(self, slot: Ad, job: Ad) -> None:
        if not slot.is_true("WithinResourceLimits", job):
            raise Refusal("the machine has too little free for the job")
        if not self.policy.holds("Start", slot, job):
            raise Refusal("the machine's START refuses the job")
        if slot.string("OnlyUser") not in ("", job.string("Owner")):
            raise Refusal(f"the machine runs only the jobs of {slot.string('OnlyUser')}")
        if not slot.is_true("Requirements", job):
            raise Refusal("the machine goes before the job would end")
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
