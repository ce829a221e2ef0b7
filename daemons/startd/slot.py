"""A slot, the claim on it, and the job under that claim."""

from dataclasses import dataclass, field, replace
from enum import Enum
from math import inf
from typing import NamedTuple

from kuntur._job.resources import Resources
from kuntur.classad._ad import Ad
from kuntur.daemons.startd.states import State
from kuntur.v1.collector_pb2 import Manner
from kuntur.v1.execution_pb2 import Ended

# For each resource whose units can be told apart, such as GPUs: the ids of some of them.
Units = dict[str, tuple[str, ...]]


class Kind(Enum):
    STATIC = "Static"
    PARTITIONABLE = "Partitionable"
    DYNAMIC = "Dynamic"


class Eviction(NamedTuple):
    """A wish that jobs should leave."""

    manner: Manner.ValueType
    reason: str
    hold: Ended.Hold | None = None
    # Set if it makes room for another job.
    for_demand: str = ""
    # If it comes due after this, it is dropped.
    fresh_until: float = inf


@dataclass(eq=False)
class Tenant:
    ad: Ad
    started: float
    rank: float
    units: Units
    suspended_for: float = 0.0
    evictions: list[Eviction] = field(default_factory=list)

    @property
    def preemption(self) -> Eviction | None:
        return next((wish for wish in self.evictions if wish.for_demand), None)


@dataclass(eq=False)
class Claim:
    id: str
    schedd: str
    submitter: str
    # The User of its latest job. Several may share a submitter.
    user: str
    began: float
    # The slot as it was matched, before any carving. The first job is checked against that.
    matched: Ad
    # Why it is to start no more jobs, if that is so.
    closing: str = ""
    job: Tenant | None = None


@dataclass(eq=False)
class Slot:
    name: str
    kind: Kind
    # For a dynamic slot, its number among its parent's.
    number: int
    type_id: int
    resources: Resources
    units: Units
    entered_state: float
    entered_activity: float
    state: State = State.OWNER
    parent: "Slot | None" = None
    children: dict[int, "Slot"] = field(default_factory=dict)
    # What its children have.
    carved: Resources = field(default_factory=Resources)
    claim: Claim | None = None

    @property
    def job(self) -> Tenant | None:
        return self.claim.job if self.claim else None

    @property
    def free(self) -> Resources:
        """A reconfig can shrink a slot below what has been carved from it."""
        return Resources({name: max(0, n) for name, n in self.resources.less(self.carved).items()})

    @property
    def free_units(self) -> Units:
        def is_free(name: str, unit: str) -> bool:
            return not any(unit in child.units[name] for child in self.children.values())

        return {
            name: tuple(unit for unit in units if is_free(name, unit))
            for name, units in self.units.items()
        }

    def without(self, leavers: list["Slot"]) -> "Slot":
        """This slot as it would be once the claims of these had ended."""
        children = {n: child for n, child in self.children.items() if child not in leavers}
        carved = Resources()
        for child in children.values():
            carved = carved.plus(child.resources)
        return replace(self, state=State.UNCLAIMED, claim=None, children=children, carved=carved)
