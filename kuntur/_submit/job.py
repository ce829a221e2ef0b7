"""One job's view of the submit file: its keys, expanded, and read as what they should hold."""

import math
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from kuntur._config.reader import Config
from kuntur._errors import KunturError, Place
from kuntur._job.states import JobId
from kuntur._macros.expressions import evaluate, parse_expression, truth
from kuntur._macros.scope import Scope
from kuntur._submit import keys
from kuntur._submit.disk import Disk
from kuntur._submit.queue import Item, Queue
from kuntur._text import excerpt, printable
from kuntur.classad._errors import ClassAdException
from kuntur.classad._expr import expression

T = TypeVar("T")
Attributes: TypeAlias = dict[str, str]
Rule: TypeAlias = Callable[["Job"], Attributes]

TYPOGRAPHIC_QUOTE = re.compile("[\u2018\u2019\u201a\u201c\u201d\u201e]")
_COMMENT = re.compile(r"""\s#[^"']*$""")
_OWN_LINE = "put the comment on a line of its own"
_COUNTERS = ("cluster", "clusterid", "process", "procid", "jobid", "step", "row", "itemindex")


@dataclass
class Context:
    """What all the jobs of one submit share."""

    cwd: str
    environ: Mapping[str, str]
    config: Config
    disk: Disk = field(default_factory=Disk)
    writers: dict[str, JobId] = field(default_factory=dict)
    """The first job to write each file."""
    warnings: dict[Hashable, KunturError] = field(default_factory=dict)


