import os
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import count

from kuntur._cli.advice import asking_collector
from kuntur._cli.interrupts import Interrupts
from kuntur._cli.messages import complain, warn
from kuntur._cli.options import BY_NAME, DIR, NO_DEBUG, SCHEDD, Arguments, Given, Option, Syntax
from kuntur._cli.submit_file import FILE_OPTIONS, STANDARD_INPUT, named_file, read_submit_file
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory, find_pool
from kuntur._submit.description import Description
from kuntur._submit.jobs import Cluster, Submission, build
from kuntur.classad._expr import stored_expression

SYNTAX = Syntax(
    "[KEY=VALUE ...] [FILE | -]",
    "Queue the jobs that a submit file describes: all of them, or none if anything is wrong. "
    "Each KEY=VALUE is set before the file is read. With no FILE, or with -, the file is read "
    "from standard input; as in HTCondor, - also means -verbose unless -terse is given.",
    [
        *FILE_OPTIONS,
        Option("f|ile", "the submit file, whatever its name looks like", "FILE"),
        Option(
            "i|nteractive", "run a shell in place of the job, on this terminal; FILE is optional"
        ),
        Option("te|rse", "print only the first and last job id of each cluster"),
        Option("v|erbose", "print each job's ad"),
        Option("dry|-run", "queue nothing, and write the ads to FILE or -; needs no pool", "FILE"),
        Option("max|jobs", "refuse if there would be more jobs than this", "N"),
        Option("single|-cluster", "refuse if there would be more than one cluster"),
        Option("sp|ool", "send the inputs now, and keep the outputs for `kuntur transfer_data`"),
        Option("r|emote", "the same as -name SCHEDD -spool", "SCHEDD"),
        SCHEDD,
        DIR,
    ],
    ["sweep.sub", "-terse size=10 sweep.sub", "-dry-run - sweep.sub -append request_memory=2GB"],
    {
        **NO_DEBUG,
        **BY_NAME,
        "du|mp": "use -dry-run",
        "d|isable": "make the files before submitting",
        "fac|tory": "set max_idle or max_materialize",
        "allow-crlf-script": "convert the script's line ends, or it cannot start",
        "unused": "",
        "cap|abilities": "",
    },
)

# The files of an earlier run of the real job must not be emptied.
_INTERACTIVE = ("MY.InteractiveJob = true", "input =", "output =", "error =", "hold = false")
_MOST_DOTS = 60
_FORECAST_SECONDS = 2.0


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    pool = find_pool(arguments.value("dir"), os.environ)
    if arguments.has("interactive"):
        arguments.given.extend(Given("append", (line,), "") for line in _INTERACTIVE)
        if not (named_file(arguments) or arguments.has("queue")):
            arguments.given.append(Given("queue", (), ""))
    description = read_submit_file(arguments, pool.read_config(os.environ, "SUBMIT"))
    if (destination := arguments.value("dry-run")) is None:
        return _submit(pool, description, arguments)
    _dry_run(destination, description, arguments)
    return 0


def _submit(pool: PoolDirectory, description: Description, arguments: Arguments) -> int:
    from kuntur._analysis.forecast import Forecast
    from kuntur._cli.schedds import schedd_name
    from kuntur._client.schedd import ScheddClient

    schedd = ScheddClient(pool, schedd_name(arguments, ("name", "remote")))
    transaction = schedd.begin_submit(spool=arguments.has("spool") or arguments.has("remote"))
    submission = _build(description, transaction.new_cluster, arguments)
    clusters = submission.clusters
    transaction.send_files(clusters)
    # Jobs must not be queued without their ids being printed.
    with Interrupts():
        site_warnings = transaction.commit(clusters)
        if arguments.has("terse"):
            _print_ranges(clusters)
        elif arguments.has("verbose") or named_file(arguments) == STANDARD_INPUT:
            print("Submitting job(s)")
            _print_ads(clusters)
        else:
            print(f"Submitting job(s){_dots(submission)}")
            _print_counts(clusters, "submitted")
        sys.stdout.flush()
    # Workflow tools take the first line of either stream for the job's id.
    if transaction.spools and clusters:
        words = [*(["-name", schedd.name] if schedd.name else []), *(str(c.id) for c in clusters)]
        fetch = pool.command(f"transfer_data {shlex.join(words)}")
        complain(f"The files are spooled. When the jobs have ended, fetch theirs with `{fetch}`.")
    warn([*submission.warnings, *site_warnings])
    forecast = Forecast(pool, schedd)
    # The jobs are queued, so nothing that goes wrong now may fail the submit.
    try:
        with asking_collector(pool, _FORECAST_SECONDS):
            warn(forecast.warnings(clusters))
    except KunturError:
        warn(forecast.unexplained)
    if arguments.has("interactive") and clusters:
        from kuntur._cli.inside.interactive import attend

        return attend(pool, schedd, clusters[0].id)
    return 0


