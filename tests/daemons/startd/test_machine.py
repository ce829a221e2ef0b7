from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur._job.resources import NOTHING, Resources
from kuntur.daemons.startd.machine import Machine, Refusal
from kuntur.daemons.startd.states import TABLE, Effect, Event, State
from tests.daemons.ads import job_ad, slot_ad

TOTAL = Resources(4, 1000, 1 << 20)
SOFT = (Effect.SIGNAL_JOB, Effect.START_VACATE_TIMER)
START = (Event.ACTIVATE, State.BUSY, (Effect.START_JOB,))
ENDS = (Event.JOB_ENDED, State.IDLE, ())
RETIRES = (Event.RELEASE, State.RETIRING, ())
VACATES = (Event.VACATE, State.VACATING, SOFT)
IS_KILLED = (Event.KILL, State.KILLING, (Effect.KILL_JOB,))
GOES = (Event.JOB_ENDED, State.GONE, ())
ENDERS = (Event.RELEASE, Event.VACATE, Event.KILL)

SCENARIOS = [  # each step is an event, the next state, and every effect
    *([(event, State.GONE, ())] for event in ENDERS),
    *([START, ENDS, START, ENDS, (event, State.GONE, ())] for event in ENDERS),
    [START, RETIRES, GOES],
    [START, RETIRES, VACATES, IS_KILLED, GOES],
    [START, RETIRES, IS_KILLED, GOES],
    [START, IS_KILLED, (Event.VACATE, State.KILLING, ()), GOES],
    [START, VACATES, GOES, (Event.VACATE_TIMED_OUT, State.GONE, ())],
    [START, VACATES, (Event.VACATE_TIMED_OUT, State.KILLING, (Effect.KILL_JOB,)), GOES],
]


def machine(**texts):
    return Machine("node", TOTAL, slot_ad(**texts), worklife=1200, now=0)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(scenario):
    node = machine()
    slot = node.carve("claim", "schedd", job_ad(), now=0)
    for now, (event, state, effects) in enumerate(scenario):
        assert (node.step(slot, event, now), slot.state) == (effects, state), f"t={now}: {event}"
    assert node.free == TOTAL


def test_the_scenarios_cover_the_table():
    covered = set()
    for scenario in SCENARIOS:
        states = [State.MATCHED, *(state for _, state, _ in scenario)]
        covered |= set(zip(states, (event for event, _, _ in scenario), strict=False))
    assert covered >= TABLE.keys()


@pytest.mark.parametrize(("ended_at", "state"), [(1199, State.IDLE), (1200, State.GONE)])
def test_a_claim_takes_no_job_after_its_worklife(ended_at, state):
    node = machine()
    slot = node.carve("claim", "schedd", job_ad(), now=0)
    node.step(slot, Event.ACTIVATE, 1)
    node.step(slot, Event.JOB_ENDED, ended_at)
    assert slot.state is state


def test_requests_are_rounded_up_but_not_past_the_machine():
    node = machine()
    first = node.carve("a", "schedd", job_ad(RequestMemory=129, RequestCpus=1.5), now=0)
    second = node.carve("b", "schedd", job_ad(RequestMemory=744, RequestDisk=0), now=0)
    assert (first.resources, second.resources) == ((2, 256, 1024), (1, 744, 1024))
    assert (first.name, second.name) == ("slot1_1@node", "slot1_2@node")


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        (job_ad(RequestCpus=5), "too little"),
        (job_ad(User='"eve@here"'), "START"),
        (job_ad(Requirements="TARGET.HasGpu"), "Requirements"),
    ],
)
def test_a_stale_match_is_refused_with_its_reason(job, reason):
    node = machine(Start='TARGET.User != "eve@here"')
    with pytest.raises(Refusal, match=reason):
        node.carve("claim", "schedd", job, now=0)
    assert node.free == TOTAL


def test_each_job_on_a_claim_is_checked_again():
    node = machine(Start="TARGET.Banned =!= true && (NumDynamicSlots =?= 0 || Cpus == 1)")
    wants_a_large_machine = job_ad(Requirements="TARGET.Memory > 500")
    slot = node.carve("claim", "schedd", wants_a_large_machine, now=0)
    node.admit(slot, wants_a_large_machine)
    node.step(slot, Event.ACTIVATE, 1)
    with pytest.raises(Refusal, match="not waiting"):
        node.admit(slot, job_ad())
    node.step(slot, Event.JOB_ENDED, 2)
    others = [job_ad(Banned="true"), job_ad(RequestCpus=2), job_ad(User='"eve@here"')]
    for job in [wants_a_large_machine, *others]:
        with pytest.raises(Refusal):
            node.admit(slot, job)


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([None, *Event]), st.integers(1, 600))))
def test_no_order_of_events_leaks_a_resource_or_gives_one_out_twice(steps):
    node, slots = machine(), []
    for now, (which, event, memory) in enumerate(steps):
        if event is None:
            with suppress(Refusal):
                slots.append(node.carve(str(now), "schedd", job_ad(RequestMemory=memory), now))
        elif slots:
            node.step(slots[which % len(slots)], event, now)
        live = [slot for slot in slots if slot.state is not State.GONE]
        taken = NOTHING
        for slot in live:
            taken = taken.plus(slot.resources)
        assert taken.plus(node.free) == TOTAL
        assert len({slot.name for slot in live}) == len(live)
