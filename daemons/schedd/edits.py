"""Which of a job's attributes may be edited, and when."""

from kuntur._errors import KunturError
from kuntur._rpc.admission import checked_texts
from kuntur._transfer import plan
from kuntur.daemons.schedd.checks import OURS
from kuntur.daemons.schedd.queue import Job
from kuntur.v1 import common_pb2

_FIXED = frozenset({"jobstatus", "jobuniverse", "jobmaterializelimit", "jobmaterializemaxidle"})
# A startd or the negotiator has acted on these, and the schedd must go on agreeing with them.
_FIXED_WHILE_RUNNING = frozenset(
    """
    requestcpus requestmemory requestdisk cmd iwd in out err transferinput
    transferoutput transferoutputremaps transferexecutable preserverelativepaths
    accountinggroup acctgroup acctgroupuser concurrencylimits
    outputdestination transferplugins
    """.split()  # noqa: SIM905
)
_FIXED_IF_SPOOLED = frozenset(name.lower() for name in plan.ATTRIBUTES)


def checked_edit(wire: common_pb2.Ad) -> dict[str, str]:
    texts = checked_texts(wire, "the edit")
    if not texts:
        raise KunturError("the edit sets no attribute")
    if refused := [name for name in texts if name.lower() in OURS | _FIXED]:
        raise KunturError(f"{refused[0]} cannot be edited", remedy="submit the job afresh")
    return texts


def check_edit_of_spooled(job: Job, texts: dict[str, str]) -> None:
    if refused := [name for name in texts if name.lower() in _FIXED_IF_SPOOLED]:
        raise KunturError(
            f"the {refused[0]} of job {job.id} cannot be edited, as its files are spooled",
            remedy="submit the job afresh",
        )


def may_edit(job: Job, texts: dict[str, str]) -> bool:
    return not (job.host and any(name.lower() in _FIXED_WHILE_RUNNING for name in texts))
