"""The slots as the negotiator believes them to be: as advertised, less what it has proposed."""

from collections import Counter
from collections.abc import Iterable

from kuntur._job.demand import ALWAYS_SIGNIFICANT
from kuntur._job.resources import Resources
from kuntur.classad._ad import Ad
from kuntur.classad._index import AdIndex
from kuntur.classad._matching import reach
from kuntur.classad._values import plain_value


class Slots:
    def __init__(self) -> None:
        # Only those with room for a job.
        self.free: AdIndex[str] = AdIndex()
        # Those running a job, whose RANK might prefer another.
        self.contestable: AdIndex[str] = AdIndex()
        # How many slots are making room for each demand.
        self.making_room: Counter[str] = Counter()
        # Claimed and proposed, by submitter.
        self.cores: Counter[str] = Counter()
        # The job attributes that any slot has been seen to read.
        self.significant = set(ALWAYS_SIGNIFICANT)
        self._ads: dict[str, Ad] = {}
        self._proposed: dict[str, Resources] = {}
        self._read_by_jobs = {"requirements", "rank"}

    def update(self, name: str, ad: Ad | None) -> bool:
        """Return whether the slot could take a job."""
        if old := self._ads.pop(name, None):
            self._count(old, -1)
        if ad is not None:
            self._ads[name] = ad
            self._count(ad, 1)
            if _takes_matches(ad):
                self.significant |= reach(ad, self._read_by_jobs)[1]
        return self._index(name)

    def note_read_by_jobs(self, names: Iterable[str]) -> None:
        """A slot attribute that a job reads may in turn read that job's attributes."""
        if new := set(names) - self._read_by_jobs:
            self._read_by_jobs |= new
            for ad in filter(_takes_matches, self._ads.values()):
                self.significant |= reach(ad, new)[1]

    def reserve(self, name: str, submitter: str, resources: Resources) -> None:
        self._proposed[name] = self._proposed.get(name, Resources()).plus(resources)
        if not any(self._proposed[name].values()):
            del self._proposed[name]
        _add(self.cores, submitter, resources["Cpus"])
        self._index(name)

    def unreserve(self, name: str, submitter: str, resources: Resources) -> None:
        self.reserve(name, submitter, Resources().less(resources))

    def _count(self, ad: Ad, sign: int) -> None:
        _add(self.cores, ad.string("RemoteUser"), sign * ad.integer("Cpus"))
        _add(self.making_room, ad.string("PreemptingDemand"), sign)

    def _index(self, name: str) -> bool:
        ad = self._ads.get(name)
        index = None
        if ad is not None and _takes_matches(ad):
            left = Resources.of_slot(ad).less(self._proposed.get(name, Resources()))
            if left.fits_a_job:
                if name in self._proposed:
                    ad = ad.copy()
                    ad.update(**left)
                index = self.free if ad.string("State") == "Unclaimed" else self.contestable
                index.put(name, ad)
        for other in (self.free, self.contestable):
            if other is not index:
                other.remove(name)
        return index is not None


def _add(counts: Counter[str], key: str, amount: int) -> None:
    if key:
        counts[key] += amount
        if not counts[key]:
            del counts[key]


def _takes_matches(ad: Ad) -> bool:
    """One that was advertised by hand has no mailbox, so nothing would receive its match."""
    if "Mailbox" not in ad:
        return False
    if ad.string("State") != "Claimed":
        return ad.string("State") == "Unclaimed"
    has_preferences = plain_value(ad.text("Rank") or "0") is None
    return has_preferences and ad.string("Activity") in ("Busy", "Suspended")
