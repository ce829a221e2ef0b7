"""Whether a claim whose job has ended runs another, and which."""

from kuntur._errors import KunturError
from kuntur._job.concurrency import limits_of
from kuntur._job.demand import MAX_JOB_STEPS
from kuntur._job.resources import Resources
from kuntur._rpc.tokens import Ticket
from kuntur.classad._ad import Ad
from kuntur.classad._limits import Meter
from kuntur.classad._matching import symmetric_match
from kuntur.daemons.schedd.advice import Advice
from kuntur.daemons.schedd.caps import Caps
from kuntur.daemons.schedd.shapes import Shape, Shapes
from kuntur.daemons.schedd.steering import AVOIDED, Steering

NO_JOB_FITS = "no waiting job fits it"
# Besides the shape that the claim was matched for. The negotiator sees the rest.
_SHAPES_TRIED = 8


class Reuse:
    def __init__(self, shapes: Shapes, advice: Advice, caps: Caps, steering: Steering) -> None:
        self._shapes = shapes
        self._advice = advice
        self._caps = caps
        self._steering = steering

    def next_shape(self, ticket: Ticket, slot: Ad, node: str) -> Shape | str:
        """The shape whose first job is next, or why the claim goes back."""
        guidance = self._advice.guidance
        if ticket.submitter in guidance.yielding_submitters:
            return "its submitter must give way to others"
        if ticket.slot in guidance.reserved_slots:
            return "its machine is being emptied for a larger job"
        # The negotiator hears that the others may start nothing, so it asks nobody to give way.
        if self._caps.room == 1 and self._shapes.has_others_than(ticket.submitter):
            return "other submitters wait for a place under MAX_JOBS_RUNNING"
        shapes = {*self._shapes.line(ticket.submitter)[:_SHAPES_TRIED]}
        shapes.update(filter(None, [self._shapes.by_id.get(ticket.shape)]))
        refusal = NO_JOB_FITS
        for shape in sorted(shapes, key=Shape.urgency):
            if shape.is_costly:
                continue
            meter = Meter()
            obstacle = self._obstacle(shape, ticket, slot)
            if meter.steps > MAX_JOB_STEPS:
                shape.is_costly = True
                return "a waiting job's expressions are too costly to check here"
            if not obstacle:
                # Only the negotiator knows whether the job has anywhere else to go.
                return AVOIDED if node in self._steering.avoided(shape) else shape
            if refusal == NO_JOB_FITS:
                refusal = obstacle
        return refusal

    def _obstacle(self, shape: Shape, ticket: Ticket, slot: Ad) -> str:
        job = shape.first()
        if not (
            _fills(job.ad, slot, Resources(ticket.resources)) and symmetric_match(job.ad, slot)
        ):
            return NO_JOB_FITS
        try:
            if limits_of(job.ad, slot) != ticket.limits:
                return "the next job takes other concurrency limits"
        except KunturError:
            return NO_JOB_FITS
        if self._advice.is_outranked(shape):
            return "a job of higher priority waits for a slot"
        return self._caps.reached(job.cluster.owner)


def _fills(job: Ad, slot: Ad, allowed: Resources) -> bool:
    """A much smaller job would waste a dynamic slot, and a fresh match takes only milliseconds."""
    if not slot.boolean("DynamicSlot"):
        return True
    wanted = Resources.wanted_by(job, slot)
    if wanted["Disk"] > allowed["Disk"] or wanted["Memory"] * 2 <= allowed["Memory"]:
        return False
    return all(wanted[name] == allowed.get(name) for name in wanted.keys() - {"Memory", "Disk"})
