"""What a rerun would do, for its dry run."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from kuntur._cli.listing.table import MISSING, Column, table
from kuntur._cli.run.summary import arguments_of
from kuntur._job.sweeps import RERUN_PROC
from kuntur._submit.jobs import Cluster
from kuntur._sweep.rows import Row, Sweep
from kuntur._text import counted
from kuntur.classad._ad import Ad


class _Rerun(NamedTuple):
    row: Row
    job: Ad


def preview(sweep: Sweep, cluster: Cluster) -> Iterator[str]:
    common = Ad(cluster.common)
    jobs = [Ad(own, common) for own in cluster.procs]
    reruns = [_Rerun(sweep.rows[job.integer(RERUN_PROC)], job) for job in jobs]
    columns: list[Column[_Rerun]] = [
        Column("ROW", lambda each: str(each.row.id)),
        Column("WAS", lambda each: each.row.outcome.value),
        Column("MEMORY", lambda each: f"{each.job.integer('RequestMemory')} MB", right=True),
        Column("CPUS", lambda each: str(each.job.integer("RequestCpus")), right=True),
        Column("OUTPUT", lambda each: each.job.string("Out") or MISSING),
        Column("COMMAND", lambda each: _command(each.job)),
    ]
    yield from table(columns, sorted(reruns, key=lambda each: each.row.id), gap="  ")
    queued = sum(each.row.is_queued for each in reruns)
    removal = f", and remove {counted(queued, 'job')} from the queue" if queued else ""
    yield f"\nThis would submit {counted(len(reruns), 'row')} again{removal}.\n"


def _command(job: Ad) -> str:
    """As it would be typed. A job's description would hide what an override has changed."""
    return f"{posixpath.basename(job.string('Cmd'))} {arguments_of(job)}".strip() or MISSING
