"""The decisions of `kuntur run`."""

import os
import time

import pytest

from kuntur._cli.run.obstacles import Machines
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


def slot(start="true", **values):
    texts = {
        "Start": start,
        "Fits": "TARGET.RequestCpus <= MY.Cpus",
        "Requirements": "START && (Fits)",
    }
    busy = {"Cpus": 0, "Memory": 0, "TotalSlotCpus": 4, "TotalSlotMemory": 2048, "LoadAvg": 1.0}
    return ad(texts, **busy | values)


def job(requirements="TARGET.Memory >= RequestMemory", **values):
    return ad({"Requirements": requirements}, **{"RequestCpus": 1, "RequestMemory": 128} | values)


def test_a_machine_that_is_only_busy_is_no_obstacle():
    assert Machines([slot(TotalSlotMemory=1), slot()]).obstacle(job(RequestMemory=2048)) is None


@pytest.mark.parametrize(
    ("machine", "waiting", "why"),
    [
        (
            slot(),
            job(RequestMemory=4096),
            "the job's Requirements needs TARGET.Memory >= RequestMemory, "
            "but the machine's Memory is 2048 and the job's RequestMemory is 4096",
        ),
        (slot(), job("HasGPU"), "needs HasGPU, but the machine has no HasGPU"),
        (slot(), job("LoadAvg < 0.5 && false"), "the job's Requirements needs false"),
        (slot(), job(RequestCpus=5), "RequestCpus is 5 and the machine's Cpus is 4"),
        (slot('Owner == "bo"'), job(Owner="al"), """START needs Owner == "bo", but the job's Ow"""),
    ],
)
def test_a_lasting_obstacle_names_the_clause_and_the_values(machine, waiting, why):
    obstacle = Machines([machine]).obstacle(waiting)
    assert why in obstacle.why
    assert not obstacle.may_pass


@pytest.mark.parametrize(
    ("slots", "waiting"),
    [
        ([slot()], job("time() > 99999999999")),
        ([slot(TotalSlotCpus=0), slot("LoadAvg < 0.3")], job()),
        ([], job()),
    ],
)
def test_an_obstacle_that_may_pass(slots, waiting):
    assert Machines(slots).obstacle(waiting).may_pass


def test_the_summary_quotes_stderr_only_if_this_run_wrote_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "err").write_bytes(b"x" * 10_000 + b"\n 10%\r20%\rout of cheese \n\n")
    failed = ad(JobStatus=4, ExitCode=2, Arguments="-n 'a b'", Iwd=str(tmp_path), Err="err")
    now = time.time()
    assert list(summary(after(failed), now, now + 75.5)) == [
        "Job 7.0 (-n 'a b') exited with code 2",
        "    err: out of cheese",
        "1 of 1 job failed, and 0 succeeded, in 1 min 15 s.",
    ]
    os.utime("err", (0, 0))
    assert "cheese" not in "".join(summary(after(failed), now, now))


def test_a_gpu_that_is_in_use_is_no_obstacle_and_one_of_the_wrong_kind_is_named():
    machine = slot(MachineResources="Cpus GPUs", AssignedGPUs="GPU-a", GPUs_GPU_a={"Mb": 16})
    machine.set_text("AvailableGPUs", "{}")

    def obstacle(least):
        waiting = job("countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= 1", Least=least)
        waiting.set_text("RequireGPUs", "Mb >= Least")
        return Machines([machine]).obstacle(waiting)

    assert obstacle(16) is None
    facts = "but the machine's AvailableGPUs is { [ Mb = 16 ] } and the job's Least is 17"
    assert obstacle(17).why.endswith(facts)


@pytest.mark.parametrize("published", [{}, {"Mood": "here"}])
def test_what_a_cron_script_publishes_may_change(published):
    machine = slot(CronAttributes=" ".join(published), **published)
    machine.set_text("Requirements", 'Mood == "away"')
    assert Machines([machine]).obstacle(job()).may_pass
