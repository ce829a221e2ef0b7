"""The last words of a run."""

import math
import os
import shlex
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kuntur._cli.run.sizing import Sizing
from kuntur._client.tally import Failure, State, Tally
from kuntur._errors import KunturError
from kuntur._files import last_line
from kuntur._job.states import JobId
from kuntur._job.words import job_arguments
from kuntur._text import counted
from kuntur.classad._ad import Ad

ATTRIBUTES = ("Args", "Arguments", "Err", "Iwd")

_LINE_LENGTH = 200
# A file server's clock may be a little behind ours.
_CLOCK_SKEW_SECONDS = 2


def failures(tally: Tally, started: float) -> Iterator[str]:
    for job_id, failure in sorted(tally.failures.items()):
        yield from _failure_lines(job_id, failure, started)


def summary(tally: Tally, sizing: Sizing, started: float, now: float) -> Iterator[str]:
    yield from failures(tally, started)
    yield from sizing.report(all_succeeded=not tally.failures)
    took = duration(now - started)
    if not tally.failures:
        yield f"{counted(tally.total, 'job')} succeeded in {took}."
        return
    ran = [failure.job for failure in tally.failures.values() if not failure.is_queued]
    if any(job.string("Err") == os.devnull for job in ran):
        yield "To see why a job fails, keep its stderr: add `error = job.$(Process).err`."
    if unstarted := tally.total - tally.ended:
        yield f"{counted(unstarted, 'job')} did not start, because of max_idle or max_materialize."
    succeeded = tally.counts[State.SUCCEEDED]
    yield (
        f"{len(tally.failures):,} of {counted(tally.total, 'job')} failed, "
        f"and {succeeded:,} succeeded, in {took}."
    )


def _failure_lines(job_id: JobId, failure: Failure, started: float) -> Iterator[str]:
    arguments = _shortened(arguments_of(failure.job))
    yield f"Job {job_id}{f' ({arguments})' if arguments else ''} {failure.what}"
    path = os.path.join(failure.job.string("Iwd"), failure.job.string("Err"))
    if (line := last_words(path, started)) is not None:
        name = os.path.relpath(path) if path.startswith(os.getcwd() + os.sep) else path
        yield f"    {name}: {line}" if line else f"    {name} is empty"


def arguments_of(job: Ad) -> str:
    try:
        return shlex.join(job_arguments(job))
    except KunturError:  # That is then why the job failed.
        return job.text("Arguments") or job.text("Args") or ""


def last_words(path: str, since: float, until: float = math.inf) -> str | None:
    """None for a file that this run did not write: another run's words would mislead."""
    with suppress(OSError, ValueError):
        about = os.stat(path)
        is_ours = since - _CLOCK_SKEW_SECONDS <= about.st_mtime <= until + _CLOCK_SKEW_SECONDS
        if stat.S_ISREG(about.st_mode) and is_ours:
            return last_line(Path(path))
    return None


def _shortened(text: str) -> str:
    return text if len(text) <= _LINE_LENGTH else f"{text[:_LINE_LENGTH]}..."


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    hours, minutes = divmod(int(seconds) // 60, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {int(seconds) % 60} s"
