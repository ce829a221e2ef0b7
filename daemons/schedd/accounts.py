"""What each submitter has in the queue, and holds of the pool."""

from collections import Counter, defaultdict
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from kuntur._job.concurrency import format_limits, parse_limits
from kuntur._job.states import JobId, JobStatus, Universe
from kuntur._job.submitters import Holdings, submitter_of
from kuntur._rpc.tokens import Ticket
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.leases import longest_life
from kuntur.daemons.schedd.queue import Job

# What the latest attempt was charged as. A restarted schedd finds the holdings from these.
_WEIGHT = "MachineAttrSlotWeight0"
_LIMITS = "JobCurrentConcurrencyLimits"


def record_charge(job: Ad, ticket: Ticket) -> None:
    job.set(_WEIGHT, ticket.weight)
    if ticket.limits or _LIMITS in job:
        job.set(_LIMITS, format_limits(ticket.limits))


class _Charge(NamedTuple):
    weight: float
    limits: str
    lease: float


class Account:
    def __init__(self, submitter: str) -> None:
        self.submitter = submitter
        # By owner.
        self.totals: defaultdict[str, Counter[JobStatus]] = defaultdict(Counter)
        # Of the attempts that may be alive.
        self.charges: Counter[_Charge] = Counter()
        # Exact, so that no rounding is left over when all has been given back.
        self._weight = Fraction()
        self._usage = 0.0
        self._counted_until = 0.0
        # Shared by its jobs that hold nothing, which may be very many.
        self.uncharged = {status: _Entry(self, status, None) for status in JobStatus}

    def charge(self, charge: _Charge, times: int, steady: float) -> None:
        self._accrue(steady)
        self._weight += Fraction(charge.weight) * times
        self.charges[charge] += times
        if not self.charges[charge]:
            del self.charges[charge]

    def holdings(self, epoch: str, allowed: int | None, steady: float) -> Holdings:
        self._accrue(steady)
        limits: defaultdict[str, float] = defaultdict(float)
        for charge, times in self.charges.items():
            for name, amount in parse_limits(charge.limits).items():
                limits[name] += amount * times
        lease = max((charge.lease for charge in self.charges), default=0.0)
        return Holdings(float(self._weight), dict(limits), self._usage, epoch, lease, allowed)

    def _accrue(self, steady: float) -> None:
        self._usage += float(self._weight) * (steady - self._counted_until)
        self._counted_until = steady


class _Entry(NamedTuple):
    account: Account
    status: JobStatus
    charge: _Charge | None


class Accounts:
    def __init__(self, steady: Callable[[], float], on_change: Callable[[Account], None]) -> None:
        self.by_submitter: dict[str, Account] = {}
        # The attempts that may be alive on a slot, by owner.
        self.attempts: Counter[str] = Counter()
        self.steady = steady
        self._on_change = on_change
        self._entries: dict[JobId, _Entry] = {}
        # By the texts of User and AccountingGroup, which intake allows only as plain values.
        self._by_texts: dict[tuple[str | None, str | None], Account] = {}

    def notice(self, job: Job) -> None:
        old = self._entries.get(job.id)
        new = None if job.gone or job.dormant else self._entry(job, old)
        if new == old:
            return
        if old:
            del self._entries[job.id]
            self._count(old, job.cluster.owner, -1)
        if new:
            self._entries[job.id] = new
            self._count(new, job.cluster.owner, 1)

    def statuses(self) -> Counter[JobStatus]:
        """Of all the jobs in the queue."""
        counts: Counter[JobStatus] = Counter()
        for account in self.by_submitter.values():
            for totals in account.totals.values():
                counts.update(totals)
        return counts

    def _entry(self, job: Job, old: _Entry | None) -> _Entry:
        ad = job.ad
        if job.host and old and old.charge:
            return _Entry(old.account, job.status, old.charge)
        account = self._account(ad)
        if not job.host or ad.integer("JobUniverse") == Universe.LOCAL:
            return account.uncharged[job.status]
        weight = ad.real(_WEIGHT) if _WEIGHT in ad else ad.integer("CpusProvisioned")
        return _Entry(account, job.status, _Charge(weight, ad.string(_LIMITS), longest_life(ad)))

    def _account(self, ad: Ad) -> Account:
        texts = ad.find("user"), ad.find("accountinggroup")
        if (account := self._by_texts.get(texts)) is None:
            submitter = submitter_of(ad)
            account = self.by_submitter.setdefault(submitter, Account(submitter))
            self._by_texts[texts] = account
        return account

    def _count(self, entry: _Entry, owner: str, change: int) -> None:
        entry.account.totals[owner][entry.status] += change
        if entry.charge:
            entry.account.charge(entry.charge, change, self.steady())
            self.attempts[owner] += change
        self._on_change(entry.account)
