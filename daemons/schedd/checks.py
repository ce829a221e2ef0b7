"""What must be true of every job's ad, after a submit or an edit."""

import os
from collections.abc import Mapping

from kuntur._errors import KunturError
from kuntur._job.concurrency import limits_of
from kuntur._job.demand import MAX_JOB_STEPS
from kuntur._job.states import JobId, JobStatus, Universe
from kuntur.classad._ad import Ad
from kuntur.classad._expr import expression
from kuntur.classad._limits import Meter
from kuntur.classad._values import plain_value

# The schedd's own. A submit's values for these are dropped, and an edit is refused.
OURS = frozenset(
    """
    mytype targettype clusterid procid owner user qdate globaljobid totalsubmitprocs
    enteredcurrentstatus completiondate remotehost jobcurrentstartexecutingdate numshadowstarts
    jobcurrentstartdate jobcurrentleaseduration jobcurrentsuspensionchanges lastsuspensiontime
    machineattrslotweight0 jobcurrentconcurrencylimits idlecause lastrejmatchreason lastrejmatchtime
    avoidstartds filesarespooled jobsinthisad
    """.split()  # noqa: SIM905
)
_CONSTANT = frozenset({"jobstatus", "jobuniverse", "iwd", "userlog"})
# What `_check_essentials` and `first_status` read.
ESSENTIAL = ("jobuniverse", "cmd", "iwd", "userlog", "concurrencylimits", "jobstatus")


def check_job(ad: Ad, job_id: JobId, new: Mapping[str, str]) -> None:
    """What the daemons rely on. Any other fault holds the job when it comes to run.

    `new` has the attributes that have not been seen in another job of its cluster.
    """
    check_values(ad, job_id, new)
    _check_essentials(ad, job_id)


def check_values(ad: Ad, job_id: JobId, new: Mapping[str, str]) -> None:
    for name, text in new.items():
        if plain_value(text) is not None:
            continue
        if name.lower() in _CONSTANT and (expression(text).references or expression(text).volatile):
            raise KunturError(f"the {name} of job {job_id} must be a plain value, not a formula")
        meter = Meter()
        value = ad.evaluate(name)
        if meter.steps > MAX_JOB_STEPS:
            raise KunturError(
                f"the {name} of job {job_id} takes over {MAX_JOB_STEPS} steps to evaluate",
                remedy="simplify it",
            )
        if isinstance(value, str) and "\0" in value:
            raise KunturError(f"the {name} of job {job_id} has a NUL character")


def first_status(ad: Ad, job_id: JobId) -> JobStatus:
    _check_essentials(ad, job_id)
    status = ad.integer("JobStatus")
    if status not in (JobStatus.IDLE, JobStatus.HELD):
        raise KunturError(f"job {job_id} must begin as idle or held, not as {status}")
    return JobStatus(status)


def _check_essentials(ad: Ad, job_id: JobId) -> None:
    if ad.integer("JobUniverse") not in (Universe.VANILLA, Universe.LOCAL):
        raise KunturError(f"job {job_id} is in neither the vanilla nor the local universe")
    # An image has a command of its own.
    if not (ad.string("Cmd") or ad.string("DockerImage") or ad.string("ContainerImage")):
        raise KunturError(f"job {job_id} has no Cmd", remedy="name its executable, as a string")
    for name, default in (("Iwd", ""), ("UserLog", "/")):
        if not os.path.isabs(ad.string(name, default) or default):
            raise KunturError(f"the {name} of job {job_id} is not an absolute path")
    if (limits := ad.text("ConcurrencyLimits")) is not None:
        _check_limits(ad, job_id, limits)


def _check_limits(ad: Ad, job_id: JobId, text: str) -> None:
    is_formula = bool(expression(text).references) or expression(text).volatile
    try:
        takes_any = is_formula or bool(limits_of(ad))
    except KunturError as error:
        raise KunturError(f"in job {job_id}, {error.cause}", remedy=error.remedy) from None
    if takes_any and ad.integer("JobUniverse") == Universe.LOCAL:
        raise KunturError(
            f"job {job_id} is in the local universe, where no concurrency limit holds",
            remedy="leave concurrency_limits out, or use the vanilla universe",
        )
