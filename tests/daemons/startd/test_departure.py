from math import inf

import pytest

from kuntur.daemons.startd.departure import Departure, Sequel
from kuntur.daemons.startd.states import State
from kuntur.v1.collector_pb2 import Instruction, Manner
from tests.daemons.startd.bench import Node

DRAIN, SHUT_DOWN = {"drain": {}}, {"shut_down": {}}


@pytest.fixture
def start(tmp_path):
    def start(end_of_life=None, **knobs):
        node = Node(**{"MaxJobRetirementTime": 100} | knobs)
        node.departure = Departure(node.machine, tmp_path / "drain", end_of_life, 0)
        node.obey = lambda **fields: node.departure.obey(Instruction(by="ada", **fields), node.now)
        return node.at(0)

    return start


@pytest.mark.parametrize(
    ("manner", "seconds", "state"),
    [
        (Manner.PEACEFUL, None, State.RETIRING),
        (Manner.GRACEFUL, 70, State.RETIRING),
        (Manner.QUICK, 0, State.VACATING),
        (Manner.FAST, 0, State.KILLING),
    ],
)
def test_a_drain_says_what_it_will_evict_and_when(start, manner, seconds, state):
    node = start()
    slot = node.run(ClusterId=4, ProcId=2)
    node.at(30)
    for dry_run, expected in ((True, State.BUSY), (False, state)):
        [job] = node.obey(manner=manner, dry_run=dry_run, **DRAIN).jobs
        assert (job.id, job.slot, job.run_seconds, slot.state) == ("4.2", slot.name, 30, expected)
        assert (job.evicted_in_seconds if job.HasField("evicted_in_seconds") else None) == seconds


def test_cancelling_a_drain_ends_a_rest_and_forgets_it(start):
    node = start()
    node.machine.rest("it fails jobs", "ada@here", 0)
    assert (node.obey(cancel_drain={}).refusal, node.root.state) == ("", State.UNCLAIMED)
    node.machine.rest("it fails jobs", "ada@here", 0)
    assert node.machine.next_deadline(0) == 600


def test_a_drain_holds_across_restarts_until_it_is_cancelled(start):
    start().obey(drain={"reason": "new disks"})
    node = start()
    assert (node.root.state, node.machine.ad(node.root).string("DrainReason")) == (
        State.DRAINED,
        "new disks",
    )
    assert node.obey(cancel_drain={}).refusal == ""
    assert node.obey(cancel_drain={}).refusal == "the machine is not draining"
    assert node.root.state is start().root.state is State.UNCLAIMED


@pytest.mark.parametrize(("then", "exits"), [("then_resume", False), ("then_exit", True)])
def test_what_follows_a_drain_waits_for_the_last_job(start, then, exits):
    node = start()
    slot = node.run()
    node.obey(drain={then: True})
    node.departure.check(node.settings, 1)
    assert node.machine.drain
    node.end_job(slot)
    node.departure.check(node.settings, 2)
    assert (node.machine.drain, bool(node.machine.shutdown), bool(node.departure.sequel)) == (
        None,
        exits,
        exits,
    )


def test_retiring_an_idle_node_refuses_even_a_match_in_flight(start):
    node = start()
    slot = node.match()
    assert node.obey(only_if_idle=True, **SHUT_DOWN).refusal == "the machine is in use"
    assert (slot.state, node.machine.shutdown) == (State.MATCHED, None)
    node.machine.close_claim(slot, "released", 0)
    assert node.obey(only_if_idle=True, **SHUT_DOWN).refusal == ""
    assert (node.root.state, node.departure.sequel) == (State.DRAINED, Sequel.STAY_STOPPED)


def test_vacate_takes_one_slot_or_all_of_its_parents(start):
    node = start(MaxJobRetirementTime=0)
    first, second = node.run(), node.run()
    assert node.obey(vacate={"slot": "slot9@node"}).refusal == "there is no slot9@node"
    node.obey(vacate={"slot": second.name})
    assert (first.state, second.state) == (State.BUSY, State.VACATING)
    node.obey(vacate={"slot": node.root.name}, manner=Manner.FAST)
    assert (first.state, second.state, node.root.state) == (
        State.KILLING,
        State.KILLING,
        State.UNCLAIMED,
    )


def test_an_unwanted_node_leaves_counting_from_its_last_claim(start):
    node = start(STARTD_NOCLAIM_SHUTDOWN=60)
    slot = node.at(50).match()
    assert node.departure.check(node.settings, 500) == inf
    node.machine.close_claim(slot, "released", 500)
    assert node.departure.check(node.settings, 559) == 560
    assert not node.machine.shutdown
    node.departure.check(node.settings, 560)
    assert (node.machine.shutdown.reason, bool(node.departure.sequel)) == (
        "it had no claim for 60 s",
        True,
    )


def test_a_node_evicts_its_jobs_just_before_its_end_whatever_their_retirement(start):
    node = start(end_of_life=3600, MaxJobRetirementTime=10**6)
    slot = node.run()
    assert node.departure.check(node.settings, 0) == 3570
    assert (node.departure.check(node.settings, 3570), slot.state) == (3590, State.VACATING)
    node.departure.check(node.settings, 3590)
    assert slot.state is State.KILLING


def test_a_node_with_an_undelivered_result_is_not_idle(start):
    node = start(STARTD_NOCLAIM_SHUTDOWN=1)
    node.machine.unsettled_runs = 1
    assert node.obey(only_if_idle=True, **SHUT_DOWN).refusal
    node.obey(drain={"then_exit": True})
    node.departure.check(node.settings, 100)
    assert (node.root.state, node.machine.shutdown) == (State.DRAINING, None)


def test_a_restart_leaves_a_drain_to_be_completed_by_the_next_start(start):
    node = start()
    slot = node.run()
    node.obey(drain={"then_exit": True})
    node.obey(shut_down={"restart": True}, manner=Manner.FAST)
    node.end_job(slot)
    node.departure.check(node.settings, 1)
    successor = start()
    successor.departure.check(successor.settings, 2)
    assert (node.departure.sequel, successor.departure.sequel) == (
        Sequel.RESTART,
        Sequel.STAY_STOPPED,
    )


@pytest.mark.parametrize("content", ["", "[]", "{}", '{"manner": "SLOW"}'])
def test_a_damaged_drain_still_drains_and_can_be_cancelled(start, tmp_path, content):
    (tmp_path / "drain").write_text(content)
    node = start()
    assert (node.root.state, str(tmp_path) in node.machine.drain.reason) == (State.DRAINED, True)
    node.obey(cancel_drain={})
    assert node.root.state is State.UNCLAIMED
