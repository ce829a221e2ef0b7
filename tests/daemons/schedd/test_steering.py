import pytest

from kuntur._job.states import HoldCode, JobStatus
from kuntur.daemons.schedd.actions import Action
from kuntur.daemons.schedd.steering import AVOIDED
from kuntur.v1.execution_pb2 import Ended
from tests.daemons.schedd.bench import Bench, Startd

RETRIED = {"OnExitRemove": "ExitCode =?= 0"}


def avoided(bench, job):
    return bench.steering.avoided(bench.shapes.of(job))


@pytest.mark.parametrize(
    ("end", "seconds", "avoids"),
    [
        ({"exit": {"code": 1}}, 9, True),
        ({"exit": {"signal": 4}}, 0, True),
        ({"hold": {"code": HoldCode.TRANSFER_OUTPUT_ERROR}, "exit": {"code": 0}}, 0, True),
        ({"interruption": "the disk is full", "by_accident": True}, 0, True),
        ({"exit": {"code": 1}}, 10, False),
        ({"exit": {"code": 7}}, 0, False),
        ({"hold": {"code": HoldCode.STARTD_HELD_JOB}}, 0, False),
        ({"interruption": "the owner is back"}, 0, False),
    ],
)
def test_a_job_avoids_the_machine_that_failed_it_quickly_for_a_while(end, seconds, avoids):
    bench = Bench()
    node, [job] = Startd(bench), bench.submit(JobSuccessExitCode=7, **RETRIED)
    attempt = node.run(job)
    bench.pass_time(seconds)
    node.report(ended=Ended(attempt=attempt, open_claim="claim", **end))
    if job.status is JobStatus.HELD:
        bench.act(job, Action.RELEASE)
    else:
        assert ("activate" in node.take()) != avoids
    assert job.ad.string("AvoidStartds") == ("node" if avoids else "")
    if avoids:
        assert avoided(bench, job) == ["node"]
        Bench(bench.queue).pass_time(300)
        assert avoided(bench, job) == []


def test_a_job_that_has_failed_everywhere_begins_the_round_again():
    bench = Bench()
    nodes, [job] = [Startd(bench, name=name) for name in "ab"], bench.submit(**RETRIED)
    for node, expected in zip(nodes * 2, (["a"], ["a", "b"], ["a"], ["a", "b"]), strict=True):
        node.exit(node.run(job), 1)
        assert avoided(bench, job) == expected


def test_nothing_is_avoided_when_the_knob_is_zero():
    bench = Bench(BLACK_HOLE_SECONDS="0")
    node, [job] = Startd(bench), bench.submit(**RETRIED)
    for _ in range(9):
        node.exit(node.run(job), 1)
        assert avoided(bench, job) == []


def suspect():
    bench = Bench()
    node, jobs = Startd(bench), bench.submit(*[{}] * 100)
    for job in jobs[:4]:
        node.exit(node.run(job), 1)
    assert avoided(bench, jobs[4]) == ["node"]
    return bench, node, jobs


def test_a_suspects_offer_is_taken_only_if_no_other_machine_would_do():
    bench, node, jobs = suspect()
    node.offer(jobs[4], last_resort=False)
    assert node.take()["release"].release.reason == AVOIDED
    node.run(jobs[4], last_resort=True)
    assert avoided(bench, jobs[5]) == []


def test_a_machine_that_loses_ten_rounds_is_told_to_rest():
    bench, bad, jobs = suspect()
    good, started = Startd(bench, name="good"), []
    [shape] = bench.all_shapes()
    while not any(order.HasField("rest") for order in bad.orders):
        node = good if bench.steering.avoided(shape) else bad
        node.offer(shape.first())
        attempt = node.take()["activate"].activate.attempt
        node.exit(attempt, int(node is bad))
        started.append(attempt.proc)
    rest = bad.take()["rest"].rest
    assert (rest.user, rest.reason.endswith("exited with code 1")) == ("ada@here", True)
    assert (len(started), started == sorted(started)) == (30, False)
    assert sum(job.ad.integer("ExitCode") for job in jobs) == 14


def test_a_probe_that_is_removed_by_force_is_replaced():
    bench, node, jobs = suspect()
    [shape] = bench.all_shapes()
    bench.pass_time(1)
    node.offer(jobs[4])
    [probe] = node.host.jobs.values()
    assert bench.steering.avoided(shape) == ["node"]
    for action in (Action.REMOVE, Action.FORCE_REMOVE):
        bench.act(probe, action)
    bench.pass_time(2)
    assert bench.steering.avoided(shape) == []


@pytest.mark.parametrize(("flaky", "failures"), [(False, 8), (True, 14)])
def test_retries_that_succeed_elsewhere_hasten_the_rest_unless_jobs_fail_there_too(flaky, failures):
    bench = Bench()
    bad, good = Startd(bench, name="bad"), Startd(bench, name="good")
    first, *jobs = bench.submit(*[{}] * 100, **RETRIED)
    shape, failed = bench.shapes.of(first), 0
    good.exit(good.run(first), int(flaky))
    while not any(order.HasField("rest") for order in bad.orders):
        node = good if bench.steering.avoided(shape) else bad
        node.offer(shape.first())
        attempt = node.take()["activate"].activate.attempt
        node.exit(attempt, int(node is bad))
        if node is bad:
            failed += 1
            good.exit(good.run(jobs[attempt.proc - 1]))
    assert failed == failures
