"""Choosing a machine to empty for a large job, which small ones would otherwise keep out."""

from itertools import islice
from math import floor

from kuntur._job.waiting import Cause
from kuntur.classad._limits import Meter
from kuntur.daemons.negotiator.cycle import STEPS_PER_TRY, Cycle
from kuntur.daemons.negotiator.demands import Shape
from kuntur.daemons.negotiator.proposals import Placement
from kuntur.daemons.negotiator.rooms import Room, shortfall, wait_for_room
from kuntur.daemons.negotiator.shares import Obstacle

_MOST_ROOTS_COMPARED = 200


def reserve(cycle: Cycle, shape: Shape, roots: set[str], obstacle: Obstacle | None) -> None:
    """Reserve the root that should be ready first, of those that match the job when empty."""
    slots = cycle.pool.slots
    if not _may_have_one(cycle, shape):
        return
    # A room's charge also stops small jobs from taking a quota or a limit as it comes free.
    if obstacle and (not _frees_in_pieces(cycle, obstacle) or _has_rooms(cycle, obstacle)):
        return
    choices = []
    for root in islice(
        (roots & slots.partitionable) - cycle.pool.rooms.on.keys(), _MOST_ROOTS_COMPARED
    ):
        slot, claims = slots.whole.get(root), slots.claims_on.get(root, {}).values()
        if slot is None or cycle.is_resting(shape, root):
            continue
        Meter.total += STEPS_PER_TRY + len(claims)
        placement, free = Placement.of(shape, root, slot), slots.unclaimed(root)
        wanted, held = placement.resources, [claim.resources for claim in claims]
        short = shortfall(free, wanted)
        if obstacle or any(0 < each.get(name, 0) < wanted[name] for each in held for name in short):
            wait = wait_for_room(claims, free, wanted, cycle.now)
            choices.append((wait, len(claims), root, placement))
    if choices and _is_due(cycle, best := min(choices)[-1]):
        cycle.keep_room(best, by_eviction=False)


def is_worth_keeping(cycle: Cycle, room: Room) -> bool:
    """Not if a quota or a limit has since been lowered, so that the job could never start."""
    shape, *_, weight, limits = room.placement
    obstacle = cycle.shares.obstacle(shape.submitter, 0.0, dict.fromkeys(limits, 0.0))
    if obstacle is None:
        return True
    alone = cycle.shares.is_possible(shape.submitter, weight, limits)
    return alone and not _has_rooms(cycle, obstacle, besides=room)


def _may_have_one(cycle: Cycle, shape: Shape) -> bool:
    pool, fraction = cycle.pool, cycle.settings.max_reserved_fraction
    return (
        cycle.now >= shape.waiting_since + cycle.settings.reservation_delay
        and len(pool.rooms.of.get(shape.name, ())) < pool.unmatched(shape)
        and pool.ledger.allowed(shape.source) > 0
        and max(pool.demands.lines[shape.submitter].contending, default=shape.priority)
        <= shape.priority
        and len(pool.rooms.reserved)
        < max(fraction > 0, floor(fraction * len(pool.slots.partitionable)))
    )


def _frees_in_pieces(cycle: Cycle, obstacle: Obstacle) -> bool:
    if obstacle.cause is Cause.LIMIT:
        return obstacle.wanted > 1
    weights = map(cycle.pool.slots.typical_weight, obstacle.holders)
    return any(0 < weight < obstacle.wanted for weight in weights)


def _has_rooms(cycle: Cycle, obstacle: Obstacle, besides: Room | None = None) -> bool:
    """Two rooms that wait for the same quota or limit would wait for each other."""
    rooms = (room for room in cycle.pool.rooms if room is not besides)
    return any(room.placement.shape.submitter in obstacle.holders for room in rooms)


def _is_due(cycle: Cycle, placement: Placement) -> bool:
    """Whether its submitter has a right to the job, in place of someone else's."""
    pool, submitter = cycle.pool, placement.shape.submitter
    if not cycle.shares.is_possible(submitter, placement.weight, placement.limits):
        return False
    tenants = {claim.submitter for claim in pool.slots.claims_on.get(placement.root, {}).values()}
    if tenants == {submitter}:
        return True
    weights = [claim.weight for claim in pool.slots.claims_of.get(submitter, {}).values()]
    weights += [
        room.placement.weight for room in pool.rooms if room.placement.shape.submitter == submitter
    ]
    is_first = max(weights, default=0.0) < placement.weight
    rivals = pool.slots.claims_of.keys() - {submitter}
    return not rivals or any(
        cycle.shares.may_reserve(submitter, placement.weight, rival, is_first=is_first)
        for rival in rivals
    )
