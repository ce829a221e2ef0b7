"""What the negotiator has told this schedd: its guidance, and why each shape waits."""

from collections import Counter, defaultdict

from kuntur._job.waiting import WAIT_TYPE, Cause, Guidance, Wait
from kuntur._rpc.feed import AdKey
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.shapes import Shape, Shapes

WATCHED_TYPES = ("negotiator", WAIT_TYPE)


class Advice:
    def __init__(self, schedd: str, shapes: Shapes, now: float) -> None:
        self.guidance = Guidance()
        # Of the last negotiator that was heard of.
        self.mailbox = ""
        # Since when there has been none, or None while there is one.
        self.absent_since: float | None = now
        # By the id of the shape, which may be gone, and may come back.
        self.waits: dict[str, Wait] = {}
        self._prefix = f"{schedd}#"
        self._shapes = shapes
        self._awaiting_slots: dict[str, Shape] = {}
        # Of those shapes, by submitter.
        self._priorities: defaultdict[str, Counter[int]] = defaultdict(Counter)

    def hear(self, key: AdKey, ad: Ad | None, now: float) -> None:
        if key.type == WAIT_TYPE:
            if key.name.startswith(self._prefix):
                self._hear_wait(key.name.removeprefix(self._prefix), ad)
        elif ad is None:
            self.guidance, self.absent_since = Guidance(), now
        else:
            self.guidance, self.absent_since = Guidance.from_ad(ad), None
            self.mailbox = ad.string("Mailbox")
            self._shapes.add_significant(self.guidance.significant_attributes)

    def notice_shape(self, shape: Shape) -> None:
        if len(shape.jobs) <= 1:
            self._recount(shape.id)

    def is_outranked(self, shape: Shape) -> bool:
        """Whether its submitter has jobs of a higher priority that only lack a free slot."""
        return max(self._priorities[shape.submitter], default=shape.priority) > shape.priority

    def _hear_wait(self, shape_id: str, ad: Ad | None) -> None:
        if ad is not None and (wait := Wait.from_ad(ad)):
            self.waits[shape_id] = wait
        else:
            self.waits.pop(shape_id, None)
        self._recount(shape_id)

    def _recount(self, shape_id: str) -> None:
        if old := self._awaiting_slots.pop(shape_id, None):
            priorities = self._priorities[old.submitter]
            priorities[old.priority] -= 1
            if not priorities[old.priority]:
                del priorities[old.priority]
        shape, wait = self._shapes.by_id.get(shape_id), self.waits.get(shape_id)
        if shape and wait and wait.cause is Cause.UNMATCHABLE:
            self._shapes.stop_rounding(shape)
        if shape and wait and wait.cause.awaits_a_slot:
            self._awaiting_slots[shape_id] = shape
            self._priorities[shape.submitter][shape.priority] += 1
