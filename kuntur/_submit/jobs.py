"""Build the ads of a description's jobs."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from kuntur._errors import KunturError
from kuntur._job import sweeps
from kuntur._job.states import JobId
from kuntur._submit.custom import custom_keys, custom_rules
from kuntur._submit.description import Description
from kuntur._submit.job import Attributes, Job, Rule
from kuntur._submit.queue import Queue
from kuntur._submit.recipe import Recipe
from kuntur._submit.rules import FILE_RULES, TEXT_RULES


@dataclass
class Cluster:
    """Attributes are expression text in new syntax. The schedd adds ClusterId and ProcId."""

    id: int
    common: dict[str, str]
    """What every job has."""
    procs: list[dict[str, str]]
    """The rest of each job, from proc 0 on."""


@dataclass
class Submission:
    clusters: list[Cluster]
    """Empty if the file makes no jobs, of which there is then a warning."""
    warnings: list[KunturError]


class Part(NamedTuple):
    """The jobs of one queue statement."""

    common: Attributes
    procs: list[Attributes]


def build(description: Description, new_cluster: Callable[[], int]) -> Submission:
    """Translate every job and check its files. Nothing on disk is created or changed."""
    context = description.context()
    clusters = []
    for queues in by_cluster(description):
        first = JobId(new_cluster(), 0)
        batches = []
        for queue in queues:
            batches.append(_batch(Job(queue, context), first))
            if description.keeps_rows:
                _keep_rows(batches[-1], queue, description.cwd, first)
            first = JobId(first.cluster, first.proc + queue.jobs)
        clusters.append(cluster_of(first.cluster, batches))
    return Submission(clusters, [*description.warnings, *context.warnings.values()])


def by_cluster(description: Description) -> list[list[Queue]]:
    return [list(queues) for _, queues in groupby(description.queues, _executable_line)]


def _keep_rows(batch: Part, queue: Queue, folder: Path, first: JobId) -> None:
    batch.common.update(Recipe.of(queue, folder, first.proc).attributes(queue.variables))
    if queue.variables:
        texts = [sweeps.values_text(item.fields) for item in queue.items]
        for index, proc in enumerate(batch.procs):
            proc[sweeps.VALUES] = texts[index // queue.count]


def _executable_line(queue: Queue) -> str | None:
    """As in HTCondor, a new cluster starts where this changes."""
    macro = queue.macros.get("executable")
    return macro and macro.raw


def _batch(job: Job, first: JobId) -> Part:
    overridden = {name.lower() for name in job.derive(custom_keys).values()}
    rules = [_without(overridden, rule) for rule in (*TEXT_RULES, *FILE_RULES)]
    rules += custom_rules(job)
    batch = Part({}, [])
    for _ in job.each(first):
        if not batch.procs:
            for rule in filter(job.is_constant, rules):
                batch.common.update(job.derive(rule))
            rules = [rule for rule in rules if not job.is_constant(rule)]
        proc: Attributes = {}
        for rule in rules:
            proc.update(job.derive(rule))
        batch.procs.append(proc)
    for name, text in _shared(batch.procs).items():
        batch.common[name] = text
        for proc in batch.procs:
            del proc[name]
    return batch


def _without(names: set[str], rule: Rule) -> Rule:
    def narrowed(job: Job) -> Attributes:
        return {name: text for name, text in job.derive(rule).items() if name.lower() not in names}

    return narrowed if names else rule


def cluster_of(number: int, batches: list[Part]) -> Cluster:
    common = _shared([batch.common for batch in batches])
    procs = []
    for batch in batches:
        own = {name: text for name, text in batch.common.items() if name not in common}
        procs += [own | proc for proc in batch.procs] if own else batch.procs
    return Cluster(number, common, procs)


def _shared(ads: list[Attributes]) -> Attributes:
    return {name: text for name, text in ads[0].items() if all(ad.get(name) == text for ad in ads)}
