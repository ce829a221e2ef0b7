"""Finding the files and folders that sources stand for."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kuntur._errors import TransferError
from kuntur._transfer.files import UserFiles, failure

MAX_DEPTH = 200


class Source(NamedTuple):
    """A file or folder to send. See FileHeader for `root`, `below` and `offset`."""

    path: str
    root: str = ""
    below: str = ""
    offset: int | None = None
    executable: bool = False
    # A file of this size or more, here or inside, goes with its version. If it `withholds`, that
    # is in place of its data.
    versioned_from: int | None = None
    withholds: bool = False


class Walker:
    """What cannot be read is left out, as `problems`."""

    def __init__(self, files: UserFiles, within: str = "") -> None:
        """If `within` names a folder, a link that leads out of it is a problem."""
        self.problems: list[TransferError] = []
        self._files = files
        self._within = within

    def entries(self, sources: Iterable[Source]) -> Iterator[tuple[Source, os.stat_result]]:
        """A folder comes before what is in it."""
        for source in sources:
            yield from self._walk(source, ())

    def _walk(
        self, source: Source, ancestors: tuple[tuple[int, int], ...]
    ) -> Iterator[tuple[Source, os.stat_result]]:
        name = self.name(source)
        try:
            status = self._files.stat(source.path)
            if self._within and not leads_within(self._files, source.path, self._within):
                raise TransferError(
                    f"the link {name} leads out of the job's sandbox",
                    errno.EXDEV,
                    remedy="have the job copy the file instead",
                )
            identity = (status.st_dev, status.st_ino)
            if stat.S_ISREG(status.st_mode):
                inside = []
            elif not stat.S_ISDIR(status.st_mode):
                if ancestors:
                    return  # A socket or FIFO inside a folder holds no data.
                raise TransferError(
                    f"cannot read {name}: it is neither a file nor a folder", errno.EINVAL
                )
            elif identity in ancestors or len(ancestors) >= MAX_DEPTH:
                raise TransferError(
                    f"the folder {name} leads back to itself, or is over {MAX_DEPTH} deep",
                    errno.ELOOP,
                )
            else:
                inside = self._files.names_in(source.path)
        except OSError as error:
            self.problems.append(failure("read", name, error))
            return
        except TransferError as error:
            self.problems.append(error)
            return
        yield source, status
        for each in inside:
            path, below = os.path.join(source.path, each), os.path.join(source.below, each)
            inner = source._replace(path=path, below=below, offset=None, executable=False)
            yield from self._walk(inner, (*ancestors, identity))

    def name(self, source: Source) -> str:
        return source.path.removeprefix(self._within + "/") if self._within else source.path


def leads_within(files: UserFiles, path: str, folder: str) -> bool:
    """`folder` is a real path."""
    return (files.real_path(path) + "/").startswith(folder + "/")
