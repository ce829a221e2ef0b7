from kuntur._job.waiting import Cause
from kuntur.daemons.schedd.actions import Action
from tests.daemons.schedd.bench import Bench


def groups(bench):
    return sorted(sorted(map(str, shape.jobs)) for shape in bench.all_shapes())


def test_jobs_differ_only_by_what_matching_reads():
    bench = Bench()
    bench.submit({"Args": '"a"'}, {"Args": '"b"'}, {"Size": 9}, RequestMemory="Size * 2", Size=1)
    bench.submit({"Cmd": '"/bin/false"'}, RequestMemory="Size * 2", Size=1)
    assert groups(bench) == [["1.0", "1.1", "2.0"], ["1.2"]]


def test_a_name_that_only_one_job_defines_is_not_taken_for_the_slots():
    bench = Bench()
    bench.submit({}, {"Memory": 5}, Requirements="Memory > 100")
    assert groups(bench) == [["1.0"], ["1.1"]]


def test_jobs_regroup_when_a_slot_reads_more():
    bench = Bench()
    bench.submit({"Project": 1}, {"Project": 2}, {"Project": 1})
    assert groups(bench) == [["1.0", "1.1", "1.2"]]
    bench.guide(significant_attributes=["project"])
    assert groups(bench) == [["1.0", "1.2"], ["1.1"]]


def test_one_submitters_many_shapes_are_grouped_later_and_in_turn_with_anothers():
    bench = Bench()
    flood = bench.submit(*({"RequestMemory": size} for size in range(300)))
    [other] = bench.submit(owner="bob")
    bench.act(flood[-1], Action.REMOVE)
    bench.edit(flood[0], RequestMemory="1")
    assert bench.shapes.of(flood[0]) is None
    assert list(bench.shapes.catch_up()).index(other) == 1
    assert len(bench.all_shapes()) == 299
    assert bench.shapes.of(flood[0]) is bench.shapes.of(flood[1])
    bench.pass_time(1)
    assert bench.shapes.of(bench.submit()[0])


def test_a_released_job_gets_its_place_in_line_back():
    bench = Bench()
    first, second = bench.submit({}, {})
    [shape] = bench.all_shapes()
    bench.act(first, Action.HOLD)
    assert shape.first() is second
    bench.act(first, Action.RELEASE)
    assert shape.first() is first


def test_inputs_of_about_one_size_make_one_shape_with_room_for_each():
    bench = Bench()
    bench.submit(*({"DiskUsage": kb} for kb in (3, 900, 70_000, 81_000)), RequestDisk="DiskUsage")
    assert groups(bench) == [["1.0", "1.1"], ["1.2", "1.3"]]
    assert [shape.ad.integer("RequestDisk") for shape in bench.all_shapes()] == [1024, 81_920]


def test_large_inputs_are_not_rounded_up_past_every_machines_disk():
    bench = Bench()
    sizes = (3, 900, 70_000, 81_000)
    jobs = bench.submit(*({"DiskUsage": kb} for kb in sizes), RequestDisk="DiskUsage")
    jobs += bench.submit({}, {}, DiskUsage=800_000, RequestDisk="DiskUsage")

    def asked_after(cause):
        for job in jobs:
            bench.judge(job, cause)
        list(bench.shapes.catch_up())
        return [bench.shapes.of(job).ad.integer("RequestDisk") for job in jobs]

    assert asked_after(Cause.BUSY) == [1024, 1024, 81_920, 81_920, 917_504, 917_504]
    exact = [1024, 1024, 70_000, 81_000, 800_000, 800_000]
    assert asked_after(Cause.UNMATCHABLE) == asked_after(Cause.UNMATCHABLE) == exact
