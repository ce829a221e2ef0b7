"""Command lines and environments, in HTCondor's old (1) and new (2) quoting."""

import re

from kuntur.classad._functions.registry import BadArgument, all_strings, builtin
from kuntur.classad._state import State
from kuntur.classad._values import ERROR, UNDEFINED, Value

_WORD = re.compile(r"(?>(?:[^ \t\r\n']++|'[^']*+')+)")
_QUOTED = re.compile(r"'((?>(?:[^']++|'')*))'")


def _words(state: State, text: str) -> list[str]:
    state.spend(len(text) // 4)
    if text.count("'") % 2:
        raise BadArgument
    return [
        _QUOTED.sub(lambda part: part[1].replace("''", "'"), word) for word in _WORD.findall(text)
    ]


def _line(state: State, words: list[str]) -> str:
    state.spend(sum(map(len, words)) // 4)
    quoted = (
        re.sub(r"[ \t\r\n']+", lambda run: "'" + run[0].replace("'", "''") + "'", word)
        for word in words
    )
    return " ".join(word or "''" for word in quoted)


def _environment(state: State, settings: list[str]) -> str:
    """Sorted by name. A name set twice keeps its last value."""
    by_name = {}
    for setting in settings:
        name, equals, _ = setting.partition("=")
        if not (name and equals):
            raise BadArgument
        by_name[name] = setting
    return _line(state, [by_name[name] for name in sorted(by_name)])


@builtin("argsToList")
def _arguments_to_list(state: State, text: Value, version: Value = 2) -> Value:
    if type(text) is not str or type(version) is not int or version not in (1, 2):
        return ERROR
    return _words(state, text) if version == 2 else re.findall(r"[^ \t\r\n]+", text)


@builtin("listToArgs")
def _list_to_arguments(state: State, words: Value, version: Value = 2) -> Value:
    if not isinstance(words, list) or not all_strings(*words):
        return ERROR
    if type(version) is not int or version not in (1, 2):
        return ERROR
    if version == 2:
        return _line(state, words)
    return ERROR if re.search(r"[ \t\r\n]", "".join(words)) else " ".join(words)


@builtin("envV1ToV2")
def _convert_environment(state: State, text: Value) -> Value:
    if type(text) is not str:
        return UNDEFINED if text is UNDEFINED else ERROR
    state.spend(len(text) // 4)
    settings = (setting.lstrip(" \t\r") for setting in re.split("[;\n]", text))
    return _environment(state, [setting for setting in settings if setting])


@builtin("mergeEnvironment")
def _merge_environments(state: State, *values: Value) -> Value:
    texts = [value for value in values if value is not UNDEFINED]
    if not all_strings(*texts):
        return ERROR
    return _environment(state, [setting for text in texts for setting in _words(state, text)])
