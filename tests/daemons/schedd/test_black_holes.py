from itertools import count
from random import Random

import pytest

from kuntur.daemons.schedd import black_holes
from kuntur.daemons.schedd.black_holes import BlackHoles, Outcome
from tests.daemons.schedd.sweeps import PATTERNS, QUICK, REST, Sweep, sweep

TWO = {"bad": 4, "good": 4}


def hole(seconds, broken=lambda row: False, since=0, until=float("inf")):
    def fate(row, node, now):
        fails = broken(row) or (node == "bad" and since <= now < until)
        return (0.05, False) if fails else (seconds, True)

    return fate


@pytest.mark.parametrize("pattern", PATTERNS)
def test_broken_rows_never_rest_a_machine_and_all_are_run(pattern):
    sweeps = [sweep(seed, pattern).run() for seed in range(15)]
    assert [each.rests for each in sweeps] == [[]] * 15
    assert all(sorted(each.started) == list(range(400)) for each in sweeps)
    assert sum(each.trials for each in sweeps) > 10


def test_a_sound_machine_loses_one_round_in_five_when_half_the_rows_are_broken(monkeypatch):
    monkeypatch.setattr(black_holes, "ROUNDS", 1)
    random, rests, jobs = Random(0), [], count()

    def run(node, outcome):
        holes.note_start(job := next(jobs), "shape", node, 0)
        holes.note_end(job, outcome, 0)

    for _ in range(2000):
        holes = BlackHoles(QUICK, random.randrange, lambda _: None, lambda *_: rests.append(1))
        before = len(rests)
        while not holes.avoided("shape"):
            run("sound", Outcome.FAILURE)
        while holes.is_experiment("shape", "sound") and len(rests) == before:
            node = f"other{next(jobs)}" if holes.avoided("shape") else "sound"
            run(node, random.choice([Outcome.SUCCESS, Outcome.FAILURE]))
    assert len(rests) / 2000 == pytest.approx(1 / 5, abs=0.025)


@pytest.mark.parametrize("seconds", [3, 600])
def test_a_black_hole_is_rested_before_it_has_failed_many_jobs(seconds):
    for seed in range(10):
        done = sweep(seed, hole=True, seconds=seconds, rows=5000).run(rests=1)
        assert (done.rests, done.failures["node0"] < 50) == (["node0"], True), seed


def test_a_black_hole_is_found_though_a_third_of_the_rows_are_broken_too():
    for seed in range(10):
        done = Sweep(seed, TWO, 2000, hole(1, lambda row: hash((row, 0.5)) % 3 == 0)).run(rests=1)
        assert done.rests == ["bad"], seed


def test_a_machine_that_breaks_is_not_excused_by_the_jobs_that_it_began_before():
    done = Sweep(0, {"bad": 32, "good": 4}, 2000, hole(60, since=100)).run(rests=1)
    assert (done.rests, done.failures["bad"] < 50) == (["bad"], True)


def test_while_no_other_machine_has_room_a_suspect_gets_only_a_trickle():
    done = Sweep(0, TWO, 1000, hole(10**6)).run(until=6 * 3600)
    assert (done.rests, done.failures["bad"] < 30) == ([], True)


def test_a_rested_machine_is_tried_again_and_works_once_it_is_mended():
    done = Sweep(0, TWO, 5000, hole(5, until=1.5 * REST)).run(until=3 * REST)
    assert (done.rests, done.failures["bad"] < 40) == (["bad", "bad"], True)
    assert (done.holes.avoided("shape"), done.free) == ([], {"bad": 0, "good": 0})


def test_a_pool_of_one_machine_runs_failing_jobs_in_order_and_without_a_pause():
    done = Sweep(0, {"bad": 1}, 300, hole(1)).run()
    assert (done.rests, done.started, done.now < 300 * 0.06) == ([], list(range(300)), True)


def test_a_sound_machine_gets_past_a_broken_range_while_the_other_is_full():
    done = Sweep(0, TWO, 2000, hole(10**6, lambda row: 8 <= row < 200, until=0))
    done.free["bad"] = 5
    assert (done.run(until=600).rests, done.free) == ([], {"bad": 0, "good": 0})


@pytest.mark.parametrize("seconds", [2 * QUICK, 5 * QUICK])
def test_jobs_that_fail_everywhere_but_sooner_on_one_machine_do_not_rest_it(seconds):
    def fate(_row, node, _now):
        return (1 if node == "bad" else seconds), False

    assert Sweep(0, TWO, 300, fate).run().rests == []


def test_an_outage_of_something_that_all_jobs_need_rests_nobody():
    def fate(_row, _node, now):
        return (0.05, False) if 100 < now < 400 else (200, True)

    for seed in range(5):
        assert Sweep(seed, {"bad": 4, "good": 1}, 300, fate).run().rests == []


def test_a_machine_where_the_users_other_jobs_do_well_is_only_avoided():
    done = Sweep(0, TWO, 1000, hole(1)).run(until=1)
    done.holes.note_start(-1, "another shape", "bad", done.now)
    done.holes.note_end(-1, Outcome.SUCCESS, done.now)
    assert (done.run(until=60).rests, done.holes.avoided("shape")) == ([], ["bad"])


@pytest.mark.parametrize(
    ("quick", "outcome", "seconds", "avoided"),
    [
        (10, Outcome.FAILURE, 9, ["node"]),
        (10, Outcome.FAILURE, 10, []),
        (10, Outcome.NONE, 1, []),
        (0, Outcome.FAILURE, 0, []),
    ],
)
def test_only_quick_failures_open_a_trial(quick, outcome, seconds, avoided):
    holes = BlackHoles(quick, lambda n: 0, lambda shape: None, lambda node, rest: None)
    for job in range(4):
        holes.note_start(job, "shape", "node", 0)
        holes.note_end(job, outcome, seconds)
    assert holes.avoided("shape") == avoided
    holes.pass_time(10**5)
    assert holes.avoided("shape") == []
