"""Opening the folder of root's shared pool to every user of the machine."""

import os
import shlex
import stat
import sys
from pathlib import Path

from kuntur._errors import KunturError
from kuntur._files import replace_file
from kuntur._pool.directory import PoolDirectory

# A pool would overwrite these.
OUR_NAMES = (
    *("bin", "condor_config", "execute", "keys", "log", "master.pid"),
    *("membership.json", "public", "run", "spool"),
)
_AT_HOME = {*OUR_NAMES, "kuntur-pool", "config.d", "keys.new", "boinc", "lost+found"}
_OPEN = 0o755


def check_may_be_opened(pool: PoolDirectory) -> None:
    """Call it before anything is written, as the folder may be one such as /root or /tmp."""
    if os.geteuid() != 0 or pool.membership() or not os.path.isdir(pool.path):
        return
    status, folder = pool.path.stat(), shlex.quote(str(pool.path))
    if status.st_uid != 0:
        raise KunturError(
            f"{pool.path} belongs to uid {status.st_uid}, who could then run anything as root",
            remedy="name a new folder with --dir",
        )
    others = sorted(set(os.listdir(pool.path)) - _AT_HOME)
    if others and stat.S_IMODE(status.st_mode) != _OPEN:
        raise KunturError(
            f"a shared pool's folder is open to every user, and {pool.path} holds {others[0]}",
            remedy=f"name a new folder with --dir, or else run `chmod 755 {folder}`",
        )


def share(pool: PoolDirectory) -> list[KunturError]:
    """Root's pool lets every user reach its doors and settings, whatever root's umask is."""
    pool.public.mkdir(mode=0o700, exist_ok=True)
    replace_file(pool.public / "ca.pem", (pool.keys / "ca.pem").read_bytes(), 0o644)
    if not pool.is_open_to_all():
        return []
    pool.bin.mkdir(exist_ok=True)
    for folder in (pool.path, pool.run, pool.public, pool.bin, pool.path / "config.d"):
        folder.chmod(_OPEN)
    pool.config_file.chmod(0o644)
    return out_of_reach(pool)


def out_of_reach(pool: PoolDirectory) -> list[KunturError]:
    warnings = []
    if closed := _closed_on_the_way(Path(sys.executable), Path(os.__file__), Path(__file__)):
        cause = (
            f"{closed} is closed to other users, so they cannot run Kuntur's Python, "
            f"and the commands in {pool.bin} will fail for them"
        )
        remedy = "install Kuntur under /opt, with a Python such as /usr/bin/python3"
        warnings.append(KunturError(cause, remedy=remedy))
    if closed := _closed_on_the_way(pool.config_file):
        cause = f"{closed} is closed to other users, so neither they nor their jobs reach the pool"
        warnings.append(KunturError(cause, remedy="keep the pool where they can, as in /var/lib"))
    return warnings


def _closed_on_the_way(*files: Path) -> Path | None:
    for file in files:
        for way in (file, file.resolve()):
            for step in (*reversed(way.parents), way):
                if not step.stat().st_mode & (stat.S_IROTH if step is way else stat.S_IXOTH):
                    return step
    return None
