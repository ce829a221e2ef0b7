"""A node's jobs as its manager submits them, with what they inherit from the DAG."""

from kuntur._dag.checks import check_dag
from kuntur._dag.course import Course
from kuntur._dag.graph import Node, Variable
from kuntur._dag.options import Options
from kuntur._dag.reader import read_dag
from kuntur._dag.rescue import starting_point
from kuntur._dag.submitter import Submitter, build_node, literally, node_macros
from kuntur._errors import KunturError
from kuntur._job import dags
from kuntur._submit.jobs import Submission
from kuntur.classad._ad import Ad
from kuntur.classad._values import literal

MAX_DEPTH = 50
_PARENTS_IN_AN_AD = 20
_MOST_PRIORITY = 2**31 - 1
_INHERITED = {"accounting_group": "AcctGroup", "accounting_group_user": "AcctGroupUser"}


class NodeJobs:
    def __init__(self, submitter: Submitter, manager: Ad, course: Course) -> None:
        self._submitter = submitter
        self._manager = manager
        self._course = course
        self._id = manager.integer("ClusterId")

    def build(self, node: Node, number: int) -> Submission:
        if node.is_subdag:
            submission = self._inner_manager(node, number)
        else:
            description = self._submitter.describe_node(node, lambda text: self._ours(node, text))
            submission = build_node(node, description, lambda: number)
        [cluster] = submission.clusters
        ours = {
            dags.NODE: node.name,
            dags.RETRY: self._course.standings[node].retry,
            dags.MANAGER: self._id,
            dags.TOP: self._manager.integer(dags.TOP, self._id),
            # The DAG stays one row of `q`, as in HTCondor.
            "JobBatchName": self._manager.string("JobBatchName"),
        }
        if sum(len(link.parents) for link in node.needs) <= _PARENTS_IN_AN_AD:
            ours[dags.PARENTS] = ",".join(node.parent_names())
        taken = {name.lower() for name in ours}
        for ad in (cluster.common, *cluster.procs):
            for name in [name for name in ad if name.lower() in taken]:
                del ad[name]
        cluster.common.update((name, literal(value)) for name, value in ours.items())
        return submission

    def _inner_manager(self, node: Node, number: int) -> Submission:
        assert isinstance(node.source, str)
        outer = self._course.options
        if outer.depth >= MAX_DEPTH:
            cause = f"DAGs are nested more than {MAX_DEPTH} deep"
            raise KunturError(cause, place=node.place, remedy="see that none runs itself for ever")
        options = Options(
            always_runs_post=outer.always_runs_post,
            starts_afresh=outer.starts_afresh and not self._course.standings[node].retry,
            depth=outer.depth + 1,
        )
        dag = read_dag(node.source, node.folder, node.place)
        starting_point(node.folder / node.source, dag, options)
        check_dag(dag, self._submitter, options)
        variables = [*self._ours(node, ""), *node.variables]
        return self._submitter.manager_job(
            node.source, node.folder, dag, options, lambda: number, variables
        )

    def _ours(self, node: Node, text: str) -> list[Variable]:
        course, manager = self._course, self._manager
        retry, failed = course.standings[node].retry, course.counts.failed
        priority = node.priority + manager.integer("JobPrio")
        keys = {
            "priority": max(-_MOST_PRIORITY, min(priority, _MOST_PRIORITY)),
            **{key: manager.string(name) for key, name in _INHERITED.items() if name in manager},
        }
        return [
            *node_macros(node, text, self._id, retry, course.status, failed),
            *(literally(key, value) for key, value in keys.items()),
        ]
