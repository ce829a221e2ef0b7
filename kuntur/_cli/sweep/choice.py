"""Which sweep, and which of its rows, a command line names."""

import shlex
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

from kuntur._cli.options import Arguments, Option, usage_error
from kuntur._cli.schedds import chosen_schedd
from kuntur._cli.selection import all_of, chosen_pool
from kuntur._client.ids import ID_ATTRIBUTES, job_id, job_ref, of_clusters
from kuntur._client.schedd import ScheddClient
from kuntur._errors import KunturError
from kuntur._job.states import JobId
from kuntur._job.sweeps import RERUN_OF, RERUN_PROC
from kuntur._pool.directory import PoolDirectory
from kuntur._sweep.rows import Row, Sweep, find_sweep, read_rows, selection_of
from kuntur._text import excerpt
from kuntur.v1.schedd_pb2 import JobRef

FAILED = Option("fa|iled", "only the rows that crashed, were held or were removed")
CONSTRAINT = Option("con|straint", "only the rows whose latest job makes this true", "EXPR")


class Choice(NamedTuple):
    pool: PoolDirectory
    schedd: ScheddClient
    sweep: Sweep
    rows: list[Row]

    @property
    def is_ours(self) -> bool:
        return self.sweep.owner == self.schedd.connection.about("user")

    def command(self, words: str) -> str:
        """The whole command line, in backquotes, for this pool and this schedd."""
        name = f" -name {shlex.quote(self.schedd.name)}" if self.schedd.name else ""
        return f"`{self.pool.command(words + name)}`"


def choose(
    words: Sequence[str],
    arguments: Arguments,
    attributes: Sequence[str],
    prog: str,
    before_reading: Callable[[Sweep], object] = lambda _sweep: None,
) -> Choice:
    refs = [_ref(word, prog) for word in words]
    if not refs:
        raise usage_error("name a cluster", prog)
    constraint = all_of(arguments.values("constraint"))
    schedd = chosen_schedd(arguments)
    before_reading(sweep := find_sweep(schedd, refs[0].cluster))
    read_rows(schedd, sweep, attributes)
    rows = sweep.in_order()
    if len(refs) > 1 or refs[0].HasField("proc"):
        procs = {_row_of(schedd, sweep, ref) for ref in refs}
        rows = [row for row in rows if row.id.proc in procs]
    if arguments.has("failed"):
        rows = [row for row in rows if row.outcome.is_failure]
    if constraint and rows:
        those = of_clusters({job_id(row.job).cluster for row in rows}, constraint)
        listed = (listing(those, ID_ATTRIBUTES) for listing in (schedd.query, schedd.history))
        passing = set(map(job_id, chain.from_iterable(listed)))
        rows = [row for row in rows if job_id(row.job) in passing]
    return Choice(chosen_pool(arguments), schedd, sweep, rows)


def _ref(word: str, prog: str) -> JobRef:
    if (ref := job_ref(word)) is None:
        raise usage_error(f"{excerpt(word)} is not a cluster (12) or a row (12.3)", prog)
    return ref


def _row_of(schedd: ScheddClient, sweep: Sweep, ref: JobRef) -> int:
    """The proc of the row that a job, or a rerun of it, belongs to."""
    if not ref.HasField("proc"):
        raise KunturError(
            f"cluster {ref.cluster} is named along with others",
            remedy="name one cluster, or some of its rows",
        )
    job = JobId(ref.cluster, ref.proc)
    if job.cluster == sweep.cluster and job.proc in sweep.rows:
        return job.proc
    if job.cluster == sweep.cluster and job.proc in sweep.unlisted.get(job.cluster, ()):
        raise KunturError(
            f"row {job} has yet to enter the queue, because of max_idle or max_materialize",
            remedy="wait for the rows before it",
        )
    rerun = selection_of([job], f"{RERUN_OF} =?= {sweep.cluster}")
    for listing in (schedd.query, schedd.history):
        for found in list(listing(rerun, [RERUN_PROC])):
            return found.integer(RERUN_PROC)
    raise KunturError(
        f"neither the queue nor the history has {job} as a row of cluster {sweep.cluster}",
        remedy="name rows of one sweep, as its report lists them",
    )
