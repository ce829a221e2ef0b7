import sys

import pytest

from benchmarks import negotiation, pools
from benchmarks import negotiation_workload as workload
from benchmarks.errors import BenchmarkError
from benchmarks.scale import negotiator
from kuntur.classad._ad import Ad


def test_only_a_slot_that_fits_for_each_job_is_a_right_answer():
    [slot] = workload.slots(1)
    slot.set("Cpus", 2)
    jobs = [
        Ad.of(RequestCpus=1, RequestMemory=n, RequestDisk=1, Requirements=n < 3) for n in range(4)
    ]
    negotiation.check(jobs[:2], {"a": slot}, {0: "a", 1: "a"})
    for wanted, matched, fault in [
        (jobs[:2], [0], "2 should have been"),
        ([], [0], "0 should have been"),
        (jobs[3:], [3], "does not suit"),
        (jobs[:3], [0, 1, 2], "more jobs than its Cpus"),
    ]:
        with pytest.raises(BenchmarkError, match=fault):
            negotiation.check(wanted, {"a": slot}, dict.fromkeys(matched, "a"))


@pytest.mark.real
def test_both_cases_are_measured_and_the_pool_is_left_idle():
    with pools.running(pools.kuntur()) as pool:
        for cold in (False, True):
            assert list(negotiation.measure(pool, 100, cold=cold)) == ["all_match", "none_match"]
        pool.wait_until_idle()


@pytest.mark.real
def test_the_negotiator_is_measured_at_scale(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["negotiator", "--slots", "300"])
    negotiator.main()
    assert "None match: an instruction meanwhile" in capsys.readouterr().out
