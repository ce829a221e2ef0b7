"""Jobs that outgrow their memory on a real pool, whether it has cgroups or polls."""

import sys

import pytest

from kuntur._job.event_reader import EventReader
from kuntur._job.events import EventCode as Code
from tests.integration.pools import running_pool

pytestmark = pytest.mark.real

# It stays until it is stopped, if it has less than it took, so a poll cannot miss it.
GREEDY = """
import os, re, sys, time
needed = int(sys.argv[1])
with open(os.environ["_CONDOR_MACHINE_AD"]) as ad:
    given = int(re.search(r"^Memory = (\\d+)", ad.read(), re.MULTILINE)[1])
taken = b"x" * (needed << 20)
time.sleep(600 if given < needed else 0)
"""


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("", id="default"),
        pytest.param("BASE_CGROUP =", id="polling"),
    ],
)
def pool(request, tmp_path_factory):
    with running_pool(tmp_path_factory.mktemp("shared"), request.param) as pool:
        yield pool


def greedy(folder, megabytes, lines):
    (folder / "greedy.py").write_text(GREEDY)
    return f"{lines}\nshell = {sys.executable} greedy.py {megabytes}; true\nlog = job.log\nqueue\n"


def events(folder):
    with EventReader(folder / "job.log") as log:
        return [event.code for event in log if event.code != Code.IMAGE_SIZE]


def test_a_job_climbs_until_it_finishes(pool, tmp_path):
    lines = "request_memory = 128\nretry_request_memory = 1GB\nmax_retries = 0"
    (tmp_path / "job.sub").write_text(greedy(tmp_path, 400, lines))
    said = pool.run("run", "job.sub", cwd=tmp_path).stdout
    assert "(asked for 128 MB)" in said
    assert "1 job had to retry with more memory; `request_memory = " in said
    assert events(tmp_path) == [
        *(Code.SUBMIT, Code.EXECUTE, Code.JOB_EVICTED),
        *(Code.EXECUTE, Code.JOB_TERMINATED),
    ]
    assert (
        "again with 1024 MB (retry_request_memory at job.sub:2)"
        in (tmp_path / "job.log").read_text()
    )


def test_a_job_past_its_ladder_is_mended_by_edits(pool, tmp_path):
    lines = "request_memory = 64\nretry_request_memory = 128"
    cluster = pool.submit(tmp_path, greedy(tmp_path, 200, lines))
    held = pool.job_when(cluster, "JobStatus == 5")
    assert (held.integer("HoldReasonCode"), held.integer("HoldReasonSubCode")) == (34, 102)
    assert "retry_request_memory at job.sub:2 is used up: " in held.string("HoldReason")
    pool.run("qedit", cluster, "RequestMemory", 512)
    pool.run("release", cluster)
    [job] = pool.finished(cluster)
    assert (job.integer("ExitCode", 1), job.integer("MemoryProvisioned")) == (0, 512)


def test_why_cites_the_ladder_for_a_rung_that_no_machine_has(pool, tmp_path):
    cluster = pool.submit(tmp_path, greedy(tmp_path, 200, "retry_request_memory = 1TB"))
    pool.job_when(cluster, "JobStatus == 1 && NumJobStarts == 1")
    said = pool.run("why", cluster, check=False).stdout
    pool.run("rm", cluster)
    assert "asks for 1048576 MB of Memory; the largest machine has 4096" in said
    assert "From: job.sub:1 (retry_request_memory)" in said
