import resource
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.errors import BenchmarkError
from benchmarks.fleet.racks import check_descriptors


@pytest.mark.real
def test_a_small_fleet_runs_each_job_once_through_a_reconnect():
    options = ["--startds", "7", "--jobs", "20", "--seconds", "1.5"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.fleet", *options],
        cwd=Path(__file__).parents[2],
        text=True,
    )
    assert "| All drop and reconnect " in printed
    assert "7 startds and 20 jobs. Every job started once and ended once." in printed
    assert "0 streams broke unasked, 0 dials" in printed


def test_a_fleet_that_cannot_have_its_descriptors_is_refused(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, 4096))
    check_descriptors(1900)
    with pytest.raises(BenchmarkError, match="need 4,200 open files, and the hard limit is 4,096"):
        check_descriptors(2000)
