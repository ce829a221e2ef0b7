import os
import shlex
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue

from kuntur._cli.interrupts import Interrupts
from kuntur._cli.messages import complain, warn
from kuntur._cli.options import DIR, SCHEDD, Arguments, Option, Syntax, usage_error
from kuntur._cli.run.progress import Progress, progress
from kuntur._cli.run.summary import duration
from kuntur._cli.schedds import schedd_name
from kuntur._cli.submit_file import FILE_OPTIONS, STANDARD_INPUT, named_file, read_submit_file
from kuntur._client.connection import NoPool
from kuntur._mw.command import Command
from kuntur._mw.from_submit import tasks_in
from kuntur._mw.master import Master
from kuntur._mw.options import DEFAULT_TRIES, DEFAULT_WORKERS, MOST_TRIES, MOST_WORKERS, Options
from kuntur._pool.directory import find_pool
from kuntur._pool.locks import is_absent
from kuntur._text import counted, excerpt, printable

SYNTAX = Syntax(
    "FILE [KEY=VALUE ...]",
    "Run the jobs of a submit file as tasks: a few worker jobs each run many, or BOINC volunteers "
    "do. The exit status is 1 if any task fails.\n\n"
    "What has finished is recorded, so the same command goes on from where it stopped. If no pool "
    "is running and there is no --dir, the workers have a private one.",
    [
        Option(
            "workers", f"the most worker jobs (default: {DEFAULT_WORKERS}, or a core each)", "N"
        ),
        Option("tries", f"for a task that crashes (default: {DEFAULT_TRIES})", "N"),
        Option("copy-stragglers", "near the end, run a second copy of a task that is slow"),
        Option("progress", "where to record it (default: FILE.progress)", "FOLDER"),
        Option("project", "serve the tasks as this BOINC project; see `kuntur project`", "FOLDER"),
        Option("port", "the port that workers dial (default: any)", "N"),
        *FILE_OPTIONS,
        SCHEDD,
        DIR,
    ],
    ["sweep.sub --workers 20", "sweep.sub --project volunteers"],
    dashes="--",
)

_TICK_SECONDS = 0.2
_MOST_NAMED = 10

Running = Mapping[Future[list[Path]], Command]


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    options = _options(arguments, prog)
    description = read_submit_file(arguments, options.pool.read_config(os.environ, "SUBMIT"))
    commands, worker, warnings = tasks_in(description)
    warn(warnings)
    if not commands:
        return 0
    began = time.monotonic()
    news = SimpleQueue[str | Future[list[Path]]]()
    with Interrupts() as interrupts:
        with interrupts.allowed():
            master = Master(replace(options, job=worker), news.put)
        try:
            with progress(len(commands)) as display, interrupts.allowed():
                running = {master.submit_command(command): command for command in commands}
                _follow(master, running, news, display)
        except BaseException:
            master.abort()
            master.join()
            with suppress(OSError):  # The terminal may be what has gone.
                done = f"{master.finished_by.total():,} of {counted(len(commands), 'task')}"
                complain(f"Stopped with {done} finished. The same command runs the rest.")
            raise
    for line in _summary(running, master.finished_by, time.monotonic() - began):
        print(printable(line))
    return int(any(future.exception() for future in running))


def _options(arguments: Arguments, prog: str) -> Options:
    file, project = named_file(arguments), arguments.value("project")
    if file is None:
        raise usage_error("name a submit file", prog)
    if file == STANDARD_INPUT and not arguments.value("progress"):
        raise usage_error("tasks from standard input need --progress", prog)
    workers = arguments.integer("workers", 0 if project else 1, MOST_WORKERS)
    pool, schedd = find_pool(arguments.value("dir"), os.environ), schedd_name(arguments)
    if workers != 0 and (arguments.has("dir") or schedd) and is_absent(pool):
        raise NoPool(pool)
    return Options(
        pool,
        schedd,
        max_workers=workers,
        max_tries=arguments.integer("tries", 1, MOST_TRIES) or DEFAULT_TRIES,
        copy_stragglers=arguments.has("copy-stragglers"),
        progress=Path(arguments.value("progress") or f"{file}.progress").absolute(),
        project=Path(project).absolute() if project else None,
        port=arguments.integer("port", 0, 65535) or 0,
    )


def _follow(
    master: Master, running: Running, news: SimpleQueue[str | Future[list[Path]]], display: Progress
) -> None:
    """Until the master has ended, and said all that it had to."""
    for future in running:
        future.add_done_callback(news.put)
    ended = failed = 0
    while ended < len(running):
        with suppress(Empty):
            if isinstance(item := news.get(timeout=_TICK_SECONDS), str):
                display.say(item)
            else:
                ended, failed = ended + 1, failed + bool(item.exception())
        display.show(ended, f"{failed:,} failed" if failed else "")
    master.close()
    master.join()
    while not news.empty():
        display.say(str(news.get()))


def _summary(running: Running, finished_by: Counter[str], seconds: float) -> Iterator[str]:
    errors = {
        command: error for future, command in running.items() if (error := future.exception())
    }
    # When no worker can start, every task has the same error.
    reasons = {str(error): command for command, error in errors.items()}
    for reason, command in list(reasons.items())[:_MOST_NAMED]:
        yield reason[:1].upper() + reason[1:]
        if reason.startswith(command.label) and command.arguments:
            yield f"  arguments: {excerpt(shlex.join(command.arguments), 200)}"
    if len(reasons) > _MOST_NAMED:
        yield f"{len(reasons) - _MOST_NAMED:,} more failed."
    finished = f"{finished_by.total():,} of {counted(len(running), 'task')} finished"
    shares = [f"{count:,} by {who}" for who, count in finished_by.most_common(_MOST_NAMED)]
    if len(finished_by) > _MOST_NAMED:
        shares.append(f"the rest by {counted(len(finished_by) - _MOST_NAMED, 'other')}")
    yield f"{finished}, in {duration(seconds)}{': ' if shares else ''}{', '.join(shares)}."
    if errors:
        yield "The same command tries the others again."
