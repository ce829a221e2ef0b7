"""The entry point: it picks a subcommand, and turns whatever ends it into an exit status."""

import codecs
import gc
import io
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from kuntur._cli.commands import COMMANDS, GROUPS
from kuntur._cli.interrupts import Interrupted
from kuntur._cli.options import HelpWanted
from kuntur._errors import KunturError
from kuntur._text import excerpt, nearest, printable

_HELP_WORDS = ("help", "-h", "-help", "--help")
_VERSION_WORDS = ("-V", "-version", "--version")
# More than a command's imports make, none of which is garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def run() -> NoReturn:
    """Be the whole process, and skip Python's orderly exit, which takes a fifth of a command."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = main()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    _prepare_streams()
    try:
        status = _dispatch(words)
        sys.stdout.flush()
    except KeyboardInterrupt as interrupt:
        return interrupt.status if isinstance(interrupt, Interrupted) else 128 + signal.SIGINT
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        about = f"{error.filename}: " if error.filename else ""
        print(printable(f"kuntur: {about}{error.strerror or error}"), file=sys.stderr)
        return 1
    return status


def _prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # The caller closed it.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            # A file name that is not UTF-8 goes out as it came in, so that scripts can use it.
            # ASCII only means that no locale is set, as under cron.
            if codecs.lookup(stream.encoding).name in ("utf-8", "ascii"):
                stream.reconfigure(encoding="utf-8", errors="surrogateescape")
            else:
                stream.reconfigure(errors="backslashreplace")


def _dispatch(words: list[str]) -> int:
    name, *rest = words or ["help"]
    if name in _HELP_WORDS:
        if not rest:
            print(_overview())
            return 0
        name, rest = rest[0], ["--help"]
    elif name in _VERSION_WORDS:
        name = "version"
    prog = "kuntur"
    try:
        if name not in COMMANDS:
            close = nearest(name, COMMANDS)
            raise KunturError(
                f"there is no command {excerpt(name)}",
                remedy=f"did you mean `{close}`?" if close else "see `kuntur --help`",
            )
        prog = name if name.startswith("condor_") else f"kuntur {name}"
        return int(COMMANDS[name].load().main(rest, prog))
    except HelpWanted as wanted:
        print(wanted)
        return 0
    except KunturError as error:
        sys.stdout.flush()
        lines = f"{prog}: {error}".split("\n")
        print(*map(printable, lines), sep="\n", file=sys.stderr)
        return 1


def _overview() -> str:
    lines = ["Usage: kuntur COMMAND [options]", "", "Kuntur runs many jobs on a pool of machines."]
    for title, commands in GROUPS.items():
        lines += ["", f"{title}:"]
        for command in commands:
            also = f" ({command.condor_name})" if command.condor_name else ""
            lines.append(f"  {command.name:<11} {command.summary}{also}")
    lines += ["", "Example:", "  kuntur run sweep.sub", "", "`kuntur COMMAND --help` says more."]
    return "\n".join(lines)
