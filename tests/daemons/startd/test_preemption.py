import pytest

from kuntur._machine import gpus
from kuntur.daemons.startd.machine import Refusal
from kuntur.daemons.startd.slot import Eviction
from kuntur.daemons.startd.states import Event, State
from kuntur.v1.collector_pb2 import Manner
from tests.daemons.startd.bench import Node

TIERS = {"RANK": "TARGET.Tier ?: 0"}


def demands(node):
    return [node.machine.ad(slot).string("PreemptingDemand") for slot in node.machine if slot.job]


@pytest.mark.parametrize("layout", [{"NUM_CPUS": 1}, {"NUM_SLOTS": 1}])
@pytest.mark.parametrize(
    ("tier", "by_priority", "reason"),
    [
        (2, "", "RANK is 2 for a job of ada@here, over 1"),
        (1, "ada is owed more", "ada is owed more"),
        (1, "", None),
        (0, "ada is owed more", None),
    ],
)
def test_rank_must_prefer_the_job_or_not_mind_it(layout, tier, by_priority, reason):
    node = Node(**TIERS, **layout).at(0)
    slot = node.run(Tier=1)
    if reason is None:
        with pytest.raises(Refusal, match="RANK is"):
            node.preempt(slot, Tier=tier, by_priority=by_priority)
        assert slot.state is State.BUSY
        return
    node.preempt(slot, Tier=tier, by_priority=by_priority)
    last = node.machine.take_transitions()[-1]
    assert (last.after, last.reason, demands(node)) == (State.VACATING, reason, ["demand"])
    node.end_job(slot)
    assert node.run(Tier=tier).state is State.BUSY


def test_a_plain_match_never_evicts():
    node = Node(**TIERS, NUM_CPUS=1).at(0)
    slot = node.run()
    for target in (slot, node.root):
        with pytest.raises(Refusal):
            node.match(target, Tier=9)
    assert slot.state is State.BUSY


def test_several_slots_make_room_together_with_those_already_leaving():
    node = Node(**TIERS).at(0)
    slots = [node.run() for _ in range(4)]
    with pytest.raises(Refusal, match="too little"):
        node.preempt(*slots[1:3], Tier=1, RequestCpus=3)
    node.preempt(slots[0], Tier=1)
    node.preempt(*slots[1:3], Tier=1, RequestCpus=3, Requirements="TARGET.Cpus == 3")
    assert demands(node) == ["demand"] * 3 + [""]


def drain(node, _):
    node.machine.drain = Eviction(Manner.PEACEFUL, "drained")


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda node, slot: node.end_job(slot), "no longer runs"),
        (lambda node, slot: slot.job.ad.set("GlobalJobId", "the next"), "no longer runs"),
        (lambda node, slot: node.machine.step(slot, Event.VACATE, "removed", 0), "leaving"),
        (lambda node, slot: node.preempt(slot, Tier=1), "leaving"),
        (lambda node, slot: setattr(slot.job, "rank", 1), "RANK"),
        (lambda node, slot: node.at(0, Mood="closed"), "START"),
        (lambda node, slot: node.at(0, Mood="typing"), "owner"),
        (lambda node, slot: node.at(0, Mood="odd"), "Requirements"),
        (drain, "drained"),
    ],
)
def test_either_all_are_evicted_or_none(spoil, reason):
    node = Node(**TIERS, START='Mood != "closed"', IS_OWNER='Mood == "typing"').at(0, Mood="fine")
    first, second = node.run(), node.run()
    spoil(node, second)
    with pytest.raises(Refusal, match=reason):
        node.preempt(first, second, Tier=1, Requirements='TARGET.Mood != "odd"')
    assert (first.state, first.job.evictions) == (State.BUSY, [])


def test_the_victim_must_hold_the_kind_of_gpu_that_is_wanted(monkeypatch):
    found = [gpus.Gpu(f"GPU-{n}", {"Capability": n}) for n in (7, 9)]
    monkeypatch.setattr(gpus, "discover", lambda: found)
    node = Node(**TIERS, STARTD_DETECT_GPUS=True).at(0)
    old, new = node.run(RequestGPUs=1), node.run(RequestGPUs=1)
    job = {"Tier": 1, "RequestGPUs": 1, "RequireGPUs": "Capability > 8"}
    with pytest.raises(Refusal, match="kind"):
        node.preempt(old, **job)
    node.preempt(new, **job)
    assert demands(node) == ["", "demand"]


def test_a_job_is_spared_unless_the_other_one_asks_again():
    node = Node(**TIERS, MaxJobRetirementTime=100).at(0)
    slot = node.run()
    for now, state in ((1, State.RETIRING), (100, State.VACATING)):
        assert node.at(now) and slot.state is State.BUSY
        node.preempt(slot, Tier=1)
        assert slot.state is state


def test_a_spared_jobs_claim_goes_on_and_a_retiring_ones_does_not():
    for end, state in ((99, State.OWNER), (100, State.IDLE)):
        node = Node(**TIERS, MaxJobRetirementTime=100).at(0)
        slot = node.run()
        node.preempt(slot, Tier=1)
        node.at(end).end_job(slot)
        assert slot.state is state


def test_a_job_that_asks_again_is_not_put_off_by_a_second_retirement():
    node = Node(**TIERS, MaxJobRetirementTime=100).at(0)
    older, newer = node.run(), node.at(50).run()
    node.preempt(older, Tier=1)
    node.at(100).preempt(newer, Tier=1)
    assert (older.state, newer.state) == (State.BUSY, State.RETIRING)
    assert node.at(150) and newer.state is State.VACATING


def test_a_suspended_victim_is_advertised_though_its_state_stays():
    knobs = {"WANT_SUSPEND": True, "SUSPEND": True, "CONTINUE": False}
    node = Node(**TIERS, **knobs, MaxJobRetirementTime=100).at(0)
    slot = node.run()
    node.preempt(slot, Tier=1)
    assert (node.machine.take_restated(), demands(node)) == ([slot], ["demand"])
    assert (node.at(100).machine.take_restated(), demands(node)) == ([slot], [""])
    assert slot.state is State.SUSPENDED
