import os
import sys
import time
from collections.abc import Sequence

from kuntur._cli.interrupts import Interrupts
from kuntur._cli.listing.output import emit
from kuntur._cli.messages import complain, warn
from kuntur._cli.options import DIR, SCHEDD, Arguments, Option, Syntax, usage_error
from kuntur._cli.submit_file import current_folder
from kuntur._cli.sweep.choice import CONSTRAINT, FAILED, Choice, choose
from kuntur._cli.sweep.preview import preview
from kuntur._client.ids import job_id
from kuntur._config.config import Config
from kuntur._errors import KunturError
from kuntur._job.spooling import SPOOLED
from kuntur._job.states import JobStatus
from kuntur._rpc import user_environment
from kuntur._submit.description import read_description
from kuntur._submit.jobs import Submission
from kuntur._sweep import outputs, sources
from kuntur._sweep.remaking import Batch, Override, remake
from kuntur._sweep.rows import Row, selection_of
from kuntur._text import counted, read_text
from kuntur.v1.schedd_pb2 import ActRequest, ActResult

SYNTAX = Syntax(
    "CLUSTER | ROW ... [KEY=VALUE ...]",
    "Submit some rows of a sweep again, as they were last submitted. Each KEY=VALUE replaces a "
    "submit key, a macro or a queue variable. A row keeps its $(Cluster), $(Process), $(Row) and "
    "$(Step), so its outputs keep their names. Its held job is removed. Rows that are idle or "
    "running are left alone.",
    [
        FAILED,
        CONSTRAINT,
        Option("fi|le", "read this submit file, and its table, as they are now", "FILE"),
        Option("dry|-run", "change nothing, and show what would be submitted"),
        SCHEDD,
        DIR,
    ],
    ["12 --failed", "12 --failed request_memory=2GB", "12.3 seed=7", "12 --failed --file fit.sub"],
    dashes="--",
)

_ATTRIBUTES = (*sources.ATTRIBUTES, *outputs.ATTRIBUTES, SPOOLED)
_QUIET_SECONDS = 1.0
_POLL_SECONDS = 0.05


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    overrides = [Override.parse(word) for word in arguments.words if "=" in word]
    words = [word for word in arguments.words if "=" not in word]
    is_cluster = len(words) == 1 and words[0].removesuffix(".").isdecimal()
    if is_cluster and not arguments.has("failed") and not arguments.has("constraint"):
        raise usage_error(f"add --failed, or name the rows, as in {words[0].strip('.')}.0", prog)
    choice = choose(words, arguments, _ATTRIBUTES, prog)
    if not (rows := _runnable(choice)):
        print(f"Cluster {choice.sweep.cluster} has no such rows to run again.")
        return 0
    config = choice.pool.read_config(os.environ, "SUBMIT")
    batches = _batches(choice, rows, arguments, config)
    submission = remake(batches, overrides, user_environment(), config)
    outputs.check_outputs(choice.sweep, submission.clusters[0])
    warn(submission.warnings)
    if arguments.has("dry-run"):
        emit(preview(choice.sweep, submission.clusters[0]))
    else:
        _submit(choice, rows, submission)
    return 0


def _runnable(choice: Choice) -> list[Row]:
    sweep = choice.sweep
    if not choice.is_ours:
        raise KunturError(
            f"cluster {sweep.cluster} belongs to {sweep.owner}", remedy="only they can rerun it"
        )
    for cluster in sweep.unlisted_reruns:
        raise KunturError(
            f"some rows of the last rerun, cluster {cluster}, have yet to enter the queue",
            remedy=f"wait for them, or give up on them with {choice.command(f'rm {cluster}')}",
        )
    if sweep.dropped:
        complain(f"The history has dropped {counted(sweep.dropped, 'row')}, which cannot be rerun.")
    if pending := sum(row.outcome.is_pending for row in choice.rows):
        complain(
            f"Leaving {counted(pending, 'unfinished row')} alone; hold or remove any to rerun."
        )
    return [row for row in choice.rows if not row.outcome.is_pending]


def _batches(choice: Choice, rows: list[Row], arguments: Arguments, config: Config) -> list[Batch]:
    sources.refuse_dags(rows)
    if (file := arguments.value("file")) is None:
        batches = sources.as_submitted(rows)
        for name in sorted({name for batch in batches for name in batch.recipe.changed_files()}):
            complain(f"{name} has changed, and is not read; to use it, add --file SUBMIT_FILE.")
        return batches
    before, append = sources.command_line_of(rows[0])
    description = read_description(
        read_text(file, "submit file"),
        source=file,
        cwd=current_folder(),
        environ=user_environment(),
        config=config,
        before=before,
        append=append,
    )
    warn(description.warnings)
    return sources.from_file(description, choice.sweep, rows)


def _submit(choice: Choice, rows: list[Row], submission: Submission) -> None:
    transaction = choice.schedd.begin_submit(spool=any(row.job.boolean(SPOOLED) for row in rows))
    [cluster] = submission.clusters
    cluster.id = transaction.new_cluster()
    transaction.send_files([cluster])
    if queued := [row for row in rows if row.is_queued]:
        _remove(choice, queued, f"replaced by a rerun, cluster {cluster.id}")
        print(f"Removed {counted(len(queued), 'earlier job')} from the queue.")
    # Jobs must not be queued without their cluster being printed.
    with Interrupts():
        site_warnings = transaction.commit([cluster])
        what = f"{counted(len(rows), 'row')} of cluster {choice.sweep.cluster}"
        print(f"Submitted {what} again, as cluster {cluster.id}.")
        sys.stdout.flush()
    warn(site_warnings)
    if transaction.spools:
        fetch = choice.command(f"transfer_data {cluster.id}")
        complain(f"The files are spooled. When the jobs have ended, fetch theirs with {fetch}.")


def _remove(choice: Choice, rows: Sequence[Row], reason: str) -> None:
    """These go first, and for good: a release, a late output or a fetch would undo the rerun.

    If the submit then fails, their rows count as failed, so the same command can be given again.
    """
    schedd, jobs = choice.schedd, [job_id(row.job) for row in rows]
    is_stopped = f"JobStatus != {JobStatus.IDLE} && JobStatus != {JobStatus.RUNNING}"
    stopped = selection_of(jobs, is_stopped)
    results = schedd.act(ActRequest(action=ActRequest.REMOVE, selection=stopped, reason=reason))
    gone = {(each.cluster, each.proc) for each in results if each.outcome == ActResult.DONE}
    for row, job in zip(rows, jobs, strict=True):
        if job not in gone and row.job.integer("JobStatus") != JobStatus.REMOVED:
            raise KunturError(
                f"nothing was submitted, as job {job} has just been released, removed or fetched",
                remedy="give the command again",
            )
    on_a_machine = selection_of(jobs, "RemoteHost =!= undefined")
    say_at: float | None = time.monotonic() + _QUIET_SECONDS
    while running := list(schedd.query(on_a_machine, ["ClusterId", "ProcId"], limit=1)):
        if say_at and time.monotonic() > say_at:
            complain(f"Waiting for job {job_id(running[0])} to stop. Ctrl-C submits nothing.")
            say_at = None
        time.sleep(_POLL_SECONDS if say_at else _QUIET_SECONDS)
    # Those that leave_in_queue would keep.
    schedd.act(ActRequest(action=ActRequest.FORCE_REMOVE, selection=stopped))
