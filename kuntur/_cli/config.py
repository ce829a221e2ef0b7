import os
import re
import sys

from kuntur import _machine
from kuntur._cli.messages import complain, warn
from kuntur._cli.options import DIR, NO_DEBUG, ONE_POOL, Arguments, Option, Syntax, usage_error
from kuntur._cli.pool.folder import holds_a_pool
from kuntur._config.catalog import KNOBS
from kuntur._config.config import Config
from kuntur._config.kinds import DAEMONS
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory, find_pool
from kuntur._text import excerpt, printable
from kuntur.classad._values import literal, plain_value

_EDIT_A_FILE = "put the setting in a file under the pool's config.d, and run `kuntur reconfig`"

SYNTAX = Syntax(
    "[NAME ...]",
    "Print the value of each setting, as the configuration files and _CONDOR_ variables give it. "
    "The pool need not be running. The exit status is 1 if any is not defined.",
    [
        Option(
            "v|erbose",
            "also say where it was set, what was written there, and the number it comes to",
        ),
        Option("ra|w", "do not expand its macros"),
        Option("du|mp", "list every setting, unexpanded; each NAME is then a regular expression"),
        Option("sum|mary", "list only the settings that a file or a variable gives"),
        Option("exp|anded", "expand the macros in a list"),
        Option("conf|ig", "list the files that were read"),
        Option("sub|system", "see the settings as this daemon does, such as SCHEDD", "NAME"),
        Option("local|-name", "also apply the settings that have this prefix", "NAME"),
        *(Option(name.lower(), f"the same as -subsystem {name}") for name in DAEMONS),
        DIR,
    ],
    ["NUM_CPUS MEMORY", "-verbose START", "-dump '^JOB_'"],
    {
        **NO_DEBUG,
        **ONE_POOL,
        "addr|ess": ONE_POOL["addr"],
        **dict.fromkeys(("set", "unset", "rset", "runset"), _EDIT_A_FILE),
        "root|-config": "set CONDOR_CONFIG",
        "def|ault": "use -verbose",
        "write|config": "use -summary",
        **dict.fromkeys(("eval|uate", "used", "unused", "macro", "mixedcase"), ""),
    },
)


def main(argv: list[str], prog: str) -> int:
    arguments = SYNTAX.parse(argv, prog)
    if len(arguments.words) > 1 and arguments.words[0].lower() == "use":
        raise KunturError(
            "`use CATEGORY`, which shows templates, is not supported",
            remedy="docs/configuration.md lists them, and -summary shows what they have set",
        )
    daemons = [use.name for use in arguments.given if use.name.upper() in DAEMONS]
    subsystem = arguments.value("subsystem") or (daemons[-1] if daemons else "TOOL")
    pool = find_pool(arguments.value("dir"), os.environ)
    if arguments.has("dir") and not holds_a_pool(pool):
        raise KunturError(f"there is no pool in {pool.path}", remedy="check --dir")
    config = pool.read_config(os.environ, subsystem.upper(), arguments.value("local-name"))

    is_listing = arguments.has("dump") or arguments.has("summary")
    missing = []
    if is_listing:
        _print_listing(config, arguments)
    elif arguments.words:
        missing = [name for name in arguments.words if not _print_value(config, name, arguments)]
    elif not arguments.has("config"):
        raise usage_error("name a setting, or ask for -dump, -summary or -config", prog)
    if arguments.has("config"):
        complain("Configuration source:" if config.files else "No configuration file was read.")
        for file in config.files:
            print(f"\t{file}")
    # A script that asks for one value after another should not hear the same warnings each time.
    if is_listing or arguments.has("verbose") or arguments.has("config") or sys.stdout.isatty():
        warn([*config.warnings, *config.unknown_knobs(_used_by_daemons(pool))])
    return 1 if missing else 0


def _used_by_daemons(pool: PoolDirectory) -> set[str]:
    return {name for each in DAEMONS for name in pool.read_config(os.environ, each).used_names()}


def _print_value(config: Config, name: str, arguments: Arguments) -> bool:
    value = config.raw(name) if arguments.has("raw") else config.value(name)
    verbose = arguments.has("verbose")
    if value:
        print(_shown(_assignment(name.upper(), value) if verbose else value))
    if verbose and (raw := config.raw(name)) is not None:
        print(_shown(f" # at: {_place(config, name)}\n # raw: {name.upper()} = {raw}"))
        knob = KNOBS.get(name.upper())
        if knob and config.place(name):
            print(f" # default: {knob.metadata['default']}")
        number = None if arguments.has("raw") else config.number(name)
        if number is not None and value and plain_value(value.strip().lower()) is None:
            print(f" # comes to: {literal(number)}")
        print()
    if not value:
        complain(f"Not defined: {name.upper()}")
    return bool(value)


def _print_listing(config: Config, arguments: Arguments) -> None:
    patterns = [_pattern(word) for word in arguments.words or [""]]
    print(f"# Configuration from machine: {_machine.hostname()}\n")
    for name in config.names():
        is_wanted = arguments.has("dump") or config.place(name)
        if not is_wanted or not any(pattern.search(name) for pattern in patterns):
            continue
        raw = config.raw(name) or ""
        value = (config.value(name) or "") if arguments.has("expanded") else raw
        print(_shown(_assignment(name, value)))
        if arguments.has("verbose"):
            print(_shown(f" # at: {_place(config, name)}"))
            if (expanded := config.value(name) or "") != value:
                print(_shown(f" # expanded: {expanded}"))
    print("# Contributing configuration file(s):")
    for file in config.files:
        print(f"#\t{printable(str(file))}")


def _pattern(word: str) -> re.Pattern[str]:
    try:
        return re.compile(word, re.IGNORECASE)
    except (re.error, OverflowError, RecursionError) as error:
        raise KunturError(f"{excerpt(word)} is not a regular expression ({error})") from None


def _assignment(name: str, value: str) -> str:
    return f"{name} @=end\n{value}\n@end" if "\n" in value else f"{name} = {value}"


def _place(config: Config, name: str) -> str:
    place = config.place(name)
    if place is None:
        return "<Default>"
    return f"{place.file}, line {place.line}" if place.line else f"<Environment> {place.file}"


def _shown(text: str) -> str:
    """A script gets the exact value, and a terminal one that cannot upset it."""
    if not sys.stdout.isatty():
        return text
    return "\n".join(printable(line.expandtabs()) for line in text.split("\n"))
