"""The life of a slot. The table is the specification, and the docs' diagram comes from it."""

from enum import Enum, auto


class State(Enum):
    """Each has HTCondor's State and Activity."""

    OWNER = "Owner", "Idle"
    UNCLAIMED = "Unclaimed", "Idle"
    MATCHED = "Matched", "Idle"
    IDLE = "Claimed", "Idle"
    BUSY = "Claimed", "Busy"
    SUSPENDED = "Claimed", "Suspended"
    RETIRING = "Claimed", "Retiring"
    VACATING = "Preempting", "Vacating"
    KILLING = "Preempting", "Killing"
    DRAINING = "Drained", "Retiring"
    DRAINED = "Drained", "Idle"
    BACKFILL_IDLE = "Backfill", "Idle"
    BACKFILL_BUSY = "Backfill", "Busy"
    BACKFILL_KILLING = "Backfill", "Killing"

    def __str__(self) -> str:
        return "/".join(self.value)


# What such a slot has free is backfill's to use.
LENDING = (State.BACKFILL_IDLE, State.BACKFILL_BUSY)


class Event(Enum):
    OWNER_LEAVES = auto()
    OWNER_RETURNS = auto()
    MATCH = auto()
    ACTIVATE = auto()
    RELEASE = auto()
    JOB_ENDS = auto()
    SUSPEND = auto()
    CONTINUE = auto()
    RETIRE = auto()
    REPRIEVE = auto()
    VACATE = auto()
    KILL = auto()
    DRAIN = auto()
    LAST_JOB_GOES = auto()
    UNDRAIN = auto()
    START_BACKFILL = auto()
    BACKFILL_RUNS = auto()
    EVICT_BACKFILL = auto()
    BACKFILL_ENDS = auto()


class Effect(Enum):
    START_JOB = auto()
    SUSPEND_JOB = auto()
    CONTINUE_JOB = auto()
    SIGNAL_JOB = auto()
    KILL_JOB = auto()


Row = tuple[State, tuple[Effect, ...]]

_ACTIVATE: Row = State.BUSY, (Effect.START_JOB,)
_SUSPEND: Row = State.SUSPENDED, (Effect.SUSPEND_JOB,)
_VACATE: Row = State.VACATING, (Effect.SIGNAL_JOB,)
_KILL: Row = State.KILLING, (Effect.KILL_JOB,)

# A pair that is missing is a late or repeated event, which is normal and changes nothing.
# Every claim ends in OWNER. There a dynamic slot is dissolved, and another asks the policy afresh.
TABLE: dict[tuple[State, Event], Row] = {
    (State.OWNER, Event.OWNER_LEAVES): (State.UNCLAIMED, ()),
    (State.OWNER, Event.DRAIN): (State.DRAINING, ()),
    (State.UNCLAIMED, Event.OWNER_RETURNS): (State.OWNER, ()),
    (State.UNCLAIMED, Event.MATCH): (State.MATCHED, ()),
    (State.UNCLAIMED, Event.DRAIN): (State.DRAINING, ()),
    (State.UNCLAIMED, Event.START_BACKFILL): (State.BACKFILL_IDLE, ()),
    (State.MATCHED, Event.ACTIVATE): _ACTIVATE,
    (State.MATCHED, Event.RELEASE): (State.OWNER, ()),
    (State.IDLE, Event.ACTIVATE): _ACTIVATE,
    (State.IDLE, Event.RELEASE): (State.OWNER, ()),
    (State.BUSY, Event.JOB_ENDS): (State.IDLE, ()),
    (State.BUSY, Event.SUSPEND): _SUSPEND,
    (State.BUSY, Event.RETIRE): (State.RETIRING, ()),
    (State.BUSY, Event.VACATE): _VACATE,
    (State.BUSY, Event.KILL): _KILL,
    (State.SUSPENDED, Event.JOB_ENDS): (State.OWNER, ()),
    (State.SUSPENDED, Event.CONTINUE): (State.BUSY, (Effect.CONTINUE_JOB,)),
    (State.SUSPENDED, Event.VACATE): (State.VACATING, (Effect.SIGNAL_JOB, Effect.CONTINUE_JOB)),
    (State.SUSPENDED, Event.KILL): _KILL,
    (State.RETIRING, Event.JOB_ENDS): (State.OWNER, ()),
    (State.RETIRING, Event.SUSPEND): _SUSPEND,
    (State.RETIRING, Event.REPRIEVE): (State.BUSY, ()),
    (State.RETIRING, Event.VACATE): _VACATE,
    (State.RETIRING, Event.KILL): _KILL,
    (State.VACATING, Event.JOB_ENDS): (State.OWNER, ()),
    (State.VACATING, Event.KILL): _KILL,
    (State.KILLING, Event.JOB_ENDS): (State.OWNER, ()),
    (State.DRAINING, Event.LAST_JOB_GOES): (State.DRAINED, ()),
    (State.DRAINING, Event.UNDRAIN): (State.OWNER, ()),
    (State.DRAINED, Event.UNDRAIN): (State.OWNER, ()),
    # A match never waits for backfill, which makes way in its own time.
    (State.BACKFILL_IDLE, Event.BACKFILL_RUNS): (State.BACKFILL_BUSY, ()),
    (State.BACKFILL_IDLE, Event.MATCH): (State.MATCHED, ()),
    (State.BACKFILL_IDLE, Event.EVICT_BACKFILL): (State.BACKFILL_KILLING, ()),
    (State.BACKFILL_BUSY, Event.MATCH): (State.MATCHED, ()),
    (State.BACKFILL_BUSY, Event.BACKFILL_ENDS): (State.BACKFILL_IDLE, ()),
    (State.BACKFILL_BUSY, Event.EVICT_BACKFILL): (State.BACKFILL_KILLING, ()),
    (State.BACKFILL_KILLING, Event.MATCH): (State.MATCHED, ()),
    (State.BACKFILL_KILLING, Event.BACKFILL_ENDS): (State.OWNER, ()),
}


def diagram() -> str:
    """The table, in Mermaid's language."""
    lines = ["stateDiagram-v2", f"    [*] --> {State.OWNER.name}"]
    lines += [f"    {state.name}: {state}" for state in State]
    lines += [
        f"    {state.name} --> {after.name}: {event.name.lower().replace('_', ' ')}"
        for (state, event), (after, _) in TABLE.items()
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(diagram())
