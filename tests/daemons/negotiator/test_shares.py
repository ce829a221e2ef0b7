"""Priorities, quotas and limits, and how claims move between submitters."""

from collections import Counter
from math import inf

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import fair_share
from benchmarks.simulation import LEASE_SECONDS, Simulation, read_rules
from kuntur._job.concurrency import limits_of
from kuntur._job.resources import Resources
from kuntur._job.waiting import Cause
from kuntur.classad._ad import Ad
from kuntur.classad._matching import symmetric_match
from kuntur.v1.collector_pb2 import Instruction

DAY = 86400


def pool_of(cores, **knobs):
    pool = Simulation(**knobs)
    pool.add_machine("a", Cpus=cores)
    return pool


def order(pool, submitter, **change):
    account = Instruction.Account(submitter=submitter, **change)
    return pool.matchmaker.obey(account, pool.now)


def priority(pool, name):
    return pool.matchmaker.pool.accountant.effective_priority(f"{name}@pool", pool.now)


def divided(pool, *accounts, **texts):
    for account in accounts:
        pool.submit(account, 999, **texts)
    pool.settle()
    return pool.held()


@pytest.mark.parametrize("step", [600, DAY])
def test_a_priority_goes_halfway_to_what_is_held_in_each_half_life(step):
    pool = pool_of(8)
    pool.submit("ada", 8, seconds=2 * DAY)
    seen = []
    for _ in range(7):
        pool.advance(DAY, step)
        seen.append(priority(pool, "ada"))
    assert seen == pytest.approx([4250, 6125, 3062.5, 1531.25, 765.625, 500, 500])
    assert pool.matchmaker.pool.accountant.accounts["ada@pool"].usage == 16 * DAY


def test_usage_is_weighted_and_summed_over_schedds():
    pool = Simulation()
    pool.add_machine("a", SlotWeight="Memory / 128")
    pool.submit("ada", schedd="first", RequestMemory=256)
    pool.submit("ada", schedd="second", RequestMemory=1024)
    pool.advance(10)
    assert pool.matchmaker.pool.accountant.accounts["ada@pool"].usage == 100


def test_slots_are_divided_inversely_to_priorities():
    pool = pool_of(70)
    order(pool, "bob@pool", set_factor=2000)
    order(pool, "cy@pool", set_priority=2)
    assert divided(pool, "ada", "bob", "cy", "nice-user.dee") == {"ada": 40, "bob": 20, "cy": 10}


def test_a_nice_user_has_what_nobody_wants():
    pool = pool_of(4)
    pool.submit("ada")
    assert divided(pool, "nice-user.ada") == {"ada": 1, "nice-user.ada": 3}


def test_a_newcomer_gets_half_as_jobs_end_and_then_claims_are_reused():
    pool = pool_of(8)
    first = pool.submit("ada", 999, seconds=1)
    pool.advance(5)
    pool.submit("bob", 999, seconds=1)
    pool.advance(1)
    assert pool.held() == {"ada": 4, "bob": 4}
    pool.advance(1)
    claims = set(pool.runs)
    pool.advance(20)
    assert (set(pool.runs), first.evictions) == (claims, 0)


def test_nobody_yields_to_a_job_that_could_not_use_their_slots():
    pool = pool_of(4)
    pool.add_machine("gpu", Cpus=1, Gpu="true")
    pool.submit("cy", Requirements="TARGET.Gpu")
    pool.settle()
    pool.submit("bob", Requirements="TARGET.Gpu")
    pool.submit("dee", Requirements="false")
    assert divided(pool, "ada") == {"ada": 4, "cy": 1}
    pool.advance(2)
    assert pool.matchmaker.guidance.yielding_submitters == {"cy@pool"}


TREE = {
    "GROUP_NAMES": "chem phys phys.hep phys.lep",
    "GROUP_QUOTA_chem": 10,
    "GROUP_QUOTA_phys": 20,
    "GROUP_QUOTA_DYNAMIC_phys.hep": 0.5,
    "GROUP_QUOTA_DYNAMIC_phys.lep": 0.25,
}
SURPLUS = {"GROUP_ACCEPT_SURPLUS": True}


