from kuntur._job.waiting import Cause, Wait
from kuntur.daemons.schedd.actions import Action
from tests.daemons.schedd.bench import Bench, Startd


def wait_of(bench, job):
    return Wait.from_ad(bench.waits.explained(job))


def test_an_idle_job_shows_its_shapes_verdict_and_keeps_none_of_it():
    bench = Bench(time=3)
    job, alike, held, other = bench.submit({}, {}, {"JobStatus": 5}, {"RequestCpus": 2})
    assert wait_of(bench, job)[::2] == (Cause.NO_NEGOTIATOR, 3)
    bench.guide()
    bench.judge(job, Cause.QUOTA)
    verdict = Wait(Cause.QUOTA, "a verdict", 7)
    assert [wait_of(bench, each) for each in (alike, held, other)] == [verdict, None, None]
    assert "IdleCause" not in alike.ad
    bench.judge(job, None)
    assert wait_of(bench, job) is None


def test_the_schedds_own_causes_come_first():
    bench = Bench(MAX_JOBS_RUNNING="1")
    running, capped, local = bench.submit({}, {}, {"JobUniverse": 12})
    bench.guide()
    bench.judge(capped, Cause.BUSY)
    Startd(bench).run(running)
    causes = [wait_of(bench, job).cause for job in (capped, local)]
    assert (causes, wait_of(bench, running)) == ([Cause.SCHEDD_CAP, Cause.LOCAL], None)
    bench.act(running, Action.VACATE)
    assert wait_of(bench, running)[:2] == (Cause.PAUSED, "its previous run is still being stopped")


def test_a_job_that_rests_gives_the_last_reason():
    bench = Bench()
    [job] = bench.submit()
    startd = Startd(bench)
    for _ in range(2):
        startd.offer(job)
        startd.evicted(startd.take()["activate"].activate.attempt)
    assert wait_of(bench, job)[:2] == (
        Cause.PAUSED,
        "it is resting after 2 failed starts, the last because it was stopped",
    )


def test_a_cap_is_not_blamed_for_a_job_that_no_machine_could_run():
    bench = Bench(MAX_JOBS_RUNNING="1")
    running, hopeless = bench.submit({}, {"RequestCpus": 99})
    bench.guide()
    bench.judge(hopeless, Cause.UNMATCHABLE)
    Startd(bench).run(running)
    assert wait_of(bench, hopeless).cause is Cause.UNMATCHABLE
