from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur._job.demand import ALWAYS_SIGNIFICANT
from kuntur.daemons.negotiator.matchmaker import PROPOSAL_SECONDS, Matchmaker, TooCostly
from tests.daemons.ads import BOMB, job_ad, slot_ad


def pool(slots, demands):
    matchmaker = Matchmaker("n")
    for name, ad in slots.items():
        matchmaker.slots.update(name, ad)
    for name, ad in demands.items():
        matchmaker.update_demand(name, ad)
    return matchmaker


def matches(matchmaker, now=0):
    return [(each.demand_name, each.slot) for each in matchmaker.negotiate(now)]


def test_neither_a_slot_nor_a_job_is_proposed_twice():
    matchmaker = pool({"a": slot_ad()}, {"few": job_ad(DemandJobs=3)})
    assert matches(matchmaker) == [("few", "a")] * 3
    assert matches(matchmaker) == []
    matchmaker.update_demand("many", job_ad(DemandJobs=100))
    assert matches(matchmaker) == [("many", "a")]


def test_rank_comes_first_and_then_the_fullest_machine():
    slots = {"big": slot_ad(Cpus=8), "small": slot_ad(Cpus=2), "fast": slot_ad(Cpus=3, Mips=9)}
    matchmaker = pool(slots, {"job": job_ad(DemandJobs=6, Rank="TARGET.Mips")})
    assert [slot for _, slot in matches(matchmaker)] == ["fast"] * 3 + ["small"] * 2 + ["big"]


def test_a_submitters_jobs_go_by_priority_and_then_by_age():
    demands = {
        "new": job_ad(DemandJobs=1, DemandCluster=9),
        "old": job_ad(DemandJobs=1, DemandCluster=2),
        "urgent": job_ad(DemandJobs=1, DemandCluster=10, JobPrio=5),
    }
    order = [name for name, _ in matches(pool({"a": slot_ad()}, demands))]
    assert order == ["urgent", "old", "new"]


def test_free_cores_go_to_whoever_holds_the_fewest():
    busy = slot_ad(State='"Claimed"', RemoteUser='"ada@here"', Cpus=2)
    demands = {"ada": job_ad(DemandJobs=9), "bob": job_ad(DemandJobs=9, User='"bob@here"')}
    shares = Counter(name for name, _ in matches(pool({"a": slot_ad(), "b": busy}, demands)))
    assert shares == {"ada": 1, "bob": 3}


def test_a_slot_with_no_daemon_behind_it_is_not_matched():
    by_hand = slot_ad()
    by_hand.delete("Mailbox")
    assert matches(pool({"a": by_hand}, {"job": job_ad(DemandJobs=1)})) == []


def test_one_refusal_costs_nothing_and_more_bring_longer_rests():
    matchmaker = pool({"a": slot_ad()}, {"job": job_ad(DemandJobs=2)})
    now, rests = 0.0, []
    for _ in range(14):
        proposals = list(matchmaker.negotiate(now))
        assert len(proposals) == 2
        now += 1
        for proposal in proposals:
            matchmaker.settle(proposal.id, refused=True, now=now)
        due = matchmaker.next_due(now)
        rests.append(0 if due == float("inf") else round(due - now, 2))
        if rests[-1]:
            assert matches(matchmaker, due - 0.01) == []
            now = due
    assert rests[:4] == [0, 0.05, 0.15, 0.35]
    assert rests[-1] == 60


def test_a_lost_proposal_is_made_again():
    matchmaker = pool({"a": slot_ad()}, {"job": job_ad(DemandJobs=1)})
    assert matches(matchmaker) == [("job", "a")]
    assert matchmaker.next_due(0) == PROPOSAL_SECONDS
    assert matches(matchmaker, PROPOSAL_SECONDS - 1) == []
    assert matches(matchmaker, PROPOSAL_SECONDS) == [("job", "a")]


