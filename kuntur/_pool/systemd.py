"""What a pool needs of systemd: a cgroup of its own, and to be known to be ready.

`root` stands for `/`, so that tests can supply their own /proc, /sys and /run.
"""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

from kuntur._cgroups.folders import Folder, Hierarchy, hierarchies, read
from kuntur._cgroups.limits import UNLIMITED
from kuntur._cgroups.survey import has_systemd, is_delegated
from kuntur._config.knobs import MasterSettings, StartdSettings
from kuntur._config.values import fill
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory
from kuntur._text import printable
from kuntur._users import name_or_number

_ANSWER_SECONDS = 10
_LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes", "cpu.max", "cpu.cfs_quota_us")
# A user's scope is made beneath these, so their limits still hold there.
_USERS_OWN = re.compile(r"user(-\d+)?\.slice|user@\d+\.service")


def scope_prefix(pool: PoolDirectory, environ: Mapping[str, str], root: str = "") -> list[str]:
    """What to put before the master's command to give it a delegated scope, if that would help."""
    if not (has_systemd(root) and wants_scope(os.geteuid(), root)):
        return []
    if "STARTD" not in fill(MasterSettings, pool.read_config(environ, "MASTER")).daemon_list:
        return []
    base = fill(StartdSettings, pool.read_config(environ, "STARTD")).base_cgroup
    if not base or base.startswith("/") or scope_obstacle(environ, root):
        return []
    return _systemd_run(f"Kuntur pool in {printable(str(pool.path))}", environ, root)


def wants_scope(uid: int, root: str = "") -> bool:
    """A delegated cgroup is meant for us, and systemd hands no v1 controller to a user."""
    mounted = hierarchies(root)
    if uid and any("memory" in each.controllers for each in mounted):
        return False
    systemds = [each for each in mounted if each.controllers in ((), ("name=systemd",))]
    return bool(systemds) and not any(is_delegated(each.own, root) for each in systemds)


def scope_obstacle(environ: Mapping[str, str], root: str = "") -> KunturError | None:
    """Why a pool could not be given a scope. To be sure, this makes one that ends at once."""
    if limited := next(filter(None, map(_limited, hierarchies(root))), None):
        return KunturError(
            f"a scope would escape the limits of {limited.path}",
            remedy="give that unit Delegate=yes",
        )
    # With the master's own program, since some versions would expand a $ in its path.
    trial = [*_systemd_run("Kuntur trial", environ, root), sys.executable, "--version"]
    if not (complaint := complaint_of(trial, environ, _ANSWER_SECONDS)):
        return None
    remedy = "see `systemctl status`, or use the system unit (docs/systemd.md)"
    if uid := os.geteuid():
        user = name_or_number(uid)
        remedy = (
            f"start a service manager for this user with `sudo loginctl enable-linger {user}` "
            "(on Debian and Ubuntu it needs the packages libpam-systemd and dbus-user-session)"
        )
    return KunturError(f"systemd-run cannot make a scope ({complaint})", remedy=remedy)


def complaint_of(command: Sequence[str], environ: Mapping[str, str], seconds: float) -> str:
    """Run one of systemd's programs. The result is empty if it succeeds."""
    try:
        done = subprocess.run(
            command, env=environ, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        return f"no answer in {seconds} s"
    except OSError as error:
        return f"cannot run {command[0]}: {error.strerror}"
    if not done.returncode:
        return ""
    return os.fsdecode(done.stderr).strip().partition("\n")[0] or f"status {done.returncode}"


def lingers(root: str = "") -> bool:
    """Whether this user's service manager runs from boot, and not only during their sessions."""
    return os.path.exists(f"{root}/var/lib/systemd/linger/{name_or_number(os.geteuid())}")


def logout_warning(master_pid: int, root: str = "") -> KunturError | None:
    """A user's service manager, with all that it runs, ends with their last session."""
    is_managed = f"/user@{os.geteuid()}.service/" in read(f"{root}/proc/{master_pid}/cgroup")
    if not is_managed or lingers(root):
        return None
    return KunturError(
        "systemd will stop this pool when you log out",
        remedy="run `loginctl enable-linger` to keep it running",
    )


def announce_readiness(address: str) -> None:
    """`address` is NOTIFY_SOCKET, which a unit of Type=notify is given."""
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.sendto(b"READY=1", re.sub("^@", "\0", address))


def _systemd_run(description: str, environ: Mapping[str, str], root: str) -> list[str]:
    """Each program becomes the next, so the last has the first's pid and standard streams."""
    words = ["systemd-run"]
    if uid := os.geteuid():
        # Under cron this is not set, and after `su` it may be another user's.
        runtime = f"{root}/run/user/{uid}"
        if os.path.isdir(runtime) and environ.get("XDG_RUNTIME_DIR") != runtime:
            words = ["env", "-u", "DBUS_SESSION_BUS_ADDRESS", f"XDG_RUNTIME_DIR={runtime}", *words]
        words.append("--user")
    words += ["--scope", "--quiet", "--collect", "--no-ask-password"]
    words += [f"--unit=kuntur-{os.urandom(4).hex()}", f"--description={description}"]
    # Else a logout sends SIGTERM to the jobs too, and a job that dies of it is taken to have ended.
    words.append("--property=KillMode=mixed")
    # Delegation implies OOMPolicy=continue, which older versions refuse to be told of a scope.
    return [*words, "--property=Delegate=yes", "--property=TasksMax=infinity", "--"]


def _limited(hierarchy: Hierarchy) -> Folder | None:
    """A cgroup of ours with a limit on memory or CPU that would not hold in a scope."""
    for folder in hierarchy.ancestry(hierarchy.own):
        if folder.path == hierarchy.mount_point or _USERS_OWN.fullmatch(
            os.path.basename(folder.path)
        ):
            break
        limits = (folder.read(name).strip().partition(" ")[0] for name in _LIMIT_FILES)
        if any(limit.isdecimal() and int(limit) < UNLIMITED for limit in limits):
            return folder
    return None
