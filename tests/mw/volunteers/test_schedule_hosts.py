"""What a host may hold, what is believed of it, and how often it calls."""

import math

import pytest

from kuntur._mw.volunteers.records import Policy
from tests.mw.volunteers.scheduling import DEADLINE, LENGTH, Bench


def test_a_host_gets_the_seconds_that_it_asks_for():
    assert len(Bench(100).client().ask(0, seconds=4.5 * LENGTH)) == 5


def test_a_host_gets_no_more_than_it_could_do_in_half_the_deadline():
    assert len(Bench(100, length=DEADLINE / 2).client(cores=4).ask(0, seconds=1e9)) == 4


@pytest.mark.parametrize(
    ("claim", "sent"), [(math.inf, 32), (10**30, 32), (math.nan, 0), (-5, 0), (-math.inf, 0)]
)
def test_claims_are_believed_within_bounds(claim, sent):
    assert len(Bench(1000).client(cores=claim).ask(claim, seconds=claim)) == sent


def test_each_result_lets_a_host_hold_one_more_and_a_setback_halves_that():
    bench = Bench(100)
    ada = bench.client(cores=2)
    for allowed in 4, 8:
        assert len(ada.ask(0, seconds=1e9)) == allowed
        ada.finish_all()
    ada.fail(ada.ask()[0])
    assert len(ada.ask(0, seconds=1e9)) == 4 + 12 // 2


def test_an_account_cannot_hoard_by_making_hosts_nor_make_them_without_end():
    bench = Bench(1000)
    taken = [task for _ in range(1100) for task in bench.client("eve", 64).ask(64)]
    assert len(set(taken)) <= 2 * 64  # the hosts that were used again lost theirs
    assert len(bench.schedule.copies) <= 64
    assert len(bench.schedule.hosts) == len(bench.stored_hosts) == 1000


def test_a_volunteer_never_takes_over_a_host_from_when_its_account_was_a_pools():
    bench = Bench()
    for _ in range(1000):
        bench.client("lab", is_trusted=True)
    first, second = bench.client("lab"), bench.client("lab")
    assert first.id != second.id and not (first.host.is_trusted or second.host.is_trusted)


def test_a_failing_account_rests_and_fails_no_task_that_another_could_do():
    bench = Bench(200)
    ada = bench.client("ada")
    ada.ask()
    eve, burnt = bench.client("eve"), []
    for _ in range(100):
        for task in eve.ask(4):
            burnt.append(task)
            eve.fail(task)
        bench.wait(10)
        eve = bench.client("eve")
    assert len(set(burnt)) == len(burnt) < 15
    while ada.held:
        ada.finish_all()
        ada.ask(4)
    assert len(bench.accepted) == 200


def test_a_task_goes_back_to_the_host_that_failed_it_if_nobody_else_takes_it():
    bench = Bench(1)
    ada = bench.client()
    bench.client().ask(0)
    ada.fail(ada.ask()[0])
    bench.wait(DEADLINE - 1)
    assert ada.ask() == []
    bench.wait(1)
    assert ada.ask() == ["t0"]


def test_one_good_result_ends_probation():
    bench = Bench(20)
    ada = bench.client()
    bench.client().ask(0)
    for task in ada.ask(4):
        ada.fail(task)
    assert ada.ask(4) == []
    bench.wait(2)
    assert len(ada.ask(4)) == 1
    ada.finish_all()
    assert len(ada.ask(4)) == 4


@pytest.mark.parametrize("lie", [0, -1, 1e18, math.nan, math.inf])
def test_a_tasks_length_is_learnt_and_one_account_cannot_move_it(lie):
    bench = Bench(100)
    for elapsed, rounds in (7, 1), (7, 1), (lie, 20):
        client = bench.client()
        for _ in range(rounds):
            client.ask()
            bench.wait(20)
            client.finish_all(elapsed=elapsed)
    assert 1 <= client.host.elapsed <= 20
    assert bench.schedule.estimated_seconds == 7
    bench.restart()
    assert bench.schedule.estimated_seconds == 7


@pytest.mark.parametrize(
    ("hosts", "length", "interval"),
    [(1, 3600, 1), (20, 1, 1), (10_000, 1, 200), (10_000, 600, 300)],
)
def test_a_crowd_calls_less_often_but_the_pools_hosts_do_not(hosts, length, interval):
    bench = Bench(policy=Policy.DEADLINES, length=length)
    for _ in range(hosts):
        (last := bench.client()).ask(0)
    (backfill := bench.backfill()).ask(0)
    assert (last.answer.next_request_in, backfill.answer.next_request_in) == (interval, 1)
