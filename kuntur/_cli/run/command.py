import os
import shlex
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

from kuntur._cli.interrupts import Interrupts
from kuntur._cli.messages import complain, warn
from kuntur._cli.options import DIR, SCHEDD, Syntax, usage_error
from kuntur._cli.run.jobs import Jobs
from kuntur._cli.run.progress import progress
from kuntur._cli.run.sizing import Sizing
from kuntur._cli.run.summary import failures, summary
from kuntur._cli.schedds import schedd_name
from kuntur._cli.submit_file import FILE_OPTIONS, FORCE, named_file, read_submit_file
from kuntur._client.connection import NoPool
from kuntur._client.schedd import ScheddClient
from kuntur._client.tally import Tally, site_release
from kuntur._errors import KunturError
from kuntur._job.states import JobStatus
from kuntur._pool.directory import PoolDirectory, find_pool
from kuntur._pool.locks import is_absent
from kuntur._rpc import user_environment
from kuntur._submit.description import Description
from kuntur._submit.jobs import build
from kuntur._text import counted, printable

SYNTAX = Syntax(
    "FILE [KEY=VALUE ...]",
    "Submit jobs, show their progress, and end with a summary that names each failure. The exit "
    "status is 1 if any job fails, is held or is removed. Ctrl-C removes the jobs.\n\n"
    "If no pool is running and there is no --dir, a private pool is started for these jobs alone. "
    "Each KEY=VALUE is set before the file is read. A FILE whose name ends in .dag is a DAG.",
    [*FILE_OPTIONS, FORCE, SCHEDD, DIR],
    ["sweep.sub", "sweep.sub samples=1000", "diamond.dag"],
    dashes="--",
)

_QUIET_REMOVAL_SECONDS = 1.0


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    if (file := named_file(arguments)) is None:
        raise usage_error("name a submit file", prog)
    pool = find_pool(arguments.value("dir"), os.environ)
    name, is_private = schedd_name(arguments), is_absent(pool)
    if is_private and (arguments.has("dir") or name):
        raise NoPool(pool)
    run: Callable[[PoolDirectory, ScheddClient, Interrupts, bool], int]
    if file.lower().endswith(".dag"):
        from kuntur._cli.run.dag import DagRun

        run = DagRun(file, arguments, pool)
    elif arguments.has("force"):
        raise usage_error("--force is only for a DAG, whose file's name ends in .dag", prog)
    else:
        description = read_submit_file(arguments, pool.read_config(os.environ, "SUBMIT"))
        if not description.jobs:
            warn(description.warnings)
            return 0
        run = partial(_run, description)
    with Interrupts() as interrupts, ExitStack() as stack:
        if is_private:
            with interrupts.allowed():
                pool = _start_private_pool(stack)
        return run(pool, ScheddClient(pool, name), interrupts, is_private)


def _start_private_pool(stack: ExitStack) -> PoolDirectory:
    from kuntur._pool.start import private_pool

    complain("No pool is running, so this run has a private one.")
    pool, warnings = stack.enter_context(private_pool(user_environment()))
    warn(warnings)
    return pool


def _run(
    description: Description,
    pool: PoolDirectory,
    schedd: ScheddClient,
    interrupts: Interrupts,
    is_private: bool,
) -> int:
    with interrupts.allowed():
        transaction = schedd.begin_submit()
        submission = build(description, transaction.new_cluster)
        transaction.send_files(submission.clusters)
    warn(submission.warnings)
    jobs = Jobs(pool, schedd, [each.id for each in submission.clusters], is_private=is_private)
    tally = Tally(description.jobs, site_release(pool))
    sizing = Sizing(submission.clusters)
    started = time.time()
    is_queued = False
    try:
        site_warnings = transaction.commit(submission.clusters)
        is_queued = True
        complain(f"Submitted {counted(tally.total, 'job')} to cluster {_numbers(jobs, ', ')}.")
        warn(site_warnings)
        with progress(tally.total) as display, interrupts.allowed():
            jobs.follow(tally, sizing, display)
    except BaseException as error:
        # Hours of work are not thrown away because the pool was out of reach for a while.
        if is_queued and isinstance(error, KunturError):
            if not is_private:
                complain(f"The jobs are still queued; see `{_command(jobs, 'wait')}`.")
        else:
            _abandon(jobs, interrupts)
        if is_queued and transaction.spools:
            with suppress(OSError):
                complain(f"Fetch any that completed with `{_command(jobs, 'transfer_data')}`.")
        with interrupts.allowed(), suppress(OSError):
            for line in failures(tally, started):
                print(printable(line))
        raise
    with interrupts.allowed():
        is_fetched = not transaction.spools or _fetch(jobs)
        for line in summary(tally, sizing, started, time.time()):
            print(printable(line))
        _settle_leftovers(jobs, tally)
        if tally.failures and tally.total > 1 and not is_private and len(jobs.clusters) == 1:
            complain(f"For every row, and how to rerun those, see `{_command(jobs, 'report')}`.")
    return 0 if is_fetched and not tally.failures else 1


def _fetch(jobs: Jobs) -> bool:
    try:
        problems = list(jobs.fetch().values())
    except KunturError as error:
        problems = [error]
    if problems:
        complain(f"Not all outputs were fetched: {problems[0]}")
        complain(f"They are kept; fetch them with `{_command(jobs, 'transfer_data')}`.")
    return not problems


def _abandon(jobs: Jobs, interrupts: Interrupts) -> None:
    try:
        removed = jobs.remove("kuntur run was interrupted")
        if not removed:
            return
        with interrupts.allowed():
            if not jobs.wait_until_gone(_QUIET_REMOVAL_SECONDS):
                with suppress(OSError):  # The terminal may be what has gone.
                    complain("Waiting for the running jobs to stop.")
                # Stopping a private pool is quicker with a job that ignores its signal.
                if not jobs.is_private:
                    jobs.wait_until_gone()
        with suppress(OSError):
            complain(f"Removed {counted(removed, 'unfinished job')}.")
    except KunturError:
        if not jobs.is_private:
            complain(f"The jobs may still be queued; remove them with `{_command(jobs, 'rm')}`.")


def _settle_leftovers(jobs: Jobs, tally: Tally) -> None:
    left = [failure.job for failure in tally.failures.values() if failure.is_queued]
    if not left:
        return
    if jobs.is_private:
        # Their logs get an ending, for whoever waits on one.
        removed = jobs.remove("the private pool of kuntur run is stopping")
        print(f"Removed {counted(removed, 'unfinished job')} with the private pool.")
        return
    all_held = all(job.integer("JobStatus") == JobStatus.HELD for job in left)
    print(f"Left {counted(len(left), 'job')} {'held ' if all_held else ''}in the queue:")
    print(printable(f"  {_command(jobs, 'release')}  # to try again"))
    print(printable(f"  {_command(jobs, 'rm')}  # to give up"))


def _numbers(jobs: Jobs, separator: str) -> str:
    return separator.join(map(str, jobs.clusters))


def _command(jobs: Jobs, name: str) -> str:
    if jobs.schedd.name:
        name += f" -name {shlex.quote(jobs.schedd.name)}"
    return jobs.pool.command(f"{name} {_numbers(jobs, ' ')}")
