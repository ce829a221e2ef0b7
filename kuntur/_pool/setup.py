"""Making a pool's folder ready to run, or refusing to."""

import fcntl
import os
from collections.abc import Mapping
from pathlib import Path

from kuntur._config.reader import read_config
from kuntur._config.settings import check_all
from kuntur._errors import KunturError
from kuntur._files import replace_file
from kuntur._pool.directory import PoolDirectory, site_config
from kuntur._pool.keys import create_keys
from kuntur._pool.locks import already_running, running_pid
from kuntur._text import read_text

_MARKER = "Kuntur pool, format 1\n"
_OUR_NAMES = ("bin", "condor_config", "execute", "keys", "log", "master.pid", "run", "spool")

_HEADER = """\
# Written by `kuntur up`, which replaces it each time. Settings that should last
# belong in a file of your own under config.d, beside this one.
LOCAL_CONFIG_DIR = $(LOCAL_DIR)/config.d
"""


def prepare_pool(
    pool: PoolDirectory, extra_config: str | None, environ: Mapping[str, str]
) -> list[KunturError]:
    """Check the settings, make whatever is missing, and return warnings."""
    try:
        pool.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(pool.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            _claim_folder(pool)
            warnings = _write_config(pool, extra_config, environ)
            if not pool.keys.exists():
                create_keys(pool)
        finally:
            os.close(folder)
    except OSError as error:
        raise KunturError(
            f"cannot keep a pool in {pool.path}: {error.strerror}",
            remedy="name a folder that you can write to, with --dir",
        ) from None
    return warnings


def _claim_folder(pool: PoolDirectory) -> None:
    if not pool.exists():
        if taken := [name for name in _OUR_NAMES if os.path.lexists(pool.path / name)]:
            raise KunturError(
                f"{pool.path} is not a Kuntur pool, and one would overwrite its {taken[0]}",
                remedy="name a new or empty folder with --dir",
            )
        replace_file(pool.marker, _MARKER.encode(), 0o644)
    elif pool.marker.stat().st_uid != os.geteuid():
        raise KunturError(
            f"the pool in {pool.path} belongs to another user", remedy="name another with --dir"
        )
    elif pool.marker.read_text() != _MARKER:
        raise KunturError(
            f"the pool in {pool.path} was made by a later Kuntur", remedy="upgrade this one"
        )
    if running_pid(pool, "master") is not None:
        raise already_running(pool, "pool")
    pool.run.mkdir(mode=0o700, exist_ok=True)
    (pool.path / "config.d").mkdir(mode=0o700, exist_ok=True)


def _write_config(
    pool: PoolDirectory, extra: str | None, environ: Mapping[str, str]
) -> list[KunturError]:
    included = [site_config(environ), _lasting_path(pool, extra) if extra else None]
    lines = [_include_line(path) for path in included if path]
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
    replace_file(copy, os.fsencode(text))
    return copy


def _include_line(path: Path) -> str:
    text = str(path)
    if not text.isprintable() or text != text.rstrip(" \\|"):
        raise KunturError(
            f"a configuration file cannot be named {text!r}", remedy="give it a plainer name"
        )
    return f"include : {text.replace('$', '$(DOLLAR)')}\n"
