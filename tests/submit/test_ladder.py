"""The keys that give a job more memory, and the rungs that they come to."""

import pytest

from kuntur._analysis.sources import Sources
from kuntur._config.reader import read_config
from kuntur._job import ladder
from kuntur._submit.edits import Edits
from kuntur.classad._expr import expression

LIST = "retry_request_memory"
INCREASE, MAX = f"{LIST}_increase", f"{LIST}_max"


def climb(job, peak=0):
    """Each request in turn, for a job that uses all that it is given, or `peak` if that is more."""
    rungs = []
    while len(rungs) < 10:
        request = job.integer("RequestMemory")
        job.set("MemoryUsage", max(request, peak))
        if not (rung := ladder.next_rung(job, request)):
            break
        job.update(RequestMemory=rung, RaisedRequestMemory=rung)
        rungs.append(rung)
    return rungs


@pytest.mark.parametrize(
    ("lines", "peak", "rungs"),
    [
        (f"{LIST} = 2 GB,8g , ", 0, [2048, 8192]),
        ("RetryRequestMemory = 1.5GB", 0, [1536]),
        (f"{LIST} = 512, 1GB, 2GB", 0, [2048]),
        (f"{LIST} = 2GB, 4GB, 8GB", 2048, [4096, 8192]),
        (f"{LIST} = 2GB", 3000, []),
        (f"{LIST} = 2GB, max({{3000, Big}})\n+Big = 5000", 0, [2048, 5000]),
        (f"{LIST} = min({{MemoryUsage * 2, 5000}})", 0, [2048, 4096, 5000]),
        (f"{INCREASE} = 2GB\n{MAX} = 6GB", 0, [3072, 5120, 6144]),
        (f"{INCREASE} = 2 * 1024\n{MAX} = 6GB", 3500, [5120, 6144]),
        (f"{INCREASE} = RequestMemory * 1.5\n{MAX} = 3GB", 0, [1536, 2304, 3072]),
        (f"{INCREASE} = 50MB\n{MAX} = 1300", 0, [1074, 1174, 1300]),
        (f"{INCREASE} = 1MB\n{MAX} = 1000000", 999_900, [999_901, 999_937]),
        (f"{INCREASE} = 2GB", 0, [3072]),
        (f"{MAX} = 6GB", 0, [6144]),
        (f"{LIST} =\n{MAX} = $(unset)", 0, []),
    ],
)
def test_rungs(folder, lines, peak, rungs):
    assert climb(folder.ad(f"request_memory = 1GB\n{lines}"), peak) == rungs
    assert folder.warnings == []


def test_a_rung_that_would_get_the_same_slot_is_skipped(folder):
    assert climb(folder.ad(f"request_memory = 64\n{LIST} = 128, 200, 256, 300")) == [200, 300]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{LIST} = 4GB, 2GB", "2048 MB is no more than the 4096 MB before it"),
        (f"{LIST} = 2GB, 2048", "from smallest to largest"),
        (f"{LIST} = 256, 512", "512 MB is less than the request of 1024 MB"),
        (f"{LIST} = 2GB 4GB", "with commas between them"),
        (f"{LIST} = 2GB; 4GB", "with commas between them"),
        (f"{LIST} = 1,5GB", "1 with no unit means 1 MB"),
        (f"{LIST} = 2, 4, 8 GB", "each with its unit"),
        (f"{LIST} = lots", "'lots' does not come to a size"),
        (f"{LIST} = true", "not an amount"),
        (f"{LIST} = 0", "does not come to a size"),
        (f"{LIST} = ,", "lists 0 sizes"),
        (f"{LIST} = 2GB # twice", "a comment cannot follow a value"),
        pytest.param(f"{LIST} = {','.join(map(str, range(2000, 2101)))}", "101 sizes", id="long"),
        (f"{MAX} = 512", "less than the request"),
        (f"{MAX} = 8", "as in 8GB"),
        (f"{MAX} = 2GB, 4GB", ""),
        (f"{INCREASE} = 0", "does not raise the request"),
        (f"{INCREASE} = -1", "not an amount"),
        (f"{INCREASE} = 2x", "not an amount"),
        (f"{INCREASE} = RequestMemory / 2", "does not raise the request"),
        (f"{INCREASE} = MemoryUsage * 2", "does not use RequestMemory"),
        (f"{INCREASE} = RequestMemory * Factor", "does not come to a size"),
        ("retry_request_disk = 2GB", "only the request for memory is raised"),
    ],
)
def test_refusals_name_the_line(folder, line, message):
    found = folder.refusal(f"executable = /bin/echo\n{line}\nrequest_memory = 1GB\nqueue")
    assert found.startswith("job.sub:2: retry_request_")
    assert message in found


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (f"{MAX} = 4GB\n{LIST} = 2GB", "it is ignored, since retry_request_memory is set"),
        (f"{MAX} = 1GB", "no effect on a job that already asks for 1024 MB"),
        (f"{INCREASE} = 2", "adds 2 MB; write 2GB, or RequestMemory * 2"),
    ],
)
def test_warnings(folder, lines, message):
    folder.ad(f"{lines}\nrequest_memory = 1GB")
    [warning] = folder.warnings
    assert warning.startswith("job.sub:2: ")
    assert message in warning


def test_an_edit_can_replace_one_kind_of_ladder_with_another(folder):
    job = folder.ad(f"{LIST} = 256")
    edits = Edits(lambda: read_config(None, {}), "the edit", expression)
    job.update_texts([edits.attribute(LIST, ""), edits.attribute(MAX, "2 GB")])
    assert climb(job) == [2048]


def test_a_raised_request_cites_the_ladder_until_it_is_edited(folder):
    job = folder.ad(f"request_memory = 1GB\n{INCREASE} = 1GB\n{MAX} = 2GB")
    assert str(Sources(job).of_attribute("RequestMemory")) == "job.sub:2 (request_memory)"
    climb(job)
    assert str(Sources(job).of_attribute("RequestMemory")) == f"job.sub:4 ({MAX})"
    job.set("RequestMemory", 3000)
    assert str(Sources(job).of_attribute("RequestMemory")) == "edited (request_memory)"
