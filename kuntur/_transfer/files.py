"""The one way that a daemon touches a job's files."""

import errno
import os
import shutil
import stat
from contextlib import suppress

from kuntur._errors import TransferError


def failure(verb: str, name: str, error: OSError) -> TransferError:
    return TransferError(f"cannot {verb} {name}: {error.strerror}", error.errno or 0)


class UserFiles:
    """Every operation that resolves a path for a job, done with its user's permissions.

    These are the daemon's own user's, as in a personal pool; `OthersFiles` has anyone else's.
    `folder` is the descriptor of an open folder.
    """

    # Whether someone other than the daemon's user can make an operation wait.
    may_hang = False

    def open(self, path: str, flags: int, mode: int = 0o666, folder: int | None = None) -> int:
        # Without O_NONBLOCK, a FIFO in a file's place would hang the caller.
        return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, mode, dir_fd=folder)

    def stat(self, path: str, folder: int | None = None, *, follow: bool = True) -> os.stat_result:
        return os.stat(path, dir_fd=folder, follow_symlinks=follow)

    def can(self, path: str, access: int) -> bool:
        return os.access(path, access)

    def real_path(self, path: str) -> str:
        return os.path.realpath(path)

    def names_in(self, path: str) -> list[str]:
        return sorted(os.listdir(path))

    def scan(self, path: str) -> dict[str, os.stat_result]:
        """What is in a folder, with no link followed."""
        found = {}
        for name in self.names_in(path):
            with suppress(OSError):
                found[name] = self.stat(os.path.join(path, name), follow=False)
        return found

    def make_folder(self, path: str, mode: int, folder: int | None = None) -> None:
        os.mkdir(path, mode, dir_fd=folder)

    def make_folders(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def rename(self, old: str, new: str, folder: int | None = None) -> None:
        os.rename(old, new, src_dir_fd=folder, dst_dir_fd=folder)

    def unlink(self, path: str, folder: int | None = None) -> None:
        with suppress(FileNotFoundError):
            os.unlink(path, dir_fd=folder)

    def set_mode(self, mode: int, descriptor: int) -> None:
        with suppress(PermissionError):  # Some file systems have no modes.
            os.fchmod(descriptor, mode)

    def grant_folder(self, path: str) -> None:
        """Make a folder that is the user's alone, inside one of the daemon's."""
        self.make_folder(path, 0o700)

    def remove_granted(self, path: str) -> None:
        self.remove_tree(path)

    def empty(self, path: str) -> None:
        os.chmod(path, stat.S_IRWXU)
        for entry in list(os.scandir(path)):
            (self.remove_tree if entry.is_dir(follow_symlinks=False) else self.unlink)(entry.path)

    def remove_tree(self, path: str) -> None:
        """Remove a folder, even if a job made parts of it read-only."""
        try:
            shutil.rmtree(path)
        except FileNotFoundError:
            pass
        except PermissionError:
            os.chmod(path, stat.S_IRWXU)
            for parent, folders, _ in os.walk(path):
                for inner in (os.path.join(parent, name) for name in folders):
                    if not os.path.islink(inner):
                        os.chmod(inner, stat.S_IRWXU)
            shutil.rmtree(path)


def write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def copy_contents(source: int, target: int) -> None:
    """Inside the kernel. A file system that can will share the blocks until either is changed."""
    done, size = 0, os.fstat(source).st_size
    with suppress(OSError):  # If it is more than a lack of support, `sendfile` meets it too.
        while done < size and (count := os.copy_file_range(source, target, size - done, done)):
            done += count
    while done < size:
        if not (count := os.sendfile(target, source, done, size - done)):
            raise OSError(errno.EIO, "the file shrank")
        done += count
