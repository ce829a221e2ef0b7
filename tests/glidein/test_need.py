import pytest

from kuntur._glidein.need import Estimator, Need, Waiting, lacking_machines
from kuntur._glidein.order import Order
from kuntur.classad._ad import Ad

ORDER = Order(cpus=4, memory=4000, gpus=0, wall_time=3600, idle_time=300)
FITS = 'TARGET.OpSys == "LINUX" && TARGET.Memory >= RequestMemory'


def jobs(count, requirements=FITS, **attributes):
    job = Ad.of(**{"RequestCpus": 1, "RequestMemory": 128, "RequestDisk": 1} | attributes)
    job.set_text("Requirements", requirements)
    return Waiting(job, count)


def slot(free=0, cpus=4, **attributes):
    ad = Ad.of(Machine="node", OpSys="LINUX", GlideinOrder=ORDER.digest, PartitionableSlot=True)
    ad.update(Cpus=free, TotalSlotCpus=cpus, Memory=4000, Disk=10**6, TimeToLive=100)
    ad.set_text("Requirements", "(TARGET.MaxRuntime ?: 0) < MY.TimeToLive")
    ad.update(**attributes)
    return ad


@pytest.mark.parametrize(
    ("waiting", "need"),
    [
        ([], Need(0, 0)),
        ([jobs(9)], Need(3, 0)),
        ([jobs(10**9)], Need(50, 0)),
        ([jobs(3, RequestMemory=4000)], Need(3, 0)),
        ([jobs(3, RequestMemory=1500)], Need(2, 0)),
        ([jobs(2), jobs(2, RequestCpus=3)], Need(2, 0)),
        ([jobs(1), jobs(2, RequestCpus=5), jobs(3, RequestMemory=4001)], Need(1, 5)),
        ([jobs(1, RequestGPUs=1)], Need(0, 1)),
        ([jobs(1, MaxRuntime=3600)], Need(0, 1)),
        ([jobs(1, "TARGET.Memory > 8000 && HasMatlab")], Need(0, 1)),
        ([jobs(1, "HasMatlab")], Need(1, 0)),
    ],
)
def test_jobs_are_packed_into_pilots_of_the_size_asked_for(waiting, need):
    assert Estimator(ORDER).need(waiting, {}, 50) == need


def test_gpus_limit_the_jobs_on_a_pilot():
    assert Estimator(ORDER._replace(gpus=2)).need([jobs(5, RequestGPUs=1)], {}, 50) == Need(3, 0)


def test_room_on_pilots_that_have_joined_is_used_first():
    assert Estimator(ORDER).need([jobs(7)], {1: [slot(free=3)]}, 50) == Need(1, 0)


def test_a_pilot_near_its_end_has_no_room_for_a_long_job_but_a_new_one_would():
    waiting = [jobs(1, MaxRuntime=1000)]
    assert Estimator(ORDER).need(waiting, {1: [slot(free=4)]}, 50) == Need(1, 0)


def test_what_a_pilot_turned_out_to_be_is_remembered():
    estimator = Estimator(ORDER)
    estimator.need([], {1: [slot(cpus=16)]}, 50)
    assert estimator.need([jobs(17), jobs(2, "HasMatlab")], {}, 50) == Need(2, 2)


def test_a_pilot_of_an_earlier_order_says_nothing_of_the_next():
    small = slot(cpus=1, GlideinOrder="other")
    assert Estimator(ORDER).need([jobs(1, RequestCpus=4)], {1: [small]}, 50) == Need(1, 0)


def test_a_static_slot_takes_one_job():
    static = slot(free=2, cpus=2, PartitionableSlot=False, State="Claimed")
    assert Estimator(ORDER).need([jobs(5)], {1: [static, static]}, 50) == Need(3, 0)


@pytest.mark.parametrize(
    ("user", "cause", "counts"),
    [
        *(("ada@x", cause, True) for cause in ("no-machines", "unmatchable", "busy", "fair-share")),
        *(("ada@x", cause, False) for cause in ("limit", "quota", "ceiling", "refused", "")),
        ("adam@x", "busy", False),
    ],
)
def test_only_the_users_jobs_that_lack_machines_count(user, cause, counts):
    demand = Ad.of(User=user, DemandSchedd="s", DemandShape="1", DemandJobs=7)
    found = lacking_machines([demand], [Ad.of(Name="s#1", IdleCause=cause)], "ada")
    assert [(job.string("Owner"), count) for job, count in found] == [("ada", 7)] * counts
