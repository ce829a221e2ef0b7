"""Making room: by eviction, and by reserving a machine for a large job."""

import random

import pytest

from benchmarks.simulation import Simulation, read_rules
from kuntur._job.waiting import Cause
from kuntur.daemons.negotiator.accountant import Accountant
from kuntur.daemons.negotiator.ledger import Ledger
from kuntur.daemons.negotiator.matchmaker import Matchmaker
from kuntur.v1.collector_pb2 import Instruction

CHOOSY = {"Rank": "TARGET.Tier ?: 0"}


def full_pool(knobs=(), cores=8, **machine):
    pool = Simulation(**dict(knobs))
    pool.add_machine("a", Cpus=cores, **machine)
    tenants = pool.submit("ada", cores)
    pool.advance(5)
    return pool, tenants


def set_factor(pool, name, factor):
    pool.matchmaker.obey(Instruction.Account(submitter=f"{name}@pool", set_factor=factor), pool.now)


@pytest.mark.parametrize("kind", ["true", "false"])
def test_a_job_takes_free_slots_first_and_then_those_that_like_theirs_least(kind):
    pool, tenants = Simulation(), []
    for tier in range(3):
        pool.add_machine(str(tier), Cpus=1, PartitionableSlot=kind, **CHOOSY)
        tenants.append(pool.submit("ada", Tier=tier))
        pool.settle()
    pool.add_machine("free", Cpus=1, Start="TARGET.Tier == 2")
    pool.submit("bob", 2, Tier=2)
    pool.advance(3)
    assert [batch.evictions for batch in tenants] == [1, 0, 0]
    assert pool.held() == {"ada": 2, "bob": 2}


def test_several_small_jobs_make_room_for_a_large_one_and_no_more_than_it_needs():
    pool, tenants = full_pool(**CHOOSY)
    pool.submit("bob", RequestCpus=3, Tier=1)
    pool.advance(3)
    assert (pool.held(), tenants.evictions) == ({"ada": 5, "bob": 3}, 3)


def test_one_large_job_makes_room_for_several_small_ones():
    pool = Simulation()
    pool.add_machine("a", Cpus=8, MaxJobRetirementTime=10, **CHOOSY)
    tenants = pool.submit("ada", 2, RequestCpus=4)
    pool.settle()
    pool.submit("bob", 4, Tier=1)
    pool.advance(12)
    assert (pool.held(), tenants.evictions) == ({"ada": 4, "bob": 4}, 1)


def test_retirement_is_honoured_and_the_room_is_kept_meanwhile():
    pool = Simulation()
    pool.add_machine("a", Cpus=2, MaxJobRetirementTime=100, **CHOOSY)
    pool.submit("ada", seconds=20)
    pool.submit("ada")
    pool.settle()
    large, small = pool.submit("bob", RequestCpus=2, Tier=1), pool.submit("cy")
    pool.advance(50)
    assert pool.waits[large.name][:2] == (
        Cause.MAKING_ROOM,
        "a is evicting other jobs to make room",
    )
    assert "a is kept for another job" in pool.waits[small.name].reason
    pool.advance(60)
    assert (large.starts, small.starts) == ([100], [])


def test_a_successor_evicts_nobody_for_a_job_that_has_room_coming():
    pool, tenants = full_pool(MaxJobRetirementTime=50, **CHOOSY)
    better = pool.submit("bob", RequestCpus=2, Tier=1)
    pool.advance(1)
    pool.replace_negotiator(Matchmaker("m", Accountant(read_rules(), {}), Ledger(), pool.now))
    pool.advance(60)
    assert (better.starts, tenants.evictions) == ([50], 2)


def test_a_refused_eviction_gives_up_its_room():
    pool, _ = full_pool(**CHOOSY)
    pool.submit("bob", Tier=1)
    for _ in range(2):
        [proposal] = pool.matchmaker.negotiate(pool.now)
        pool.matchmaker.hear_startd(proposal.id, "no", pool.now)
    assert pool.matchmaker.negotiate(pool.now) == []
    assert pool.matchmaker.pool.ledger.held == {"ada@pool": 8}


@pytest.mark.parametrize(
    ("knobs", "evicted"),
    [
        ({}, 0),
        ({"PREEMPTION_REQUIREMENTS": True}, 4),
        ({"PREEMPTION_REQUIREMENTS": True, "NEGOTIATOR_CONSIDER_PREEMPTION": False}, 0),
        ({"PREEMPTION_REQUIREMENTS": "RemoteUserPrio > TARGET.SubmitterUserPrio * 1.2"}, 0),
        ({"PREEMPTION_REQUIREMENTS": "SubmitterUserResourcesInUse < 2"}, 2),
    ],
)
def test_priority_evicts_only_where_allowed_and_only_up_to_the_share(knobs, evicted):
    pool, tenants = full_pool(knobs)
    newcomer = pool.submit("bob", 99)
    pool.advance(100)
    assert (tenants.evictions, newcomer.evictions, pool.held()["bob"]) == (evicted, 0, evicted)


