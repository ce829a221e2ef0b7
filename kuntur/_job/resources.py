"""The cores, memory, disk and whatever else a slot has or a job takes."""

import re
from collections.abc import Iterable
from math import ceil, isfinite

from kuntur.classad._ad import Ad

# Every job takes some of each, in these steps, as in HTCondor. Memory is in MB and disk in KB.
STANDARD = {"Cpus": 1, "Memory": 128, "Disk": 1024}


class Resources(dict[str, int]):
    """Amounts by their names in a slot's ad. Treat one as a value, and never change it."""

    @classmethod
    def of_slot(cls, slot: Ad) -> "Resources":
        return cls({name: slot.integer(name) for name in _names(slot)})

    @classmethod
    def taken_by(cls, job: Ad, slot: Ad) -> "Resources":
        """What the job gets of a slot that it matches: all of it, unless it is partitionable."""
        there = cls.of_slot(slot)
        if not slot.boolean("PartitionableSlot"):
            return there
        wanted = cls.wanted_by(job, slot)
        return cls({name: min(wanted[name], there[name]) for name in there})

    @classmethod
    def wanted_by(cls, job: Ad, slot: Ad) -> "Resources":
        """Rounded up, so that a claim fits jobs that differ a little."""

        def rounded(name: str) -> int:
            asked, step = job.real(f"Request{name}", target=slot), STANDARD.get(name, 1)
            return max(int(name in STANDARD), ceil(asked / step) if isfinite(asked) else 0) * step

        return cls({name: rounded(name) for name in _names(slot)})

    @property
    def fits_a_job(self) -> bool:
        return all(self[name] > 0 for name in STANDARD)

    def plus(self, other: "Resources", times: int = 1) -> "Resources":
        sums = {name: self.get(name, 0) + times * amount for name, amount in other.items()}
        return Resources(self | sums)

    def less(self, other: "Resources") -> "Resources":
        return self.plus(other, -1)

    def attributes(self, form: str) -> dict[str, int]:
        """With each name put into `form`, as in "TotalSlot{}"."""
        return {form.format(name): amount for name, amount in self.items()}


def unit_attribute(resource: str, unit: str) -> str:
    """The attribute that describes one unit, such as a GPU, as HTCondor names it."""
    return f"{resource}_{re.sub(r'[^A-Za-z0-9]', '_', unit)}"


def available(resource: str, units: Iterable[str]) -> str:
    """The text of a slot's Available<resource>."""
    return f"{{ {','.join(unit_attribute(resource, unit) for unit in units)} }}"


def emptied(slot: Ad) -> Ad:
    """A slot as it would be with nothing carved from it."""
    whole = Ad((), slot)
    for resource in _names(slot):
        if total := slot.text(f"TotalSlot{resource}"):
            whole.set_text(resource, total)
        if units := slot.string(f"Assigned{resource}"):
            whole.set_text(f"Available{resource}", available(resource, units.split(",")))
    return whole


def weight_of(slot: Ad, resources: Resources) -> float:
    """What holding this much of the slot counts as. An unusable SlotWeight gives the cores."""
    weight = Ad({name: str(amount) for name, amount in resources.items()}, slot).real(
        "SlotWeight", -1.0
    )
    return weight if 0 <= weight < 2**53 else float(resources["Cpus"])


def _names(slot: Ad) -> list[str]:
    return [*dict.fromkeys([*STANDARD, *slot.string("MachineResources").split()])]
