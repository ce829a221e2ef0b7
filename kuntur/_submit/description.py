"""Read a submit file into its queue statements. This needs no pool."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kuntur import _machine
from kuntur._config.reader import Config
from kuntur._errors import KunturError, Place
from kuntur._job.states import JobId
from kuntur._macros.expressions import evaluate
from kuntur._macros.lines import Line, logical_lines
from kuntur._macros.reader import Reader, Statement, located
from kuntur._macros.table import Macro, MacroTable
from kuntur._submit import keys
from kuntur._submit.custom import custom_rules, unknown_keys
from kuntur._submit.job import Context, Job
from kuntur._submit.queue import LIMIT_KNOB, Queue, read_queue, too_many
from kuntur._submit.rules import TEXT_RULES
from kuntur._text import nearest, printable


@dataclass(frozen=True)
class Description:
    queues: list[Queue]
    """The statements that make at least one job."""
    cwd: Path
    environ: Mapping[str, str]
    config: Config
    warnings: list[KunturError]
    keeps_rows: bool = False
    """Whether the jobs' ads get what `kuntur report` and `kuntur rerun` need."""

    @property
    def jobs(self) -> int:
        return sum(queue.jobs for queue in self.queues)

    def context(self) -> Context:
        return Context(str(self.cwd), self.environ, self.config)


def read_description(
    text: str,
    *,
    source: str,
    cwd: Path,
    environ: Mapping[str, str],
    config: Config,
    before: Sequence[str] = (),
    append: Sequence[str] = (),
    queue: str | None = None,
    batch_name: str | None = None,
) -> Description:
    """Read `text`, which errors call `source`.

    The rest come from the command line. `before` is its `key=value` words, which the file may
    override. The lines of `append` are read before each queue statement. `queue` is what follows
    that word, for a file that has no such statement.
    """
    cwd = cwd.absolute()
    start = Place(printable(source))
    reading = Reading(new_macros(source, environ), cwd, most_jobs(config))
    overrides = [(line, Place("-append")) for line in append]
    if batch_name is not None:
        overrides.append((f"batch_name = {' '.join(batch_name.split())}", Place("-batch-name")))
    if queue is not None:
        overrides.append((f"queue {queue}", Place("-queue")))

    for word in before:
        for statement in reading.statements(reading.macros, word, Place("command line")):
            raise located(_not_understood(statement), statement.place)
    queues = []
    for statement in reading.queue_statements(reading.macros, text.removeprefix("\ufeff"), start):
        macros = reading.macros.copy()
        for line, place in overrides:
            if any(reading.queue_statements(macros, line, place)):
                raise KunturError(
                    f"the file has a queue statement, and {place} gives another",
                    place=statement.place,
                    remedy="remove one of them",
                )
        queues.append(reading.queue(statement, macros))
    if queues:
        reading.warn_of_late_keys(queues[-1].place)
    else:
        queues = reading.queues_from(overrides)
    if not queues:
        raise no_queue(Place(start.file, text.rstrip().count("\n") + 1))
    return describe(queues, cwd, environ, config, reading.warnings)


def no_queue(end: Place) -> KunturError:
    return KunturError(
        "there is no queue statement, so there are no jobs",
        place=end,
        remedy="end the file with the line: queue",
    )


def describe(
    queues: Sequence[Queue],
    cwd: Path,
    environ: Mapping[str, str],
    config: Config,
    warnings: list[KunturError],
) -> Description:
    """Check the statements that have been read. `warnings` are those from reading them."""
    warnings = warnings + unknown_keys(queues)
    description = Description(
        [each for each in queues if each.jobs], cwd, environ, config, warnings
    )
    if not description.queues:
        warnings.append(KunturError("this makes no jobs", place=queues[-1].place))
    _check_values(description)
    return description


