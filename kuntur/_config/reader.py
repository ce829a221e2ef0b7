"""Gather a configuration from its sources."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path

from kuntur._config.catalog import INHERITED_DEFAULTS, KNOBS, BuiltIn, built_ins
from kuntur._config.config import Config
from kuntur._config.templates import TEMPLATES, add_limits, templates_in
from kuntur._errors import KunturError, Place
from kuntur._macros.expressions import truth
from kuntur._macros.reader import MAX_INCLUDES, Reader, Statement, located
from kuntur._macros.scope import Scope
from kuntur._macros.syntax import NAME, escape
from kuntur._macros.table import MacroTable
from kuntur._text import excerpt, printable

__all__ = ["Config", "read_config"]

_VARIABLE_PREFIX = "_CONDOR_"
_HEADING = re.compile(r"\[[^=]*\]")  # as in an INI file; it is only a comment


def read_config(
    path: Path | None,
    environ: Mapping[str, str],
    *,
    subsystem: str | None = None,
    local_name: str | None = None,
    local_dir: Path | None = None,
    default_local_dir: Path | None = None,
) -> Config:
    """Read the defaults, the file, the local files that it names, then `_CONDOR_<KNOB>` variables.

    `local_dir` is `LOCAL_DIR` whatever the sources say, and `default_local_dir` if they are silent.
    """
    path = path.absolute() if path else None
    table = MacroTable(
        environ,
        prefixes=[prefix for prefix in (local_name, subsystem or "TOOL") if prefix],
        built_ins={
            name: partial(_text_of, built_in)
            for name, built_in in built_ins(path, subsystem, local_name).items()
        },
    )
    pool_folder = local_dir or default_local_dir
    _set_defaults(table, pool_folder)
    if local_dir:
        table.pin("LOCAL_DIR", str(local_dir.absolute()))

    reader = _ConfigReader(table)
    if path:
        reader.run(reader.read_file(path, "config file"))
    _read_local_sources(reader, path.parent if path else Path.cwd())
    _apply_variables(table)
    add_limits(table, reader.templates_used)
    _settle_local_dir(reader, pool_folder)
    return Config(table, reader.files, reader.warnings)


def _text_of(built_in: BuiltIn) -> str:
    return str(built_in.compute())


def _set_defaults(table: MacroTable, pool_folder: Path | None) -> None:
    defaults = {name: field.metadata["default"] for name, field in KNOBS.items()}
    del defaults["LOCAL_DIR"]
    if pool_folder:
        defaults["LOCAL_DIR"] = escape(str(pool_folder.absolute()))
    for name, raw in (INHERITED_DEFAULTS | defaults).items():
        table.set(name, raw)
    table.used.clear()  # only the user's own references excuse an unknown name


class _ConfigReader(Reader):
    """Adds headings and `use` to the shared language."""

    def __init__(self, table: MacroTable) -> None:
        super().__init__(table, commands=True, templates=TEMPLATES)
        self.templates_used: dict[str, Place] = {}

    def run(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            if _HEADING.fullmatch(statement.line.text):
                continue
            if statement.keyword != "use":
                raise statement.not_understood()
            try:
                for key, text in templates_in(self._scope().expand(statement.rest), self.table):
                    self.templates_used[key] = statement.place
                    self.run(self.read_text(text, statement.place))
            except KunturError as error:
                raise located(error, statement.place) from None


def _apply_variables(table: MacroTable) -> None:
    scope = Scope(table)
    for variable, value in sorted(table.environ.items()):
        name = variable[len(_VARIABLE_PREFIX) :]
        if variable.upper().startswith(_VARIABLE_PREFIX) and NAME.fullmatch(name):
            scope.assign(name, value.strip(), Place(variable))


def _settle_local_dir(reader: Reader, pool_folder: Path | None) -> None:
    table = reader.table
    scope = Scope(table)
    folder = scope.value("LOCAL_DIR") or ""
    if not folder.strip() and pool_folder:
        table.pin("LOCAL_DIR", str(pool_folder.absolute()))
        return
    for macro in table:
        if macro.place and table.without_prefix(macro.name).upper() == "LOCAL_DIR":
            asked = scope.expand(macro.raw, macro.place)
            effective = table.get("LOCAL_DIR")
            is_forced = effective is not None and effective.place is None
            if is_forced and asked and os.path.realpath(asked) != os.path.realpath(folder):
                reader.warnings.append(
                    KunturError(
                        f"{macro.name} has no effect, as this pool's folder is {printable(folder)}",
                        place=macro.place,
                        remedy="remove it, or leave out --dir",
                    )
                )


def _read_local_sources(reader: _ConfigReader, base: Path) -> None:
    """Read LOCAL_CONFIG_DIR and LOCAL_CONFIG_FILE, and then whatever those add to the two lists."""
    seen = {str(file) for file in reader.files}
    entries = cache(partial(_entries, base))
    while len(seen) <= MAX_INCLUDES:
        # Variables come last, yet they too can say which files to read.
        view = reader.table.copy()
        _apply_variables(view)
        config = Config(view, [], [])
        pending = next(_unread(config, entries, seen), None)
        if not pending:
            return
        name, entry = pending
        seen.add(entry)
        try:
            if name == "LOCAL_CONFIG_DIR":
                for file in _files_in(Path(entry), config, reader.warnings):
                    reader.run(reader.read_file(file, "config file"))
            elif entry.endswith("|"):
                reader.run(reader.read_command(entry[:-1].strip(), base))
            elif os.path.exists(entry) or _requires_local_files(config):
                reader.run(reader.read_file(Path(entry), "config file"))
        except KunturError as error:
            raise located(error, config.place(name)) from None
    raise KunturError(
        f"there are more than {MAX_INCLUDES:,} local config files",
        place=config.place("LOCAL_CONFIG_FILE"),
        remedy="look for a file that keeps adding to the list",
    )


def _unread(
    config: Config, entries: Callable[[str, str], list[str]], seen: set[str]
) -> Iterator[tuple[str, str]]:
    for name in ("LOCAL_CONFIG_DIR", "LOCAL_CONFIG_FILE"):
        listed = entries(name, config.setting(name).strip())
        yield from ((name, entry) for entry in listed if entry not in seen)


def _entries(base: Path, name: str, text: str) -> list[str]:
    if name == "LOCAL_CONFIG_FILE" and text.endswith("|"):
        return [text]
    return [str(base / path) for path in _paths(text, base)]


def _paths(text: str, base: Path) -> list[str]:
    """Split a list at commas and spaces, but not inside the name of something that exists."""
    if text and os.path.exists(base / text):
        return [text]
    if "," in text:
        return [path for part in text.split(",") for path in _paths(part.strip(), base)]
    return text.split()


def _requires_local_files(config: Config) -> bool:
    return truth(config.setting("REQUIRE_LOCAL_CONFIG_FILE")) is not False


def _files_in(folder: Path, config: Config, warnings: list[KunturError]) -> list[Path]:
    pattern = config.setting("LOCAL_CONFIG_DIR_EXCLUDE_REGEXP")
    try:
        excluded = re.compile(pattern)
        return sorted(
            file for file in folder.iterdir() if not excluded.search(file.name) and file.is_file()
        )
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        raise KunturError(
            f"{excerpt(pattern)} is not a regular expression ({printable(str(error))})",
            place=config.place("LOCAL_CONFIG_DIR_EXCLUDE_REGEXP"),
            remedy="correct LOCAL_CONFIG_DIR_EXCLUDE_REGEXP",
        ) from None
    except OSError as error:
        problem = KunturError(
            f"the folder {printable(str(folder))} cannot be read ({error.strerror})",
            place=config.place("LOCAL_CONFIG_DIR"),
            remedy="check LOCAL_CONFIG_DIR",
        )
        if not isinstance(error, FileNotFoundError):
            raise problem from None
        warnings.append(problem)
        return []
