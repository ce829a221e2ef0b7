"""The decisions of `kuntur run`."""

import os
import time

import pytest

from kuntur._cli.run.sizing import Sizing
from kuntur._cli.run.summary import summary
from kuntur._client.tally import MOST_HOLDS, RELEASE_SECONDS, State, Tally
from kuntur._job.states import JobId
from kuntur.classad._ad import Ad
from kuntur.classad._expr import expression

JOB = JobId(7, 0)


def ad(texts=(), **values):
    made = Ad(texts)
    made.update(**values)
    return made


def held(release="false", **values):
    values = {"HoldReasonCode": 3, "NumHolds": 1, "EnteredCurrentStatus": int(time.time())} | values
    return ad({"PeriodicRelease": release}, JobStatus=5, HoldReason="why", **values)


def after(*updates, total=1, site_release=None):
    tally = Tally(total, site_release)
    for job in updates:
        tally.update(JOB, job, now=0)
    return tally


@pytest.mark.parametrize(
    ("job", "what"),
    [
        (ad(JobStatus=4, ExitCode=0), None),
        (ad(JobStatus=4, ExitCode=3, JobSuccessExitCode=3), None),
        (ad(JobStatus=4, ExitCode=3), "exited with code 3"),
        (ad(JobStatus=4, ExitBySignal=True, ExitSignal=9), "was killed by signal 9 (SIGKILL)"),
        (ad(JobStatus=3, RemoveReason="too slow"), "was removed: too slow"),
        (held(), "was held: why"),
        (held("true", HoldReasonCode=1), "was held: why"),
        (held("NumHolds < 3 && time() - EnteredCurrentStatus > 5", NumHolds=3), "was held: why"),
        (held("time() - EnteredCurrentStatus > 86400"), "was held: why"),
        (ad(JobStatus=1, NumHolds=MOST_HOLDS, LastHoldReason="why"), "was held 10 times: why"),
    ],
)
def test_endings(job, what):
    tally = after(job)
    assert tally.ended == 1
    assert [failure.what for failure in tally.failures.values()] == ([what] if what else [])


@pytest.mark.parametrize(
    "tally",
    [
        lambda: after(held("NumHolds < 3")),
        lambda: after(held("CurrentTime - EnteredCurrentStatus > 300")),
        lambda: after(held(), site_release=expression("HoldReasonCode == 3")),
    ],
)
def test_a_job_that_will_be_released_is_waited_for_but_not_for_ever(tally):
    tally = tally()
    tally.give_up_on_holds(RELEASE_SECONDS - 1)
    assert (tally.ended, tally.counts[State.HELD]) == (0, 1)
    tally.give_up_on_holds(RELEASE_SECONDS)
    assert tally.failures[JOB].is_queued


def test_each_hold_gets_its_own_wait_but_a_repeated_listing_does_not():
    tally = after(held("true"))
    tally.update(JOB, held("true", NumHolds=2), now=100)
    tally.update(JOB, held("true", NumHolds=2), now=200)
    tally.give_up_on_holds(RELEASE_SECONDS + 99)
    assert tally.ended == 0
    tally.give_up_on_holds(RELEASE_SECONDS + 100)
    assert tally.ended == 1


def test_a_release_undoes_a_failure_and_a_late_removal_does_not_undo_a_success():
    assert after(held(), ad(JobStatus=1)).ended == 0
    assert after(held(), ad(JobStatus=4, ExitCode=0), ad(JobStatus=3)).failures == {}


def test_jobs_that_are_kept_out_of_the_queue_by_a_held_one_are_not_waited_for():
    assert after(held(), total=3).is_jammed
    assert not after(ad(JobStatus=4, ExitCode=1), total=3).is_jammed


def test_the_summary_quotes_stderr_only_if_this_run_wrote_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "err").write_bytes(b"x" * 10_000 + b"\n 10%\r20%\rout of cheese \n\n")
    failed = ad(JobStatus=4, ExitCode=2, Arguments="-n 'a b'", Iwd=str(tmp_path), Err="err")
    now = time.time()
    assert list(summary(after(failed), Sizing([]), now, now + 75.5)) == [
        "Job 7.0 (-n 'a b') exited with code 2",
        "    err: out of cheese",
        "1 of 1 job failed, and 0 succeeded, in 1 min 15 s.",
    ]
    os.utime("err", (0, 0))
    assert "cheese" not in "".join(summary(after(failed), Sizing([]), now, now))
