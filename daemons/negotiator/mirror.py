"""The slots as the negotiator believes them to be: as advertised, less what it has proposed."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from kuntur._job.demand import ALWAYS_SIGNIFICANT
from kuntur._job.resources import Resources, emptied, weight_of
from kuntur._job.slot_states import FREE_STATES
from kuntur.classad._ad import Ad
from kuntur.classad._index import AdIndex
from kuntur.classad._limits import Meter, Unfinished
from kuntur.classad._matching import reach
from kuntur.classad._query import Query
from kuntur.classad._values import plain_value

_CLOSED = ("Owner", "Drained")
_CLAIMS_SAMPLED = 20


class Claim(NamedTuple):
    """A claimed slot. Its root is the slot that it was carved from, or else itself."""

    name: str
    root: str
    submitter: str
    resources: Resources
    weight: float
    ad: Ad


class Slots:
    def __init__(self) -> None:
        # Roots with room for a job.
        self.free: AdIndex[str] = AdIndex()
        # Every root, at its full size and without its owner.
        self.whole = AdIndex(beside=self.free)
        # Roots that take no job just now, and those whose RANK may prefer one job to another.
        self.closed: set[str] = set()
        self.choosy: set[str] = set()
        self.partitionable: set[str] = set()
        # By root or by submitter, and then by name.
        self.claims_on: defaultdict[str, dict[str, Claim]] = defaultdict(dict)
        self.claims_of: defaultdict[str, dict[str, Claim]] = defaultdict(dict)
        # The claims that are making room, and the weight of every slot that is not closed.
        self.leaving: dict[str, Claim] = {}
        self.capacity = 0.0
        # The job attributes that any slot has been seen to read.
        self.significant = set(ALWAYS_SIGNIFICANT)
        # Whether a root has joined or opened. Whoever has offered it to every job clears this.
        self.has_newcomer = False
        # Counts the ads that have been put into `free`.
        self.offerings = 0
        self._ads: dict[str, Ad] = {}
        self._sizes: dict[str, Resources] = {}
        self._claims: dict[str, Claim] = {}
        self._weights: dict[str, float] = {}
        self._proposed: dict[str, Resources] = {}
        self._read_by_jobs = {"requirements", "rank"}
        # Those of them that have yet to be looked for in the slots that were there before.
        self.unfollowed: list[str] = []

    def update(self, name: str, ad: Ad | None) -> None:
        was_open = self.is_open(name)
        self._forget(name)
        # One that was advertised by hand has no mailbox, so nothing would receive its match.
        if ad is not None and "Mailbox" in ad:
            self._learn(name, ad)
        self.has_newcomer |= self.is_open(name) and not was_open
        self._index(name)
        if root := self._ads.get(name):
            self.whole.put(name, _at_its_best(root))
        else:
            self.whole.remove(name)

    def is_open(self, root: str) -> bool:
        return root in self._ads and root not in self.closed

    def note_read_by_jobs(self, names: Iterable[str]) -> None:
        """A slot attribute that a job reads may in turn read that job's attributes."""
        new = set(names) - self._read_by_jobs
        self._read_by_jobs |= new
        self.unfollowed += new if self._ads else ()

    def follow_reads(self, steps: int) -> None:
        """Add to `significant` what those attributes read, until so many steps are taken."""
        meter = Meter()
        with suppress(Unfinished):
            while self.unfollowed and meter.steps < steps:
                name = self.unfollowed[-1]
                Meter.total += 1
                for root in Query(self.whole, None, None, steps - meter.steps).with_formula(name):
                    self.significant |= reach(self._ads[root], [name])[1]
                self.unfollowed.pop()

    def unclaimed(self, root: str) -> Resources:
        """What is free and has not been proposed."""
        there = self._sizes[root]
        if root in self._claims:
            return there.less(there)
        return there.less(self._proposed.get(root, Resources()))

    def reserve(self, root: str, resources: Resources) -> None:
        self._proposed[root] = self._proposed.get(root, Resources()).plus(resources)
        if not any(self._proposed[root].values()):
            del self._proposed[root]
        self._index(root)

    def unreserve(self, root: str, resources: Resources) -> None:
        self.reserve(root, Resources().less(resources))

    def typical_weight(self, submitter: str) -> float:
        """Of one of their claims, or 0 if they have none."""
        claims = list(islice(self.claims_of.get(submitter, {}).values(), _CLAIMS_SAMPLED))
        return sum(claim.weight for claim in claims) / max(1, len(claims))

    def is_settled(self, root: str) -> bool:
        """Until a match has its outcome, its slot may be counted as both proposed and carved."""
        return root not in self._proposed

    def _learn(self, name: str, ad: Ad) -> None:
        root = ad.string("ParentSlotName") or name
        is_closed = ad.string("State") in _CLOSED
        if root == name and not is_closed:
            # A static slot is Claimed until its last job has gone.
            is_closed = ad.boolean("Draining") or ad.boolean("Resting")
        resources = Resources.of_slot(ad)
        weight = weight_of(ad, resources)
        if not is_closed:
            self._weights[name] = weight
            self.capacity = round(self.capacity + weight, 6)
        if submitter := ad.string("RemoteSubmitter"):
            claim = self._claims[name] = Claim(name, root, submitter, resources, weight, ad)
            self.claims_on[root][name] = self.claims_of[submitter][name] = claim
            if "PreemptingDemand" in ad:
                self.leaving[name] = claim
        if root != name:
            return
        self._ads[name], self._sizes[name] = ad, resources
        self.significant |= reach(ad, self._read_by_jobs)[1]
        if is_closed:
            self.closed.add(name)
        if plain_value(ad.text("Rank") or "0") is None:
            self.choosy.add(name)
        if ad.boolean("PartitionableSlot"):
            self.partitionable.add(name)

    def _forget(self, name: str) -> None:
        self.capacity = round(self.capacity - self._weights.pop(name, 0.0), 6)
        if claim := self._claims.pop(name, None):
            self.leaving.pop(name, None)
            for claims, key in ((self.claims_on, claim.root), (self.claims_of, claim.submitter)):
                del claims[key][name]
                if not claims[key]:
                    del claims[key]
        if self._ads.pop(name, None):
            del self._sizes[name]
            for roots in (self.closed, self.choosy, self.partitionable):
                roots.discard(name)

    def _index(self, name: str) -> None:
        ad = self._ads.get(name)
        is_free = ad and ad.string("State") in FREE_STATES and name not in self.closed
        if ad and is_free and (left := self.unclaimed(name)).fits_a_job:
            if name in self._proposed:
                ad = Ad((), ad)
                ad.update(**left)
            self.free.put(name, ad)
            self.offerings += 1
        else:
            self.free.remove(name)


def _at_its_best(root: Ad) -> Ad:
    """The same ad if it is at its best, so that both indexes learn of it once."""
    whole = emptied(root)
    # While its owner is there, a desktop's START says nothing of the jobs that it would run.
    if root.string("State") == "Owner" and root.evaluate("Start") is False:
        whole.set("Start", True)
    return whole if any(root.text(k) != text for k, text in whole.own_texts().items()) else root
