import sys
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kuntur._cli.listing.table import MISSING, Column, table
from kuntur._cli.membership.times import moment
from kuntur._cli.messages import complain, warn
from kuntur._cli.options import DIR, Arguments, Option, Syntax
from kuntur._cli.schedds import schedd_names
from kuntur._cli.selection import chosen_pool
from kuntur._cli.spreadsheet import csv_lines
from kuntur._cli.usage.period import Period
from kuntur._errors import KunturError
from kuntur._job.submitters import NO_GROUP
from kuntur._text import excerpt

SYNTAX = Syntax(
    "",
    "Add up the hours of CPUs, GPUs and memory that jobs have requested, held and used, over all "
    "of the pool's schedds. Every run counts, on the machine where it ran, for the part of it that "
    "falls in the period. So do those that are still going.\n\n"
    "Held is what their slots had. Used is the time for which CPUs and GPUs were busy, and for "
    "memory it is each run's peak so far.\n\n"
    "If a schedd is not counted, a warning names it and the exit status is 1.",
    [
        Option("since", "the start: 2026-03-01, '2026-03-01 14:00', 2026-03, today or 7d", "DATE"),
        Option("until", "the end, which is not included (default: now)", "DATE"),
        Option("by", "user (the default), group or machine, or several with commas", "WHAT"),
        Option("csv", "write CSV, with no total"),
        Option("n|ame", "count only this schedd; may be repeated", "SCHEDD"),
        DIR,
    ],
    ["--since 7d", "--since 2026-03 --until 2026-04 --by group,user --csv"],
    dashes="--",
)

# What stands for an empty name.
_NAMELESS = {"user": "<unknown>", "group": NO_GROUP, "machine": "<unknown>"}
_LEGEND = "In hours of a core, a GPU or a GB. MEM_PEAK is of each run's peak."

Row = tuple[Sequence[str], dict[str, float]]


class _Figure(NamedTuple):
    name: str
    heading: str
    csv_heading: str

    def hours(self, figures: dict[str, float]) -> float | None:
        """None if it was never measured, as of runs that have only just begun."""
        amount = figures[self.name]
        if self.name in ("cpus_used", "memory_peak") and not (amount or figures["memory_peak"]):
            return None
        if self.name == "gpus_used" and figures["gpus_held"] and not figures["gpus_measured"]:
            return None
        return amount / 3600 / (1024 if self.name.startswith("memory") else 1)

    def column(self, decimals: int) -> Column[Row]:
        def cell(row: Row) -> str:
            return MISSING if (hours := self.hours(row[1])) is None else f"{hours:.{decimals}f}"

        return Column(self.heading, cell, right=True)


_FIGURES = (
    _Figure("cpus_requested", "CPU_REQ", "cpu_hours_requested"),
    _Figure("cpus_held", "CPU_HELD", "cpu_hours_held"),
    _Figure("cpus_used", "CPU_USED", "cpu_hours_used"),
    _Figure("gpus_requested", "GPU_REQ", "gpu_hours_requested"),
    _Figure("gpus_held", "GPU_HELD", "gpu_hours_held"),
    _Figure("gpus_used", "GPU_USED", "gpu_hours_used"),
    _Figure("memory_requested", "MEM_REQ", "memory_gb_hours_requested"),
    _Figure("memory_held", "MEM_HELD", "memory_gb_hours_held"),
    _Figure("memory_peak", "MEM_PEAK", "memory_gb_hours_peak"),
)


def main(argv: list[str], prog: str) -> int:
    from kuntur._cli.usage.gathering import gather
    from kuntur.v1.records_pb2 import UsageQuery

    arguments = SYNTAX.parse(argv, prog)
    period, by = Period.named(arguments, time.time()), _grouping(arguments)
    query = UsageQuery(since=period.since, until=period.until, by=by)
    gathered = gather(chosen_pool(arguments), query, schedd_names(arguments))
    rows: list[Row] = [
        ([name or _NAMELESS[kind] for kind, name in zip(by, names, strict=False)], figures)
        for names, figures in sorted(gathered.rows.items())
    ]
    if arguments.has("csv"):
        _write_csv(by, rows)
    else:
        sys.stdout.writelines(_listing(period, by, rows))
    if period.since < gathered.metered_since:
        complain(
            f"WARNING: runs that ended before {_zoned(gathered.metered_since)} are estimated from "
            "the history, since a schedd was upgraded then"
        )
    warn(gathered.omissions)
    return 1 if gathered.omissions else 0


def _grouping(arguments: Arguments) -> list[str]:
    words = [word.strip() for each in arguments.values("by") for word in each.lower().split(",")]
    for word in words:
        if word not in _NAMELESS:
            raise KunturError(
                f"--by cannot be {excerpt(word)}", remedy="give user, group or machine"
            )
    return list(dict.fromkeys(words)) or ["user"]


def _zoned(unix_time: float) -> str:
    return f"{moment(unix_time)} {time.localtime(unix_time).tm_zone}"


def _listing(period: Period, by: list[str], rows: list[Row]) -> Iterator[str]:
    def names(place: int) -> Column[Row]:
        return Column(by[place].upper(), lambda row: row[0][place])

    span = f"{_zoned(period.since)} to {_zoned(period.until) if period.until else 'now'}"
    if not rows:
        yield f"No run is counted from {span}.\n"
        return
    total = {name: sum(figures[name] for _, figures in rows) for name in rows[0][1]}
    decimals = 2 if total["cpus_held"] >= 3600 else 4
    columns = [*map(names, range(len(by))), *(each.column(decimals) for each in _FIGURES)]
    *lines, last = table(columns, [*rows, (["Total", "", ""], total)], gap="  ")
    yield from (f"From {span}\n\n", *lines, "\n", last, f"\n{_LEGEND}\n")


def _write_csv(by: list[str], rows: list[Row]) -> None:
    lines = [[*by, *(each.csv_heading for each in _FIGURES)]]
    for names, figures in rows:
        hours = (each.hours(figures) for each in _FIGURES)
        lines.append([*names, *("" if each is None else f"{each:.6f}" for each in hours)])
    sys.stdout.writelines(csv_lines(lines))
