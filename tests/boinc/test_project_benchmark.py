"""The arithmetic of benchmarks/backfill.py."""

from benchmarks.backfill_workload import Job, bursts, cores_used, start_delays


def test_a_stream_is_repeatable_has_both_sizes_and_ends_in_time():
    arrivals = bursts(4, 120, seed=0)
    assert arrivals == bursts(4, 120, seed=0) != bursts(4, 120, seed=1)
    assert {arrival.cores for arrival in arrivals} == {1, 4}
    assert max(arrival.at + arrival.seconds for arrival in arrivals) <= 120


def test_only_the_use_within_a_span_counts():
    usages = [[(10, 0), (14, 4), (18, 6)], [(0, 0), (5, 5)], [(30, 0), (31, 1)]]
    assert cores_used(usages, 12, 16) == 0.75
    assert cores_used(usages, 0, 40) == 0.3


def test_a_job_that_waited_for_another_has_no_start_delay():
    def job(submitted, began, ended, cores):
        return Job(submitted, [[(began, 0), (ended, ended - began)]] * cores)

    jobs = [job(0, 1, 10, cores=1), job(2, 10, 15, cores=2), job(16, 18, 20, cores=2)]
    assert start_delays(jobs, cores=2) == [1, 2]
