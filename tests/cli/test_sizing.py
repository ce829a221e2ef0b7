"""What `kuntur run` says of requests and use."""

import pytest

from kuntur._cli.run.sizing import Sizing
from kuntur._job.states import JobId
from kuntur.classad._ad import Ad
from tests.submit.conftest import Folder


def done(memory, cores=1.0, seconds=60, **more):
    more = {"JobStatus": 4, "DiskUsage": 50} | more
    return Ad.of(MemoryUsage=memory, CpusUsage=cores, LastRemoteWallClockTime=seconds, **more)


def held(memory, subcode=102, **more):
    return done(memory, JobStatus=5, HoldReasonCode=34, HoldReasonSubCode=subcode, **more)


def sized(path, lines, count):
    return Sizing(Folder(path).build(f"shell = true\n{lines}\nqueue {count}").clusters)


@pytest.mark.parametrize(
    ("lines", "jobs", "said"),
    [
        ("", [done(3), done(40)], []),
        ("request_memory = 1GB", [done(0, seconds=0)], []),
        ("", [done(100, seconds=1)], ["memory 100 MB (asked for 128 MB)."]),
        (
            "request_memory = 1GB\nrequest_cpus = 2\nrequest_disk = 1GB",
            [done(700, 1.7, DiskUsage=3000), done(20)],
            ["700 MB (asked for 1 GB), cores 1.7 (asked for 2), disk 3 MB (asked for 1 GB)."],
        ),
        (
            "request_memory = 4GB\nrequest_cpus = 4",
            [done(212, 1.02)],
            [
                "memory 212 MB (asked for 4 GB), cores 1.0 (asked for 4).",
                "To fit these jobs better, write `request_memory = 384 MB` at job.sub:2 and "
                "`request_cpus = 1` at job.sub:3.",
            ],
        ),
        (
            "",
            [done(3000, 3.9, DiskUsage=400 * 1024)],
            [
                "disk 400 MB (asked for 1 MB).",
                "write `request_memory = 4 GB` and `request_cpus = 4` and `request_disk = 512 MB`.",
            ],
        ),
        (
            "request_memory = 1024 * ($(Process) + 1)",
            [done(10, seconds=0), done(20, seconds=0)],
            ["memory 20 MB (asked for 1 GB to 2 GB)."],
        ),
        (
            "request_memory = 256",
            [held(256), held(255), done(9)],
            [
                "cores 1.0 (asked for 1).",
                "2 jobs ran out of memory: try `request_memory = 512 MB` at job.sub:2, "
                "or add `retry_request_memory = 512 MB, 2 GB`.",
            ],
        ),
        (
            "retry_request_memory = 256, 1GB",
            [done(420, RaisedRequestMemory=1024), done(9)],
            ["", "1 job had to retry with more memory; `request_memory = 640 MB` would save that."],
        ),
        (
            "retry_request_memory = 1GB",
            [held(1024, RaisedRequestMemory=1024)],
            ["", "1 job ran out of memory: let retry_request_memory at job.sub:2 go up to 2 GB."],
        ),
        (
            "request_disk = 100MB",
            [held(9, 104, DiskUsage=120 * 1024)],
            ["", "1 job ran out of disk: try `request_disk = 256 MB` at job.sub:2."],
        ),
    ],
)
def test_what_is_said(tmp_path, lines, jobs, said):
    sizing = sized(tmp_path, lines, len(jobs))
    for proc, job in [*enumerate(jobs)] * 2:
        sizing.note(JobId(1, proc), job)
    report = [*sizing.report(all_succeeded=all(job.integer("JobStatus") == 4 for job in jobs))]
    assert len(report) == len(said), report
    assert all(map(str.endswith, report, said)), report


def test_less_is_not_advised_after_a_failure(tmp_path):
    sizing = sized(tmp_path, "request_memory = 4GB", 1)
    sizing.note(JobId(1, 0), done(10, seconds=0))
    assert [*sizing.report(all_succeeded=False)] == [
        "Most used by a job: memory 10 MB (asked for 4 GB)."
    ]


def test_a_hold_that_was_mended_is_forgotten(tmp_path):
    sizing = sized(tmp_path, "", 1)
    sizing.note(JobId(1, 0), held(128))
    sizing.note(JobId(1, 0), done(300))
    assert [*sizing.report(all_succeeded=True)][1:] == [
        "To fit these jobs better, write `request_memory = 384 MB`."
    ]
