"""Where cgroups may be made, controller by controller. Nothing here changes anything."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from kuntur._cgroups.folders import BUILT_INTO_V2, Folder, Hierarchy, hierarchies

ESSENTIAL_CONTROLLERS = ("memory", "cpu", "pids")
STANDARD_CONTROLLERS = (*ESSENTIAL_CONTROLLERS, *BUILT_INTO_V2)
PREFIX = "kuntur-"
DAEMONS = "daemons"
# On v2 a cgroup with controllers below it may hold no process, so any others there move to this.
OTHERS = "kuntur-others"
# Reasons for a lack that have a fix of their own, which the doctor knows them by.
READ_ONLY = "is mounted read-only"
NOT_HANDED_DOWN = "it is not handed down to"


class Site(NamedTuple):
    hierarchy: Hierarchy
    # The cgroup that we were started in, and the one that ours are to be made in.
    home: Folder
    base: Folder
    controllers: tuple[str, ...]


class Survey(NamedTuple):
    sites: list[Site]
    # By controller: why it cannot be used.
    lacks: dict[str, str]


def survey(base: str, more_controllers: Iterable[str] = (), root: str = "") -> Survey:
    """A relative `base` is beneath the cgroup that we were started in."""
    wanted = list(dict.fromkeys([*STANDARD_CONTROLLERS, *more_controllers]))
    sites, lacks = [], dict.fromkeys(wanted, "no cgroup hierarchy that is mounted here has it")
    # v2 first: on a hybrid machine it has the better freezer, and a kill that nothing escapes.
    for hierarchy in sorted(hierarchies(root), key=lambda each: -each.own.version):
        home = _home(hierarchy.own)
        offered = hierarchy.controllers or (
            *Folder(hierarchy.mount_point, 2).read("cgroup.controllers").split(),
            *BUILT_INTO_V2,
        )
        if not (controllers := [name for name in offered if name in lacks]):
            continue
        place = _place(hierarchy, home, base)
        if place is None:
            lacks |= dict.fromkeys(controllers, f"{base} is outside {hierarchy.mount_point}")
            continue
        existing = next(each for each in hierarchy.ancestry(place) if os.path.isdir(each.path))
        lacks |= {name: _obstacle(existing, name, root) for name in controllers}
        if usable := tuple(name for name in controllers if not lacks[name]):
            sites.append(Site(hierarchy, home, place, usable))
            lacks = {name: reason for name, reason in lacks.items() if reason}
    return Survey(sites, lacks)


def has_systemd(root: str = "") -> bool:
    return os.path.isdir(f"{root}/run/systemd/system")


def is_delegated(folder: Folder, root: str = "") -> bool:
    """Whether it is ours to arrange. Else systemd may undo it, or stop a unit for one OOM kill."""
    if not has_systemd(root):
        return True
    for name in ("user.delegate", "trusted.delegate"):
        with suppress(OSError):
            return os.getxattr(folder.path, name) == b"1"
    above = Folder(os.path.dirname(folder.path), 2)
    if not folder.path.endswith((".service", ".scope", ".slice")):
        return above.has("cgroup.procs") and is_delegated(above, root)
    if f"/user@{os.geteuid()}.service/" in folder.path:
        return _users_manager_delegates(os.path.basename(folder.path))
    # Before it had those marks, systemd showed delegation to a user only by the folder's owner.
    return os.stat(folder.path).st_uid == os.geteuid() != os.stat(above.path).st_uid


@cache
def _users_manager_delegates(unit: str) -> bool:
    """In systemd 252 it leaves no mark, and all its cgroups are the user's, so it must be asked."""
    import subprocess

    question = ["systemctl", "--user", "show", "--property=Delegate", "--", unit]
    with suppress(OSError, subprocess.TimeoutExpired):
        return b"Delegate=yes" in subprocess.run(question, capture_output=True, timeout=10).stdout
    return False


def _home(own: Folder) -> Folder:
    """A startd that is restarted begins in the leaf that its predecessor made."""
    above, _, name = own.path.rpartition("/")
    if name == OTHERS:
        return Folder(above, own.version)
    if name == DAEMONS and os.path.basename(above).startswith(PREFIX):
        return Folder(os.path.dirname(above), own.version)
    return own


def _place(hierarchy: Hierarchy, home: Folder, base: str) -> Folder | None:
    if not base.startswith("/"):
        return Folder(os.path.normpath(f"{home.path}/{base}"), home.version)
    if not f"{base}/".startswith(f"{hierarchy.top}/"):
        return None
    path = hierarchy.mount_point + base.removeprefix(hierarchy.top)
    return Folder(os.path.normpath(path), home.version)


def _obstacle(folder: Folder, controller: str, root: str) -> str:
    if os.statvfs(folder.path).f_flag & os.ST_RDONLY:
        return f"{folder.path} {READ_ONLY}"
    if not os.access(folder.path, os.W_OK):
        return f"this user may not write in {folder.path}"
    if folder.version == 1:
        return ""
    passed_down = folder.read("cgroup.subtree_control").split()
    if controller in BUILT_INTO_V2 or (controller in passed_down and not folder.has("cgroup.type")):
        return ""
    if controller not in folder.read("cgroup.controllers").split():
        return f"{NOT_HANDED_DOWN} {folder.path}"
    if not is_delegated(folder, root):
        return f"systemd has not delegated {folder.path}"
    return ""
