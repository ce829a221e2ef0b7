"""Writing the batches that come off the wire, only where they belong."""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NamedTuple

from kuntur._errors import TransferError
from kuntur._transfer.files import UserFiles, failure, write_all
from kuntur.v1.execution_pb2 import FileBatch, FileHeader, FilePiece

_FOLDER = os.O_RDONLY | os.O_DIRECTORY


class Destination(NamedTuple):
    # On the job owner's word, so it may be anywhere, and its folders may be links.
    base: str
    # On the sender's word: names below the base, among which no link is followed.
    below: tuple[str, ...]


class _Open(NamedTuple):
    descriptor: int
    name: str
    path: str
    drafted: bool


class Unpacker:
    def __init__(
        self,
        files: UserFiles,
        place: Callable[[str, tuple[str, ...]], Destination],
        *,
        draft: str = "",
        check: Callable[[], object] = lambda: None,
    ) -> None:
        """With a `draft` name, each file is made under it and synced, and then renamed.

        `check` runs before anything gets its final name, and may raise to prevent that.
        """
        self.bytes = 0
        self.files = files
        # The files that came with a version, and that nothing has replaced, by where they are.
        self.versioned: dict[str, FileHeader] = {}
        self._place = place
        self._draft = draft
        self._check = check
        self._file: _Open | None = None
        # The folder last written to stays open, as its files arrive together.
        self._folder: tuple[Destination, int] | None = None

    @property
    def may_be_open(self) -> bool:
        return bool(self._file or self._folder)

    def feed(self, batch: FileBatch) -> None:
        path = self._file.path if self._file else ""
        try:
            for piece in batch.pieces:
                if piece.HasField("header") == (self._file is not None):
                    raise TransferError("the pieces of a file came out of order", errno.EPROTO)
                if self._file is None:
                    destination = self._destination(piece.header)
                    path = os.path.join(destination.base, *destination.below)
                    self._begin(piece.header, destination, path)
                    self._note_version(piece.header, path)
                self._write(piece)
        except OSError as error:
            raise failure("write", path, error) from None

    def feed_last(self, batch: FileBatch) -> None:
        self.feed(batch)
        self.finish()

    def finish(self) -> None:
        if self._file:
            raise TransferError(f"only part of {self._file.path} arrived", errno.EPROTO)
        try:
            self._leave_folder()
        except OSError as error:
            raise failure("sync", "the job's files", error) from None

    def close(self) -> None:
        """Leave nothing half-written. This is harmless after `finish`."""
        with suppress(OSError, TransferError), ExitStack() as cleanups:
            cleanups.callback(self._leave_folder)
            if self._file:
                cleanups.callback(os.close, self._file.descriptor)
                if self._file.drafted and self._folder:
                    cleanups.callback(self.files.unlink, self._draft, self._folder[1])
                self._file = None

    def _destination(self, header: FileHeader) -> Destination:
        below = tuple(os.fsdecode(header.path).split("/")) if header.path else ()
        if any(name in ("", ".", "..") or "\0" in name for name in below):
            name = os.fsdecode(header.path)
            raise TransferError(f"the name {name!r} leads out of its folder", errno.EPERM)
        return self._place(os.fsdecode(header.root), below)

    def _begin(self, header: FileHeader, destination: Destination, path: str) -> None:
        self._check()
        base, below = destination
        mode = header.mode & 0o777
        if header.folder:
            self._make_folder(destination, mode)
            return
        if not self._is_replaceable(path):
            self._file = _Open(os.open(os.devnull, os.O_WRONLY), "", path, drafted=False)
            return
        parent, name = (base, below[-1]) if below else os.path.split(base)
        folder = self._enter(Destination(parent, below[:-1]))
        in_place = header.HasField("offset")
        drafted = bool(self._draft) and not in_place
        first_name = self._draft if drafted else name
        flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW
        if not in_place:
            self.files.unlink(first_name, folder)
            flags |= os.O_EXCL
        descriptor = self.files.open(first_name, flags, 0o600, folder)
        self._file = _Open(descriptor, name, path, drafted)
        if in_place:
            os.ftruncate(descriptor, os.lseek(descriptor, header.offset, os.SEEK_SET))
        self.files.set_mode(mode, descriptor)

    def _note_version(self, header: FileHeader, path: str) -> None:
        if header.HasField("version"):
            # A copy, or it would keep its whole batch alive.
            self.versioned.setdefault(path, FileHeader()).CopyFrom(header)
        else:
            self.versioned.pop(path, None)

    def _is_replaceable(self, path: str) -> bool:
        """False for the null device, which takes the data. Any other special file refuses."""
        try:
            status = self.files.stat(path)
        except OSError:
            return True
        if stat.S_ISREG(status.st_mode):
            return True
        if os.path.samestat(status, os.stat(os.devnull)):
            return False
        number = errno.EISDIR if stat.S_ISDIR(status.st_mode) else errno.EEXIST
        raise OSError(number, os.strerror(number))

    def _write(self, piece: FilePiece) -> None:
        if self._file is None:
            return
        file, data = self._file, piece.data
        write_all(file.descriptor, data)
        self.bytes += len(data)
        if piece.last:
            if self._draft and file.name and os.lseek(file.descriptor, 0, os.SEEK_CUR):
                os.fsync(file.descriptor)
            if file.drafted and self._folder:
                self._check()
                self.files.rename(self._draft, file.name, self._folder[1])
            self._file = None
            os.close(file.descriptor)

    def _make_folder(self, destination: Destination, mode: int) -> None:
        """A folder that is already there keeps its mode. A new one is always open to its owner."""
        try:
            self.files.stat(os.path.join(destination.base, *destination.below))
        except FileNotFoundError:
            self.files.set_mode(mode | stat.S_IRWXU, self._enter(destination))
        self._enter(destination)

    def _enter(self, destination: Destination) -> int:
        if self._folder and self._folder[0] == destination:
            return self._folder[1]
        self._leave_folder()
        try:
            folder = self.files.open(destination.base, _FOLDER)
        except FileNotFoundError:
            self.files.make_folders(destination.base)
            folder = self.files.open(destination.base, _FOLDER)
        for name in destination.below:
            try:
                with suppress(FileExistsError):
                    self.files.make_folder(name, 0o777, folder)
                inner = self.files.open(name, _FOLDER | os.O_NOFOLLOW, folder=folder)
            finally:
                os.close(folder)
            folder = inner
        self._folder = destination, folder
        return folder

    def _leave_folder(self) -> None:
        if self._folder:
            (_, folder), self._folder = self._folder, None
            try:
                if self._draft:
                    os.fsync(folder)
            except OSError as error:
                if error.errno != errno.EINVAL:  # Some file systems cannot sync a folder.
                    raise
            finally:
                os.close(folder)
