"""What the cores of some slots are doing."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from kuntur._job.slot_states import use_of
from kuntur.classad._ad import Ad

_MOST_CORES = 1_000_000


class Cores(NamedTuple):
    jobs: float = 0.0
    backfill: float = 0.0
    owner: float = 0.0
    # Or resting.
    drained: float = 0.0
    idle: float = 0.0


def cores_of(slots: Iterable[Ad]) -> Cores:
    """A partitionable slot shows only what is left of it, so a machine is the sum of its slots."""
    cores: defaultdict[str, float] = defaultdict(float)
    for slot in slots:
        use = use_of(slot.string("State"))
        cores[use] += _cores(slot, "Cpus")
        if use == "idle":
            cores["backfill"] += _cores(slot, "BackfillCpus")
    cores["backfill"] = min(cores["backfill"], cores["idle"])
    cores["idle"] -= cores["backfill"]
    return Cores(**cores)


def _cores(slot: Ad, name: str) -> float:
    """A number that no machine has counts as none, or one ad would spoil the whole pool's sum."""
    return cores if 0 <= (cores := slot.real(name)) <= _MOST_CORES else 0.0


def machine_name(slot: Ad) -> str:
    return slot.string("Machine") or slot.string("Name").rpartition("@")[2]
