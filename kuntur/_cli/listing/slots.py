"""Tables of slots and of the machines that they are part of."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from kuntur._analysis.cores import cores_of, machine_name
from kuntur._cli.listing.alike import for_each
from kuntur._cli.listing.table import (
    MISSING,
    Column,
    age_column,
    duration,
    number_column,
    shown,
    text_column,
    totals,
)
from kuntur._job.slot_states import FREE_STATES
from kuntur._text import printable
from kuntur.classad._ad import Ad

STATE_ATTRIBUTES = ("Arch", "OpSys", "State", "Activity")
REST_ATTRIBUTES = ("Name", "Resting", "RestReason", "RestUntil")
CORE_ATTRIBUTES = ("State", "Cpus", "BackfillCpus", "BackfillFault")

_STATE_HEADINGS = (
    *("Total", "Owner", "Claimed", "Unclaimed", "Matched", "Preempting"),
    *(" Drain", "Backfill", "BkIdle"),
)
_STATE_PLACES = {
    state: place
    for place, state in enumerate(
        ("Owner", "Claimed", "Unclaimed", "Matched", "Preempting", "Drained", "Backfill"), 1
    )
}
_STATE_LETTERS = {"Drained": "D", "Backfill": "F"}
_ACTIVITY_LETTERS = {"Benchmarking": "e"}
_SHORT_ARCHES = {"X86_64": "x64", "INTEL": "x86"}

_NAME = text_column("Name", "Name", 18, elastic=True)
_OPSYS = text_column("OpSys", "OpSys", 10)
_ARCH = text_column("Arch", "Arch", 6)
_LOAD = number_column("LoadAv", "LoadAvg", decimals=3)

CLAIMED_COLUMNS = [
    _NAME,
    _OPSYS,
    _ARCH,
    _LOAD,
    text_column("RemoteUser", "RemoteUser", 20),
    text_column("ClientMachine", "ClientMachine"),
]


def slot_columns(now: float) -> list[Column[Ad]]:
    return [
        _NAME,
        _OPSYS,
        _ARCH,
        Column("State", _state, "State Resting", 9),
        text_column("Activity", "Activity"),
        _LOAD,
        number_column("Mem", "Memory", 4),
        age_column("ActvtyTime", "EnteredCurrentActivity", now),
    ]


def _state(slot: Ad) -> str:
    state = shown(slot, "State")
    return "Resting" if state == "Drained" and slot.is_true("Resting") else state


def rests(slots: Iterable[Ad], now: float) -> Iterator[str]:
    """A note on each startd that is resting."""
    resting = {
        slot.string("Name").partition("@")[2]: slot for slot in slots if slot.is_true("Resting")
    }
    for startd, slot in resting.items():
        left = duration(slot.integer("RestUntil") - int(now))
        note = f"{startd} is resting for another {left}: {shown(slot, 'RestReason')}"
        yield f"\n{printable(note)}\n"
    if resting:
        yield "\n`kuntur drain -cancel NAME` ends a rest.\n"


def platform(slot: Ad) -> str:
    return f"{shown(slot, 'Arch')}/{shown(slot, 'OpSys')}"


def short_platform(slot: Ad) -> str:
    arch = shown(slot, "Arch")
    return f"{_SHORT_ARCHES.get(arch, arch)}/{slot.string('OpSysAndVer') or shown(slot, 'OpSys')}"


def state_totals(slots: Sequence[Ad], label: Callable[[Ad], str] = platform) -> Iterator[str]:
    def kind(slot: Ad) -> tuple[str, str, str]:
        return label(slot), slot.string("State"), slot.string("Activity")

    counts: dict[str, list[int]] = {}
    kinds = Counter(for_each(slots, kind, (*STATE_ATTRIBUTES, "OpSysAndVer")))
    for (name, state, activity), count in kinds.items():
        row = counts.setdefault(name, [0] * len(_STATE_HEADINGS))
        row[0] += count
        if state == "Backfill" and activity == "Idle":
            row[-1] += count
        elif state in _STATE_PLACES:
            row[_STATE_PLACES[state]] += count
    return totals(counts, _STATE_HEADINGS)


def core_totals(slots: Sequence[Ad]) -> Iterator[str]:
    """Nothing unless backfill is on somewhere, since HTCondor's output has no such line."""
    if not any("BackfillFault" in slot for slot in slots):
        return
    jobs, backfill, owner, drained, idle = cores_of(slots)
    line = f"Cores: {jobs:.0f} in use by jobs, {backfill:.0f} by backfill, {idle:.0f} idle"
    withheld = owner + drained
    yield f"\n{line}, {withheld:.0f} drained or with their owners\n" if withheld else f"\n{line}\n"


