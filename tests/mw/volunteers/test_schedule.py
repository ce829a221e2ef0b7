"""Deadlines, quorums, failures and restarts."""

import re

import pytest

from kuntur._mw.volunteers.records import Policy
from tests.mw.volunteers.scheduling import DEADLINE, START, Bench


def test_tasks_go_out_in_order_and_leave_nothing_behind():
    bench = Bench(3)
    ada = bench.client()
    assert ada.ask(2) == ["t0", "t1"]
    assert all(re.fullmatch("[a-z0-9_]+", name) for name in ada.held)
    assert {copy.deadline for copy in ada.answer.send} == {START + DEADLINE}
    assert ada.ask(0) == []
    assert ada.ask(4) == ["t2"]
    ada.finish_all()
    assert list(bench.accepted) == ["t0", "t1", "t2"]
    assert bench.schedule.copies == bench.stored_copies == {}
    assert (ada.host.sent, ada.host.good) == (3, 3)


def overdue():
    bench = Bench(1, Policy.DEADLINES)
    slow, other = bench.client(), bench.client()
    slow.ask()
    bench.wait(DEADLINE - 1)
    assert other.ask() == []
    bench.wait(1)
    assert slow.ask() == []
    assert other.ask() == ["t0"]
    return bench, slow, other


def test_a_late_result_counts_while_the_task_is_open_and_the_other_copy_is_aborted():
    bench, slow, other = overdue()
    slow.finish("t0")
    assert bench.accepted["t0"].host == slow.id
    other.ask()
    assert other.aborted == ["t0"]
    assert (slow.host.lost, other.host.lost) == (1, 0)


def test_a_late_result_never_replaces_the_accepted_one():
    bench, slow, other = overdue()
    bench.withdraws = False
    other.finish("t0")
    slow.finish("t0", "wrong")
    assert [copy.digest for copy in bench.stored_copies.values()] == ["right"]


def test_reports_of_unknown_names_from_other_hosts_or_twice_change_nothing():
    bench = Bench(1, quorum=2)
    ada, bob = bench.client(), bench.client()
    ada.ask()
    (name,) = ada.held
    bench.schedule.report(bob.host, name, "wrong", 1, bench.now)
    bench.schedule.report(ada.host, "nothing", "wrong", 1, bench.now)
    ada.finish("t0")
    bench.schedule.report(ada.host, name, None, 1, bench.now)
    assert bench.schedule.take_changes() == ([], [], [])
    assert bench.stored_copies[name].digest == "right"


def test_a_copy_that_its_host_has_lost_is_sent_again_at_once():
    bench = Bench(1)
    ada = bench.client()
    ada.ask()
    (first,) = ada.held
    ada.held.clear()
    assert ada.ask() == ["t0"]
    assert list(bench.stored_copies) == list(ada.held) != [first]


def test_a_withdrawn_task_is_aborted_and_not_sent():
    bench = Bench(2)
    ada = bench.client()
    ada.ask()
    for task in "t0", "t1", "t0", "unknown":
        bench.schedule.withdraw(task, bench.now)
    assert ada.ask() == []
    assert ada.aborted == ["t0"]


def test_a_quorum_takes_different_accounts_and_a_mismatch_another_copy():
    bench = Bench(1, quorum=2)
    ada, twin, bob, eve = (bench.client(name) for name in ["ada", "ada", "bob", "eve"])
    assert [client.ask() for client in (ada, twin, eve, bob)] == [["t0"], [], ["t0"], []]
    eve.finish("t0", "wrong")
    ada.finish("t0")
    assert not bench.accepted
    assert [client.ask() for client in (ada, twin, eve, bob)] == [[], [], [], ["t0"]]
    bob.finish("t0")
    assert bench.accepted["t0"].digest == "right"
    assert [(c.host.good, c.host.wrong) for c in (ada, bob, eve)] == [(1, 0), (1, 0), (0, 1)]


