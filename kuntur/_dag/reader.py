"""Reading a DAG from its file, and from those that it includes and splices."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from kuntur._dag.graph import Dag, Link, Node
from kuntur._dag.settings import SETTINGS
from kuntur._dag.statements import Statement, Words, statements_in
from kuntur._errors import KunturError, Place
from kuntur._macros.lines import Line
from kuntur._macros.reader import MAX_INCLUDE_DEPTH
from kuntur._text import excerpt, nearest, printable, read_text

MAX_NODES = 500_000
MAX_FILES = 50_000
# Statements, and the nodes that each applies to, with every inclusion and splice written out.
MAX_SIZE = 10_000_000
MAX_NAME = 1000

_RESERVED = ("PARENT", "CHILD", "ALL_NODES")
_DECLARATIONS = ("SUBMIT-DESCRIPTION", "JOB", "FINAL", "SUBDAG", "SPLICE")
_NOT_FOR_THE_FINAL = ("PARENT", "RETRY", "ABORT-DAG-ON", "PRIORITY", "CATEGORY", "DONE")
_NAMES_COMPARED = 2000
_CYCLE_SHOWN = 10


class _Splice(NamedTuple):
    first: list[Node]
    last: list[Node]


@dataclass
class _Scope:
    """A DAG file and what it includes, as read on its own or for one SPLICE."""

    prefix: str
    folder: Path
    # Those that ALL_NODES means.
    own: list[Node] = field(default_factory=list)
    spliced: list[Node] = field(default_factory=list)
    splices: dict[str, _Splice] = field(default_factory=dict)
    descriptions: dict[str, list[Line]] = field(default_factory=dict)


def read_dag(file: str, folder: Path, named_at: Place | None = None) -> Dag:
    """Every name is relative to `folder`, where the DAG is submitted."""
    reading = _Reading()
    reading.read(file, _Scope("", folder), named_at)
    if not reading.dag.nodes:
        remedy = "add a line such as JOB A a.sub"
        raise KunturError("the DAG has no nodes", place=Place(printable(file)), remedy=remedy)
    _refuse_cycles(reading.dag)
    return reading.dag


def read_named(folder: Path, file: str, what: str, named_at: Place | None) -> str:
    """If it cannot be read, the error is at the line that names it."""
    try:
        return read_text(folder / file, what)
    except KunturError as error:
        if named_at:
            error.cause = error.cause.replace(what, f"{what} {excerpt(file, 200)}", 1)
        error.place = named_at or Place(printable(file))
        raise


class _Reading:
    def __init__(self) -> None:
        self.dag = Dag()
        self._parsed: dict[Path, tuple[str, list[Statement]]] = {}
        self._open: dict[str, str] = {}
        self._files = self._size = 0

    def read(self, file: str, scope: _Scope, named_at: Place | None) -> None:
        """A node may be named before the line that declares it."""
        with self._opened(file, scope, named_at) as own:
            statements = list(self._with_inclusions(own, scope))
            for keywords in (_DECLARATIONS[:1], _DECLARATIONS[1:]):
                for statement in statements:
                    if statement.keyword in keywords:
                        self._declare(statement, words := Words(statement), scope)
                        words.finish()
        for statement in statements:
            if statement.keyword not in _DECLARATIONS:
                self._apply(statement, words := Words(statement), scope)
                words.finish()

    @contextmanager
    def _opened(self, file: str, scope: _Scope, at: Place | None) -> Iterator[list[Statement]]:
        if (path := scope.folder / file) not in self._parsed:
            text = read_named(scope.folder, file, "DAG file", at)
            statements = list(statements_in(text, printable(file), self.dag.warnings))
            self._parsed[path] = os.path.realpath(path), statements
        real_path, statements = self._parsed[path]
        if real_path in self._open:
            circle = [*self._open.values(), printable(file)][list(self._open).index(real_path) :]
            cause = f"files include or splice each other in a circle: {' -> '.join(circle)}"
            raise KunturError(cause, place=at, remedy="remove one of those lines")
        self._files += 1
        if len(self._open) > MAX_INCLUDE_DEPTH or self._files > MAX_FILES:
            cause = f"a DAG may include and splice {MAX_FILES:,} files, {MAX_INCLUDE_DEPTH} deep"
            raise KunturError(cause, place=at, remedy="run parts of it by SUBDAG EXTERNAL")
        self._grow(len(statements), at or Place(printable(file)))
        self._open[real_path] = printable(file)
        yield statements
        del self._open[real_path]

    def _with_inclusions(self, statements: list[Statement], scope: _Scope) -> Iterator[Statement]:
        for statement in statements:
            if statement.keyword != "INCLUDE":
                yield statement
                continue
            file = (words := Words(statement)).take("the file")
            words.finish()
            with self._opened(file, scope, statement.place) as included:
                yield from self._with_inclusions(included, scope)

    def _grow(self, more: int, place: Place) -> None:
        self._size += more
        if self._size > MAX_SIZE or len(self.dag.nodes) > MAX_NODES:
            cause = f"a DAG may have {MAX_NODES:,} nodes, and {MAX_SIZE:,} lines and uses of nodes"
            raise KunturError(cause, place=place, remedy="run parts of it by SUBDAG EXTERNAL")

    def _declare(self, statement: Statement, words: Words, scope: _Scope) -> None:
        if statement.keyword == "SUBDAG" and not words.take_if("EXTERNAL"):
            raise words.mistake("the word EXTERNAL is missing")
        name = words.take("the name")
        if statement.keyword == "SUBMIT-DESCRIPTION":
            if statement.description is None:
                raise words.mistake("the description is missing")
            if scope.descriptions.setdefault(name, statement.description) != statement.description:
                raise words.mistake(f"there are two descriptions {excerpt(name)}", "rename one")
            return
        self._check_name(name, words, scope)
        if statement.keyword == "SPLICE":
            self._splice(name, statement.place, words, scope)
        else:
            self._add_node(scope.prefix + name, statement, words, scope)

    def _check_name(self, name: str, words: Words, scope: _Scope) -> None:
        if earlier := self.dag.nodes.get(scope.prefix + name):
            raise words.mistake(
                f"{excerpt(name)} is already a node, at {earlier.place}", "rename one"
            )
        if name in scope.splices:
            raise words.mistake(f"{excerpt(name)} is already a splice", "rename one")
        is_one_word = name.isprintable() and not {" ", '"'} & set(name) and name[0] != "#"
        if not is_one_word or name.upper() in _RESERVED or len(scope.prefix + name) > MAX_NAME:
            remedy = f"use up to {MAX_NAME:,} visible characters, and no quotes or keyword"
            raise words.mistake(f"{excerpt(name)} cannot be a name", remedy)

    def _add_node(self, name: str, statement: Statement, words: Words, scope: _Scope) -> None:
        is_subdag, is_final = statement.keyword == "SUBDAG", statement.keyword == "FINAL"
        source: str | list[Line] | None = statement.description
        if source is None:
            source = words.take("the file")
            source = source if is_subdag else scope.descriptions.get(source, source)
        node = Node(name, statement.place, scope.folder, source, is_subdag)
        while option := words.take_if("DIR", "NOOP", *["DONE"] * (not is_final)):
            if option == "DIR":
                node.folder = scope.folder / words.take("the folder")
            node.is_noop |= option == "NOOP"
            node.is_done |= option == "DONE"
        self.dag.nodes[name] = node
        self._grow(0, node.place)
        if not is_final:
            scope.own.append(node)
        elif self.dag.final or scope.prefix:
            cause = "a DAG may have one FINAL node, and a splice none"
            raise words.mistake(cause, "remove it, or use SUBDAG EXTERNAL")
        else:
            self.dag.final = node

    def _splice(self, name: str, place: Place, words: Words, scope: _Scope) -> None:
        file = words.take("the file")
        folder = scope.folder / words.take("the folder") if words.take_if("DIR") else scope.folder
        self.read(file, inner := _Scope(f"{scope.prefix}{name}+", folder), place)
        if not (nodes := inner.own + inner.spliced):
            raise words.mistake(f"{excerpt(file)} has no nodes", "give it one, which may be NOOP")
        scope.spliced += nodes
        scope.splices[name] = _Splice(
            [node for node in nodes if not node.needs], [node for node in nodes if not node.feeds]
        )

    def _apply(self, statement: Statement, words: Words, scope: _Scope) -> None:
        def named(name: str) -> list[Node]:
            nodes = scope.own if name.upper() == "ALL_NODES" else [self._node(name, words, scope)]
            if nodes[:1] == [self.dag.final] and statement.keyword in _NOT_FOR_THE_FINAL:
                cause = f"{statement.keyword} does not apply to the FINAL node"
                raise words.mistake(cause, "leave that node out")
            self._grow(len(nodes), statement.place)
            return nodes

        def category() -> str:
            name = words.take("the category")
            return name if name.startswith("+") else scope.prefix + name

        if statement.keyword == "PARENT":
            parents, children = words.take_until("CHILD"), words.take_until()
            if not (parents and children):
                raise words.mistake("a parent, the word CHILD or a child is missing")
            splices = scope.splices
            self._link(
                [splices[name].last if name in splices else named(name) for name in parents],
                [splices[name].first if name in splices else named(name) for name in children],
                statement.place,
            )
        elif statement.keyword == "MAXJOBS":
            name = category()
            self.dag.max_jobs[name] = words.take_number("the count", 1)
        elif statement.keyword == "CATEGORY":
            nodes, name = named(words.take("the node")), category()
            for node in nodes:
                node.category = name
        else:
            SETTINGS[statement.keyword](words, named)

    def _node(self, name: str, words: Words, scope: _Scope) -> Node:
        if node := self.dag.nodes.get(scope.prefix + name):
            return node
        if name in scope.splices:
            remedy = f"name one of its nodes, as in {name}+NODE, or use SUBDAG EXTERNAL"
            raise words.mistake(f"{excerpt(name)} is a splice, not a node", remedy)
        names = [node.name.removeprefix(scope.prefix) for node in scope.own[:_NAMES_COMPARED]]
        spellings = {each.lower(): each for each in (*names, *scope.splices)}
        near = nearest(name.lower()[:100], [each for each in spellings if len(each) <= 100])
        remedy = f"did you mean {spellings[near]}?" if near else "declare it in a JOB line"
        raise words.mistake(f"there is no node {excerpt(name)}", remedy)

    def _link(self, parents: list[list[Node]], children: list[list[Node]], place: Place) -> None:
        self._grow(sum(map(len, parents + children)), place)
        sides = [
            list({node: None for some in side for node in some}) for side in (parents, children)
        ]
        self.dag.links.append(link := Link(sides[0], sides[1], place))
        for node in link.parents:
            node.feeds.append(link)
        for node in link.children:
            node.needs.append(link)


def _refuse_cycles(dag: Dag) -> None:
    sorter = TopologicalSorter[Node | Link]()
    for node in dag.nodes.values():
        sorter.add(node, *node.needs)
    for link in dag.links:
        sorter.add(link, *link.parents)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1][1:]
    else:
        return
    # The latest of its lines is most likely the mistake.
    last = next(filter(set(cycle).__contains__, reversed(dag.links)))
    start = cycle.index(last)
    names = [each.name for each in cycle[start:] + cycle[:start] if isinstance(each, Node)]
    if len(names) > _CYCLE_SHOWN:
        names[_CYCLE_SHOWN // 2 : -_CYCLE_SHOWN // 2] = ["..."]
    cause = f"the nodes form a cycle: {' -> '.join([*names, names[0]])}"
    raise KunturError(cause, place=last.place, remedy="remove one of those dependencies")
