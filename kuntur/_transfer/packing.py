"""Reading files and folders into batches for the wire."""

import os
import stat
import time
from collections.abc import Callable, Generator, Iterable, Iterator

from kuntur._errors import TransferError
from kuntur._transfer.files import UserFiles, failure
from kuntur._transfer.walking import Source, Walker
from kuntur.v1.execution_pb2 import FileBatch, FileHeader, FileVersion

BATCH_BYTES = 1 << 20
# Files that come to no more than this ride on the control stream, a bounded number at a time.
PARCELS, PARCEL_BYTES, PARCELS_AT_ONCE = "parcels", 32 << 10, 16
# What a piece costs besides its data, so that a batch of empty files is bounded too.
_PIECE_BYTES = 512
# File systems keep time in ticks of the kernel's clock, or in one or two whole seconds.
_TICK_SECONDS, _COARSE_TICK_SECONDS = 0.02, 2.0

# The fields of a FilePiece. Making one only to add it to a batch would copy its data twice.
_Piece = tuple[FileHeader | None, bytes, bool]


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
        """See Walker for `within`.

        A `strict` packer raises its first problem, so that what it sends is all or is cut off.
        If it `skips` a folder, it still asks about each thing inside.
        """
        self._skips = skips
        self._sources = sources
        self._strict = strict
        self._walker = Walker(files, within)
        self.problems = self._walker.problems
        self.bytes = 0
        self.files = files
        # Until the last batch is taken, or if that one is full, until the call after it.
        self.may_be_open = True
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

    def _fill(self) -> Generator[FileBatch, None, None]:
        batch, size = FileBatch(), 0
        for source, status in self._walker.entries(self._sources):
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
            self.problems.append(failure("read", self._walker.name(source), error))
        except TransferError as error:
            self.problems.append(error)
        else:
            yield from _contents(
                descriptor, header, source, status.st_size, self._walker.name(source)
            )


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
