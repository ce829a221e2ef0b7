"""What both sides know of a job whose files wait at its schedd.

Its ad keeps the paths of the host that submitted it. To the schedd they are only names.
"""

from kuntur._errors import KunturError
from kuntur._job.states import JobId
from kuntur.classad._ad import Ad

# Only the schedd sets it, and for a whole cluster.
SPOOLED = "FilesAreSpooled"
# When the outputs were fetched.
FETCHED = "StageOutFinish"
DAYS_KEPT = 10

_LOCAL_UNIVERSE = 12


def check_spoolable(job: Ad, job_id: JobId) -> None:
    there = "submit it on the schedd's host, without -spool"
    if job.integer("JobUniverse") == _LOCAL_UNIVERSE:
        cause = f"job {job_id} is in the local universe, so its files cannot be spooled"
        raise KunturError(cause, remedy=f"use the vanilla universe, or {there}")
    if job.string("ShouldTransferFiles").upper() == "NO":
        cause = f"job {job_id} has should_transfer_files = NO, so its files cannot be spooled"
        raise KunturError(cause, remedy=f"write YES, or {there}")
