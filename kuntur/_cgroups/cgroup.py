"""One cgroup, with a folder in each hierarchy that it uses."""

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress

from kuntur._cgroups.folders import Folder, Folders

_TICKS = os.sysconf("SC_CLK_TCK")


class Cgroup:
    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self.distinct = list(dict.fromkeys(folders.values()))

    def __bool__(self) -> bool:
        return bool(self.folders)

    def child(self, name: str) -> "Cgroup":
        return Cgroup({controller: each.below(name) for controller, each in self.folders.items()})

    def make(self) -> None:
        for folder in self.distinct:
            make_folder(folder, is_cpuset=folder == self.folders.get("cpuset"))

    @property
    def entrances(self) -> list[str]:
        """The files to which a process with one thread writes 0, to join.

        On v1, `tasks` spares older kernels a wait of some 20 ms.
        """
        return [
            f"{each.path}/{'tasks' if each.version == 1 else 'cgroup.procs'}"
            for each in self.distinct
        ]

    def pids(self) -> list[int]:
        """With those in cgroups that the job has made. Each hierarchy has the same ones."""
        return [
            pid
            for top in self.distinct[:1]
            for each in top.with_descendants()
            for pid in each.pids()
        ]

    def cpu_seconds(self) -> tuple[float, float] | None:
        """In user and in system mode."""
        if (folder := self.folders.get("cpuacct")) is None:
            return None
        if folder.version == 2:
            stat = folder.table("cpu.stat")
            return stat.get("user_usec", 0) / 1e6, stat.get("system_usec", 0) / 1e6
        # The total is exact, while the two parts are sampled at each tick.
        stat, total = folder.table("cpuacct.stat"), (folder.number("cpuacct.usage") or 0) / 1e9
        system = min(total, stat.get("system", 0) / _TICKS)
        return total - system, system

    def peak_processes(self) -> int:
        """Threads count. Before Linux 6.1 there is only the present number."""
        folder = self.folders.get("pids")
        return (folder.number("pids.peak") or folder.number("pids.current") or 0) if folder else 0

    def freeze(self, frozen: bool) -> bool:
        """Return whether there is a freezer to do it."""
        if (folder := self.folders.get("freezer")) is None:
            return False
        try:
            if folder.version == 2:
                folder.write("cgroup.freeze", int(frozen))
            else:
                folder.write("freezer.state", "FROZEN" if frozen else "THAWED")
        except OSError:
            return False
        return True

    def kill(self) -> None:
        """Without cgroup.kill, a process that is born meanwhile may take another call."""
        for folder in self.distinct:
            if folder.version == 2:
                with suppress(OSError):
                    folder.write("cgroup.kill", 1)
                    return
        self.freeze(True)
        for top in self.distinct:
            _kill_listed(top)
        if freezer := self.folders.get("freezer"):
            _thaw(freezer)

    def remove(self) -> bool:
        """Return whether it is gone. It cannot go while it has a living process."""
        return not [folder for folder in self.distinct if not remove_tree(folder)]


def make_folder(folder: Folder, *, is_cpuset: bool = False) -> None:
    """Only its owner may move a process or change a limit, whatever the umask is."""
    os.mkdir(folder.path, 0o755)
    if is_cpuset and folder.version == 1:
        # It would begin with no cores, and admit nobody.
        parent = Folder(os.path.dirname(folder.path), 1)
        for name in ("cpuset.cpus", "cpuset.mems"):
            folder.write(name, parent.read(name))


def remove_tree(top: Folder) -> bool:
    try:
        os.rmdir(top.path)
    except FileNotFoundError:
        pass
    except OSError:
        for folder in top.with_descendants():
            with suppress(OSError):
                os.rmdir(folder.path)
        return not os.path.exists(top.path)
    return True


def destroy(tops: list[Folder], seconds: float) -> list[Folder]:
    """Kill all that is in these cgroups, and remove them. Return those that would not go."""
    deadline = time.monotonic() + seconds
    while (tops := [top for top in tops if not remove_tree(top)]) and time.monotonic() < deadline:
        for top in tops:
            with suppress(OSError):
                top.write("cgroup.kill", 1)
            _kill_listed(top)
            _thaw(top)
        time.sleep(0.005)
    return tops


def destroy_children(parents: Iterable[Folder], seconds: float) -> None:
    destroy([child for parent in set(parents) for child in parent.children()], seconds)


def _kill_listed(top: Folder) -> None:
    for folder in top.with_descendants():
        for pid in folder.pids():
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)


def _thaw(top: Folder) -> None:
    """On v1, a frozen process does not die until it is thawed."""
    for folder in top.with_descendants():
        with suppress(OSError):
            folder.write(
                *(("freezer.state", "THAWED") if top.version == 1 else ("cgroup.freeze", 0))
            )
