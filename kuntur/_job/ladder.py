"""The ladder: the larger requests that a job runs again with, each time it outgrows its memory.

The schedd keeps no place on it. The next rung follows from the job's request and its peak, so an
edit or a restart cannot confuse it. All amounts are in MB.
"""

from collections.abc import Iterator
from math import ceil

from kuntur._job.demand import MAX_JOB_STEPS
from kuntur._job.resources import STANDARD
from kuntur._job.submit_lines import LADDER_KEYS, Line, lines_of
from kuntur.classad._ad import Ad
from kuntur.classad._limits import Meter
from kuntur.classad._values import MAX_INTEGER, Value

RUNGS, NEXT, MOST = LADDER_KEYS.values()
# What the schedd last raised RequestMemory to.
RAISED = "RaisedRequestMemory"
ATTRIBUTES = (RUNGS, NEXT, MOST, RAISED)
_MOST_STEPS = MAX_JOB_STEPS // 50


def next_rung(job: Ad, request: int) -> int | None:
    """The first that gives more than `request` gave, and more than the job has been seen to use."""
    step = STANDARD["Memory"]
    too_little = max(max(1, ceil(request / step)) * step, job.integer("MemoryUsage"))
    return next((rung for rung in _rungs(job, request, too_little) if rung > too_little), None)


def top(job: Ad) -> int | None:
    """The most that the ladder leads to, as far as can be told before the job has run."""
    return max(_rungs(job, job.integer("RequestMemory"), MAX_INTEGER - 1), default=None)


def line(job: Ad) -> Line | None:
    """The key that sets the ladder's top, if the job has a ladder, and its place if that holds."""
    keys = {attribute: key for key, attribute in LADDER_KEYS.items()}
    key = next((keys[name] for name in (RUNGS, MOST, NEXT) if _has(job, name)), None)
    written = (each for each in lines_of(job) if each.key == key and not each.is_stale)
    return next(written, Line(key, "", is_stale=True)) if key else None


def raised_by(job: Ad) -> Line | None:
    """The ladder's line, if the job's request is a rung, and not the submit file's or an edit's."""
    return line(job) if RAISED in job and job.text(RAISED) == job.text("RequestMemory") else None


def megabytes(value: Value) -> int:
    """0 for what is not a size."""
    if (type(value) is int or type(value) is float) and 0 < value < MAX_INTEGER:
        return ceil(value)
    return 0


def _has(job: Ad, name: str) -> bool:
    """An edit can only take an attribute away by making it undefined."""
    return job.text(name) not in (None, "undefined")


def _rungs(job: Ad, request: int, too_little: int) -> Iterator[int]:
    trial = Ad({"RequestMemory": str(request)}, job)
    if _has(job, RUNGS):
        listed = trial.evaluate(RUNGS)
        yield from filter(None, map(megabytes, listed if isinstance(listed, list) else [listed]))
    elif not _has(job, MOST):
        if RAISED not in job and (once := megabytes(trial.evaluate(NEXT))):
            yield once
    elif most := megabytes(trial.evaluate(MOST)):
        meter = Meter()
        while request < (rung := megabytes(trial.evaluate(NEXT))) < most:
            yield rung
            # Steps too small to count through are all taken at once.
            request = rung if meter.steps < _MOST_STEPS else max(rung, too_little)
            trial.set("RequestMemory", request)
        yield most