def test_whatever_a_slot_reads_of_a_job_is_significant():
    slot = slot_ad(Start="Project == 1", Welcome="TARGET.Tier > 2", Unread="TARGET.Colour")
    matchmaker = pool({"a": slot}, {"job": job_ad(Requirements="TARGET.Welcome")})
    assert matchmaker.slots.significant - ALWAYS_SIGNIFICANT == {"project", "tier"}


sizes = st.tuples(st.integers(1, 6), st.integers(1, 8).map(lambda n: n * 128))


@given(st.lists(sizes, max_size=4), st.lists(st.tuples(sizes, st.integers(1, 5)), max_size=4))
def test_proposals_fit_and_leave_no_room_for_a_waiting_job(machines, shapes):
    slots = {str(n): slot_ad(Cpus=c, Memory=m) for n, (c, m) in enumerate(machines)}
    demands = {
        str(n): job_ad(RequestCpus=c, RequestMemory=m, DemandJobs=jobs, User=f'"u{n % 2}"')
        for n, ((c, m), jobs) in enumerate(shapes)
    }
    left, waiting = [list(each) for each in machines], [jobs for _, jobs in shapes]
    for demand, slot in matches(pool(slots, demands)):
        waiting[int(demand)] -= 1
        for kind, amount in enumerate(shapes[int(demand)][0]):
            left[int(slot)][kind] -= amount
    assert min([0, *waiting, *map(min, left)]) == 0
    for ((cpus, memory), _), jobs in zip(shapes, waiting, strict=True):
        assert not (jobs and any(c >= cpus and m >= memory for c, m in left))


def test_proposals_to_a_startd_that_is_gone_do_not_idle_its_successor():
    matchmaker = pool({"a": slot_ad()}, {"job": job_ad(DemandJobs=4)})
    assert len(matches(matchmaker)) == 4
    assert matchmaker.update_slot("a", None)
    matchmaker.update_slot("a", slot_ad())
    assert len(matches(matchmaker)) == 4


@pytest.mark.parametrize("name", ["Requirements", "Rank"])
def test_a_costly_job_is_set_aside_and_the_others_are_matched(name):
    demands = {"bomb": job_ad(DemandJobs=1, JobPrio=1, **{name: "B0"}, **BOMB)}
    slots = {str(number): slot_ad(Fuse=1) for number in range(8)}
    matchmaker = pool(slots, demands | {"job": job_ad(DemandJobs=1)})
    with pytest.raises(TooCostly):
        matches(matchmaker)
    assert matches(matchmaker) == [("job", "0")]
    assert matchmaker.next_due(PROPOSAL_SECONDS) == 60


def busy(tier, **texts):
    running = {"State": '"Claimed"', "Activity": '"Busy"', "PartitionableSlot": "false", "Cpus": 1}
    return slot_ad(Rank="TARGET.Tier", CurrentRank=tier, **running, **texts)


def test_a_job_takes_free_slots_first_and_then_those_that_prefer_it():
    slots = {"free": slot_ad(Cpus=1), "equal": busy(2), "less": busy(1), "least": busy(0)}
    matchmaker = pool(slots, {"job": job_ad(DemandJobs=9, Tier=2)})
    assert [slot for _, slot in matches(matchmaker)] == ["free", "least", "less"]
    assert "tier" in matchmaker.slots.significant


def test_no_more_room_is_made_than_there_are_jobs():
    leaving = busy(0, PreemptingDemand='"job"')
    leaving.set("Activity", "Retiring")
    assert matches(pool({"a": leaving, "b": busy(0)}, {"job": job_ad(DemandJobs=1, Tier=2)})) == []


def test_static_slots_and_custom_resources_are_counted():
    slots = {
        "static": slot_ad(PartitionableSlot="false", Ports=0),
        "ports": slot_ad(MachineResources='"Cpus Memory Disk Ports"', Ports=2),
    }
    ported = job_ad(DemandJobs=9, JobPrio=1, RequestPorts=1, Requirements="TARGET.Ports > 0")
    found = Counter(matches(pool(slots, {"ported": ported, "plain": job_ad(DemandJobs=9)})))
    assert found == {("ported", "ports"): 2, ("plain", "ports"): 2, ("plain", "static"): 1}
