import os

from kuntur._cli.listing.output import emit
from kuntur._cli.messages import complain, warn
from kuntur._cli.options import DIR, SCHEDD, Arguments, Option, Syntax, usage_error
from kuntur._cli.submit_file import current_folder
from kuntur._cli.sweep.choice import CONSTRAINT, FAILED, Choice, choose
from kuntur._cli.sweep.preview import preview
from kuntur._cli.sweep.replacing import replace_jobs
from kuntur._cli.sweep.turn import Turn
from kuntur._config.config import Config
from kuntur._errors import KunturError
from kuntur._job.spooling import SPOOLED
from kuntur._rpc import user_environment
from kuntur._submit.description import read_description
from kuntur._sweep import outputs, sources
from kuntur._sweep.remaking import Batch, Override, remake
from kuntur._sweep.rows import Row
from kuntur._text import counted, read_text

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


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    overrides = [Override.parse(word) for word in arguments.words if "=" in word]
    words = [word for word in arguments.words if "=" not in word]
    is_cluster = len(words) == 1 and words[0].removesuffix(".").isdecimal()
    if is_cluster and not arguments.has("failed") and not arguments.has("constraint"):
        raise usage_error(f"add --failed, or name the rows, as in {words[0].strip('.')}.0", prog)
    with Turn() as turn:
        take = (lambda _sweep: None) if arguments.has("dry-run") else turn.take
        _rerun(choose(words, arguments, _ATTRIBUTES, prog, take), overrides, arguments)
    return 0


def _rerun(choice: Choice, overrides: list[Override], arguments: Arguments) -> None:
    if not (rows := _runnable(choice)):
        print(f"Cluster {choice.sweep.cluster} has no such rows to run again.")
        return
    config = choice.pool.read_config(os.environ, "SUBMIT")
    batches = _batches(choice, rows, arguments, config)
    submission = remake(batches, overrides, user_environment(), config)
    outputs.check_outputs(choice.sweep, submission.clusters[0])
    warn(submission.warnings)
    if arguments.has("dry-run"):
        emit(preview(choice.sweep, submission.clusters[0]))
    else:
        replace_jobs(choice, rows, submission.clusters[0])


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
    before, append = sources.command_line_of(choice.sweep)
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
