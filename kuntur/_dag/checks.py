"""Finding what would fail a node, before any runs."""

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial

from kuntur._dag.graph import Dag, Node, Stage
from kuntur._dag.options import Options
from kuntur._dag.reader import read_dag, read_named
from kuntur._dag.rescue import starting_point
from kuntur._dag.scripts import program_of
from kuntur._dag.submitter import Submitter, build_node, node_macros
from kuntur._errors import KunturError

_MOST_WARNINGS = 20
_MOST_DEPTH = 10


def check_dag(dag: Dag, submitter: Submitter, options: Options) -> None:
    """What an earlier step may yet put right is only added to the DAG's warnings."""
    _Checker(dag, submitter, Options(starts_afresh=options.starts_afresh)).check()
    distinct = {
        (each.cause, each.place and each.place.file): each for each in reversed(dag.warnings)
    }
    dag.warnings = list(reversed(distinct.values()))[:_MOST_WARNINGS]


@dataclass
class _Checker:
    dag: Dag
    submitter: Submitter
    options: Options
    # Nodes by the thousand may share a file, and so may sub-DAGs.
    tried: set[Hashable] = field(default_factory=set)

    def check(self) -> None:
        for node in self.dag.nodes.values():
            if node.is_done:
                continue
            is_late = bool(node.needs) or node is self.dag.final
            for stage, script in node.scripts.items():
                find = partial(program_of, script, node.folder)
                self._try(node, script.program, find, may_mend=is_late or stage is Stage.POST)
            if not node.is_noop:
                self._check_source(node, may_mend=is_late or Stage.PRE in node.scripts)

    def _check_source(self, node: Node, *, may_mend: bool) -> None:
        source, describe = node.source, partial(self._describe, node, may_mend=may_mend)
        if isinstance(source, list):
            self._try(node, source[0].place if source else node.place, describe, may_mend=may_mend)
        elif node.is_subdag:
            look_inside = partial(self._look_inside, node, source)
            self._try(node, ("DAG", source), look_inside, may_mend=may_mend)
        else:
            # A name is more often mistyped than written by a parent.
            read = partial(read_named, node.folder, source, "submit file", node.place)
            self._try(node, ("file", source), read, may_mend=Stage.PRE in node.scripts)
            if os.path.isfile(node.folder / source):
                names = frozenset(variable.name for variable in node.variables)
                self._try(node, (source, names), describe, may_mend=may_mend)

    def _try(
        self, node: Node, subject: Hashable, check: Callable[[], object], *, may_mend: bool
    ) -> None:
        """Once for each subject. If an earlier step may mend it, a fault is only a warning."""
        if (key := (node.folder, subject, may_mend)) in self.tried:
            return
        self.tried.add(key)
        try:
            check()
        except KunturError as error:
            if not may_mend:
                raise
            error.remedy = f"unless an earlier step sees to that, {error.remedy or 'mend it'}"
            self.dag.warnings.append(error)

    def _describe(self, node: Node, *, may_mend: bool) -> None:
        description = self.submitter.describe_node(node, partial(node_macros, node))
        self.dag.warnings += description.warnings
        # It is usual for a later node's inputs not to be there yet.
        if not (may_mend or self.options.depth):
            build_node(node, description, lambda: 1)

    def _look_inside(self, node: Node, file: str) -> None:
        if (depth := self.options.depth) < _MOST_DEPTH:
            inner = read_dag(file, node.folder, node.place)
            starting_point(node.folder / file, inner, self.options)
            replace(self, dag=inner, options=self.options._replace(depth=depth + 1)).check()
            self.dag.warnings += inner.warnings
