"""`kuntur history`, which is also condor_history."""

from collections.abc import Iterable
from functools import partial
from itertools import takewhile

from kuntur._cli.listing import views
from kuntur._cli.listing.jobs import HISTORY_COLUMNS
from kuntur._cli.listing.output import emit, row_limit, screen_width
from kuntur._cli.listing.table import attributes_read, table
from kuntur._cli.listing.views import View, job_id
from kuntur._cli.options import DIR, NO_DEBUG, ONE_POOL, Arguments, Option, Syntax
from kuntur._cli.selection import CONSTRAINT, all_of, chosen_pool, job_ref, select_jobs
from kuntur._client.schedd import ScheddClient
from kuntur.classad._ad import Ad
from kuntur.v1.schedd_pb2 import Selection

_NO_FILES = "the history is kept in the schedd's database"

SYNTAX = Syntax(
    "[CLUSTER | CLUSTER.PROC | USER]...",
    "List the jobs that have left the queue, the latest to leave first. ST is C for a job that "
    "completed, whatever its exit code, and X for one that was removed.",
    [
        CONSTRAINT,
        Option("lim|it m|atch", "at most so many jobs", "N"),
        Option(
            "si|nce",
            "only jobs that left after this job or cluster did, or after the latest job for "
            "which this expression is true",
            "JOB|EXPR",
        ),
        Option("completed|since", "only jobs that ended after this Unix time", "TIME"),
        Option("forw|ards", "oldest first; -limit then keeps the oldest"),
        Option("b|ackwards", "newest first (the default)"),
        *views.OPTIONS,
        DIR,
    ],
    ["-limit 10", "12 -af:jh ExitCode RemoteWallClockTime", "-constraint 'ExitCode != 0'"],
    refused={
        **ONE_POOL,
        "fi|le": _NO_FILES,
        "sea|rch": _NO_FILES,
        "dire|ctory": _NO_FILES,
        "lo|cal": _NO_FILES,
        "ext|ract": "redirect the output of -long",
        "sch|edd": "leave it out, as the schedd's history is the only one",
        "sca|nlimit": "use -limit or -since",
        "pr|int-format": "choose columns with -af or -format",
        "str|eam-results": "the output always streams",
        "sta|rtd": "",
        "ep|ochs": "",
        "tr|ansfer-history": "",
        "dae|mon": "",
        "u|serlog": "",
        "ty|pe": "",
        **NO_DEBUG,
        "dia|gnostic": "",
        "v|ersion": "run `kuntur version`",
    },
)

_ID = ("ClusterId", "ProcId")


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    view = views.chosen_view(arguments, jobs=True, empty_json="[\n]\n") or View(
        attributes_read(HISTORY_COLUMNS),
        partial(
            table, HISTORY_COLUMNS, screen=screen_width(arguments), measured=views.MEASURED_ROWS
        ),
    )
    selection, since, limit = _selection(arguments), _since(arguments), row_limit(arguments)
    order = [use.name for use in arguments.given if use.name in ("forwards", "backwards")]
    schedd = ScheddClient(chosen_pool(arguments))
    if order[-1:] == ["forwards"]:
        jobs = list(_newest_first(schedd, selection, since, view, 0))[::-1]
        emit(view.write(jobs[: limit or None]))
    else:
        emit(view.write(_newest_first(schedd, selection, since, view, limit)))
    return 0


def _selection(arguments: Arguments) -> Selection:
    constraints = arguments.values("constraint")
    if (time := arguments.integer("completedsince", most=2**62)) is not None:
        # Not a place to stop: a job with leave_in_queue may leave long after it ended.
        ended = "(CompletionDate ?: 0) > 0 ? CompletionDate : EnteredCurrentStatus"
        constraints.append(f"({ended}) > {time}")
    return select_jobs(arguments.words, constraints)


def _since(arguments: Arguments) -> Selection | None:
    if (word := arguments.value("since")) is None:
        return None
    ref = job_ref(word)
    return Selection(constraint=all_of([word])) if ref is None else Selection(ids=[ref])


def _newest_first(
    schedd: ScheddClient, selection: Selection, since: Selection | None, view: View, limit: int
) -> Iterable[Ad]:
    stop = None if since is None else next(schedd.history(since, _ID, 1), None)
    if stop is None:
        return schedd.history(selection, view.projection(), limit)
    jobs = schedd.history(_including(selection, stop), view.projection(*_ID), limit)
    return takewhile(lambda job: job_id(job) != job_id(stop), jobs)


def _including(selection: Selection, job: Ad) -> Selection:
    """The job to stop at must be listed, even if it is not one of those asked for."""
    cluster, proc = map(job.integer, _ID)
    wider = Selection(ids=selection.ids, owners=selection.owners)
    if selection.ids or selection.owners:
        wider.ids.add(cluster=cluster, proc=proc)
    if selection.constraint:
        wider.constraint = f"ClusterId == {cluster} && ProcId == {proc} || ({selection.constraint})"
    return wider
