from itertools import pairwise

import pytest

from tests.glidein.fakes import World


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


def gaps(times):
    return [later - earlier for earlier, later in pairwise(times)]


def test_pending_and_starting_pilots_count_against_the_need(world):
    world.idle_jobs = 12
    for move in (lambda: None, lambda: world.start(1), lambda: world.join(2)):
        move()
        world.run(400)
        assert [*world.queue] == [1, 2, 3]


def test_pilots_come_in_batches_up_to_the_maximum(tmp_path):
    world = World(tmp_path, most=45)
    world.idle_jobs = 10_000
    world.run(60)
    assert [world.submits.count(time) for time in sorted({*world.submits})] == [20, 20, 5]
    world.join(1)
    world.run(60)
    assert len(world.queue) == 45


def test_a_job_that_is_idle_for_a_moment_brings_no_pilot(world):
    world.run(20)
    world.idle_jobs = 1
    world.run(2)
    world.idle_jobs = 0
    world.run(60)
    assert not world.submits


def test_the_newest_pending_pilots_are_cancelled_once_unneeded_for_the_idle_time(world):
    world.idle_jobs = 16
    world.run(20)
    world.idle_jobs = 4
    world.run(290)
    assert len(world.queue) == 4
    world.start(4)
    world.idle_jobs = 8
    world.run(30)
    assert [*world.queue] == [1, 4]


def test_slurm_is_asked_seldom(world):
    world.run(600)
    assert len(world.looks) == 1
    world.idle_jobs = 4
    world.run(300)
    assert gaps(world.looks[1:]) == [10, 60, 60, 60, 60]


def test_a_pilot_of_the_minimum_is_kept_until_its_successor_has_joined(tmp_path):
    world = World(tmp_path, least=1)
    world.run(20)
    world.join(1)
    world.run(2800)
    assert ([*world.queue], world.kept) == ([1], {1})
    world.run(200)
    assert ([*world.queue], world.kept) == ([1, 2], {1, 2})
    world.join(2)
    world.run(20)
    assert ([*world.queue], world.kept) == ([1, 2], {2})
    world.now += 900
    assert not world.kept


def test_a_successor_finds_its_pilots_and_keeps_the_same_ones(tmp_path):
    world = World(tmp_path, least=1)
    world.idle_jobs = 12
    world.run(20)
    world.join(2)
    world.run(20)
    world.join(1)
    world.restart()
    world.run(100)
    assert (len(world.submits), world.kept) == (3, {2})


def test_stopping_cancels_only_pending_pilots_and_spares_the_invitation_of_one_starting(world):
    world.idle_jobs = 12
    world.run(20)
    world.start(2)
    world.controller.stop(world.now)
    assert ([*world.queue], world.invitations) == ([2], 1)
    world.join(2)
    world.controller.stop(world.now)
    assert (world.grants, world.invitations) == ({2}, 0)


def test_a_pilot_that_leaves_loses_its_grant_and_its_log(world):
    world.idle_jobs = 8
    world.run(20)
    world.join(1)
    world.join(2)
    world.run(20)
    world.end(1)
    world.run(12)
    assert (world.grants, world.folder.logged(), world.saying("next try")) == ({2}, set(), [])


def test_the_invitation_is_renewed_daily(world):
    world.now += 86400
    world.run(10)
    assert world.invitations == 2


def test_an_outage_of_the_pool_is_told_once_and_costs_no_pilot(tmp_path):
    world = World(tmp_path, least=1)
    world.idle_jobs = 12
    world.run(20)
    world.faults["pool"], world.idle_jobs = "no pool is running", 0
    world.run(2000)
    assert world.kept == {1}
    world.faults.clear()
    world.run(20)
    world.idle_jobs = 12
    world.run(400)
    assert ([*world.queue], len(world.saying("no pool is running"))) == ([1, 2, 3], 1)


def test_nothing_is_submitted_while_squeue_fails(world):
    world.faults["squeue"], world.idle_jobs = "Socket timed out", 4
    world.run(220)
    assert (world.submits, gaps(world.looks)) == ([], [30, 60, 120])
    assert world.saying("Socket timed out")
    world.faults.clear()
    world.run(240)
    assert [*world.queue] == [1]


def test_a_refusal_is_told_and_tried_again_ever_more_slowly(world):
    world.faults["sbatch"], world.idle_jobs = "invalid partition", 4
    world.run(2200)
    assert gaps(world.submits) == [30, 60, 120, 240, 480, 600, 600]
    assert len(world.saying("Slurm refused a pilot: invalid partition")) == 8


@pytest.mark.parametrize(("words", "told"), [("no route", "  no route"), ("", "XDG_STATE_HOME")])
def test_after_pilots_die_one_is_tried_at_a_time_until_one_joins(world, words, told):
    world.idle_jobs = 40
    for _ in range(100):
        world.run(4)
        for pilot in [*world.queue]:
            world.end(pilot, words)
    assert gaps(world.submits[9:]) == [40, 70, 130]
    assert len(world.saying(told)) == 4
    world.run(100)
    world.join(*world.queue)
    world.run(20)
    assert len(world.queue) == 10
