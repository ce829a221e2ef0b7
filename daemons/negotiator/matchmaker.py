"""The negotiator's decisions: from slots and demand to proposals."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from kuntur._job.demand import MAX_JOB_STEPS, Demand
from kuntur._job.resources import Resources
from kuntur.classad._ad import Ad
from kuntur.classad._index import AdIndex
from kuntur.classad._limits import MAX_QUERY_STEPS_PER_AD, Meter
from kuntur.classad._matching import rank, reach, symmetric_match
from kuntur.daemons.negotiator.mirror import Slots

# A proposal with no outcome by then is taken as lost.
PROPOSAL_SECONDS = 30.0
_LONGEST_REST = 60.0


class Proposal(NamedTuple):
    id: str
    slot: str
    mailbox: str
    demand_name: str
    job: Ad
    submitter: str
    resources: Resources
    made_at: float


class TooCostly(Exception):
    """A submitter's jobs have expressions that would hold up everyone's matches."""


@dataclass
class _Rest:
    """A slot that keeps refusing a shape is offered it less and less often."""

    refusals: int = 0
    since: float = float("-inf")

    @property
    def until(self) -> float:
        # The first refusal is usually a race, which its own news has already put right.
        return self.since + min(_LONGEST_REST, 0.05 * (2.0 ** min(self.refusals - 1, 20) - 1))


class Matchmaker:
    def __init__(self, incarnation: str) -> None:
        self.slots = Slots()
        self._demands: dict[str, Ad] = {}
        self._ids = (f"{incarnation}#{number}" for number in count(1))
        # Oldest first.
        self._open: dict[str, Proposal] = {}
        self._open_for: Counter[str] = Counter()
        # By demand, and then by slot.
        self._rests: dict[str, dict[str, _Rest]] = {}
        # Until when each demand is passed over for the cost of its expressions.
        self._too_costly: dict[str, float] = {}

    def update_slot(self, name: str, ad: Ad | None) -> bool:
        """Return whether another match may now be possible."""
        # No outcome will come from a startd that is gone.
        lost = [each for each in self._open.values() if each.slot == name] if ad is None else []
        for proposal in lost:
            self.settle(proposal.id, refused=False, now=proposal.made_at)
        return self.slots.update(name, ad) or bool(lost)

    def update_demand(self, name: str, ad: Ad | None) -> None:
        if ad is None:
            self._demands.pop(name, None)
            self._rests.pop(name, None)
            self._too_costly.pop(name, None)
            return
        if name not in self._demands:
            self.slots.note_read_by_jobs(reach(ad, ad.texts())[1])
        self._demands[name] = ad

    def settle(self, proposal_id: str, *, refused: bool, now: float) -> None:
        proposal = self._open.pop(proposal_id, None)
        if proposal is None:
            return
        name = proposal.demand_name
        self._open_for[name] -= 1
        if not self._open_for[name]:
            del self._open_for[name]
        self.slots.unreserve(proposal.slot, proposal.submitter, proposal.resources)
        if not refused:
            self._rests.get(name, {}).pop(proposal.slot, None)
        elif name in self._demands:
            rest = self._rests.setdefault(name, {}).setdefault(proposal.slot, _Rest())
            # Proposals that went out together are refused together, for one reason.
            if proposal.made_at >= rest.since:
                rest.refusals, rest.since = rest.refusals + 1, now

    def next_due(self, now: float) -> float:
        """When the passing of time alone could allow another match."""
        times = [rest.until for rests in self._rests.values() for rest in rests.values()]
        times += self._too_costly.values()
        if oldest := next(iter(self._open.values()), None):
            times.append(oldest.made_at + PROPOSAL_SECONDS)
        return min((time for time in times if time > now), default=float("inf"))

    def negotiate(self, now: float) -> Iterator[Proposal]:
        """Each match goes to the submitter who holds the fewest cores.

        Raises TooCostly after setting a demand aside, so that the caller can draw breath.
        """
        for earlier in list(self._open.values()):
            if earlier.made_at + PROPOSAL_SECONDS <= now:
                self.settle(earlier.id, refused=True, now=now)
        if not self._has_slots():
            return
        by_submitter = defaultdict(list)
        for name, job in self._demands.items():
            if self._too_costly.get(name, now) <= now:
                by_submitter[job.string("User")].append(name)
        queues = {user: self._proposals(names, now) for user, names in by_submitter.items()}
        turns = sorted((self.slots.cores[user], user) for user in queues)
        while turns and self._has_slots():
            _, user = heapq.heappop(turns)
            if proposal := next(queues[user], None):
                heapq.heappush(turns, (self.slots.cores[user], user))
                yield proposal

    def _has_slots(self) -> bool:
        return bool(len(self.slots.free) or len(self.slots.contestable))

    def _proposals(self, names: list[str], now: float) -> Iterator[Proposal]:
        """One submitter's, by job priority and then by age."""

        def urgency(name: str) -> tuple[int, int]:
            job = self._demands[name]
            return -job.integer("JobPrio"), Demand.from_ad(job).cluster

        for name in sorted(names, key=urgency):
            job = self._demands[name]
            rests = self._rests.get(name, {})
            try:
                for index in (self.slots.free, self.slots.contestable):
                    wanted = Demand.from_ad(job).jobs - self._open_for[name]
                    if index is self.slots.contestable:
                        wanted -= self.slots.making_room[name]
                    best = _best_slots(index, job, rests, now)
                    for _, (slot_name, slot) in zip(range(wanted), best, strict=False):
                        yield self._propose(name, job, slot_name, slot, now)
            except TooCostly:
                self._too_costly[name] = now + _LONGEST_REST
                raise

    def _propose(self, name: str, job: Ad, slot_name: str, slot: Ad, now: float) -> Proposal:
        proposal = Proposal(
            id=next(self._ids),
            slot=slot_name,
            mailbox=slot.string("Mailbox"),
            demand_name=name,
            job=job,
            submitter=job.string("User"),
            resources=Resources.taken_by(job, slot),
            made_at=now,
        )
        self._open[proposal.id] = proposal
        self._open_for[name] += 1
        self.slots.reserve(slot_name, proposal.submitter, proposal.resources)
        return proposal


