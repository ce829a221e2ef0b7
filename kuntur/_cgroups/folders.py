"""A cgroup's folder in one hierarchy, and finding the ones that this process is in."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, TypeAlias

# Every v2 cgroup can do what these do on v1.
BUILT_INTO_V2 = ("freezer", "cpuacct")
_READ_BYTES = 1 << 16


class Folder(NamedTuple):
    path: str
    version: int

    def below(self, name: str) -> "Folder":
        return Folder(f"{self.path}/{name}", self.version)

    def has(self, name: str) -> bool:
        return os.path.exists(f"{self.path}/{name}")

    def read(self, name: str) -> str:
        """Empty if the file cannot be read."""
        return read(f"{self.path}/{name}")

    def number(self, name: str) -> int | None:
        text = self.read(name).strip()
        return int(text) if text.isdecimal() else None

    def table(self, name: str) -> dict[str, int]:
        """A file of lines such as "anon 4096"."""
        words = self.read(name).split()
        return dict(zip(words[::2], map(int, words[1::2]), strict=False))

    def write(self, name: str, value: object) -> None:
        write(f"{self.path}/{name}", value)

    def children(self) -> list["Folder"]:
        with suppress(OSError):
            if os.stat(self.path).st_nlink > 2:
                with os.scandir(self.path) as entries:
                    return [self.below(entry.name) for entry in entries if entry.is_dir()]
        return []

    def with_descendants(self) -> list["Folder"]:
        """The deepest come first."""
        found = [self]
        for folder in found:
            found += folder.children()
        return found[::-1]

    def pids(self) -> list[int]:
        """Of its own processes. One in another pid namespace is listed as 0, and left out."""
        return list(filter(None, map(int, self.read("cgroup.procs").split())))


# By controller. Several may share a folder.
Folders: TypeAlias = dict[str, Folder]


class Hierarchy(NamedTuple):
    """One mounted tree of cgroups, and our place in it."""

    mount_point: str
    # The cgroup that is mounted there. In a container it may not be the root.
    top: str
    own: Folder
    # For v2, those that are not built in are in its cgroup.controllers.
    controllers: tuple[str, ...]

    def ancestry(self, folder: Folder) -> Iterator[Folder]:
        """The folder, and those above it that we can see."""
        path = folder.path
        while len(path) >= len(self.mount_point):
            yield Folder(path, folder.version)
            path = path.rpartition("/")[0]


def hierarchies(root: str = "") -> list[Hierarchy]:
    """`root` stands for `/`, so that tests can supply their own /proc and /sys."""
    lines = (line.split(":", 2) for line in read(f"{root}/proc/self/cgroup").splitlines())
    ours = {tuple(filter(None, names.split(","))): path for _, names, path in lines}
    found = {}
    for line in read(f"{root}/proc/self/mountinfo").split("\n"):
        mount, _, file_system = line.partition(" - ")
        kind, options = file_system.partition(" ")[0], file_system.rpartition(" ")[2].split(",")
        for controllers, path in ours.items():
            if kind != ("cgroup" if controllers else "cgroup2") or not {*controllers} <= {*options}:
                continue
            top, mount_point = (_unescape(field).rstrip("/") for field in mount.split(" ")[3:5])
            # With "..", we are outside our cgroup namespace.
            if f"{path}/".startswith(f"{top}/") and ".." not in path.split("/"):
                own = f"{root}{mount_point}{path.removeprefix(top)}".rstrip("/")
                folder = Folder(own, 1 if controllers else 2)
                found[controllers] = Hierarchy(root + mount_point, top, folder, controllers)
    return list(found.values())


def read(path: str | os.PathLike[str]) -> str:
    """A file of the system's, such as one in /proc. Empty if it cannot be read."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            data = part = os.read(descriptor, _READ_BYTES)
            while part:
                data += (part := os.read(descriptor, _READ_BYTES))
        finally:
            os.close(descriptor)
    except OSError:
        return ""
    return os.fsdecode(data)


def write(path: str, value: object) -> None:
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.write(descriptor, os.fsencode(str(value)))
    finally:
        os.close(descriptor)


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)