def machines(slots: Iterable[Ad]) -> list[list[Ad]]:
    grouped = defaultdict(list)
    for slot in slots:
        grouped[machine_name(slot)].append(slot)
    return list(grouped.values())


def _jobs_slots(slots: Sequence[Ad]) -> list[Ad]:
    """Those that can run a job, which a partitionable slot never does itself."""
    return [slot for slot in slots if not slot.is_true("PartitionableSlot")]


def _sum(slots: Iterable[Ad], name: str) -> float:
    """A partitionable slot shows only what is left of it, so a machine is the sum of its slots."""
    return sum(slot.real(name) for slot in slots)


def _free(slots: Iterable[Ad], name: str) -> float:
    return _sum((slot for slot in slots if slot.string("State") in FREE_STATES), name)


def _load_per_cpu(slots: Sequence[Ad]) -> str:
    load = slots[0].real("TotalLoadAvg", _sum(slots, "LoadAvg"))
    return f"{load / (_sum(slots, 'Cpus') or 1):.2f}"


def _state_code(slots: Sequence[Ad]) -> str:
    """A letter for the state and one for the activity, or a star where slots differ."""
    # A partitionable slot with no cores left says nothing about the machine.
    telling = [slot for slot in slots if slot.real("Cpus")] or slots
    states = {shown(slot, "State") for slot in telling}
    activities = {shown(slot, "Activity") for slot in telling}
    return _letter(states, _STATE_LETTERS) + _letter(activities, _ACTIVITY_LETTERS).lower()


def _letter(words: set[str], exceptions: dict[str, str]) -> str:
    word, *others = words
    return "*" if others else exceptions.get(word, word[0])


def _starts_per_minute(slots: Sequence[Ad]) -> str:
    """RecentJobStarts covers twenty minutes."""
    counted = [slot for slot in slots if not slot.is_true("DynamicSlot") and _RECENT in slot]
    return f"{_sum(counted, _RECENT) / 20:.2f}" if counted else MISSING


def _largest_slot(slots: Sequence[Ad]) -> str:
    sizes = [slot.real("Memory") for slot in _jobs_slots(slots)]
    return f"{max(sizes) / 1024:.2f}" if sizes else MISSING


def _figure(heading: str, cell: Callable[[list[Ad]], str], reads: str) -> Column[list[Ad]]:
    return Column(heading, cell, reads, right=True)


_RECENT = "RecentJobStarts"

MACHINE_COLUMNS: list[Column[list[Ad]]] = [
    Column("Machine", lambda slots: machine_name(slots[0]), "Machine Name", 12, elastic=True),
    Column("Platform", lambda slots: short_platform(slots[0]), "Arch OpSys OpSysAndVer"),
    _figure("Slots", lambda slots: str(len(_jobs_slots(slots))), "PartitionableSlot"),
    _figure("Cpus", lambda slots: f"{_sum(slots, 'Cpus'):.0f}", "Cpus"),
    _figure("Gpus", lambda slots: f"{_sum(slots, 'GPUs'):.0f}", "GPUs"),
    _figure(" TotalGb", lambda slots: f"{_sum(slots, 'Memory') / 1024:.2f}", "Memory"),
    _figure("FreCpu", lambda slots: f"{_free(slots, 'Cpus'):.0f}", "State Cpus"),
    _figure(" FreeGb", lambda slots: f"{_free(slots, 'Memory') / 1024:.2f}", "State Memory"),
    _figure(" CpuLoad", _load_per_cpu, "TotalLoadAvg LoadAvg Cpus"),
    _figure("ST", _state_code, "State Activity Cpus"),
    _figure("Jobs/Min", _starts_per_minute, f"{_RECENT} DynamicSlot"),
    _figure("MaxSlotGb", _largest_slot, "Memory PartitionableSlot"),
]
