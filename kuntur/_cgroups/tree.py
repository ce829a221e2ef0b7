"""A startd's own cgroups: a leaf for the daemons, and beside it the parent of all its jobs.

    <base>/kuntur-<tag>/daemons
    <base>/kuntur-<tag>/jobs/<one for each job>

Each method blocks.
"""

import errno
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from kuntur._cgroups.cgroup import Cgroup, destroy, make_folder, remove_tree
from kuntur._cgroups.folders import BUILT_INTO_V2, Folder, Folders
from kuntur._cgroups.limits import UNLIMITED, memory_limit_file
from kuntur._cgroups.memory import OomCounter
from kuntur._cgroups.survey import DAEMONS, OTHERS, PREFIX, Site, Survey
from kuntur._files import replace_file

_JOBS = "jobs"
_KILL_SECONDS = 10.0
_TRIES = 5


class Tree:
    def __init__(
        self, survey: Survey, tag: int, record: Path, daemons: Callable[[], list[int]]
    ) -> None:
        """Clear away what an earlier life left, and then make the tree and move the daemons in."""
        self.lacks = dict(survey.lacks)
        self._record = record
        self._tag, self._name = tag, _name(tag)
        self._daemons = daemons
        self._sites: list[Site] = []
        # What it makes, in order. The record has these too, for whoever cleans up after a crash.
        self._made = _recorded(record, tag)
        tops = [*self._made, *(site.base.below(self._name) for site in survey.sites)]
        self.stuck = _clear_jobs(tops, tag)
        folders: Folders = {}
        for site in survey.sites:
            try:
                jobs = self._plant(site)
            except OSError as error:
                reason = f"cannot set up {site.base.path}: {error.strerror}"
                self.lacks |= dict.fromkeys(site.controllers, reason)
            else:
                self._sites.append(site)
                folders |= {name: jobs for name in site.controllers if _works(jobs, name)}
                unusable = (name for name in site.controllers if name not in folders)
                self.lacks |= dict.fromkeys(unusable, "this kernel's is too old or too bare to use")
        self.jobs = Cgroup(folders)
        if self._made:
            replace_file(record, json.dumps(self._made).encode())

    @property
    def is_whole(self) -> bool:
        return all(os.path.isdir(folder.path) for folder in self.jobs.distinct)

    def memory_limits_above(self) -> list[tuple[Folder, int]]:
        """The cgroups that enclose ours and have a limit, which others count towards too."""
        sites = (site for site in self._sites if "memory" in site.controllers)
        above = (folder for site in sites for folder in site.hierarchy.ancestry(site.base))
        limits = ((folder, folder.number(memory_limit_file(folder))) for folder in above)
        return [(folder, limit) for folder, limit in limits if limit and limit < UNLIMITED]

    def leave(self) -> None:
        """On v2 the daemons cannot go back, and their leaf stays until they have all exited."""
        _clear_jobs(self._made, self._tag)
        for site in self._sites:
            with suppress(OSError):
                _move(site.base.below(self._name).below(DAEMONS).pids(), site.home)
        remove_recorded(self._record, self._tag)

    def _plant(self, site: Site) -> Folder:
        top, is_cpuset = site.base.below(self._name), "cpuset" in site.controllers
        downwards = [*site.hierarchy.ancestry(top)][::-1]
        missing = [folder for folder in downwards if not os.path.isdir(folder.path)]
        for folder in missing:
            make_folder(folder, is_cpuset=is_cpuset)
            self._made.append(folder)
        if top not in self._made:
            self._made.append(top)
        leaf, jobs = top.below(DAEMONS), top.below(_JOBS)
        for folder in (leaf, jobs):
            with suppress(FileExistsError):
                make_folder(folder, is_cpuset=is_cpuset)
        # With a base elsewhere they stay, so that their service manager still finds them.
        if site.home in downwards:
            _move(self._daemons(), leaf)
        if top.version == 2 and (wanted := set(site.controllers).difference(BUILT_INTO_V2)):
            offers = [wanted <= {*each.read("cgroup.controllers").split()} for each in downwards]
            for folder in (*downwards[max(0, sum(offers) - 1) :], jobs):
                _hand_down(folder, sorted(wanted))
        if top.version == 1 and "memory" in site.controllers:
            with suppress(OSError):  # Recent kernels have no other way.
                jobs.write("memory.use_hierarchy", 1)
        return jobs


def remove_recorded(record: Path, tag: int) -> list[Folder]:
    """Kill any jobs in a startd's cgroups, and remove what is empty. Return what would not die."""
    made = _recorded(record, tag)
    stuck = _clear_jobs(made, tag)
    for folder in reversed(made):
        if _is_top(folder, tag):
            remove_tree(folder)
        else:
            with suppress(OSError):  # Another startd may have come to share it.
                os.rmdir(folder.path)
    if made and not any(os.path.exists(folder.path) for folder in made):
        record.unlink(missing_ok=True)
    return stuck


def _name(tag: int) -> str:
    return f"{PREFIX}{tag:010x}"


def _is_top(folder: Folder, tag: int) -> bool:
    return os.path.basename(folder.path) == _name(tag)


def _recorded(record: Path, tag: int) -> list[Folder]:
    """A copy of a pool's folder has the original's record, but a tag of its own."""
    try:
        made = [Folder(*each) for each in json.loads(record.read_text())]
        return made if any(_is_top(folder, tag) for folder in made) else []
    except (OSError, ValueError, TypeError):
        return []


def _clear_jobs(folders: Iterable[Folder], tag: int) -> list[Folder]:
    jobs = {folder.below(_JOBS) for folder in folders if _is_top(folder, tag)}
    return destroy(list(jobs), _KILL_SECONDS)


def _move(pids: Iterable[int], destination: Folder) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            destination.write("cgroup.procs", pid)


def _hand_down(folder: Folder, controllers: list[str]) -> None:
    if {*controllers} <= {*folder.read("cgroup.subtree_control").split()}:
        return
    # Only the root may hold processes as well. Some controllers would not say so, and then break.
    for _ in range(_TRIES):
        if not (folder.has("cgroup.type") and (others := folder.pids())):
            folder.write("cgroup.subtree_control", " ".join(f"+{name}" for name in controllers))
            return
        with suppress(FileExistsError):
            make_folder(folder.below(OTHERS))
        _move(others, folder.below(OTHERS))
    raise OSError(errno.EBUSY, "processes keep arriving there")


def _works(jobs: Folder, controller: str) -> bool:
    if controller == "freezer" and jobs.version == 2:
        return jobs.has("cgroup.freeze")
    if controller == "memory" and jobs.version == 1:
        try:
            OomCounter(jobs).close()
        except OSError:
            return False
        return "oom_kill" in jobs.table("memory.oom_control")
    return True
