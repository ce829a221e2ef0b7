"""The life of a dynamic slot. The table is the specification."""

from enum import Enum, auto


class State(Enum):
    """Each has HTCondor's State and Activity."""

    MATCHED = "Matched", "Idle"
    IDLE = "Claimed", "Idle"
    BUSY = "Claimed", "Busy"
    RETIRING = "Claimed", "Retiring"
    VACATING = "Preempting", "Vacating"
    KILLING = "Preempting", "Killing"
    GONE = "Delete", "Idle"


class Event(Enum):
    ACTIVATE = auto()
    # The claim is to start no more jobs.
    RELEASE = auto()
    VACATE = auto()
    VACATE_TIMED_OUT = auto()
    KILL = auto()
    JOB_ENDED = auto()


class Effect(Enum):
    START_JOB = auto()
    SIGNAL_JOB = auto()
    START_VACATE_TIMER = auto()
    KILL_JOB = auto()


Row = tuple[State, tuple[Effect, ...]]

_SOFT = (Effect.SIGNAL_JOB, Effect.START_VACATE_TIMER)

# A pair that is missing is a late or repeated event, which is normal and changes nothing.
TABLE: dict[tuple[State, Event], Row] = {
    (State.MATCHED, Event.ACTIVATE): (State.BUSY, (Effect.START_JOB,)),
    (State.MATCHED, Event.RELEASE): (State.GONE, ()),
    (State.MATCHED, Event.VACATE): (State.GONE, ()),
    (State.MATCHED, Event.KILL): (State.GONE, ()),
    (State.IDLE, Event.ACTIVATE): (State.BUSY, (Effect.START_JOB,)),
    (State.IDLE, Event.RELEASE): (State.GONE, ()),
    (State.IDLE, Event.VACATE): (State.GONE, ()),
    (State.IDLE, Event.KILL): (State.GONE, ()),
    (State.BUSY, Event.JOB_ENDED): (State.IDLE, ()),
    (State.BUSY, Event.RELEASE): (State.RETIRING, ()),
    (State.BUSY, Event.VACATE): (State.VACATING, _SOFT),
    (State.BUSY, Event.KILL): (State.KILLING, (Effect.KILL_JOB,)),
    (State.RETIRING, Event.JOB_ENDED): (State.GONE, ()),
    (State.RETIRING, Event.VACATE): (State.VACATING, _SOFT),
    (State.RETIRING, Event.KILL): (State.KILLING, (Effect.KILL_JOB,)),
    (State.VACATING, Event.JOB_ENDED): (State.GONE, ()),
    (State.VACATING, Event.VACATE_TIMED_OUT): (State.KILLING, (Effect.KILL_JOB,)),
    (State.VACATING, Event.KILL): (State.KILLING, (Effect.KILL_JOB,)),
    (State.KILLING, Event.JOB_ENDED): (State.GONE, ()),
}