@pytest.mark.parametrize(
    ("knobs", "expected"),
    [
        ({}, {"chem.a": 10, "phys.hep.b": 10, "phys.lep.c": 5, "phys.d": 5, "e": 10}),
        ({}, {"chem.a": 10, "phys.hep.b": 10}),
        ({}, {"CHEM.a": 5, "chem.b.c": 5, "other.e": 30}),
        ({}, {"phys.d": 20}),
        ({"GROUP_ACCEPT_SURPLUS_phys.hep": True}, {"phys.hep.b": 15, "phys.lep.c": 5}),
        (SURPLUS, {"phys.lep.c": 40}),
        (SURPLUS | {"GROUP_QUOTA_phys": 30}, {"chem.a": 10, "phys.hep.b": 20, "phys.lep.c": 10}),
        (SURPLUS | {"GROUP_QUOTA_chem": 0}, {"chem.a": 0, "phys.lep.c": 40}),
        ({"GROUP_QUOTA_chem": 90, "GROUP_QUOTA_phys": 30}, {"chem.a": 30, "phys.d": 10}),
    ],
)
def test_groups_get_their_quotas_and_then_surplus_in_proportion(knobs, expected):
    assert divided(pool_of(40, **TREE | knobs), *expected) == Counter(expected)


def test_a_group_gets_its_quota_back_from_those_who_took_the_surplus():
    pool = pool_of(40, **TREE | SURPLUS)
    pool.submit("phys.d", 999, seconds=10)
    pool.advance(1)
    pool.submit("chem.a", 10)
    pool.advance(10)
    assert pool.held() == {"phys.d": 30, "chem.a": 10}


def test_a_limit_is_shared_fairly_and_follows_the_configuration():
    pool, licensed = pool_of(40, MATLAB_LIMIT=6), {"ConcurrencyLimits": '"Matlab"'}
    pool.submit("ada", 999, seconds=5, schedd="first", **licensed)
    pool.advance(1)
    waiting = pool.submit("bob", 999, seconds=5, schedd="second", **licensed)
    pool.settle()
    reason = "the concurrency limit matlab is 6, all in use"
    assert pool.waits[waiting.name][:2] == (Cause.LIMIT, reason)
    pool.advance(10)
    assert pool.held() == {"ada": 3, "bob": 3}
    pool.matchmaker.follow(read_rules(MATLAB_LIMIT=2))
    pool.advance(10)
    assert pool.held().total() == 2


def test_a_limit_can_depend_on_the_machine():
    pool = Simulation(EAST_LIMIT=1, WEST_LIMIT=2)
    for network in ("east", "west"):
        pool.add_machine(network, Network=f'"{network}"')
    divided(pool, "ada", ConcurrencyLimits="TARGET.Network")
    assert Counter(run.placement.root for run in pool.runs.values()) == {"east": 1, "west": 2}


def test_limits_that_make_no_sense_stop_only_their_job():
    pool = pool_of(4)
    faulty = pool.submit("ada", ConcurrencyLimits="TARGET.Cpus")
    assert divided(pool, "bob") == {"bob": 4}
    assert pool.waits[faulty.name][:2] == (Cause.LIMIT, "ConcurrencyLimits is not a string")


def test_a_silent_schedd_keeps_its_charge_until_its_leases_lapse():
    pool, licensed = pool_of(8, X_LIMIT=1), {"ConcurrencyLimits": '"x"'}
    pool.submit("ada", schedd="first", **licensed)
    pool.settle()
    pool.matchmaker.update_submitter("ada@pool/first", None, pool.now)
    waiting = pool.submit("bob", schedd="second", **licensed)
    pool.advance(LEASE_SECONDS + 50, step=10)
    assert waiting.starts == [LEASE_SECONDS]
    assert pool.matchmaker.pool.accountant.accounts["ada@pool"].usage == LEASE_SECONDS


def test_a_limit_stays_taken_between_the_startds_word_and_the_schedds():
    pool = pool_of(8, X_LIMIT=1)
    pool.submit("ada", 5, ConcurrencyLimits='"x"')
    [proposal] = pool.matchmaker.negotiate(0)
    pool.matchmaker.hear_startd(proposal.id, "", 0)
    assert pool.matchmaker.negotiate(0) == []


def test_a_ceiling_caps_one_submitter():
    pool = pool_of(8)
    order(pool, "ada@pool", set_ceiling=3)
    assert divided(pool, "ada") == {"ada": 3}
    [wait] = pool.waits.values()
    assert wait[:2] == (Cause.CEILING, "ada@pool has a ceiling of 3, all in use")
    order(pool, "ada@pool", set_ceiling=-1)
    assert divided(pool) == {"ada": 8}