def _best_slots(
    index: AdIndex[str], job: Ad, rests: dict[str, _Rest], now: float
) -> Iterator[tuple[str, Ad]]:
    """By the job's Rank, and then the fullest first, to keep whole machines for large jobs.

    A claimed slot must prefer this job to its own. The least liked and newest job goes first.
    """
    meter = Meter()
    budget = MAX_JOB_STEPS + MAX_QUERY_STEPS_PER_AD * len(index)

    def check_cost() -> None:
        if meter.steps > budget:
            raise TooCostly(job.string("User"))

    def entry(name: str, slot: Ad) -> tuple[float, float, int, int, str, Ad]:
        check_cost()
        tenant = slot.real("CurrentRank"), -slot.integer("JobStart")
        return -rank(job, slot), *tenant, slot.integer("Cpus"), name, slot

    def is_open(name: str, slot: Ad) -> bool:
        check_cost()
        awake = name not in rests or rests[name].until <= now
        return awake and ("CurrentRank" not in slot or rank(slot, job) > slot.real("CurrentRank"))

    matching = ((name, index.get(name)) for name in index.matching(job))
    heap = [entry(name, slot) for name, slot in matching if slot and is_open(name, slot)]
    check_cost()
    heapq.heapify(heap)
    while heap:
        check_cost()
        *_, name, seen = heap[0]
        slot = index.get(name)
        if slot is seen:
            yield name, seen
            meter = Meter()
        elif slot is not None and symmetric_match(job, slot):
            heapq.heapreplace(heap, entry(name, slot))
        else:
            heapq.heappop(heap)
