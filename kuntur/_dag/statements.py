"""The statements of one DAG file, and taking their words one by one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kuntur._dag.graph import Variable
from kuntur._errors import KunturError, Place
from kuntur._macros.lines import Line, logical_lines
from kuntur._text import excerpt, nearest

_NODE_OPTIONS = "[DIR FOLDER] [NOOP] [DONE]"
FORMS = {
    "JOB": f"NAME FILE {_NODE_OPTIONS}",
    "FINAL": "NAME FILE [DIR FOLDER] [NOOP]",
    "SUBDAG": f"EXTERNAL NAME FILE {_NODE_OPTIONS}",
    "SPLICE": "NAME FILE [DIR FOLDER]",
    "INCLUDE": "FILE",
    "SUBMIT-DESCRIPTION": "NAME { and then its lines, and a line with }",
    "PARENT": "NODE... CHILD NODE...",
    "VARS": 'NODE [PREPEND | APPEND] name="value"...',
    "SCRIPT": "[DEFER CODE SECONDS] [DEBUG FILE STREAMS] PRE|POST NODE PROGRAM [ARGUMENT...]",
    "RETRY": "NODE COUNT [UNLESS-EXIT CODE]",
    "ABORT-DAG-ON": "NODE CODE [RETURN CODE]",
    "PRE-SKIP": "NODE CODE",
    "PRIORITY": "NODE NUMBER",
    "CATEGORY": "NODE NAME",
    "MAXJOBS": "CATEGORY COUNT",
    "DONE": "NODE",
}
# What to do in their place. A DAG would run otherwise without the first, and not the second.
_REFUSED = {
    "PROVISIONER": "make it a JOB, and a parent of the others",
    "SERVICE": "submit its job beside the DAG",
    "WEAK": "give the parent a POST script that succeeds",
    "TOLERANCE": "give the node a POST script that decides",
    "REJECT": "remove the line, if the DAG is to run",
    "ENV": "set the variables where you submit, as the whole environment is passed on",
    "SET-JOB-ATTR": "submit with -append '+Name = value'",
    **dict.fromkeys(("CONNECT", "PIN-IN", "PIN-OUT"), "write PARENT splice+node CHILD other+node"),
}
_IGNORED = {
    "CONFIG": "submit with -maxjobs, -maxidle and the like",
    "DOT": "`kuntur web` draws the graph",
    "SAVE-POINT-FILE": "mark nodes as DONE to start part of the way through",
    **dict.fromkeys(("NODE-STATUS-FILE", "JOBSTATE-LOG"), "see `kuntur q -dag`"),
}
_DESCRIBED = ("JOB", "FINAL", "SUBMIT-DESCRIPTION")

_WORD = re.compile(r'\s*(?:"([^"]*)"(?!\S)|(\S+))')
_OPENING = re.compile(r"(\S+\s+\S+?)\s*(\{|@=\s*(\w+))(\s.*)?")
_VARIABLE = re.compile(r'\s*(\+?[\w.]+)\s*=\s*"([^"\\]*(?:\\.[^"\\]*)*)"', re.ASCII)
_ESCAPE = re.compile(r'\\(["\\])')
_NUMBER = re.compile(r"[-+]?[0-9]{1,10}")
_MOST = 2**31 - 1


class Statement(NamedTuple):
    # As in FORMS.
    keyword: str
    rest: str
    place: Place
    description: list[Line] | None = None


def statements_in(text: str, name: str, warnings: list[KunturError]) -> Iterator[Statement]:
    lines = logical_lines(text, Place(name))
    for line, place in lines:
        written = line.split(maxsplit=1)[0]
        keyword = "JOB" if written.upper() == "NODE" else _as_keyword(written)
        if keyword in _DESCRIBED and (opening := _OPENING.fullmatch(line)):
            description, after = _description(lines, f"@{opening[3]}" if opening[3] else "}", place)
            rest = f"{opening[1][len(written) :]} {opening[4] or ''} {after}"
            yield Statement(keyword, rest, place, description)
        elif keyword in FORMS:
            yield Statement(keyword, line[len(written) :], place)
        elif keyword in _IGNORED:
            warnings.append(
                KunturError(f"{written} is ignored", place=place, remedy=_IGNORED[keyword])
            )
        elif keyword in _REFUSED:
            raise KunturError(f"{written} is not supported", place=place, remedy=_REFUSED[keyword])
        else:
            near = nearest(keyword.lower(), [known.lower() for known in FORMS])
            remedy = f"did you mean {near.upper()}?" if near else "start a comment with #"
            if "=" in line and not near:
                remedy = "if this is a submit file, name it in a line such as JOB A a.sub"
            raise KunturError(
                f"{excerpt(written)} is not a DAG command", place=place, remedy=remedy
            )


def _as_keyword(word: str) -> str:
    return word.upper().replace("_", "-")


def _description(lines: Iterator[Line], closing: str, opened: Place) -> tuple[list[Line], str]:
    """Its lines, and what follows its end."""
    description: list[Line] = []
    for line in lines:
        if line.text.split(maxsplit=1)[0] == closing:
            return description, line.text[len(closing) :]
        description.append(line)
    remedy = f"end it with a line that has only {closing}"
    raise KunturError("this submit description is not closed", place=opened, remedy=remedy)


class Words:
    """A word may be in double quotes, and one that starts with # begins a comment."""

    def __init__(self, statement: Statement) -> None:
        self._statement = statement
        self.place = statement.place
        self._at = 0

    def mistake(self, cause: str, remedy: str = "") -> KunturError:
        keyword, _, place, _ = self._statement
        return KunturError(cause, place=place, remedy=remedy or f"write {keyword} {FORMS[keyword]}")

    def take(self, what: str) -> str:
        if not (found := self._next()) or not (found[1] or found[2]):
            raise self.mistake(f"{what} is missing")
        self._at = found.end()
        return found[1] or found[2]

    def take_if(self, *keywords: str) -> str | None:
        found = self._next()
        if not found or (keyword := _as_keyword(found[2] or "")) not in keywords:
            return None
        self._at = found.end()
        return keyword

    def take_until(self, keyword: str = "") -> list[str]:
        """To the end of the line, or else past the keyword."""
        taken = []
        while self._next() and not (keyword and self.take_if(keyword)):
            taken.append(self.take("a name"))
        return taken

    def take_number(self, what: str, least: int = -_MOST, most: int = _MOST) -> int:
        word = self.take(what)
        if not _NUMBER.fullmatch(word):
            raise self.mistake(f"{what} must be a whole number, not {excerpt(word)}")
        if not least <= int(word) <= most:
            raise self.mistake(f"{what} cannot be {word}", f"write one from {least:,} to {most:,}")
        return int(word)

    def take_arguments(self) -> list[str]:
        """As in DAGMan, nothing groups them, and there are no comments among them."""
        rest, self._at = self._statement.rest[self._at :], len(self._statement.rest)
        return rest.split()

    def take_variables(self) -> list[Variable]:
        text, place = self._statement.rest, self._statement.place
        is_appended = False
        if not _VARIABLE.match(text, self._at):
            is_appended = self.take_if("PREPEND", "APPEND") == "APPEND"
        variables = []
        while found := _VARIABLE.match(text, self._at):
            name, self._at = found[1].replace("+", "MY."), found.end()
            if name.lower() == "queue":
                raise self.mistake("a variable cannot be named queue", "choose another name")
            variables.append(Variable(name, _ESCAPE.sub(r"\1", found[2]), place, is_appended))
        if self._next() or not variables:
            remedy = r"put each value in plain double quotes, and write \" and \\ inside them"
            rest = excerpt(text[self._at :].strip())
            raise self.mistake(f'{rest} is not name="value"', remedy)
        return variables

    def finish(self) -> None:
        if found := self._next():
            raise self.mistake(f"{excerpt(found[0].strip())} is not expected here")

    def _next(self) -> re.Match[str] | None:
        found = _WORD.match(self._statement.rest, self._at)
        return None if found and (found[2] or "").startswith("#") else found
