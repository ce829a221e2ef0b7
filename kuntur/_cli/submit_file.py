"""The part of a command line that `submit` and `run` share: a submit file, and changes to it."""

import os
import sys
from dataclasses import replace
from pathlib import Path

from kuntur._cli.messages import complain
from kuntur._cli.options import Arguments, Option
from kuntur._config.config import Config
from kuntur._errors import KunturError
from kuntur._rpc import user_environment
from kuntur._submit.description import Description, read_description
from kuntur._text import excerpt, read_standard_input, read_text

STANDARD_INPUT = "-"

BATCH_NAME = Option("batch|-name", "the name under which `kuntur q` groups the jobs", "NAME")
FORCE = Option("f|orce", "run every node of a DAG, even those that an earlier run finished")
FILE_OPTIONS = (
    Option("a|ppend", "a line to read just before each queue statement; may be repeated", "LINE"),
    Option("q|ueue", "the queue statement, for a file that has none", "[WORDS...]"),
    BATCH_NAME,
)


def named_file(arguments: Arguments) -> str | None:
    names = [word for word in arguments.words if not _is_assignment(word)]
    names += arguments.values("file")
    if len(names) > 1:
        raise KunturError(
            f"both {excerpt(names[0])} and {excerpt(names[1])} are given as the submit file",
            remedy="submit one file at a time, and write key=value without spaces",
        )
    return names[0] if names else None


def read_submit_file(arguments: Arguments, config: Config) -> Description:
    name = named_file(arguments)
    if name is None and arguments.has("queue"):
        source, text = "command line", ""
    elif name is None or name == STANDARD_INPUT:
        source, text = "standard input", _read_standard_input()
    else:
        source, text = name, read_text(name, "submit file")
    description = read_description(
        text,
        source=source,
        cwd=current_folder(),
        environ=user_environment(),
        config=config,
        before=[word for word in arguments.words if _is_assignment(word)],
        append=arguments.values("append"),
        queue=" ".join(arguments.values("queue")) if arguments.has("queue") else None,
        batch_name=arguments.value("batch-name"),
    )
    # Scripts compare dry runs, and a recipe has the times of files in it.
    return replace(description, keeps_rows=not arguments.has("dry-run"))


def _is_assignment(word: str) -> bool:
    # A sweep's files may well have names such as rate=0.1/train.sub.
    return "=" in word and not os.path.isfile(word)


def _read_standard_input() -> str:
    if sys.stdin and sys.stdin.isatty():
        complain("No file is named, so type the submit commands here, and end with Ctrl-D.")
    return read_standard_input("submit file")


def current_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise KunturError(
            "the current folder has been deleted", remedy="change to one that exists"
        ) from None
