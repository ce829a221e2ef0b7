"""Making the jobs of a node, and the job of a manager."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kuntur._config.config import Config
from kuntur._dag.graph import Dag, Node, Variable
from kuntur._dag.options import Options
from kuntur._dag.reader import read_named
from kuntur._dag.standing import Status
from kuntur._errors import KunturError, Place
from kuntur._job import dags
from kuntur._job.words import join_new
from kuntur._macros.lines import Line, logical_lines
from kuntur._macros.scope import Scope
from kuntur._macros.syntax import escape
from kuntur._macros.table import MacroTable
from kuntur._pool.directory import PoolDirectory
from kuntur._submit.description import (
    Description,
    Reading,
    describe,
    most_jobs,
    new_macros,
    no_queue,
    only_queues,
)
from kuntur._submit.jobs import Submission, build
from kuntur._text import printable
from kuntur.classad._values import literal

# A manager that is killed is started again. One that is removed has an hour for its FINAL node.
_MANAGER = """
universe = local
executable = $(DAGMan_Python)
initialdir = $(DAGMan_Folder)
transfer_executable = false
getenv = true
log = $(DAGMan_Path).dagman.log
error = $(DAGMan_Path).lib.err
job_max_vacate_time = 3600
on_exit_remove = !ExitBySignal
on_exit_hold = ExitBySignal && NumJobCompletions % 10 == 0
on_exit_hold_reason = "the DAG's manager has been killed ten times"
"""


def literally(name: str, text: object) -> Variable:
    return Variable(name, escape(str(text)), is_offered=True)


def node_macros(
    node: Node,
    text: str,
    manager: int = 1,
    retry: int = 0,
    status: Status = Status.OK,
    failed: int = 0,
) -> list[Variable]:
    """For a description with this text. The defaults serve to check it before any manager runs."""
    values = {
        "JOB": node.name,
        "DAG_NODE_NAME": node.name,
        "RETRY": retry,
        "DAGManJobId": manager,
        "DAG_STATUS": status.value,
        "FAILED_COUNT": failed,
    }
    # Below a thousand parents, a thousand children would each take long over this.
    if "dag_parent_names" in " ".join([text, *(each.value for each in node.variables)]).lower():
        values["DAG_PARENT_NAMES"] = ",".join(node.parent_names())
    return [literally(name, value) for name, value in values.items()]


def build_node(node: Node, description: Description, new_cluster: Callable[[], int]) -> Submission:
    submission = build(description, new_cluster)
    if len(submission.clusters) != 1:
        cause = f"a node must make one cluster of jobs, not {len(submission.clusters)}"
        remedy = "queue at least one job, and give them all the same executable"
        raise KunturError(cause, place=node.place, remedy=remedy)
    return submission


@dataclass(frozen=True)
class Submitter:
    pool: PoolDirectory
    config: Config
    environ: Mapping[str, str]

    def describe_node(self, node: Node, ours: Callable[[str], Sequence[Variable]]) -> Description:
        """`ours` is given the description's text, and gives what the node's VARS may override."""
        if isinstance(node.source, str):
            name = printable(node.source)
            text = read_named(node.folder, node.source, "submit file", node.place)
            lines = list(logical_lines(text, Place(name)))
        else:
            name, lines = node.place.file, node.source
        variables = [*ours("\n".join(line.text for line in lines)), *node.variables]
        implied = None if isinstance(node.source, str) else node.place
        return self._describe(name, lines, variables, node.folder, implied)

    def manager_job(
        self,
        file: str,
        folder: Path,
        dag: Dag,
        options: Options,
        new_cluster: Callable[[], int],
        variables: Sequence[Variable] = (),
        appended: Sequence[Line] = (),
    ) -> Submission:
        start = Place("the manager's job", 1)
        lines = [*logical_lines(_MANAGER, start), *appended]
        variables = [
            literally("DAGMan_Python", sys.executable),
            literally("DAGMan_Folder", folder),
            literally("DAGMan_Path", folder / file),
            *variables,
        ]
        submission = build(self._describe(start.file, lines, variables, folder, start), new_cluster)
        if [len(cluster.procs) for cluster in submission.clusters] != [1]:
            raise KunturError("a DAG has one manager", remedy="append no queue statement")
        [job] = submission.clusters
        words = ["-P", "-m", "kuntur._dag", str(self.pool.path), str(job.id)]
        job.common.setdefault("JobBatchName", literal(f"{os.path.basename(file)}+{job.id}"))
        job.common.setdefault("JobDescription", literal(f"DAG {file}"))
        job.common |= options.attributes() | {
            "Arguments": literal(join_new(words)),
            dags.FILE: literal(file),
            dags.TOTAL: str(len(dag.nodes)),
        }
        return submission

    def _describe(
        self,
        name: str,
        lines: Sequence[Line],
        variables: Sequence[Variable],
        folder: Path,
        implied_queue: Place | None,
    ) -> Description:
        reading = Reading(new_macros(name, self.environ), folder, most_jobs(self.config))
        # The last that names a variable also says when it is set.
        latest = {variable.name.lower(): variable for variable in variables}.values()
        _assign(reading.macros, [each for each in latest if not each.is_appended])
        queues = []
        for source in (lines, [Line("queue", implied_queue)] if implied_queue else []):
            for statement in only_queues(reading.read(reading.macros, source, name)):
                _assign(
                    macros := reading.macros.copy(), [each for each in latest if each.is_appended]
                )
                queues.append(reading.queue(statement, macros))
            if queues:
                reading.warn_of_late_keys(queues[-1].place)
                return describe(queues, folder, self.environ, self.config, reading.warnings)
        raise no_queue(lines[-1].place if lines else Place(name))


def _assign(macros: MacroTable, variables: Sequence[Variable]) -> None:
    for name, value, place, _, is_offered in variables:
        Scope(macros).assign(name, value.strip(), place)
        if is_offered:
            macros.used.add(name.lower())
