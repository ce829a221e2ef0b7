"""Small files and logs."""

import errno
import os
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

_TAIL_BYTES = 4096
_LINE_CHARACTERS = 200


def replace_file(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Write durably, so that a reader sees the old content or the new and never a part."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
            os.fchmod(file.fileno(), mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise


def sync_folder(path: str | Path) -> None:
    """Make the names in it durable, unless its file system has no way to."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def last_line(path: Path) -> str:
    """Its start, if it is long. Empty if the file is, or cannot be read."""
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            lines = file.read(_TAIL_BYTES).strip().splitlines()
    except (OSError, ValueError):
        return ""
    line = os.fsdecode(lines[-1].strip()) if lines else ""
    return line if len(line) <= _LINE_CHARACTERS else f"{line[:_LINE_CHARACTERS]}..."


def rotate(path: Path, kept: int) -> None:
    """Move a log to PATH.1, and that to PATH.2, and so on."""
    names = [str(path), *(f"{path}.{number}" for number in range(1, kept + 1))]
    for newer, older in reversed(list(pairwise(names))):
        if os.path.exists(newer):
            os.replace(newer, older)
