"""What a running pool's own startd says of how it holds jobs to their limits."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from kuntur._client.collector import CollectorClient
from kuntur._pool.directory import PoolDirectory
from kuntur.classad._ad import Ad
from kuntur.classad._values import literal


class Enforcement(NamedTuple):
    # By controller: its version if it is in use, and otherwise why it is not.
    versions: dict[str, int]
    lacks: dict[str, str]
    # The limits that are not in force as configured.
    unenforced: Sequence[str] = ()
    # Faults of both kinds, from a startd of a release that did not tell them apart.
    unsorted: str = ""

    @property
    def kind(self) -> str:
        return f"cgroup-v{self.versions['memory']}" if "memory" in self.versions else "polling"


def own_slot(pool: PoolDirectory, startd_name: str) -> Ad | None:
    name = literal(f"@{startd_name}")
    constraint = f"substr(Name, -size({name})) == {name} && Enforcement =!= undefined"
    return next(iter([*CollectorClient(pool).query("Machine", constraint, limit=1)]), None)


def enforcement_of(slot: Ad) -> Enforcement:
    in_use = re.findall(r"(\w+):v(\d)", slot.string("CgroupControllers"))
    versions = {name: int(version) for name, version in in_use}
    lacks, unenforced = slot.evaluate("CgroupLacks"), slot.evaluate("UnenforcedLimits")
    if not (isinstance(lacks, Ad) and isinstance(unenforced, list)):
        return Enforcement(versions, {}, unsorted=slot.string("EnforcementFaults"))
    reasons = {name: lacks.string(name) for name in lacks.texts()}
    return Enforcement(versions, reasons, [*map(str, unenforced)])
