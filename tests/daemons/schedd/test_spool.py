import errno
import shutil
import time
from types import SimpleNamespace

import pytest

from kuntur._errors import KunturError, TransferError
from kuntur._rpc.ads import to_wire
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.edits import checked_edit
from kuntur.daemons.schedd.intake import Intake
from kuntur.daemons.schedd.queue import Queue
from kuntur.daemons.schedd.spool import Spool
from kuntur.daemons.schedd.spool_layout import LOG_OWNER
from kuntur.v1.schedd_pb2 import SubmitPage
from tests.daemons.schedd.bench import SETTINGS


def submitted(spooled=True, **attributes):
    own = to_wire(Ad.of(**{"Cmd": "/bin/true", "Iwd": "/"} | attributes).texts())
    intake = Intake("ada", "key", SETTINGS, 0, spooled=spooled)
    [job] = intake.add(SubmitPage(cluster=1, procs=[own]))
    return job


def test_only_the_schedd_says_that_a_job_is_spooled():
    job = submitted(spooled=False, FilesAreSpooled=True)
    assert not job.cluster.is_spooled
    assert "FilesAreSpooled" not in job.ad
    with pytest.raises(KunturError, match="cannot be edited"):
        checked_edit(to_wire({"FILESARESPOOLED": "false"}))


def test_a_spooled_job_never_runs_in_place():
    assert submitted(ShouldTransferFiles="IF_NEEDED").ad.string("ShouldTransferFiles") == "YES"
    with pytest.raises(KunturError, match="local universe"):
        submitted(JobUniverse=12)


def test_its_events_go_to_the_spool_wherever_its_ad_says():
    queue = Queue("queue", 1)
    queue.spool = "/spool"
    queue.log(submitted(UserLog="/../../home/bob/log"), lambda: "event")
    [(owner, path)] = queue.take_changes().events
    assert (owner, path.rpartition("/")[0]) == (LOG_OWNER, "/spool/1")


@pytest.mark.parametrize(
    ("days", "more", "stays"),
    [
        (9, {}, True),
        (11, {}, False),
        (0, {"StageOutFinish": 1}, False),
        (0, {"JobStatus": 3}, False),
    ],
)
def test_a_completed_job_stays_until_it_is_fetched_or_for_ten_days(days, more, stays):
    ad = submitted().ad
    ad.update(**{"JobStatus": 4, "CompletionDate": int(time.time()) - days * 86400} | more)
    assert ad.is_true("LeaveJobInQueue") is stays


def test_the_last_of_the_disk_is_kept_for_the_queue(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=101 << 20))
    spool = Spool(Queue("queue", 1), None, lambda: SETTINGS)
    spool.charge("ada", 1, None, 1 << 20)
    with pytest.raises(TransferError) as refusal:
        spool.charge("ada", 1, None, 2 << 20)
    assert refusal.value.number == errno.ENOSPC
