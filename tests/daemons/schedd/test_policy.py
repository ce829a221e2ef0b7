import pytest

from kuntur._errors import KunturError
from kuntur._job.events import EventCode as Code
from kuntur._job.states import HoldCode, JobStatus
from kuntur.daemons.schedd.actions import Action
from kuntur.daemons.schedd.policy import SitePolicy
from tests.daemons.ads import BOMB, job_ad
from tests.daemons.schedd.bench import Bench, Startd, configured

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
    verdict = SitePolicy(*configured()).periodic(job, status, now)
    assert (verdict and (verdict.action, verdict.code)) == expected


def test_the_sites_expressions_apply_to_every_job():
    site = SitePolicy(
        *configured(SYSTEM_PERIODIC_HOLD="RequestCpus > 8", SYSTEM_PERIODIC_HOLD_SUBCODE="4")
    )
    assert site.periodic(job_ad(), IDLE, 0) is None
    assert site.periodic(job_ad(RequestCpus=9), IDLE, 0) == (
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


def test_named_rules_follow_the_plain_one():
    knobs = {
        "SYSTEM_PERIODIC_HOLD_NAMES": "Wide, Unset",
        "SYSTEM_PERIODIC_HOLD_Wide": "RequestCpus > 8",
        "SYSTEM_PERIODIC_HOLD_Wide_REASON": '"too wide"',
    }
    assert (
        SitePolicy(*configured(**knobs)).periodic(job_ad(RequestCpus=9), IDLE, 0)[1] == "too wide"
    )


def test_submit_requirements_refuse_or_warn():
    knobs = {
        "SUBMIT_REQUIREMENT_NAMES": "Narrow Small",
        "SUBMIT_REQUIREMENT_Narrow": "TARGET.RequestCpus <= 8",
        "SUBMIT_REQUIREMENT_Small": "RequestMemory < 1000",
        "SUBMIT_REQUIREMENT_Small_REASON": 'strcat(RequestMemory, " MB may wait")',
        "SUBMIT_REQUIREMENT_Small_IS_WARNING": "True",
    }
    site = SitePolicy(*configured(**knobs))
    assert list(site.check_submit(job_ad())) == []
    assert list(site.check_submit(job_ad(RequestMemory=2000))) == ["2000 MB may wait"]
    for cpus in (9, "undefined"):
        with pytest.raises(KunturError, match=r"Narrow is not met; .* TARGET.RequestCpus <= 8"):
            list(site.check_submit(job_ad(RequestCpus=cpus)))


def test_a_submit_requirement_that_does_not_parse_is_named():
    with pytest.raises(KunturError, match="_CONDOR_SUBMIT_REQUIREMENT_A: "):
        configured(SUBMIT_REQUIREMENT_NAMES="A", SUBMIT_REQUIREMENT_A="1 +")


def test_a_costly_periodic_expression_is_evaluated_once():
    site, job = SitePolicy(*configured()), job_ad(PeriodicRemove="B0", Fuse=1, **BOMB)
    verdict = site.periodic(job, IDLE, 0)
    assert (verdict.action, verdict.code) == (Action.HOLD, HoldCode.JOB_POLICY_UNDEFINED)
    job.update(HoldReasonCode=int(verdict.code), PeriodicRelease=True)
    assert site.periodic(job, HELD, 0) is None