def _dry_run(destination: str, description: Description, arguments: Arguments) -> None:
    submission = _build(description, count(1).__next__, arguments)
    ads = [_lines(ad, "=") for cluster in submission.clusters for ad in _changes(cluster)]
    terse = arguments.has("terse")
    if destination == "-":
        print("" if terse else "Dry-Run job(s)")
        print(*ads, sep="\n" if terse else ".\n", end="" if terse or not ads else ".\n")
    else:
        with open(destination, "wb") as file:
            file.writelines(os.fsencode(f"\n{ad}") for ad in ads)
        if not terse:
            print(f"Dry-Run job(s){_dots(submission)}")
    if terse:
        _print_ranges(submission.clusters)
    else:
        _print_counts(submission.clusters, "dry-run")
    warn(submission.warnings)


def _build(
    description: Description, new_cluster: Callable[[], int], arguments: Arguments
) -> Submission:
    most = arguments.integer("maxjobs")
    if most and description.jobs > most:
        raise KunturError(f"this makes {description.jobs:,} jobs, and -maxjobs allows {most:,}")
    submission = build(description, new_cluster)
    if arguments.has("interactive") and description.jobs > 1:
        del submission.clusters[1:], submission.clusters[0].procs[1:]
        complain(f"Of the file's {description.jobs:,} jobs, the first is run interactively.")
    if arguments.has("single-cluster") and len(submission.clusters) > 1:
        raise KunturError(
            f"this makes {len(submission.clusters)} clusters, and -single-cluster allows one",
            remedy="give every queue statement the same executable",
        )
    return submission


def _dots(submission: Submission) -> str:
    return "." * min(sum(len(cluster.procs) for cluster in submission.clusters), _MOST_DOTS)


def _print_ranges(clusters: Sequence[Cluster]) -> None:
    for cluster in clusters:
        print(f"{cluster.id}.0 - {cluster.id}.{len(cluster.procs) - 1}")


def _print_counts(clusters: Sequence[Cluster], done: str) -> None:
    for cluster in clusters:
        print(f"{len(cluster.procs)} job(s) {done} to cluster {cluster.id}.")


def _print_ads(clusters: Sequence[Cluster]) -> None:
    for cluster in clusters:
        for proc, own in enumerate(cluster.procs):
            ad = {"ClusterId": str(cluster.id), "ProcId": str(proc), **cluster.common, **own}
            print(f"** Proc {cluster.id}.{proc}:\n{_lines(dict(sorted(ad.items())), ' = ')}")


def _changes(cluster: Cluster) -> Iterator[dict[str, str]]:
    """As HTCondor shows a dry run: all of the first job, then how each other differs from it."""
    first, *others = cluster.procs
    yield {"ClusterId": str(cluster.id), **cluster.common, **first, "ProcId": "0"}
    for proc, own in enumerate(others, 1):
        texts = dict.fromkeys(first, "undefined") | own
        changed = {name: text for name, text in texts.items() if text != first.get(name)}
        yield {"ProcId": str(proc), **changed}


def _lines(ad: dict[str, str], equals: str) -> str:
    return "".join(
        f"{name}{equals}{stored_expression(text).old_text}\n" for name, text in ad.items()
    )
