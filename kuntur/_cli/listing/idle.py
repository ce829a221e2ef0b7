"""The lines under the table of `kuntur q` that say why jobs are idle."""

from collections.abc import Iterator, Sequence

from kuntur._analysis.groups import Group, grouped, is_idle
from kuntur._analysis.words import id_ranges
from kuntur._cli.schedds import addressed
from kuntur._client.ids import job_count, job_id, job_ids
from kuntur._client.schedd import ScheddClient
from kuntur._job.waiting import Cause
from kuntur._pool.directory import PoolDirectory
from kuntur._text import counted, printable, shortened
from kuntur.classad._ad import Ad
from kuntur.v1.schedd_pb2 import JobRef, Selection

_MOST_REASONS = 10
_ANALYSIS_SECONDS = 2.0


def idle_reasons(
    pool: PoolDirectory, schedd: ScheddClient, jobs: Sequence[Ad], screen: int | None
) -> Iterator[str]:
    by_reason: dict[str, list[Ad]] = {}
    for reason, group in _reasons(pool, schedd, grouped(filter(is_idle, jobs))):
        by_reason.setdefault(reason, []).extend(group.jobs)
    if not by_reason:
        return
    yield printable(addressed("Why jobs are idle (`kuntur why` says more):", schedd)) + "\n"
    rows = sorted(by_reason.items(), key=lambda row: min(map(job_id, row[1])))
    for reason, alike in rows[:_MOST_REASONS]:
        line = printable(
            f"  {id_ranges(sorted(each for run in alike for each in job_ids(run)))}: {reason}"
        )
        yield f"{shortened(line, max(screen, 20)) if screen else line}\n"
    if rest := sum(job_count(run) for _, alike in rows[_MOST_REASONS:] for run in alike):
        yield f"  and other reasons for {counted(rest, 'job')}\n"


def _reasons(
    pool: PoolDirectory, schedd: ScheddClient, groups: list[Group]
) -> Iterator[tuple[str, Group]]:
    vague: list[JobRef] = []
    for group in groups:
        if group.cause is Cause.UNMATCHABLE:
            vague += (JobRef(**job._asdict()) for run in group.jobs for job in job_ids(run))
        elif group.wait:
            yield group.wait.reason, group
    if vague:
        from kuntur._cli.why.answers import Inquiry

        for answer in Inquiry(pool, schedd, Selection(ids=vague)).answers(
            seconds=_ANALYSIS_SECONDS
        ):
            if answer.group.wait:
                yield answer.reason, answer.group
