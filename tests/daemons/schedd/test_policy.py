import pytest

from kuntur._job.events import EventCode as Code
from kuntur._job.states import HoldCode, JobStatus
from kuntur.daemons.schedd import policy
from kuntur.daemons.schedd.actions import Action
from tests.daemons.ads import job_ad
from tests.daemons.schedd.bench import SETTINGS, Bench, Startd, settings

IDLE, RUNNING, HELD = JobStatus.IDLE, JobStatus.RUNNING, JobStatus.HELD


def test_retries_end_with_one_terminate_event():
    bench = Bench()
    [job] = bench.submit(OnExitRemove="NumJobCompletions > 2 || ExitCode =?= 0")
    startd = Startd(bench)
    for _ in range(3):
        startd.exit(startd.run(job), code=1)
    assert job.gone
    assert bench.events() == [0, 1, 4, 1, 4, 1, 5]


def test_on_exit_hold_gives_its_reason_and_subcode():
    bench = Bench()
    [job] = bench.submit(
        OnExitHold="ExitCode != 0", OnExitHoldReason='strcat("got ", ExitCode)', OnExitHoldSubCode=7
    )
    startd = Startd(bench)
    startd.exit(startd.run(job), code=3)
    hold = [job.ad.evaluate(f"HoldReason{part}") for part in ("", "Code", "SubCode")]
    assert (job.status, hold) == (HELD, ["got 3", HoldCode.JOB_POLICY, 7])
    bench.act(job, Action.RELEASE)
    assert ("HoldReason" in job.ad, job.ad.string("LastHoldReason")) == (False, "got 3")


def test_a_job_submitted_on_hold_loses_its_reason_when_released():
    bench = Bench()
    [job] = bench.submit(JobStatus=5, HoldReason='"submitted on hold"')
    bench.act(job, Action.RELEASE)
    assert (job.is_runnable, "HoldReason" in job.ad) == (True, False)


def test_leave_in_queue_keeps_a_job_until_it_is_forced_out():
    bench = Bench()
    [job] = bench.submit(LeaveJobInQueue="true")
    startd = Startd(bench)
    startd.exit(startd.run(job))
    assert (job.status, job.gone) == (JobStatus.COMPLETED, False)
    assert bench.act(job, Action.REMOVE) and not job.gone
    assert bench.act(job, Action.FORCE_REMOVE) and job.gone
    assert bench.events() == [Code.SUBMIT, Code.EXECUTE, Code.JOB_TERMINATED]


@pytest.mark.parametrize(
    ("texts", "status", "now", "expected"),
    [
        ({"PeriodicHold": "true"}, IDLE, 0, (Action.HOLD, 3)),
        ({"PeriodicHold": "undefined"}, IDLE, 0, None),
        ({"PeriodicHold": "true"}, HELD, 0, None),
        ({"PeriodicRelease": "true", "HoldReasonCode": 3}, HELD, 0, (Action.RELEASE, 3)),
        ({"PeriodicRelease": "true", "HoldReasonCode": 1}, HELD, 0, None),
        ({"PeriodicRemove": "true"}, HELD, 0, (Action.REMOVE, 3)),
        ({"PeriodicVacate": "true"}, IDLE, 0, None),
        ({"PeriodicVacate": "true"}, RUNNING, 0, (Action.VACATE, 3)),
        ({"PeriodicRemove": "RemoteWallClockTime > 60"}, RUNNING, 150, None),
        ({"PeriodicRemove": "RemoteWallClockTime > 60"}, RUNNING, 151, (Action.REMOVE, 3)),
        ({"AllowedJobDuration": 20}, RUNNING, 120, None),
        ({"AllowedJobDuration": 20}, RUNNING, 121, (Action.HOLD, 46)),
        ({"AllowedExecuteDuration": 20}, RUNNING, 121, None),
        ({"AllowedExecuteDuration": 20}, RUNNING, 126, (Action.HOLD, 47)),
    ],
)
def test_periodic_expressions(texts, status, now, expected):
    times = {"JobCurrentStartDate": 100, "JobCurrentStartExecutingDate": 105}
    job = job_ad(RemoteWallClockTime=10, **times, **texts)
    verdict = policy.periodic(job, status, SETTINGS, now)
    assert (verdict and (verdict.action, verdict.code)) == expected


def test_the_sites_expressions_apply_to_every_job():
    site = settings(SYSTEM_PERIODIC_HOLD="RequestCpus > 8", SYSTEM_PERIODIC_HOLD_SUBCODE="4")
    assert policy.periodic(job_ad(), IDLE, site, 0) is None
    assert policy.periodic(job_ad(RequestCpus=9), IDLE, site, 0) == (
        Action.HOLD,
        "The system macro SYSTEM_PERIODIC_HOLD expression 'RequestCpus > 8' evaluated to TRUE",
        HoldCode.SYSTEM_POLICY,
        4,
    )


@pytest.mark.parametrize(
    ("limit", "while_running"),
    [("JobMaterializeLimit", [0, 1]), ("JobMaterializeMaxIdle", [0, 1, 2])],
)
def test_a_limit_lets_jobs_into_the_queue_a_few_at_a_time(limit, while_running):
    bench = Bench()
    jobs = bench.submit(*[{}] * 5, **{limit: 2})
    startd = Startd(bench)
    attempt = startd.run(jobs[0])
    assert [job.id.proc for job in bench.queue] == while_running
    startd.exit(attempt)
    assert [job.id.proc for job in bench.queue] == [1, 2]
    for job in jobs[1:]:
        assert bench.act(job, Action.REMOVE)
    assert (bench.queue.clusters, bench.events().count(Code.SUBMIT)) == ({}, 5)
