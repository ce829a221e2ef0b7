"""What the schedd does with a job that its machine stopped for want of memory."""

import pytest

from kuntur._errors import KunturError
from kuntur._job.events import EventCode as Code
from kuntur._job.states import HoldCode, JobStatus, Outgrown
from kuntur._job.submit_lines import Line, recorded
from kuntur.classad._values import literal
from kuntur.daemons.schedd.actions import Action, Verdict
from kuntur.daemons.schedd.lifecycle import MAX_FALSE_STARTS
from kuntur.daemons.schedd.policy import SitePolicy
from kuntur.daemons.schedd.store import Batch, Store
from kuntur.v1.execution_pb2 import Ended, Progress, Usage
from tests.daemons.ads import job_ad
from tests.daemons.schedd.bench import Bench, Startd, configured

DEFAULT_REQUEST = "ifThenElse(MemoryUsage =!= undefined, MemoryUsage, 128)"


def laddered(bench, rungs="{ 256,512 }", **texts):
    ad = job_ad(RetryRequestMemory=rungs)
    lines = literal(recorded([Line("retry_request_memory", "job.sub:4")], ad))
    [job] = bench.submit(RetryRequestMemory=rungs, SubmitLines=lines, **texts)
    return job


def outgrow(startd, job, peak, subcode=Outgrown.MEMORY):
    hold = Ended.Hold(code=HoldCode.JOB_OUT_OF_RESOURCES, subcode=subcode, reason="Too big")
    usage = Usage(peak_memory_kb=peak * 1024)
    startd.report(ended=Ended(attempt=startd.run(job), hold=hold, usage=usage))


def standing(job):
    return job.status, job.ad.integer("RequestMemory")


def log(bench):
    return bench.queue.take_changes().events["ada", "/log"]


def memory_row(event):
    """Used, requested and allocated."""
    return [int(word) for word in event.partition("Memory (MB)")[2].split()[1:4]]


@pytest.mark.parametrize("first", ["128", DEFAULT_REQUEST])
def test_a_job_climbs_and_is_held_past_the_top(first):
    bench = Bench()
    job, startd = laddered(bench, RequestMemory=first), Startd(bench)
    outgrow(startd, job, 130)
    assert standing(job) == (JobStatus.IDLE, 256)
    *_, evicted = log(bench)
    assert (
        "Reason: The job outgrew its request for 128 MB of memory, at a peak of 130 MB, "
        "and will run again with 256 MB (retry_request_memory at job.sub:4)\n"
    ) in evicted
    assert memory_row(evicted) == [130, 128, 128]
    outgrow(startd, job, 256)
    assert standing(job) == (JobStatus.IDLE, 512)
    assert bench.events() == [Code.EXECUTE, Code.JOB_EVICTED]
    assert (job.ad.integer("NumHolds"), job.ad.integer("NumJobCompletions")) == (0, 0)

    outgrow(startd, job, 512)
    assert standing(job) == (JobStatus.HELD, 512)
    assert [job.ad.evaluate(f"HoldReason{part}") for part in ("", "Code", "SubCode")] == [
        "retry_request_memory at job.sub:4 is used up: Too big",
        34,
        102,
    ]


def test_a_climb_outlasts_the_schedd(tmp_path):
    store = Store(tmp_path / "queue.sqlite")
    bench = Bench(store.load()[0])
    outgrow(Startd(bench), bench.submit(NextRequestMemory="RequestMemory + 200")[0], 128)
    store.commit(Batch(bench.queue.take_changes(), bench.queue.next_cluster), (), [])
    bench = Bench(store.load()[0])
    store.close()
    [job] = bench.queue
    assert standing(job) == (JobStatus.IDLE, 300)
    outgrow(Startd(bench), job, 384)
    assert standing(job) == (JobStatus.HELD, 300)


@pytest.mark.parametrize("ladder", [{}, {"RetryRequestMemory": "{ 256 }"}])
def test_a_held_job_runs_with_the_request_that_it_is_edited_to(ladder):
    bench = Bench()
    [job], startd = bench.submit(**ladder), Startd(bench)
    outgrow(startd, job, 300)
    assert standing(job) == (JobStatus.HELD, 100)
    bench.edit(job, RequestMemory="1024")
    bench.act(job, Action.RELEASE)
    startd.exit(startd.run(job))
    assert (job.status, job.ad.integer("MemoryProvisioned")) == (JobStatus.COMPLETED, 1024)


