"""`if`, `elif`, `else` and `endif`."""

import operator
import re
from collections.abc import Callable, Container
from dataclasses import dataclass

from kuntur._errors import KunturError, Place
from kuntur._macros.expressions import truth
from kuntur._macros.scope import Scope
from kuntur._macros.syntax import NAME
from kuntur._text import excerpt
from kuntur._version import HTCONDOR_VERSION

KEYWORDS = ("if", "elif", "else", "endif")

_TEST = re.compile(r"(!?)\s*(defined|version)\b\s*(.*)", re.IGNORECASE | re.DOTALL)
_VERSION = re.compile(r"(==|!=|<=|>=|<|>|=|)\s*([0-9]{1,9}(?:\.[0-9]{1,9}){0,2})")
_COMPARISONS: dict[str, Callable[[list[int], list[int]], bool]] = {
    "": operator.eq,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def holds(condition: str, scope: Scope, templates: Container[str]) -> bool:
    """Decide a condition. `templates` has each `category:name` that `use` accepts."""
    if not condition:
        raise KunturError("the condition is missing", remedy="write one, such as `defined NAME`")
    text = scope.expand(condition).strip()
    if match := _TEST.fullmatch(text):
        negation, test, subject = match.groups()
        if test.lower() == "version":
            return _version_is(subject) != bool(negation)
        return _is_defined(subject, scope, templates) != bool(negation)
    word = text.removeprefix("!").strip()
    if not word:  # a macro that is not set
        return text == "!"
    negated = word != text and word.isalnum()  # `! yes` is no ClassAd expression
    result = truth(word if negated else text)
    if result is None:
        raise KunturError(
            f"the condition {excerpt(text)} is neither true nor false",
            remedy="write `defined NAME` to test that a macro is set, or $(NAME) for its value",
        )
    return result != negated


def _is_defined(subject: str, scope: Scope, templates: Container[str]) -> bool:
    first, *rest = subject.lower().split() or [""]
    if first == "use" and rest:
        return "".join(rest) in templates
    if NAME.fullmatch(subject) and not subject[0].isdigit() and first not in ("true", "false"):
        scope.table.used.add(first)
        macro = scope.table.get(subject)
        return bool(scope.live.get(first, macro and macro.raw))
    return bool(subject)  # what `defined $(NAME)` expanded to


def _version_is(comparison: str) -> bool:
    match = _VERSION.fullmatch(comparison)
    if not match:
        raise KunturError(
            f"{excerpt(comparison)} is not a comparison with a version",
            remedy="write it like `if version >= 24.0`",
        )
    theirs = [int(number) for number in match[2].split(".")]
    ours = [int(number) for number in HTCONDOR_VERSION.split(".")]
    return _COMPARISONS[match[1]](ours[: len(theirs)], theirs)


@dataclass
class _Block:
    place: Place
    active: bool  # the current branch is being read
    decided: bool  # no later branch may be
    has_else: bool = False


class Branches:
    """The `if` blocks that are open in one file."""

    def __init__(self, decide: Callable[[str], bool]) -> None:
        self._decide = decide
        self._blocks: list[_Block] = []

    @property
    def active(self) -> bool:
        return not self._blocks or self._blocks[-1].active

    def step(self, keyword: str, rest: str, place: Place) -> None:
        if keyword == "if":
            self._blocks.append(_Block(place, active=False, decided=not self.active))
        elif not self._blocks:
            raise KunturError(f"this `{keyword}` has no `if`", remedy="add one, or remove the line")
        if keyword in ("else", "endif") and rest and not rest.startswith("#"):
            raise KunturError(
                f"{excerpt(rest)} follows `{keyword}`",
                remedy="put it on a line of its own, or use `elif` for a further condition",
            )
        if keyword == "endif":
            self._blocks.pop()
            return
        block = self._blocks[-1]
        if block.has_else:
            raise KunturError(f"this `{keyword}` comes after `else`", remedy="put `else` last")
        block.has_else = keyword == "else"
        block.active = not block.decided and (block.has_else or self._decide(rest))
        block.decided |= block.active

    def finish(self) -> None:
        if self._blocks:
            raise KunturError(
                "this `if` is never closed", place=self._blocks[-1].place, remedy="add `endif`"
            )