def test_level_submitters_do_not_evict_each_other_over_an_odd_slot():
    pool, tenants = full_pool({"PREEMPTION_REQUIREMENTS": True}, cores=3)
    newcomer = pool.submit("bob", 99)
    pool.advance(600, step=5)
    assert (tenants.evictions, newcomer.evictions) == (1, 0)


def test_priority_never_overrules_the_machines_rank():
    pool, tenants = full_pool({"PREEMPTION_REQUIREMENTS": True}, **CHOOSY)
    pool.submit("bob", 99, Tier=-1)
    pool.advance(5)
    assert tenants.evictions == 0


@pytest.mark.parametrize(("preference", "victim"), [("JobStart", 2), ("-JobStart", 0)])
def test_the_preemption_rank_chooses_the_victim(preference, victim):
    pool, tenants = Simulation(PREEMPTION_REQUIREMENTS=True, PREEMPTION_RANK=preference), []
    pool.add_machine("a", Cpus=3)
    for _ in range(3):
        tenants.append(pool.submit("ada"))
        pool.advance(1)
    pool.submit("bob")
    pool.advance(2)
    assert [batch.evictions for batch in tenants] == [number == victim for number in range(3)]


def stream_of_small_jobs(machines=1, account="ada", **knobs):
    pool, chance = Simulation(**knobs), random.Random(1)
    for number in range(machines):
        pool.add_machine(str(number), Cpus=8)
    small = pool.submit(account, 10**6, lambda: chance.randint(3, 12))
    pool.advance(5)
    return pool, small


@pytest.mark.parametrize("account", ["ada", "bob"])
def test_a_whole_machine_is_emptied_for_a_large_job_and_then_used_again(account):
    pool, small = stream_of_small_jobs()
    large = pool.submit(account, seconds=5, RequestCpus=8)
    pool.advance(12)
    assert pool.waits[large.name][:2] == (Cause.MAKING_ROOM, "0 is being emptied to make room")
    pool.advance(20)
    assert large.starts[0] <= 5 + 10 + 12
    assert (pool.held(), small.evictions) == ({"ada": 8}, 0)


def test_without_reservations_it_starves():
    pool, _ = stream_of_small_jobs(MAX_RESERVED_FRACTION=0)
    large = pool.submit("bob", RequestCpus=8)
    pool.advance(200)
    assert not large.starts


def test_few_machines_are_emptied_at_once_and_only_up_to_the_share():
    pool, _ = stream_of_small_jobs(machines=4)
    pool.submit("bob", 99, RequestCpus=8)
    for _ in range(150):
        pool.advance(1)
        assert len(pool.matchmaker.guidance.reserved_slots) <= 1
    assert pool.held() == {"ada": 16, "bob": 16}


def test_a_reservation_ends_with_its_job():
    pool, _ = stream_of_small_jobs()
    large = pool.submit("bob", RequestCpus=8)
    pool.advance(14)
    large.idle = 0
    pool.advertise_demand(large)
    pool.settle()
    assert pool.held() == {"ada": 8}


def test_a_submitter_with_a_poor_priority_reserves_nothing():
    pool, _ = stream_of_small_jobs()
    set_factor(pool, "bob", 10**6)
    large = pool.submit("bob", RequestCpus=8)
    pool.advance(60)
    assert (large.starts, pool.waits[large.name].cause) == ([], Cause.FAIR_SHARE)


def test_large_and_small_jobs_share_one_machine_evenly_over_time():
    pool, _ = stream_of_small_jobs(PRIORITY_HALFLIFE=300)
    pool.submit("bob", 999, seconds=30, RequestCpus=8)
    pool.advance(1500, step=2)
    ada, bob = pool.usage.values()
    assert 0.75 < bob / ada < 1.33
    assert ada + bob > 0.85 * 8 * pool.now


def test_short_jobs_use_a_reserved_machine_while_a_long_one_is_in_the_way():
    pool = Simulation()
    pool.add_machine("a", Cpus=8)
    pool.submit("ada", seconds=400)
    pool.submit("ada", 10**6, seconds=10, expected_seconds=10)
    pool.advance(100)
    large, unknown = pool.submit("bob", RequestCpus=8), pool.submit("ada", JobPrio=-1)
    pool.advance(290)
    assert pool.held() == {"ada": 8}
    pool.advance(30)
    assert 400 <= large.starts[0] <= 410
    assert not unknown.starts


def test_a_reservation_for_gpus_leaves_the_cores_in_use():
    pool = Simulation()
    pool.add_machine("a", Cpus=8, GPUs=2, MachineResources='"Cpus Memory Disk GPUs"')
    wants = {"Requirements": "TARGET.GPUs >= RequestGPUs"}
    pool.submit("ada", seconds=100, RequestGPUs=1, **wants)
    pool.settle()
    both = pool.submit("bob", RequestGPUs=2, **wants)
    pool.advance(20)
    one = pool.submit("cy", RequestGPUs=1, **wants)
    pool.submit("dee", 99)
    pool.advance(1)
    assert pool.held() == {"ada": 1, "dee": 6}
    pool.advance(100)
    assert (both.starts, one.starts) == ([100], [])


