"""Reliable hosts, and the hand-over to the pool."""

import pytest

from kuntur._mw.volunteers.records import Policy
from tests.mw.volunteers.scheduling import DEADLINE, LENGTH, Bench


def work_through(client, tasks):
    for _ in range(tasks):
        client.finish(client.ask()[0])


def vanished(bench, tasks):
    gone = bench.client()
    gone.ask(tasks)
    gone.is_calling = False
    return gone


def test_the_last_tasks_are_kept_for_reliable_hosts_for_a_while():
    bench = Bench(40, Policy.RELIABLE)
    ada, backfill = bench.client(), bench.backfill(cores=2)
    bench.wait(10)
    for _ in range(38):
        ada.ask()
        bench.wait(50)
        ada.finish_all()
    newcomer = bench.client()
    bench.schedule.hosts[ada.id].streak = 0
    ada.ask(0)
    assert newcomer.ask() == []
    assert backfill.ask() == ["t38"]
    bench.wait(49)
    assert newcomer.ask() == []
    bench.wait(1)
    assert newcomer.ask() == ["t39"]


@pytest.mark.parametrize(
    ("policy", "has_backfill", "is_kept"),
    [
        (Policy.RELIABLE, True, True),
        (Policy.RELIABLE, False, False),
        (Policy.DEADLINES, True, False),
    ],
)
def test_an_overdue_task_is_kept_for_reliable_hosts_if_there_are_any(policy, has_backfill, is_kept):
    bench = Bench(50, policy)
    vanished(bench, 2)
    ada, backfill = bench.client(), bench.backfill()
    backfill.is_calling = has_backfill
    bench.wait(DEADLINE)
    assert ada.ask() == ["t2" if is_kept else "t0"]
    if is_kept:
        assert backfill.ask() == ["t0"]
        bench.wait(LENGTH + 15)
        assert ada.ask() == ["t1"]


def test_reliable_hosts_get_second_copies_of_the_longest_silent_hosts_tasks_first():
    bench = Bench(3, Policy.RELIABLE)
    steady = bench.client()
    steady.ask()
    later = bench.client()
    later.ask()
    vanished(bench, 1)
    bench.wait(10)
    later.is_calling = False
    backfill = bench.backfill()
    assert backfill.ask(4) == []
    bench.wait(40)
    assert bench.client().ask() == []
    assert backfill.ask(4) == ["t2", "t1"]
    assert bench.backfill().ask(4) == []
    backfill.finish_all()
    later.ask()
    assert (later.aborted, later.host.lost) == (["t1"], 0)


def test_a_host_that_calls_but_is_behind_has_its_task_copied():
    bench = Bench(1, Policy.RELIABLE)
    bench.client().ask()
    backfill = bench.backfill()
    bench.wait(2 * (LENGTH + 15) + 29)
    assert backfill.ask() == []
    bench.wait(1)
    assert backfill.ask() == ["t0"]


def test_an_idle_worker_takes_a_task_that_it_would_have_finished_by_now():
    bench = Bench(1, pool=1)
    slow = bench.client()
    slow.host.turnaround = 3 * LENGTH
    slow.ask()
    bench.rules.pool_workers = 0
    bench.wait(LENGTH)
    bench.rules.pool_workers = 1
    bench.wait(LENGTH + 59)
    assert bench.handed == []
    bench.wait(1)
    assert bench.handed == ["t0"]


def test_reliability_is_earned_by_five_good_results_and_lost_by_one_failure():
    bench = Bench(7, Policy.RELIABLE)
    vanished(bench, 2)
    ada = bench.client()
    work_through(ada, 4)
    assert ada.ask() == ["t6"]
    bench.wait(40)
    assert ada.ask() == []
    ada.finish_all()
    assert ada.ask() == ["t0"]
    ada.fail("t0")
    assert ada.ask() == []


