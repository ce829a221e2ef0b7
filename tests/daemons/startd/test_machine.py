from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur._job.resources import Resources, weight_of
from kuntur._machine import gpus
from kuntur.daemons.startd.machine import Refusal
from kuntur.daemons.startd.slot import Eviction
from kuntur.daemons.startd.states import Effect, Event, State
from kuntur.v1.collector_pb2 import Manner
from tests.daemons.ads import job_ad
from tests.daemons.startd.bench import Node


def test_requests_are_rounded_up_but_not_past_the_machine():
    node = Node().at(0)
    first = node.match(RequestMemory=129, RequestCpus=1.5)
    second = node.match(RequestMemory=744, RequestDisk=0)
    assert first.resources == {"Cpus": 2, "Memory": 256, "Disk": 1024, "GPUs": 0}
    assert second.resources == {"Cpus": 1, "Memory": 744, "Disk": 1024, "GPUs": 0}
    assert (first.name, second.name) == ("slot1_1@node", "slot1_2@node")


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        ({"RequestCpus": 5}, "too little"),
        ({"RequestGPUs": 1}, "too little"),
        ({"User": '"eve@here"'}, "START"),
        ({"Requirements": "TARGET.HasGpu"}, "Requirements"),
    ],
)
def test_a_stale_match_is_refused_with_its_reason(job, reason):
    node = Node(START='TARGET.User != "eve@here"').at(0)
    with pytest.raises(Refusal, match=reason):
        node.match(**job)
    assert (node.root.free, node.complaints) == (node.root.resources, [])


def test_each_job_on_a_claim_is_checked_again():
    node = Node(START="TARGET.Banned =!= true").at(0)
    wants_a_large_machine = {"Requirements": "TARGET.Memory > 500"}
    slot = node.run(**wants_a_large_machine)
    with pytest.raises(Refusal, match="not waiting"):
        node.machine.activate(slot, job_ad(), 1)
    node.end_job(slot)
    for job in (wants_a_large_machine, {"Banned": "true"}, {"RequestCpus": 2}, {"User": '"eve"'}):
        with pytest.raises(Refusal):
            node.machine.activate(slot, job_ad(**job), 2)


def test_a_claim_ends_with_its_job_when_start_has_become_false():
    node = Node(START="Open").at(0, Open=True)
    slot = node.run()
    assert node.at(1, Open=False).machine.claimed
    node.end_job(slot)
    assert node.machine.take_transitions()[-1].reason == "START = Open is false"
    assert not node.machine.claimed


def test_a_faulty_expression_is_reported_once_and_harms_nothing():
    node = Node(PREEMPT="Misspelt > 1", WANT_SUSPEND='"yes"', IS_OWNER="1 / 0").at(0)
    slot = node.run()
    node.at(1).at(2)
    assert slot.state is State.BUSY
    assert sorted(node.complaints) == [
        "IS_OWNER = 1 / 0 is error, and counts as False",
        "PREEMPT = Misspelt > 1 is undefined, and counts as False",
        'WANT_SUSPEND = "yes" is no number, and counts as False',
    ]


def test_a_policy_that_contradicts_itself_moves_one_step_a_poll():
    node = Node(WANT_SUSPEND=True, SUSPEND=True).at(0)
    slot = node.run()
    assert [slot.state, node.at(1) and slot.state] == [State.SUSPENDED, State.BUSY]


def test_want_hold_evicts_with_its_reason():
    knobs = {"WANT_HOLD_REASON": 'strcat("used ", TARGET.MemoryUsage)', "WANT_HOLD_SUBCODE": 7}
    node = Node(WANT_HOLD="TARGET.MemoryUsage > Memory", **knobs).at(0)
    slot = node.run(MemoryUsage=129)
    hold = slot.job.evictions[0].hold
    assert (slot.state, hold.code, hold.subcode) == (State.VACATING, 21, 7)
    assert hold.reason == "Held by slot1_1@node: used 129"


