"""Parse a value into plain text, `$(NAME:default)` references and `$FUNCTION(...)` calls."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from kuntur._errors import KunturError
from kuntur._macros.functions import find_function

MAX_DEPTH = 64
MAX_LENGTH = 16 * 1024 * 1024

NAME = re.compile(r"[A-Za-z0-9_.]+")

# `$$` is matched so as to be passed over: `$$(...)` is expanded when a job is matched.
_OPENING = re.compile(r"\$\$|\$([A-Za-z_]*)\(")
_PARENTHESIS = re.compile(r"[()]")


class Reference(NamedTuple):
    name: "Parts"
    default: "Parts | None"
    key: str | None  # the name in lower case, if it is known without expanding


class Call(NamedTuple):
    function: str
    body: "Parts"


Parts: TypeAlias = tuple[str | Reference | Call, ...]


def escape(text: str) -> str:
    """The value that expands to exactly this text."""
    return text.replace("$", "$(DOLLAR)")


def too_long() -> KunturError:
    return KunturError(
        f"the value grows past {MAX_LENGTH >> 20} MB when its macros are expanded",
        remedy="look for macros that repeat each other",
    )


def too_deep() -> KunturError:
    return KunturError(
        f"macros are nested more than {MAX_DEPTH} deep", remedy="write the value more directly"
    )


@lru_cache(maxsize=4096)
def parse(text: str) -> Parts:
    """Whatever is not a whole reference or a call of a known function stays plain text."""
    return _parse(text, 0, len(text), _closings(text), 0) if "$" in text else (text,)


def _closings(text: str) -> dict[int, int]:
    """Map the position of each opening parenthesis to that of its partner."""
    closings = {}
    opened = []
    for match in _PARENTHESIS.finditer(text):
        if match[0] == "(":
            opened.append(match.start())
        elif opened:
            closings[opened.pop()] = match.start()
    return closings


def _parse(text: str, start: int, end: int, closings: dict[int, int], depth: int) -> Parts:
    if depth > MAX_DEPTH:
        raise too_deep()
    parts: list[str | Reference | Call] = []
    position = start
    while match := _OPENING.search(text, position, end):
        position = match.end()
        function, closing = match[1], closings.get(position - 1)
        if closing is None or (function and not find_function(function)):
            continue
        body = _parse(text, position, closing, closings, depth + 1)
        parts += [text[start : match.start()], Call(function, body) if function else _split(body)]
        start = position = closing + 1
    parts.append(text[start:end])
    return tuple(part for part in parts if part != "")


def _split(body: Parts) -> Reference:
    for index, part in enumerate(body):
        if isinstance(part, str) and ":" in part:
            name, _, default = part.partition(":")
            return _reference((*body[:index], name), (default, *body[index + 1 :]))
    return _reference(body, None)


def _reference(name: Parts, default: Parts | None) -> Reference:
    text = name[0] if len(name) == 1 else None
    is_plain = isinstance(text, str) and NAME.fullmatch(text)
    return Reference(name, default, str(text).lower() if is_plain else None)


def unparse(parts: Parts) -> str:
    return "".join(map(_unparse_part, parts))


def _unparse_part(part: str | Reference | Call) -> str:
    if isinstance(part, str):
        return part
    if isinstance(part, Call):
        return f"${part.function}({unparse(part.body)})"
    default = "" if part.default is None else f":{unparse(part.default)}"
    return f"$({unparse(part.name)}{default})"


def mentioned_names(parts: Parts) -> Iterator[str]:
    """The names that expansion may look up, as far as they can be told without expanding."""
    for part in parts:
        if isinstance(part, Reference):
            yield unparse(part.name)
            yield from mentioned_names(part.name + (part.default or ()))
        elif isinstance(part, Call):
            if part.function != "ENV":
                yield from (word.strip() for word in unparse(part.body).split(","))
            yield from mentioned_names(part.body)
