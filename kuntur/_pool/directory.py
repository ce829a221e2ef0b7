"""The folder that holds a pool, and how a command finds it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kuntur._errors import KunturError

if TYPE_CHECKING:
    from kuntur._config.reader import Config


class PoolDirectory(NamedTuple):
    path: Path

    @property
    def marker(self) -> Path:
        """Tells a pool from a folder of someone else's that has files of the same names."""
        return self.path / "kuntur-pool"

    @property
    def config_file(self) -> Path:
        return self.path / "condor_config"

    @property
    def keys(self) -> Path:
        return self.path / "keys"

    @property
    def run(self) -> Path:
        """Each daemon's socket, lock and address."""
        return self.path / "run"

    @property
    def bin(self) -> Path:
        return self.path / "bin"

    @property
    def master_pid(self) -> Path:
        return self.path / "master.pid"

    def address_file(self, daemon: str) -> Path:
        return self.run / f"{daemon}.address"

    def last_address(self, daemon: str) -> str:
        """Where the daemon last listened, or "" if it never has."""
        try:
            return self.address_file(daemon).read_text()
        except FileNotFoundError:
            return ""

    def exists(self) -> bool:
        return os.path.exists(self.marker)

    def read_config(
        self,
        environ: Mapping[str, str],
        subsystem: str | None = None,
        local_name: str | None = None,
    ) -> "Config":
        from kuntur._config.reader import read_config

        return read_config(
            self.config_file if self.exists() else site_config(environ),
            environ,
            subsystem=subsystem,
            local_name=local_name,
            local_dir=self.path,
        )

    def command(self, subcommand: str) -> str:
        """The command line, for a remedy, that applies a subcommand to this pool."""
        import shlex

        if self == _default_pool(os.environ):
            return f"kuntur {subcommand}"
        return f"kuntur {subcommand} --dir {shlex.quote(str(self.path))}"


def find_pool(folder: str | None, environ: Mapping[str, str]) -> PoolDirectory:
    """The pool in `folder` (from --dir), else the one that the environment selects."""
    if folder is not None:
        return PoolDirectory(Path(os.path.abspath(os.path.expanduser(folder))))
    site = site_config(environ)
    overridden = any(name.upper() == "_CONDOR_LOCAL_DIR" for name in environ)
    if site is None and not overridden:
        return _selected_pool(environ) or _default_pool(environ)
    from kuntur._config.reader import read_config

    default = _default_pool(environ).path
    local_dir = read_config(site, environ, default_local_dir=default).value("LOCAL_DIR")
    return PoolDirectory(Path(os.path.abspath(local_dir or default)))


def site_config(environ: Mapping[str, str]) -> Path | None:
    """The file that CONDOR_CONFIG names, unless it is one that `kuntur up` wrote for a pool."""
    named = environ.get("CONDOR_CONFIG", "")
    if named in ("", "ONLY_ENV") or _selected_pool(environ):
        return None
    return Path(os.path.abspath(named))


def _selected_pool(environ: Mapping[str, str]) -> PoolDirectory | None:
    named = Path(os.path.abspath(environ.get("CONDOR_CONFIG", "")))
    pool = PoolDirectory(named.parent)
    if named != pool.config_file:
        return None
    try:
        pool.marker.stat()
    except PermissionError:
        raise not_yours(pool) from None
    except OSError:
        return None
    return pool


def _default_pool(environ: Mapping[str, str]) -> PoolDirectory:
    state = environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return PoolDirectory(Path(os.path.abspath(state), "kuntur", "pool"))


def not_yours(pool: PoolDirectory) -> KunturError:
    return KunturError(
        f"permission denied: the pool in {pool.path} admits only the user who started it",
        remedy="start a pool of your own with `kuntur up --dir DIR --detach`",
    )