def test_an_account_has_one_vote_even_with_a_late_copy():
    bench = Bench(1, Policy.DEADLINES, quorum=2)
    eve, twin = bench.client("eve"), bench.client("eve")
    eve.ask()
    bench.wait(DEADLINE)
    assert twin.ask() == ["t0"]
    eve.finish("t0", "wrong")
    twin.finish("t0", "wrong")
    assert not bench.accepted


def test_a_host_with_the_pools_key_needs_no_quorum():
    bench = Bench(1, quorum=3)
    eve, backfill = bench.client(), bench.backfill()
    assert eve.ask() == backfill.ask() == ["t0"]
    assert bench.client().ask() == []
    eve.finish("t0", "wrong")
    backfill.finish("t0")
    assert (bench.accepted["t0"].digest, eve.host.wrong) == ("right", 1)


def test_results_that_never_agree_fail_the_task():
    bench = Bench(1, quorum=2)
    for number in range(5):
        assert not bench.failed
        client = bench.client()
        client.ask()
        client.finish("t0", f"digest{number}")
    assert "no 2 of its 5 results were the same" in bench.failed["t0"]


@pytest.mark.parametrize("pool", [0, 2])
def test_a_task_that_fails_three_times_goes_to_the_pool_or_fails(pool):
    bench = Bench(2, pool=pool)
    for number in range(3):
        assert not bench.failed and not bench.handed
        client = bench.client()
        assert client.ask() == ["t0"]
        bench.wait(1)
        client.fail("t0", f"exit code {number}")
    assert bench.client().ask(2) == ["t1"]
    if pool:
        assert (bench.handed, bench.failed) == (["t0"], {})
    else:
        assert re.fullmatch("it failed 3 times.*: exit code 2", bench.failed["t0"])


@pytest.mark.parametrize("turns", [[0, 0, 0], [0, 1, 0], [0, 2, 2]])
def test_a_failing_task_is_tried_again_once_all_who_are_present_have_failed_it(turns):
    bench = Bench(1)
    clients = [bench.client(), bench.client(), bench.backfill()]
    for turn in turns:
        assert clients[turn].ask() == ["t0"]
        clients[turn].fail("t0")
    assert list(bench.failed) == ["t0"]


def test_a_task_that_always_misses_its_deadline_fails_in_the_end():
    bench = Bench(1, Policy.DEADLINES)
    for _ in range(8):
        assert bench.client().ask() == ["t0"]
        bench.now += DEADLINE
        bench.schedule.tick(bench.now)
    bench.settle()
    assert "8 copies of it missed their deadlines" in bench.failed["t0"]


def test_a_result_that_was_accepted_but_not_withdrawn_is_accepted_again_after_a_restart():
    bench = Bench(1)
    bench.withdraws = False
    ada = bench.client()
    ada.ask()
    ada.finish("t0")
    first = bench.accepted.pop("t0")
    bench.restart()
    bench.add("t0")
    assert bench.accepted == {"t0": first}
    assert ada.host.good == 1


def test_after_a_restart_copies_wait_ten_minutes_for_their_tasks():
    bench = Bench(3)
    ada = bench.client()
    ada.ask(3)
    bench.restart()
    bench.wait(100)
    ada.finish("t0")
    assert not bench.accepted and not ada.aborted
    bench.add("t0", "t1")
    assert list(bench.accepted) == ["t0"]
    assert bench.client().ask() == []
    bench.wait(590)
    assert not ada.aborted
    bench.wait(20)
    assert ada.aborted == ["t2"]
    assert [copy.task for copy in bench.stored_copies.values()] == ["t1"]


def test_an_abandoned_computation_gives_way_once_there_is_other_work():
    bench = Bench(2)
    ada = bench.client(cores=1)
    ada.ask(seconds=1000)
    bench.restart()
    bench.wait(1000)
    for number in range(7):
        assert not ada.aborted
        bench.add(f"new{number}")
        bench.wait(90)
    assert sorted(ada.aborted) == ["t0", "t1"]
    assert ada.ask() == ["new0"] and not ada.host.lost
