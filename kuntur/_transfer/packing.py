"""Reading files and folders into batches for the wire."""

import errno
import os
import stat
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple

from kuntur._errors import TransferError
from kuntur._transfer.files import UserFiles, failure
from kuntur.v1.execution_pb2 import FileBatch, FileHeader, FileVersion

BATCH_BYTES = 1 << 20
# Files that come to no more than this ride on the control stream, a bounded number at a time.
PARCELS, PARCEL_BYTES, PARCELS_AT_ONCE = "parcels", 32 << 10, 16
MAX_DEPTH = 200
# What a piece costs besides its data, so that a batch of empty files is bounded too.
_PIECE_BYTES = 512
# File systems keep time in ticks of the kernel's clock, or in one or two whole seconds.
_TICK_SECONDS, _COARSE_TICK_SECONDS = 0.02, 2.0

# The fields of a FilePiece. Making one only to add it to a batch would copy its data twice.
_Piece = tuple[FileHeader | None, bytes, bool]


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


class Packer:
    """One pass over the sources. Those that cannot be opened are left out, as `problems`."""

    def __init__(
        self,
        files: UserFiles,
        sources: Iterable[Source],
        within: str = "",
        *,
        strict: bool = False,
        skips: Callable[[Source], object] = lambda _source: False,
    ) -> None:
        """If `within` names a folder, a link that leads out of it is a problem.

        A `strict` packer raises its first problem, so that what it sends is all or is cut off.
        If it `skips` a folder, it still asks about each thing inside.
        """
        self._skips = skips
        self._sources = sources
        self._strict = strict
        self.problems: list[TransferError] = []
        self.bytes = 0
        self.files = files
        # Until the last batch is taken, or if that one is full, until the call after it.
        self.may_be_open = True
        self._within = within
        self._batches = self._fill()

    def next_batch(self) -> FileBatch | None:
        batch = next(self._batches, None)
        if self._strict and self.problems:
            raise self.problems[0]
        return batch

    def is_parcel(self, first: FileBatch) -> bool:
        return not self.may_be_open and first.ByteSize() <= PARCEL_BYTES

    def close(self) -> None:
        self._batches.close()

    def list_files(self) -> list[Source]:
        """In place of the batches: the files that they would have."""
        return [source for source, status in self._entries() if stat.S_ISREG(status.st_mode)]

    def _fill(self) -> Generator[FileBatch, None, None]:
        batch, size = FileBatch(), 0
        for source, status in self._entries():
            if self._skips(source):
                continue
            for header, data, last in self._pieces(source, status):
                batch.pieces.add(header=header, data=data, last=last)
                self.bytes += len(data)
                size += len(data) + _PIECE_BYTES
                if size >= BATCH_BYTES:
                    yield batch
                    batch, size = FileBatch(), 0
        self.may_be_open = False
        if size:
            yield batch

    def _entries(self) -> Iterator[tuple[Source, os.stat_result]]:
        for source in self._sources:
            yield from self._walk(source, ())

    def _walk(
        self, source: Source, ancestors: tuple[tuple[int, int], ...]
    ) -> Iterator[tuple[Source, os.stat_result]]:
        name = self._name(source)
        try:
            status = self.files.stat(source.path)
            if self._within and not leads_within(self.files, source.path, self._within):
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
                inside = self.files.names_in(source.path)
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

    def _pieces(self, source: Source, status: os.stat_result) -> Iterator[_Piece]:
        header = FileHeader(
            root=os.fsencode(source.root),
            path=os.fsencode(source.below),
            folder=stat.S_ISDIR(status.st_mode),
            mode=stat.S_IMODE(status.st_mode) | (0o500 if source.executable else 0),
            offset=source.offset,
        )
        if header.folder:
            yield header, b"", True
            return
        try:
            # Even if it is withheld: no cache may give a job what its owner can no longer read.
            descriptor = self.files.open(source.path, os.O_RDONLY)
        except OSError as error:
            self.problems.append(failure("read", self._name(source), error))
        except TransferError as error:
            self.problems.append(error)
        else:
            yield from _contents(descriptor, header, source, status.st_size, self._name(source))

    def _name(self, source: Source) -> str:
        return source.path.removeprefix(self._within + "/") if self._within else source.path


def leads_within(files: UserFiles, path: str, folder: str) -> bool:
    """`folder` is a real path."""
    return (files.real_path(path) + "/").startswith(folder + "/")


def _version(descriptor: int) -> FileVersion:
    """A second change within one tick would leave no trace, so that tick is waited out."""
    status = os.fstat(descriptor)
    tick = _TICK_SECONDS if status.st_ctime_ns % 10**9 else _COARSE_TICK_SECONDS
    if abs(time.time() - status.st_ctime) < tick:
        time.sleep(tick)
    return FileVersion(
        identity=f"{status.st_dev}:{status.st_ino}",
        stamp=f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}",
        size=status.st_size,
    )


def _contents(
    descriptor: int, header: FileHeader, source: Source, size: int, name: str
) -> Iterator[_Piece]:
    """The file as long as it was when opened, so that one still growing has an end."""
    position = header.offset
    first: FileHeader | None = header
    try:
        if source.versioned_from is not None and size >= source.versioned_from:
            header.version.CopyFrom(_version(descriptor))
            size = 0 if source.withholds else header.version.size
        while True:
            data = os.pread(descriptor, max(0, min(BATCH_BYTES, size - position)), position)
            position += len(data)
            last = not data or position >= size
            yield first, data, last
            if last:
                return
            first = None
    except OSError as error:
        raise failure("read", name, error) from None
    finally:
        os.close(descriptor)