@pytest.mark.parametrize(
    ("submitter", "change", "refusal"),
    [
        ("ada@pool", {"set_factor": -1}, "-1 cannot be a submitter's factor; give a number from 1"),
        ("ada@pool", {"set_priority": float("nan")}, "nan cannot be a submitter's priority"),
        ("ada@pool", {"set_ceiling": inf}, "inf cannot be a submitter's ceiling"),
        ("ada", {"set_factor": 5}, "names no submitter"),
        ("ada@pool", {"delete": True}, "there is no account for"),
        ("ada@pool", {}, "no such change"),
    ],
)
def test_a_bad_order_changes_nothing(submitter, change, refusal):
    pool = Simulation()
    assert refusal in order(pool, submitter, **change)
    assert pool.matchmaker.pool.accountant.accounts == {}


ACCOUNTS = ["chem.a", "chem.b", "phys.hep.c", "phys.lep.d", "phys.e", "f"]
machines = st.fixed_dictionaries(
    {
        "Cpus": st.integers(1, 8),
        "Memory": st.sampled_from([256, 1024, 4096]),
        "PartitionableSlot": st.sampled_from(["true", "true", "false"]),
        "Start": st.sampled_from(["true", "TARGET.Tier > 0", "TARGET.RequestCpus < 3"]),
        "Rank": st.sampled_from(["0", "TARGET.Tier"]),
        "Rack": st.integers(0, 1),
        "MaxJobRetirementTime": st.sampled_from([0, 4]),
    }
)
batches = st.fixed_dictionaries(
    {
        "account": st.sampled_from(ACCOUNTS),
        "jobs": st.integers(1, 12),
        "seconds": st.integers(1, 9),
        "schedd": st.sampled_from(["first", "second"]),
        "RequestCpus": st.sampled_from([1, 1, 2, 4]),
        "RequestMemory": st.sampled_from([128, 512]),
        "Requirements": st.sampled_from(["true", "TARGET.Rack == 1", "TARGET.Memory >= 1024"]),
        "ConcurrencyLimits": st.sampled_from(['""', '"x"', '"x:2, y"', '"y"']),
        "Tier": st.integers(0, 2),
    }
)


@settings(max_examples=60)
@given(
    st.lists(machines, min_size=1, max_size=7),
    st.lists(batches, min_size=1, max_size=7),
    st.tuples(st.integers(0, 6), st.integers(0, 12), st.integers(0, 4), st.booleans()),
)
def test_no_match_breaks_requirements_a_quota_or_a_limit(machines, batches, bounds):
    chem, phys, licences, evicts = bounds
    quotas = {"chem.": chem, "phys.": phys, "phys.lep.": phys / 4}
    knobs = {"GROUP_QUOTA_chem": chem, "GROUP_QUOTA_phys": phys, "X_LIMIT": licences, "Y_LIMIT": 2}
    knobs |= {"GROUP_ACCEPT_SURPLUS_phys.hep": True, "PREEMPTION_REQUIREMENTS": evicts}
    pool = Simulation(**TREE | knobs, RESERVATION_DELAY=1)

    def faults(batch, root):
        """What one more job would break, worked out afresh from the runs."""
        machine, runs = pool.machines[root], list(pool.runs.values())
        left = Resources.of_slot(machine)
        for run in runs:
            left = left.less(run.placement.resources) if run.placement.root == root else left
        slot = Ad({name: str(amount) for name, amount in left.items()}, machine)
        if not symmetric_match(batch.ad, slot):
            yield "Requirements"
        held = pool.held()
        held[batch.source.submitter] += Resources.taken_by(batch.ad, slot)["Cpus"]
        for group, quota in quotas.items():
            if sum(cores for name, cores in held.items() if name.startswith(group)) > quota:
                yield group
        taken = sum(
            (Counter(limits_of(each.ad)) for each in [batch, *(r.batch for r in runs)]), Counter()
        )
        if taken["x"] > licences or taken["y"] > 2:
            yield "limit"

    def check(proposal):
        batch = pool.batches[proposal.placement.shape.name]
        assert batch.idle > 0
        assert proposal.victims or not list(faults(batch, proposal.placement.root))

    pool.on_proposal = check
    for number, machine in enumerate(machines):
        pool.add_machine(str(number), **machine)
    for batch in batches:
        pool.submit(**batch)
        pool.advance(2)
    while pool.runs:
        assert pool.now < 5000
        pool.advance(3)
    # What is still idle, in an empty pool, can never run.
    pool.advance(3)
    for batch in pool.batches.values():
        assert not batch.idle or all(list(faults(batch, root)) for root in pool.machines)
    assert pool.matchmaker.pool.ledger.held == {}


@pytest.mark.real
def test_a_week_of_fifty_submitters_ends_near_the_formulas_shares():
    history = fair_share.run_week()
    assert len(fair_share.factors()) == 50
    assert max(map(abs, fair_share.errors(history).values())) < 0.05
    assert history[-1].total() == fair_share.CORES
