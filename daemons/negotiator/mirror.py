"""The slots as the negotiator believes them to be: as advertised, less what it has proposed."""

from collections import Counter
from collections.abc import Iterable

from kuntur._job.demand import ALWAYS_SIGNIFICANT
from kuntur._job.resources import NOTHING, Resources
from kuntur.classad._ad import Ad
from kuntur.classad._index import AdIndex
from kuntur.classad._matching import reach


class Slots:
    def __init__(self) -> None:
        # Only those with room for a job.
        self.free: AdIndex[str] = AdIndex()
        # Claimed and proposed, by submitter.
        self.cores: Counter[str] = Counter()
        # The job attributes that any slot has been seen to read.
        self.significant = set(ALWAYS_SIGNIFICANT)
        self._ads: dict[str, Ad] = {}
        self._proposed: dict[str, Resources] = {}
        self._read_by_jobs = {"requirements"}

    def update(self, name: str, ad: Ad | None) -> bool:
        """Return whether the slot could take a job."""
        if old := self._ads.pop(name, None):
            self._charge(old.string("RemoteUser"), -old.integer("Cpus"))
        if ad is not None:
            self._ads[name] = ad
            self._charge(ad.string("RemoteUser"), ad.integer("Cpus"))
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
        self._proposed[name] = self._proposed.get(name, NOTHING).plus(resources)
        if self._proposed[name] == NOTHING:
            del self._proposed[name]
        self._charge(submitter, resources.cpus)
        self._index(name)

    def unreserve(self, name: str, submitter: str, resources: Resources) -> None:
        self.reserve(name, submitter, NOTHING.less(resources))

    def _charge(self, submitter: str, cores: int) -> None:
        if submitter:
            self.cores[submitter] += cores
            if not self.cores[submitter]:
                del self.cores[submitter]

    def _index(self, name: str) -> bool:
        ad = self._ads.get(name)
        if ad is not None and _takes_matches(ad):
            left = Resources.of_slot(ad).less(self._proposed.get(name, NOTHING))
            if min(left) > 0:
                if name in self._proposed:
                    ad = ad.copy()
                    ad.update(**left.attributes())
                self.free.put(name, ad)
                return True
        if name in self.free:
            self.free.remove(name)
        return False


def _takes_matches(ad: Ad) -> bool:
    """One that was advertised by hand has no mailbox, so nothing would receive its match."""
    return "Mailbox" in ad and ad.string("State") == "Unclaimed"
