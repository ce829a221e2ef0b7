"""Making some of a sweep's rows again, each with the numbers and the variables that it had."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from kuntur._config.config import Config
from kuntur._errors import KunturError, Place
from kuntur._job import sweeps
from kuntur._job.states import JobId
from kuntur._macros.scope import Scope
from kuntur._macros.syntax import NAME
from kuntur._macros.table import MacroTable
from kuntur._submit import keys
from kuntur._submit.description import describe, new_macros
from kuntur._submit.jobs import Part, Submission, build, cluster_of
from kuntur._submit.queue import Item, Queue
from kuntur._submit.recipe import Recipe, environ_read_by
from kuntur._text import excerpt, nearest

_PLACE = Place("command line")
_THROTTLES = frozenset({"JobMaterializeMaxIdle", "JobMaterializeLimit"})


class Override(NamedTuple):
    name: str
    value: str

    @classmethod
    def parse(cls, word: str) -> "Override":
        name, _, value = map(str.strip, word.partition("="))
        name = f"MY.{name[1:]}" if name.startswith("+") else name
        if not NAME.fullmatch(name):
            raise KunturError(
                f"{excerpt(word)} sets no key or variable", remedy="write it as request_memory=2GB"
            )
        return cls(name, value)


@dataclass
class Batch:
    """Rows that one queue statement made."""

    recipe: Recipe
    variables: Sequence[str]
    # By the id of each row's first job.
    values: dict[JobId, Sequence[str]]
    # What `getenv` copied, if it is to be copied again.
    inherited: Mapping[str, str] | None = None

    @property
    def names(self) -> set[str]:
        """Of all that it sets, in lower case."""
        macros = (macro.name for macro in self.recipe.macros)
        return {name.lower() for name in (*macros, *self.variables)}


def remake(
    batches: Sequence[Batch],
    overrides: Sequence[Override],
    environ: Mapping[str, str],
    config: Config,
) -> Submission:
    """One cluster, which has no number yet, since its jobs use that of the sweep."""
    made = [_overridden(batch, overrides, environ) for batch in batches]
    _check_used(made, overrides)
    parts = []
    warnings: dict[str, KunturError] = {}
    for batch in made:
        submission = _built(batch, environ, config)
        warnings |= {str(warning): warning for warning in submission.warnings}
        [cluster] = submission.clusters
        shared = cluster.common | batch.recipe.attributes(batch.variables)
        for own, (row, values) in zip(cluster.procs, batch.values.items(), strict=True):
            shared[sweeps.RERUN_OF], own[sweeps.RERUN_PROC] = map(str, row)
            if values:
                own[sweeps.VALUES] = sweeps.values_text(values)
        parts.append(Part(shared, cluster.procs))
    rerun = cluster_of(0, parts)
    if not _THROTTLES.isdisjoint(rerun.common):
        procs = [row.proc for batch in made for row in batch.values]
        rerun.common[sweeps.RERUN_PROCS] = sweeps.procs_text(procs)
    return Submission([rerun], list(warnings.values()))


def _overridden(batch: Batch, overrides: Sequence[Override], environ: Mapping[str, str]) -> Batch:
    table = _table(batch.recipe, {})
    columns = [name.lower() for name in batch.variables]
    values: dict[JobId, Sequence[str]] = dict(batch.values)
    inherited = batch.inherited
    for name, value in overrides:
        name = _as_spelt(name, batch.names)
        if name.lower() in columns:
            column = columns.index(name.lower())
            for row, fields in values.items():
                new = _built_on(fields[column], name, value)
                values[row] = [*fields[:column], new, *fields[column + 1 :]]
        else:
            Scope(table).assign(name, value, _PLACE)
        if "getenv" in keys.names_in_use({name.lower()}):
            inherited = None
    read = environ_read_by((value for _, value in overrides), environ) | batch.recipe.environ
    recipe = batch.recipe._replace(macros=list(table), environ=read)
    return Batch(recipe, batch.variables, values, inherited)


def _built_on(old: str, name: str, value: str) -> str:
    """A variable's new value may refer to its old one, as a macro's may."""
    if "$" not in value:
        return value
    table = MacroTable({})
    table.set(name, old, _PLACE)
    Scope(table).assign(name, value, _PLACE)
    [macro] = table
    return macro.raw


def _as_spelt(name: str, written: set[str]) -> str:
    """Another spelling of a key would not replace the file's."""
    if name.lower() not in written:
        for key in keys.names_in_use({name.lower()}):
            return keys.names_in_use(written).get(key, name)
    return name


def _check_used(batches: Sequence[Batch], overrides: Sequence[Override]) -> None:
    """A slip of the pen must not run all the rows again just as they were."""
    used: set[str] = set()
    for batch in batches:
        table = _table(batch.recipe, {})
        for value in {value for values in batch.values.values() for value in values}:
            table.mention(value)
        used |= table.used | {name.lower() for name in batch.variables}
    for name, _ in overrides:
        key = name.lower()
        if key in _counters(JobId(0, 0), 0, 0) and not any(
            key in map(str.lower, batch.variables) for batch in batches
        ):
            raise KunturError(f"{name} cannot be set", remedy="a row keeps its numbers")
        if key not in used and not keys.is_known(key):
            near = nearest(key, [*sorted(used), *keys.SUPPORTED])
            raise KunturError(
                f"{name} is neither a key nor a variable or macro that these rows use",
                remedy=f"did you mean {near}?" if near else f"for an attribute, write +{name}",
            )


def _table(recipe: Recipe, environ: Mapping[str, str]) -> MacroTable:
    table = new_macros(recipe.place.file, environ)
    for macro in recipe.macros:
        table.set(*macro)
    return table


def _counters(row: JobId, position: int, step: int) -> dict[str, object]:
    return {
        **dict.fromkeys(("cluster", "clusterid"), row.cluster),
        **dict.fromkeys(("process", "procid"), row.proc),
        **dict.fromkeys(("row", "itemindex"), position),
        "jobid": row,
        "step": step,
    }


def _built(batch: Batch, environ: Mapping[str, str], config: Config) -> Submission:
    recipe = batch.recipe
    if not os.path.isdir(recipe.folder):
        raise KunturError(
            f"the sweep was submitted from {recipe.folder}, which is not a folder here",
            remedy="go to where its files are now, and name its submit file with --file",
        )
    then = {**(batch.inherited or environ), **recipe.environ}
    environ = {name: value for name, value in then.items() if value is not None}
    # A statement's variables hide the counters, and that is how each row keeps its numbers.
    own = {name.lower() for name in batch.variables}
    counters = [name for name in _counters(JobId(0, 0), 0, 0) if name not in own]

    def items() -> Iterator[Item]:
        for row, values in batch.values.items():
            position, step = recipe.row_and_step(row.proc)
            numbers = _counters(row, position, step)
            fields = [*values, *(str(numbers[name]) for name in counters)]
            yield Item(position, fields, Place(f"row {row}"))

    variables = [*batch.variables, *counters]
    queue = Queue(_table(recipe, environ), recipe.place, 1, variables, list(items()))
    with chdir(recipe.folder):  # For $Ff().
        description = describe([queue], Path(recipe.folder), environ, config, [])
        # What it says of unused names was said at the first submit, which knew more of them.
        return build(replace(description, warnings=[]), lambda: next(iter(batch.values)).cluster)
