"""What has happened to a job, as lines of text that are stored with it, for `kuntur logs`.

A line is a time and a sentence, with tabs between. One that begins a run also gives its startd, and
the match if one was made for this job. An empty line stands for some that were dropped.
"""

from typing import NamedTuple

from kuntur._job.ending import ending_of
from kuntur._job.states import JobStatus
from kuntur._text import printable
from kuntur.classad._ad import Ad

_LINE_CHARACTERS = 1000
# A job that is held and released for ever keeps its beginning and its latest.
_FIRST_CHARACTERS, _LAST_CHARACTERS = 2000, 6000
_REASONS = {JobStatus.HELD: ("held", "HoldReason"), JobStatus.REMOVED: ("removed", "RemoveReason")}


class Line(NamedTuple):
    time: float
    text: str
    startd: str = ""
    match: str = ""


def continued(story: str, now: float, *fields: str) -> str:
    if len(story) > _FIRST_CHARACTERS + _LAST_CHARACTERS:
        first = story[:_FIRST_CHARACTERS].rpartition("\n")[0].partition("\n\n")[0].rstrip("\n")
        last = story[-_LAST_CHARACTERS:].partition("\n")[2].rpartition("\n\n")[2].lstrip("\n")
        story = f"{first}\n\n{last}"
    line = "\t".join([printable(field)[:_LINE_CHARACTERS] for field in fields])
    return f"{story}{now:.3f}\t{line}\n"


def from_ad(job: Ad) -> str:
    """For a job that was submitted on hold, or is from before stories were kept."""
    story = ""
    if slot := job.string("RemoteHost") or job.string("LastRemoteHost"):
        run = f"run {job.integer('NumShadowStarts')} sent to {slot}"
        story = continued(story, job.integer("JobCurrentStartDate"), run)
    status, since = JobStatus(job.integer("JobStatus")), job.integer("EnteredCurrentStatus")
    if status is JobStatus.COMPLETED:
        story = continued(story, since, ending_of(job))
    elif status in _REASONS:
        word, attribute = _REASONS[status]
        story = continued(story, since, f"{word}: {job.string(attribute)}")
    return story


def lines_of(story: str) -> list[Line]:
    lines: list[Line] = []
    for line in story.split("\n")[:-1]:
        if line:
            when, *fields = line.split("\t")
            lines.append(Line(float(when), *fields))
        elif lines:
            lines.append(Line(lines[-1].time, "(some of what followed is no longer kept)"))
    return lines
