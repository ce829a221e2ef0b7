"""Putting a rerun's jobs in the place of the earlier ones.

Nothing is removed until the schedd has taken the new jobs, so a refusal costs nothing.
"""

import sys
import time
from collections.abc import Sequence

from kuntur._analysis.forecast import Forecast
from kuntur._cli.advice import asking_collector
from kuntur._cli.interrupts import Interrupts
from kuntur._cli.messages import complain, warn
from kuntur._cli.sweep.choice import Choice
from kuntur._client.ids import ID_ATTRIBUTES, job_id
from kuntur._client.schedd import ScheddClient
from kuntur._errors import KunturError
from kuntur._job.spooling import SPOOLED
from kuntur._job.states import JobId, JobStatus
from kuntur._submit.jobs import Cluster
from kuntur._sweep.rows import Row, selection_of
from kuntur._text import counted
from kuntur.v1.schedd_pb2 import ActRequest

_QUIET_SECONDS = 1.0
_POLL_SECONDS = 0.05
_FORECAST_SECONDS = 2.0
_MOST_NAMED = 20


def replace_jobs(choice: Choice, rows: Sequence[Row], cluster: Cluster) -> None:
    earlier = {job_id(row.job): row.job.integer("JobStatus") for row in rows if row.is_queued}
    transaction = choice.schedd.begin_submit(spool=any(row.job.boolean(SPOOLED) for row in rows))
    cluster.id = transaction.new_cluster()
    transaction.send_files([cluster])
    if earlier:
        _await_rest(choice.schedd, earlier)
    # Jobs must not be queued without their cluster being printed, nor beside those they replace.
    with Interrupts():
        site_warnings = transaction.commit([cluster])
        try:
            if earlier:
                _remove(choice, list(earlier), cluster.id)
        finally:
            what = f"{counted(len(rows), 'row')} of cluster {choice.sweep.cluster}"
            print(f"Submitted {what} again, as cluster {cluster.id}.")
            sys.stdout.flush()
    warn(site_warnings)
    if transaction.spools:
        fetch = choice.command(f"transfer_data {cluster.id}")
        complain(f"The files are spooled. When the jobs have ended, fetch theirs with {fetch}.")
    forecast = Forecast(choice.pool, choice.schedd)
    try:
        with asking_collector(choice.pool, _FORECAST_SECONDS):
            warn(forecast.warnings([cluster]))
    except KunturError:
        warn(forecast.unexplained)


def _await_rest(schedd: ScheddClient, statuses: dict[JobId, int]) -> None:
    """A job that is still stopping would write over the results of its rerun."""
    names = [*ID_ATTRIBUTES, "JobStatus", "RemoteHost"]
    say_at: float | None = time.monotonic() + _QUIET_SECONDS
    while True:
        jobs = {job_id(job): job for job in schedd.query(selection_of(statuses), names)}
        for each, before in statuses.items():
            # Of those that have left the queue, only one that was removed is sure not to have run.
            now = jobs[each].integer("JobStatus") if each in jobs else JobStatus.REMOVED
            if now != before:
                raise KunturError(
                    f"nothing was submitted, as job {each} has just been released, removed or "
                    "fetched",
                    remedy="give the command again",
                )
        stopping = next((each for each, job in jobs.items() if "RemoteHost" in job), None)
        if stopping is None:
            return
        if say_at and time.monotonic() > say_at:
            complain(f"Waiting for job {stopping} to stop. Ctrl-C changes nothing.")
            say_at = None
        time.sleep(_POLL_SECONDS if say_at else _QUIET_SECONDS)


def _remove(choice: Choice, jobs: Sequence[JobId], rerun: int) -> None:
    """For good, in spite of leave_in_queue: a release or a fetch would undo the rerun."""
    those, reason = selection_of(jobs), f"replaced by a rerun, cluster {rerun}"
    try:
        for action in (ActRequest.REMOVE, ActRequest.FORCE_REMOVE):
            choice.schedd.act(ActRequest(action=action, selection=those, reason=reason))
    except KunturError as error:
        ids = " ".join(map(str, jobs[:_MOST_NAMED]))
        others = ", and likewise the others" if jobs[_MOST_NAMED:] else ""
        raise KunturError(
            f"the rerun is queued, but the jobs that it replaces may be too: {error.cause}",
            remedy=f"remove them with {choice.command(f'rm {ids}')}{others}",
        ) from None
    print(f"Removed {counted(len(jobs), 'earlier job')} from the queue.")
