"""The `queue` statement: how many jobs, and the variables that tell them apart."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from kuntur._errors import KunturError, Place
from kuntur._macros.expressions import evaluate
from kuntur._macros.lines import Line
from kuntur._macros.reader import Statement
from kuntur._macros.scope import Scope
from kuntur._macros.syntax import NAME
from kuntur._macros.table import MacroTable
from kuntur._submit.table import Table, listed_items, read_table
from kuntur._text import excerpt, printable, read_standard_input, read_text, unseen_characters

LIMIT_KNOB = "MAX_JOBS_PER_SUBMISSION"

_FORMS = "write queue N, queue NAME in (A, B), queue NAMES from FILE or queue NAME matching *.dat"
_KEYWORD = re.compile(r"(?:^|(?<=[\s,]))(in|from|matching)(?=[\s(\[]|$)", re.IGNORECASE)
_VARIABLE = re.compile(r"\+?[A-Za-z_][A-Za-z0-9_.]*")
_WORD = re.compile(r'(?:"[^"]*"(?![^\s,])|[^\s,]+)')
_NUMBER = r"\s*+(-?[0-9]{1,18})?\s*+"
_SLICE = re.compile(rf"\[{_NUMBER}:{_NUMBER}(?::{_NUMBER})?\]\s*")
_ROW = re.compile(r"^[^\w#\n]*\w", re.MULTILINE)
_MOST_HEADING_LINES = 100
_LONGEST_PATTERN = 4096
_DEEPEST_PATTERN = 100
_QUALIFIERS = {
    "matching": re.compile(r"(files?|dirs?|any)\b(?=[\s(\[])\s*", re.IGNORECASE),
    "from": re.compile(r"(table)(?:\s+|(?=\())", re.IGNORECASE),
}


class Item(NamedTuple):
    position: int
    """Where it was in the list, before any slice."""
    fields: Sequence[str]
    place: Place


@dataclass(frozen=True)
class Queue:
    """One statement, with the macros as they stood there."""

    macros: MacroTable
    place: Place
    count: int
    variables: Sequence[str]
    items: Sequence[Item]

    @property
    def jobs(self) -> int:
        return self.count * len(self.items)


def read_queue(
    statement: Statement, macros: MacroTable, cwd: Path, most_jobs: int, notices: list[KunturError]
) -> Queue:
    """Errors that it raises are about the statement, unless they have a line."""
    text = Scope(macros).expand(statement.rest).strip()
    keyword = _KEYWORD.search(text)
    if not keyword:
        only = Item(0, (), statement.place)
        return Queue(macros, statement.place, _count(text), (), [only])

    count, variables = _count_and_variables(text[: keyword.start()])
    form = keyword[1].lower()
    qualifier, chosen, rest = _options(form, text[keyword.end() :].strip())
    if not rest:
        raise KunturError(f"nothing follows `{form}`", remedy=_FORMS)
    names = variables or ["Item"]
    if form == "from":
        columns = None if qualifier else names
        if rest.startswith("("):
            table = _listed(rest, statement, columns)
        else:
            content, source = _content(rest, cwd, macros)
            if chosen == slice(None):
                _refuse_far_too_many(content, source, most_jobs)
            table = read_table(content, source, columns)
    else:
        words = _words(_list(rest, statement))
        if form == "matching":
            words = _matches(words, qualifier, cwd, notices)
        blanks = [""] * (len(names) - 1)
        table = Table(names, [(word.place, [word.text, *blanks]) for word in words], [])
    for name in table.names:
        if not NAME.fullmatch(name):
            raise KunturError(
                f"the column {excerpt(name)} cannot name a variable",
                remedy="use only A to Z, digits, _ and . in the header",
            )
    items = _chosen_items(table, chosen, notices)
    return Queue(macros, statement.place, count, table.names, items)


def _chosen_items(table: Table, chosen: slice, notices: list[KunturError]) -> list[Item]:
    if table.skipped_header and chosen.start == 1:
        # This is how HTCondor's users skip a header, so the slice has counted it.
        stop = chosen.stop - 1 if (chosen.stop or 0) > 0 else chosen.stop
        chosen = slice(0, stop, chosen.step)
    items = [Item(index, fields, place) for index, (place, fields) in enumerate(table.rows)][chosen]
    for refusal in table.refusals:
        if any(item.place == refusal.place for item in items):
            raise refusal
    notices += table.notices
    unseen = (unseen_characters(" ".join(item.fields), item.place) for item in items)
    notices += next(filter(None, unseen), [])
    return items


def _count(text: str) -> int:
    try:
        count = evaluate(text) if text.strip() else 1
    except KunturError:
        count = None
    if isinstance(count, float) and count.is_integer():
        count = int(count)
    if type(count) is not int or count < 0:
        remedy = "put the comment on a line of its own" if "#" in text else _FORMS
        raise KunturError(f"{excerpt(text.strip())} is not a number of jobs", remedy=remedy)
    return count


def _count_and_variables(text: str) -> tuple[int, list[str]]:
    variables: list[str] = []
    end = len(text)
    for word in reversed(list(_WORD.finditer(text))):
        if not _VARIABLE.fullmatch(word[0]):
            break
        variables.append(word[0].replace("+", "MY."))
        end = word.start()
    if len({name.lower() for name in variables}) < len(variables):
        raise KunturError("a variable is named twice", remedy="give each column its own name")
    return _count(text[:end]), variables[::-1]


def _options(form: str, text: str) -> tuple[str, slice, str]:
    """Take the qualifier and the slice, in either order, from the start of the text."""
    qualifier, chosen = "", slice(None)
    for _ in range(2):
        if form in _QUALIFIERS and not qualifier and (found := _QUALIFIERS[form].match(text)):
            qualifier, text = found[1].lower().removesuffix("s"), text[found.end() :]
        elif found := _SLICE.match(text):
            chosen = slice(*(number and int(number) for number in found.groups()))
            text = text[found.end() :]
    if chosen.step == 0 or (form != "matching" and text.startswith("[")):
        raise KunturError(
            "this is not a slice",
            remedy="write [START:STOP] or [START:STOP:STEP], and put a list in parentheses",
        )
    return qualifier, chosen, text


def _list(text: str, statement: Statement) -> list[Line]:
    """The lines of a list, which runs on to a `)` at the start of a line if it is left open."""
    if not text.startswith("("):
        return [Line(text, statement.place)]
    if text.endswith(")"):
        return [Line(text[1:-1].strip(), statement.place)]
    lines = [Line(text[1:].strip(), statement.place)]
    for line in statement.following:
        if line.text.startswith(")"):
            return lines
        lines.append(line)
    raise KunturError("this list is never closed", remedy="end it with ) on a line of its own")


def _words(lines: list[Line]) -> list[Line]:
    return [Line(word, line.place) for line in lines for word in _WORD.findall(line.text)]


def _listed(text: str, statement: Statement, names: Sequence[str] | None) -> Table:
    if names is None:
        raise KunturError(
            "`from table` takes only a file or a command, and no options",
            remedy="write queue NAMES from FILE, which finds the separator and the header",
        )
    return listed_items([line for line in _list(text, statement) if line.text], names)


def _content(source: str, cwd: Path, macros: MacroTable) -> tuple[str, str]:
    """The text of a file or of a command's output, and what to call it."""
    if source.endswith("|"):
        from kuntur._macros.commands import command_output

        command = source.removesuffix("|").strip()
        return command_output(command, cwd, macros.environ), f"output of {excerpt(command)}"
    source = source.strip('"')
    if source == "-":
        return read_standard_input("list of items"), "standard input"
    return read_text(cwd / source, "list of items"), printable(source)


