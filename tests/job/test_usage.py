import pytest

from kuntur._job.usage import note_progress
from kuntur.classad._ad import Ad
from kuntur.v1.execution_pb2 import Usage


@pytest.mark.parametrize(("cpu", "wall", "cores"), [(0.002, 0.0001, 0.02), (1, 0.5, 2), (0, 0, 0)])
def test_average_cores(cpu, wall, cores):
    note_progress(job := Ad(), Usage(user_seconds=cpu, wall_seconds=wall))
    assert job.real("CpusUsage") == cores
