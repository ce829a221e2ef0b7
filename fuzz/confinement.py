"""Where fuzzed text is read: it can run no command, write no file, and see only one folder."""

import errno
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

_SEPARATOR = b"\f"
_FILE_NAME = re.compile(rb"(?:\w[\w.-]{0,40}/)?\w[\w.-]{0,40}")
_LOOKS = ("os.stat", "os.lstat", "os.access")
_READS = ("os.listdir", "os.scandir", "io.open", "builtins.open")


def pack(files: Mapping[str, str], first: str) -> bytes:
    """One input: the first file, then each other after a form feed and a line with its name."""
    others = [f"{name}\n{text}" for name, text in files.items() if name != first]
    return _SEPARATOR.join(text.encode() for text in [files.get(first, ""), *others])


@contextmanager
def confined(data: bytes, first: str) -> Iterator[Path]:
    """Unpack an input, and give its first file's path. Any command "prints" its own text."""
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        folder = Path(temporary).resolve()
        _unpack(data, folder, first)
        replacements = {
            "kuntur._macros.commands.command_output": lambda command, *_: command,
            # The machine's facts come from files that are out of reach.
            "kuntur._config.reader._text_of": lambda built_in: "4",
            "subprocess.Popen": _no_process,
            "sys.stdin": None,
            **{name: _guarded(name, folder) for name in (*_LOOKS, *_READS)},
        }
        for name, replacement in replacements.items():
            stack.enter_context(patch(name, replacement))
        yield folder / first


def _unpack(data: bytes, folder: Path, first: str) -> None:
    main, *others = data.split(_SEPARATOR)
    (folder / first).write_bytes(main)
    for name, _, content in (other.partition(b"\n") for other in others):
        if _FILE_NAME.fullmatch(name):
            path = folder / name.decode()
            if not path.is_dir() and not path.parent.is_file():
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(content)


def _no_process(*arguments: object, **options: object) -> None:
    raise AssertionError(f"fuzzed text tried to run {arguments}")


def _guarded(name: str, folder: Path) -> Callable[..., Any]:
    module, function = name.split(".")
    real = getattr(__import__(module), function)

    def guard(path: Any, *arguments: Any, **options: Any) -> Any:
        if b"\0" in os.fsencode(path):
            raise ValueError("embedded null byte")
        wanted = Path(os.path.abspath(path))
        if function == "open" and {*options.get("mode", ""), *"".join(arguments[:1])} & {*"wax+"}:
            raise PermissionError(errno.EACCES, "Permission denied", path)
        if wanted.is_relative_to(folder) or (name in _LOOKS and wanted in folder.parents):
            return real(path, *arguments, **options)
        if function == "access":
            return False
        raise FileNotFoundError(errno.ENOENT, "No such file or directory", path)

    return guard
