import re
from pathlib import Path

import pytest

from kuntur._errors import KunturError
from kuntur._job import events
from kuntur._job.event_reader import MAX_EVENT_BYTES, EventReader
from kuntur._job.events import EventCode
from kuntur._job.states import JobId
from kuntur.classad._ad import Ad

SAMPLE = Path(__file__).parents[1] / "data" / "samples" / "job-events.log"
JOB, NOW = JobId(1234, 5), 1_798_179_000
RAN = {"RemoteHost": "slot1_1@node", "RequestDisk": 12_345_678_901, "MemoryProvisioned": 128}
EXITED = Ad.of(**RAN, ExitCode=3, CpusUsage=0.5, RemoteUserCpu=61)
KILLED = Ad.of(**RAN, ExitBySignal=True, ExitSignal=9)

OURS = [
    (events.submitted(JOB, NOW, "127.0.0.1:1"), {"SubmitHost": "<127.0.0.1:1>"}),
    (events.executing(JOB, NOW, EXITED, b"/scratch"), {"SlotName": "slot1_1@node"}),
    (events.image_size(JOB, NOW, Ad.of(ImageSize=9, MemoryUsage=7)), {"Size": 9, "MemoryUsage": 7}),
    (
        events.evicted(JOB, NOW, EXITED, 1, 2, "why"),
        {"Reason": "why", "ReceivedBytes": 2.0, "TerminatedAndRequeued": False},
    ),
    (
        events.requeued(JOB, NOW, EXITED, 1, 2, "why"),
        {"Reason": "why", "ReturnValue": 3, "TerminatedAndRequeued": True},
    ),
    (events.requeued(JOB, NOW, KILLED, 1, 2, "why"), {"Reason": "why", "TerminatedBySignal": 9}),
    (
        events.terminated(JOB, NOW, EXITED, 1, 2),
        {
            "TerminatedNormally": True,
            "ReturnValue": 3,
            "RunRemoteUsage": "Usr 0 00:01:01, Sys 0 00:00:00",
            "CpusUsage": 0.5,
            "RequestDisk": 12_345_678_901,
            "Memory": 128,
        },
    ),
    (
        events.terminated(JOB, NOW, KILLED, 1, 2),
        {"TerminatedNormally": False, "TerminatedBySignal": 9},
    ),
    (events.aborted(JOB, NOW, "why"), {"Reason": "why"}),
    (
        events.held(JOB, NOW, "why", 13, -2),
        {"HoldReason": "why", "HoldReasonCode": 13, "HoldReasonSubCode": -2},
    ),
    (events.released(JOB, NOW, "why"), {"Reason": "why"}),
]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "job.log"


def read(path):
    with EventReader(path) as reader:
        return list(reader)


@pytest.mark.parametrize(("text", "fields"), OURS, ids=[text[:3] for text, _ in OURS])
def test_every_event_that_we_write(log, text, fields):
    log.write_text(text)
    [event] = read(log)
    assert (event.code, event.job, event.time, event.text) == (int(text[:3]), JOB, NOW, text)
    assert {name: event.fields.get(name) for name in fields} == fields


def test_htcondors_log():
    by_code = {event.code: event.fields for event in read(SAMPLE)}
    ended = by_code[EventCode.JOB_TERMINATED]
    assert (ended["TotalReceivedBytes"], ended["GPUs"], ended["TimeExecuteUsage"]) == (87.0, 0, 12)
    assert "GPUsUsage" not in ended
    assert by_code[EventCode.EXECUTE]["ExecuteProps"].integer("Memory") == 128
    assert by_code[EventCode.JOB_ABORTED]["Reason"] == "via condor_rm (by user alice)"
    assert by_code[40]["Type"] == 3


def test_a_log_that_grows_a_byte_at_a_time(log):
    found = []
    with log.open("wb", buffering=0) as file, EventReader(log) as reader:
        for byte in SAMPLE.read_bytes():
            file.write(bytes([byte]))
            found += reader
    assert "".join(event.text for event in found) == SAMPLE.read_text()


def test_crlf_a_byte_order_mark_and_no_last_newline(log):
    log.write_bytes(b"\xef\xbb\xbf" + SAMPLE.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert "".join(event.text for event in read(log)) == SAMPLE.read_text()


def test_other_forms_of_date(log):
    log.write_text(
        "009 (1.0.0) 2026-12-25T06:10:00.250Z Job was aborted.\n...\n"
        "009 (1.0.0) 12/25 06:10:00 Job was aborted.\n...\n"
    )
    utc, old = read(log)
    assert utc.time == NOW
    assert old.fields["EventTime"].endswith("-12-25T06:10:00")


def test_an_event_without_its_end_does_not_hide_the_next(log):
    first, torn, last = (
        OURS[0][0],
        OURS[6][0].removesuffix("...\n"),
        events.aborted(JOB, NOW, "why"),
    )
    log.write_text(first + torn + last)
    assert [event.text for event in read(log)] == [first, last]


@pytest.mark.parametrize("reason", ["...", "005 (1.0.0) 2026-12-25 06:10:00 Job\n...\n"])
def test_a_reason_cannot_pass_for_an_event(log, reason):
    log.write_text(events.held(JOB, NOW, reason, 1, 0))
    [event] = read(log)
    assert (event.code, event.fields["HoldReasonCode"]) == (EventCode.JOB_HELD, 1)


def test_a_log_that_is_emptied_is_read_from_its_start(log):
    log.write_text(SAMPLE.read_text())
    with EventReader(log) as reader:
        assert list(reader)
        log.write_text(OURS[0][0])
        assert [event.job for event in reader] == [JOB]


@pytest.mark.parametrize("content", [b"executable = a\n", b"\0" * (MAX_EVENT_BYTES + 1)], ids=len)
def test_another_kind_of_file_is_refused(log, content):
    log.write_bytes(content)
    with pytest.raises(KunturError, match=re.escape(f"{log}: this is not a job event log")):
        read(log)


@pytest.mark.real
def test_fields_agree_with_htcondors_reader(log):
    import htcondor2

    log.write_text(SAMPLE.read_text() + "".join(text for text, _ in OURS))
    theirs = htcondor2.JobEventLog(str(log)).events(0)
    for ours, their in zip(read(log), theirs, strict=True):
        assert (ours.code, ours.time) == (their.type, their.timestamp)
        if ours.code in list(EventCode):
            expected = {name: value for name, value in their.items() if name != "ExecuteProps"}
            assert {name: ours.fields.get(name) for name in expected} == expected


def test_suspension(log):
    log.write_text(
        "010 (001.000.000) 2026-01-01 10:00:00 Job was suspended.\n"
        "\tNumber of processes actually suspended: 3\n...\n"
        "011 (001.000.000) 2026-01-01 10:00:05 Job was unsuspended.\n...\n"
    )
    stopped, resumed = (event.fields for event in read(log))
    assert (stopped["MyType"], stopped["NumberOfPIDs"]) == ("JobSuspendedEvent", 3)
    assert resumed["MyType"] == "JobUnsuspendedEvent"
    assert set(stopped) - set(resumed) == {"NumberOfPIDs"}