class Reading:
    def __init__(self, macros: MacroTable, cwd: Path, limit: int = sys.maxsize) -> None:
        self.macros = macros
        self.warnings: list[KunturError] = []
        self._cwd = cwd
        self._most_jobs = limit
        self._jobs = 0
        self._as_last_queued: set[Macro] = set()

    def statements(self, macros: MacroTable, text: str, start: Place) -> Iterator[Statement]:
        if "\0" in text:
            raise KunturError(
                "there is a NUL character",
                place=Place(start.file, text.count("\n", 0, text.index("\0")) + 1),
                remedy="save the file as plain text in UTF-8",
            )
        return self.read(macros, logical_lines(text, start), start.file)

    def read(self, macros: MacroTable, lines: Iterable[Line], name: str) -> Iterator[Statement]:
        reader = Reader(macros, commands=True, attributes=True, folder=self._cwd)
        yield from reader.read_lines(lines, name)
        self.warnings += reader.warnings

    def queue_statements(self, macros: MacroTable, text: str, start: Place) -> Iterator[Statement]:
        return only_queues(self.statements(macros, text, start))

    def mark_queued(self) -> None:
        """Whatever is set from now on is late, unless another queue statement follows."""
        self._as_last_queued = set(self.macros)

    def queue(self, statement: Statement, macros: MacroTable) -> Queue:
        self.mark_queued()
        try:
            queue = read_queue(statement, macros, self._cwd, self._most_jobs, self.warnings)
        except KunturError as error:
            raise located(error, statement.place) from None
        self._jobs += queue.jobs
        if self._jobs > self._most_jobs:
            raise too_many(f"this makes {self._jobs:,}", self._most_jobs, statement.place)
        return queue

    def queues_from(self, overrides: list[tuple[str, Place]]) -> list[Queue]:
        """The command line's own queue statements, which come after all its assignments."""
        statements = [
            statement
            for line, place in overrides
            for statement in self.queue_statements(self.macros, line, place)
        ]
        return [self.queue(statement, self.macros) for statement in statements]

    def warn_of_late_keys(self, last_queue: Place) -> None:
        self.warnings += [
            KunturError(
                f"{macro.name} comes after the last queue statement, so it has no effect",
                place=macro.place,
                remedy=f"move it above line {last_queue.line}",
            )
            for macro in self.macros
            if macro not in self._as_last_queued
        ]


def only_queues(statements: Iterable[Statement]) -> Iterator[Statement]:
    for statement in statements:
        if statement.keyword != "queue":
            raise _not_understood(statement)
        yield statement


def _not_understood(statement: Statement) -> KunturError:
    error = statement.not_understood()
    if statement.keyword == "use":
        error.remedy = (
            "submit templates are not supported: put their lines in a file, and include it"
        )
    elif keys.is_supported(statement.keyword):
        error.remedy = printable(f"write {statement.keyword} = {statement.rest.lstrip(': ')[:80]}")
    elif nearest(statement.keyword, ["queue"]):
        error.remedy = "did you mean queue?"
    return error


def new_macros(source: str, environ: Mapping[str, str]) -> MacroTable:
    return MacroTable(environ, built_ins=_built_ins(source))


def _built_ins(source: str) -> dict[str, Callable[[], str]]:
    now = time.time()
    today = time.localtime(now)
    return {
        "SUBMIT_FILE": lambda: source,
        "SUBMIT_TIME": lambda: str(int(now)),
        "YEAR": lambda: f"{today.tm_year}",
        "MONTH": lambda: f"{today.tm_mon:02}",
        "DAY": lambda: f"{today.tm_mday:02}",
        "ARCH": _machine.arch,
        "OPSYS": _machine.opsys,
        "IsLinux": lambda: str(_machine.opsys() == "LINUX").lower(),
        "IsWindows": lambda: "false",
    }


def most_jobs(config: Config) -> int:
    place = config.place(LIMIT_KNOB) or Place(LIMIT_KNOB)
    limit = evaluate(config.value(LIMIT_KNOB) or "", place, LIMIT_KNOB)
    if not isinstance(limit, int) or limit < 1:
        raise KunturError(f"{LIMIT_KNOB} is not a count", place=place, remedy="write 1 or more")
    return limit


def _check_values(description: Description) -> None:
    """Translate each statement's first job, short of its files, to find mistakes early."""
    context = description.context()
    for queue in description.queues:
        job = Job(queue, context)
        next(job.each(JobId(1, 0)))
        for rule in (*TEXT_RULES, *custom_rules(job)):
            job.derive(rule)
