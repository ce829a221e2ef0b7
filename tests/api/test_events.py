import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from kuntur import FileTransferEventType, HTCondorException, JobEventLog, JobEventType
from kuntur._job import events
from kuntur._job.states import JobId

SAMPLE = Path(__file__).parents[1] / "data/samples/job-events.log"
NOW = 1_700_000_000
HELD = events.held(JobId(7, 1), NOW, "why", 1, 2)
RELEASED = events.released(JobId(7, 1), NOW, "because")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "log").write_text(HELD)
    return tmp_path / "log"


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_an_event_is_a_mapping_with_a_type_a_job_and_a_time(path):
    [event] = JobEventLog(path).events(stop_after=0)
    assert event.type is JobEventType.JOB_HELD
    assert (event.cluster, event.proc, event.timestamp) == (7, 1, NOW)
    assert event["holdreason"] == dict(event)["HoldReason"] == "why"
    assert event.get("ReturnValue") is None and str(event) == HELD
    assert pickle.loads(pickle.dumps(event)) == event


def test_a_pickled_log_resumes_even_in_the_middle_of_an_event(path):
    append(path, RELEASED[:30])
    log = JobEventLog(path)
    assert len(list(log.events(0))) == 1
    saved = pickle.dumps(log)
    append(path, RELEASED[30:])
    for each in (log, pickle.loads(saved)):
        assert [str(event) for event in each.events(0)] == [RELEASED]


def test_iterating_waits_until_the_log_is_closed(path):
    with ThreadPoolExecutor() as threads, JobEventLog(path) as log:
        next(log)
        second = threads.submit(next, log)
        append(path, RELEASED)
        assert second.result(60).type is JobEventType.JOB_RELEASED
        rest = threads.submit(list, log)
    assert rest.result() == []


def test_a_missing_log_is_refused(tmp_path):
    with pytest.raises(HTCondorException, match="No such file"):
        JobEventLog(tmp_path / "absent")


def test_htcondors_transfer_events_say_their_step(path):
    path.write_text(
        "040 (007.000.000) 2025-01-02 03:04:05 Finished transferring input files\n...\n"
    )
    [event] = JobEventLog(path).events(0)
    assert event["type"] == FileTransferEventType.IN_FINISHED


@pytest.mark.real
def test_htcondors_log_reads_as_htcondor_reads_it():
    import htcondor2

    def summary(log):
        return [
            (each.type, each.cluster, each.proc, each.timestamp, each.get("type"))
            for each in log.events(0)
        ]

    assert summary(JobEventLog(SAMPLE)) == summary(htcondor2.JobEventLog(str(SAMPLE)))