def test_a_large_job_is_not_starved_of_its_groups_quota():
    pool, _ = stream_of_small_jobs(3, "g.ada", GROUP_NAMES="g", GROUP_QUOTA_g=8)
    large = pool.submit("g.bob", seconds=5, RequestCpus=8)
    for _ in range(40):
        pool.advance(1)
        assert pool.held().total() <= 8
    assert large.starts


def test_a_reservation_moves_on_from_a_job_that_does_not_end():
    pool, _ = stream_of_small_jobs()
    large = pool.submit("bob", RequestCpus=8)
    pool.advance(9)
    pool.add_machine("stuck", Cpus=8, Stuck="true")
    pool.submit("abe", Requirements="TARGET.Stuck")
    pool.advance(2)
    assert pool.matchmaker.guidance.reserved_slots == {"stuck"}
    pool.advance(100)
    assert large.starts


def test_a_job_starts_elsewhere_with_the_limit_that_its_room_holds():
    pool, _ = full_pool({"X_LIMIT": 1})
    large = pool.submit("bob", RequestCpus=8, ConcurrencyLimits='"x"')
    pool.advance(20)
    assert pool.waits[large.name].cause is Cause.MAKING_ROOM
    pool.add_machine("b", Cpus=8)
    pool.advance(1)
    assert large.starts


def test_no_machine_idles_for_a_job_that_waits_for_its_quota():
    pool = Simulation(GROUP_NAMES="g", GROUP_QUOTA_g=8)
    for name in "ab":
        pool.add_machine(name, Cpus=8)
    pool.submit("g.ada", 8)
    pool.settle()
    large = pool.submit("g.bob", RequestCpus=8)
    pool.advance(20)
    pool.submit("cy", 99)
    pool.advance(1)
    assert pool.held() == {"g.ada": 8, "cy": 8}
    reason = "group g has a quota of 8, all in use; it is kept for this job as it comes free"
    assert pool.waits[large.name][:2] == (Cause.QUOTA, reason)


@pytest.mark.parametrize("kind", ["true", "false"])
def test_a_job_is_not_starved_of_a_limit(kind):
    pool, chance = Simulation(X_LIMIT=3), random.Random(1)
    for number in range(4):
        pool.add_machine(str(number), Cpus=1, PartitionableSlot=kind)
    pool.submit("ada", 999, lambda: chance.uniform(3, 12), ConcurrencyLimits='"x"')
    pool.advance(5)
    greedy = pool.submit("bob", ConcurrencyLimits='"x:3"')
    pool.advance(25, step=0.25)
    assert greedy.starts


def test_a_reservation_grows_if_the_job_requires_more_than_it_takes():
    pool, _ = stream_of_small_jobs()
    picky = pool.submit("bob", RequestCpus=4, Requirements="TARGET.Cpus >= 8")
    pool.advance(40)
    assert (len(picky.starts), pool.held()) == (1, {"ada": 4, "bob": 4})


def test_a_room_outlasts_the_news_that_another_job_of_its_shape_has_started():
    pool = Simulation()
    pool.add_machine("a", Cpus=2, MaxJobRetirementTime=10, **CHOOSY)
    for _ in range(2):
        pool.submit("ada")
        pool.advance(1)
    better = pool.submit("bob", 2, Tier=1)
    pool.advance(7)
    pool.now += 1
    pool.end_runs()
    [first] = pool.matchmaker.negotiate(pool.now)
    better.idle -= 1
    pool.advertise_demand(better)
    pool.now += 1
    pool.end_runs()
    assert pool.matchmaker.negotiate(pool.now) == []
    better.idle += 1
    pool.deliver(first)
    pool.settle()
    assert pool.held() == {"bob": 2}


def test_a_submitter_can_wait_for_a_limit_while_room_is_made_for_another_job():
    pool = Simulation(X_LIMIT=2)
    pool.add_machine("a", Cpus=2, MaxJobRetirementTime=100, **CHOOSY)
    pool.submit("ada", 2, ConcurrencyLimits='"x"')
    pool.settle()
    set_factor(pool, "bob", 1)
    pool.submit("bob", Tier=1)
    pool.add_machine("b", Start="TARGET.Tier =!= 1")
    greedy = pool.submit("bob", ConcurrencyLimits='"x:2"')
    pool.advance(9)
    pool.now += 2
    assert pool.matchmaker.negotiate(pool.now) == []
    assert pool.matchmaker.next_due(pool.now) > pool.now
    pool.advance(3)
    assert "is kept for this job" in pool.waits[greedy.name].reason
