import pytest

from kuntur._job import events
from kuntur._job.states import JobId
from kuntur.classad._ad import Ad

JOB = JobId(1234, 5)
FORGERY = "a\n...\n005 (001.000.000) 2026-01-01 00:00:00 Job terminated.\n\x1b[2J\udce9"
AD = Ad.of(
    RemoteHost="slot1_1@node",
    ExitBySignal=True,
    ExitSignal=9,
    RemoteUserCpu=90061.5,
    RequestDisk=12_345_678_901,
    DiskProvisioned=12_345_679_872,
    MemoryUsage=7,
    BytesSent=30.0,
)


def every_event(reason):
    return [
        events.submitted(JOB, 0, "127.0.0.1:9618"),
        events.executing(JOB, 0, AD, b'/scratch/"dir"\n'),
        events.image_size(JOB, 0, AD),
        events.evicted(JOB, 0, AD, 1, 2, reason),
        events.requeued(JOB, 0, AD, 1, 2, reason),
        events.held(JOB, 0, reason, 12, 2),
        events.released(JOB, 0, reason),
        events.terminated(JOB, 0, AD, 10, 20),
        events.aborted(JOB, 0, reason),
    ]


def test_a_users_text_cannot_end_an_event_or_begin_one():
    for event in every_event(FORGERY):
        head, *body, end = event.encode().decode().splitlines()
        assert (head[4:18], end) == ("(1234.005.000)", "...")
        assert all(line[:1] in ("", "\t") and line.strip().isprintable() for line in body)


@pytest.mark.real
def test_htcondor_reads_every_event(tmp_path):
    import htcondor2

    (tmp_path / "log").write_text("".join(every_event("why")))
    read = list(htcondor2.JobEventLog(str(tmp_path / "log")).events(stop_after=0))
    assert [(e.type, e.cluster, e.proc) for e in read] == [
        (code, *JOB) for code in (0, 1, 6, 4, 4, 12, 13, 5, 9)
    ]
    expected = [
        {"SubmitHost": "<127.0.0.1:9618>"},
        {"SlotName": "slot1_1@node"},
        {"MemoryUsage": 7},
        {"TerminatedAndRequeued": False, "ReceivedBytes": 2, "Reason": "why"},
        {"TerminatedAndRequeued": True, "TerminatedBySignal": 9, "Reason": "why"},
        {"HoldReason": "why", "HoldReasonCode": 12, "HoldReasonSubCode": 2},
        {"Reason": "why"},
        {
            "TerminatedNormally": False,
            "TerminatedBySignal": 9,
            "TotalSentBytes": 30,
            "RequestDisk": 12_345_678_901,
            "Disk": 12_345_679_872,
            "RunRemoteUsage": "Usr 1 01:01:01, Sys 0 00:00:00",
        },
        {"Reason": "why"},
    ]
    for event, fields in zip(read, expected, strict=True):
        assert {name: event.get(name) for name in fields} == fields
