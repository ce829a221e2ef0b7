import time

from kuntur._job.states import JobStatus
from kuntur.classad._ad import Ad
from kuntur.classad._expr import expression
from kuntur.daemons.schedd.unserved import Unserved
from tests.daemons.schedd.bench import Bench

OLD, PLAIN, WITH_S3 = Ad(), *(Ad.of(HasFileTransferPluginMethods=m) for m in ("http", "http,S3"))
S3 = {"WantTransferPluginMethods": '"http,s3"'}


def watch(bench, machines):
    async def passing(constraint):
        return [each for each in machines if expression(constraint).is_true(each)]

    unserved = Unserved(bench.lifecycle, passing)
    bench.queue.observers.append(unserved.notice)
    return unserved


async def test_a_job_is_held_once_there_are_machines_and_none_serves_its_scheme():
    unserved = watch(bench := Bench(), machines := [])
    odd, usual, plain = bench.submit(S3, {"WantTransferPluginMethods": '"http"'}, {})
    await unserved.check(0)
    assert odd.status == JobStatus.IDLE
    machines += [OLD, PLAIN]
    await unserved.check(1)
    assert [job.status for job in (odd, usual, plain)] == [JobStatus.HELD, *[JobStatus.IDLE] * 2]
    assert odd.ad.integer("HoldReasonCode") == 13
    assert "serves URLs of the scheme 's3'" in odd.ad.string("HoldReason")


async def test_machines_that_served_a_scheme_have_time_to_come_back():
    unserved = watch(bench := Bench(), machines := [PLAIN, WITH_S3])
    [job] = bench.submit(S3)
    await unserved.check(0)
    machines.remove(WITH_S3)
    await unserved.check(899)
    assert job.status == JobStatus.IDLE
    await unserved.check(901)
    assert job.status == JobStatus.HELD


async def test_so_do_they_after_the_schedd_restarts():
    [job] = (bench := Bench()).submit(S3)
    unserved = watch(bench, [PLAIN])
    await unserved.check(time.time() + 100)
    assert job.status == JobStatus.IDLE
    await unserved.check(time.time() + 1000)
    assert job.status == JobStatus.HELD
