"""Where a rerun gets its rows from: their latest jobs, or a submit file as it is now."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from kuntur._client.ids import job_id
from kuntur._errors import KunturError
from kuntur._job import dags, sweeps
from kuntur._job.states import JobId
from kuntur._job.words import job_environment
from kuntur._macros.table import Macro
from kuntur._submit import keys
from kuntur._submit.description import Description
from kuntur._submit.jobs import by_cluster
from kuntur._submit.queue import Item, Queue
from kuntur._submit.recipe import Recipe
from kuntur._sweep.remaking import Batch
from kuntur._sweep.rows import Row, Sweep
from kuntur._text import printable

ATTRIBUTES = (*sweeps.PRIVATE, "Environment", dags.NODE, dags.FILE)

_NAME_THE_FILE = "go to where it was submitted, and name its submit file with --file"


def refuse_dags(rows: Sequence[Row]) -> None:
    if dags.NODE in rows[0].job or dags.FILE in rows[0].job:
        raise KunturError(
            f"job {rows[0].id} is part of a DAG, whose manager would not know of a rerun",
            remedy="submit the DAG again, which runs only the nodes that are not done",
        )


def as_submitted(rows: Sequence[Row]) -> list[Batch]:
    batches: dict[tuple[str | None, str | None], Batch] = {}
    for row in rows:
        job, variables = row.job, sweeps.variables_of(row.job)
        key = job.text(sweeps.RECIPE), job.text(sweeps.VARIABLES)
        if key not in batches and (recipe := Recipe.parse(job.string(sweeps.RECIPE))):
            batches[key] = batch = Batch(recipe, list(variables), {})
            if "getenv" in keys.names_in_use(batch.names):
                with suppress(KunturError):
                    batch.inherited = job_environment(job)
        if key not in batches or (sweeps.VALUES in job and not variables):
            raise KunturError(
                f"job {job_id(job)} has no record of how it was made: it is from another release, "
                "or its submit file or its row is over 64 KB",
                remedy=_NAME_THE_FILE,
            )
        batches[key].values[row.id] = list(variables.values())
    return list(batches.values())


def command_line_of(sweep: Sweep) -> tuple[list[str], list[str]]:
    """The first submit's lines that came before its file, and those that were appended."""
    macros = _first_macros(sweep)

    def lines(*sources: str) -> list[str]:
        return [f"{name} = {raw}" for name, raw, at in macros if at and at.file in sources]

    return lines("command line"), lines("-append", "-batch-name")


def _first_macros(sweep: Sweep) -> list[Macro]:
    """A rerun's would have the overrides of its own rows."""
    job = sweep.first_job
    recipe = None if job is None else Recipe.parse(job.string(sweeps.RECIPE))
    return recipe.macros if recipe else []


def from_file(description: Description, sweep: Sweep, rows: Sequence[Row]) -> list[Batch]:
    """A row is known by its position, so the file may mend rows, but not add, drop or move any."""
    jobs = list(_jobs(_statements(description, sweep)))
    known = {_values(row): row.id for row in sweep.rows.values()}
    batches: dict[int, Batch] = {}
    for row in rows:
        queue, first_proc, item = jobs[row.id.proc]
        values = _key(dict(zip(queue.variables, item.fields, strict=True)))
        if values and values != _values(row) and values in known:
            raise _moved(row.id, known[values], item)
        if first_proc not in batches:
            recipe = Recipe.of(queue, description.cwd, first_proc)
            batches[first_proc] = Batch(recipe, queue.variables, {})
        batches[first_proc].values[row.id] = item.fields
    return list(batches.values())


def _statements(description: Description, sweep: Sweep) -> list[Queue]:
    clusters = by_cluster(description)
    sizes = [sum(queue.jobs for queue in queues) for queues in clusters]
    fitting = [queues for queues, size in zip(clusters, sizes, strict=True) if size == sweep.size]
    if len(fitting) > 1:
        program = _executable(_first_macros(sweep))
        fitting = [queues for queues in fitting if _executable(queues[0].macros) == program]
    if len(fitting) != 1:
        made = " and ".join(f"{size:,}" for size in sizes[:5]) or "no"
        had = f"had {sweep.size:,}" if sweep.size else "has left the history"
        raise KunturError(
            f"the file makes {made} jobs, and cluster {sweep.cluster} {had}, "
            "so it is not clear which row is which",
            remedy="give a file that makes only that cluster, with its rows in the same order",
        )
    return fitting[0]


def _executable(macros: Iterable[Macro]) -> str | None:
    return next((macro.raw for macro in macros if macro.name.lower() == "executable"), None)


def _jobs(queues: Sequence[Queue]) -> Iterator[tuple[Queue, int, Item]]:
    first_proc = 0
    for queue in queues:
        yield from ((queue, first_proc, item) for item in queue.items for _ in range(queue.count))
        first_proc += queue.jobs


def _values(row: Row) -> tuple[tuple[str, str], ...]:
    return _key(sweeps.variables_of(row.job))


def _key(variables: dict[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((name.lower(), value) for name, value in variables.items()))


def _moved(row: JobId, other: JobId, item: Item) -> KunturError:
    return KunturError(
        printable(f"row {row} now has the values that row {other} had, so the rows have moved"),
        place=item.place,
        remedy="put them back in their order, or leave out --file",
    )
