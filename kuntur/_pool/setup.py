"""Making a pool's folder ready to run, or refusing to."""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kuntur._config.reader import read_config
from kuntur._config.settings import check_all
from kuntur._errors import KunturError
from kuntur._files import replace_file
from kuntur._macros.syntax import escape
from kuntur._pool.directory import PoolDirectory, site_config
from kuntur._pool.keys import create_keys, local_key
from kuntur._pool.locks import already_running, running_pid
from kuntur._pool.membership import Kind, Membership
from kuntur._pool.sharing import OUR_NAMES, check_may_be_opened, share
from kuntur._text import read_text

_MARKER = "Kuntur pool, format {}\n"
# An earlier Kuntur would take a shared pool for a personal one, and run its jobs as root.
_PERSONAL, _SHARED = _MARKER.format(1), _MARKER.format(2)

_HEADER = """\
# Written by `kuntur up`, which replaces it each time. Settings that should last
# belong in a file of your own under config.d, beside this one.
LOCAL_CONFIG_DIR = $(LOCAL_DIR)/config.d
"""
_SETTINGS = {
    Kind.MANAGER: "COLLECTOR_PORT = 9618\nSCHEDD_PORT = 9619\n",
    Kind.EXECUTE: "DAEMON_LIST = MASTER STARTD\nSTARTD_NAME = {name}\n",
    Kind.SUBMIT: "DAEMON_LIST = MASTER SCHEDD\nSCHEDD_NAME = {name}\nSCHEDD_PORT = 9619\n",
    Kind.USER: "",
}


def prepare_pool(
    pool: PoolDirectory,
    extra_config: str | None,
    environ: Mapping[str, str],
    *,
    shared: bool = False,
) -> list[KunturError]:
    """Check the settings, make whatever is missing, and return warnings. Sharing is for good."""
    if shared:
        check_may_be_opened(pool)
    with claimed(pool):
        membership = pool.membership()
        if shared and membership and membership.kind is not Kind.MANAGER:
            raise KunturError(
                f"{pool.path} has joined the pool at {membership.collector}",
                remedy="leave out --shared, or name a new folder with --dir",
            )
        is_new = shared and not membership
        membership = Membership(Kind.MANAGER) if is_new else membership
        warnings = write_config(pool, membership, extra_config, environ)
        if membership and is_new:
            record_membership(pool, membership)
        if membership is None or membership.kind is Kind.MANAGER:
            if not pool.keys.exists():
                create_keys(pool)
        elif not (pool.keys / "ca.pem").exists():
            raise KunturError(f"{pool.path} has no keys", remedy="run its `kuntur join` again")
        local_key(pool)
        if membership:
            warnings += share(pool)
    return warnings


@contextmanager
def claimed(pool: PoolDirectory) -> Iterator[None]:
    """The folder is a pool's, is ours, and is not running."""
    try:
        pool.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(pool.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # Only until it has a private lock, as any user could hold a shared pool's folder.
            if not pool.exists():
                fcntl.flock(folder, fcntl.LOCK_EX)
            _claim_folder(pool)
            with open(os.open(pool.run / "setup", os.O_WRONLY | os.O_CREAT, 0o600), "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield
        finally:
            os.close(folder)
    except OSError as error:
        raise KunturError(
            f"cannot keep a pool in {pool.path}: {error.strerror}",
            remedy="name a folder that you can write to, with --dir",
        ) from None


def record_membership(pool: PoolDirectory, membership: Membership) -> None:
    replace_file(pool.marker, _SHARED.encode(), 0o644)
    replace_file(pool.membership_file, json.dumps(membership._asdict()).encode(), 0o644)


def _claim_folder(pool: PoolDirectory) -> None:
    if not pool.exists():
        if taken := [name for name in OUR_NAMES if os.path.lexists(pool.path / name)]:
            raise KunturError(
                f"{pool.path} is not a Kuntur pool, and one would overwrite its {taken[0]}",
                remedy="name a new or empty folder with --dir",
            )
        replace_file(pool.marker, _PERSONAL.encode(), 0o644)
    elif pool.marker.stat().st_uid != os.geteuid():
        raise KunturError(
            f"the pool in {pool.path} belongs to another user", remedy="name another with --dir"
        )
    elif pool.marker.read_text() not in (_PERSONAL, _SHARED):
        raise KunturError(
            f"the pool in {pool.path} was made by a later Kuntur", remedy="upgrade this one"
        )
    if running_pid(pool, "master") is not None:
        raise already_running(pool, "pool")
    pool.run.mkdir(mode=0o700, exist_ok=True)
    (pool.path / "config.d").mkdir(mode=0o700, exist_ok=True)


def write_config(
    pool: PoolDirectory,
    membership: Membership | None,
    extra: str | None,
    environ: Mapping[str, str],
) -> list[KunturError]:
    included = [site_config(environ), _lasting_path(pool, extra) if extra else None]
    lines = [_include_line(path) for path in included if path]
    if membership:
        # A node is started again by a plain `up`, or at boot, and must not lose its policy then.
        lines = list(dict.fromkeys(lines if extra else [*lines, *_kept(pool)]))
        lines.insert(0, _SETTINGS[membership.kind].format(name=membership.name))
    draft = pool.run / "condor_config"
    replace_file(draft, os.fsencode("".join([_HEADER, *lines])))
    try:
        warnings = check_all(
            lambda subsystem: read_config(draft, environ, subsystem=subsystem, local_dir=pool.path)
        )
        os.replace(draft, pool.config_file)
    finally:
        draft.unlink(missing_ok=True)
    return warnings


def _kept(pool: PoolDirectory) -> list[str]:
    if not (pool.membership_file.exists() and pool.config_file.exists()):
        return []
    lines = os.fsdecode(pool.config_file.read_bytes()).splitlines(keepends=True)
    return [line for line in lines if line.startswith("include : ")]


def _lasting_path(pool: PoolDirectory, name: str) -> Path:
    """Daemons read the file each time they start, so one that is a pipe is copied."""
    text = read_text(name, "configuration file")
    path = Path(os.path.abspath(name))
    if path == pool.config_file:
        raise KunturError(
            f"{path} is rewritten by `kuntur up`",
            remedy=f"put your settings in a file under {pool.path / 'config.d'}",
        )
    if path.is_file() and path.parts[1] not in ("dev", "proc"):
        return path
    copy = pool.run / "piped.conf"
    replace_file(copy, os.fsencode(text), 0o644)
    return copy


def _include_line(path: Path) -> str:
    text = str(path)
    if not text.isprintable() or text != text.rstrip(" \\|"):
        raise KunturError(
            f"a configuration file cannot be named {text!r}", remedy="give it a plainer name"
        )
    return f"include : {escape(text)}\n"
