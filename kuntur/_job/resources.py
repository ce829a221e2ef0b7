"""The cores, memory and disk that a slot has or a job takes."""

from math import ceil, isfinite
from typing import NamedTuple

from kuntur.classad._ad import Ad


class Resources(NamedTuple):
    cpus: int
    memory: int  # MB
    disk: int  # KB

    @classmethod
    def of_slot(cls, slot: Ad) -> "Resources":
        return cls(slot.integer("Cpus"), slot.integer("Memory"), slot.integer("Disk"))

    @classmethod
    def taken_by(cls, job: Ad, slot: Ad) -> "Resources":
        """What the job gets of a slot that it matches.

        Requests are rounded up as HTCondor rounds them, so that a claim fits jobs that differ a
        little, but never past what the slot has.
        """
        return cls(*map(min, cls.wanted_by(job, slot), cls.of_slot(slot)))

    @classmethod
    def wanted_by(cls, job: Ad, slot: Ad) -> "Resources":
        def rounded(name: str, step: int) -> int:
            asked = job.real(name, target=slot)
            return max(1, ceil(asked / step) if isfinite(asked) else 1) * step

        return cls(
            rounded("RequestCpus", 1), rounded("RequestMemory", 128), rounded("RequestDisk", 1024)
        )

    def less(self, other: "Resources") -> "Resources":
        return Resources(self.cpus - other.cpus, self.memory - other.memory, self.disk - other.disk)

    def plus(self, other: "Resources") -> "Resources":
        return Resources(self.cpus + other.cpus, self.memory + other.memory, self.disk + other.disk)

    def attributes(self, form: str = "{}") -> dict[str, int]:
        """Under HTCondor's names, each put into `form`, as in "TotalSlot{}"."""
        return {form.format(name.title()): amount for name, amount in self._asdict().items()}


NOTHING = Resources(0, 0, 0)
