"""A submit description that can be changed: its keys, and one queue statement."""

import re
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from kuntur._api.config import current_pool, submit_config
from kuntur._api.macros import (
    ItemData,
    Value,
    Values,
    macro_name,
    macro_text,
    read_items,
    valid_name,
)
from kuntur._api.problems import warn, wrong_type
from kuntur._config.config import Config
from kuntur._errors import KunturError, Place
from kuntur._macros.reader import Statement
from kuntur._macros.scope import Scope
from kuntur._macros.table import Macro, MacroTable
from kuntur._rpc import user_environment
from kuntur._submit.description import Description, Reading, describe, most_jobs, new_macros
from kuntur._submit.queue import Queue, too_many

if TYPE_CHECKING:
    from _typeshed import SupportsKeysAndGetItem

_PLACE = Place("Submit")
_QUEUE_WORD = re.compile(r"^queue(?:\s+|$)", re.IGNORECASE)
_FIRST_JOB = {"cluster": "1", "clusterid": "1", "jobid": "1.0"} | dict.fromkeys(
    ("process", "procid", "step", "row", "itemindex"), "0"
)


class Submit(MutableMapping[str, str]):
    """Submit keys, in any letter case, and their unexpanded values. `+Name` is `MY.Name`.

    Make one from the text of a submit file, from a mapping, from keywords, or from several: the
    keywords win. `queue` is what follows that word in a queue statement.
    """

    def __init__(
        self, input: str | Values | None = None, queue: str | None = None, **kwargs: Value
    ) -> None:
        self._macros: dict[str, Macro] = {}
        # What the text's conditions and includes used, which must not be taken for mistakes.
        self._used: frozenset[str] = frozenset()
        self._queue_arguments = ""
        if isinstance(input, str):
            warn(self._read(input))
        elif isinstance(input, Mapping):
            self.update(input)
            if isinstance(input, Submit):
                self._used, self._queue_arguments = input._used, input._queue_arguments
        elif input is not None:
            raise wrong_type("input", "a str, a dict or None", input)
        self.update(kwargs)
        if queue is not None:
            self.setQArgs(queue)

    def __getitem__(self, key: str) -> str:
        if (macro := self._macros.get(macro_name(key).lower())) is None:
            raise KeyError(key)
        return macro.raw

    def __setitem__(self, key: str, value: Value) -> None:
        self._set(key, value)

    def __delitem__(self, key: str) -> None:
        if self._macros.pop(macro_name(key).lower(), None) is None:
            raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return iter([macro.name for macro in self._macros.values()])

    def __len__(self) -> int:
        return len(self._macros)

    def __copy__(self) -> "Submit":
        return Submit(self)

    def __str__(self) -> str:
        """A submit file that makes the same jobs."""
        lines = [_assignment(name, raw) for name, raw in self.items()]
        return "\n".join([*lines, f"queue {self._queue_arguments}".rstrip(), ""])

    def __repr__(self) -> str:
        return f"Submit({str(self)!r})"

    def update(
        self,
        other: "SupportsKeysAndGetItem[str, object] | Iterable[tuple[str, object]]" = (),
        /,
        **kwargs: Value,
    ) -> None:
        for key, value in dict(other, **kwargs).items():
            self._set(key, value)

    def expand(self, attr: str) -> str:
        """The key's value with its macros expanded, as for job 1.0 with no item."""
        if attr not in self:
            raise KeyError(attr)
        return Scope(self._table(), dict(_FIRST_JOB)).value(macro_name(attr)) or ""

    def getQArgs(self) -> str:
        """What follows the word `queue`, with the lines of its list if it has any."""
        return self._queue_arguments

    def setQArgs(self, args: str) -> None:
        """Replace the queue statement. The word `queue` may be left out."""
        self._queue_arguments = _without_queue_word(args)

    def itemdata(self, qargs: str | None = None) -> Iterator[dict[str, str]] | None:
        """The items of the queue statement, or of `qargs`. None if it has only a count."""
        reading = Reading(self._table(), Path.cwd(), most_jobs(submit_config(current_pool())))
        queue = self._queue(reading, qargs)
        warn(reading.warnings)
        if not queue.variables:
            return None
        return (dict(zip(queue.variables, item.fields, strict=True)) for item in queue.items)

    def _describe(
        self, config: Config, count: int, itemdata: ItemData | None, qargs: str | None
    ) -> Description:
        """The jobs, as of the current folder and environment."""
        limit, cwd = most_jobs(config), Path.cwd()
        reading = Reading(self._table(), cwd, limit)
        if itemdata is None:
            queue = self._queue(reading, qargs)
        elif isinstance(itemdata, str | Mapping):
            raise wrong_type("itemdata", "an iterable of strs or of dicts", itemdata)
        else:
            variables, items = read_items(islice(itemdata, limit + 1), reading.warnings)
            queue = Queue(reading.macros, _PLACE, 1, variables, items)
        queue = replace(queue, count=count or queue.count)
        if queue.jobs > limit:
            raise too_many("this makes more", limit, _PLACE)
        return describe([queue], cwd, reading.macros.environ, config, reading.warnings)

    def _set(self, key: str, value: object) -> None:
        name = valid_name(key)
        if name.lower() == "queue":
            raise ValueError("the queue statement is not a key; use queue= or setQArgs()")
        macro = Macro(name, macro_text(name, value), _PLACE)
        if "$" in macro.raw:  # It may refer to the value that it replaces.
            table = self._table()
            Scope(table).assign(*macro)
            macro = table.get(name) or macro
        self._macros[name.lower()] = macro

    def _table(self) -> MacroTable:
        table = new_macros(_PLACE.file, user_environment())
        table.used.update(self._used)
        for macro in list(self._macros.values()):
            table.set(*macro)
        return table

    def _read(self, text: str) -> list[KunturError]:
        reading = Reading(self._table(), Path.cwd())
        macros, queued_at = reading.macros, None
        for statement in reading.queue_statements(macros, text.removeprefix("\ufeff"), _PLACE):
            if queued_at:
                raise _second_statement(statement)
            macros, queued_at = macros.copy(), statement.place
            self._queue_arguments = _with_its_list(statement)
            reading.mark_queued()
        if queued_at:
            reading.warn_of_late_keys(queued_at)
        self._macros = {macro.name.lower(): macro for macro in macros}
        self._used = frozenset(macros.used)
        return reading.warnings

    def _queue(self, reading: Reading, qargs: str | None) -> Queue:
        arguments = self._queue_arguments if qargs is None else _without_queue_word(qargs)
        place = Place("queue statement")
        statements = reading.queue_statements(reading.macros, f"queue {arguments}", place)
        if (first := next(statements, None)) is None:
            raise KunturError("this is an assignment", place=place, remedy="take out the =")
        queue = reading.queue(first, reading.macros.copy())
        for statement in statements:
            raise _second_statement(statement)
        reading.warn_of_late_keys(first.place)
        return queue


def _without_queue_word(arguments: str) -> str:
    if not isinstance(arguments, str):
        raise wrong_type("a queue statement", "a str", arguments)
    return _QUEUE_WORD.sub("", arguments.strip())


def _with_its_list(statement: Statement) -> str:
    lines = [statement.rest]
    if statement.rest.count("(") > statement.rest.count(")") and not statement.rest.endswith(")"):
        for line in statement.following:
            lines.append(line.text)
            if line.text.startswith(")"):
                break
    return "\n".join(lines)


def _second_statement(statement: Statement) -> KunturError:
    return KunturError(
        "a Submit has one queue statement, and this is a second",
        place=statement.place,
        remedy="make a Submit for each, or give the jobs' differences as itemdata",
    )


def _assignment(name: str, raw: str) -> str:
    if "\n" not in raw:
        return f"{name} = {raw}"
    tag = "end"
    while f"@{tag}" in raw:
        tag += "_"
    return f"{name} @={tag}\n{raw}\n@{tag}"
