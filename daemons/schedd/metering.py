"""What runs request, hold and use, added up by the hour for `kuntur usage`."""

import json
import time
from typing import NamedTuple

from kuntur._job.usage import FIGURES
from kuntur._text import printable
from kuntur.classad._ad import Ad
from kuntur.v1.execution_pb2 import Usage

HOUR = 3600
_RESOURCES = [(name, f"Request{name}") for name in ("Cpus", "GPUs", "Memory")]
# Hours begin when this host's do, so that its midnight is the edge of one in any time zone.
_HOURS_BEGIN = time.timezone % HOUR
_GPUS_HELD = FIGURES.index("gpus_held")
# No true report comes near this.
_ABSURD = 1e15
# A run that seems this much longer than its machine says has met a change of our clock.
_LONGEST_TRANSFERS = 24 * HOUR


class Payer(NamedTuple):
    user: str
    # Either may be empty: the job is in no group, or the history did not say where it ran.
    group: str
    machine: str


class Reading(NamedTuple):
    """A moment at which a run was alive, and what it had used by then."""

    time: float
    cpu_seconds: float = 0.0
    peak_mb: float = 0.0
    gpu_seconds: float | None = None


class Run(NamedTuple):
    """A job's live attempt. Its terms are fixed as it starts, out of reach of any edit."""

    payer: Payer
    # The cores, GPUs and MB that it requested, and then those of its slot, as in the figures.
    size: tuple[float, ...]
    # The sums have it up to the first of these.
    booked: Reading
    latest: Reading

    @classmethod
    def begin(cls, job: Ad, slot: Ad, machine: str, now: float) -> "Run":
        requested, held = [], []
        for name, request in _RESOURCES:
            held.append(given := _sane(slot.integer(name)))
            requested.append(min(_sane(job.real(request, target=slot)), given))
        payer = Payer(job.string("Owner"), _group_of(job), printable(machine))
        return cls(payer, (*requested, *held), start := Reading(now), start)

    @classmethod
    def latest_of(cls, job: Ad) -> "Run":
        """As it began, going by an ad from before runs were metered."""
        slot = Ad.of(**{name: job.integer(f"{name}Provisioned") for name, _ in _RESOURCES})
        where = job.string("RemoteHost") or job.string("LastRemoteHost")
        return cls.begin(job, slot, where.partition("@")[2], job.integer("JobCurrentStartDate"))

    @classmethod
    def from_json(cls, text: str) -> "Run":
        payer, size, booked, latest = json.loads(text)
        return cls(Payer(*payer), tuple(size), Reading(*booked), Reading(*latest))

    def seen(self, now: float, usage: Usage) -> "Run":
        """No figure ever falls, so a report that has none takes nothing back."""
        payer, size, booked, (last_seen, cpu, peak, gpu) = self
        cpu = max(cpu, _sane(usage.user_seconds + usage.system_seconds))
        peak = max(peak, _sane(usage.peak_memory_kb / 1024))
        if usage.HasField("gpu_seconds"):
            gpu = max(gpu or 0.0, _sane(usage.gpu_seconds))
        if booked.time < (earliest := now - _sane(usage.wall_seconds) - _LONGEST_TRANSFERS):
            booked = booked._replace(time=earliest)
        return Run(payer, size, booked, Reading(max(now, last_seen), cpu, peak, gpu))

    def unbooked(self, since: float, until: float) -> list[float]:
        """The part that falls between those times. Use is spread evenly between readings."""
        booked, latest = self.booked, self.latest
        seconds = max(0.0, min(until, latest.time) - max(since, booked.time))
        whole = latest.time - booked.time
        share = seconds / whole if whole > 0 else float(since <= booked.time < until)
        cpu = max(0.0, latest.cpu_seconds - booked.cpu_seconds) * share
        figures = [*[amount * seconds for amount in self.size], cpu, latest.peak_mb * seconds]
        if latest.gpu_seconds is None:
            return [*figures, 0.0, 0.0]
        gpu = max(0.0, latest.gpu_seconds - (booked.gpu_seconds or 0.0)) * share
        return [*figures, gpu, figures[_GPUS_HELD]]


class Sums(dict[tuple[int, Payer], list[float]]):
    """The `FIGURES` of kuntur/_job/usage.py, by the start of an hour."""

    def book(self, run: Run) -> Run:
        """Add what is not yet booked, and return the run as it then stands."""
        began = int(run.booked.time)
        for hour in range(began - (began - _HOURS_BEGIN) % HOUR, int(run.latest.time) + 1, HOUR):
            if any(figures := run.unbooked(hour, hour + HOUR)):
                key = hour, run.payer
                self[key] = added(self[key], figures) if key in self else figures
        return Run(run.payer, run.size, run.latest, run.latest)

    def book_from_ad(self, job: Ad, metered_since: float) -> None:
        """The runs that had ended before runs were metered, as far as the job's ad shows them.

        It gives the totals, and the latest run. The others count as one, from the job's first
        start, at the size of the latest, and on no known machine.
        """
        latest = Run.latest_of(job)
        wall = job.real("RemoteWallClockTime")
        cpu = job.real("CumulativeRemoteUserCpu") + job.real("CumulativeRemoteSysCpu")
        peak = _sane(job.integer("ResidentSetSize") / 1024)

        def book(payer: Payer, began: float, seconds: float, cpu_seconds: float) -> None:
            # A job's owner could edit these attributes.
            began = min(max(began, job.integer("QDate")), metered_since)
            ended = Reading(min(began + _sane(seconds), metered_since), _sane(cpu_seconds), peak)
            self.book(Run(payer, latest.size, Reading(began), ended))

        if "RemoteHost" not in job:
            its_wall = min(wall, job.real("LastRemoteWallClockTime"))
            its_cpu = min(cpu, job.real("RemoteUserCpu") + job.real("RemoteSysCpu"))
            book(latest.payer, latest.booked.time, its_wall, its_cpu)
            wall, cpu = wall - its_wall, round(cpu - its_cpu, 2)
        if job.integer("NumShadowStarts") > 1:
            book(latest.payer._replace(machine=""), job.integer("JobStartDate"), wall, cpu)


def added(first: list[float], second: list[float]) -> list[float]:
    return [one + other for one, other in zip(first, second, strict=True)]


def _group_of(job: Ad) -> str:
    """From AccountingGroup, which is what the negotiator charges. A user's name may have dots."""
    if not (account := job.string("AccountingGroup")):
        return ""
    user = job.string("AcctGroupUser") or job.string("Owner")
    if f".{account}".endswith(f".{user}"):
        return printable(account[: -len(user) - 1])
    return printable(account.partition("@")[0].rpartition(".")[0])


def _sane(amount: float) -> float:
    return amount if 0 <= amount < _ABSURD else 0
