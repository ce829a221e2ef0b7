"""How the configuration divides a machine into slots."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from kuntur._config.config import Config
from kuntur._config.families import (
    RESOURCES,
    SLOT_TYPES,
    MachineResource,
    SlotType,
    StartdListSettings,
)
from kuntur._config.shares import Shares, parse_shares
from kuntur._config.values import fill
from kuntur._errors import KunturError

MAX_SLOTS = 4096

_UNITS = {"Memory": " MB", "Disk": " KB"}
_NEEDED = {"Cpus": "core", "Memory": "memory"}
_ALL_AUTO = Shares({}, None, [])
# A resource X is advertised as X, TotalX, TotalSlotX, DetectedX and AssignedX.
_ATTRIBUTES = re.compile(
    r"Cpus|Memory|Disk|Swap|VirtualMemory|Name|Machine|State|Activity|Start|Rank|Requirements"
    r"|Arch|Microarch|OpSys\w*|My|MyType|MyAddress|Target|TargetType|Parent|Slots|SlotID"
    r"|Slot(Type|TypeID|Weight|Cpus|Memory|Disk|GPUs)|(Partitionable|Dynamic)Slot|DSlotId"
    r"|ParentSlotId|NumDynamicSlots|(Condor)?LoadAvg|(Keyboard|Console)Idle|CurrentRank|IsOwner"
    r"|(Uid|FileSystem)Domain|HasFileTransfer|WithinResourceLimits|MachineResources|Draining"
    r"|MachineMaxVacateTime|MaxJobRetirementTime|ClassAdLifetime|EnteredCurrent(State|Activity)"
    r"|Remote(User|Owner|ScheddName)|(Global)?JobId|JobStart|Condor(Version|Platform)"
    r"|(Total|Detected|Assigned|CronError_)\w+|true|false|undefined|error|is|isnt",
    re.IGNORECASE,
)


class SlotPlan(NamedTuple):
    type_id: int  # 0 with no SLOT_TYPE
    partitionable: bool
    amounts: dict[str, int]


class _Group(NamedTuple):
    """The slots of one type."""

    type_id: int
    size: int
    partitionable: bool
    shares: Shares
    knob: str  # the one to blame if they do not fit


def custom_resources(config: Config) -> dict[str, int | tuple[str, ...]]:
    """For each MACHINE_RESOURCE_<name>, its quantity or its ids."""
    fill(StartdListSettings, config)
    resources = {}
    for name in RESOURCES.words(config):
        inventory = fill(MachineResource, config, name).inventory
        if inventory is None:
            continue
        if _ATTRIBUTES.fullmatch(name) or not (name.isascii() and name.isidentifier()):
            problem = "is an attribute of slots" if name[0].isalpha() else "starts with no letter"
            raise KunturError(
                f"{name} cannot name a resource, as it {problem}",
                place=config.place(f"MACHINE_RESOURCE_{name}"),
                remedy="choose another name",
            )
        resources["GPUs" if name.lower() == "gpus" else name] = inventory
    return resources


def plan_slots(config: Config, total: Mapping[str, int]) -> list[SlotPlan]:
    """The slots in order of id, each with its amount of every resource in `total`."""
    groups = _groups(config, total)
    count = sum(group.size for group in groups)
    if count > MAX_SLOTS:
        raise KunturError(
            f"there are {count} slots, and the most is {MAX_SLOTS}",
            place=config.origin(groups[-1].knob),
            remedy="use a partitionable slot",
        )
    slots = [group for group in groups for _ in range(group.size)]
    amounts = {name: _divide(name, whole, slots, config) for name, whole in total.items()}
    return [
        SlotPlan(slot.type_id, slot.partitionable, {name: amounts[name][index] for name in total})
        for index, slot in enumerate(slots)
    ]


def check_slots(config: Config, cpus: int, memory: int) -> list[KunturError]:
    """Refuse what cannot fit whatever the disk and the GPUs turn out to be. Return warnings."""
    total = {"Cpus": cpus, "Memory": memory}
    for name, inventory in custom_resources(config).items():
        if name != "GPUs":
            total[name] = inventory if isinstance(inventory, int) else len(inventory)
    plan_slots(config, total)
    return list(_doubts(config, _groups(config, total)))


def _groups(config: Config, total: Mapping[str, int]) -> list[_Group]:
    for knob in ("SLOT_TYPE_0", "NUM_SLOTS_TYPE_0"):
        if config.setting(knob).strip():
            raise KunturError(
                f"{knob} cannot be set", place=config.place(knob), remedy="number the types from 1"
            )
    custom = [name for name in dict.fromkeys([*total, "GPUs"]) if name not in (*_NEEDED, "Disk")]
    groups = []
    for number in sorted(SLOT_TYPES.words(config), key=int):
        kind, knob = fill(SlotType, config, number), f"SLOT_TYPE_{number}"
        shares = parse_shares(kind.shares, custom, knob, config.place(knob))
        if kind.count:
            blamed = knob if config.place(knob) else f"NUM_SLOTS_TYPE_{number}"
            groups.append(_Group(int(number), kind.count, kind.partitionable, shares, blamed))
    if groups:
        return groups
    settings = fill(StartdListSettings, config)
    partitionable = settings.slot_type_0_partitionable
    if partitionable is None:
        partitionable = settings.num_slots is None
    size = settings.num_slots or (1 if partitionable else total["Cpus"])
    knob = "NUM_SLOTS" if settings.num_slots else "SLOT_TYPE_0_PARTITIONABLE"
    return [_Group(0, size, partitionable, _ALL_AUTO, knob)]


def _divide(name: str, whole: int, slots: list[_Group], config: Config) -> list[int]:
    """Each slot's amount of one resource."""
    unit = _UNITS.get(name, "")

    def refusal(slot: _Group, problem: str) -> KunturError:
        more = {"Cpus": ", or raise NUM_CPUS", "Memory": ", or raise MEMORY"}.get(name, "")
        return KunturError(
            f"with {slot.knob}, {problem}",
            place=config.origin(slot.knob),
            remedy=f"make the slots fewer or smaller{more}",
        )

    fixed: dict[int, int] = {}
    for index, slot in enumerate(slots):
        if share := slot.shares.of(name):
            # As in HTCondor, a share of less than a core is a core.
            least = int(name == "Cpus" and share.is_relative and share.number > 0)
            fixed[index] = max(least, share.of(whole))
            if name in _NEEDED and not fixed[index]:
                raise KunturError(
                    f"{slot.knob} gives its slots no {_NEEDED[name]} of the {whole}{unit} here",
                    place=config.origin(slot.knob),
                    remedy="give them some",
                )
    taken = 0
    for index, amount in fixed.items():
        taken += amount
        if taken > whole:
            terms = _terms((slots[index], amount) for index, amount in fixed.items())
            need = f"{terms} = {sum(fixed.values())}{unit}"
            raise refusal(
                slots[index], f"the slots' {name} add up to {need}, but there are {whole}{unit}"
            )
    automatic = [index for index in range(len(slots)) if index not in fixed]
    each, extra = divmod(whole - taken, len(automatic) or 1)
    if automatic and name in _NEEDED and not each:
        raise refusal(
            slots[automatic[0]],
            f"a slot gets no {_NEEDED[name]}: {len(automatic)} must share the "
            f"{whole - taken}{unit} left of {whole}{unit}",
        )
    # What is left of a custom resource goes to the first slots. The others stay equal.
    lucky = 0 if name in (*_NEEDED, "Disk") else extra
    amounts = fixed | {index: each + (rank < lucky) for rank, index in enumerate(automatic)}
    return [amounts[index] for index in range(len(slots))]


