"""What a running pool's own startd says of how it holds jobs to their limits."""

import re
from typing import NamedTuple

from kuntur._client.collector import CollectorClient
from kuntur._pool.directory import PoolDirectory
from kuntur.classad._ad import Ad
from kuntur.classad._values import literal


class Enforcement(NamedTuple):
    kind: str
    # By controller: its version if it is in use, and otherwise why it is not.
    versions: dict[str, int]
    lacks: dict[str, str]
    # The limits that are not in force as configured.
    faults: str


def own_slot(pool: PoolDirectory, startd_name: str) -> Ad | None:
    name = literal(f"@{startd_name}")
    constraint = f"substr(Name, -size({name})) == {name} && Enforcement =!= undefined"
    return next(iter([*CollectorClient(pool).query("Machine", constraint, limit=1)]), None)


def enforcement_of(slot: Ad) -> Enforcement:
    in_use = re.findall(r"(\w+):v(\d)", slot.string("CgroupControllers"))
    lacks: dict[str, str] = {}
    faults = []
    for fault in filter(None, slot.string("EnforcementFaults").split("; ")):
        if lack := re.fullmatch(r"no cgroup for ([\w, ]+): (.*)", fault):
            lacks |= dict.fromkeys(lack[1].split(", "), lack[2])
        else:
            faults.append(fault)
    versions = {name: int(version) for name, version in in_use}
    return Enforcement(slot.string("Enforcement"), versions, lacks, "; ".join(faults))
