"""`kuntur history`, which is also condor_history."""

from functools import partial

from kuntur._cli.listing import views
from kuntur._cli.listing.jobs import HISTORY_COLUMNS
from kuntur._cli.listing.output import emit, row_limit, screen_width
from kuntur._cli.listing.table import attributes_read, table
from kuntur._cli.listing.views import View
from kuntur._cli.options import BY_NAME, DIR, NO_DEBUG, SCHEDD, Arguments, Option, Syntax
from kuntur._cli.schedds import chosen_schedd
from kuntur._cli.selection import CONSTRAINT, all_of, select_jobs
from kuntur._client.ids import job_ref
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
        SCHEDD,
        DIR,
    ],
    ["-limit 10", "12 -af:jh ExitCode RemoteWallClockTime", "-constraint 'ExitCode != 0'"],
    refused={
        **BY_NAME,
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
    schedd = chosen_schedd(arguments)
    newest_first = schedd.history if since is None else partial(schedd.history_since, since)
    if order[-1:] == ["forwards"]:
        jobs = list(newest_first(selection, view.projection()))[::-1]
        emit(view.write(jobs[: limit or None]))
    else:
        emit(view.write(newest_first(selection, view.projection(), limit)))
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