def _refuse_far_too_many(content: str, source: str, most_jobs: int) -> None:
    """Counting rows takes far less time and memory than splitting them."""
    if next(islice(_ROW.finditer(content), most_jobs + _MOST_HEADING_LINES, None), None):
        raise too_many(f"{source} has more items than that", most_jobs)


def too_many(found: str, most_jobs: int, place: Place | None = None) -> KunturError:
    return KunturError(
        f"one submit may queue {most_jobs:,} jobs, and {found}",
        place=place,
        remedy=f"submit them in parts, or raise {LIMIT_KNOB}",
    )


def _matches(patterns: list[Line], kind: str, cwd: Path, notices: list[KunturError]) -> list[Line]:
    found: dict[str, Line] = {}
    for pattern, place in patterns:
        names = list(_glob(pattern.strip('"'), kind, cwd))
        if not names:
            notices.append(KunturError(f"nothing matches {excerpt(pattern)}", place=place))
        for name in names:
            found.setdefault(name, Line(name, place))
    return list(found.values())


def _glob(pattern: str, kind: str, cwd: Path) -> Iterator[str]:
    if len(pattern) > _LONGEST_PATTERN or pattern.count("/") > _DEEPEST_PATTERN:
        raise KunturError(
            f"the pattern {excerpt(pattern)} is too long",
            remedy=f"use at most {_LONGEST_PATTERN} characters and {_DEEPEST_PATTERN} folders",
        )
    for name in sorted(glob.glob(pattern, root_dir=cwd)):
        if not os.path.isdir(f"{cwd}/{name}" if name[0] != "/" else name):
            if kind != "dir":
                yield name
        elif kind != "file":
            yield name.removesuffix("/") + "/"