class Job:
    """Stands for each job of a queue statement in turn.

    It notices what each function of a job reads. One that read nothing which differs between jobs
    is never run again, and any other runs at most once per job.
    """

    def __init__(self, queue: Queue, context: Context) -> None:
        self.queue = queue
        self.context = context
        self._variables = [name.lower() for name in queue.variables]
        self._live = dict.fromkeys((*_COUNTERS, *self._variables), "")
        self._scope = Scope(queue.macros, self._live)
        # What the file sets, by lower-case name: the name as written, and where.
        self.written = {macro.name.lower(): (macro.name, macro.place) for macro in queue.macros}
        self.written |= {name.lower(): (name, queue.place) for name in queue.variables}
        self._names = keys.names_in_use(self.written)
        self._constant: dict[Hashable, Any] = dict.fromkeys(
            keys.SUPPORTED.keys() - self._names.keys(), ""
        )
        self._current: dict[Hashable, Any] = {}
        self._varying_keys: set[str] = set()
        self._variations = 0
        self._id = JobId(0, 0)
        self._item: Item | None = None

    def each(self, first: JobId) -> Iterator[None]:
        """Become each of the statement's jobs."""
        live, (cluster, proc) = self._live, first
        live["cluster"] = live["clusterid"] = str(cluster)
        for item in self.queue.items:
            self._item = item
            live["row"] = live["itemindex"] = str(item.position)
            fields = dict(zip(self._variables, item.fields, strict=True))
            for step in range(self.queue.count):
                live["process"] = live["procid"] = str(proc)
                live["jobid"], live["step"] = f"{cluster}.{proc}", str(step)
                live.update(fields)
                self._id = JobId(cluster, proc)
                self._current.clear()
                yield
                proc += 1

    @property
    def id(self) -> JobId:
        self._variations += 1
        return self._id

    def derive(self, function: "Callable[[Job], T]") -> T:
        result: T
        if function in self._constant:
            result = self._constant[function]
        elif function in self._current:
            self._variations += 1
            result = self._current[function]
        else:
            before = self._variations
            result = function(self)
            (self._constant if self._variations == before else self._current)[function] = result
        return result

    def is_constant(self, function: "Callable[[Job], object]") -> bool:
        self.derive(function)
        return function in self._constant

    def text(self, key: str) -> str:
        """The key's value, which is empty if it is not set."""
        text: str | None = self._constant.get(key)
        if text is None:
            text = self._current.get(key)
            if text is None:
                text = self._expand(key)
            self._variations += key in self._varying_keys
        return text

    def _expand(self, key: str) -> str:
        name = self._names.get(key, key)
        text = (self._scope.value(name) or "").strip()
        if key in self._varying_keys or self._scope.varies(name):
            self._varying_keys.add(key)
            self._current[key] = text
        else:
            self._constant[key] = text
        if "\0" in text:
            raise self.refusal(key, "the value has a NUL character", "remove it")
        if "$$(" in text:
            raise self.refusal(
                key,
                "$$() is not expanded when a job is matched",
                "have the job read the attribute from the file that $_CONDOR_MACHINE_AD names",
            )
        return text

    def read(self, key: str, convert: Callable[[str], T]) -> T:
        """Convert the key's value, and blame the key for what goes wrong."""
        text = self.text(key)
        try:
            return convert(text)
        except KunturError as error:
            raise self.blame(key, error) from None

    def boolean(self, key: str, default: bool) -> bool:
        return self.read(key, _boolean) if self.text(key) else default

    def integer(self, key: str, least: int = -(2**31), most: int = 2**31 - 1) -> int | None:
        return self.read(key, lambda text: _integer(text, least, most)) if self.text(key) else None

    def expression(self, key: str) -> str | None:
        return self.read(key, parse_expression).text if self.text(key) else None

    def expressions(self, attributes: Mapping[str, str]) -> Attributes:
        """Translate keys to the attributes that they map to, leaving out those that are not set."""
        return {name: text for key, name in attributes.items() if (text := self.expression(key))}

    def extended(self, key: str, whole: str) -> str:
        """Check `whole`, which is the key's expression and more: it may now be past a limit."""
        try:
            expression(whole)
        except ClassAdException as error:
            cause = f"with the clauses that are added to it, {error.cause}"
            raise self.refusal(key, cause, "simplify it") from None
        return whole

    def unquoted(self, key: str) -> str:
        text = self.text(key)
        return text[1:-1] if text[:1] == '"' == text[1:][-1:] else text

    def name_to_create(self, key: str) -> str:
        """`unquoted`, for a file whose name nothing else would find fault with."""
        name = self.unquoted(key)
        if "#" in name and _COMMENT.search(name):
            self.warn(key, "what follows # is part of the file's name", _OWN_LINE, kind="name")
        elif not name.isascii() and TYPOGRAPHIC_QUOTE.match(name):
            self.warn(
                key, "the file's name starts with a typographic quote", "remove it", kind="name"
            )
        return name

    def blame(self, key: str, error: KunturError) -> KunturError:
        quote = TYPOGRAPHIC_QUOTE.search(self.text(key))
        if quote and "typographic" not in error.cause:
            cause = f"{error.cause} ({quote[0]} is a typographic quote)"
            return self.refusal(key, cause, "if a word processor put it there, retype it")
        if _COMMENT.search(self.text(key)):
            return self.refusal(key, "a comment cannot follow a value", _OWN_LINE)
        return self.refusal(key, error.cause, error.remedy)

    def refusal(self, key: str, cause: str, remedy: str) -> KunturError:
        name, place = self.source(key)
        item = self._item
        if key in self._varying_keys and item and item.place != self.queue.place:
            cause += f" (for the item at {item.place})"
        return KunturError(printable(f"{name}: {cause}"), place=place, remedy=printable(remedy))

    def warn(self, key: str, cause: str, remedy: str = "", *, kind: str = "") -> None:
        """Each line is warned about once for each `kind` of trouble, however many jobs it makes."""
        identity = (self.source(key), kind)
        if identity not in self.context.warnings:
            self.context.warnings[identity] = self.refusal(key, cause, remedy)

    def source(self, key: str) -> tuple[str, Place]:
        """The key as it is spelt, and where."""
        name, place = self.written.get(self._names.get(key, key), (key, None))
        return name, place or self.queue.place


def _boolean(text: str) -> bool:
    try:
        value = truth(text)
    except KunturError:
        value = None
    if value is None:
        raise KunturError(f"{excerpt(text)} is neither true nor false", remedy="write one of those")
    return value


def _integer(text: str, least: int, most: int) -> int:
    value = evaluate(text)
    if isinstance(value, float) and math.isfinite(value) and value.is_integer():
        value = int(value)
    if type(value) is not int or not least <= value <= most:
        raise KunturError(
            f"{excerpt(text)} is not a whole number in range",
            remedy=f"write one from {least} to {most}",
        )
    return value
