"""How many more pilots a user's idle jobs could use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, isfinite
from typing import NamedTuple

from kuntur._glidein.order import Order
from kuntur._job.demand import Demand
from kuntur._job.resources import STANDARD, Resources, emptied
from kuntur._job.waiting import Cause, Wait
from kuntur.classad._ad import Ad
from kuntur.classad._expr import stored_expression
from kuntur.classad._matching import reach, symmetric_match

_NO_MACHINE = (Cause.NO_MACHINES, Cause.UNMATCHABLE, Cause.UNAVAILABLE)
_MOST_SHAPES = 500
_MOST_SAMPLES = 8
_ENDLESS_DISK = 2**50
_DURATIONS = ("AllowedJobDuration", "AllowedExecuteDuration", "MaxRuntime")


class Waiting(NamedTuple):
    job: Ad
    jobs: int


class Need(NamedTuple):
    # Besides those that have joined.
    pilots: int = 0
    # Idle jobs that no pilot could run.
    misfits: int = 0


def lacking_machines(demands: Iterable[Ad], waits: Iterable[Ad], user: str) -> list[Waiting]:
    """With no verdict, a job is about to be matched, or there is no negotiator to match it."""
    verdicts = {ad.string("Name"): Wait.from_ad(ad) for ad in waits}
    found = []
    for ad in demands:
        demand = Demand.from_ad(ad)
        wait = verdicts.get(f"{demand.schedd}#{demand.shape}")
        is_theirs = ad.string("User").rpartition("@")[0] == user
        if is_theirs and wait and (wait.cause.awaits_a_slot or wait.cause in _NO_MACHINE):
            job = Ad((), ad)
            job.set("Owner", user)
            found.append(Waiting(job, demand.jobs))
    return sorted(found, key=lambda each: -each.jobs)[:_MOST_SHAPES]


@dataclass
class _Room:
    slot: Ad
    free: Resources
    is_guess: bool

    @classmethod
    def of(cls, slot: Ad, *, is_guess: bool = False) -> "_Room":
        return cls(slot, Resources.of_slot(slot), is_guess)

    def capacity(self, job: Ad) -> int:
        """By size alone. The last job may take less than its request rounds up to."""
        counts = []
        for name, each in Resources.wanted_by(job, self.slot).items():
            asked = job.real(f"Request{name}", target=self.slot)
            least = max(int(name in STANDARD), ceil(asked) if isfinite(asked) else 0)
            if each:
                counts.append((self.free[name] - least) // each + 1)
        most = max(0, min(counts))
        return most if self.slot.boolean("PartitionableSlot") else min(1, most)

    def suits(self, job: Ad) -> bool:
        if not self.capacity(job):
            return False
        return _may_suit(job, self.slot) if self.is_guess else symmetric_match(job, self.slot)

    def take(self, job: Ad, jobs: int) -> int:
        if taken := min(jobs, self.capacity(job)):
            self.free = self.free.plus(Resources.taken_by(job, self.slot), -taken)
        return taken


class Estimator:
    """Until a pilot has joined, only its size is known. After that, so is all that it offers."""

    def __init__(self, order: Order) -> None:
        self._order = order
        # A fresh pilot's slots, by the node that it was seen on. The latest is last.
        self._samples: dict[str, list[Ad]] = {}

    def need(self, waiting: Iterable[Waiting], joined: Mapping[int, list[Ad]], most: int) -> Need:
        """`joined` has each pilot's slots, but for dynamic ones."""
        self._learn(joined.values())
        free = [ad for slots in joined.values() for ad in slots if ad.string("State") != "Claimed"]
        rooms = [room for room in map(_Room.of, free) if room.free.fits_a_job]
        planned: list[_Room] = []
        pilots = misfits = 0
        for job, count in sorted(waiting, key=lambda each: _size(each.job), reverse=True):
            left = _fill(rooms, job, count)
            if not (model := self._model_for(job)):
                misfits += left
                continue
            left = _fill(planned, job, left)
            while left and pilots < most:
                fresh = [_Room.of(slot, is_guess=not self._samples) for slot in model]
                left = _fill(fresh, job, left)
                planned += [room for room in fresh if room.free.fits_a_job]
                pilots += 1
        return Need(pilots, misfits)

    def _learn(self, pilots: Iterable[list[Ad]]) -> None:
        ours = [each for each in pilots if each[0].string("GlideinOrder") == self._order.digest]
        for slots in ours[-_MOST_SAMPLES:]:
            fresh = [*map(emptied, slots)]
            for slot in fresh:
                slot.set("TimeToLive", self._usable_time())
            self._samples.pop(node := slots[0].string("Machine"), None)
            self._samples[node] = fresh
        self._samples = dict([*self._samples.items()][-_MOST_SAMPLES:])

    def _model_for(self, job: Ad) -> Sequence[Ad]:
        for slots in [*reversed(self._samples.values())] or [[self._guess()]]:
            if any(_Room.of(slot, is_guess=not self._samples).suits(job) for slot in slots):
                return slots
        return ()

    def _guess(self) -> Ad:
        order = self._order
        sizes = {"Cpus": order.cpus, "Memory": order.memory, "GPUs": order.gpus}
        return Ad.of(
            **sizes,
            Disk=_ENDLESS_DISK,
            MachineResources="GPUs",
            PartitionableSlot=True,
            TimeToLive=self._usable_time(),
        )

    def _usable_time(self) -> int:
        """A pilot takes a while to start, and leaves before its end."""
        return self._order.wall_time - min(60, self._order.wall_time // 4)


def _fill(rooms: Iterable[_Room], job: Ad, count: int) -> int:
    """Return how many jobs are left over."""
    for room in rooms:
        if count and room.free.fits_a_job and room.suits(job):
            count -= room.take(job, count)
    return count


def _size(job: Ad) -> tuple[float, ...]:
    return tuple(job.real(f"Request{name}") for name in ("GPUs", "Cpus", "Memory"))


def _may_suit(job: Ad, guess: Ad) -> bool:
    """A clause that reads what is not yet known of a pilot gets the benefit of the doubt."""
    duration = next((job.real(name) for name in _DURATIONS if name in job), 0)
    if duration >= guess.integer("TimeToLive"):
        return False
    trial = Ad((), job)
    for clause in stored_expression(job.text("Requirements") or "false").conjuncts():
        trial.set_text("Requirements", clause.text)
        is_known = all(name in guess for name in reach(trial, ["Requirements"])[1])
        if is_known and not trial.is_true("Requirements", guess):
            return False
    return True