def _terms(amounts: Iterable[tuple[_Group, int]]) -> str:
    by_type = {slot.type_id: f"{slot.size} x {amount}" for slot, amount in amounts}
    return " + ".join(by_type.values())


def _doubts(config: Config, groups: list[_Group]) -> Iterator[KunturError]:
    def doubt(knob: str, problem: str, remedy: str) -> KunturError:
        return KunturError(f"{knob} {problem}", place=config.place(knob), remedy=remedy)

    for group in groups:
        yield from group.shares.warnings
    for number in SLOT_TYPES.words(config):
        shares, count, partitionable = SLOT_TYPES.names(number)
        for knob in (shares, partitionable):
            if config.setting(knob).strip() and not config.setting(count).strip():
                yield doubt(knob, f"has no effect, as {count} is not set", "set it")
    settings = fill(StartdListSettings, config)
    if settings.num_slots not in (None, sum(group.size for group in groups)):
        yield doubt("NUM_SLOTS", "has no effect beside NUM_SLOTS_TYPE_<n>", "remove it")
    for name in settings.machine_resource_names:
        # GPUs need no knob, as they are discovered.
        if name.lower() != "gpus" and not config.setting(f"MACHINE_RESOURCE_{name}").strip():
            yield doubt(
                "MACHINE_RESOURCE_NAMES",
                f"lists {name}, but MACHINE_RESOURCE_{name} is not set",
                "set it, or take the name off the list",
            )