def test_plain_deadlines_send_no_second_copy_and_hand_nothing_over():
    bench = Bench(1, Policy.DEADLINES, pool=4)
    vanished(bench, 1)
    backfill = bench.backfill()
    bench.wait(DEADLINE - 1)
    assert backfill.ask() == bench.handed == []


def test_the_pool_takes_a_vanished_hosts_tasks_as_many_at_a_time_as_it_has_workers():
    bench = Bench(4, pool=2)
    bench.client().ask()
    vanished(bench, 3)
    bench.wait(30)
    assert bench.handed == []
    bench.wait(10)
    assert bench.handed == ["t1", "t2"]
    assert bench.backfill().ask(4) == ["t3"]
    for task in "t1", "t2":
        bench.schedule.withdraw(task, bench.now)
    bench.clients[-1].is_calling = False
    bench.wait(100)
    assert bench.handed == ["t1", "t2", "t3"]


def test_the_pool_leaves_alone_what_volunteers_are_doing():
    bench = Bench(40, pool=100)
    ada = bench.client()
    while len(bench.accepted) < 32:
        ada.ask(4)
        bench.wait(LENGTH)
        ada.finish_all()
    assert bench.handed == []
    ada.ask(4)
    bench.wait(10)
    assert bench.handed == ["t36", "t37", "t38", "t39"]


def test_a_short_backlog_is_not_the_end_while_tasks_keep_coming():
    bench = Bench(2, pool=4)
    vanished(bench, 1)
    ada, backfill = bench.client(), bench.backfill()
    ada.ask()
    for number in range(50):
        bench.add(f"more{number}")
        assert backfill.ask(4) == [f"more{number}"]
        backfill.finish_all()
        bench.wait(2)
    assert bench.handed == []


def test_a_task_near_its_deadline_is_handed_over_long_before_the_end():
    bench = Bench(1000, pool=2)
    vanished(bench, 1)
    ada = bench.client()
    for _ in range(int(0.8 * DEADLINE / LENGTH)):
        assert bench.handed == []
        ada.finish_all()
        ada.ask()
        bench.wait(LENGTH)
    assert bench.handed == ["t0"]


def test_with_no_volunteer_the_pool_takes_over_after_a_minute_until_one_comes():
    bench = Bench(100, pool=2)
    bench.wait(59)
    assert bench.handed == []
    bench.wait(1)
    bench.schedule.withdraw("t0", bench.now)
    bench.wait(1)
    assert bench.handed == ["t0", "t1", "t2"]
    assert bench.client().ask() == ["t3"]
    bench.schedule.withdraw("t1", bench.now)
    bench.wait(100)
    assert bench.handed == ["t0", "t1", "t2"]


@pytest.mark.parametrize("has_volunteer", [False, True])
def test_a_task_that_comes_to_an_idle_project_waits_only_if_a_host_is_there(has_volunteer):
    bench = Bench(pool=1)
    if has_volunteer:
        bench.client()
    bench.wait(100)
    bench.add("late")
    bench.wait(10)
    assert bench.handed == ([] if has_volunteer else ["late"])


def test_a_reliable_host_gets_only_the_second_copies_that_it_can_start():
    bench = Bench(4, Policy.RELIABLE)
    vanished(bench, 4)
    bench.wait(40)
    assert bench.backfill(cores=2).ask(2, seconds=10 * LENGTH) == ["t0", "t1"]


def test_the_pool_settles_a_quorum_that_one_account_cannot():
    bench = Bench(1, quorum=2, pool=1)
    work_through(bench.client(), 1)
    bench.wait(60)
    assert bench.handed == ["t0"]


def test_volunteers_get_a_task_that_the_pool_is_slow_over():
    bench = Bench(1, pool=1)
    bench.wait(60)
    ada = bench.client()
    assert ada.ask() == []
    bench.wait(2 * LENGTH + 60)
    work_through(ada, 1)
    assert bench.handed == list(bench.accepted) == ["t0"]
