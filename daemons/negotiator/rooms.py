"""Room that is kept on a slot for a waiting job, while other jobs end or are evicted."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count

from kuntur._job.resources import Resources
from kuntur.daemons.negotiator.ledger import Ledger
from kuntur.daemons.negotiator.mirror import Claim, Slots
from kuntur.daemons.negotiator.proposals import Placement, Proposals

# A short job may use reserved room if it lasts this part of the time that the job in the way has
# run already. So it adds little to a wait that was long anyway.
_SHORT = 0.25


@dataclass(eq=False)
class Room:
    id: str
    placement: Placement
    made_at: float
    by_eviction: bool
    # How often it has been moved to another slot.
    moves: int = 0

    @property
    def has_a_slot(self) -> bool:
        """Otherwise it keeps only its part of a quota or a limit, and no machine idles for it."""
        return bool(self.placement.resources)

    @property
    def is_reservation(self) -> bool:
        """One that waits for jobs to end, and has its slot to itself."""
        return self.has_a_slot and not self.by_eviction


class Rooms:
    """Each is charged as a claim would be, so that nobody has more made than they may hold."""

    def __init__(self, slots: Slots, proposals: Proposals, ledger: Ledger) -> None:
        self._slots = slots
        self._proposals = proposals
        self._ledger = ledger
        self._ids = (f"room {number}" for number in count(1))
        # By root and by shape, oldest first.
        self.on: dict[str, list[Room]] = defaultdict(list)
        self.of: dict[str, list[Room]] = defaultdict(list)

    def __iter__(self) -> Iterator[Room]:
        return iter([room for rooms in self.on.values() for room in rooms])

    @property
    def reserved(self) -> set[str]:
        return {room.placement.root for room in self if room.is_reservation}

    @property
    def occupied(self) -> set[str]:
        return {room.placement.root for room in self if room.has_a_slot}

    def keep(self, placement: Placement, now: float, *, by_eviction: bool, moves: int) -> None:
        room = Room(next(self._ids), placement, now, by_eviction, moves)
        self.on[placement.root].append(room)
        self.of[placement.shape.name].append(room)
        self._ledger.charge(room.id, placement.charge())

    def give_up(self, room: Room) -> None:
        for rooms, key in ((self.on, room.placement.root), (self.of, room.placement.shape.name)):
            rooms[key].remove(room)
            if not rooms[key]:
                del rooms[key]
        self._ledger.discharge(room.id)

    def is_leaving(self, claim: Claim) -> bool:
        return claim.name in self._slots.leaving or claim.name in self._proposals.victims

    def leaving(self, root: str) -> list[Claim]:
        return list(filter(self.is_leaving, self._slots.claims_on.get(root, {}).values()))

    def spare(self, root: str) -> Resources:
        """What will be left when the evicted jobs have gone and the rooms are taken."""
        spare = self._slots.unclaimed(root)
        for claim in self.leaving(root):
            spare = spare.plus(claim.resources)
        for room in self.on.get(root, ()):
            spare = spare.less(room.placement.resources)
        return spare

    def admit(self, placement: Placement, now: float) -> bool:
        """Whether a job that fits there now would be in nobody's way."""
        if placement.root not in self.on:
            return True
        if not shortfall(self.spare(placement.root), placement.resources):
            return True
        return any(
            0 < placement.shape.demand.seconds <= _SHORT * self._longest_run(room, now)
            for room in self.on[placement.root]
            if room.is_reservation
        )

    def _longest_run(self, room: Room, now: float) -> float:
        """Of the jobs that were there before the room, and that it cannot do without."""
        root, wanted = room.placement.root, room.placement.resources
        claims, free = self._slots.claims_on.get(root, {}).values(), self._slots.unclaimed(root)
        wait = wait_for_room(claims, free, wanted, now)
        return wait if wait > now - room.made_at else 0.0


def shortfall(there: Resources, wanted: Resources) -> list[str]:
    return [name for name, amount in wanted.items() if amount and amount > there.get(name, 0)]


def age(claim: Claim, now: float) -> float:
    """How long its job has run."""
    return max(0.0, now - claim.ad.real("JobStart", now))


def wait_for_room(claims: Iterable[Claim], free: Resources, wanted: Resources, now: float) -> float:
    """A guess: the newest jobs end first, and each runs for as long again as it has."""
    wait = 0.0
    for claim in sorted(claims, key=lambda claim: age(claim, now)):
        if not shortfall(free, wanted):
            break
        free, wait = free.plus(claim.resources), age(claim, now)
    return wait
