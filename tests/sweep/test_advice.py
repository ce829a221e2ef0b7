from types import SimpleNamespace

import pytest

from kuntur._cli.sweep.advice import summary
from kuntur._sweep.rows import Sweep
from kuntur.classad._ad import Ad

CRASHED = {"JobStatus": 4, "ExitCode": 1}
MEMORY = {"JobStatus": 5, "HoldReasonCode": 34, "HoldReasonSubCode": 102, "RequestMemory": 512}
DISK = {"JobStatus": 5, "HoldReasonCode": 34, "HoldReasonSubCode": 104, "DiskUsage": 300 << 10}
TIME = {"JobStatus": 5, "HoldReasonCode": 47, "AllowedExecuteDuration": 60}


@pytest.mark.parametrize(
    ("jobs", "words"),
    [
        ([CRASHED], ""),
        ([CRASHED, MEMORY], " request_memory=1024MB"),
        ([CRASHED | {"RequestMemory": 8000}, MEMORY], " request_memory=8000MB"),
        ([MEMORY | {"RetryRequestMemory": [512]}], " request_memory=1024MB retry_request_memory="),
        ([DISK, TIME], " request_disk=640MB allowed_execute_duration=120"),
    ],
)
def test_the_suggested_rerun_has_room_for_every_failed_row(jobs, words):
    sweep = Sweep(3, "ada")
    for proc, job in enumerate(jobs):
        sweep.add(Ad.of(ClusterId=3, ProcId=proc, JobCurrentStartDate=1, **job), is_queued=False)
    choice = SimpleNamespace(sweep=sweep, is_ours=True, command=str)
    assert [*summary(choice, 100)][-1].endswith(f" again: rerun 3 --failed{words}")
