"""Finding a command's input files, and what each holds. This blocks."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from kuntur._errors import KunturError
from kuntur._mw.command import Input
from kuntur._text import printable
from kuntur._transfer.walking import MAX_DEPTH, Source

MOST_FILES = 10_000


class Inputs:
    """A file that many commands share is read once, for as long as it does not change."""

    def __init__(self) -> None:
        self._digests: dict[tuple[int, ...], str] = {}

    def read(self, sources: Iterable[Source]) -> dict[str, Input]:
        """By the names that they get in the task's folder. A folder stands for its files."""
        found: dict[str, Input] = {}
        for source in sources:
            for name, file in self._within(source, MAX_DEPTH):
                if name in found and found[name].digest != file.digest:
                    cause = f"both {found[name].path} and {file.path} would be named {name}"
                    raise KunturError(printable(cause), remedy="rename one")
                found[name] = file
                if len(found) > MOST_FILES:
                    cause = f"a task has over {MOST_FILES:,} input files"
                    raise KunturError(cause, remedy="send them in an archive")
        return found

    def _within(self, source: Source, depth: int) -> Iterator[tuple[str, Input]]:
        try:
            about = os.stat(source.path)
            if stat.S_ISREG(about.st_mode):
                is_executable = source.executable or bool(about.st_mode & stat.S_IXUSR)
                digest = self._digest(source.path, about)
                yield source.below, Input(Path(source.path), about.st_size, digest, is_executable)
            elif stat.S_ISDIR(about.st_mode) and depth:
                for name in sorted(os.listdir(source.path)):
                    below = os.path.join(source.below, name)
                    inner = Source(os.path.join(source.path, name), below=below)
                    yield from self._within(inner, depth - 1)
            else:
                raise OSError(0, f"it is neither a file nor a folder under {MAX_DEPTH} deep")
        except OSError as error:
            cause = printable(f"cannot read the input {source.path} ({error.strerror})")
            raise KunturError(cause, remedy="check its name and permissions") from None

    def _digest(self, path: str, about: os.stat_result) -> str:
        version = about.st_dev, about.st_ino, about.st_size, about.st_mtime_ns, about.st_ctime_ns
        if version not in self._digests:
            with open(path, "rb") as file:
                self._digests[version] = hashlib.file_digest(file, "sha256").hexdigest()
        return self._digests[version]
