"""An interactive job, from its submit until it has left the queue."""

import sys

from kuntur._cli.inside.session import Session
from kuntur._cli.messages import complain
from kuntur._client.schedd import ScheddClient
from kuntur._job.states import JobStatus
from kuntur._pool.directory import PoolDirectory
from kuntur.v1.schedd_pb2 import ActRequest, JobRef, Selection, WatchRequest
from kuntur.v1.visits_pb2 import Errand


def attend(pool: PoolDirectory, schedd: ScheddClient, cluster: int) -> int:
    """Return the shell's exit status. Once it has had a shell, the job ends with its last one."""
    complain("Waiting for the job to start. Ctrl-C removes it.")
    has_terminal = bool(sys.stdin) and sys.stdin.isatty()
    session = Session(Errand(cluster=cluster, await_start=True), has_terminal)
    try:
        status = session.run(pool, schedd.name)
    finally:
        if not session.has_begun:
            _remove(schedd, cluster)
    _see_off(schedd, cluster)
    return status


def _see_off(schedd: ScheddClient, cluster: int) -> None:
    """Wait for its outputs. Nobody would come back to a job that was held or evicted."""
    request = WatchRequest(clusters=[cluster], projection=["JobStatus", "HoldReason"])
    for job in (job for page in schedd.watch(request) for job in page):
        status = job.integer("JobStatus")
        if status in (JobStatus.HELD, JobStatus.IDLE):
            _remove(schedd, cluster)
            why = job.string("HoldReason") if status == JobStatus.HELD else "It was evicted"
            complain(f"{why}. Job {cluster}.0 has been removed.")
        if status != JobStatus.RUNNING:
            return


def _remove(schedd: ScheddClient, cluster: int) -> None:
    selection = Selection(ids=[JobRef(cluster=cluster)])
    reason = "its interactive session ended"
    schedd.act(ActRequest(action=ActRequest.REMOVE, selection=selection, reason=reason))