@pytest.mark.parametrize(
    ("subcode", "rungs"),
    [(Outgrown.DISK, "{ 256 }"), (Outgrown.PROCESSES, "{ 256 }"), (Outgrown.MEMORY, '{ "a",-1 }')],
)
def test_other_holds_and_broken_ladders_raise_nothing(subcode, rungs):
    bench = Bench()
    outgrow(Startd(bench), job := laddered(bench, rungs), 50, subcode)
    assert standing(job) == (JobStatus.HELD, 100)


def test_a_sites_own_memory_policy_makes_a_job_climb():
    bench = Bench()
    job, startd = laddered(bench), Startd(bench)
    attempt = startd.run(job)
    startd.report(progress=Progress(attempt=attempt, usage=Usage(peak_memory_kb=300 * 1024)))
    bench.lifecycle.act(job, Verdict(Action.HOLD, "too big", HoldCode.SYSTEM_POLICY, 102), 0)
    assert startd.take()["stop"].stop.fast
    startd.evicted(attempt)
    assert (job.is_runnable, job.ad.integer("RequestMemory")) == (True, 512)


def test_a_ladder_cannot_lead_past_what_the_site_allows():
    knobs = {"SUBMIT_REQUIREMENT_NAMES": "Small", "SUBMIT_REQUIREMENT_Small": "RequestMemory < 999"}
    site = SitePolicy(*configured(**knobs))
    assert list(site.check_submit(job_ad(RetryRequestMemory="{ 256,512 }"))) == []
    with pytest.raises(KunturError, match="when a retry raises the request to 2048 MB, "):
        list(
            site.check_submit(job_ad(NextRequestMemory="RequestMemory + 1", MaxRequestMemory=2048))
        )


def test_a_job_that_outgrows_its_slot_is_no_sign_of_a_bad_machine():
    bench = Bench()
    outgrow(Startd(bench), job := laddered(bench), 128)
    assert "AvoidStartds" not in job.ad


def test_an_innocent_job_loses_no_retry_and_climbs_no_rung():
    bench = Bench()
    job = laddered(
        bench, OnExitRemove="NumJobCompletions > 1 || ExitCode =?= 0", OnExitHold="ExitBySignal"
    )
    startd = Startd(bench)
    for _ in range(MAX_FALSE_STARTS + 1):
        startd.report(ended=Ended(attempt=startd.run(job), interruption="the machine ran short"))
        assert (job.is_runnable, job.false_starts, standing(job)[1]) == (True, 0, 100)
    startd.exit(startd.run(job), code=1)
    assert job.is_runnable
    startd.exit(startd.run(job), code=1)
    assert job.status is JobStatus.COMPLETED


def test_a_job_that_is_killed_again_and_again_waits_longer_and_is_never_held():
    bench, rests = Bench(), []
    [job], startd = bench.submit(), Startd(bench)
    for seconds in [1] * 12 + [400, 1]:
        killed = {
            "interruption": "short",
            "by_accident": True,
            "usage": Usage(wall_seconds=seconds),
        }
        startd.report(ended=Ended(attempt=startd.run(job), **killed))
        rests.append(job.rest)
        while not job.is_runnable:
            assert job.status is JobStatus.IDLE
            bench.lifecycle.pass_a_second()
    assert rests == [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300, 0, 0]


@pytest.mark.parametrize(("formula", "asked"), [(DEFAULT_REQUEST, 128), ("99 + NumJobStarts", 99)])
def test_the_terminate_event_gives_the_request_that_the_run_had(formula, asked):
    bench = Bench()
    [job], startd = bench.submit(RequestMemory=formula), Startd(bench)
    usage = Usage(peak_memory_kb=7 * 1024)
    startd.report(ended=Ended(attempt=startd.run(job), exit=Ended.Exit(code=0), usage=usage))
    assert memory_row(log(bench)[-1]) == [7, asked, 128]
