"""A report's rows, as a table and as CSV."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kuntur._cli.listing.table import MISSING, Column, table
from kuntur._cli.run.summary import arguments_of, last_words
from kuntur._cli.spreadsheet import csv_lines
from kuntur._cli.sweep.choice import Choice
from kuntur._client.ids import job_id
from kuntur._job import sweeps
from kuntur._job.ending import ending_of, exit_status
from kuntur._job.states import JobId
from kuntur._sweep import uses
from kuntur._sweep.outcomes import Outcome
from kuntur._sweep.rows import Row, Sweep
from kuntur._sweep.uses import Use, Uses, uses_of
from kuntur.classad._ad import Ad

_RUN_DATES = ("JobCurrentStartDate", "CompletionDate")
ATTRIBUTES = (
    *(sweeps.VARIABLES, sweeps.VALUES, "Args", "Arguments", "Err", "Iwd"),
    *_RUN_DATES,
    *uses.ATTRIBUTES,
)
_CSV_HEADINGS = (
    *("outcome", "exit_code", "signal", "reason", "job", "memory_mb", "request_memory_mb"),
    *("cpus", "request_cpus", "seconds", "allowed_seconds", "disk_mb", "request_disk_mb"),
    *("gpus", "request_gpus"),
)
_CRASHES = (Outcome.EXITED, Outcome.KILLED)
_WIDEST_VALUE = 40


class Line(NamedTuple):
    row: Row
    variables: dict[str, str]
    uses: Uses
    reason: str


def lines_of(choice: Choice, now: float) -> list[Line]:
    crashes = [row for row in choice.rows if row.outcome in _CRASHES]
    # Another user must not choose a file for us to read.
    said = _last_words(choice.sweep, crashes) if crashes and choice.is_ours else {}
    return [
        Line(row, _variables(row.job), uses_of(row.job, now), said.get(row.id) or _reason(row))
        for row in choice.rows
    ]


def _variables(job: Ad) -> dict[str, str]:
    """A job with none to show is told from the others by its arguments."""
    if variables := sweeps.variables_of(job):
        return variables
    return {"arguments": arguments} if (arguments := arguments_of(job)) else {}


def _last_words(sweep: Sweep, crashes: Sequence[Row]) -> dict[JobId, str | None]:
    """A file that several rows write may end with any one's."""
    writers = Counter(_stderr(row.job) for row in sweep.rows.values())
    return {
        row.id: last_words(os.path.join(*_stderr(row.job)), *map(row.job.integer, _RUN_DATES))
        for row in crashes
        if writers[_stderr(row.job)] == 1
    }


def _stderr(job: Ad) -> tuple[str, str]:
    return job.string("Iwd"), job.string("Err")


def _reason(row: Row) -> str:
    if row.outcome in _CRASHES:
        return ending_of(row.job)
    if not row.outcome.is_failure:
        return ""
    return row.job.string("HoldReason") or row.job.string("RemoveReason")


def as_table(lines: Sequence[Line], screen: int | None) -> Iterator[str]:
    def variable(name: str) -> Column[Line]:
        def cell(line: Line) -> str:
            text = line.variables.get(name) or MISSING
            return f"...{text[3 - _WIDEST_VALUE :]}" if screen and text[_WIDEST_VALUE:] else text

        return Column(name, cell)

    columns: list[Column[Line]] = [Column("ROW", lambda line: str(line.row.id))]
    columns += map(variable, _names(lines))
    columns.append(Column("OUTCOME", _outcome))
    if any(line.row.id != job_id(line.row.job) for line in lines):
        columns.append(Column("JOB", lambda line: str(job_id(line.row.job))))
    columns += [
        Column("MEMORY_MB", lambda line: _pair(line.uses.memory), right=True),
        Column("CPUS", lambda line: _pair(line.uses.cpus, 1), right=True),
        Column("SECONDS", lambda line: _pair(line.uses.seconds), right=True),
        Column("DISK_MB", lambda line: _pair(line.uses.disk), right=True),
    ]
    if any(line.uses.gpus.asked for line in lines):
        columns.append(Column("GPUS", lambda line: _pair(line.uses.gpus, 1), right=True))
    if any(line.reason for line in lines):
        columns.append(Column("REASON", lambda line: line.reason, elastic=True))
    return table(columns, lines, screen, gap="  ")


def _names(lines: Sequence[Line]) -> list[str]:
    return list({name: None for line in lines for name in line.variables})


def _outcome(line: Line) -> str:
    outcome = line.row.outcome
    if outcome in _CRASHES:
        return f"{outcome.value} {abs(exit_status(line.row.job))}"
    return str(outcome.value)


def _pair(use: Use, decimals: int = 0) -> str:
    used = MISSING if use.used is None else f"{use.used:.{decimals}f}"
    return used if use.asked is None else f"{used}/{use.asked}"


def as_csv(lines: Sequence[Line]) -> Iterator[str]:
    names = _names(lines)
    taken = {"row", *_CSV_HEADINGS}
    headings = [f"{sweeps.VARIABLES}.{name}" if name.lower() in taken else name for name in names]
    yield from csv_lines([["row", *headings, *_CSV_HEADINGS]])
    yield from csv_lines(_cells(line, names) for line in lines)


def _cells(line: Line, names: Sequence[str]) -> Iterator[str]:
    job = line.row.job
    # A spreadsheet would take 12.10 for the number 12.1, so a row goes by its proc alone.
    yield str(line.row.id.proc)
    yield from (line.variables.get(name, "") for name in names)
    yield line.row.outcome.value
    if line.row.outcome not in (Outcome.DONE, *_CRASHES):
        yield from ("", "")
    else:
        yield from ("", str(-status)) if (status := exit_status(job)) < 0 else (str(status), "")
    yield from (line.reason, str(job_id(job)))
    yield from ("" if amount is None else str(amount) for use in line.uses for amount in use)
