"""Regular expressions, which are PCRE2's and match bytes, as in HTCondor."""

import re
from collections.abc import Iterator
from itertools import islice
from time import thread_time
from typing import Any

from kuntur.classad._functions.registry import (
    BadArgument,
    all_strings,
    builtin,
    check_length,
    special_among,
)
from kuntur.classad._functions.string_lists import items_of
from kuntur.classad._limits import (
    MAX_BACKTRACKED_BYTES,
    MAX_BACKTRACKS,
    MAX_STEPS,
    REGEX_STEPS_PER_SECOND,
    LimitExceeded,
)
from kuntur.classad._state import State
from kuntur.classad._strings import from_bytes, to_bytes
from kuntur.classad._values import ERROR, UNDEFINED, Value

_LEADING_OPTIONS = re.compile(
    rb"(?>(?:\(\*(?:UTF|UCP|CR|LF|CRLF|ANY|ANYCRLF|NUL|(?:NO|BSR_)\w+|LIMIT_\w+=\d+)\))*)"
)
_MAX_HEAP_KIB = 32768


class Pattern:
    """A compiled pattern whose processor time is paid for in steps.

    PCRE2's own limit bounds only the attempt at one position, so a callout before the pattern
    settles the bill between attempts.
    """

    def __init__(self, state: State, pattern: str, options: str, longest_subject: int) -> None:
        import pcre2  # type: ignore[import-untyped]

        self._state = state
        self._paid_until = thread_time()
        self._failure = pcre2.LibraryError
        self._abort, self._go_on = pcre2.CalloutReturn.ABORT, pcre2.CalloutReturn.PASS
        flags = pcre2.ASCII
        for letter, flag in zip("imsx", (pcre2.I, pcre2.M, pcre2.S, pcre2.X), strict=True):
            if letter in options:
                flags |= flag
        source = to_bytes(pattern)
        backtracks = MAX_BACKTRACKED_BYTES // (longest_subject + len(source) + 1)
        limits = b"(*LIMIT_MATCH=%d)(*LIMIT_HEAP=%d)" % (
            min(backtracks, MAX_BACKTRACKS),
            _MAX_HEAP_KIB,
        )
        # Of two limits the later counts, so ours follow any that the pattern sets.
        source = _LEADING_OPTIONS.sub(lambda own: own[0] + limits + b"(?C)", source, count=1)
        try:
            self._compiled = pcre2.compile(source, flags, jit=False, callout=self._callout)
        except pcre2.LibraryError as error:
            raise BadArgument from error
        finally:
            self._pay()

    def _pay(self) -> None:
        now = thread_time()
        steps = int((now - self._paid_until) * REGEX_STEPS_PER_SECOND)
        self._paid_until = now
        # One long pause may be the garbage collector's, and must not fail the evaluation.
        self._state.steps -= min(1 + steps, MAX_STEPS // 2)

    def _callout(self, _block: object) -> Any:
        self._pay()
        return self._abort if self._state.steps < 0 else self._go_on

    def matches(self, subject: bytes) -> Iterator[Any]:
        try:
            for match in self._compiled.finditer(subject):
                self._pay()
                self._state.spend(0)
                yield match
        except self._failure:
            raise LimitExceeded from None
        self._pay()
        self._state.spend(0)

    def is_in(self, text: str) -> bool:
        return next(self.matches(to_bytes(text)), None) is not None


def _not_strings(*values: Value) -> Value:
    return UNDEFINED if special_among(*values) is UNDEFINED else ERROR


@builtin("regexp")
def _regexp(state: State, pattern: Value, text: Value, options: Value = "") -> Value:
    if not all_strings(pattern, text, options):
        return _not_strings(pattern, text, options)
    return Pattern(state, pattern, options, len(text)).is_in(text)


@builtin("regexpMember")
def _regexp_member(state: State, pattern: Value, items: Value, options: Value = "") -> Value:
    if not all_strings(pattern, options) or not isinstance(items, list):
        return _not_strings(pattern, items, options)
    longest = max((len(item) for item in items if type(item) is str), default=0)
    compiled = Pattern(state, pattern, options, longest)
    result: Value = False
    for item in items:
        if item is UNDEFINED:
            result = item
        elif type(item) is not str:
            return ERROR
        elif compiled.is_in(item):
            return True
    return result


@builtin("stringList_regexpMember")
def _string_list_regexp_member(
    state: State, pattern: Value, text: Value, separators: Value = ", ", options: Value = ""
) -> Value:
    if not all_strings(pattern, text, separators, options):
        return ERROR
    items = items_of(state, text, separators)
    compiled = Pattern(state, pattern, options.lower(), max(map(len, items), default=0))
    return any(map(compiled.is_in, items)) if items else UNDEFINED


def _substitution(name: str, implied_options: str) -> None:
    """Option `f` keeps the text around the match, and `g` takes every match."""

    @builtin(name)
    def substitute(
        state: State, pattern: Value, text: Value, replacement: Value, options: Value = ""
    ) -> Value:
        if not all_strings(pattern, text, replacement, options):
            return _not_strings(pattern, text, replacement, options)
        options += implied_options
        keep, subject = "f" in options, to_bytes(text)
        state.spend(replacement.count("\\"))
        first, *rest = re.split(rb"\\(\d)", to_bytes(replacement))
        output, position = bytearray(), 0
        compiled = Pattern(state, pattern, options, len(subject))
        for match in islice(compiled.matches(subject), None if "g" in options else 1):
            groups = [match[0], *match.groups()]
            while groups[-1] is None:
                groups.pop()
            output += (subject[position : match.start()] if keep else b"") + first
            check_length(len(output))
            for number, literal in zip(map(int, rest[::2]), rest[1::2], strict=True):
                if number >= len(groups):
                    return ERROR
                output += (groups[number] or b"") + literal
                check_length(len(output))
            position = match.end()
        return from_bytes(bytes(output) + (subject[position:] if keep else b""))


_substitution("regexps", "")
_substitution("replace", "f")
_substitution("replaceAll", "fg")