def test_a_job_may_shorten_its_retirement_and_its_vacating_but_not_lengthen_them():
    for asked, deadlines in ((5, [5, 10]), (5000, [100, 700])):
        node = Node(PREEMPT=True, MaxJobRetirementTime=100).at(0)
        node.run(MaxJobRetirementTime=asked, JobMaxVacateTime=asked)
        first = node.machine.next_deadline(0)
        assert [first, node.at(first).machine.next_deadline(first)] == deadlines


def test_a_claim_is_its_submitters_and_shows_each_jobs_user(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 50)
    node = Node().at(10)
    slot = node.run(AccountingGroup='"physics.prod"')
    node.end_job(slot)
    with pytest.raises(Refusal, match=r"claimed for physics\.prod@here"):
        node.machine.activate(slot, job_ad(), 20)
    node.machine.activate(slot, job_ad(User='"bob@here"', AccountingGroup='"physics.prod"'), 20)
    expected = {
        "RemoteUser": "bob@here",
        "RemoteOwner": "bob@here",
        "RemoteSubmitter": "physics.prod@here",
        "AccountingGroup": "physics.prod@here",
        "ParentSlotName": "slot1@node",
        "TotalClaimRunTime": 40,
        "TotalJobRunTime": 30,
    }
    assert {name: node.machine.ad(slot).evaluate(name) for name in expected} == expected
    plain = node.machine.ad(node.run())
    assert (plain.string("RemoteSubmitter"), "AccountingGroup" in plain) == ("ada@here", False)


@pytest.mark.parametrize(
    ("text", "weight", "complaints"),
    [("Memory / Cpus", 32, 0), ("0", 0, 0), ("-1", 4, 1), ("Misspelt", 4, 1), ('"2"', 4, 1)],
)
def test_slot_weight_is_the_admins_if_it_is_usable(text, weight, complaints):
    node = Node(SLOT_WEIGHT=text).at(0)
    slot = node.run(RequestCpus=4)
    for _ in range(2):
        node.machine.policy.check_weight(node.machine.ad(node.root))
    assert weight_of(node.machine.ad(slot), slot.resources) == weight
    assert len(node.complaints) == complaints


def test_a_machine_near_its_end_takes_only_jobs_that_fit(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1000)
    node = Node(leaves_at=1600).at(0)
    assert node.match() and node.match(AllowedJobDuration=599)
    for name in ("AllowedJobDuration", "AllowedExecuteDuration", "MaxRuntime"):
        with pytest.raises(Refusal, match="goes before"):
            node.match(**{name: 600})


@pytest.fixture
def three_gpus(monkeypatch):
    found = [
        gpus.Gpu(name, {"Id": name, "Capability": capability, "DriverVersion": 12.4})
        for name, capability in (("GPU-a", 7.0), ("GPU-b", 9.0), ("GPU-c", 9.0))
    ]
    monkeypatch.setattr(gpus, "discover", lambda: found)


def test_a_job_gets_the_kind_of_gpu_that_it_asks_for(three_gpus):
    node = Node(STARTD_DETECT_GPUS=True).at(0)
    modern = {"RequestGPUs": 1, "RequireGPUs": "Capability >= Least", "Least": 8}
    given = [node.run(**job).job.units["GPUs"] for job in (modern, {}, modern)]
    assert given == [("GPU-b",), (), ("GPU-c",)]
    with pytest.raises(Refusal, match="kind"):
        node.match(**modern)
    ad = node.machine.ad(node.root)
    assert [ad.integer("GPUs"), ad.integer("TotalGPUs"), len(ad.evaluate("AvailableGPUs"))] == [
        1,
        3,
        1,
    ]
    assert (ad.real("GPUs_DriverVersion"), "GPUs_Capability" in ad) == (12.4, False)


def test_on_a_static_slot_a_job_gets_no_more_gpus_than_it_asked_for(three_gpus):
    node = Node(STARTD_DETECT_GPUS=True, NUM_SLOTS=1).at(0)
    assert node.run(RequestGPUs=2).job.units == {"GPUs": ("GPU-a", "GPU-b")}


LAYOUT = {
    "MACHINE_RESOURCE_Port": "p1 p2 p3",
    "MACHINE_RESOURCE_Licence": 2,
    "SLOT_TYPE_1": "cpus=3, mem=800, Port=2, Licence=2",
    "SLOT_TYPE_1_PARTITIONABLE": True,
    "NUM_SLOTS_TYPE_1": 1,
    "SLOT_TYPE_2": "cpus=1, mem=200, Port=1, Licence=0",
    "SLOT_TYPE_2_PARTITIONABLE": False,
    "NUM_SLOTS_TYPE_2": 1,
    "WANT_SUSPEND": "Mood == 1",
    "SUSPEND": True,
    "CONTINUE": "Mood != 1",
    "PREEMPT": "Mood == 2",
    "IS_OWNER": "Mood == 3",
    "RANK": "TARGET.RequestMemory",
}
STEPS = ["match", "activate"] * 2 + ["end", "close", "evict", "preempt", "drain", "poll", "stop"]


@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 11)), max_size=60))
def test_no_order_of_events_leaks_a_resource_or_gives_one_out_twice(steps):
    node = Node(**LAYOUT).at(0, Mood=0)
    core, running = node.machine, set()
    for now, (step, n) in enumerate([*steps, ("drain", Manner.FAST), *[("end", 0)] * 5]):
        node.now, slots = now, list(core)
        slot = slots[n % len(slots)]
        job = {"RequestMemory": 60 * n, "RequestPort": n % 2, "RequestLicence": n % 3}
        with suppress(Refusal):
            if step == "match":
                node.match(slot, **job)
            elif step == "activate":
                name = f'"{slot.claim and slot.claim.id}"'
                core.activate(slot, job_ad(RequestPort=n % 2, GlobalJobId=name), now)
            elif step == "preempt":
                node.preempt(slot, **job)
            elif step == "end" and (busy := [each for each in slots if each.job]):
                running.remove((slot := busy[n % len(busy)]).job)
                node.end_job(slot)
            elif step == "close":
                core.close_claim(slot, "closed", now)
            elif step == "evict":
                core.evict(slot, Eviction(n % 4, "evicted"), now)
            elif step == "stop":
                core.step(slot, Event.KILL if n % 2 else Event.VACATE, "stopped", now)
            elif step == "drain":
                core.drain = Eviction(n, "drained") if n < 4 else None
                node.at(now)
            elif step == "poll":
                node.at(now, Mood=n % 4)
        for transition in core.take_transitions():
            if Effect.START_JOB in transition.effects:
                running.add(transition.job)
            assert not transition.effects or transition.job in running

        claimed = [each for each in core if each.claim]
        assert (set(claimed), running) == (
            set(core.claimed.values()),
            {s.job for s in claimed} - {None},
        )
        everything = Resources()
        for each in core:
            everything = everything.plus(each.free)
        assert everything == node.inventory.total(node.settings)
        assert sorted(unit for each in core for unit in each.free_units["Port"]) == [
            "p1",
            "p2",
            "p3",
        ]
    assert [each.state for each in core] == [State.DRAINED] * 2


def test_slots_are_resized_together_and_only_when_no_job_is_in_the_way():
    node = Node(**LAYOUT).at(0, Mood=0)
    large, small = node.machine.roots
    swapped = [small.resources, large.resources]
    for root, job in ((large, {"RequestCpus": 2}), (small, {})):
        slot = node.match(root, **job)
        assert not node.machine.resize(swapped)
        node.machine.close_claim(slot, "released", 0)
    assert node.machine.resize(swapped)
    assert [large.resources["Cpus"], small.resources["Cpus"]] == [1, 3]


def test_a_script_cannot_change_what_kind_of_slot_this_is():
    node = Node().at(0, MachineResources="Foo", DynamicSlot=True, Cpus=99, Colour="red")
    ad = node.machine.ad(node.root)
    assert (Resources.of_slot(ad), "DynamicSlot" in ad) == (node.root.resources, False)
    assert ad.string("Colour") == "red"


@pytest.mark.parametrize(
    ("start", "complaints"), [("RequestCpus < 9", 0), ("TARGET.Any", 0), ("KeybordIdle > 9", 1)]
)
def test_start_may_be_undefined_without_a_job_only_if_it_asks_about_one(start, complaints):
    node = Node(START=start).at(0)
    node.machine.policy.number("Start", node.machine.ad(node.root))
    assert len(node.complaints) == complaints
